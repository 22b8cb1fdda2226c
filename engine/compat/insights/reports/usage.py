"""`insights capabilities` lists the tools or skills that were used, and `insights usage` counts their uses."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import UNSET, structs

from .....schemas import reports as wire
from .....schemas.errors import RequestInvalid
from .....schemas.facts import POSITION_BITS, CapabilityKind, Lifecycle, Scope, State, Strength
from .....schemas.report_requests import KindName, ReportWindow, TurnFilters, UsageOrder, UsageRequest
from .....schemas.reports import CapabilitiesResponse, CapabilityCoverage, CapabilityItem
from .....schemas.times import utc_text
from ....query.cursors import Cursors
from ....query.registry import QUIESCENCE_SECONDS
from ....store import keys
from ....store.revisions import BASE
from ....store.snapshot import Snapshot
from .turns import (
    ACTIVE_TURN,
    DATED_TURN,
    OUTCOME,
    OWN_USE,
    REPORTED_SESSION,
    SESSION_OF_TURN,
    TURNS_BY_SPAN,
    USE_OF_TURN,
    DedupeGroups,
    TurnSet,
    state_counts,
    turn_coverage,
)

_COUNTED = f"use_counts c CROSS JOIN sessions s ON s.id = c.id >> {POSITION_BITS} WHERE {REPORTED_SESSION}"


class Capability(NamedTuple):
    provider: str
    kind: int
    name: str

    @property
    def key(self) -> str:
        return str(keys.capability_key(*self))

    @property
    def kind_name(self) -> KindName:
        return "tool" if self.kind == CapabilityKind.TOOL else "skill"

    @property
    def described(self) -> tuple[str, str, KindName, str]:
        """Return the fields of a CapabilityItem."""
        return self.key, self.provider, self.kind_name, self.name


def run_capabilities(snapshot: Snapshot, kind: KindName, limit: int, cursor: str | None) -> CapabilitiesResponse:
    cursors = Cursors(snapshot, "capabilities", (kind, limit))
    after = cursors.resume(cursor) or ""
    code, used = CapabilityKind.codes[kind], used_capabilities(snapshot, DATED_TURN)
    rest = sorted(capability.described for capability in used if capability.kind == code and capability.key > after)
    items = [CapabilityItem(*described) for described in rest[:limit]]
    return CapabilitiesResponse(
        format="threadshare-insights-capabilities@v1",
        snapshot=snapshot.identity,
        source_freshness="not-evaluated",
        kind=kind,
        items=items,
        coverage=capability_coverage(snapshot, code, used),
        next_cursor=cursors.issue(items[-1].capability_key) if len(rest) > limit else None,
    )


def known_capabilities(snapshot: Snapshot) -> set[Capability]:
    """Return the capabilities with any use at all, in whatever scope or turn."""
    rows = snapshot.db.execute(f"SELECT DISTINCT s.provider, c.kind, c.tool FROM {_COUNTED}")
    return set(map(Capability._make, rows))


def used_capabilities(snapshot: Snapshot, turn_condition: str) -> set[Capability]:
    """Return the capabilities with a main-scope use in such a turn.

    The rollup says where to look, and one use is proof enough.
    """
    proof = f"""
        SELECT 1 FROM sessions s CROSS JOIN uses u CROSS JOIN turns t ON t.id = {BASE} + u.turn
        WHERE s.id = ?1 >> {POSITION_BITS} AND {OWN_USE} AND +u.kind = ?2 AND +u.tool = ?3 AND {turn_condition}
          AND u.id BETWEEN ?1 AND (SELECT last_id FROM spans WHERE id <= ?1 ORDER BY id DESC LIMIT 1) LIMIT 1"""
    used: set[Capability] = set()
    for first_use, provider, kind, name in snapshot.db.execute(
        f"SELECT c.id, s.provider, c.kind, c.tool FROM {_COUNTED} AND c.scope = {Scope.MAIN} AND c.turn IS NOT NULL"
    ):
        if (provider, kind, name) not in used and snapshot.value(proof, (first_use, kind, name)):
            used.add(Capability(provider, kind, name))
    return used


def capability_coverage(snapshot: Snapshot, kind: int, used: set[Capability]) -> CapabilityCoverage:
    """Say what a report on one kind leaves out. `used` has the capabilities of the dated turns."""
    left_out = sum(capability.kind == kind for capability in known_capabilities(snapshot) - used)
    return CapabilityCoverage(
        *structs.astuple(turn_coverage(snapshot, kind)), fully_excluded_capability_count=str(left_out)
    )


@dataclass(slots=True)
class _Used:
    """These are the counts of one capability in one window."""

    # Uses, by session, by State and by Strength.
    sessions: Counter[int] = field(default_factory=Counter)
    states: Counter[int] = field(default_factory=Counter)
    strengths: Counter[int] = field(default_factory=Counter)
    # Distinct turns, by their terminal.
    outcomes: Counter[int] = field(default_factory=Counter)
    last_at: int = -1


def run_usage(snapshot: Snapshot, kind: KindName, request: UsageRequest) -> wire.UsageResponse:
    comparison, code = request.comparison_window or None, CapabilityKind.codes[kind]
    if request.order_by == "absolute-recorded-invocation-change" and not comparison:
        raise RequestInvalid(f"The order `{request.order_by}` needs a `comparisonWindow`.")
    cursors = Cursors(snapshot, "usage", (kind, structs.replace(request, cursor=UNSET)))
    start = cursors.resume(request.cursor or None) or 0
    end, groups = start + request.limit, DedupeGroups(snapshot)
    current = _uses(snapshot, code, request.window, request.filters)
    baseline = _uses(snapshot, code, comparison, request.filters) if comparison else defaultdict(_Used)
    ranked = sorted(
        current.keys() | baseline.keys(),
        key=lambda it: (*_rank(request.order_by, current[it], baseline[it], groups), it.key),
    )
    retries = _retries(snapshot, code, ranked[start:end])
    return wire.UsageResponse(
        format="threadshare-insights-usage@v1",
        snapshot=snapshot.identity,
        source_freshness="not-evaluated",
        kind=kind,
        order_by=request.order_by,
        window=request.window,
        comparison_window=comparison,
        closure_evaluated_at=utc_text(snapshot.clock),
        quiescence_seconds=QUIESCENCE_SECONDS,
        items=[
            _item(it, current[it], baseline[it] if comparison else None, retries[it], groups)
            for it in ranked[start:end]
        ],
        total_candidate_count=str(len(ranked)),
        truncated=len(ranked) > end,
        coverage=capability_coverage(snapshot, code, used_capabilities(snapshot, DATED_TURN)),
        next_cursor=cursors.issue(end) if len(ranked) > end else None,
    )


def _uses(snapshot: Snapshot, kind: int, window: ReportWindow, filters: TurnFilters) -> defaultdict[Capability, _Used]:
    turns, found = TurnSet(snapshot, filters, *window.bounds), defaultdict(_Used)
    splits = [f"sum(u.state = {code})" for code in State.names] + [f"sum(u.strength = {c})" for c in Strength.names]
    for session, provider, name, outcome, uses, distinct_turns, last_at, *split in snapshot.db.execute(
        f"""
        SELECT s.id, s.provider, u.tool, {OUTCOME}, count(*), count(DISTINCT t.id), max(t.at), {", ".join(splits)}
        FROM {TURNS_BY_SPAN} CROSS JOIN uses u WHERE {turns.where} AND {USE_OF_TURN} AND +u.kind = {kind}
        GROUP BY s.id, u.tool, {OUTCOME}
        """,
        turns.bindings,
    ):
        used = found[Capability(provider, kind, name)]
        used.sessions[session] += uses
        used.states.update(dict(zip(State.names, split, strict=False)))
        used.strengths.update(dict(zip(Strength.names, split[len(State.names) :], strict=True)))
        used.outcomes[outcome] += distinct_turns
        used.last_at = max(used.last_at, last_at)
    return found


def _rank(order: UsageOrder, used: _Used, baseline: _Used, groups: DedupeGroups) -> list[int]:
    turns, sessions = used.outcomes.total(), len(used.sessions)
    metric = {
        "recorded-invocation-count": used.states.total(),
        "recorded-failing-invocation-count": used.states[State.FAILED],
        "distinct-turn-count": turns,
        "distinct-session-count": sessions,
        "distinct-dedupe-group-count": int(groups.support(used.sessions).distinct_dedupe_group_count),
        "last-used": used.last_at,
        "absolute-recorded-invocation-change": abs(used.states.total() - baseline.states.total()),
    }[order]
    return [-number for number in (metric, turns, sessions, used.last_at)]


def _retries(snapshot: Snapshot, kind: int, page: Iterable[Capability]) -> defaultdict[Capability, wire.RetrySummary]:
    """Count retries over all history.

    Every use but a group's first is a repeat, and every failure but its last use is retried.
    """
    turns = TurnSet(snapshot, TurnFilters())
    listed = turns.among("+u.tool", {capability.name for capability in page}) or ["0"]
    rows = snapshot.db.execute(
        f"""
        SELECT s.provider, tool, sum(failed), sum(uses - 1), sum(failed - (last_state = {State.FAILED})) FROM (
            SELECT s.id AS session, u.tool, count(*) AS uses, sum(u.state = {State.FAILED}) AS failed,
                   max(u.id), u.state AS last_state
            FROM turns t CROSS JOIN {SESSION_OF_TURN} CROSS JOIN uses u
            WHERE {ACTIVE_TURN} AND {REPORTED_SESSION} AND {USE_OF_TURN} AND +u.kind = {kind} AND {listed[0]}
              AND u.fingerprint IS NOT NULL
            GROUP BY t.id >> {POSITION_BITS}, u.fingerprint
        ) CROSS JOIN sessions s ON s.id = session GROUP BY 1, 2
        """,
        turns.bindings,
    )
    summaries = {Capability(provider, kind, name): wire.RetrySummary(*map(str, n)) for provider, name, *n in rows}
    return defaultdict(lambda: wire.RetrySummary("0", "0", "0"), summaries)


def _item(
    capability: Capability, used: _Used, baseline: _Used | None, retries: wire.RetrySummary, groups: DedupeGroups
) -> wire.UsageItem:
    uses, turns = used.states.total(), used.outcomes.total()
    grouped = {session: count for session, count in used.sessions.items() if session in groups.members}
    explicit = sum(groups.members[session].explicit_lineage for session in grouped)
    completed, abandoned = used.outcomes[Lifecycle.COMPLETED], used.outcomes[Lifecycle.ABORTED]
    before = baseline.states.total() if baseline else 0
    return wire.UsageItem(
        *capability.described,
        recorded_invocation_count=str(uses),
        recorded_failing_invocation_count=str(used.states[State.FAILED]),
        distinct_turn_count=str(turns),
        distinct_session_count=str(len(used.sessions)),
        last_used_at=utc_text(used.last_at) if uses else None,
        invocation_terminal_counts=wire.InvocationStates(**state_counts(used.states), invocation_total=str(uses)),
        containing_turn_outcome_counts=wire.TurnOutcomes(
            *map(str, (completed, abandoned, turns - completed - abandoned, turns))
        ),
        grouped_invocation_count=str(sum(grouped.values())),
        ungrouped_invocation_count=str(uses - sum(grouped.values())),
        support=wire.UsageSupport(
            *structs.astuple(groups.support(used.sessions)),
            session_duplicate_method_counts=wire.MethodCounts(str(explicit), str(len(grouped) - explicit)),
        ),
        strength_counts=wire.StrengthCounts(**{name: str(used.strengths[c]) for name, c in Strength.codes.items()}),
        out_of_window=wire.OutOfWindow("all-indexed-history", retries),
        comparison=baseline and wire.UsageComparison(str(before), str(uses), str(uses - before)),
    )
