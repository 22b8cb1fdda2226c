"""This module finds changes in folders whose changes the system does not report."""

import time
from collections.abc import Callable

from ...schemas.disk import LocalDisk

_PAUSE_SECONDS = 5
# A Windows drive is slow to list from WSL, so the pause grows with the scan's own time.
_SHARE_OF_TIME = 0.05


class Scan:
    """A scan lists its folders every few seconds. It keeps one number a file, so a large history costs little."""

    def __init__(self, trees: list[str], matters: Callable[[str], bool]) -> None:
        self._trees, self._matters = trees, matters
        self._seen: set[int] = set()
        self._due = 0.0
        self._list(limit=0)

    def changed(self) -> set[str] | None:
        """Return the files that were written since the last scan, or None if files came or went."""
        if time.monotonic() < self._due:
            return set()
        count = len(self._seen)
        written = self._list(limit=count)
        return written if len(self._seen) == count else None

    def _list(self, limit: int) -> set[str]:
        """Note every file's state, and return up to `limit` of the files whose state is new."""
        started, seen, written = time.monotonic(), set[int](), set[str]()
        for tree in self._trees:
            for info in LocalDisk().walk(tree):
                if self._matters(info.path):
                    seen.add(state := hash((info.path, info.stamp)))
                    if state not in self._seen and len(written) < limit:
                        written.add(info.path)
        now = time.monotonic()
        self._seen, self._due = seen, now + max(_PAUSE_SECONDS, (now - started) / _SHARE_OF_TIME)
        return written
