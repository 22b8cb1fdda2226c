"""The archive: sources' bytes in zstd blocks that never mix sessions."""

import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import apsw
import msgspec
import zstandard

from ...schemas.agents import session_name
from ...schemas.errors import ArchiveDamaged, EngineUnavailable
from ...schemas.exclusions import Excluded
from ...schemas.facts import POSITION_BITS, POSITION_MASK
from ...schemas.sources import Version
from ...schemas.staging import Captured, Extent, Frame, Row
from . import database
from .layout import ARCHIVE_VERSION

_VERSION_COLUMNS = ", ".join(Version.__struct_fields__)


class _Decompressor(threading.local):
    """One for each thread: it keeps state, and works without the GIL."""

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_DECOMPRESSOR = _Decompressor()


def id_range(session: int) -> tuple[int, int]:
    """The least and the greatest id that a session's rows can have."""
    return session << POSITION_BITS, session << POSITION_BITS | POSITION_MASK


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


class Archive:
    def __init__(self, path: Path, *, write: bool = False) -> None:
        try:
            self.db = database.connect(path, write=write, cache_kib=1000 if write else 500)
        except (apsw.CorruptError, apsw.NotADBError) as error:
            raise ArchiveDamaged(f"The archive is damaged ({error}).") from None
        except apsw.CantOpenError:
            if path.exists():
                raise
            raise ArchiveDamaged("The archive is gone.", "Put archive.db back, or run `backlore sync`.") from None
        if (version := self.db.pragma("user_version")) != ARCHIVE_VERSION:
            self.close()
            if version < ARCHIVE_VERSION:
                raise ArchiveDamaged("The archive is damaged (it is empty, or another program's database).")
            problem = f"A newer Backlore wrote this store, in format {version}. This one reads {ARCHIVE_VERSION}."
            raise EngineUnavailable(problem, "Upgrade Backlore. The store was not changed.")

    def close(self) -> None:
        self.db.close()

    def sessions(self) -> list[HeldSession]:
        return [HeldSession(*row) for row in self.db.execute("SELECT id, provider, native_id, serial FROM sessions")]

    def markers(self) -> list[Excluded]:
        rows = self.db.execute(
            "SELECT id, provider, native_id, excluded_project, exclusion_stage FROM sessions "
            "WHERE exclusion_stage NOTNULL"
        )
        return list(map(Excluded._make, rows))

    def present_files(self) -> Iterator[HeldFile]:
        rows = self.db.execute(
            "SELECT session, host, path, name, role, stamp, resume_at FROM sources WHERE present AND NOT superseded"
        )
        return map(HeldFile._make, rows)

    def serial(self, session: int) -> int:
        return self.db.execute("SELECT serial FROM sessions WHERE id = ?", (session,)).get or 0

    def versions(self, session: int) -> list[Version]:
        rows = self.db.execute(f"SELECT {_VERSION_COLUMNS} FROM sources WHERE session = ? ORDER BY number", (session,))
        return msgspec.convert(rows.fetchall(), list[Version], strict=False)

    def last_block(self, session: int) -> int:
        first, last = id_range(session)
        return self.db.execute("SELECT max(id) FROM blocks WHERE id BETWEEN ? AND ?", (first, last)).get or first

    def block_with(self, session: int, digest: bytes) -> int | None:
        return self.db.execute(
            "SELECT block FROM extents INDEXED BY extents_by_digest WHERE session = ? AND digest = ? LIMIT 1",
            (session, digest),
        ).get

    def block(self, block: int) -> bytes:
        return decompress(self.db.execute("SELECT data FROM blocks WHERE id = ?", (block,)).get)

    def block_at(self, session: int, source: int, offset: int) -> tuple[int, bytes]:
        """The block that holds an offset, and where it starts. One statement, as an append replaces the last block."""
        start, data = self.db.execute(
            """
            SELECT offset, (SELECT data FROM blocks WHERE id = block) FROM extents
            WHERE session = ? AND source = ? AND offset <= ? ORDER BY offset DESC LIMIT 1
            """,
            (session, source, offset),
        ).get or (0, None)
        return start, decompress(data)

    def places_of(self, block: int) -> list[Row]:
        """Where its session's sources have a block: the version's number, the offset, the length and the digest."""
        return self.db.execute(
            "SELECT source, offset, length, digest FROM extents WHERE session = ? AND block = ?",
            (block >> POSITION_BITS, block),
        ).fetchall()

    def replace_block(self, block: int, data: bytes) -> None:
        self.db.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?)", (block, data))

    def add(self, frames: Iterable[Frame], session: int) -> None:
        """Takes a staging file's frames up to its `Captured`. The caller holds the transaction."""
        held = self.serial(session)
        replaced = []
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
            self.db.execute(
                "INSERT OR REPLACE INTO extents VALUES (?, ?, ?, ?, ?, ?)",
                (session, frame.source, frame.offset, frame.length, frame.block, frame.digest),
            )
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
        self.db.execute(
            "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, NULL, NULL)",
            (captured.session, captured.provider, captured.native_id, captured.serial),
        )
        self.db.executemany(
            f"INSERT OR REPLACE INTO sources (session, {_VERSION_COLUMNS}) "
            f"VALUES (?{', ?' * len(Version.__struct_fields__)})",
            [(captured.session, *msgspec.structs.astuple(version)) for version in captured.versions],
        )


def decompress(data: bytes | None) -> bytes:
    try:
        if data is not None:
            return _DECOMPRESSOR.decompress(data)
    except zstandard.ZstdError:
        pass
    raise EngineUnavailable("A block of the archive is damaged or gone.", "Run `backlore reindex`.")


class SessionBytes:
    """Reads one session's sources by offset. It keeps the last block, since neighbours are read together."""

    def __init__(self, archive: Archive, session: int) -> None:
        self.archive, self.session = archive, session
        self._source, self._start, self._block = -1, 0, b""

    def block_at(self, source: int, offset: int) -> tuple[int, bytes]:
        return self.archive.block_at(self.session, source, offset)

    def chunks(self, source: int, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            if source != self._source or not 0 <= start - self._start < len(self._block):
                self._start, self._block = self.block_at(source, start)
                self._source = source
            chunk = self._block[start - self._start : end - self._start]
            if not chunk:
                raise EngineUnavailable("The archive lacks bytes that the index refers to.")
            start += len(chunk)
            yield chunk

    def read(self, source: int, start: int, end: int) -> bytes:
        return b"".join(self.chunks(source, start, end))

    def beyond(self, version: Version, content: Iterable[bytes]) -> Iterator[bytes] | None:
        """What follows the bytes that are held; None if the content does not begin with them."""
        chunks, offset, rest = iter(content), 0, b""
        while offset < version.size:
            chunk = next(chunks, None)
            if chunk is None:
                return None
            shared = min(len(chunk), version.size - offset)
            if self.read(version.number, offset, offset + shared) != chunk[:shared]:
                return None
            offset, rest = offset + shared, chunk[shared:]
        return (chunk for part in ([rest], chunks) for chunk in part)
