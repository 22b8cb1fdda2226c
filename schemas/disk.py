"""This module defines the disk that sources are read from, and reads local files and fetched copies."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Protocol

from . import system

if TYPE_CHECKING:
    from .sources import Fetched, Span

# The name of this machine as a host.
LOCAL = ""
# A newer file may change and keep its stamp: its time moves in ticks, and a database's commit shows after its write.
SETTLING_MS = 2000
NOT_UTF8 = "Its name is not UTF-8"


class FileInfo(NamedTuple):
    path: str
    size: int
    modified_at: int
    # The file's identity, a colon, its size, a dot, and whatever else differs when its content may.
    stamp: str


class Disk(Protocol):
    """A disk lists and opens the files of this machine or of an SSH host."""

    host: str
    # Folders and files that could not be listed, with the cause. What lay below them is not taken for deleted.
    unreachable: dict[str, str]

    def walk(self, folder: str) -> Iterator[FileInfo]:
        """Yield every regular file below a folder; none if the folder does not exist."""
        ...

    def names(self, folder: str) -> list[str]:
        """Return the sorted names of what lies directly in a folder; none if it cannot be listed."""
        ...

    def info(self, path: str) -> FileInfo | None: ...

    def open(self, path: str) -> IO[bytes]: ...


class LocalDisk:
    host = LOCAL

    def __init__(self) -> None:
        self.unreachable: dict[str, str] = {}

    def walk(self, folder: str) -> Iterator[FileInfo]:
        folders, visited = [folder], set()
        while folders:
            folder = folders.pop()
            try:
                status = os.stat(system.any_length(folder))
                # Linked folders are followed, and a loop of links is walked once.
                if (status.st_dev, status.st_ino) in visited:
                    continue
                visited.add((status.st_dev, status.st_ino))
                with os.scandir(system.any_length(folder)) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError as error:
                note_unreachable(self, folder, error)
                continue
            for entry in entries:
                if not is_text(entry.name):
                    self.unreachable[os.fsencode(entry.path).decode(errors="replace")] = NOT_UTF8
                elif os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    folders.append(system.slashed(entry.path))
                elif info := self.info(system.slashed(entry.path)):
                    yield info

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(filter(is_text, os.listdir(system.any_length(folder))))
        except OSError as error:
            note_unreachable(self, folder, error)
            return []

    def info(self, path: str) -> FileInfo | None:
        try:
            status = os.stat(system.any_length(path))
        except OSError as error:
            note_unreachable(self, path, error)
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        stamp = f"{status.st_dev}.{status.st_ino}:{status.st_size}.{status.st_mtime_ns}.{status.st_ctime_ns}"
        return FileInfo(path, status.st_size, status.st_mtime_ns // 1_000_000, stamp)

    def open(self, path: str) -> IO[bytes]:
        return open(path, "rb", opener=system.open_unobtrusively)


class _FetchedFile(io.RawIOBase):
    """This stream reads a remote file from its local copy.

    A read of bytes that were not fetched is told to `missed`, and fails.
    """

    def __init__(self, fetched: "Fetched", missed: Callable[["Span"], None]) -> None:
        self._fetched, self._missed, self._position = fetched, missed, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._fetched.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._position + len(buffer), self._fetched.size)
        if start >= end:
            return 0
        if self._fetched.lacking(start, end):
            self._missed((start, end))
            raise OSError("A part of it has not been fetched")
        try:
            with open(self._fetched.path, "rb") as copy:
                copy.seek(start)
                size = copy.readinto(memoryview(buffer)[: end - start])
        except FileNotFoundError:
            # Not to be mistaken for the remote file's being gone.
            raise OSError("Its fetched copy was removed") from None
        self._position += size
        return size


def open_fetched(
    fetched: "Fetched", missed: Callable[["Span"], None] = lambda span: None, buffer: int = 1
) -> IO[bytes]:
    """Open a remote file's local copy. With the default buffer nothing is read ahead."""
    return io.BufferedReader(_FetchedFile(fetched, missed), buffer)


def note_unreachable(disk: Disk, path: str, error: OSError) -> None:
    """Record why a path cannot be read, unless it simply does not exist."""
    if not system.is_absence(error):
        disk.unreachable[path] = error.strerror or str(error)


def in_main_checkout(path: Path) -> Path:
    """Return what a path in a linked git worktree stands for in the main one. Any other path stays."""
    for folder in (path, *path.parents):
        if (mark := folder / ".git").exists():
            link = mark.read_text("utf-8", "replace")[:4096].removeprefix("gitdir:").strip() if mark.is_file() else ""
            main, found, _ = link.rpartition("/.git/worktrees/")
            return Path(os.path.normpath(folder / main / path.relative_to(folder))) if found else path
    return path


def is_text(name: str) -> bool:
    """Return whether a file's name is valid UTF-8."""
    return name.isascii() or not any("\udc80" <= character <= "\udcff" for character in name)
