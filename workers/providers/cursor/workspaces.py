"""This module finds a chat's folder among the workspaces that the editor has opened."""

import posixpath
import re
from collections import defaultdict
from functools import cached_property

from msgspec import Struct

from ....engine.store.foreign import read_database
from ....schemas.disk import FileInfo
from .. import editors
from ..base import Search
from ..memos import Memo, database_stamp
from .database import listed_chats


class _Workspace(Struct, array_like=True):
    stamp: str
    folder: str | None
    # Only releases before 3.0 list them here.
    chats: list[str]


class Workspaces:
    """This class describes one editor's workspaces. At the first question it reads those that changed."""

    def __init__(self, search: Search, user_folder: str) -> None:
        self._search, self._user_folder = search, user_folder

    def folder_of(self, chat: str, workspace: str | None) -> str | None:
        named = self._by_id.get(workspace or "")
        return (named and named.folder) or self._by_chat.get(chat)

    def folders_with_slug(self, slug: str) -> set[str]:
        """Return the folders that a project's name may stand for. It cannot be decoded, so each folder is encoded."""
        return self._by_slug.get(slug.lower().strip("-"), set())

    @cached_property
    def _by_chat(self) -> dict[str, str]:
        return {chat: one.folder for one in self._by_id.values() if one.folder for chat in one.chats}

    @cached_property
    def _by_slug(self) -> dict[str, set[str]]:
        folders = defaultdict[str, set[str]](set)
        for folder in filter(None, (one.folder for one in self._by_id.values())):
            folders[re.sub(r"[^A-Za-z0-9]+", "-", folder).lower().strip("-")].add(folder)
        return folders

    @cached_property
    def _by_id(self) -> dict[str, _Workspace]:
        search = self._search
        # Each workspace has a stamp of its own.
        memo = Memo(search.memos, f"cursor {self._user_folder}", dict[str, _Workspace], "", 0)
        earlier, found = memo.found or {}, {}
        for info in editors.workspace_files(search, self._user_folder):
            storage = posixpath.dirname(info.path)
            id_, database = posixpath.basename(storage), search.disk.info(f"{storage}/state.vscdb")
            known, stamp = earlier.get(id_), f"{info.stamp} {database and database_stamp(search, database)[0]}"
            found[id_] = known if known and known.stamp == stamp else self._read(stamp, info, database, known)
        if found != earlier:
            memo.save(found)
        return found

    def _read(self, stamp: str, info: FileInfo, database: FileInfo | None, known: _Workspace | None) -> _Workspace:
        folder = editors.workspace_folder(self._search.text(info.path))
        if not (folder and database and database.size):
            return _Workspace(stamp, folder, [])
        try:
            with read_database(database.path) as db:
                return _Workspace(stamp, folder, [id_ for id_, _ in listed_chats(db, "composer.composerData")])
        except OSError:
            # No chat's content lies in it, so the sync does not fail. The next one tries again.
            return _Workspace("", folder, known.chats if known else [])
