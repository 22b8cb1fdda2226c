"""This module reads OpenCode's database.

Only the tables named here are read, and so never those that hold credentials.
"""

from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice
from zlib import crc32

import msgspec

from ....engine.store.foreign import ForeignDatabase, read_database
from ....schemas.disk import Disk, FileInfo, note_unreachable
from ....schemas.sources import Source
from ..base import Record, Search, batched, count_or_none
from ..memos import Memo, database_stamp
from . import rows

# The database wins over the JSON files that it imported.
RANK = 1
# An upgrade to 2.x leaves the tables of 1.x behind, stale.
_SESSION_TABLES = ("session_v2", "session")
_CONTENT_TABLES = ("message", "part", "session_message", "session_part")


def sources_in(search: Search, info: FileInfo) -> list[Source]:
    """Return each session's log, and its own row as a note: that changes with every response, and holds the title."""
    memo = Memo(search.memos, f"opencode {info.path}", list[Source], *database_stamp(search, info))
    if memo.is_current and memo.found is not None:
        return memo.found
    try:
        with read_database(info.path) as db:
            sources = list(_sources(db, info.path))
    except OSError as error:
        note_unreachable(search.disk, info.path, error)
        return []
    memo.save(sources)
    return sources


def content_of(source: Source, disk: Disk) -> Generator[bytes]:
    with read_database(source.path) as db:
        found = [(table, row) for table in _SESSION_TABLES for row in db.rows(table, id=source.session)]
        if not found:
            raise FileNotFoundError(source.session)
        table, session = found[0]
        if source.role == "note":
            yield msgspec.json.encode(session) + b"\n"
        else:
            yield from batched(_log(db, session, is_v2=table == "session_v2"))


def _sources(db: ForeignDatabase, path: str) -> Iterator[Source]:
    changes = [db.changes(table, "session_id", "time_updated", "data") for table in _CONTENT_TABLES]
    listed = set()
    for table in _SESSION_TABLES:
        for row in db.rows(table):
            if type(session := row.get("id")) is not str or not session or session in listed:
                continue
            listed.add(session)
            own = [of_table.get(session, (0, 0, 0, 0)) for of_table in changes]
            size, note = sum(size for _, size, _, _ in own), msgspec.json.encode(row)
            modified_at = max(count_or_none(at) or 0 for at in (row.get("time_updated"), *(at for _, _, at, _ in own)))
            stamp = f":{size}.{crc32(f'{table} {own}'.encode() + rows.header(row))}"
            yield Source(session, "log", path, stamp, size, modified_at, "log", "extract", RANK)
            yield Source(session, "session", path, f":{crc32(note)}", len(note), modified_at, "note", "extract", RANK)


def _log(db: ForeignDatabase, session: Record, *, is_v2: bool) -> Iterator[bytes]:
    yield rows.header(session)
    has_v2_messages = False
    for columns, data in db.rows_with("session_message", "data", ["seq"], session_id=session["id"]) if is_v2 else ():
        has_v2_messages = True
        yield from _v2_message(db, columns, data)
    if has_v2_messages:
        return
    for message, data in db.rows_with("message", "data", ["time_created", "id"], session_id=session["id"]):
        yield from rows.line("message", message, data)
        for part, data in db.rows_with("part", "data", ["id"], message_id=message.get("id")):
            yield from rows.line("part", part, data)


def _v2_message(db: ForeignDatabase, columns: Record, data: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a message of 2.x, and its parts if they have rows of their own. These then replace its `content`."""
    parts = db.rows_with("session_part", "data", ["ordinal"], message_id=columns.get("id"))
    first = list(islice(parts, 1))
    yield from rows.line("session_message", columns | ({"has_parts": True} if first else {}), data)
    for part, part_data in chain(first, parts):
        yield from rows.line("session_part", part, part_data)
