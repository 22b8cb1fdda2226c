"""This package finds Kimi Code's sessions. Each is a folder, with a log for its main agent and for each sub-agent."""

from collections.abc import Iterator
from itertools import groupby

from ....engine.store.content import follow
from ....schemas.disk import FileInfo
from ....schemas.sources import Source
from ..base import TRANSIENT, Home, Provider, Record, Search, Settings
from ..memos import excerpt_of
from ..setup import Installation, Launch, in_settings, steps_by_hand

MAIN_AGENT = "main"


class Kimi(Provider):
    resume = ("kimi", "--session")
    folder_variables = ("KIMI_CODE_HOME",)
    is_read_over_ssh = True

    def roots(self, home: Home) -> list[str]:
        return [home.environment.get("KIMI_CODE_HOME") or f"{home.folder}/.kimi-code"]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            sessions = f"{root}/sessions"
            # Each path is a workspace, a session, and the file's name in that.
            paths = ((info.path[len(sessions) + 1 :].split("/", 2), info) for info in search.disk.walk(sessions))
            for folder, files in groupby((one for one in paths if len(one[0]) == 3), lambda one: one[0][:2]):
                yield from _sources_of(search, folder[1], {path[2]: info for path, info in files})

    def settings(self, home: Home) -> Settings:
        [folder] = self.roots(home)
        return Settings(folder, f"{folder}/mcp.json", "mcpServers", "~/.kimi-code/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        return steps_by_hand("~/.kimi-code/mcp.json", "mcpServers", command, variables)

    def installation(self, home: Home, launch: Launch) -> Installation:
        return in_settings(self.settings(home), launch, {})


def folder_in(state: Record) -> Record:
    """Return the session's folder from its state.json. Earlier releases have it under other keys."""
    return {"cwd": state.get("cwd") or state.get("workDir") or follow(state, "custom/cwd")}


def _sources_of(search: Search, session: str, files: dict[str, FileInfo]) -> Iterator[Source]:
    subagents = []
    for name, info in files.items():
        match name.split("/"):
            case _ if name.endswith(TRANSIENT):
                continue
            case ["state.json"]:
                yield search.file(info, session, name, "note")
            case ["agents", agent, first, *_] if f"agents/{agent}/wire.jsonl" in files:
                # A sub-agent's own id is unique only within its session.
                owner = session if agent == MAIN_AGENT else f"{session}-{agent}"
                role = "log" if first == "wire.jsonl" else "attachment" if first == "tool-results" else "extra"
                subagents += [owner] if role == "log" and owner != session else []
                yield search.file(info, owner, name, role)
            case _:
                yield search.file(info, session, name, "extra")
    if subagents and (state := files.get("state.json")) and (folder := excerpt_of(search, state, folder_in)):
        yield from (search.extract(state, subagent, "folder", folder, "note") for subagent in subagents)


PROVIDER = Kimi()
