"""This module reads OpenCode's older storage: one JSON file for each session, message and part."""

import posixpath
import re
from collections.abc import Generator, Iterator
from zlib import crc32

from ....engine.store.content import follow
from ....engine.store.records import RECORD_LIMIT
from ....schemas.disk import Disk, FileInfo
from ....schemas.sources import Source
from ..base import Search, batched, parsed_dict
from . import rows

_CREATED = re.compile(rb'"time"\s*:\s*\{\s*"created"\s*:\s*(\d{1,15})')
_CHUNK_BYTES = 64 << 10
_SESSION_FIELDS = {"id": "id", "parent_id": "parentID", "directory": "directory", "time_created": "time/created"}


def sources_in(search: Search, storage: str, in_database: set[str]) -> Iterator[Source]:
    for info in _json_files(search.disk, f"{storage}/session"):
        if (session := _id(info)) in in_database:
            continue
        crc, size, modified_at = 0, 0, 0
        messages = _json_files(search.disk, f"{storage}/message/{session}")
        parts = (part for message in messages for part in _json_files(search.disk, f"{storage}/part/{_id(message)}"))
        for file in (info, *messages, *parts):
            crc, size = crc32(file.stamp.encode(), crc), size + file.size
            modified_at = max(modified_at, file.modified_at)
        yield Source(
            session, "log", info.path, f":{size}.{crc}", size, modified_at, "log", "extract", data=storage.encode()
        )
        yield search.file(info, session, "session", "note")


def content_of(source: Source, disk: Disk) -> Generator[bytes]:
    return batched(_log(source, disk, (source.data or b"").decode()))


def _log(source: Source, disk: Disk, storage: str) -> Iterator[bytes]:
    session = parsed_dict(_head(disk, source.path, RECORD_LIMIT))
    yield rows.header({column: follow(session, path) for column, path in _SESSION_FIELDS.items()})
    messages = _json_files(disk, f"{storage}/message/{source.session}")
    # Ids ascend with time, but start again every two years or so.
    for message in sorted(messages, key=lambda message: _created(disk, message)):
        yield from _line(disk, "message", message)
        for part in _json_files(disk, f"{storage}/part/{_id(message)}"):
            yield from _line(disk, "part", part)


def _line(disk: Disk, table: str, info: FileInfo) -> Iterator[bytes]:
    try:
        with disk.open(info.path) as file:
            yield from rows.line(table, {"id": _id(info)}, iter(lambda: file.read(_CHUNK_BYTES), b""))
    except FileNotFoundError:
        # An undo deleted it just now.
        return


def _created(disk: Disk, message: FileInfo) -> int:
    found = _CREATED.search(_head(disk, message.path, _CHUNK_BYTES))
    return int(found[1]) if found else message.modified_at


def _head(disk: Disk, path: str, limit: int) -> bytes:
    with disk.open(path) as file:
        return file.read(limit)


def _json_files(disk: Disk, folder: str) -> list[FileInfo]:
    return [info for info in disk.walk(folder) if info.path.endswith(".json")]


def _id(info: FileInfo) -> str:
    return posixpath.basename(info.path).removesuffix(".json")
