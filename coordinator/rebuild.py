"""A rebuild: a new generation of the index, derived from the archive and swapped in whole."""

import shutil
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

import apsw

from ..engine.store import database, health, layout
from ..engine.store.archive import Archive
from ..engine.store.database import DISK_IS_FULL
from ..schemas.config import Config
from ..schemas.errors import BackloreError
from ..schemas.maintenance import ReindexResult
from ..schemas.places import Places
from ..schemas.sync import DISK_FULL
from .damage import naming_archive_damage, open_store, repair_blocks
from .lock import writer_lock
from .run import Listener, Run

_SPARE_BYTES = 256 << 20


def reindex(places: Places, config: Config, listener: Listener, *, new_secret: bool) -> tuple[Run, ReindexResult]:
    run = Run(places, config, listener)
    with writer_lock(places), database.storage_errors():
        open_store(places)
        before = layout.store_bytes(places)
        required = 2 * before + _SPARE_BYTES
        if (free := shutil.disk_usage(places.state).free) < required:
            problem = f"A rebuild needs {required >> 20:,} MiB of free space, and there are {free >> 20:,}."
            raise BackloreError(problem, "Free some space and try again.", code="TS_INSIGHTS_REINDEX_SPACE_REQUIRED")
        if new_secret:
            # An index must never be served, or added to, under another secret than its own.
            if old := layout.current_index(places):
                with suppress(apsw.CorruptError, apsw.NotADBError, apsw.CantOpenError):
                    health.mark_outdated(old)
            layout.write_secret(places)
        epoch = layout.secret_epoch(places)
        rebuild(places, run, compare=True)
        return run, ReindexResult.of(run.finish(), epoch, before, required, new_secret=new_secret)


def rebuild(places: Places, run: Run, *, compare: bool) -> None:
    """The old generation serves until the new one is whole. With `compare`, it must lack no session."""
    old, candidate = layout.current_index(places), layout.new_index(places)
    try:
        with naming_archive_damage(places, run):
            if repaired := repair_blocks(places):
                run.outcome.warnings.append(f"Damaged blocks of the archive were read again from the logs: {repaired}.")
            run.build(candidate)
        if run.outcome.interrupted:
            return
        with closing(Archive(places.archive)) as archive:
            markers = {marker.id for marker in archive.markers()}
            excluded = {session.name for session in archive.sessions() if session.id in markers}
        if lacking := _readable_sessions(old if compare else None) - health.session_names(candidate) - excluded:
            _refuse(_what_it_lacks(lacking, run))
        if problem := health.damage(candidate):
            _refuse(f"It is damaged ({problem}).")
        health.seal(candidate)
        layout.publish(places, candidate)
    finally:
        if layout.current_index(places) != candidate:
            database.remove(candidate)


def _refuse(problem: str) -> NoReturn:
    problem = f"The new index was not used, and the old one stays. {problem}"
    raise BackloreError(problem, "Run `backlore status --verify`.", code="TS_INSIGHTS_REINDEX_INCOMPLETE")


def _what_it_lacks(lacking: set[str], run: Run) -> str:
    cause = DISK_IS_FULL if run.failed_with(DISK_FULL) else ""
    return f"It lacks {len(lacking):,} of the old one's sessions, such as {min(lacking)}. {cause}".strip()


def _readable_sessions(index: Path | None) -> set[str]:
    """None of a damaged index, which is what a rebuild is for."""
    try:
        return health.session_names(index) if index else set()
    except apsw.Error:
        return set()
