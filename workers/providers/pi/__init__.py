"""This package finds Pi's logs. Each is one session, and is named after its start and its id."""

import shlex
from collections.abc import Iterator

from ....schemas.disk import FileInfo
from ....schemas.sources import Source
from ..base import Home, Provider, Search, Settings, env_options
from ..setup import Entry, Installation, Launch, skill_folder


class Pi(Provider):
    resume = ("pi", "--session")
    folder_variables = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")
    is_read_over_ssh = True

    def roots(self, home: Home) -> list[str]:
        """Return Pi's own folder, and the folder for its logs if the environment names one."""
        own, for_logs = (home.environment.get(name) for name in self.folder_variables)
        return [own or f"{home.folder}/.pi/agent", *filter(None, [for_logs])]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            # A folder that was chosen for the logs holds them directly.
            loose = filter(None, map(search.disk.info, filter(session_in_name, search.children(root))))
            for files in (search.disk.walk(f"{root}/sessions"), loose):
                for info in files:
                    if info.size and info.path.endswith(".jsonl") and (session := _session_of(search, info)):
                        yield search.file(info, session, "log")

    def settings(self, home: Home) -> Settings:
        folder = self.roots(home)[0]
        return Settings(folder, f"{folder}/mcp.json", "mcpServers", "~/.pi/agent/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        options = [*env_options(variables), "--exposure", "direct"]
        return [shlex.join(["pi", "mcp", "add", "backlore", *options, "--", *command])]

    def installation(self, home: Home, launch: Launch) -> Installation:
        """Add the server so that the model sees its tools. By default only scripts could call them."""
        folder, file, key, _ = self.settings(home)
        server = Entry(file, (key, "backlore"), launch.server | {"exposure": "direct"})
        return Installation([server, skill_folder(f"{folder}/skills", launch)])


def session_in_name(path: str) -> str | None:
    """Return the id in a path of any system that ends like `2026-12-29T04-51-04-599Z_ID.jsonl`."""
    time, _, rest = path.replace("\\", "/").rpartition("/")[2].partition("Z_")
    is_log = time[:4].isdecimal() and rest.endswith(".jsonl")
    return (rest.removesuffix(".jsonl") or None) if is_log else None


def _session_of(search: Search, info: FileInfo) -> str | None:
    """Return a log's session. A log that the user or an extension named has the id only in its header."""
    if session := session_in_name(info.path) or search.known_session(info):
        return session
    header = search.header(info)
    session = header.get("id") if header.get("type") == "session" else None
    return session if type(session) is str and len(session) <= 200 and session.isprintable() else None


PROVIDER = Pi()
