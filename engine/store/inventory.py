"""The inventory keeps what a sync has found and planned in a temporary database, so that its memory stays flat."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import NamedTuple

import msgspec

from ...schemas.sources import Job, Source
from . import database
from .archive import HeldSession

_TABLES = """
    CREATE TABLE held (provider, key, id, native_id, serial, is_marker, derived, PRIMARY KEY (provider, key))
        WITHOUT ROWID;
    CREATE INDEX held_by_id ON held (id);
    CREATE TABLE found (provider, key, source BLOB);
    CREATE INDEX found_by_session ON found (provider, key);
    CREATE TABLE jobs (bytes, written_at, job BLOB)"""
# A job of this size keeps a worker for about a quarter of a second.
_LARGE_BYTES = 16 << 20
_FIRST_JOBS = 50
_encode = msgspec.msgpack.Encoder().encode
_decode_source, _decode_job = msgspec.msgpack.Decoder(Source).decode, msgspec.msgpack.Decoder(Job).decode


class Held(NamedTuple):
    """This is a session of the archive, and the serial that the index has derived of it."""

    id: int
    provider: str
    native_id: str
    serial: int
    is_marker: bool
    derived: int | None


class Inventory:
    """An inventory lists sessions, which it knows by their provider and their id in lower case."""

    def __init__(self) -> None:
        self._db = database.scratch()
        self._db.execute(_TABLES)

    def close(self) -> None:
        self._db.close(True)

    def add_held(self, sessions: Iterable[HeldSession], *, are_markers: bool = False) -> None:
        self._db.executemany(
            "INSERT OR REPLACE INTO held VALUES (?, ?, ?, ?, ?, ?, NULL)",
            ((s.provider, s.native_id.lower(), s.id, s.native_id, s.serial, are_markers) for s in sessions),
        )

    def add_derived(self, sessions: Iterable[HeldSession]) -> None:
        self._db.executemany("UPDATE held SET derived = ? WHERE id = ?", ((s.serial, s.id) for s in sessions))

    def add_found(self, provider: str, source: Source) -> None:
        self._db.execute("INSERT INTO found VALUES (?, ?, ?)", (provider, source.session.lower(), _encode(source)))

    def add_job(self, job: Job, written_at: int) -> None:
        self._db.execute("INSERT INTO jobs VALUES (?, ?, ?)", (job.bytes, written_at, _encode(job)))

    def held(self, provider: str, native_id: str) -> Held | None:
        sql = f"SELECT {', '.join(Held._fields)} FROM held WHERE provider = ? AND key = ?"
        return (row := self._db.execute(sql, (provider, native_id.lower())).get) and Held._make(row)

    def found(self, provider: str, native_id: str) -> Iterator[Source]:
        sql = "SELECT source FROM found WHERE provider = ? AND key = ?"
        rows = self._db.execute(sql, (provider, native_id.lower()))
        return (_decode_source(source) for (source,) in rows)

    def sessions(self) -> Iterator[tuple[str, Held | None, list[Source]]]:
        """Yield each session's provider, what is held of it, and what was found: new ones, and then the held by id."""
        new = """SELECT provider, key, source FROM found f
                 WHERE NOT EXISTS (SELECT 1 FROM held WHERE provider = f.provider AND key = f.key)
                 ORDER BY provider, key, rowid"""
        for (provider, _), rows in groupby(self._db.execute(new), itemgetter(0, 1)):
            yield provider, None, [_decode_source(row[2]) for row in rows]
        known = f"""SELECT source, {", ".join(Held._fields)} FROM held LEFT JOIN found f USING (provider, key)
                    ORDER BY id, f.rowid"""
        for held, rows in groupby(self._db.execute(known), itemgetter(slice(1, None))):
            yield held[1], Held._make(held), [_decode_source(row[0]) for row in rows if row[0]]

    def jobs(self) -> Iterator[Job]:
        """Yield the jobs, the newest first, so that what people look for is soon there.

        Large ones follow the first few, which they would hold up, and so leave no worker alone with them at the end.
        """
        small = f"SELECT job FROM jobs WHERE bytes < {_LARGE_BYTES} ORDER BY written_at DESC, rowid"
        large = f"SELECT job FROM jobs WHERE bytes >= {_LARGE_BYTES} ORDER BY bytes DESC, rowid"
        newest = self._db.execute(small)
        rows = chain(islice(newest, _FIRST_JOBS), self._db.execute(large), newest)
        return (_decode_job(job) for (job,) in rows)
