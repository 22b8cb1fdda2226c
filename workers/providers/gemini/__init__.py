"""Gemini CLI: where its chats lie, and which project each belongs to."""

import re
from collections.abc import Iterator
from hashlib import sha256

from ....engine.store.content import follow
from ....engine.store.records import parse
from ....schemas.disk import FileInfo
from ....schemas.sources import Source
from ..base import Adapter, Home, Provider, Search, as_dict

_CHAT = re.compile(r"/(?P<name>(?:.+/)?(?P<stem>[^/]+))\.json(?P<lines>l)?")
_SESSION_ID = re.compile(r'"sessionId"\s*:\s*"([\w.:-]{1,200})"')
_HEAD_BYTES = 4096
# A project's path, and the file that names it.
_Projects = dict[str, tuple[str, FileInfo]]


class Gemini(Provider):
    name = "gemini"

    def roots(self, home: Home) -> list[str]:
        return [f"{home.environment.get('GEMINI_CLI_HOME') or home.folder}/.gemini", f"{home.folder}/.cache/.gemini"]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            folders = search.children(f"{root}/tmp")
            projects = _projects(search, root, folders) if folders else {}
            for folder in folders:
                chats = list(_chats(search, f"{folder}/chats"))
                yield from chats
                if project := projects.get(folder.rpartition("/")[2]):
                    for session in {chat.session for chat in chats}:
                        yield search.extract(project[1], session, "folder", project[0].encode(), "attachment")

    def adapter(self) -> type[Adapter]:
        from .adapter import GeminiAdapter

        return GeminiAdapter


def _chats(search: Search, folder: str) -> Iterator[Source]:
    """A source is named by its path below the folder, where a sub-agent's begins with its parent's id."""
    for info in search.disk.walk(folder):
        if info.size and (chat := _CHAT.fullmatch(info.path, len(folder))):
            session = search.known_session(info) or _header_id(search, info) or chat["stem"]
            # Resuming a .json session copies it into a .jsonl of the same name.
            yield search.file(info, session, chat["name"], *(("log", 1) if chat["lines"] else ("document", 0)))


def _header_id(search: Search, info: FileInfo) -> str | None:
    found = _SESSION_ID.search(search.text(info.path, _HEAD_BYTES))
    return found and found[1]


def _projects(search: Search, root: str, folders: list[str]) -> _Projects:
    """By the name of their folder in tmp: a slug, or in early releases the SHA-256 of the path."""
    projects: _Projects = {}
    if info := search.disk.info(f"{root}/projects.json"):
        try:
            registry = as_dict(follow(parse(search.text(info.path).encode()), "projects"))
        except ValueError:
            registry = {}
        projects = {slug: (path, info) for path, slug in registry.items() if type(slug) is str}
    for folder in folders:
        if (info := search.disk.info(f"{folder}/.project_root")) and (path := search.text(info.path).strip()):
            projects[folder.rpartition("/")[2]] = path, info
    return {sha256(project[0].encode()).hexdigest(): project for project in projects.values()} | projects
