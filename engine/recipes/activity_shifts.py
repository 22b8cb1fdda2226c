"""`activity-shifts@1`: sessions, turns, projects and tokens per UTC day or week, beside an earlier window's."""

from typing import Any

from msgspec import structs

from ...schemas import times
from ...schemas.errors import RequestInvalid, UsageError
from ...schemas.evidence import SessionTarget
from ...schemas.recipe_items import (
    ActivityChanges,
    ActivityShift,
    Change,
    ClosureChanges,
    OutcomeChanges,
    PerTokenNumber,
)
from ...schemas.report_requests import TurnFilters
from ..query.registry import QUIESCENCE_SECONDS
from ..reports.activity import activity_buckets, bucket_starts
from ..reports.support import DedupeGroups
from ..store.turn_tools import time_of
from .base import Answer, Asked, Recipe, Scope, derived
from .switches import movements
from .tables import Names, Table, number
from .tokens import TokenSums, sums_by

_MONDAY = 4 * times.DAY


def _run(scope: Scope) -> Answer:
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


def _buckets(scope: Scope, starts: range, groups: DedupeGroups) -> list[ActivityShift]:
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
    """Widens the window to whole buckets and keeps the newest that fit. An open end is today."""
    bucket = (asked.by or "week").strip().lower()
    if bucket not in ("day", "week"):
        raise UsageError(f"--by of activity-shifts takes day or week, not {asked.by!r}.")
    length = times.DAY * (1 if bucket == "day" else 7)
    before = asked.until - 1 + length - (asked.until - 1 - _MONDAY) % length
    after = max(asked.since - (asked.since - _MONDAY) % length, before - request["limit"] * length)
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
