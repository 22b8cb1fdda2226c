"""Which places matter. No list names them: they are whatever the providers looked at in the last discovery."""

import heapq
import os
from collections.abc import Iterator
from typing import IO

from ...schemas.disk import FileInfo, LocalDisk
from ...schemas.sources import LOCAL

# The system reports no write through a link or from another machine, and macOS none until the file is closed.
# So the logs that were written last are polled as well.
_RECENT_FILES = 16


def mark_of(path: str) -> str | None:
    """Differs once a file's content or a folder's entries do."""
    if info := LocalDisk().info(path):
        return info.stamp
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_dev}.{status.st_ino}:{status.st_ctime_ns}"


class Survey:
    """The local disk, which notes what is asked of it."""

    host = LOCAL

    def __init__(self) -> None:
        self._disk = LocalDisk()
        self.unreachable = self._disk.unreachable
        self._walked: dict[str, str | None] = {}
        self._asked: dict[str, str | None] = {}
        self._recent: list[tuple[int, str, str]] = []

    def walk(self, folder: str) -> Iterator[FileInfo]:
        self._walked[folder] = mark_of(folder)
        for info in self._disk.walk(folder):
            keep = heapq.heappush if len(self._recent) < _RECENT_FILES else heapq.heappushpop
            keep(self._recent, (info.modified_at, info.path, info.stamp))
            yield info

    def info(self, path: str) -> FileInfo | None:
        info = self._disk.info(path)
        self._asked.setdefault(path, info.stamp if info else mark_of(path))
        return info

    def names(self, folder: str) -> list[str]:
        return self._disk.names(folder)

    def open(self, path: str) -> IO[bytes]:
        return self._disk.open(path)

    def trees(self) -> dict[str, str]:
        """The folders in which a change at any depth matters, each with its identity."""
        return {folder: mark.partition(":")[0] for folder, mark in self._walked.items() if mark}

    def marks(self) -> dict[str, str | None]:
        """Single files and folders, many of which do not exist yet, as they were before they were read."""
        trees = tuple(f"{folder}/" for folder in self._walked)
        outside = {path: mark for path, mark in self._asked.items() if not path.startswith(trees)}
        return self._walked | outside | {path: stamp for _, path, stamp in self._recent}
