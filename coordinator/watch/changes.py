"""This module waits for a source to change.

Folders of logs are watched through the system. Single files, and folders that do not exist yet, are polled: watching
what lies above them would take in a whole home, or an agent's caches and worktrees. Folders that the system cannot
watch are scanned.
"""

import heapq
import os
import re
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any

import watchfiles
from watchfiles._rust_notify import WatchfilesRustInternalError

from ...schemas import system
from ...schemas.disk import FileInfo, LocalDisk
from ...schemas.places import Places
from ...schemas.sources import LOCAL
from ...schemas.system import host_drives, is_wsl
from .scan import Scan

# Stands among the changed paths if it is not known which they are.
ANYTHING = ""
_TICK_MS = 500
# Changes are gathered until none has come for one step, and for no longer than the debounce.
_STEP_MS, _DEBOUNCE_MS = 60, 300
_POLLED_PER_TICK = 64
_FALLBACK_POLL_MS = 5000
# watchfiles has no class for running out of inotify's instances or, later on, of its watches.
_RAN_OUT = re.compile("Error creating|watch limit")
_NO_LOG = re.compile(r"\.(?:lock|tmp|swp)$|/\.DS_Store$|/memory(?:/[^/]+\.md)?$")
# The system reports no write through a link or from another machine, and macOS none until the file is closed.
# So the logs that were written last are polled as well.
_RECENT_FILES = 16


def mark_of(path: str) -> str | None:
    """Return a value that changes when a file's content or a folder's entries do."""
    if info := LocalDisk().info(path):
        return info.stamp
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_dev}.{status.st_ino}:{status.st_ctime_ns}.{status.st_mtime_ns}"


class Survey:
    """A survey reads the local disk, and notes which paths were asked for."""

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
        """Return the folders in which a change at any depth matters, each with its identity."""
        return {folder: mark.partition(":")[0] for folder, mark in self._walked.items() if mark}

    def marks(self) -> dict[str, str | None]:
        """Return the marks of single files and folders from before they were read. Many do not exist yet."""
        trees = tuple(f"{folder}/" for folder in self._walked)
        outside = {path: mark for path, mark in self._asked.items() if not path.startswith(trees)}
        return self._walked | outside | {path: stamp for _, path, stamp in self._recent}


class Changes:
    """This class reports changes to the paths that the last sync looked at."""

    def __init__(self, places: Places, say: Callable[[str], None]) -> None:
        self._say = say
        # Told by name, since sources may lie in these folders too, as the inbox does.
        self._own = re.compile(
            rf"{re.escape(system.slashed(places.state))}(?:$|/(?:staging|set-aside|discovery|archive\.db|index-|current|last-sync|progress))"
            rf"|{re.escape(system.slashed(places.hub))}/(?:index\.json|sync\.log|remote(?:$|/))"
        )
        self._trees: dict[str, str] = {}
        self._marks: deque[tuple[str, str | None]] = deque()
        self._events: Generator[set[Any], None, None] | None = None
        self._scan: Scan | None = None
        self._is_refused = False
        # The trees with a folder that may not be read. The system leaves the rest of such a tree without watches.
        self._denied: set[str] = set()

    def follow(self, survey: Survey) -> None:
        """Watch the paths of this survey from now on."""
        self._marks = deque(mark for mark in survey.marks().items() if self._matters(mark[0]))
        if (trees := survey.trees()) != self._trees:
            self._trees = trees
            self.close()

    def close(self) -> None:
        """Drop the watches. The next `wait` sets them anew."""
        if self._events:
            self._events.close()
        self._events = self._scan = None

    def wait(self) -> set[str]:
        """Return the paths that may have changed, or `ANYTHING` among them. Return within half a second."""
        # What was written before the watches were set is known to no one.
        is_new = self._scan is None
        self._scan = scan = self._scan or self._start()
        try:
            events = {(change, system.slashed(path)) for change, path in self._reported()}
        except PermissionError:
            self.close()
            for tree in filter(_is_denied, self._trees.keys() - self._denied):
                self._say(f"A folder in {tree} may not be read, so that tree is polled.")
                self._denied.add(tree)
            return {ANYTHING}
        except (OSError, WatchfilesRustInternalError) as error:
            # Otherwise a folder went meanwhile, or a name is not UTF-8. A sync finds out which.
            if _RAN_OUT.search(str(error)) or not isinstance(error, FileNotFoundError | WatchfilesRustInternalError):
                self._say(_refusal(error))
                self._is_refused = True
            self.close()
            return {ANYTHING}
        if any(change == watchfiles.Change.deleted and path in self._trees for change, path in events):
            # A folder made again in its place may have the same inode, but has no watch.
            self.close()
        if is_new or (scanned := scan.changed()) is None:
            return {ANYTHING}
        return scanned | {path for _, path in events if self._matters(path)} or self._poll()

    def _start(self) -> Scan:
        """Watch the folders that the system can watch, and return a scan of the others."""
        # In WSL a watch on a Windows drive is accepted, but never reports what Windows writes.
        drives = host_drives()
        scanned = [
            tree
            for tree in self._trees
            if self._is_refused or tree in self._denied or any(map(Path(tree).resolve().is_relative_to, drives))
        ]
        if watched := [tree for tree in self._trees if tree not in scanned]:
            self._events = _watch(watched, _STEP_MS, _TICK_MS)
        return Scan(scanned, self._matters)

    def _reported(self) -> set[Any]:
        if not self._events:
            time.sleep(_TICK_MS / 1000)
            return set()
        events = next(self._events)
        added = (path for change, path in events if change == watchfiles.Change.added)
        if folder := next(filter(os.path.isdir, added), None):
            # A new folder may be left without a watch in silence. Asking for one more raises if none are left.
            with suppress(FileNotFoundError):
                _try_watching(folder)
        return events

    def _poll(self) -> set[str]:
        for _ in range(min(len(self._marks), _POLLED_PER_TICK)):
            path, before = self._marks.popleft()
            self._marks.append((path, mark := mark_of(path)))
            if mark != before:
                return {path}
        return set()

    def _matters(self, path: str) -> bool:
        return not (_NO_LOG.search(path) or self._own.match(path))


def _watch(folders: list[str], step_ms: int, timeout_ms: int) -> Generator[set[Any], None, None]:
    return watchfiles.watch(
        *folders,
        watch_filter=None,
        step=step_ms,
        debounce=_DEBOUNCE_MS,
        rust_timeout=timeout_ms,
        yield_on_timeout=True,
        # Left to itself, watchfiles polls WSL's own disk too.
        force_polling=False if is_wsl() else None,
        poll_delay_ms=_FALLBACK_POLL_MS,
        # True would hide every error in setting a watch, also that none are left.
        ignore_permission_denied=False,
    )


def _try_watching(folder: str) -> None:
    with closing(_watch([folder], 1, 1)) as probe:
        next(probe)


def _is_denied(tree: str) -> bool:
    try:
        _try_watching(tree)
    except (OSError, WatchfilesRustInternalError) as error:
        return isinstance(error, PermissionError)
    return False


def _refusal(error: Exception) -> str:
    cause, next_step = str(error).partition(" (Error {")[0], ""
    if "watch limit" in cause:
        cause, next_step = "it has no watches left", " Raise fs.inotify.max_user_watches, and start the watcher again."
    return f"The system does not report changes ({cause}), so the folders are polled.{next_step}"
