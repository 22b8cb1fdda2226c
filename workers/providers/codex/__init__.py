"""This package finds Codex's rollouts, and the thread that each belongs to."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ....engine.store.records import parse
from ....schemas.errors import ConfigError
from ....schemas.patterns import regex
from ....schemas.sources import Source
from ....schemas.times import local_text, utc_text
from ..base import (
    COPIED_FROM,
    UUID,
    XCODE_FOLDER,
    Home,
    Provider,
    Record,
    Search,
    Settings,
    as_dict,
    dicts,
    env_options,
    parsed_dict,
)
from ..setup import Entry, Folder, Installation, Launch, Leftover, json_text, plugin_files

if TYPE_CHECKING:
    from ....schemas.recall import Continuation

_ROLLOUT = regex(rf"(?P<stem>[^/]*?(?:(?P<thread>{UUID})(?:_(?P<revert>{UUID}))?)?)\.jsonl(?:\.zst)?")
# Snapshots of the shell hold its whole environment, keys included.
_NOT_SIDE_FILES = ("sessions", "archived_sessions", "shell_snapshots", "worktrees", "tmp", "log")
_MESSAGES = (("user", "input_text", "user_message"), ("assistant", "output_text", "agent_message"))


class Codex(Provider):
    resume = ("codex", "resume")
    folder_variables = ("CODEX_HOME",)
    is_read_over_ssh = forks_need_base = True
    log_folder = "sessions|archived_sessions"

    def roots(self, home: Home) -> list[str]:
        return [home.environment.get("CODEX_HOME") or f"{home.folder}/.codex", *home.matching(XCODE_FOLDER, "codex")]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            for folder in ("sessions", "archived_sessions"):
                for info in search.disk.walk(f"{root}/{folder}"):
                    if info.size and (name := _ROLLOUT.fullmatch(info.path.rpartition("/")[2])):
                        thread = search.known_session(info) or _header_id(search.header(info))
                        thread = thread or name["thread"] or name["stem"]
                        # A revert's file continues its thread. Rollout ids ascend with time.
                        yield search.file(info, thread, f"log {name['revert'].lower()}" if name["revert"] else "log")
            yield from _titles(search, f"{root}/session_index.jsonl")
            yield from _imports(search, f"{root}/external_agent_session_imports.json")
            yield from search.named_after_sessions(root, "sessions", _NOT_SIDE_FILES)

    def remote_extra(self, path: str) -> Record:
        root = re.match(r".*/(archived_)?sessions(?=/)", path)
        return {"sourceRoot": root[0], "archived": bool(root[1])} if root else {}

    def settings(self, home: Home) -> Settings:
        folder = self.roots(home)[0]
        return Settings(folder, f"{folder}/config.toml", "mcp_servers", "~/.agents/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        return [shlex.join(["codex", "mcp", "add", "backlore", *env_options(variables), "--", *command])]

    def installation(self, home: Home, launch: Launch) -> Installation:
        """Write what `codex plugin add` would: a marketplace, the copy of its plugin that is run, and two entries."""
        folder, file, *_ = self.settings(home)
        # Unless the server is required, a turn starts without its tools.
        files = plugin_files(launch, {"SessionStart": None, "PostToolUse": "Bash", "Stop": None}, required=True)
        listing = {
            "name": "backlore",
            "owner": {"name": "Backlore"},
            "plugins": [{"name": "backlore", "source": "./plugin"}],
        }
        offered = {f"plugin/{name}": text for name, text in files.items()}
        parts = [
            Folder(market := f"{folder}/backlore", offered | {".claude-plugin/marketplace.json": json_text(listing)}),
            Folder(f"{folder}/plugins/cache/backlore/backlore/local", files),
            Entry(file, ("marketplaces", "backlore"), {"source_type": "local", "source": market}),
            Entry(file, ("plugins", "backlore@backlore"), {"enabled": True}),
            Leftover(file, ("hooks", "state")),
        ]
        return Installation(
            parts, 'Codex runs no hook until you trust it: start `codex`, and answer "Hooks need review".'
        )

    def new_log(self, home: Home, copy: "Continuation") -> tuple[str, list[Record]]:
        now, settings = utc_text(copy.at), self.settings(home)
        header = {"id": copy.id, "timestamp": now, "cwd": copy.cwd, "originator": "backlore", "cli_version": "0.0.0"}
        header["model_provider"] = _model_provider(settings.file)
        rows: list[Record] = [{"timestamp": now, "type": "session_meta", "payload": header}]
        copied = {"timestamp": now, COPIED_FROM: copy.source}
        for turn in copy.turns:
            for (role, part, event), text in zip(_MESSAGES, turn, strict=True):
                # The model gets the first, and the user sees the second.
                message = {"type": "message", "role": role, "content": [{"type": part, "text": text}]}
                rows.append(copied | {"type": "response_item", "payload": message})
                rows.append(copied | {"type": "event_msg", "payload": {"type": event, "message": text}})
        local = local_text(copy.at)[:19].replace(":", "-")
        return f"{settings.folder}/sessions/{local[:10].replace('-', '/')}/rollout-{local}-{copy.id}.jsonl", rows


def _model_provider(config: str) -> str:
    """Return the provider that the user has chosen. The terminal refuses a log that names any other."""
    import tomllib

    try:
        chosen = tomllib.loads(Path(config).read_text("utf-8-sig")) if Path(config).exists() else {}
    except ValueError as error:
        raise ConfigError(f"{config} cannot be read: {error}", "Mend it; Codex cannot start with it either.") from None
    profile = as_dict(as_dict(chosen.get("profiles")).get(chosen.get("profile", "")))
    return str(profile.get("model_provider") or chosen.get("model_provider") or "openai")


def _header_id(header: Record) -> str | None:
    if "type" in header:
        header = as_dict(header.get("payload")) if header["type"] == "session_meta" else {}
    thread = header.get("id")
    return thread if type(thread) is str and thread.isprintable() and len(thread) <= 200 else None


def _imports(search: Search, path: str) -> Iterator[Source]:
    """Give each thread that was imported from Claude Code the id of the session that it copies."""
    if not (info := search.disk.info(path)):
        return
    records = parsed_dict(search.text(path).encode()).get("records")
    originals = {
        thread: re.split(r"[/\\]", source)[-1].removesuffix(".jsonl")
        for _, record in dicts(records)
        if type(thread := record.get("imported_thread_id")) is str and type(source := record.get("source_path")) is str
    }
    for thread, original in originals.items():
        yield search.extract(info, thread, "imported from", original.encode(), "attachment")


def _titles(search: Search, path: str) -> Iterator[Source]:
    """Yield each thread's last line of the index of names."""
    if not (info := search.disk.info(path)):
        return
    lines = {}
    try:
        with search.disk.open(path) as file:
            while line := file.readline(1 << 16):
                try:
                    lines[str(as_dict(parse(line)).get("id"))] = line.rstrip()
                except ValueError:
                    continue
    except OSError as error:
        search.disk.unreachable[path] = error.strerror or str(error)
    for thread, line in lines.items():
        yield search.extract(info, thread, "title", line + b"\n", "note")


PROVIDER = Codex()
