"""The watcher's periodic tasks, on huey's schedule. The watcher's own loop runs them; there is no consumer."""

from collections.abc import Callable
from datetime import UTC, datetime

from huey import MemoryHuey, crontab

# Every task is due at least once in this long, so a longer sleep holds nothing more.
_CATCH_UP_MINUTES = 60


class Schedule:
    def __init__(self, now: float) -> None:
        self._huey = MemoryHuey("backlore-watch", results=False)
        self._minute = int(now // 60)

    def every(self, minutes: int, task: Callable[[], None]) -> None:
        self._huey.periodic_task(crontab(minute=f"*/{minutes}"), name=task.__name__)(task)

    def run_due(self, now: float) -> None:
        """`now` is the wall clock, which goes on while the machine sleeps. What was missed runs once."""
        last, self._minute = self._minute, int(now // 60)
        passed = range(max(last, self._minute - _CATCH_UP_MINUTES) + 1, self._minute + 1)
        due = [task for minute in passed for task in self._huey.read_periodic(datetime.fromtimestamp(minute * 60, UTC))]
        for task in {task.name: task for task in due}.values():
            task.execute()
