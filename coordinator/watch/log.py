"""sync.log, in which runs that no one attends say what they did."""

import os
from pathlib import Path

from ...schemas.places import Places, private_folder

_LIMIT_BYTES, _KEPT_BYTES = 1_000_000, 256_000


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
