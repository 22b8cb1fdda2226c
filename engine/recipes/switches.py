"""Context switches: how often the project changes when all sessions' events are put in the order of time."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

from .base import SPANS, Scope, listed


class _Span(NamedTuple):
    session_key: str
    project: str | None
    times: "array[int]"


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
    for day, spans in _days(scope, starts):
        bucket = buckets[(day - starts.start) // starts.step]
        bucket.first_session = bucket.first_session or min(spans, key=lambda span: span.times[0]).session_key
        placed = [span for span in spans if span.project]
        bucket.projects.update(span.project for span in placed if span.project)
        for runs in _runs(placed):
            bucket.switches += len(runs) - (project is None or project == runs[0])
            project = runs[-1]
    return buckets


def _days(scope: Scope, starts: range) -> Iterator[tuple[int, list[_Span]]]:
    """A day's spans are in the order of their sessions' keys, which is that of events with equal times."""
    by_day = defaultdict(list)
    for day, *span in scope.snapshot.rows(f"""
        SELECT t.day, s.key, s.project_key, p.id FROM {SPANS} CROSS JOIN span_times t ON t.id = p.id
        WHERE {scope.spans} AND t.day >= {starts.start} AND t.day < {starts.stop}"""):
        by_day[day].append(span)
    for day, spans in sorted(by_day.items()):
        ids = listed(id_ for _, _, id_ in spans)
        times = dict(scope.snapshot.rows(f"SELECT id, times FROM span_times WHERE id IN ({ids})"))
        yield day, [_Span(key, project, array("I", times[id_])) for key, project, id_ in sorted(spans)]


def _runs(spans: list[_Span]) -> Iterator[list[str | None]]:
    """For each stretch of time between two ends of spans, the project of each run of its events."""
    # At each moment, the spans that begin there or have just ended.
    changes: dict[int, list[int]] = defaultdict(list)
    for n, span in enumerate(spans):
        changes[span.times[0]].append(n)
        changes[span.times[-1] + 1].append(n)
    running: set[int] = set()
    for start, end in pairwise(sorted(changes)):
        running.symmetric_difference_update(changes[start])
        pieces = []
        for n in sorted(running):
            _, project, times = spans[n]
            if piece := times[bisect_left(times, start) : bisect_left(times, end)]:
                pieces.append((project, piece))
        if len({project for project, _ in pieces}) > 1:
            yield _interleaved(pieces)
        elif pieces:
            yield [pieces[0][0]]


def _interleaved(pieces: "list[tuple[str | None, array[int]]]") -> list[str | None]:
    projects, times = [], array("I")
    for project, piece in pieces:
        projects += [project] * len(piece)
        times += piece
    # Each event's project is sorted by that event's time, without a line of Python per event.
    projects.sort(key=partial(next, iter(times)))
    return [project for project, _ in groupby(projects)]
