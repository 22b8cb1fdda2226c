"""Reads the records on a SQLite file's pages one page at a time, so that damage to one costs no other.

SQLite itself reaches a row only through the pages above it, and refuses a file that has lost its end. The format is
described in https://www.sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from .database import PAGE_BYTES

_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = 13, 10, 2
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_LONGEST_RECORD = 4 << 20
_NONSENSE = (ValueError, IndexError, struct.error)


class Record(NamedTuple):
    # Where it can be read again: the page, and the cell's offset in that.
    page: int
    cell: int
    # None in an index, or in a table without rowids.
    rowid: int | None
    columns: list[Any]


class Pages:
    """A database's pages as of the last commit in its write-ahead log. Neither file is changed."""

    def __init__(self, path: Path) -> None:
        self._files = ExitStack()
        file = self._files.enter_context(path.open("rb"))
        self._count, self._file = -(-path.stat().st_size // PAGE_BYTES), file
        self._logged: dict[int, tuple[BinaryIO, int]] = {}
        with suppress(FileNotFoundError):
            self._read_log(self._files.enter_context(path.with_name(f"{path.name}-wal").open("rb")))

    def close(self) -> None:
        self._files.close()

    def records(self) -> Iterator[Record]:
        """Yields every record that can be read, but not those on pages that were freed."""
        free = self._free_pages()
        for number in range(2, self._count + 1):
            page = self._page(number)
            if number in free or page[0] not in (_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR):
                continue
            first = 12 if page[0] == _INDEX_INTERIOR else 8
            cells = min(int.from_bytes(page[3:5]), (PAGE_BYTES - first) // 2)
            for cell in struct.unpack_from(f">{cells}H", page, first):
                with suppress(*_NONSENSE):
                    yield self.record(number, cell, page)

    def record(self, number: int, cell: int, page: bytes | None = None) -> Record:
        page = page or self._page(number)
        size, at = _varint(page, cell + (4 if page[0] == _INDEX_INTERIOR else 0))
        rowid, at = _varint(page, at) if page[0] == _TABLE_LEAF else (None, at)
        if size > _LONGEST_RECORD:
            raise ValueError("No record of the archive is so long.")
        local = _bytes_on_page(size, is_table=rowid is not None)
        payload, following = page[at : at + local], int.from_bytes(page[at + local : at + local + 4])
        while len(payload) < size:
            overflow = self._page(following)
            payload, following = payload + overflow[4:], int.from_bytes(overflow[:4])
        return Record(number, cell, rowid, _columns(payload[:size]))

    def _page(self, number: int) -> bytes:
        """What cannot be read is zeros."""
        file, offset = self._logged.get(number) or (self._file, max(0, number - 1) * PAGE_BYTES)
        try:
            file.seek(offset)
            return file.read(PAGE_BYTES).ljust(PAGE_BYTES, b"\0")
        except OSError:
            return bytes(PAGE_BYTES)

    def _read_log(self, log: BinaryIO) -> None:
        salts, uncommitted = log.read(_LOG_HEADER_BYTES)[16:24], {}
        while salts and (header := log.read(_FRAME_HEADER_BYTES))[8:16] == salts:
            number, count = struct.unpack_from(">II", header)
            uncommitted[number] = (log, log.tell())
            if len(log.read(PAGE_BYTES)) == PAGE_BYTES and count:
                self._logged |= uncommitted
                self._count, uncommitted = min(count, self._count + len(self._logged)), {}

    def _free_pages(self) -> set[int]:
        """Returns none unless the list is as long as the header says, since a damaged one may name pages in use."""
        trunk, stated = struct.unpack_from(">II", self._page(1), 32)
        free: set[int] = set()
        while trunk and trunk not in free and len(free) < min(stated, self._count):
            page = self._page(trunk)
            following, leaves = struct.unpack_from(">II", page)
            free |= {trunk, *struct.unpack_from(f">{min(leaves, PAGE_BYTES // 4 - 2)}I", page, 8)}
            trunk = following
        return free if len(free) == stated else set()


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for n in range(8):
        value = value << 7 | data[at + n] & 0x7F
        if data[at + n] < 0x80:
            return value, at + n + 1
    return value << 8 | data[at + 8], at + 9


def _bytes_on_page(size: int, *, is_table: bool) -> int:
    """Returns how much of a record lies on its own page. The rest is on a chain of overflow pages."""
    most = PAGE_BYTES - 35 if is_table else (PAGE_BYTES - 12) * 64 // 255 - 23
    least = (PAGE_BYTES - 12) * 32 // 255 - 23
    fitting = least + (size - least) % (PAGE_BYTES - 4)
    return size if size <= most else fitting if fitting <= most else least


def _columns(payload: bytes) -> list[Any]:
    body, at = _varint(payload, 0)
    header_end, columns = body, []
    while at < header_end:
        kind, at = _varint(payload, at)
        size = _INTEGER_BYTES.get(kind) or max(0, kind - 12) // 2
        data, body = payload[body : body + size], body + size
        if kind in _CONSTANTS:
            columns.append(_CONSTANTS[kind])
        elif kind in _INTEGER_BYTES:
            columns.append(int.from_bytes(data, signed=True))
        else:
            columns.append(data.decode(errors="replace") if kind % 2 else data)
    return columns
