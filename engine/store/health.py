"""This module checks the store's files: their structure, checksums and digests, and that they fit together."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from ...schemas.errors import ArchiveDamaged
from ...schemas.sources import Version
from . import database
from .archive import CHECKED_COLUMNS, Archive, HeldSession, Piece
from .checkpoints import Checkpoints

_ORPHANS = """
    SELECT 1 FROM sources WHERE session NOT IN (SELECT id FROM sessions)
    UNION ALL SELECT 1 FROM extents e
    WHERE NOT EXISTS (SELECT 1 FROM sources WHERE session = e.session AND number = source)
    LIMIT 1"""


class IndexAhead(Exception):
    """The index has what the archive lacks: the archive was deleted, or a backup took its place."""


class Loss(NamedTuple):
    """A loss lists the parts of one version that the archive cannot give back."""

    session: HeldSession
    version: Version
    pieces: list[Piece]

    @property
    def bytes(self) -> int:
        return sum(piece.length for piece in self.pieces)


def require_index_to_follow(archive: Archive, index: Path) -> None:
    """Raise `IndexAhead` unless the archive has each session of the index, at the same or a later serial."""
    # The index first: a sync that runs meanwhile commits to it last.
    with closing(Checkpoints(index)) as checkpoints:
        derived = checkpoints.sessions()
        held = archive.rows("SELECT id, provider, native_id, serial, exclusion_stage FROM sessions ORDER BY id")
        for session in derived:
            stored = next((row for row in held if row[0] >= session.id), None)
            # A purge that was cut off has put the archive's serial back to 0, and not yet the index's.
            if (
                not stored
                or stored[:3] != session[:3]
                or (type(stored[3]) is int and session.serial > stored[3] and not stored[4])
            ):
                raise IndexAhead


def index_damage(path: Path) -> str | None:
    """Return what SQLite finds wrong with an index, its text index included."""
    try:
        with closing(database.connect(path)) as db:
            return _verdict(db.execute("PRAGMA quick_check(1)").get)
    except (apsw.CorruptError, apsw.NotADBError, apsw.CantOpenError, apsw.SQLError, UnicodeError) as error:
        return str(error)


def require_sound_records(archive: Archive) -> None:
    """Raise `ArchiveDamaged` unless the file's structure and every row but the blocks' are as they were written."""
    (said,), *_ = archive.rows("PRAGMA integrity_check(1)")
    problem = _verdict(said)
    for table in CHECKED_COLUMNS:
        if not problem and list(archive.rows(f"SELECT 1 FROM {table} WHERE NOT {archive.is_sound(table)} LIMIT 1")):
            problem = f"a row of `{table}` fails its checksum"
    if not problem and list(archive.rows(_ORPHANS)):
        problem = "rows belong to no session"
    if problem:
        raise ArchiveDamaged(f"The archive is damaged ({problem}).")


def losses(archive: Archive) -> Iterator[Loss]:
    """Read every byte of the archive, and yields the versions of which some are not those that were archived."""
    for session in archive.sessions():
        for version in archive.versions(session.id):
            if lost := [piece for piece in archive.pieces(session.id, version) if piece.data is None]:
                yield Loss(session, version, lost)


def sessions_lacking_in(index: Path, other: Path) -> Iterator[HeldSession]:
    """Yield the sessions of which the other index has facts, and this one has not even a marker."""
    with closing(Checkpoints(index)) as these, closing(Checkpoints(other)) as others:
        yield from (session for session in others.sessions("serial") if these.standing(session.id)[1] is None)


def seal(index: Path) -> None:
    """Put a new generation wholly on disk."""
    with closing(database.connect(index, write=True)) as db:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)


def mark_outdated(index: Path | None) -> None:
    """Mark an index so that readers ask for a sync, which rebuilds it. A damaged one is rebuilt in any case."""
    with suppress(apsw.CorruptError, apsw.NotADBError, apsw.CantOpenError):
        if index:
            with closing(database.connect(index, write=True)) as db:
                db.pragma("user_version", 0)


def _verdict(said: object) -> str | None:
    return None if said == "ok" else " ".join(str(said).split())
