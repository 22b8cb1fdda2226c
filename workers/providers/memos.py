"""This module keeps what discovery found in a large shared file, so that the next sync need not read it."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from ...schemas import times
from ...schemas.disk import SETTLING_MS, FileInfo
from ...schemas.places import replacing
from .base import Record, Search, parsed_dict

T = TypeVar("T")


class Memo(Generic[T]):
    """A memo remembers one file, and must be created before that is read.

    `found` is what was last saved, and `is_current` says that it still holds.
    """

    def __init__(self, folder: Path | None, key: str, type_: type[T], stamp: str, modified_at: int) -> None:
        self._path = folder and folder / sha256(key.encode()).hexdigest()[:32]
        self._stamp = "" if 0 <= times.now() - modified_at < SETTLING_MS else stamp
        self.found: T | None = None
        self.is_current = False
        if self._path:
            try:
                saved_stamp, found = msgspec.msgpack.decode(self._path.read_bytes(), type=tuple[str, msgspec.Raw])
                self.found = msgspec.msgpack.decode(found, type=type_)
            except (OSError, msgspec.DecodeError):
                return
            self.is_current = saved_stamp == stamp

    def save(self, found: T) -> None:
        if self._path:
            with replacing(self._path, durable=False) as file:
                file.write(msgspec.msgpack.encode((self._stamp, found)))


def excerpt_of(search: Search, info: FileInfo, choose: Callable[[Record], Record]) -> bytes:
    """Return a few facts of a JSON file as JSON, or nothing if it cannot be parsed.

    With it a sub-agent gets a note of its own from its parent's, and is not read again whenever the parent's changes.
    """
    memo = Memo(search.memos, f"{search.disk.host}:{info.path}", bytes, info.stamp, info.modified_at)
    if not memo.is_current and (document := parsed_dict(search.text(info.path).encode())):
        memo.save(found := msgspec.json.encode(choose(document)))
        return found
    return memo.found or b""


def database_stamp(search: Search, database: FileInfo) -> tuple[str, int]:
    """Return a stamp of a database with its write-ahead log, and when either last changed."""
    recent = search.disk.info(f"{database.path}-wal")
    stamp = f"{database.stamp} {recent and (recent.size, recent.modified_at)}"
    return stamp, max(database.modified_at, (recent or database).modified_at)
