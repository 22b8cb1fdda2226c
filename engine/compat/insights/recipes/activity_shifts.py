"""`activity-shifts@1` counts sessions, turns, projects and tokens per UTC day or week, beside an earlier window's."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, pairwise
from operator import itemgetter, ne
from typing import Any

from msgspec import structs

from .....schemas import times
from .....schemas.errors import RequestInvalid, UsageError
from .....schemas.evidence import SessionTarget
from .....schemas.facts import POSITION_BITS
from .....schemas.recipes import ActivityChanges, ActivityShift, Change, ClosureChanges, OutcomeChanges, PerTokenNumber
from .....schemas.report_requests import TurnFilters
from .....schemas.text import Table
from ....query.registry import QUIESCENCE_SECONDS
from ....store.rollups import time_of
from ..reports.activity import FIRST_MONDAY, activity_buckets, bucket_starts
from ..reports.turns import DedupeGroups
from .base import Answer, Asked, Recipe, RecipeScope, derived
from .tables import Names, number
from .token_hotspots import TokenSums, sums_by

# A project, and the times of some of its events.
_Piece = tuple[str, Sequence[int]]


def _run(scope: RecipeScope) -> Answer:
    request = scope.request
    if not request.filters.bucket:
        raise RequestInvalid("The recipe activity-shifts@1 needs `filters.bucket`: day or week.")
    starts = bucket_starts(scope.after, scope.before, request.filters.bucket)
    compared = request.comparison_window and request.comparison_window.bounds
    earlier = compared and bucket_starts(compared[0], compared[1], request.filters.bucket)
    if earlier and len(earlier) != len(starts):
        raise RequestInvalid(f"`comparisonWindow` has {len(earlier)} buckets, and `window` has {len(starts)}.")
    groups = DedupeGroups(scope.snapshot)
    items = _buckets(scope, starts[: request.limit], groups)
    if earlier:
        for item, baseline in zip(items, _buckets(scope, earlier[: request.limit], groups), strict=True):
            item.comparison = _changes(baseline, item)
    return Answer(items, len(starts), scope.tally())


def _buckets(scope: RecipeScope, starts: range, groups: DedupeGroups) -> list[ActivityShift]:
    snapshot, scope = scope.snapshot, scope.between(starts.start, starts.stop)
    # A span lies within one day, so any time of a rollup's row places all that it counts.
    bucket = f"({time_of('b')} - {starts.start}) / {starts.step}"
    tokens = {n: sums for (n,), _, sums in sums_by(scope, [bucket])}
    by_turn = activity_buckets(snapshot, starts, TurnFilters(), groups, scope.sessions)
    items = []
    for n, (turns, movement) in enumerate(zip(by_turn, movements(scope, starts), strict=True)):
        sums, first = tokens.get(n, TokenSums()), movement.first_session
        revision = snapshot.value("SELECT revision FROM sessions WHERE key = ?", (first,))
        items.append(
            ActivityShift(
                bucket_start=turns.bucket_start,
                bucket_end=turns.bucket_end,
                time_zone="UTC",
                closure_evaluated_at=times.utc_text(snapshot.clock),
                quiescence_seconds=QUIESCENCE_SECONDS,
                distinct_session_count=turns.distinct_session_count,
                distinct_turn_count=turns.distinct_turn_count,
                distinct_project_count=str(len(movement.projects)),
                observed_context_switch_count=str(movement.switches),
                recorded_tool_invocation_count=turns.recorded_tool_invocation_count,
                recorded_skill_invocation_count=turns.recorded_skill_invocation_count,
                recorded_token_event_count=str(sums.events),
                recorded_token_totals=sums.totals,
                token_metric_coverage=sums.coverage,
                current_closure_counts=turns.current_closure_counts,
                turn_outcome_counts=turns.turn_result_evidence_counts,
                dedupe_support=turns.support,
                comparison=None,
                evidence=SessionTarget(first, revision) if first else None,
            )
        )
    return items


def _changes(baseline: ActivityShift, current: ActivityShift) -> ActivityChanges:
    nested = {
        "recorded_token_totals": PerTokenNumber,
        "current_closure_counts": ClosureChanges,
        "turn_outcome_counts": OutcomeChanges,
    }
    changes: dict[str, Any] = {}
    for name in ActivityChanges.__struct_fields__[1:]:
        pair = getattr(baseline, name), getattr(current, name)
        changes[name] = nested[name](*map(_change, *map(structs.astuple, pair))) if name in nested else _change(*pair)
    return ActivityChanges(baseline.bucket_start, **changes)


def _change(baseline: str | None, current: str | None) -> Change:
    if baseline is None or current is None:
        return Change(None, None, None)
    return Change(baseline, current, str(int(current) - int(baseline)))


def _ask(asked: Asked, request: dict[str, Any]) -> None:
    """Widen the window to whole buckets and keep the newest that fit. An open end is today."""
    bucket = (asked.by or "week").strip().lower()
    if bucket not in ("day", "week"):
        raise UsageError(f"--by of activity-shifts takes day or week, not {asked.by!r}.")
    length = times.DAY * (1 if bucket == "day" else 7)
    before = asked.until - 1 + length - (asked.until - 1 - FIRST_MONDAY) % length
    after = max(asked.since - (asked.since - FIRST_MONDAY) % length, before - request["limit"] * length)
    request["window"] = {"after": times.utc_text(after), "before": times.utc_text(before)}
    request["filters"]["bucket"] = bucket


def _table(names: Names, items: list[ActivityShift]) -> Table:
    rows = []
    for item in items:
        counts = (
            item.distinct_session_count,
            item.distinct_turn_count,
            item.recorded_tool_invocation_count,
            item.distinct_project_count,
            item.observed_context_switch_count,
            item.recorded_token_totals.output,
        )
        rows.append((item.bucket_start[:10], *map(number, counts)))
    return Table(
        ("from (UTC)", "sessions", "turns", "calls", "projects", "switches", "output tokens"),
        rows,
        "A switch is a change of project from one event to the next, so sessions that run side by side make many.",
    )


RECIPE = Recipe(
    name="activity-shifts@1",
    question="How did activity change from day to day, or from week to week?",
    item=ActivityShift,
    run=_run,
    table=_table,
    filters=("bucket", "comparisonWindow"),
    provenance=(derived("observedContextSwitchCount", "activity-shifts@1"),),
    asks=("by",),
    ask=_ask,
    example="--by day --since 2w",
)


@dataclass(slots=True)
class Movement:
    """A movement is what one bucket's events show."""

    switches: int = 0
    projects: set[str] = field(default_factory=set)
    # The key of the first event's session.
    first_session: str | None = None


def movements(scope: RecipeScope, starts: range) -> list[Movement]:
    """Return a movement for each bucket. Buckets are whole UTC days, and a span lies within one day."""
    buckets, project = [Movement() for _ in starts], None
    rows = scope.snapshot.db.execute(f"""
        SELECT t.day, s.key, s.project_key, t.times
        FROM span_times t CROSS JOIN sessions s ON s.id = t.id >> {POSITION_BITS}
        WHERE t.day >= {starts.start} AND t.day < {starts.stop} AND {scope.sessions} ORDER BY t.day""")
    for day, of_day in groupby(rows, itemgetter(0)):
        # Events with equal times are in the order of their sessions' keys.
        by_key = sorted(of_day, key=itemgetter(1))
        spans = [(key, project_key, memoryview(moments).cast("I")) for _, key, project_key, moments in by_key]
        bucket = buckets[(day - starts.start) // starts.step]
        bucket.first_session = bucket.first_session or min((moments[0], key) for key, _, moments in spans)[1]
        pieces: list[_Piece] = [(project_key, moments) for _, project_key, moments in spans if project_key]
        bucket.projects.update(map(itemgetter(0), pieces))
        for first, switches, last in _intervals(pieces):
            bucket.switches += switches + (project is not None and project != first)
            project = last
    return buckets


def _intervals(spans: list[_Piece]) -> Iterator[tuple[str, int, str]]:
    """Yield for the time between each two ends of spans its first project, its switches and its last project."""
    # At each moment, the spans that begin there or have just ended.
    changes: dict[int, list[int]] = defaultdict(list)
    for n, (_, moments) in enumerate(spans):
        changes[moments[0]].append(n)
        changes[moments[-1] + 1].append(n)
    running: set[int] = set()
    for start, end in pairwise(sorted(changes)):
        running.symmetric_difference_update(changes[start])
        pieces = []
        for n in sorted(running):
            project, moments = spans[n]
            if piece := moments[bisect_left(moments, start) : bisect_left(moments, end)]:
                pieces.append((project, piece))
        if len(pieces) > 1 and len({project for project, _ in pieces}) > 1:
            yield _interleaved(pieces)
        elif pieces:
            yield pieces[0][0], 0, pieces[0][0]


def _interleaved(pieces: list[_Piece]) -> tuple[str, int, str]:
    """Return the first project, the switches and the last project of events that run side by side.

    A year holds millions of them, so no line of Python runs once for each.
    """
    projects = list(dict.fromkeys(project for project, _ in pieces))
    order: list[int] = []
    for project, moments in pieces:
        order += [projects.index(project)] * len(moments)
    # Sorts each event's project by that event's time.
    order.sort(key=partial(next, chain.from_iterable(moments for _, moments in pieces)))
    if len(projects) == 2:
        spelled = bytes(order)
        switches = spelled.count(b"\0\1") + spelled.count(b"\1\0")
    else:
        switches = sum(map(ne, order, order[1:]))
    return projects[order[0]], switches, projects[order[-1]]
