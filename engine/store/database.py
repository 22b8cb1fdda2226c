"""Opening the store's SQLite files, and the one place for transactions."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import apsw

from ...schemas.errors import DiskFull, EngineTimeout, EngineUnavailable, StoreDamaged

DISK_IS_FULL = "The disk that holds the store is full."
CHECK_THE_FOLDER = "Check the free space and the permissions of the store's folder, then try again."
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def connect(path: Path, *, write: bool = False, cache_kib: int = 2000) -> apsw.Connection:
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE if write else apsw.SQLITE_OPEN_READONLY)
    try:
        db.set_busy_timeout(10_000)
        db.pragma("cache_size", -cache_kib)
        # Facts are reached by ranges of ids. Left to itself, SQLite may index a whole table for one statement instead.
        db.pragma("automatic_index", False)
        if write:
            db.pragma("journal_size_limit", 16 << 20)
    except apsw.Error:
        db.close()
        raise
    return db


def create(path: Path, schema: str, version: int) -> None:
    """Makes a private database that appears at `path` complete, or not at all."""
    draft = path.with_name(f"{path.name}.tmp")
    # SQLite would take the write-ahead log of a deleted namesake for this one's.
    remove(path)
    os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    db = connect(draft, write=True)
    db.pragma("page_size", 8192)
    db.pragma("journal_mode", "off")
    with transaction(db):
        db.execute(Path(__file__).with_name(schema).read_text()).fetchall()
        db.pragma("user_version", version)
    db.pragma("journal_mode", "wal")
    db.close()
    draft.replace(path)


def remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", ".tmp", ".tmp-wal", ".tmp-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


@contextmanager
def transaction(db: apsw.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


@contextmanager
def storage_errors() -> Iterator[None]:
    """Names the storage failures that users can meet. Any other is a bug, and surfaces."""
    try:
        yield
    except apsw.InterruptError:
        raise EngineTimeout("The request ran past its time limit.") from None
    except apsw.FullError:
        raise DiskFull(DISK_IS_FULL) from None
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise DiskFull(DISK_IS_FULL) from None
    except (apsw.CorruptError, apsw.NotADBError):
        raise StoreDamaged("A file of the store is damaged.") from None
    except (apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.BusyError) as error:
        if getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_SHMSIZE:
            raise DiskFull(DISK_IS_FULL) from None
        raise EngineUnavailable(f"The store cannot be read or written: {error}.", CHECK_THE_FOLDER) from None
