"""Context switches: how often the project changes when all sessions' events are put in the order of time."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, pairwise
from operator import itemgetter, ne

from ...schemas.facts import POSITION_BITS
from .base import Scope

# A project, and the times of some of its events.
_Piece = tuple[str, Sequence[int]]


@dataclass(slots=True)
class Movement:
    """What one bucket's events show."""

    switches: int = 0
    projects: set[str] = field(default_factory=set)
    # The key of the first event's session.
    first_session: str | None = None


def movements(scope: Scope, starts: range) -> list[Movement]:
    """One for each bucket. Buckets are whole UTC days, and a span lies within one day."""
    buckets, project = [Movement() for _ in starts], None
    rows = scope.snapshot.db.execute(f"""
        SELECT t.day, s.key, s.project_key, t.times
        FROM span_times t CROSS JOIN sessions s ON s.id = t.id >> {POSITION_BITS}
        WHERE t.day >= {starts.start} AND t.day < {starts.stop} AND {scope.sessions} ORDER BY t.day""")
    for day, of_day in groupby(rows, itemgetter(0)):
        # Events with equal times are in the order of their sessions' keys.
        spans = [(key, own, memoryview(times).cast("I")) for _, key, own, times in sorted(of_day, key=itemgetter(1))]
        bucket = buckets[(day - starts.start) // starts.step]
        bucket.first_session = bucket.first_session or min((times[0], key) for key, _, times in spans)[1]
        pieces: list[_Piece] = [(own, times) for _, own, times in spans if own]
        bucket.projects.update(map(itemgetter(0), pieces))
        for first, switches, last in _stretches(pieces):
            bucket.switches += switches + (project is not None and project != first)
            project = last
    return buckets


def _stretches(spans: list[_Piece]) -> Iterator[tuple[str, int, str]]:
    """For the time between each two ends of spans: its first project, the switches in it, and its last project."""
    # At each moment, the spans that begin there or have just ended.
    changes: dict[int, list[int]] = defaultdict(list)
    for n, (_, times) in enumerate(spans):
        changes[times[0]].append(n)
        changes[times[-1] + 1].append(n)
    running: set[int] = set()
    for start, end in pairwise(sorted(changes)):
        running.symmetric_difference_update(changes[start])
        pieces = []
        for n in sorted(running):
            project, times = spans[n]
            if piece := times[bisect_left(times, start) : bisect_left(times, end)]:
                pieces.append((project, piece))
        if len(pieces) > 1 and len({project for project, _ in pieces}) > 1:
            yield _interleaved(pieces)
        elif pieces:
            yield pieces[0][0], 0, pieces[0][0]


def _interleaved(pieces: list[_Piece]) -> tuple[str, int, str]:
    """A year holds millions of such events, so no line of Python runs once for each."""
    projects = list(dict.fromkeys(project for project, _ in pieces))
    order: list[int] = []
    for project, times in pieces:
        order += [projects.index(project)] * len(times)
    # Sorts each event's project by that event's time.
    order.sort(key=partial(next, chain.from_iterable(times for _, times in pieces)))
    if len(projects) == 2:
        spelled = bytes(order)
        switches = spelled.count(b"\0\1") + spelled.count(b"\1\0")
    else:
        switches = sum(map(ne, order, order[1:]))
    return projects[order[0]], switches, projects[order[-1]]
