"""This module lets one process at a time write to the store."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..engine.store import layout
from ..schemas import system
from ..schemas.errors import BackloreError, WriterLocked
from ..schemas.patterns import regex
from ..schemas.places import Places, private_folder
from ..schemas.remotes import fragment_folder

_WAIT_SECONDS = 10
# As `replacing` names the file that it writes.
_DRAFT = regex(r".+\.([0-9]{1,9})\.tmp")
# The lock's file, while this process holds it.
descriptors: list[int] = []


@contextmanager
def writer_lock(places: Places) -> Iterator[None]:
    """Wait for another writer, then clear away whatever one that was killed has left."""
    try:
        private_folder(places.state)
        descriptors.append(_acquire(places))
    except OSError as error:
        next_step = "Check its permissions, or set BACKLORE_HOME to another folder."
        if places.archive.exists():
            next_step = "In an agent's sandbox, go on without a sync: reading works. Otherwise check its permissions."
        raise BackloreError(f"The store's folder cannot be used: {error.strerror}.", next_step) from None
    try:
        with suppress(OSError):
            places.standstill.unlink()
        shutil.rmtree(places.staging, ignore_errors=True)
        _remove_abandoned_drafts(places)
        if layout.current_index(places):
            layout.remove_other_generations(places)
        yield
    finally:
        shutil.rmtree(places.staging, ignore_errors=True)
        os.close(descriptors.pop())


def _acquire(places: Places) -> int:
    """Take the lock and return its descriptor. Importing filelock for it would cost a tenth of an idle sync."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        if (lock := system.try_lock(places.writer_lock)) is not None:
            return lock
        time.sleep(0.05)
    raise WriterLocked(f"Another sync has been writing to the store for {_WAIT_SECONDS} seconds.")


def _remove_abandoned_drafts(places: Places) -> None:
    """Remove the drafts of ended processes. One of index.json holds titles and prompts, which would outlast a purge."""
    drafts = [*places.state.glob("*.tmp"), *places.discovery.glob("*.tmp"), *places.hub.glob("index.json.*.tmp")]
    for draft in [*drafts, *fragment_folder(places).glob("remote-*.json.*.tmp")]:
        if (name := _DRAFT.fullmatch(draft.name)) and not system.is_running(int(name[1])):
            draft.unlink(missing_ok=True)
