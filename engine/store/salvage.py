"""Salvage makes a sound archive from all that can still be read of a damaged one.

A row that is lost or fails its checksum is rebuilt from its twin in an index. A block is found by its digest.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from ...schemas.agents import AGENTS, INBOX
from ...schemas.errors import BytesLost
from ...schemas.sources import LOCAL, Version
from . import database
from .archive import Archive, checksum_of, decompress, id_range, placed_digest
from .database import PAGE_BYTES
from .layout import ARCHIVE_VERSION

# How far a row can be trusted. Of two with one key, the more trusted holds.
_DOUBTFUL, _FROM_INDEX, _SOUND = 0, 1, 2
_FINDINGS = """
    CREATE TABLE sessions (id, trust, row, PRIMARY KEY (id, trust));
    CREATE TABLE sources (session, number, trust, row, PRIMARY KEY (session, number, trust));
    CREATE TABLE extents (session, source, trust, offset, length, digest, PRIMARY KEY (session, source, offset, trust));
    CREATE TABLE blocks (digest PRIMARY KEY, length, page, cell)"""
_SESSION_ROW = tuple[str, str, int, str | None, str | None]
_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = 13, 10, 2
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_LONGEST_RECORD = 4 << 20
_NONSENSE = (ValueError, IndexError, struct.error)


def salvage(damaged: Path, target: Path) -> int:
    """Write the new archive to `target`, and returns how many sessions it holds."""
    database.create(target, "archive.sql", ARCHIVE_VERSION)
    with (
        closing(Pages(damaged)) as pages,
        closing(database.scratch()) as findings,
        closing(Archive(target, write=True)) as archive,
    ):
        rescue = _Rescue(pages, findings, archive)
        for record in pages.records():
            with suppress(msgspec.ValidationError, BytesLost, OverflowError):
                rescue.note(record)
        return sum(map(rescue.copy_session, rescue.session_ids()))


class _Rescue:
    def __init__(self, pages: "Pages", findings: Any, archive: Archive) -> None:
        self._pages, self._found, self._archive = pages, findings, archive
        self._found.execute(_FINDINGS)

    def note(self, record: "Record") -> None:
        """Keep a record under the table or index that its shape fits. Rows of format 1 have no checksum."""
        columns, count = record.columns, len(record.columns)
        if record.rowid is not None and count == 2:
            block = decompress(columns[1])
            self._put("blocks", sha256(block).digest(), len(block), record.page, record.cell)
        elif record.rowid is not None and count in (6, 7) and _fits([record.rowid, *columns[1:]], 6):
            self._note_session(record.rowid, _SOUND, columns[1:6])
        elif record.rowid is not None:
            return
        elif count == 3:
            self._note_session(msgspec.convert(columns[2], int), _FROM_INDEX, [*columns[:2], 1, None, None])
        elif count in (18, 19):
            self._note_version(columns[0], _SOUND if _fits(columns, 18) else _DOUBTFUL, columns[1:18])
        elif count == 8:
            path, host, name, role, form, rank, session, number = columns
            self._note_version(session, _FROM_INDEX, [number, name, role, form, rank, host, path])
        elif count in (6, 7) and _fits(columns, 6):
            session, source, offset, length, _, digest = msgspec.convert(
                columns[:6], tuple[int, int, int, int, int, bytes]
            )
            self._put("extents", session, source, _SOUND, offset, length, digest)
        elif count == 5:
            session, digest, _, source, offset = msgspec.convert(columns, tuple[int, bytes, int, int, int])
            self._put("extents", session, source, _FROM_INDEX, offset, None, digest)

    def session_ids(self) -> Iterator[int]:
        sound = (
            f"SELECT session FROM extents WHERE trust = {_SOUND} UNION SELECT id FROM sessions WHERE trust = {_SOUND}"
        )
        named = "SELECT id FROM sessions WHERE id IN (SELECT session FROM sources)"
        return (id_ for (id_,) in self._found.execute(f"{sound} UNION {named}") if 0 < id_ < 1 << 31)

    def copy_session(self, session: int) -> bool:
        """Copy a session into the new archive. Return False for an excluded one, which has nothing but its marker."""
        row = self._found.execute("SELECT row FROM sessions WHERE id = ? ORDER BY trust DESC LIMIT 1", (session,)).get
        row = msgspec.msgpack.decode(row) if row else [INBOX, f"salvaged/{session}", 1, None, None]
        numbers = self._found.execute(
            f"""SELECT source FROM extents WHERE session = ?1 AND trust = {_SOUND}
                UNION SELECT number FROM sources WHERE session = ?1
                    GROUP BY number HAVING max(trust) = {_SOUND} OR count(*) > 1
                UNION SELECT number FROM sources WHERE session = ?1
                    AND number IN (SELECT source FROM extents WHERE session = ?1)""",
            (session,),
        ).fetchall()
        with database.transaction(self._archive.db):
            self._archive.put("sessions", session, *row)
            blocks: dict[bytes, int] = {}
            versions = [] if row[3] else [self._copy_version(session, number, blocks) for (number,) in numbers]
            latest = {version.place: version for version in versions if not version.superseded}
            for version in versions:
                version.superseded |= latest.get(version.place) is not version
                self._archive.put_version(session, version)
        return not row[3]

    def _copy_version(self, session: int, number: int, blocks: dict[bytes, int]) -> Version:
        rows = self._found.execute("SELECT trust, row FROM sources WHERE session = ? AND number = ?", (session, number))
        found = {trust: msgspec.msgpack.decode(row, type=Version) for trust, row in rows}
        end, digest = self._copy_extents(session, number, blocks, found[_SOUND].size if _SOUND in found else None)
        if _SOUND in found:
            return found[_SOUND]
        path = f"/salvaged/{session}-{number}"
        unnamed = Version(number, path, "extra", "plain", 0, LOCAL, path)
        version = found.get(_FROM_INDEX) or found.get(_DOUBTFUL) or unnamed
        # Its file, if that is still there, is compared in full by the next sync.
        version.size, version.digest, version.present, version.stamp, version.resume_at = end, digest, False, "", 0
        version.superseded |= version.role == "erased"
        if (doubtful := found.get(_DOUBTFUL)) and doubtful.gap_at and doubtful.gap_at <= end and version.host:
            version.gap_at, version.gap_bytes = doubtful.gap_at, doubtful.gap_bytes
        return version

    def _copy_extents(self, session: int, number: int, blocks: dict[bytes, int], size: int | None) -> tuple[int, bytes]:
        """Return where the last extent ends, and the digest of them all."""
        end = combined = 0
        rows = self._found.execute(
            f"""SELECT offset, ifnull(e.length, b.length), e.digest, page, cell
                FROM extents e LEFT JOIN blocks b USING (digest)
                WHERE session = ?1 AND source = ?2 AND (trust = {_SOUND} OR b.length NOT NULL AND ifnull((
                    SELECT own.offset + own.length <= e.offset FROM extents own
                    WHERE own.session = ?1 AND own.source = ?2 AND own.offset < e.offset + b.length
                        AND own.trust = {_SOUND}
                    ORDER BY own.offset DESC LIMIT 1), 1))
                ORDER BY offset""",
            (session, number),
        )
        for offset, length, digest, page, cell in rows:
            if offset < end or (size is not None and offset + length > size):
                continue
            if digest not in blocks:
                blocks[digest] = id_range(session)[0] + len(blocks) + 1
                if page:
                    frame = self._pages.record(page, cell).columns[1]
                    self._archive.db.execute("INSERT INTO blocks VALUES (?, ?)", (blocks[digest], frame))
            self._archive.put("extents", session, number, offset, length, blocks[digest], digest)
            end, combined = offset + length, combined ^ placed_digest(offset, digest)
        return end, combined.to_bytes(32)

    def _note_session(self, session: int, trust: int, columns: list[Any]) -> None:
        if msgspec.convert(columns, _SESSION_ROW)[0] in AGENTS:
            self._put("sessions", session, trust, msgspec.msgpack.encode(columns))

    def _note_version(self, session: Any, trust: int, columns: list[Any]) -> None:
        version = msgspec.convert(columns, Version, strict=False)
        self._put("sources", msgspec.convert(session, int), version.number, trust, msgspec.msgpack.encode(version))

    def _put(self, table: str, *row: Any) -> None:
        self._found.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _fits(columns: list[Any], checked: int) -> bool:
    return len(columns) == checked or columns[checked] == checksum_of(*columns[:checked])


class Record(NamedTuple):
    # Where it can be read again: the page, and the cell's offset in that.
    page: int
    cell: int
    # None in an index, or in a table without rowids.
    rowid: int | None
    columns: list[Any]


class Pages:
    """This class reads a database's pages as of the last commit in its write-ahead log. Neither file is changed."""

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
        """Yield every record that can be read, but not those on pages that were freed."""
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
        """Read a page. What cannot be read is zeros."""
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
        """Return the free pages, or none if their list is not as long as the header says.

        A damaged list may name pages in use.
        """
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
    """Return how much of a record lies on its own page. The rest is on a chain of overflow pages."""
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
