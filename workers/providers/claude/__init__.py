"""This package finds Claude Code's transcripts, sub-agents and side files."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ....schemas.disk import FileInfo
from ....schemas.patterns import regex
from ....schemas.sources import Source
from ....schemas.times import utc_text
from ..base import APP_DATA_FOLDERS, COPIED_FROM, XCODE_FOLDER, Home, Provider, Record, Search, Settings, env_options
from ..setup import Entry, Folder, Installation, Launch, plugin_files

if TYPE_CHECKING:
    from ....schemas.recall import Continuation

_SIDE_FILE = regex(
    r"/(?P<session>[^/]+)/(?:"
    r"(?P<attachment>tool-results/.+)"
    r"|(?P<note>custom-title\.json)"
    r"|(?P<calls>subagents/model-calls/calls\.jsonl\.record)"
    r"|subagents/(?:.+/)?(?:agent-(?P<agent>[^/]+?)(?P<suffix>\.jsonl|\.meta\.json)|[^/]+))$"
)
_IN_SESSION_FOLDER = regex(r"/[^/]+/(?P<session>[0-9a-fA-F-]{36})[/.].+")
_PARENT = regex(r".*/([^/]+)/subagents/")
_PLAN = regex(r"(?P<slug>[^/]+?)(?:-agent-(?P<agent>\w+))?\.md")
# The client's diagnostics can take gigabytes, and a session's environment holds keys.
_NOT_SIDE_FILES = ("projects", "debug", "session-env")
_LONGEST_FOLDER = 200


class Claude(Provider):
    resume = ("claude", "--resume")
    folder_variables = ("CLAUDE_CONFIG_DIR",)
    status_note = "Claude Code deletes logs after 30 days (its setting cleanupPeriodDays); sync more often than that."
    is_read_over_ssh = True
    log_folder = "projects"

    def roots(self, home: Home) -> list[str]:
        """Return every profile's folder, since CLAUDE_CONFIG_DIR is usually set only in the alias that starts one."""
        named, xdg = home.environment.get("CLAUDE_CONFIG_DIR"), home.environment.get("XDG_CONFIG_HOME")
        found = home.matching("", ".claude-*/projects") + home.matching(XCODE_FOLDER, "ClaudeAgentConfig/projects")
        found += home.matching(".config/claude", "projects")
        for folder in APP_DATA_FOLDERS:
            found += home.matching(f"{folder}/Claude/local-agent-mode-sessions", "*/*/local_*/.claude/projects")
        usual = [named, f"{home.folder}/.claude", xdg and f"{xdg}/claude"]
        return [*filter(None, usual), *(path.removesuffix("/projects") for path in found)]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            projects = f"{root}/projects"
            for info in search.disk.walk(projects):
                if source := _source_of(search, info, info.path[len(projects) :]):
                    yield source
            yield from search.named_after_sessions(root, "projects", _NOT_SIDE_FILES)
            yield from _plans(search, root)

    def parent_in_path(self, path: str) -> str | None:
        return (found := _PARENT.match(path)) and found[1]

    def settings(self, home: Home) -> Settings:
        named = home.environment.get("CLAUDE_CONFIG_DIR")
        folder, file = named or f"{home.folder}/.claude", f"{named or home.folder}/.claude.json"
        return Settings(folder, file, "mcpServers", "~/.claude/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        return [
            shlex.join(["claude", "mcp", "add", "--scope", "user", "backlore", *env_options(variables), "--", *command])
        ]

    def installation(self, home: Home, launch: Launch) -> Installation:
        """Put the plugin among the skills, from where the client loads it without any entry."""
        folder = self.settings(home).folder
        events = {"SessionStart": None, "PostToolUse": "Bash|PowerShell", "PostToolUseFailure": "Bash|PowerShell"}
        files = plugin_files(launch, events | {"Stop": None, "SessionEnd": None})
        # Without this rule, `claude -p` refuses the tools.
        allow = Entry(f"{folder}/settings.json", ("permissions", "allow"), "mcp__plugin_backlore_backlore", True)
        return Installation([Folder(f"{folder}/skills/backlore", files), allow])

    def new_log(self, home: Home, copy: "Continuation") -> tuple[str, list[Record]]:
        from uuid import uuid4

        common = {"sessionId": copy.id, "cwd": copy.cwd, "timestamp": utc_text(copy.at), COPIED_FROM: copy.source}
        rows: list[Record] = []
        for turn in copy.turns:
            for role, text in zip(("user", "assistant"), turn, strict=True):
                chain = {"uuid": str(uuid4()), "parentUuid": rows[-1]["uuid"] if rows else None}
                message = {"role": role, "content": [{"type": "text", "text": text}]}
                rows.append({"type": role, **chain, **common, "message": message})
        rows.append({"type": "custom-title", "customTitle": copy.title, "sessionId": copy.id})
        return f"{self.settings(home).folder}/projects/{_folder_name(copy.cwd)}/{copy.id}.jsonl", rows


def _folder_name(cwd: str) -> str:
    """Name a project's folder as the client does, which counts in UTF-16 and ends a long name with a hash."""
    units = memoryview(cwd.encode("utf-16-le")).cast("H")
    name = "".join(chr(unit) if unit < 128 and chr(unit).isalnum() else "-" for unit in units)
    if len(name) <= _LONGEST_FOLDER:
        return name
    hashed, digits = 0, ""
    for unit in units:
        hashed = (31 * hashed + unit + (1 << 31)) % (1 << 32) - (1 << 31)
    while hashed := abs(hashed):
        hashed, digit = divmod(hashed, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_FOLDER]}-{digits}"


def _source_of(search: Search, info: FileInfo, below: str) -> Source | None:
    """Tell what a file is from its path below `projects`."""
    name = below.rpartition("/")[2]
    if side := _SIDE_FILE.search(below) if below.count("/") > 2 else None:
        if side["suffix"] == ".jsonl":
            return search.file(info, side["agent"], "agent")
        if side["suffix"]:
            return search.file(info, side["agent"], "meta", "note")
        if side["note"]:
            return search.file(info, side["session"], "title", "note")
        if side["calls"]:
            return search.file(info, side["session"], "model-calls", "side-log")
        return search.file(info, side["session"], below[side.end("session") + 1 :], "attachment")
    owned = _IN_SESSION_FOLDER.fullmatch(below)
    if name.endswith(".jsonl") and name.startswith("agent-"):
        return search.file(info, name.removeprefix("agent-").removesuffix(".jsonl"), "agent")
    if name.endswith(".jsonl") and not (owned and below.count("/") > 2):
        return search.file(info, name.removesuffix(".jsonl"), "log")
    return owned and search.file(info, owned["session"], below[owned.end("session") :].lstrip("/"), "extra")


def _plans(search: Search, root: str) -> Iterator[Source]:
    """Yield the plans, each of which is named after the `slug` in its session's rows."""
    for info in search.disk.walk(f"{root}/plans"):
        if plan := _PLAN.fullmatch(name := info.path.rpartition("/")[2]):
            source = search.file(info, plan["agent"] or "", f"../plans/{name}", "extra")
            source.alias = None if plan["agent"] else plan["slug"]
            yield source


PROVIDER = Claude()
