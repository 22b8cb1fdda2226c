"""One writer at a time."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.store import layout
from ..schemas.errors import BackloreError, WriterLocked
from ..schemas.places import Places, private_folder

_WAIT_SECONDS = 10


@contextmanager
def writer_lock(places: Places) -> Iterator[None]:
    """Waits for another writer, then clears away whatever one that was killed has left."""
    import filelock

    layout.require_supported_platform()
    try:
        private_folder(places.state)
        lock = filelock.FileLock(places.writer_lock, mode=0o600)
        lock.acquire(timeout=_WAIT_SECONDS)
    except filelock.Timeout:
        raise WriterLocked(f"Another sync has been writing to the store for {_WAIT_SECONDS} seconds.") from None
    except OSError as error:
        next_step = "Check its permissions, or set BACKLORE_HOME to another folder."
        raise BackloreError(f"The store's folder cannot be used: {error.strerror}.", next_step) from None
    try:
        shutil.rmtree(places.staging, ignore_errors=True)
        if layout.current_index(places):
            layout.remove_other_generations(places)
        yield
    finally:
        shutil.rmtree(places.staging, ignore_errors=True)
        lock.release()
