"""This module writes all that is the user's into one file, and merges such a file into a store."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..engine.store import database, health, journal, layout
from ..engine.store.archive import Archive, HeldSession, SessionBytes
from ..engine.store.backup_file import is_backup, user_files_in, write_backup_file
from ..engine.store.salvage import salvage
from ..schemas.config import load_config
from ..schemas.errors import ArchiveDamaged, BackloreError, ConfigError, NotIndexed, UsageError
from ..schemas.places import Places, private_folder, replacing
from ..schemas.sources import Version
from ..schemas.sync import Outcome
from ..schemas.text import counted
from .damage import drop_replaced_losses, repair_blocks
from .lock import writer_lock
from .run import Listener, Run
from .sync import index_archive

_BOARD, _CONFIG, _SECRET, _SOURCES = "shared.jsonl", "config.toml", "origin-secret", "sources.json"
_MARKS, _LIMITS = "marks.jsonl", "limits.jsonl"
_JOURNALS = (_BOARD, _MARKS, _LIMITS)


class Backup(NamedTuple):
    sessions: int
    bytes: int
    # Of how many sessions the store had already lost a part.
    damaged_sessions: int


class Import(NamedTuple):
    outcome: Outcome
    board_entries: int
    # What else was done, or left undone.
    notes: list[str]


def back_up(places: Places, target: Path, *, force: bool) -> Backup:
    """Write a backup of the store. It takes no lock, so a watcher goes on.

    The file is read back before it replaces an earlier backup.
    """
    if not places.archive.exists():
        raise NotIndexed("There is no store to back up.")
    files = {name: path.read_bytes() for name, path in _user_files(places).items() if path.is_file()}
    with database.storage_errors(), closing(Archive(places.archive)) as archive:
        if target.exists() and not force:
            _require_replaceable(target, archive)
        with replacing(target) as draft:
            draft_path = Path(draft.name)
            write_backup_file(archive, files, draft_path)
            with closing(Archive(draft_path)) as copy:
                health.require_sound_records(copy)
                damaged = len({loss.session.id for loss in health.losses(copy)})
                sessions = sum(1 for _ in copy.sessions())
            if damaged and target.exists() and not force:
                problem = f"A part of {damaged:,} sessions is damaged in the store, and {target} may still have it."
                raise BackloreError(problem, f"Run `backlore import {target}` first, or add --force.")
    return Backup(sessions, target.stat().st_size, damaged)


def import_backup(places: Places, source: Path, listener: Listener) -> Import:
    """Add what the backup has and the store lacks. A bare `archive.db` of any release serves too."""
    if not source.is_file():
        raise UsageError(f"{source} is not a file.", "Name one that `backlore backup` wrote.")
    if places.archive.exists() and source.samefile(places.archive):
        raise UsageError(f"{source} is this store's own archive.", "Name a file that `backlore backup` wrote.")
    notes: list[str] = []
    with writer_lock(places), database.storage_errors(), _sound_archive(places, source, notes) as backup:
        files, is_whole = user_files_in(source)
        if not is_whole:
            notes.append("Of the backup's board, marks and config, one is damaged and was left out.")
        notes += _adopt_settings(places, files)
        config = load_config(places)
        index = index_archive(places, config)
        if repaired := repair_blocks(places, backup):
            notes.append(f"Damaged blocks of the archive were read again from the backup: {repaired}.")
            health.mark_outdated(index)
            index = index_archive(places, config)
        run = Run(places, config, listener, discover=lambda plan: plan.import_from(backup))
        run.update(index)
        drop_replaced_losses(places, config)
        added = {name: journal.merge(_user_files(places)[name], files.get(name, b"")) for name in _JOURNALS}
        if added[_MARKS]:
            notes.append(f"Took {counted(added[_MARKS], 'change')} to stars, tags and titles.")
        return Import(run.finish(), added[_BOARD], notes)


def _user_files(places: Places) -> dict[str, Path]:
    journals = {_BOARD: places.board, _MARKS: places.marks, _LIMITS: places.limits}
    return journals | {_CONFIG: places.config, _SECRET: places.secret, _SOURCES: places.hub / _SOURCES}


def _require_replaceable(target: Path, archive: Archive) -> None:
    if not target.is_file() or not is_backup(target):
        raise UsageError(f"{target} exists, and is no backup.", "Name another file, or add --force to replace it.")
    with closing(Archive(target)) as earlier, suppress(ArchiveDamaged):
        excluded = {(marker.provider, marker.native_id) for marker in archive.markers()}
        for session in earlier.sessions():
            if session[1:3] not in excluded and not _has_all_of(archive, earlier, session):
                problem = f"{target} has sessions that this store lacks in whole or in part, such as {session.name}."
                raise UsageError(problem, f"Run `backlore import {target}` first, name another file, or add --force.")


def _has_all_of(archive: Archive, backup: Archive, session: HeldSession) -> bool:
    if not (own := list(archive.sessions("provider = ? AND native_id = ?", session[1:3]))):
        return False
    held, theirs = SessionBytes(archive, own[0].id), SessionBytes(backup, session.id)
    versions = archive.versions(own[0].id)
    # What was erased here may stand in the backup in an earlier state, and is to go there too.
    erased = [version for version in versions if version.role == "erased"]
    return all(
        version.role == "erased"
        or any(_may_have_become(version, marker) for marker in erased)
        or held.has_all_of(version, theirs, versions)
        for version in backup.versions(session.id)
    )


def _may_have_become(version: Version, erased: Version) -> bool:
    return (version.place, version.number) == (erased.place, erased.number) and version.size <= erased.resume_at


@contextmanager
def _sound_archive(places: Places, source: Path, notes: list[str]) -> Iterator[Archive]:
    """Open the backup, or if that is damaged, a copy of all that can be read of it."""
    try:
        with closing(Archive(source)) as archive:
            health.require_sound_records(archive)
    except ArchiveDamaged:
        copy = private_folder(places.staging) / "salvaged.db"
        if not salvage(source, copy):
            problem = f"{source} is no backup of Backlore, or nothing of it can be read."
            raise UsageError(problem, "Name a file that `backlore backup` wrote.") from None
        notes.append("The backup is damaged. All that could be read of it was imported.")
        source = copy
    with closing(Archive(source)) as archive:
        if damaged := {loss.session.name for loss in health.losses(archive)}:
            notes.append(f"In the backup, a part of {len(damaged):,} sessions is lost, such as {min(damaged)}.")
        yield archive


def _adopt_settings(places: Places, files: dict[str, bytes]) -> Iterator[str]:
    """Give a new store the backup's settings. Any other gets only a copy, as exclusions could erase sessions."""
    is_new = not places.archive.exists()
    if is_new and not places.secret.exists() and _SECRET in files:
        layout.write_secret(places, files[_SECRET])
    for name in (name for name in (_CONFIG, _SOURCES) if name in files):
        own = _user_files(places)[name]
        if own.is_file() and own.read_bytes() == files[name]:
            continue
        is_taken = is_new and not own.exists()
        target = own if is_taken else own.with_stem(f"{own.stem}.imported")
        with replacing(target) as file:
            file.write(files[name])
        if is_taken and name == _CONFIG and not _is_valid_config(places):
            is_taken, target = False, own.rename(own.with_stem(f"{own.stem}.imported"))
        yield f"Took the backup's {name}." if is_taken else f"The backup's {name} was not applied; it is in {target}."


def _is_valid_config(places: Places) -> bool:
    try:
        load_config(places)
    except ConfigError:
        return False
    return True
