"""Checks of the store's files."""

from contextlib import closing
from pathlib import Path

import apsw

from ...schemas.errors import EngineUnavailable
from ...schemas.facts import POSITION_BITS
from . import database
from .archive import Archive, HeldSession, decompress
from .checkpoints import Checkpoints


class IndexAhead(Exception):
    """The index has what the archive lacks: the archive was deleted, or a backup took its place."""


def derived_serials(archive: Archive, index: Path) -> dict[int, int]:
    """For each session of the index, the archive's serial that it reflects. Raises `IndexAhead`."""
    # The index first: a sync that runs meanwhile commits to it last.
    with closing(Checkpoints(index)) as checkpoints:
        derived = checkpoints.sessions()
    held, markers = {session.id: session for session in archive.sessions()}, {m.id for m in archive.markers()}
    for session in derived:
        own = held.get(session.id)
        # A purge that was cut off has put the archive's serial back to 0, and not yet the index's.
        if not own or own[:3] != session[:3] or (session.serial > own.serial and own.id not in markers):
            raise IndexAhead
    return {session.id: session.serial for session in derived}


def damage(path: Path) -> str | None:
    """What SQLite finds wrong with a database, its text index included."""
    try:
        with closing(database.connect(path)) as db:
            verdict = db.execute("PRAGMA quick_check(1)").get
    except (apsw.CorruptError, apsw.NotADBError, apsw.CantOpenError, apsw.SQLError) as error:
        return str(error)
    return None if verdict == "ok" else " ".join(str(verdict).split())


def damaged_blocks(archive: Archive) -> list[int]:
    damaged = []
    for block, data in archive.db.execute(
        "SELECT DISTINCT block, NULL FROM extents WHERE block NOT IN (SELECT id FROM blocks) "
        "UNION ALL SELECT id, data FROM blocks"
    ):
        try:
            decompress(data)
        except EngineUnavailable:
            damaged.append(block)
    return damaged


def sessions_with_damaged_blocks(archive: Archive) -> list[HeldSession]:
    damaged = {block >> POSITION_BITS for block in damaged_blocks(archive)}
    return [session for session in archive.sessions() if session.id in damaged]


def session_names(index: Path) -> set[str]:
    """Of the sessions that it has facts of."""
    with closing(Checkpoints(index)) as checkpoints:
        return {session.name for session in checkpoints.sessions() if session.serial}


def seal(index: Path) -> None:
    """Puts a new generation wholly on disk."""
    with closing(database.connect(index, write=True)) as db:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)


def mark_outdated(index: Path) -> None:
    """Readers then ask for a sync, and that rebuilds it."""
    with closing(database.connect(index, write=True)) as db:
        db.pragma("user_version", 0)
