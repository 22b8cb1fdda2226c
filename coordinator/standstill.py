"""This module tells that a sync has nothing to do, without loading the providers or opening the store.

A sync that leaves nothing undone notes what it asked of the disk, with a checksum of each answer. While the answers,
the settings, the store and the program are the same, another would plan no job. Any writer takes the note away.
"""

import json
import os
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any
from zlib import crc32

from ..schemas import system
from ..schemas.disk import LOCAL, SETTLING_MS, FileInfo, LocalDisk
from ..schemas.places import Places, replacing


class _Environment(Mapping[str, str]):
    """This is the environment, and it notes which variables are asked for."""

    def __init__(self) -> None:
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        return os.environ[name]

    def __iter__(self) -> Iterator[str]:
        return iter(os.environ)

    def __len__(self) -> int:
        return len(os.environ)


class Listing:
    """A listing reads the local disk and the environment, and notes their answers. It serves one sync."""

    host = LOCAL

    def __init__(self) -> None:
        self._disk = LocalDisk()
        self.unreachable, self.environment = self._disk.unreachable, _Environment()
        self._settled_at = time.time_ns() // 1_000_000 - SETTLING_MS
        self._is_settled = True
        # By the method and the path. None stands for a walk that was not finished.
        self._answers: dict[tuple[str, str], int | None] = {}

    def walk(self, folder: str) -> Iterator[FileInfo]:
        checksum, is_first = 0, ("walk", folder) not in self._answers
        self._answers.setdefault(("walk", folder), None)
        for info in self._disk.walk(folder):
            checksum = _checksum(self._noted(info), checksum)
            yield info
        if is_first:
            self._answers["walk", folder] = checksum

    def names(self, folder: str) -> list[str]:
        self._answers.setdefault(("names", folder), _checksum(names := self._disk.names(folder)))
        return names

    def info(self, path: str) -> FileInfo | None:
        info = self._disk.info(path)
        self._answers.setdefault(("info", path), _checksum(info and self._noted(info)))
        return info

    def open(self, path: str) -> IO[bytes]:
        # What was walked has been noted, and so the note does not grow with the number of new logs.
        if not any(("walk", path[:end]) in self._answers for end, letter in enumerate(path) if letter == "/"):
            self.info(path)
        return self._disk.open(path)

    def save(self, places: Places, files: list[str], outcome: dict[str, Any]) -> None:
        """Leave the note, with further files that must stay as they are, and the next sync's outcome if they do."""
        if self._is_settled and not self.unreachable:
            premises = [sorted(self.environment.asked), files]
            answers = [(*question, checksum) for question, checksum in self._answers.items()]
            with suppress(OSError), replacing(places.standstill, durable=False) as file:
                file.write(json.dumps([premises, _state_of(places, *premises), answers, outcome]).encode())

    def gives(self, method: str, path: str, checksum: int | None) -> bool:
        """Ask the disk again, and tell whether its answer is the noted one."""
        if method == "walk":
            deque(self.walk(path), 0)
        else:
            {"names": self.names, "info": self.info}[method](path)
        return self._answers[method, path] == checksum and not self.unreachable

    def _noted(self, info: FileInfo) -> str:
        self._is_settled &= info.modified_at < self._settled_at
        return f"{info.path} {info.stamp}"


def confirm_standstill(places: Places) -> tuple[int, int] | None:
    """Record a sync with nothing to do, and return its sessions and milliseconds. Return None if a whole one is due."""
    started = time.monotonic()
    # Whatever goes wrong here, the whole sync meets it too and says what it is.
    with suppress(OSError, ValueError, TypeError, LookupError):
        if not places.standstill.exists() or (lock := system.try_lock(places.writer_lock)) is None:
            return None
        try:
            premises, state, answers, outcome = json.loads(places.standstill.read_bytes())
            listing = Listing()
            if state == _state_of(places, *premises) and all(listing.gives(*answer) for answer in answers):
                duration = round((time.monotonic() - started) * 1000)
                outcome |= {"finishedAt": time.time_ns() // 1_000_000, "durationMs": duration}
                with replacing(places.last_sync, durable=False) as file:
                    file.write(json.dumps(outcome).encode())
                return outcome["progress"]["unchanged"], duration
        finally:
            os.close(lock)
    return None


def _state_of(places: Places, variables: list[str], files: list[str]) -> int:
    folders = [(value := os.environ.get(name)) and os.path.abspath(value) for name in variables]
    # Readers make and remove empty write-ahead logs.
    stamps = [info.stamp if info and info.size else None for info in map(LocalDisk().info, files)]
    return _checksum([os.path.expanduser("~"), places, folders, stamps, __file__])


def _checksum(answer: object, earlier: int = 0) -> int:
    return crc32(ascii(answer).encode(), earlier)
