"""This module mends a store that is not as its last writer left it. The caller holds the writer's lock."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256

import apsw
from msgspec.structs import replace

from ..engine.store import database, health, layout
from ..engine.store.archive import Archive, Piece, SessionBytes
from ..engine.store.health import Loss
from ..schemas.config import Config
from ..schemas.errors import ArchiveDamaged, BackloreError, BytesLost, DiskFull, StoreDamaged
from ..schemas.places import Places
from ..schemas.sources import LOCAL, Version
from ..schemas.sync import ARCHIVE_DAMAGED, STORE_DAMAGED
from ..workers.streams import stream_of
from .run import Run


def open_archive(places: Places) -> str | None:
    """Make or migrate the archive, and refuse one of a later release. Return a warning if it had gone missing."""
    warning, index = None, layout.current_index(places)
    if not places.archive.exists() and index and index.exists():
        # The index is then the last record of the sessions whose logs are gone.
        warning = (
            "The archive was gone, so the store was made anew from the logs that still exist. The old index is kept in "
            f"{layout.set_aside(places, index).parent}. If you have a backup, `backlore import FILE` adds its sessions."
        )
        health.mark_outdated(index)
    layout.ensure_archive(places)
    with closing(Archive(places.archive)) as archive:
        is_current = archive.format == layout.ARCHIVE_VERSION
    if not is_current:
        with closing(Archive(places.archive, write=True)) as archive:
            archive.migrate()
    return warning


@contextmanager
def naming_damage(places: Places, run: Run) -> Iterator[None]:
    """Tell damage to the two files apart. A `StoreDamaged` that comes out of it is the index's."""
    try:
        with database.storage_errors():
            yield
        if damaged := next((f for f in run.outcome.failures if f.code == ARCHIVE_DAMAGED), None):
            raise ArchiveDamaged(damaged.problem)
        if run.failed_with(STORE_DAMAGED):
            raise StoreDamaged("The index is damaged.")
    except (StoreDamaged, health.IndexAhead, apsw.SQLError, UnicodeDecodeError) as error:
        require_sound_archive(places)
        if isinstance(error, apsw.SQLError | UnicodeDecodeError):
            raise StoreDamaged(f"The index is damaged ({error}).") from None
        raise


def require_sound_archive(places: Places) -> None:
    with closing(Archive(places.archive)) as archive:
        health.require_sound_records(archive)


def salvage_archive(places: Places, damage: ArchiveDamaged) -> str:
    """Replace the archive by all that can be read of it, keep the damaged file, and return what to tell the user."""
    from ..engine.store.salvage import salvage

    if shutil.disk_usage(places.state).free < (needed := layout.file_bytes(places.archive)):
        problem = f"{damage.problem} Saving what can be read of it needs {(needed >> 20) + 1:,} MiB of free space."
        raise DiskFull(problem)
    draft = places.state / "salvaged.db"
    try:
        sessions = salvage(places.archive, draft)
        layout.require_closed([places.archive])
        health.mark_outdated(layout.current_index(places))
        kept = layout.set_aside(places, places.archive)
        for suffix in ("-wal", "-shm"):
            places.archive.with_name(places.archive.name + suffix).unlink(missing_ok=True)
        os.replace(draft, places.archive)
    finally:
        database.remove(draft)
    return (
        f"{damage.problem} All that could be read was saved: {sessions:,} sessions. The damaged file is kept in "
        f"{kept.parent}. `backlore status --verify` says whether anything is lost."
    )


def repair_blocks(places: Places, backup: Archive | None = None) -> int:
    """Replace each lost block whose bytes a local file or the backup still has. Return how many it replaced."""
    repaired = 0
    with closing(Archive(places.archive, write=True)) as archive:
        for loss in list(health.losses(archive)):
            versions = archive.versions(loss.session.id)
            for piece in (piece for piece in loss.pieces if piece.block):
                candidates = _in_backup(backup, loss, piece) if backup else _in_files(versions, loss, piece)
                if data := next((data for data in candidates if sha256(data).digest() == piece.digest), None):
                    archive.replace_block(piece.block, data)
                    repaired += 1
    return repaired


def drop_replaced_losses(places: Places, config: Config) -> None:
    """Drop each damaged version of which a whole one has all that is left, so that it no longer counts as a loss."""
    with closing(Archive(places.archive, write=True)) as archive:
        replaced = [loss for loss in list(health.losses(archive)) if _is_replaced(archive, loss)]
        for loss in replaced:
            with database.transaction(archive.db):
                archive.erase_version(loss.session, replace(loss.version, modified_at=0, size=0))
    if replaced and (index := layout.current_index(places)):
        Run(places, config, discover=lambda plan: None).update(index)


def _is_replaced(archive: Archive, loss: Loss) -> bool:
    held, damaged = SessionBytes(archive, loss.session.id), loss.version
    return not damaged.is_live and any(
        all(
            piece.data is None or held.read(other.number, piece.offset, piece.offset + piece.length) == piece.data
            for piece in archive.pieces(loss.session.id, damaged)
        )
        for other in archive.versions(loss.session.id)
        if other.name == damaged.name and other.size >= max(damaged.size, 1) and held.is_whole(other)
    )


def _in_backup(backup: Archive, loss: Loss, piece: Piece) -> Iterator[bytes]:
    """Yield the backup's block of that digest, and then what it has in the piece's place, as its cuts may differ."""
    for namesake in list(backup.sessions("provider = ? AND native_id = ?", loss.session[1:3])):
        if block := backup.block_with(namesake.id, piece.digest):
            yield backup.block(block)
        held = SessionBytes(backup, namesake.id)
        for version in backup.versions(namesake.id):
            if version.name == loss.version.name:
                with suppress(BytesLost):
                    yield held.read(version.number, piece.offset, piece.offset + piece.length)


def _in_files(versions: list[Version], loss: Loss, piece: Piece) -> Iterator[bytes]:
    """Yield what each local file of the version's name has in the piece's place."""
    for version in versions:
        if version.name == loss.version.name and version.host == LOCAL and version.form != "extract":
            data, position = b"", 0 if version.form == "zstd" else piece.offset
            with suppress(OSError, BackloreError), open(version.path, "rb") as file:
                for chunk in stream_of(file, version.form, position):
                    data += chunk[max(0, piece.offset - position) : piece.offset + piece.length - position]
                    position += len(chunk)
                    if position >= piece.offset + piece.length:
                        break
            yield data
