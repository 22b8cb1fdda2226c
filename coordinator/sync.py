"""A sync is the one path that a backfill, an append, a rebuild, a remote fetch and an import all take."""

import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from msgspec import to_builtins

from ..engine.store import layout
from ..engine.store.database import storage_errors
from ..engine.store.health import IndexAhead
from ..schemas.config import Config, load_config
from ..schemas.errors import ArchiveDamaged, ConfigError, EngineUnavailable, SecretMissing, StoreDamaged
from ..schemas.places import Places
from ..schemas.sources import Trouble
from ..schemas.sync import Outcome, Progress
from .damage import naming_damage, open_archive, salvage_archive
from .lock import writer_lock
from .plan import Plan, Skip
from .roots import local_roots
from .run import Discovery, Listener, Run
from .standstill import Listing


def sync(
    places: Places,
    config: Config,
    listener: Listener = lambda progress: None,
    discover: Discovery | None = None,
    *,
    skip: Skip | None = None,
    publish_index: bool = True,
) -> Outcome:
    """Sync the sources, by default this machine's. Ctrl-C ends it early with what was committed; the outcome says so.

    Jobs for which `skip` holds are left for a later sync. `publish_index` writes the hub's index.json after a change.
    """
    listing = Listing()

    def everything(plan: Plan) -> None:
        plan.discover(listing, local_roots(places, config, listing))

    run = Run(places, config, listener, discover or everything, skip)
    with writer_lock(places), storage_errors():
        bring_up_to_date(places, run)
        outcome = run.finish(publish_index=publish_index)
        if publish_index and not (discover or skip):
            _note_standstill(places, config, listing, outcome)
        return outcome


def sync_growth(places: Places, config: Config, listener: Listener, paths: Collection[str]) -> Outcome | None:
    """Sync local files that have grown, and looks at nothing else. Return None if a whole sync is needed."""
    run = Run(places, config, listener)
    with writer_lock(places), suppress(EngineUnavailable, SecretMissing), storage_errors():
        index = layout.current_index(places)
        if index and layout.is_current(places) and run.follow_growth(index, paths):
            return run.finish(publish_index=False)
    return None


def upgrade(places: Places, config: Config, listener: Listener) -> Outcome:
    """Rebuild an earlier release's index from the archive, and read no log."""
    return sync(places, config, listener, discover=lambda plan: None)


def bring_up_to_date(places: Places, run: Run) -> None:
    """Carry out the run under the caller's lock. Damage is mended, since logs would expire while the store waits."""
    try:
        _bring_up_to_date(places, run)
    except ArchiveDamaged as damage:
        run.begin_again(salvage_archive(places, damage))
        _bring_up_to_date(places, run)


def index_archive(places: Places, config: Config) -> Path:
    """Bring the index up to the archive without reading a log, and return its path. The caller holds the lock."""
    bring_up_to_date(places, Run(places, config, discover=lambda plan: None))
    index = layout.current_index(places)
    assert index
    return index


def _note_standstill(places: Places, config: Config, listing: Listing, outcome: Outcome) -> None:
    """Let the next sync be short, unless that would have something to try again or to tell."""
    found = outcome.progress.discovered
    is_quiet = not (outcome.interrupted or outcome.failures or outcome.warnings or outcome.progress.excluded)
    has_chores = outcome.purge.state != "idle" or layout.other_generations(places)
    # Whether a project's rule still matches is asked of the disk in other ways.
    if not (found and is_quiet) or has_chores or config.exclude.projects:
        return
    databases = [f"{file}{end}" for file in (places.archive, layout.current_index(places)) for end in ("", "-wal")]
    program = [module.__file__ for name, module in list(sys.modules.items()) if name.startswith("backlore.")]
    files = [*databases, *map(str, (places.pointer, places.secret, places.config)), *filter(None, program)]
    idle = Outcome(Progress(phase="finalizing", discovered=found, unchanged=found), detected=outcome.detected)
    idle.published = outcome.published
    # The config may have been edited while the sync ran.
    with suppress(ConfigError):
        if ((now := load_config(places)).roots, now.exclude) == (config.roots, config.exclude):
            listing.save(places, files, to_builtins(idle))


def _bring_up_to_date(places: Places, run: Run) -> None:
    if warning := open_archive(places):
        run.begin_again(warning)
    index = layout.current_index(places)
    if not (index and index.exists()):
        if not places.secret.exists():
            layout.write_secret(places)
        _require_secret(places, run)
        # A first sync commits straight into the live store, which can be searched meanwhile.
        places.filling.touch(0o600)
        layout.publish(places, index := layout.new_index(places))
        run.outcome.initialized = True
        with naming_damage(places, run):
            run.build(index)
        return
    _require_secret(places, run)
    if not _updated(places, run, index):
        from .rebuild import rebuild

        rebuild(places, run, compare=False)


def _require_secret(places: Places, run: Run) -> None:
    """Raise if the secret is missing, after archiving what is new: only the index needs the secret."""
    try:
        layout.read_secret(places)
    except SecretMissing as error:
        with naming_damage(places, run):
            run.archive_only(Trouble(error.code, error.problem))
        raise SecretMissing(f"{error.problem} New logs were archived, but not indexed.", code=error.code) from None


def _updated(places: Places, run: Run, index: Path) -> bool:
    """Update the index, and return False if it must be rebuilt instead."""
    try:
        with naming_damage(places, run):
            if layout.index_version(index) != layout.INDEX_VERSION:
                return False
            run.update(index)
    except IndexAhead:
        run.begin_again("Another copy of the archive was put in place, so the index was rebuilt from it.")
        return False
    except StoreDamaged:
        run.begin_again("The index was damaged, so it was rebuilt from the archive.")
        return False
    return True
