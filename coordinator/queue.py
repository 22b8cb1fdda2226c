"""The job queue: huey, in a SQLite file of its own that lives as long as one sync.

A dequeued job is gone from it. The coordinator tracks what is in flight, and the store's checkpoints stay the truth.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from huey import SqliteHuey

from ..engine.store.database import CHECK_THE_FOLDER, DISK_IS_FULL
from ..schemas.errors import DiskFull, EngineUnavailable
from ..schemas.places import Places
from ..schemas.sources import Job


def _stage(job: bytes) -> Job:
    return msgspec.msgpack.decode(job, type=Job)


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
    def __init__(self, places: Places) -> None:
        path = places.staging / "queue.db"
        if not path.exists():
            path.touch(0o600)
        self._huey = SqliteHuey("backlore", filename=str(path), cache_mb=1, fsync=False, results=False, timeout=30)
        self._task = self._huey.task(name="stage")(_stage)

    @_queue_errors()
    def put(self, job: Job) -> None:
        """Adds a job. The largest comes out first, so that no worker is left alone with it at the end."""
        self._huey.enqueue(self._task.s(msgspec.msgpack.encode(job), priority=job.bytes))

    @_queue_errors()
    def take(self) -> Job | None:
        task = self._huey.dequeue()
        return task and task.execute()

    def close(self) -> None:
        self._huey.storage.close()
