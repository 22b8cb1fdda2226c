"""`insights activity` counts turns and their uses per UTC day or week, placed by the turn's time."""

from dataclasses import dataclass, field

from .....schemas.errors import RequestInvalid
from .....schemas.report_requests import ActivityRequest, TurnFilters
from .....schemas.reports import ActivityBucket, ActivityResponse, ClosureCounts, OutcomeCounts
from .....schemas.times import DAY, utc_text
from ....query.registry import QUIESCENCE_SECONDS
from ....store.snapshot import Snapshot
from .turns import CLOSURE, OUTCOME, SESSION_OF_TURN, DedupeGroups, TurnSet, turn_coverage

_MOST_BUCKETS = 366
FIRST_MONDAY = 4 * DAY


@dataclass(slots=True)
class _Sums:
    sessions: set[int] = field(default_factory=set)
    # Turns, by the codes of CLOSURES and OUTCOMES.
    closures: list[int] = field(default_factory=lambda: [0, 0, 0])
    outcomes: list[int] = field(default_factory=lambda: [0, 0, 0])
    tools: int = 0
    skills: int = 0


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
    """Return the buckets' starts, a bucket's length apart. Bounds that cut through one are refused, never rounded."""
    length, edge = (DAY, "UTC midnight") if bucket == "day" else (7 * DAY, "Monday, at UTC midnight")
    if (after - FIRST_MONDAY) % length or (before - FIRST_MONDAY) % length:
        raise RequestInvalid(f"With the bucket `{bucket}`, both bounds of a window must lie on a {edge}.")
    starts = range(after, before, length)
    if not 1 <= len(starts) <= _MOST_BUCKETS:
        raise RequestInvalid(f"A window spans 1 to {_MOST_BUCKETS} buckets, not {len(starts):,}.")
    return starts


def activity_buckets(
    snapshot: Snapshot, starts: range, filters: TurnFilters, groups: DedupeGroups, sessions: str = "1"
) -> list[ActivityBucket]:
    """Return a bucket for each of `starts`, empty ones included. `sessions` is a further condition on `s`."""
    buckets, turns = [_Sums() for _ in starts], TurnSet(snapshot, filters, starts.start, starts.stop)
    # The turns behind a row of the rollup share their day, and a bucket is made of whole days.
    rows = snapshot.db.execute(
        f"""SELECT (t.at - :after) / {starts.step}, s.id, t.n, {CLOSURE}, {OUTCOME}, t.tools, t.skills
            FROM turn_counts t CROSS JOIN {SESSION_OF_TURN}
            WHERE {" AND ".join([*turns.of_turn, *turns.of_session, sessions])}""",
        turns.bindings,
    )
    for bucket, session, count, closure, outcome, tools, skills in rows:
        sums = buckets[bucket]
        sums.sessions.add(session)
        sums.closures[closure] += count
        sums.outcomes[outcome] += count
        sums.tools += tools
        sums.skills += skills
    return [_bucket(start, starts.step, sums, groups) for start, sums in zip(starts, buckets, strict=True)]


def _bucket(start: int, length: int, sums: _Sums, groups: DedupeGroups) -> ActivityBucket:
    return ActivityBucket(
        bucket_start=utc_text(start),
        bucket_end=utc_text(start + length),
        distinct_session_count=str(len(sums.sessions)),
        distinct_turn_count=str(sum(sums.closures)),
        current_closure_counts=ClosureCounts(*map(str, sums.closures)),
        turn_result_evidence_counts=OutcomeCounts(*map(str, sums.outcomes)),
        recorded_tool_invocation_count=str(sums.tools),
        recorded_skill_invocation_count=str(sums.skills),
        support=groups.support(sums.sessions),
    )
