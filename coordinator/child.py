"""This module is the main program of a worker and of the committer: `python -m backlore.coordinator.child ROLE`.

Each imports only its own half of the pipeline, since every module counts against the memory ceiling.
"""

import gc
import os
import sys
import threading
from pathlib import Path

from ..engine.store.database import storage_errors
from ..schemas import system
from ..schemas.errors import BackloreError
from ..schemas.places import Places
from ..workers.staged import trouble_of
from .messages import NO_SESSION, Commit, Committed, Failed, Setup, Took, receive, send

_IN, _OUT = 0, 1


def work(setup: Setup, places: Places) -> None:
    """Stage a job from the queue each time that the coordinator asks for one."""
    from ..workers.stage import Stager
    from .queue import JobQueue

    with storage_errors():
        queue = JobQueue(places, Stager(places, setup.config, _index_of(setup)).stage)
    _collect_garbage_seldom()
    # There is one committer, and every worker waits whenever it falls behind.
    system.lower_priority()
    while receive(_IN):
        if reply := queue.run_next(lambda session: send(_OUT, Took(session))):
            send(_OUT, reply)
            # A job's recorder is in a cycle, and holds its buffers.
            gc.collect(1)


def commit(setup: Setup, places: Places) -> None:
    """Commit each batch that the coordinator sends, and report the failures."""
    from ..workers.committer import Committer

    with storage_errors():
        committer = Committer(places, _index_of(setup))
    _collect_garbage_seldom()
    while isinstance(order := receive(_IN), Commit):
        unarchived, unindexed = committer.commit(order.batch)
        errors = (unarchived | unindexed).items()
        send(_OUT, Committed([Failed(session, trouble_of(error), session in unindexed) for session, error in errors]))
    committer.close()


def _index_of(setup: Setup) -> Path | None:
    return Path(setup.index) if setup.index else None


def _collect_garbage_seldom() -> None:
    """Make the collector run seldom: records and rows hold no cycles, and its default costs a tenth of the time."""
    gc.freeze()
    gc.set_threshold(200_000)


def _exit_with(coordinator: int) -> None:
    """End this process once the coordinator is gone, since one that was killed cannot stop it."""
    system.wait_for_parent(coordinator)
    os._exit(1)


def main(role: str, coordinator: str) -> None:
    threading.Thread(target=_exit_with, args=(int(coordinator),), daemon=True).start()
    setup = receive(_IN)
    if isinstance(setup, Setup):
        try:
            (work if role == "worker" else commit)(setup, Places(*map(Path, setup.places)))
        except BrokenPipeError:
            os._exit(1)
        except BackloreError as error:
            send(_OUT, Failed(NO_SESSION, trouble_of(error)))


if __name__ == "__main__":
    main(*sys.argv[1:])
