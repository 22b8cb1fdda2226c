"""This package finds OpenCode's sessions in its database and its older JSON files.

Either becomes a log with one line for each row.
"""

import json
import os
from collections.abc import Generator, Iterator

from ....schemas.disk import Disk
from ....schemas.patterns import regex
from ....schemas.sources import Source
from ..base import Home, Provider, Record, Search, Settings
from ..setup import Entry, Installation, Launch, skill_folder
from . import database, files

_DATABASE = regex(r".*/opencode(?:-[^/]+)?\.db")


class OpenCode(Provider):
    resume = ("opencode", "--session")
    keeps_cut_history = False

    def roots(self, home: Home) -> list[str]:
        """Return OpenCode's data folder, and its database if the environment names one."""
        folder = f"{home.environment.get('XDG_DATA_HOME') or f'{home.folder}/.local/share'}/opencode"
        named = home.environment.get("OPENCODE_DB")
        return [folder, os.path.join(folder, named)] if named else [folder]

    def discover(self, search: Search) -> Iterator[Source]:
        paths = [path for root in search.roots for path in (root, *filter(_DATABASE.fullmatch, search.children(root)))]
        in_database = set()
        for path in dict.fromkeys(paths):
            if (info := search.disk.info(path)) and info.size:
                for source in database.sources_in(search, info):
                    in_database.add(source.session)
                    yield source
        for root in search.roots:
            yield from files.sources_in(search, f"{root}/storage", in_database)

    def extract(self, source: Source, disk: Disk) -> Generator[bytes]:
        return (database if source.rank == database.RANK else files).content_of(source, disk)

    def settings(self, home: Home) -> Settings:
        folder = f"{home.environment.get('XDG_CONFIG_HOME') or f'{home.folder}/.config'}/opencode"
        return Settings(folder, f"{folder}/opencode.json", "mcp", "~/.config/opencode/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        entry = json.dumps({"mcp": {"backlore": _server(command, variables)}}, ensure_ascii=False)
        return ["# Add to ~/.config/opencode/opencode.json:", f"#   {entry}"]

    def installation(self, home: Home, launch: Launch) -> Installation:
        folder, file, key, _ = self.settings(home)
        server = Entry(file, (key, "backlore"), _server([launch.program, "mcp"], launch.variables))
        return Installation([server, skill_folder(f"{folder}/skills", launch)])


def _server(command: list[str], variables: dict[str, str]) -> Record:
    return {"type": "local", "command": command} | ({"environment": variables} if variables else {})


PROVIDER = OpenCode()
