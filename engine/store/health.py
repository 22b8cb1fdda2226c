"""Checks of the store's files, and of what would be lost with them."""

import os
from contextlib import closing
from pathlib import Path

import apsw

from ...schemas.errors import EngineUnavailable
from ...schemas.facts import POSITION_BITS
from ...schemas.sources import LOCAL, Version, winners
from . import database
from .archive import Archive, HeldSession, decompress

LOG_ROLES = ("log", "document")


def damage(path: Path) -> str | None:
    """What SQLite finds wrong with a database, its text index included."""
    try:
        with closing(database.connect(path)) as db:
            verdict = db.execute("PRAGMA quick_check(1)").get
    except (apsw.CorruptError, apsw.NotADBError, apsw.CantOpenError, apsw.SQLError) as error:
        return str(error)
    return None if verdict == "ok" else " ".join(str(verdict).split())


def sessions_with_damaged_blocks(archive: Archive) -> list[HeldSession]:
    damaged = set()
    for block, data in archive.db.execute(
        "SELECT DISTINCT block, NULL FROM extents WHERE block NOT IN (SELECT id FROM blocks) "
        "UNION ALL SELECT id, data FROM blocks"
    ):
        try:
            decompress(data)
        except EngineUnavailable:
            damaged.add(block >> POSITION_BITS)
    return [session for session in archive.sessions() if session.id in damaged]


def is_only_copy(archive: Archive, session: int) -> bool:
    """Whether a log of the session is nowhere else. Local files are looked for now, since they may have just gone."""
    logs = [version for version in archive.versions(session) if version.role in LOG_ROLES and not version.superseded]
    return not all(
        any(copy.name == log.name and copy.size >= log.size and _exists(copy) for copy in logs) for log in winners(logs)
    )


def _exists(version: Version) -> bool:
    return version.present and (version.host != LOCAL or os.path.exists(version.path))


def session_ids(index: Path) -> set[int]:
    """Of the sessions that it has facts of."""
    with closing(database.connect(index)) as db:
        return {id_ for (id_,) in db.execute("SELECT id FROM sessions WHERE serial")}


def seal(index: Path) -> None:
    """Puts a new generation wholly on disk."""
    with closing(database.connect(index, write=True)) as db:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)


def mark_outdated(index: Path) -> None:
    """Readers then ask for a sync, and that rebuilds it."""
    with closing(database.connect(index, write=True)) as db:
        db.pragma("user_version", 0)
