"""This module reads another program's SQLite database, which may be in use, and leaves its folder as it was."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import apsw

from ...schemas import system

_CHUNK_BYTES = 256 << 10
# A range, since LIKE would not use the index.
_HAS_PREFIX = "key >= ?1 AND key < ?1 || char(0x10FFFF)"


class ForeignDatabase:
    """This class reads another program's tables. Names of tables and columns must be the caller's constants."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._columns: dict[str, list[str]] = {}

    def columns(self, table: str) -> list[str]:
        """Return the names of a table's columns, or none if there is no such table."""
        if table not in self._columns:
            rows = self._db.execute("SELECT name FROM pragma_table_info(?)", (table,))
            self._columns[table] = [name for (name,) in rows]
        return self._columns[table]

    def rows(self, table: str, order: Iterable[str] = (), **where: Any) -> Iterator[dict[str, Any]]:
        return (row for row, _ in self.rows_with(table, None, order, **where))

    def rows_with(
        self, table: str, large: str | None, order: Iterable[str] = (), **where: Any
    ) -> Iterator[tuple[dict[str, Any], Iterable[bytes]]]:
        """Yield each row's other columns, and the bytes of one that may be too large to hold."""
        if not (names := [name for name in self.columns(table) if name != large]):
            return
        # As bytes, since text that is not UTF-8 would end the query.
        values = [f"iif(typeof({name}) = 'text', CAST({name} AS BLOB), {name})" for name in map(_quoted, names)]
        small = f"iif(octet_length({large}) > {_CHUNK_BYTES}, rowid, CAST({large} AS BLOB))" if large else "NULL"
        conditions = " AND ".join(f"{name} = :{name}" for name in where) or "1"
        ordering = ", ".join(name for name in order if name in names) or "NULL"
        sql = f"SELECT {', '.join(values)}, {small} FROM {table} WHERE {conditions} ORDER BY {ordering}"
        for *row, data in self._db.execute(sql, where):
            chunks = self._chunks(table, str(large), data) if type(data) is int else [data or b""]
            yield dict(zip(names, map(_decoded, row), strict=True)), chunks

    def changes(self, table: str, group: str, time: str, large: str) -> dict[Any, tuple[int, int, int, int]]:
        """Return each group's number of rows, bytes, latest time and sum of times. No large value is read."""
        if not self.columns(table):
            return {}
        time = f"ifnull(CAST({time} AS INTEGER), 0)" if time in self.columns(table) else "0"
        rows = self._db.execute(
            f"""SELECT CAST({group} AS BLOB), count(*), ifnull(sum(octet_length({large})), 0), max({time}),
                sum({time} % 1000000007) FROM {table} GROUP BY {group}"""
        )
        return {_decoded(key): (count, size, latest, total) for key, count, size, latest, total in rows}

    def keys(self, table: str, prefix: str) -> Iterator[tuple[str, int]]:
        """Yield the keys with a prefix in a table of `key` and `value`, each with the size of its value."""
        sql = f"SELECT CAST(key AS BLOB), ifnull(octet_length(value), 0) FROM {table} WHERE {_HAS_PREFIX}"
        rows = self._db.execute(sql, (prefix,)) if self.columns(table) else ()
        return ((_decoded(key), size) for key, size in rows)

    def key_mark(self, table: str, prefix: str) -> tuple[int, int]:
        """Count the keys with a prefix, and sum their rowids, which change when a row is replaced.

        Only the table's index is read.
        """
        sql = f"SELECT count(*), ifnull(sum(rowid % 1000000007), 0) FROM {table} WHERE {_HAS_PREFIX}"
        return self._db.execute(sql, (prefix,)).get

    @contextmanager
    def value(self, table: str, key: str) -> Iterator[tuple[Callable[[int, int], Iterator[bytes]], int]]:
        """Open the value of one key. Give a function that reads a range of it, and its size: -1 if there is none."""

        def read(start: int, end: int) -> Iterator[bytes]:
            for at in range(start, end, _CHUNK_BYTES):
                value.seek(at)
                yield value.read(min(_CHUNK_BYTES, end - at))

        sql = f"SELECT rowid FROM {table} WHERE key = ? AND typeof(value) IN ('text', 'blob')"
        if not self.columns(table) or (rowid := self._db.execute(sql, (key,)).get) is None:
            yield read, -1
            return
        with self._db.blob_open("main", table, "value", rowid, False) as value:
            yield read, value.length()

    def _chunks(self, table: str, column: str, rowid: int) -> Iterator[bytes]:
        with self._db.blob_open("main", table, column, rowid, False) as value:
            while chunk := value.read(_CHUNK_BYTES):
                yield chunk


@contextmanager
def read_database(path: str) -> Iterator[ForeignDatabase]:
    """Open one read transaction. Any failure is an OSError, also a change to a file that was read without locks."""
    path = os.path.realpath(path)
    before, (options, locked) = _stamp(path), _way_to_open(path)
    try:
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        with closing(apsw.Connection(f"{system.sqlite_uri(path)}?{options}", flags=flags)) as db:
            db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            db.set_busy_timeout(5000)
            if not locked:
                db.pragma("locking_mode", "exclusive")
            db.execute("BEGIN")
            yield ForeignDatabase(db)
    except (apsw.Error, UnicodeDecodeError) as error:
        raise OSError(f"SQLite cannot read it ({error})") from None
    if not locked and _stamp(path) != before:
        raise OSError("It changed while it was read. The next sync reads it again")


def _way_to_open(path: str) -> tuple[str, bool]:
    """Return URI options, and whether they use locks.

    A plain read-only open would create -wal and -shm, or write to -shm.
    """
    has_log, has_index, has_journal = (os.path.exists(path + suffix) for suffix in ("-wal", "-shm", "-journal"))
    if has_log:
        # Without -shm nobody has it open, and the log's index is built in memory.
        return ("readonly_shm=1", True) if has_index else (f"vfs={system.SQLITE_WITHOUT_LOCKS}", False)
    return ("mode=ro", True) if has_journal else ("immutable=1", False)


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _decoded(value: Any) -> Any:
    return value.decode(errors="replace") if type(value) is bytes else value
