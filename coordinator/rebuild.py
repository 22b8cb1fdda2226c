"""This module derives a new generation of the index from the archive, and swaps it in whole."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import apsw

from ..engine.store import database, health, layout
from ..engine.store.archive import HeldSession
from ..schemas.config import Config
from ..schemas.errors import ArchiveDamaged, BackloreError
from ..schemas.maintenance import ReindexResult
from ..schemas.places import Places
from . import damage
from .lock import writer_lock
from .run import Listener, Run

_SPARE_BYTES = 256 << 20


def reindex(places: Places, config: Config, listener: Listener, *, new_secret: bool) -> tuple[Run, ReindexResult]:
    """Check and mend the archive, compare every log with it in full, and derive the index anew."""
    run = Run(places, config, listener, thorough=True)
    with writer_lock(places), database.storage_errors():
        try:
            warning = damage.open_archive(places)
            damage.require_sound_archive(places)
        except ArchiveDamaged as error:
            warning = damage.salvage_archive(places, error)
        if warning:
            run.begin_again(warning)
        before = layout.store_bytes(places)
        required = 2 * before + _SPARE_BYTES
        if (free := shutil.disk_usage(places.state).free) < required:
            problem = f"A rebuild needs {required >> 20:,} MiB of free space, and there are {free >> 20:,}."
            raise BackloreError(problem, "Free some space and try again.", code="TS_INSIGHTS_REINDEX_SPACE_REQUIRED")
        if new_secret or not (places.secret.exists() or layout.current_index(places)):
            # An index must never be served, or added to, under another secret than its own.
            health.mark_outdated(layout.current_index(places))
            layout.write_secret(places)
        epoch = layout.secret_epoch(places)
        if repaired := damage.repair_blocks(places):
            run.outcome.warnings.append(f"Damaged blocks of the archive were read again from the logs: {repaired}.")
        rebuild(places, run, compare=not warning)
        if not run.outcome.interrupted:
            damage.drop_replaced_losses(places, config)
        return run, ReindexResult.of(run.finish(), epoch, before, required, new_secret=new_secret)


def rebuild(places: Places, run: Run, *, compare: bool) -> None:
    """Build a new index while the old one serves. With `compare`, refuse it if it lacks a session that failed."""
    old, candidate = layout.current_index(places), layout.new_index(places)
    try:
        with damage.naming_damage(places, run):
            run.build(candidate)
        if run.outcome.interrupted:
            return
        if compare and old and run.progress.failed:
            _require_sessions_of(old, candidate, run)
        if problem := health.index_damage(candidate):
            _refuse(f"It is damaged ({problem}).", "Check the disk, and try again.")
        health.seal(candidate)
        layout.publish(places, candidate)
    finally:
        if layout.current_index(places) != candidate:
            database.remove(candidate)


def _require_sessions_of(old: Path, candidate: Path, run: Run) -> None:
    lacking: list[HeldSession] = []
    # A damaged index is what a rebuild is for.
    with suppress(apsw.Error, UnicodeError):
        lacking = list(health.sessions_lacking_in(candidate, old))
    names = {(session.provider, session.native_id) for session in lacking}
    if failures := [failure for failure in run.outcome.failures if (failure.provider, failure.session_id) in names]:
        problem = f"It lacks {len(failures):,} of the old one's sessions, such as {failures[0].text}"
        _refuse(problem, "Mend that cause, and try again.")


def _refuse(problem: str, next_step: str) -> NoReturn:
    problem = f"The new index was not used, and the old one stays. {problem}"
    raise BackloreError(problem, next_step, code="TS_INSIGHTS_REINDEX_INCOMPLETE")
