"""This module lists each chat's sources: its rows in the database, its transcript, and what tells its folder."""

import posixpath
import re
from collections.abc import Iterator

import msgspec

from ....schemas.disk import FileInfo
from ....schemas.sources import Source
from ..base import Search
from . import database
from .workspaces import Workspaces

# Early releases have no folder for each chat.
_TRANSCRIPT = re.compile(r"/(?:(?P<folder>[^/]+)/)?(?:subagents/(?P<child>[^/]+)|(?P<chat>[^/]+))\.jsonl")


def sources_in(search: Search, projects: list[str], databases: list[FileInfo]) -> Iterator[Source]:
    editors, in_database = list[Workspaces](), set[str]()
    for info in databases:
        editors.append(workspaces := Workspaces(search, posixpath.dirname(posixpath.dirname(info.path))))
        chats = {id_: chat for id_, chat in database.chats_in(search, info).items() if chat.size}
        folders = {id_: c.about.folder or workspaces.folder_of(id_, c.about.workspace) for id_, c in chats.items()}
        in_database |= chats.keys()
        for id_, chat in chats.items():
            dated = info._replace(modified_at=chat.updated_at or info.modified_at)
            yield from _of_database(search, dated, id_, chat, folders[id_] or folders.get(chat.about.parent or ""))
    for project in projects:
        yield from _of_project(search, project, editors, in_database)


def _of_database(search: Search, info: FileInfo, id_: str, chat: database.Chat, folder: str | None) -> Iterator[Source]:
    yield database.source_of(info, id_, chat)
    yield search.extract(info, id_, "title", msgspec.json.encode({"name": chat.about.name}), "note")
    if folder:
        yield search.extract(info, id_, "folder", folder.encode(), "attachment")


def _of_project(search: Search, project: str, editors: list[Workspaces], in_database: set[str]) -> Iterator[Source]:
    folder, chats = f"{project}/agent-transcripts", dict[str, FileInfo]()
    for info in search.disk.walk(folder):
        found = _TRANSCRIPT.fullmatch(info.path, len(folder))
        owner, _, below = info.path[len(folder) + 1 :].partition("/")
        if not found or not (found["folder"] if found["child"] else found["folder"] in (None, found["chat"])):
            yield from [search.file(info, owner, f"../{below}", "extra")] if below else ()
        elif info.size:
            chats[id_ := found["child"] or found["chat"]] = info
            yield search.file(info, id_, "log")
            if found["child"]:
                yield search.extract(info, id_, "parent", owner.encode(), "attachment")
    trusted = search.disk.info(f"{project}/.workspace-trusted") if chats else None
    if trusted:
        yield from (search.file(trusted, id_, "trusted", "attachment") for id_ in chats)
    elif unplaced := chats.keys() - in_database:
        fitting = {path for workspaces in editors for path in workspaces.folders_with_slug(posixpath.basename(project))}
        for id_ in sorted(unplaced) if len(fitting) == 1 else ():
            yield search.extract(chats[id_], id_, "likely folder", min(fitting).encode(), "attachment")
