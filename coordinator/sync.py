"""A sync: the one path that a backfill, an append, a rebuild and a remote fetch all take."""

from pathlib import Path

from ..engine.store import layout
from ..engine.store.database import storage_errors
from ..schemas.config import Config
from ..schemas.errors import StoreDamaged
from ..schemas.places import Places
from ..schemas.sync import Outcome
from .damage import naming_archive_damage, open_store
from .lock import writer_lock
from .plan import IndexAhead
from .run import Discovery, Listener, Run, Skip

__all__ = ["Discovery", "Listener", "sync", "upgrade"]


def sync(
    places: Places,
    config: Config,
    listener: Listener = lambda progress: None,
    discover: Discovery | None = None,
    *,
    skip: Skip | None = None,
    publish_index: bool = True,
) -> Outcome:
    """By default, of this machine. Ctrl-C ends it early with what was committed; the outcome says so.

    Jobs for which `skip` holds are left for a later sync. `publish_index` writes the hub's index.json after a change.
    """
    run = Run(places, config, listener, discover, skip)
    with writer_lock(places), storage_errors():
        bring_up_to_date(places, run)
        return run.finish(publish_index=publish_index)


def upgrade(places: Places, config: Config, listener: Listener = lambda progress: None) -> Outcome:
    """Rebuilds an earlier release's index from the archive, and reads no log."""
    return sync(places, config, listener, discover=lambda plan: None)


def bring_up_to_date(places: Places, run: Run) -> None:
    """The caller holds the writer's lock."""
    had_archive = open_store(places)
    layout.read_secret(places)
    index = layout.current_index(places)
    if not (index and index.exists()):
        # A first sync commits straight into the live store, which can be searched meanwhile.
        layout.publish(places, index := layout.new_index(places))
        run.outcome.initialized = True
        with naming_archive_damage(places, run):
            run.build(index)
        return
    if not had_archive:
        run.begin_again("The archive was gone, so the store was made anew from the logs that still exist.")
    elif _updated(places, run, index):
        return
    from .rebuild import rebuild

    rebuild(places, run, compare=False)


def _updated(places: Places, run: Run, index: Path) -> bool:
    """False if the index must be rebuilt. A watcher that stopped at a damaged one would let logs expire unarchived."""
    try:
        with naming_archive_damage(places, run):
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
