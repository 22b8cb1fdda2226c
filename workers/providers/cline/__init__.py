"""This package finds Cline's sessions. Each is a folder of JSON documents, which the client rewrites whole."""

from collections.abc import Iterator
from itertools import groupby

from ....engine.store.content import follow
from ....schemas.disk import FileInfo
from ....schemas.sources import Source
from ..base import TRANSIENT, Home, Provider, Record, Search, Settings
from ..memos import excerpt_of
from ..setup import Installation, Launch, in_settings, steps_by_hand

_MESSAGES = ".messages.json"
_MCP_SETTINGS = "settings/cline_mcp_settings.json"


class Cline(Provider):
    resume = ("cline", "--id")
    folder_variables = ("CLINE_DIR", "CLINE_DATA_DIR", "CLINE_SESSION_DATA_DIR")
    is_read_over_ssh = True
    # A root is the folder of sessions itself, which may have any name.
    log_folder = "[^/]+"

    def roots(self, home: Home) -> list[str]:
        return [home.environment.get("CLINE_SESSION_DATA_DIR") or f"{_data_folder(home)}/sessions"]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            paths = ((info.path[len(root) + 1 :].partition("/"), info) for info in search.disk.walk(root))
            for session, files in groupby(paths, lambda one: one[0][0]):
                yield from _sources_of(search, session, {path[2]: info for path, info in files})

    def settings(self, home: Home) -> Settings:
        file = home.environment.get("CLINE_MCP_SETTINGS_PATH") or f"{_data_folder(home)}/{_MCP_SETTINGS}"
        return Settings(_own_folder(home), file, "mcpServers", "~/.cline/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        return steps_by_hand(f"~/.cline/data/{_MCP_SETTINGS}", "mcpServers", command, variables)

    def installation(self, home: Home, launch: Launch) -> Installation:
        return in_settings(self.settings(home), launch, {})


def _own_folder(home: Home) -> str:
    return home.environment.get("CLINE_DIR") or f"{home.folder}/.cline"


def _data_folder(home: Home) -> str:
    return home.environment.get("CLINE_DATA_DIR") or f"{_own_folder(home)}/data"


def _sources_of(search: Search, session: str, files: dict[str, FileInfo]) -> Iterator[Source]:
    if not any(name.endswith(_MESSAGES) and "/" not in name for name in files):
        # It is no session's folder, and may be the one that holds the API keys.
        return
    subagents = []
    for name, info in files.items():
        if name == session + _MESSAGES:
            yield search.file(info, session, "messages", "document")
        elif name in (f"{session}.json", f"{session}.compaction.json"):
            yield search.file(info, session, "manifest" if name == f"{session}.json" else "compaction", "note")
        elif name.endswith(_MESSAGES) and "/" not in name:
            # A teammate's file is named after the agent and its task.
            subagents.append(f"{session}__{'teamtask__' if '__' in name else ''}{name.removesuffix(_MESSAGES)}")
            yield search.file(info, subagents[-1], f"{session}/messages", "document")
        elif not name.endswith(TRANSIENT):
            yield search.file(info, session, name, "extra")
    if subagents and (manifest := files.get(f"{session}.json")) and (place := excerpt_of(search, manifest, _place_in)):
        yield from (search.extract(manifest, subagent, "manifest", place, "note") for subagent in subagents)


def _place_in(manifest: Record) -> Record:
    """Return what a manifest says of the folder and the repository, which its sub-agents share."""
    folders = {key: manifest.get(key) for key in ("cwd", "workspace_root")}
    return folders | {"metadata": {"git": follow(manifest, "metadata/git")}}


PROVIDER = Cline()
