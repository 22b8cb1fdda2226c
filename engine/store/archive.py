"""The archive holds every source's bytes, in zstd blocks that never mix sessions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import apsw
import msgspec
import zstandard

from ...schemas.agents import AGENTS, session_name
from ...schemas.errors import ArchiveDamaged, BytesLost, EngineUnavailable
from ...schemas.exclusions import Excluded
from ...schemas.facts import POSITION_BITS, POSITION_MASK
from ...schemas.sources import Version
from ...schemas.staging import Captured, Extent, Frame, Row
from . import database
from .layout import ARCHIVE_VERSION
from .packing import unpacked

LONGEST_BLOCK = 1 << 20
# For each table, the columns that its checksum covers, which are all the others.
CHECKED_COLUMNS = {
    "sessions": "id, provider, native_id, serial, exclusion_stage, excluded_project",
    "sources": ", ".join(["session", *Version.__struct_fields__]),
    "extents": "session, source, offset, length, block, digest",
}
# A higher number is no release's, but a damaged header's.
_HIGHEST_PLAUSIBLE_VERSION = 200
# Stands at the start of bytes that are lost, so that a reader of lines meets one that it cannot parse.
_LOST_MARK = b"lost"
_DAMAGE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.ConstraintError, apsw.TooBigError, UnicodeError)
_pack = msgspec.msgpack.Encoder().encode


def id_range(session: int) -> tuple[int, int]:
    """Return the least and the greatest id that a session's rows can have."""
    return session << POSITION_BITS, session << POSITION_BITS | POSITION_MASK


def checksum_of(*columns: Any) -> int:
    """Return the checksum of a row, whose columns are as SQLite gives them."""
    return crc32(_pack(columns))


def placed_digest(offset: int, digest: bytes) -> int:
    """Hash a block with its offset.

    A version's digest is the XOR of these, so an append need not read what came before.
    """
    return int.from_bytes(sha256(offset.to_bytes(8) + digest).digest())


def decompress(data: Any) -> bytes:
    try:
        if type(data) is bytes and 0 <= zstandard.frame_content_size(data) <= LONGEST_BLOCK:
            return unpacked(data)
    except zstandard.ZstdError:
        pass
    raise BytesLost("A block of the archive is damaged or gone.")


@contextmanager
def archive_errors() -> Iterator[None]:
    """Name the errors that a damaged archive raises. One flipped bit can turn its schema or a text into nonsense."""
    try:
        yield
    except _DAMAGE as error:
        raise ArchiveDamaged(f"The archive is damaged ({error}).") from None


class HeldSession(NamedTuple):
    id: int
    provider: str
    native_id: str
    serial: int

    @property
    def name(self) -> str:
        return session_name(self.provider, self.native_id)


class HeldFile(NamedTuple):
    session: int
    host: str
    path: str
    name: str
    role: str
    stamp: str
    resume_at: int


class Piece(NamedTuple):
    """A piece is a range of a version's bytes that lies in one block. `data` is None if it is lost."""

    offset: int
    length: int
    data: bytes | None = None
    # Both empty if even the record of the block is lost.
    block: int = 0
    digest: bytes = b""


class Archive:
    def __init__(self, path: Path, *, write: bool = False) -> None:
        self.path = path
        try:
            with archive_errors():
                self.db = database.connect(path, write=write, cache_kib=1000 if write else 500)
        except apsw.CantOpenError:
            if path.exists():
                raise
            raise ArchiveDamaged("The archive is gone.", "Put archive.db back, or run `backlore sync`.") from None
        self.format = self.db.pragma("user_version")
        if not 1 <= self.format <= ARCHIVE_VERSION:
            self.close()
            if not 1 <= self.format <= _HIGHEST_PLAUSIBLE_VERSION:
                raise ArchiveDamaged("The archive is damaged (it is empty, or another program's database).")
            problem = f"A newer Backlore wrote this store, in format {self.format}. This one reads {ARCHIVE_VERSION}."
            raise EngineUnavailable(problem, "Upgrade Backlore. The store was not changed.")
        self.db.create_scalar_function("checksum_of", checksum_of, deterministic=True)

    def close(self) -> None:
        self.db.close(True)

    def migrate(self) -> None:
        """Bring an archive of format 1, which has no checksums, to today's."""
        if self.format == ARCHIVE_VERSION:
            return
        with archive_errors(), database.transaction(self.db):
            for table, columns in CHECKED_COLUMNS.items():
                self.db.execute(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER")
                self.db.execute(f"UPDATE {table} SET checksum = checksum_of({columns})")
            self.db.execute("CREATE INDEX sessions_by_name ON sessions (provider, native_id)")
            self.db.execute("CREATE INDEX sources_by_path ON sources (path, host, name, role, form, rank)")
            self.db.pragma("user_version", ARCHIVE_VERSION)
        self.format = ARCHIVE_VERSION

    def rows(self, sql: str, bindings: Any = None) -> Iterator[Any]:
        try:
            yield from self.db.execute(sql, bindings)
        except _DAMAGE:
            # Entering this for every query would take as long as most of them.
            with archive_errors():
                raise

    def is_sound(self, table: str) -> str:
        """Return SQL that holds for a row of the table whose checksum fits."""
        return f"checksum IS checksum_of({CHECKED_COLUMNS[table]})" if self.format > 1 else "1"

    def sessions(self, condition: str = "1", bindings: Any = None) -> Iterator[HeldSession]:
        """Yield the sessions that fit an SQL condition, without the markers of excluded ones."""
        sql = f"SELECT id, provider, native_id, serial FROM sessions WHERE exclusion_stage ISNULL AND {condition}"
        for session in map(HeldSession._make, self.rows(sql, bindings)):
            if session.provider not in AGENTS or type(session.native_id) is not str:
                raise _bad_record()
            yield session

    def markers(self) -> list[Excluded]:
        """Return the markers of excluded sessions.

        Each is checked, since one that damage had made would erase a session.
        """
        columns = f"id, provider, native_id, excluded_project, exclusion_stage, {self.is_sound('sessions')}"
        rows = list(self.rows(f"SELECT {columns} FROM sessions WHERE exclusion_stage NOTNULL"))
        if not all(row[-1] for row in rows):
            raise _bad_record()
        return [Excluded(*row[:-1]) for row in rows]

    def last_session(self) -> int:
        return next(self.rows("SELECT ifnull(max(id), 0) FROM sessions"))[0]

    def present_files(self, condition: str, bindings: Any) -> Iterator[HeldFile]:
        """Yield the files that fit an SQL condition and were there when their disk was last listed."""
        chosen = f"FROM sources WHERE present AND NOT superseded AND {condition}"
        for row in self.rows(f"SELECT session, host, path, name, role, stamp, resume_at {chosen}", bindings):
            if type(row[0]) is not int or type(row[2]) is not str or type(row[6]) is not int:
                raise _bad_record()
            yield HeldFile._make(row)

    def session_of_file(self, host: str, path: str, stamp: str) -> str | None:
        """Return the native id of a session that holds a file as it is now."""
        sql = """SELECT native_id FROM sources CROSS JOIN sessions ON id = session
                 WHERE path = ? AND host = ? AND stamp = ? AND present AND NOT superseded AND role != 'erased'
                   AND exclusion_stage ISNULL AND typeof(native_id) = 'text' LIMIT 1"""
        [(native_id,)] = list(self.rows(sql, (path, host, stamp))) or [(None,)]
        return native_id

    def serial(self, session: int) -> int:
        """Return a session's serial, or 0 if the archive lacks the session."""
        sql = f"SELECT serial, {self.is_sound('sessions')} FROM sessions WHERE id = ?"
        [(serial, is_sound)] = list(self.rows(sql, (session,))) or [(0, True)]
        if not is_sound:
            raise _bad_record()
        return serial

    def versions(self, session: int) -> list[Version]:
        """Return a session's versions as they stand. A writer first asks `doubtful_versions`."""
        columns = ", ".join(Version.__struct_fields__)
        rows = list(self.rows(f"SELECT {columns} FROM sources WHERE session = ? ORDER BY number", (session,)))
        try:
            return msgspec.convert(rows, list[Version], strict=False)
        except msgspec.ValidationError:
            raise _bad_record() from None

    def doubtful_versions(self, session: int) -> set[int]:
        """Return the numbers of the versions whose row fails its checksum."""
        sql = f"SELECT number FROM sources WHERE session = ? AND NOT {self.is_sound('sources')}"
        return {number for (number,) in self.rows(sql, (session,))}

    def trusted_versions(self, session: int) -> list[Version]:
        if self.doubtful_versions(session):
            raise _bad_record()
        return self.versions(session)

    def last_block(self, session: int) -> int:
        """Return the greatest id in use, also by a block that is lost."""
        first, last = id_range(session)
        sql = """SELECT max(id) FROM blocks WHERE id BETWEEN ?1 AND ?2
                 UNION ALL SELECT max(block) FROM extents WHERE session = ?3 AND block BETWEEN ?1 AND ?2"""
        return max(id_ or first for (id_,) in list(self.rows(sql, (first, last, session))))

    def block_with(self, session: int, digest: bytes) -> int | None:
        """Return a sound block of the session that has this content."""
        sql = "SELECT block FROM extents WHERE session = ? AND digest = ? LIMIT 3"
        for (block,) in list(self.rows(sql, (session, digest))):
            with suppress(BytesLost):
                if sha256(self.block(block)).digest() == digest:
                    return block
        return None

    def block(self, block: int) -> bytes:
        try:
            return decompress(self.db.execute("SELECT data FROM blocks WHERE id = ?", (block,)).get)
        except _DAMAGE:
            return decompress(None)

    def block_at(self, session: int, source: int, offset: int) -> tuple[int, bytes]:
        """Return the start and the bytes of the block that holds an offset.

        It is one statement, as an append replaces the last block.
        """
        try:
            start, length, is_sound, data = self.db.execute(
                f"""SELECT offset, length, {self.is_sound("extents")}, (SELECT data FROM blocks WHERE id = block)
                    FROM extents WHERE session = ? AND source = ? AND offset <= ? ORDER BY offset DESC LIMIT 1""",
                (session, source, offset),
            ).get or (0, 0, False, None)
        except _DAMAGE:
            raise BytesLost("A page of the archive is damaged.") from None
        if not (is_sound and len(block := decompress(data)) == length and start <= offset < start + length):
            raise BytesLost("A block of the archive is damaged or gone.")
        return start, block

    def next_offset(self, session: int, source: int, offset: int) -> int | None:
        """Return where the first block after an offset starts."""
        sql = """SELECT min(offset) FROM extents
                 WHERE session = ? AND source = ? AND offset > ? AND typeof(offset) = 'integer' """
        return next(self.rows(sql, (session, source, offset)))[0]

    def pieces(self, session: int, version: Version) -> Iterator[Piece]:
        """Yield all of a version in order, each block checked against its digest.

        A last piece that is lost and empty says that the blocks, though sound, are not those that were archived.
        """
        end, combined, is_whole = 0, 0, True
        for offset, length, block, digest in self.rows(
            f"""SELECT offset, length, block, digest FROM extents
                WHERE session = ? AND source = ? AND {self.is_sound("extents")} ORDER BY offset""",
            (session, version.number),
        ):
            if type(offset) is not int or type(length) is not int or offset < end:
                continue
            try:
                data = data if sha256(data := self.block(block)).digest() == digest else None
            except BytesLost:
                data = None
            if offset > end:
                yield Piece(end, offset - end)
            yield Piece(offset, length, data, block, digest)
            is_whole &= offset == end and data is not None
            end, combined = offset + length, combined ^ (placed_digest(offset, digest) if data else 0)
        if combined.to_bytes(32) != version.digest and (is_whole or end < version.size):
            yield Piece(end, max(0, version.size - end))

    def replace_block(self, block: int, data: bytes) -> None:
        frame = zstandard.ZstdCompressor(write_checksum=True).compress(data)
        self.db.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?)", (block, frame))

    def put(self, table: str, *columns: Any) -> None:
        """Add or replaces a row, with its checksum."""
        row = [int(column) if type(column) is bool else column for column in columns]
        self.db.execute(f"INSERT OR REPLACE INTO {table} VALUES ({'?, ' * len(row)}?)", (*row, checksum_of(*row)))

    def put_version(self, session: int, version: Version) -> None:
        self.put("sources", session, *msgspec.structs.astuple(version))

    def erase_version(self, session: HeldSession, version: Version) -> None:
        """Delete a version's bytes, but for blocks that another has too. The caller holds the transaction."""
        self.db.execute("DELETE FROM extents WHERE session = ? AND source = ?", (session.id, version.number))
        self.db.execute(
            "DELETE FROM blocks WHERE id BETWEEN ? AND ? AND id NOT IN (SELECT block FROM extents WHERE session = ?)",
            (*id_range(session.id), session.id),
        )
        # The row stays, so that an import knows not to bring the version back.
        left = Version(version.number, version.name, "erased", version.form, version.rank, version.host, version.path)
        left.modified_at, left.present, left.superseded = version.modified_at, False, True
        # How long it was tells a backup of an earlier state of it from other history.
        left.resume_at = version.size
        self.put_version(session.id, left)
        self.put("sessions", *session[:3], self.serial(session.id) + 1, None, None)

    @archive_errors()
    def add(self, frames: Iterable[Frame], session: int) -> None:
        """Take a staging file's frames up to its `Captured`. The caller holds the transaction."""
        held = self.serial(session)
        replaced: list[Row] = []
        for frame in frames:
            if isinstance(frame, Captured):
                self._record(frame, held)
                break
            assert isinstance(frame, Extent)
            if held:
                replaced += self.db.execute(
                    "SELECT digest, block FROM extents WHERE session = ? AND source = ? AND offset = ?",
                    (session, frame.source, frame.offset),
                ).fetchall()
            if frame.data is not None:
                self.db.execute("INSERT INTO blocks VALUES (?, ?)", (frame.block, frame.data))
            self.put("extents", session, frame.source, frame.offset, frame.length, frame.block, frame.digest)
        # A last block that grew is a prefix of its successor, and goes unless another version has it too.
        self.db.executemany(
            """
            DELETE FROM blocks WHERE id = ?3 AND NOT EXISTS (
                SELECT 1 FROM extents INDEXED BY extents_by_digest WHERE session = ?1 AND digest = ?2 AND block = ?3)
            """,
            [(session, digest, block) for digest, block in replaced],
        )

    def _record(self, captured: Captured, held: int) -> None:
        if not captured.versions:
            return
        if captured.serial != held + 1:
            raise EngineUnavailable("The archive changed while this session was read.", "Sync again.")
        self.put("sessions", captured.session, captured.provider, captured.native_id, captured.serial, None, None)
        for version in captured.versions:
            self.put_version(captured.session, version)


def _bad_record() -> ArchiveDamaged:
    return ArchiveDamaged("The archive is damaged (a record of a session or a file is not as it was written).")


class SessionBytes:
    """This class reads one session's sources by offset. It keeps the last block, since neighbours are read together."""

    def __init__(self, archive: Archive, session: int) -> None:
        self.archive, self.session = archive, session
        # If set, lost bytes read as one line that is no record, where they would raise `BytesLost`.
        self.reads_past_damage = False
        self._source, self._start, self._block = -1, 0, b""

    def block_at(self, source: int, offset: int) -> tuple[int, bytes]:
        return self.archive.block_at(self.session, source, offset)

    def next_offset(self, source: int, offset: int) -> int | None:
        return self.archive.next_offset(self.session, source, offset)

    def chunks(self, source: int, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            if source != self._source or not 0 <= start - self._start < len(self._block):
                try:
                    self._start, self._block = self.block_at(source, start)
                except BytesLost:
                    if not self.reads_past_damage:
                        raise
                    lost = min(self.next_offset(source, start) or end, end, start + LONGEST_BLOCK) - start
                    yield _LOST_MARK.ljust(lost, b"\0")[: lost - 1] + b"\n"
                    start += lost
                    continue
                self._source = source
            chunk = self._block[start - self._start : end - self._start]
            start += len(chunk)
            yield chunk

    def read(self, source: int, start: int, end: int) -> bytes:
        return b"".join(self.chunks(source, start, end))

    def beyond(self, version: Version, content: Iterable[bytes]) -> Iterator[bytes] | None:
        """Return what follows the held bytes, or None if the content does not begin with them or they are lost."""
        chunks, offset, rest = iter(content), 0, b""
        try:
            while offset < version.size:
                chunk = next(chunks, None)
                if chunk is None:
                    return None
                shared = min(len(chunk), version.size - offset)
                if self.read(version.number, offset, offset + shared) != chunk[:shared]:
                    return None
                offset, rest = offset + shared, chunk[shared:]
        except BytesLost:
            return None
        return (chunk for part in ([rest], chunks) for chunk in part)

    def is_start_of(self, version: Version, longer: Version, held_in: "SessionBytes | None" = None) -> bool:
        """Tell whether another version, perhaps of another archive, begins with all of this one."""
        if version.size > longer.size or version.gap_at not in (None, longer.gap_at):
            return False
        if version.gap_at is None and longer.gap_at is not None and version.size > longer.gap_at:
            return False
        if (version.size, version.digest) == (longer.size, longer.digest):
            return True
        return self.beyond(version, (held_in or self).chunks(longer.number, 0, version.size)) is not None

    def is_whole(self, version: Version) -> bool:
        return all(piece.data is not None for piece in self.archive.pieces(self.session, version))

    def has_all_of(self, version: Version, held_in: "SessionBytes", versions: list[Version]) -> bool:
        """Tell whether a version of another archive adds nothing to these, or is one that was erased here."""
        for namesake in (other for other in versions if (other.name, other.rank) == (version.name, version.rank)):
            if namesake.role == "erased" and namesake.modified_at == version.modified_at:
                return True
            if "erased" in (version.role, namesake.role) or not held_in.is_start_of(version, namesake, self):
                continue
            # A version with lost blocks is no substitute for a whole one.
            if self.is_whole(namesake) or not held_in.is_whole(version):
                return True
        return False
