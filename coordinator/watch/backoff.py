"""A session that cannot be read is tried again ever more seldom, and holds up no other."""

import math
from typing import NamedTuple

from ...schemas.sources import Job
from ...schemas.sync import Failure

# A provider and a session's id.
_Key = tuple[str, str | None]
_LONGEST_SECONDS = 3600
# Once a file has changed, it may have been mended.
_LONGEST_IF_CHANGED_SECONDS = 30


def delay_after(failures: int, longest: float = _LONGEST_SECONDS) -> float:
    return min(2.0 ** min(failures, 20), longest)


class _Failing(NamedTuple):
    times: int
    at: float
    stamps: int


class Backoff:
    """For each sync: `holds_back` of every job, then `note` with the sync's failures."""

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
