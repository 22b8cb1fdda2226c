"""This package finds Gemini CLI's chats, and the project that each belongs to."""

import shlex
from collections.abc import Iterator
from hashlib import sha256

from ....schemas.disk import FileInfo
from ....schemas.patterns import regex
from ....schemas.sources import Source
from ..base import Home, Provider, Search, Settings, as_dict, env_options, parsed_dict
from ..setup import Installation, Launch, in_settings

_CHAT = regex(r"/(?P<name>(?:.+/)?(?P<stem>[^/]+))\.json(?P<lines>l)?")
_SESSION_ID = regex(r'"sessionId"\s*:\s*"([\w.:-]{1,200})"')
_SUBAGENT = regex(rb'"kind"\s*:\s*"subagent"')
# Among the document's own last fields, and so not within a message.
_SUBAGENT_AT_END = regex(_SUBAGENT.pattern + rb'(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}\s*\Z')
_HEAD_BYTES, _TAIL_BYTES = 4096, 16 << 10
# A project's path, and the file that names it.
_Projects = dict[str, tuple[str, FileInfo]]


class Gemini(Provider):
    resume = ("gemini", "--resume")
    folder_variables = ("GEMINI_CLI_HOME",)
    log_folder = "tmp"

    def roots(self, home: Home) -> list[str]:
        return [f"{home.environment.get('GEMINI_CLI_HOME') or home.folder}/.gemini", f"{home.folder}/.cache/.gemini"]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            folders = search.children(f"{root}/tmp")
            projects = _projects(search, root, folders) if folders else {}
            for folder in folders:
                chats = list(_chats(search, f"{folder}/chats"))
                yield from chats
                yield from _side_files(search, folder, {chat.session for chat in chats})
                if project := projects.get(folder.rpartition("/")[2]):
                    for session in {chat.session for chat in chats}:
                        yield search.extract(project[1], session, "folder", project[0].encode(), "attachment")

    def settings(self, home: Home) -> Settings:
        folder = self.roots(home)[0]
        return Settings(folder, f"{folder}/settings.json", "mcpServers", "~/.gemini/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        return [shlex.join(["gemini", "mcp", "add", *env_options(variables), "--scope", "user", "backlore", *command])]

    def installation(self, home: Home, launch: Launch) -> Installation:
        events = {"SessionStart": None, "AfterTool": "run_shell_command", "AfterAgent": None}
        return in_settings(self.settings(home), launch, events)


def _chats(search: Search, folder: str) -> Iterator[Source]:
    """Yield the chats, named by their paths below the folder. A sub-agent's path begins with its parent's id."""
    for info in search.disk.walk(folder):
        if info.size and (chat := _CHAT.fullmatch(info.path, len(folder))):
            session = search.known_session(info)
            # Some releases write a sub-agent's chat beside its parent's, under the parent's id.
            if not session and ("/" in chat["name"] or not _is_subagent(search, info)):
                session = _header_id(search, info)
            # Resuming a .json session copies it into a .jsonl of the same name.
            role, rank = ("log", 1) if chat["lines"] else ("document", 0)
            yield search.file(info, session or chat["stem"], chat["name"], role, rank)


def _side_files(search: Search, folder: str, sessions: set[str]) -> Iterator[Source]:
    """Yield a project's files that lie in a folder named after a session, such as plans and long tool output."""
    places = {name: name for name in search.disk.names(folder)}
    places |= {
        f"tool-outputs/{name}": name.removeprefix("session-") for name in search.disk.names(f"{folder}/tool-outputs")
    }
    for place, session in places.items():
        for info in search.disk.walk(f"{folder}/{place}") if session in sessions else ():
            yield search.file(info, session, f"..{info.path[len(folder) :]}", "extra")


def _header_id(search: Search, info: FileInfo) -> str | None:
    found = _SESSION_ID.search(search.text(info.path, _HEAD_BYTES))
    return found and found[1]


def _is_subagent(search: Search, info: FileInfo) -> bool:
    """Return whether a chat is a sub-agent's.

    A log says so in its first line, and a document before or after its messages.
    """
    try:
        with search.disk.open(info.path) as file:
            head = file.read(_HEAD_BYTES).partition(b'"messages"')[0]
            file.seek(max(0, info.size - _TAIL_BYTES))
            tail = file.read(_TAIL_BYTES)
    except OSError:
        return False
    if info.path.endswith(".jsonl"):
        return _SUBAGENT.search(head.lstrip().partition(b"\n")[0]) is not None
    return bool(_SUBAGENT.search(head) or _SUBAGENT_AT_END.search(tail))


def _projects(search: Search, root: str, folders: list[str]) -> _Projects:
    """Return the projects by the name of their folder in tmp: a slug, or in early releases the SHA-256 of the path."""
    projects: _Projects = {}
    if info := search.disk.info(f"{root}/projects.json"):
        registry = as_dict(parsed_dict(search.text(info.path).encode()).get("projects"))
        projects = {slug: (path, info) for path, slug in registry.items() if type(slug) is str}
    for folder in folders:
        if (info := search.disk.info(f"{folder}/.project_root")) and (path := search.text(info.path).strip()):
            projects[folder.rpartition("/")[2]] = path, info
    return {sha256(project[0].encode()).hexdigest(): project for project in projects.values()} | projects


PROVIDER = Gemini()
