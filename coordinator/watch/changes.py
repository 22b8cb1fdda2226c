"""Waits for a source to change.

Folders of logs are watched through the system. Single files, and folders that do not exist yet, are polled: watching
what lies above them would take in a whole home, or an agent's caches and worktrees.
"""

import re
from collections import deque
from collections.abc import Callable, Generator
from typing import Any

import watchfiles
from watchfiles._rust_notify import WatchfilesRustInternalError

from ...schemas.places import Places
from .survey import Survey, mark_of

# Stands among the changed paths if it is not known which they are.
ANYTHING = ""
_TICK_MS = 500
# Changes are gathered until none has come for one step, and for no longer than the debounce.
_STEP_MS, _DEBOUNCE_MS = 60, 300
_POLLED_PER_TICK = 64
_FALLBACK_POLL_MS = 5000
_NO_LOG = re.compile(r"\.(?:lock|tmp|swp)$|/\.DS_Store$|/memory(?:/[^/]+\.md)?$")


class Changes:
    def __init__(self, places: Places, say: Callable[[str], None]) -> None:
        self._say = say
        # Told by name, since sources may lie in these folders too, as the inbox does.
        self._own = re.compile(
            rf"{re.escape(str(places.state))}(?:$|/(?:staging|set-aside|discovery|archive\.db|index-|current|last-sync|progress))"
            rf"|{re.escape(str(places.hub))}/(?:index\.json|sync\.log|remote(?:$|/))"
        )
        self._trees: dict[str, str] = {}
        self._marks: deque[tuple[str, str | None]] = deque()
        self._events: Generator[set[Any], None, None] | None = None
        self._polling: bool | None = None

    def follow(self, survey: Survey) -> None:
        self._marks = deque(mark for mark in survey.marks().items() if self._matters(mark[0]))
        if (trees := survey.trees()) != self._trees:
            self._trees = trees
            self.close()

    def close(self) -> None:
        """The next `wait` sets the watches anew."""
        if self._events:
            self._events.close()
        self._events = None

    def wait(self) -> set[str]:
        """Returns the paths that may have changed, or `ANYTHING` among them. Returns within half a second."""
        # What was written before the watches were set is known to no one.
        is_new = self._events is None
        self._events = self._events or self._watch()
        try:
            events = next(self._events)
        except (FileNotFoundError, WatchfilesRustInternalError):
            # A folder went meanwhile, or a name is not UTF-8. A sync finds out which.
            self.close()
            return {ANYTHING}
        except OSError as error:
            if self._polling:
                raise
            self._say(f"The system does not report changes ({error}), so the folders are polled.")
            self._polling = True
            self.close()
            return {ANYTHING}
        if any(change == watchfiles.Change.deleted and path in self._trees for change, path in events):
            # A folder made again in its place may have the same inode, but has no watch.
            self.close()
        return {ANYTHING} if is_new else {path for _, path in events if self._matters(path)} or self._poll()

    def _watch(self) -> Generator[set[Any], None, None]:
        return watchfiles.watch(
            *self._trees,
            watch_filter=None,
            step=_STEP_MS,
            debounce=_DEBOUNCE_MS,
            rust_timeout=_TICK_MS,
            yield_on_timeout=True,
            force_polling=self._polling,
            poll_delay_ms=_FALLBACK_POLL_MS,
            ignore_permission_denied=True,
        )

    def _poll(self) -> set[str]:
        for _ in range(min(len(self._marks), _POLLED_PER_TICK)):
            path, before = self._marks.popleft()
            self._marks.append((path, mark := mark_of(path)))
            if mark != before:
                return {path}
        return set()

    def _matters(self, path: str) -> bool:
        return not (_NO_LOG.search(path) or self._own.match(path))
