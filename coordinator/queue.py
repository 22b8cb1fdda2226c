"""huey holds a sync's jobs in a SQLite file of its own, runs them in the workers, and retries one that fails.

The file lives as long as the sync: the store's checkpoints say what has been done. huey cannot see a worker die, so
the pool then puts its job back.
"""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from huey import SqliteHuey, signals

from ..engine.store.database import CHECK_THE_FOLDER, DISK_IS_FULL, storage_errors
from ..schemas.errors import DiskFull, EngineUnavailable
from ..schemas.places import Places
from ..schemas.sources import Job, Trouble
from ..workers.staged import Staged, trouble_of
from .messages import Done, Failed, Retrying


@contextmanager
def _queue_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE):
            raise DiskFull(DISK_IS_FULL) from None
        raise EngineUnavailable(f"The job queue cannot be written: {error}.", CHECK_THE_FOLDER) from None


class JobQueue:
    @_queue_errors()
    def __init__(self, places: Places, stage: Callable[[Job], Staged] | None = None) -> None:
        """Open the queue. Only a worker gives `stage`, which does a job."""
        path = places.staging / "queue.db"
        if not path.exists():
            path.touch(0o600)
        self._huey = SqliteHuey("backlore", filename=str(path), cache_mb=1, fsync=False, results=False, timeout=30)
        self._trouble: Trouble | None = None
        # A failure is told to the coordinator.
        logging.getLogger("huey").disabled = True

        # A file that changes while it is read, or a busy database, is seldom so twice.
        @self._huey.task(name="stage", retries=1)
        def stage_session(job: Job) -> Staged:
            assert stage
            with storage_errors():
                return stage(job)

        @self._huey.signal(signals.SIGNAL_ERROR)
        def note_trouble(signal: str, task: object, error: Exception) -> None:
            self._trouble = trouble_of(error)

        self._task = stage_session

    @_queue_errors()
    def put(self, job: Job) -> None:
        """Add a job at the end of the queue."""
        self._huey.enqueue(self._task.s(job))

    @_queue_errors()
    def run_next(self, announce: Callable[[int | None], None]) -> Done | Failed | Retrying | None:
        """Take the next job off the queue, announce its session, and run it. Return None if there is none."""
        task = self._huey.dequeue()
        announce(session := task.args[0].session if task else None)
        if task is None or session is None:
            return None
        self._trouble, will_retry = None, bool(task.retries)
        staged: Any = self._huey.execute(task)
        if self._trouble is None:
            return Done(staged)
        return Retrying() if will_retry else Failed(session, self._trouble)

    def close(self) -> None:
        self._huey.storage.close()
