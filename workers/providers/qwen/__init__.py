"""This package finds Qwen Code's chats, sub-agents and side files."""

import shlex
from collections.abc import Iterator

from ....schemas.disk import FileInfo
from ....schemas.sources import Source
from ..base import TRANSIENT, Home, Provider, Search, Settings, env_options
from ..setup import Installation, Launch, in_settings

_SIDE_FOLDERS = ("file-history", "plans", "todos")
# The client has these only while it runs.
_TRANSIENT = (*TRANSIENT, ".stream", ".runtime.json")


class Qwen(Provider):
    resume = ("qwen", "--resume")
    folder_variables = ("QWEN_HOME", "QWEN_RUNTIME_DIR")
    is_read_over_ssh = True
    log_folder = "projects"

    def roots(self, home: Home) -> list[str]:
        return [*filter(None, [home.environment.get("QWEN_RUNTIME_DIR")]), _own_folder(home)]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            projects, has_files = f"{root}/projects", False
            for info in search.disk.walk(projects):
                has_files = True
                if source := _source_of(search, info, info.path[len(projects) + 1 :].split("/")[1:]):
                    yield source
            if has_files:
                others = tuple(name for name in search.disk.names(root) if name not in _SIDE_FOLDERS)
                yield from search.named_after_sessions(root, "projects", others)

    def parent_in_path(self, path: str) -> str | None:
        match path.split("/")[-3:]:
            case ["subagents", parent, _]:
                return parent
        return None

    def settings(self, home: Home) -> Settings:
        return Settings(_own_folder(home), f"{_own_folder(home)}/settings.json", "mcpServers", "~/.qwen/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        return [shlex.join(["qwen", "mcp", "add", *env_options(variables), "--scope", "user", "backlore", *command])]

    def installation(self, home: Home, launch: Launch) -> Installation:
        shell = "run_shell_command"
        events = {"SessionStart": None, "PostToolUse": shell, "PostToolUseFailure": shell, "Stop": None}
        return in_settings(self.settings(home), launch, events)


def _own_folder(home: Home) -> str:
    return home.environment.get("QWEN_HOME") or f"{home.folder}/.qwen"


def _source_of(search: Search, info: FileInfo, below: list[str]) -> Source | None:
    """Tell what a file is from its path below its project's folder."""
    match below:
        case _ if info.path.endswith(_TRANSIENT):
            return None
        case ["chats", name] | ["chats", "archive", name]:
            session, _, suffix = name.partition(".")
            return search.file(info, session, "log") if suffix == "jsonl" else search.file(info, session, name, "extra")
        case ["subagents", _, name] if name.startswith("agent-") and name.endswith(".jsonl"):
            return search.file(info, name.removeprefix("agent-").removesuffix(".jsonl"), "agent")
        case ["subagents", _, name] if name.startswith("agent-") and name.endswith(".meta.json"):
            return search.file(info, name.removeprefix("agent-").removesuffix(".meta.json"), "meta", "note")
        case ["subagents", session, _, *_]:
            return search.file(info, session, "/".join(below), "extra")
    return None


PROVIDER = Qwen()
