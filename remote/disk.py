"""This module shows a host's files through one listing, and through local copies of the fetched parts."""

import os
import stat
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import IO, NamedTuple

from ..schemas.disk import NOT_UTF8, FileInfo, is_text, open_fetched
from ..schemas.errors import HostFailed
from ..schemas.sources import WINDOW_BYTES, WINDOWED, Fetched, Span
from ..schemas.system import allow_holes
from .sftp import Sftp, Status

_BUFFER_BYTES = 16 << 10


class Listing(NamedTuple):
    files: list[str]
    unreachable: dict[str, str]


class RemoteDisk:
    """This disk serves a host's files from local copies.

    Reading never waits for the network: a read of what has not been fetched fails, and is noted in `missed`.

    So its caller can run a discovery, and then fetch together all that the discovery tried to read.
    """

    def __init__(self, host: str, sftp: Sftp, folder: Path, read_in_windows: Callable[[str, str], bool]) -> None:
        """Keep the copies in `folder`. `read_in_windows` is asked with the path and the stamp of each long file."""
        self.host, self._sftp, self._folder, self._read_in_windows = host, sftp, folder, read_in_windows
        self.unreachable: dict[str, str] = {}
        self.missed: dict[str, list[Span]] = {}
        self.unreadable: dict[str, OSError] = {}
        self.bytes_fetched = 0
        self._listings: dict[str, Listing] = {}
        self._names: dict[str, list[str]] = {}
        self._statuses: dict[str, Status] = {}
        self._copies: dict[str, Fetched] = {}

    def home(self) -> str:
        """Return the folder in which SFTP starts."""
        [home] = self._sftp.real_paths(["."])
        if isinstance(home, OSError):
            raise HostFailed(f"Its home folder cannot be found: {home.strerror}.")
        return home

    def names(self, folder: str) -> list[str]:
        if folder not in self._names:
            [entries] = self._sftp.listings([folder or "/"]).values()
            self._names[folder] = [] if isinstance(entries, OSError) else sorted(filter(is_text, entries))
        return self._names[folder]

    def walk(self, folder: str) -> Iterator[FileInfo]:
        if folder not in self._listings:
            self._listings[folder] = self._list(folder)
        return self._infos(self._listings[folder])

    def info(self, path: str) -> FileInfo | None:
        if path not in self._listings:
            self._look_at([path])
        return next(self._infos(self._listings[path]), None)

    def open(self, path: str) -> IO[bytes]:
        def missed(span: Span) -> None:
            # Each time twice as far, so that a long header takes few rounds.
            self.missed[path] = [(span[0], max(span[1], 2 * span[0]))]

        if path in self.unreadable:
            raise self.unreadable[path]
        return open_fetched(self.copy(path), missed, _BUFFER_BYTES)

    def copy(self, path: str) -> Fetched:
        """Return a file's local copy.

        It ends at the listed size, so a file that grows meanwhile still fits its stamp.
        """
        if path not in self._copies:
            self._copies[path] = Fetched(str(self._folder / str(len(self._copies))), self._statuses[path].size)
        return self._copies[path]

    def fetch(self, wanted: dict[str, list[Span]]) -> None:
        """Copy those of the wanted bytes that are not here yet."""
        lacking = {}
        for path, spans in wanted.items():
            asked = Fetched("", self.copy(path).size, list(self.copy(path).spans))
            for span in spans:
                asked.spans += asked.lacking(*span)
            if (new := asked.spans[len(self.copy(path).spans) :]) and path not in self.unreadable:
                lacking[path] = new
        for path, offset, data in self._sftp.read(lacking):
            if isinstance(data, OSError):
                self.unreadable.setdefault(path, data)
            else:
                _add(self.copy(path), offset, data)
                self.bytes_fetched += len(data)

    def has_listed_below(self, folder: str) -> bool:
        return any(path.startswith(f"{folder}/") for path in self._statuses)

    def fingerprint(self) -> bytes:
        """Return a digest of everything that has been listed."""
        return sha256(repr(sorted(self._statuses.items())).encode()).digest()

    def _look_at(self, paths: list[str]) -> None:
        for path, status in zip(paths, self._sftp.statuses(paths), strict=True):
            self._listings[path] = listing = Listing([], {})
            self._note(listing, path, status)

    def _infos(self, listing: Listing) -> Iterator[FileInfo]:
        self.unreachable.update(listing.unreachable)
        for path in listing.files:
            size, _, modified = self._statuses[path]
            # SFTP tells nothing of a file's identity.
            stamp = f":{size}.{modified}"
            windowed = size > WINDOW_BYTES and self._read_in_windows(path, stamp)
            yield FileInfo(path, size, modified * 1000, stamp + WINDOWED if windowed else stamp)

    def _list(self, root: str) -> Listing:
        """List a folder level by level. Linked folders are followed, and a loop of links is walked once."""
        listing, visited = Listing([], {}), set()
        level = self._linked_folders(listing, [root])
        while level := {path: real for path, real in level.items() if real not in visited}:
            visited.update(level.values())
            below, links = {}, []
            for folder, entries in self._sftp.listings(list(level)).items():
                if isinstance(entries, OSError):
                    self._note(listing, folder, entries)
                    continue
                for name, status in entries.items():
                    path = f"{folder}/{name}"
                    if not is_text(name):
                        listing.unreachable[path.encode(errors="surrogateescape").decode(errors="replace")] = NOT_UTF8
                    elif stat.S_ISLNK(status.mode):
                        links.append(path)
                    elif stat.S_ISDIR(status.mode):
                        below[path] = f"{level[folder]}/{name}"
                    else:
                        self._note(listing, path, status)
            level = below | self._linked_folders(listing, links)
        listing.files.sort()
        return listing

    def _linked_folders(self, listing: Listing, paths: list[str]) -> dict[str, str]:
        """Return the real paths of those that lead to folders, and add the others to the listing."""
        folders = []
        for path, status in zip(paths, self._sftp.statuses(paths), strict=True):
            self._note(listing, path, status)
            if isinstance(status, Status) and stat.S_ISDIR(status.mode):
                folders.append(path)
        real_paths = zip(folders, self._sftp.real_paths(folders), strict=True)
        return {path: path if isinstance(real, OSError) else real for path, real in real_paths}

    def _note(self, listing: Listing, path: str, status: Status | OSError) -> None:
        if isinstance(status, Status):
            if stat.S_ISREG(status.mode):
                self._statuses.setdefault(path, status)
                listing.files.append(path)
        elif not isinstance(status, FileNotFoundError):
            listing.unreachable[path] = status.strerror or "It cannot be listed"


class NamedFiles(RemoteDisk):
    """This disk shows only some files of a host, so that nothing has to be listed."""

    def __init__(self, host: str, sftp: Sftp, folder: Path, paths: list[str]) -> None:
        super().__init__(host, sftp, folder, lambda path, stamp: False)
        self._paths = paths
        self._look_at(paths)

    def walk(self, folder: str) -> Iterator[FileInfo]:
        return filter(None, (self.info(path) for path in self._paths if path.startswith(f"{folder}/")))

    def names(self, folder: str) -> list[str]:
        below = f"{folder}/"
        return sorted({path[len(below) :].partition("/")[0] for path in self._paths if path.startswith(below)})

    def info(self, path: str) -> FileInfo | None:
        return super().info(path) if path in self._paths else None


def _add(copy: Fetched, offset: int, data: bytes) -> None:
    with open(copy.path, "wb", opener=lambda path, flags: os.open(path, flags & ~os.O_TRUNC, 0o600)) as file:
        if not copy.spans:
            allow_holes(file)
        file.seek(offset)
        file.write(data)
    start = copy.spans.pop()[0] if copy.spans and copy.spans[-1][1] == offset else offset
    copy.spans.append((start, offset + len(data)))
