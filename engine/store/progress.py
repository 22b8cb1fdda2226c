"""How far the watcher's running sync has come, for other processes to show."""

import os
from pathlib import Path

import msgspec

from ...schemas.places import Places, replacing
from ...schemas.sync import Progress


class _Running(msgspec.Struct):
    pid: int
    progress: Progress


def _file(places: Places) -> Path:
    return places.state / "progress.json"


def read_progress(places: Places) -> Progress | None:
    """None unless a watcher is syncing now. It needs no index, so it answers during the first sync too."""
    try:
        running = msgspec.json.decode(_file(places).read_bytes(), type=_Running)
    except (OSError, msgspec.DecodeError):
        return None
    # A watcher that was killed leaves its file behind.
    return running.progress if is_running(running.pid) else None


def is_running(pid: int) -> bool:
    """Whether it is a process of this user's."""
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return True


def write_progress(places: Places, progress: Progress) -> None:
    with replacing(_file(places), durable=False) as file:
        file.write(msgspec.json.encode(_Running(os.getpid(), progress)))


def clear_progress(places: Places) -> None:
    _file(places).unlink(missing_ok=True)
