"""What the read-side benchmarks share: seeded choices among what a store holds, and the timing of requests."""

import random
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import measure
import msgspec

from backlore.engine.store.snapshot import Snapshot, open_snapshot
from backlore.schemas.times import DAY

WARM_UP, MEASURED = 20, 100
# Of each request's runs, one in this many is the example as it stands, which covers all history.
UNFILTERED_EVERY = 4
EXAMPLES = Path(__file__).parents[1] / "samples" / "requests"
# From words that a tenth of the events have to one that none but a few has.
TEXTS = [
    "error",
    "timeout",
    "连接池",
    "ModuleNotFoundError",
    "connection pool timeout",
    "cannot find value",
    "AssertionError differs",
    "pytest failed",
    "zipimporter",
]
Response = TypeVar("Response")


class Slice(NamedTuple):
    """A session, and a window around its start."""

    key: str
    name: str
    provider: str
    project_key: str
    cwd: str
    after: int
    before: int


class Workload:
    def __init__(self, state: Path) -> None:
        self._places = measure.places(state)
        self.random = random.Random(1)
        self.pick = self.random.choice
        self._sessions = self.rows("SELECT key, native_id, provider, project_key, cwd, started_at FROM sessions")
        self._sessions = [session for session in self._sessions if None not in session]
        self._sessions.sort()

    def rows(self, sql: str) -> list[Any]:
        return self.answer(lambda snapshot: snapshot.rows(sql))

    def slice(self) -> Slice:
        *session, at = self.pick(self._sessions)
        reach = self.pick([1, 7, 30, 150]) * DAY
        return Slice(*session, at - reach, at + reach)

    def answer(self, ask: Callable[[Snapshot], Response]) -> Response:
        """As a command does it: on a new connection, and with the reply encoded."""
        with open_snapshot(self._places) as snapshot:
            response = ask(snapshot)
        msgspec.json.encode(response)
        return response

    def latencies(self, attempt: Callable[[int], object]) -> dict[str, float]:
        """`attempt` is given its number. One that has no result is not measured."""
        seconds: list[float] = []
        for number in count():
            start = time.perf_counter()
            if attempt(number):
                seconds.append(time.perf_counter() - start)
            if len(seconds) == WARM_UP + MEASURED:
                break
            if number > 10 * (WARM_UP + MEASURED):
                raise SystemExit("Too few requests had a result to measure.")
        return measure.percentiles(seconds[WARM_UP:])


def example(name: str) -> dict[str, Any]:
    return msgspec.json.decode((EXAMPLES / f"{name}.json").read_bytes())
