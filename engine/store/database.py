"""This module opens the store's SQLite files, and is the one place for transactions."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import apsw

from ...schemas import system
from ...schemas.errors import DiskFull, EngineTimeout, EngineUnavailable, StoreDamaged

DISK_IS_FULL = "The disk that holds the store is full."
CHECK_THE_FOLDER = "Check the free space and the permissions of the store's folder, then try again."
PAGE_BYTES = 8192
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def connect(path: Path, *, write: bool = False, cache_kib: int = 2000) -> apsw.Connection:
    if write:
        return _open(str(path), apsw.SQLITE_OPEN_READWRITE, cache_kib)
    try:
        return _open(str(path), apsw.SQLITE_OPEN_READONLY, cache_kib)
    except (apsw.CantOpenError, apsw.ReadOnlyError):
        if not path.is_file() or os.access(path.parent, os.W_OK):
            raise
        # On a read-only disk no file of shared memory can be made, and no writer needs one.
        uri = f"{system.sqlite_uri(str(path.absolute()))}?immutable=1"
        return _open(uri, apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI, cache_kib)


def scratch() -> apsw.Connection:
    """Open a nameless database for work that may not fit in memory. It is gone once it is closed."""
    db = _open("", apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE, 2000)
    db.pragma("journal_mode", "off")
    db.execute("BEGIN")
    return db


def _open(name: str, flags: int, cache_kib: int) -> apsw.Connection:
    db = apsw.Connection(name, flags=flags)
    try:
        db.set_busy_timeout(10_000)
        db.pragma("cache_size", -cache_kib)
        # Facts are reached by ranges of ids. Left to itself, SQLite may index a whole table for one statement instead.
        db.pragma("automatic_index", False)
        # On macOS a plain fsync leaves the bytes in the drive's cache. Other systems ignore this.
        db.pragma("fullfsync", True)
        if flags & apsw.SQLITE_OPEN_READWRITE:
            db.pragma("journal_size_limit", 16 << 20)
    except BaseException:
        db.close()
        raise
    return db


def create(path: Path, schema: str, version: int) -> None:
    """Make a private database that appears at `path` complete, or not at all."""
    draft = path.with_name(f"{path.name}.tmp")
    # SQLite would take the write-ahead log of a deleted namesake for this one's.
    remove(path)
    os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    db = connect(draft, write=True)
    db.pragma("page_size", PAGE_BYTES)
    db.pragma("journal_mode", "off")
    with transaction(db):
        db.execute(Path(__file__).with_name(schema).read_text("utf-8")).fetchall()
        db.pragma("user_version", version)
    db.pragma("journal_mode", "wal")
    db.close()
    system.patiently(lambda: draft.replace(path))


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
    """Name the storage failures that users can meet. Any other is a bug, and surfaces."""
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


@contextmanager
def reading(db: apsw.Connection) -> Iterator[None]:
    """Keep one state of the database in view."""
    db.execute("BEGIN")
    try:
        yield
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
