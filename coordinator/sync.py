"""A sync: the one path that a backfill, an append, a rebuild and a remote fetch all take."""

from pathlib import Path

from ..engine.store import layout
from ..engine.store.database import storage_errors
from ..schemas.config import Config
from ..schemas.places import Places
from ..schemas.sync import Outcome
from .lock import writer_lock
from .plan import IndexAhead
from .run import Discovery, Listener, Run, Skip

__all__ = ["Discovery", "Listener", "sync"]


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


def bring_up_to_date(places: Places, run: Run) -> None:
    """The caller holds the writer's lock."""
    layout.ensure_archive(places)
    layout.read_secret(places)
    index = layout.current_index(places)
    if not (index and index.exists()):
        # A first sync commits straight into the live store, which can be searched meanwhile.
        layout.publish(places, index := layout.new_index(places))
        run.outcome.initialized = True
        run.build(index)
    elif layout.index_version(index) != layout.INDEX_VERSION or not _updated(run, index):
        from .rebuild import rebuild

        rebuild(places, run, compare=False)


def _updated(run: Run, index: Path) -> bool:
    try:
        run.update(index)
    except IndexAhead:
        run.outcome.warnings.append("The archive is older than the index, so the index was rebuilt from it.")
        return False
    return True
