"""This module decides when a watcher may run and what ends it, and keeps its log."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import psutil

from ...schemas import system
from ...schemas.errors import BackloreError, UsageError
from ...schemas.places import Places, private_folder

_CHECK_SECONDS = 0.5
_LIMIT_BYTES, _KEPT_BYTES = 1_000_000, 256_000


@contextlib.contextmanager
def sole_watcher(places: Places, *, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Refuse to run beside another watcher of this store. With `on_wait`, takes over when that one ends."""
    private_folder(places.state)
    lock = _lock(places)
    try:
        # Long enough for someone who only asks whether there is a watcher.
        lock.acquire(timeout=_CHECK_SECONDS)
    except filelock.Timeout:
        if on_wait is None:
            next_step = "It may be `backlore serve` or the service; see `backlore service status`."
            raise BackloreError("Another watcher already keeps this store current.", next_step) from None
        on_wait()
        lock.acquire(poll_interval=_CHECK_SECONDS)
    try:
        yield
    finally:
        lock.release()


def is_watched(places: Places) -> bool:
    if not places.state.is_dir():
        return False
    try:
        with _lock(places).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


def _lock(places: Places) -> filelock.BaseFileLock:
    return filelock.FileLock(places.state / "watch.lock", mode=0o600)


def interrupt_on_signals() -> None:
    """Make every request to end act like one Ctrl-C, after which the process is left to clean up."""
    endings = system.ending_signals()

    def interrupt(*_: object) -> None:
        for ending in endings:
            signal.signal(ending, lambda *_: None)
        raise KeyboardInterrupt

    for ending in endings:
        signal.signal(ending, interrupt)


def end_with(pid: int) -> None:
    """End this process when the process `pid` ends."""
    try:
        parent = psutil.Process(pid)
    except (psutil.Error, OverflowError):
        raise UsageError(f"--parent {pid}: there is no such process.") from None

    def outlive() -> None:
        with contextlib.suppress(psutil.Error):
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(2 * _CHECK_SECONDS)
        system.ask_self_to_end()

    threading.Thread(target=outlive, daemon=True).start()


def log_path(places: Places) -> Path:
    return places.hub / "sync.log"


def append_to_log(places: Places, line: str) -> None:
    private_folder(places.hub)
    with open(os.open(log_path(places), os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b") as log:
        log.write(f"{line}\n".encode(errors="replace"))
        log.flush()
        if log.tell() > _LIMIT_BYTES:
            log.seek(-_KEPT_BYTES, os.SEEK_END)
            kept = log.read().partition(b"\n")[2]
            # In place, since launchd holds the file open for the watcher's errors.
            log.truncate(0)
            log.write(kept)


def last_logged(places: Places) -> str | None:
    try:
        with log_path(places).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 4096))
            return log.read().decode(errors="replace").strip().rpartition("\n")[2] or None
    except FileNotFoundError:
        return None
