"""`insights activity`: turns and their uses per UTC day or week, placed by the turn's time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...schemas.errors import RequestInvalid
from ...schemas.facts import POSITION_BITS, Lifecycle, Scope
from ...schemas.report_requests import ActivityRequest, TurnFilters
from ...schemas.reports import ActivityBucket, ActivityResponse, ClosureCounts, OutcomeCounts
from ...schemas.times import DAY, utc_text
from ..query.registry import QUIESCENCE_SECONDS
from ..store.snapshot import Snapshot
from .support import DedupeGroups
from .turns import CLOSURE, OWN_USE, SESSION_OF_TURN, TURNS_BY_SPAN, TurnSet, turn_coverage

_MOST_BUCKETS = 366
_FIRST_MONDAY = 4 * DAY
# One subquery counts both kinds of use: tools in the low bits, skills above them.
_KIND_BITS = 32


@dataclass(slots=True)
class _Sums:
    sessions: set[int] = field(default_factory=set)
    turns: int = 0
    # Of each run's last turn, by closure.
    closures: list[int] = field(default_factory=lambda: [0, 0, 0])
    completed: int = 0
    abandoned: int = 0
    uses: int = 0


def run_activity(snapshot: Snapshot, request: ActivityRequest) -> ActivityResponse:
    starts = bucket_starts(*request.window.bounds, request.bucket)
    return ActivityResponse(
        format="threadshare-insights-activity@v1",
        snapshot=snapshot.identity,
        source_freshness="not-evaluated",
        bucket=request.bucket,
        time_zone="UTC",
        window=request.window,
        closure_evaluated_at=utc_text(snapshot.clock),
        quiescence_seconds=QUIESCENCE_SECONDS,
        buckets=activity_buckets(snapshot, starts, request.filters, DedupeGroups(snapshot)),
        coverage=turn_coverage(snapshot),
    )


def bucket_starts(after: int, before: int, bucket: str) -> range:
    """Its step is the length of a bucket. Bounds that cut through one are refused, never rounded."""
    length, edge = (DAY, "UTC midnight") if bucket == "day" else (7 * DAY, "Monday, at UTC midnight")
    if (after - _FIRST_MONDAY) % length or (before - _FIRST_MONDAY) % length:
        raise RequestInvalid(f"With the bucket `{bucket}`, both bounds of a window must lie on a {edge}.")
    starts = range(after, before, length)
    if not 1 <= len(starts) <= _MOST_BUCKETS:
        raise RequestInvalid(f"A window spans 1 to {_MOST_BUCKETS} buckets, not {len(starts):,}.")
    return starts


def activity_buckets(
    snapshot: Snapshot, starts: range, filters: TurnFilters, groups: DedupeGroups, sessions: str = "1"
) -> list[ActivityBucket]:
    """One for each of `starts`, empty ones included. `sessions` is a further condition on `s`."""
    buckets = [_Sums() for _ in starts]
    counted = TurnSet(snapshot, filters, starts.start, starts.stop)
    counted.of_session.append(sessions)
    for session, bucket, turns, last_closure, ended, abandoned, uses in _runs(snapshot, counted, starts.step):
        sums = buckets[bucket]
        sums.sessions.add(session)
        sums.turns += turns
        sums.closures[last_closure] += 1
        sums.completed += ended - abandoned
        sums.abandoned += abandoned
        sums.uses += uses
    return [_bucket(start, starts.step, sums, groups) for start, sums in zip(starts, buckets, strict=True)]


def _bucket(start: int, length: int, sums: _Sums, groups: DedupeGroups) -> ActivityBucket:
    skills, tools = divmod(sums.uses, 1 << _KIND_BITS)
    _, quiescent, still_open = sums.closures
    closures = (sums.turns - quiescent - still_open, quiescent, still_open)
    outcomes = (sums.completed, sums.abandoned, sums.turns - sums.completed - sums.abandoned)
    return ActivityBucket(
        bucket_start=utc_text(start),
        bucket_end=utc_text(start + length),
        distinct_session_count=str(len(sums.sessions)),
        distinct_turn_count=str(sums.turns),
        current_closure_counts=ClosureCounts(*map(str, closures)),
        turn_result_evidence_counts=OutcomeCounts(*map(str, outcomes)),
        recorded_tool_invocation_count=str(tools),
        recorded_skill_invocation_count=str(skills),
        support=groups.support(sums.sessions),
    )


def _uses_between(first: str, last: str) -> str:
    return f"""(SELECT ifnull(sum(1 << {_KIND_BITS} * u.kind), 0) FROM uses u
                WHERE u.id BETWEEN {first} AND {last} AND {OWN_USE})"""


def _runs(snapshot: Snapshot, turns: TurnSet, length: int) -> Iterator[Any]:
    """Sums over runs of turns that all count and share a bucket: as a rule a whole span's, else single turns.

    A span's uses come from its rollup, less those of a turn that began earlier, plus those that its last turn makes
    in later spans. Only a session's last turn can be unsealed, so a run gives the closure of its last.
    """
    counts = " AND ".join(turns.of_turn)
    rolled = f"""(SELECT ifnull(sum(c.n << {_KIND_BITS} * c.kind), 0) FROM use_counts c
                  WHERE c.id BETWEEN span AND span_end AND +c.scope = {Scope.MAIN})"""
    spans = f"""
        SELECT span, span_end, turns = counted AND first_at >= :after
                   AND (first_at - :after) / :length = (last_at - :after) / :length,
               s.id, (first_at - :after) / :length, turns, {CLOSURE}, ended, abandoned,
               {rolled} - {_uses_between("span", "first_turn - 1")} + {_uses_between("span_end + 1", "t.last_id")}
        FROM (
            SELECT p.id AS span, p.last_id AS span_end, count(*) AS turns, sum({counts}) AS counted,
                   p.first_at, p.last_at, min(t.id) AS first_turn, max(t.id) AS last_turn, count(t.terminal) AS ended,
                   count(*) FILTER (WHERE t.terminal = {Lifecycle.ABORTED}) AS abandoned
            FROM {TURNS_BY_SPAN} WHERE {" AND ".join([*turns.of_span, *turns.of_session])} GROUP BY p.id
        ) CROSS JOIN turns t ON t.id = last_turn CROSS JOIN {SESSION_OF_TURN} WHERE counted"""
    single = f"""
        SELECT t.id >> {POSITION_BITS}, (t.at - :after) / :length, 1, {CLOSURE}, t.terminal IS NOT NULL,
               t.terminal IS {Lifecycle.ABORTED}, {_uses_between("t.id", "t.last_id")}
        FROM turns t CROSS JOIN {SESSION_OF_TURN} WHERE t.id BETWEEN :span AND :span_end AND {counts}"""
    bindings = turns.bindings | {"length": length}
    for span, span_end, uniform, *sums in snapshot.db.execute(spans, bindings):
        if uniform:
            yield sums
        else:
            yield from snapshot.db.execute(single, bindings | {"span": span, "span_end": span_end})
