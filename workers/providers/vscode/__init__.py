"""This package finds the chats of Copilot Chat in VS Code."""

import json
import shlex
import sys
from collections.abc import Iterator

from ....schemas.sources import Source
from .. import editors
from ..base import Home, Provider, Record, Search, Settings
from ..setup import Entry, Installation, Launch

# The rank of a list of changes, which wins over the one object that earlier releases wrote.
CHANGES = 1
# Each holds a folder for each chat: the states of the files that it edited, and its long tool output.
_SIDE_FOLDERS = ("chatEditingSessions", "GitHub.copilot-chat/chat-session-resources")


class VsCode(Provider):
    resume_note = "Open its folder in VS Code, and pick the chat in the Chat view."
    folder_variables = editors.FOLDER_VARIABLES
    is_read_over_ssh = True
    log_folder = "workspaceStorage|globalStorage"
    keeps_cut_history = False

    def roots(self, home: Home) -> list[str]:
        return editors.user_folders(home, "Code", "Code - Insiders")

    def discover(self, search: Search) -> Iterator[Source]:
        for root in filter(search.children, search.roots):
            yield from _chats(search, f"{root}/globalStorage/emptyWindowChatSessions")
            for storage in editors.storages(search, root):
                if chats := list(_chats(search, f"{storage}/chatSessions")):
                    yield from chats
                    yield from _side_files(search, storage, dict.fromkeys(chat.session for chat in chats))

    def settings(self, home: Home) -> Settings:
        """Return the settings of the first edition that is used here."""
        usual = f"{home.folder}/Library/Application Support/Code/User" if sys.platform == "darwin" else None
        folder = next(filter(home.names_in, self.roots(home)), usual or self.roots(home)[0])
        return Settings(folder, f"{folder}/mcp.json", "servers", "~/.copilot/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        server = {"name": "backlore"} | _server(command, variables)
        return [shlex.join(["code", "--add-mcp", json.dumps(server, ensure_ascii=False)])]

    def installation(self, home: Home, launch: Launch) -> Installation:
        """Return the server alone. VS Code has no folder of skills of its own, but reads those of other agents."""
        _, file, key, _ = self.settings(home)
        return Installation([Entry(file, (key, "backlore"), _server([launch.program, "mcp"], launch.variables))])


def _server(command: list[str], variables: dict[str, str]) -> Record:
    return {"type": "stdio", "command": command[0], "args": command[1:]} | ({"env": variables} if variables else {})


def _chats(search: Search, folder: str) -> Iterator[Source]:
    for info in search.disk.walk(folder):
        session, _, suffix = info.path[len(folder) + 1 :].rpartition(".")
        if info.size and session and "/" not in session and suffix in ("json", "jsonl"):
            yield search.file(info, session, "chat", rank=CHANGES if suffix == "jsonl" else 0)


def _side_files(search: Search, storage: str, sessions: dict[str, None]) -> Iterator[Source]:
    if workspace := search.disk.info(f"{storage}/workspace.json"):
        yield from (search.file(workspace, session, "workspace", "attachment") for session in sessions)
    for place in _SIDE_FOLDERS:
        for info in search.disk.walk(folder := f"{storage}/{place}"):
            if (session := info.path[len(folder) + 1 :].partition("/")[0]) in sessions:
                yield search.file(info, session, f"..{info.path[len(storage) :]}", "extra")


PROVIDER = VsCode()
