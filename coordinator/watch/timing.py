"""This module times the watcher's periodic tasks and retries. Its own loop runs them, with no huey consumer."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from huey import MemoryHuey, crontab

from ...schemas.sources import Job
from ...schemas.sync import Failure

# Every task is due at least once in this long, so a longer sleep holds nothing more.
_CATCH_UP_MINUTES = 60
# A provider and a session's id.
_Key = tuple[str, str | None]
_LONGEST_SECONDS = 3600
# Once a file has changed, it may have been mended.
_LONGEST_IF_CHANGED_SECONDS = 30


class Schedule:
    def __init__(self, now: float) -> None:
        self._huey = MemoryHuey("backlore-watch", results=False)
        self._minute = int(now // 60)

    def every(self, minutes: int, task: Callable[[], None]) -> None:
        self._huey.periodic_task(crontab(minute=f"*/{minutes}"), name=task.__name__)(task)

    def run_due(self, now: float) -> None:
        """Run each due or missed task once. `now` is the wall clock, which goes on while the machine sleeps."""
        last, self._minute = self._minute, int(now // 60)
        passed = range(max(last, self._minute - _CATCH_UP_MINUTES) + 1, self._minute + 1)
        due = [task for minute in passed for task in self._huey.read_periodic(datetime.fromtimestamp(minute * 60, UTC))]
        for task in {task.name: task for task in due}.values():
            task.execute()


def delay_after(failures: int, longest: float = _LONGEST_SECONDS) -> float:
    return min(2.0 ** min(failures, 20), longest)


class _Failing(NamedTuple):
    times: int
    at: float
    stamps: int


class Backoff:
    """A backoff delays failing sessions. Each sync asks `holds_back` of every job, then gives `note` its failures."""

    def __init__(self) -> None:
        self._failing: dict[_Key, _Failing] = {}
        self._tried: dict[_Key, int] = {}
        self._held_until: dict[_Key, float] = {}
        self.next_try = math.inf

    def holds_back(self, job: Job, now: float) -> bool:
        key, stamps = (job.provider, job.native_id), hash(tuple(source.stamp for source in job.sources))
        if failing := self._failing.get(key):
            longest = _LONGEST_SECONDS if stamps == failing.stamps else _LONGEST_IF_CHANGED_SECONDS
            if (due := failing.at + delay_after(failing.times, longest)) > now:
                self._held_until[key] = due
                return True
        self._tried[key] = stamps
        return False

    def note(self, failures: list[Failure], now: float) -> None:
        earlier, due = self._failing, list(self._held_until.values())
        self._failing = {key: earlier[key] for key in self._held_until if key not in self._tried}
        for failure in failures:
            if (key := (failure.provider, failure.session_id)) in self._tried:
                count = earlier[key].times + 1 if key in earlier else 1
                self._failing[key] = _Failing(count, now, self._tried[key])
                due.append(now + delay_after(count))
        self._tried, self._held_until, self.next_try = {}, {}, min(due, default=math.inf)
