"""This package finds the sessions of GitHub Copilot CLI. Each has a folder, and its sub-agents lie within its log."""

import shlex
from collections.abc import Generator, Iterable, Iterator

from ....schemas.disk import Disk, FileInfo
from ....schemas.sources import Source, Span
from ..base import TRANSIENT, Home, Provider, Search, Settings, batched, env_options
from ..setup import Entry, Installation, Launch, skill_folder
from ..shares import lines_of, spans_of

# SQLite's journal would damage a later state of its database, if both were restored.
_TRANSIENT = (*TRANSIENT, "-wal", "-shm", "-journal")
# These are copies of the project's uncommitted files, whether or not the agent saw them, and so also of its keys.
_SNAPSHOTS = "rewind-snapshots/"


class Copilot(Provider):
    resume = ("copilot", "--resume")
    folder_variables = ("COPILOT_HOME",)
    is_read_over_ssh = True
    log_folder = "session-state"

    def resume_arguments(self, native_id: str) -> list[str]:
        # The option's value may be left out, so it is joined to it.
        return ["copilot", f"--resume={native_id}"]

    def roots(self, home: Home) -> list[str]:
        return [home.environment.get("COPILOT_HOME") or f"{home.folder}/.copilot"]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            folder = f"{root}/session-state"
            for info in search.disk.walk(folder):
                session, _, name = info.path[len(folder) + 1 :].partition("/")
                # Early releases wrote ID.jsonl, and no folder.
                if name == "events.jsonl" or (not name and session.endswith(".jsonl")):
                    yield search.file(info, session if name else session.removesuffix(".jsonl"), "log")
                    yield from self.shares_of(search, info)
                elif name == "workspace.yaml":
                    yield search.file(info, session, name, "note")
                elif name and not name.endswith(_TRANSIENT) and not name.startswith(_SNAPSHOTS):
                    yield search.file(info, session, f"./{name}", "extra")

    def shares_of(self, search: Search, log: FileInfo) -> Iterable[Source]:
        from .subagents import sources_in

        return sources_in(search, log)

    def extract(self, source: Source, disk: Disk) -> Generator[bytes]:
        return batched(lines_of(source, disk))

    def spans_to_fetch(self, extract: Source) -> list[Span]:
        return spans_of(extract)

    def settings(self, home: Home) -> Settings:
        folder = self.roots(home)[0]
        return Settings(folder, f"{folder}/mcp-config.json", "mcpServers", "~/.copilot/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        return [shlex.join(["copilot", "mcp", "add", *env_options(variables), "backlore", "--", *command])]

    def installation(self, home: Home, launch: Launch) -> Installation:
        folder, file, key, _ = self.settings(home)
        server = Entry(file, (key, "backlore"), {"type": "local", **launch.server, "tools": ["*"]})
        return Installation([server, skill_folder(f"{folder}/skills", launch)])


PROVIDER = Copilot()
