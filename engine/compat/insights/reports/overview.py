"""`insights overview` says what the store holds, in counts alone."""

from collections import Counter

from .....schemas import reports as wire
from .....schemas.facts import POSITION_MASK, CapabilityKind, Eligibility, Scope
from .....schemas.times import utc_text
from ....query.registry import QUIESCENCE_SECONDS
from ....store.revisions import BASE
from ....store.snapshot import VISIBLE, Snapshot
from .turns import ACTIVE_TURN, CLOSURE, OWN_TURN, REPORTED_SESSION, SESSION_OF_TURN, DedupeGroups
from .usage import used_capabilities

_MOST_PROVIDERS, _MOST_PROJECTS, _MOST_COUNTERS = 16, 512, 1024
# A log that holds no conversation is no session.
_STORED = f"s.eligibility != {Eligibility.EMPTY}"
# Counters of records that were left aside on purpose. All others tell of a fault in a log.
_COVERAGE_COUNTERS = ("ignored-", "sidechain-")


def run_overview(snapshot: Snapshot) -> wire.OverviewResponse:
    kinds = Counter(capability.kind for capability in used_capabilities(snapshot, ACTIVE_TURN))
    providers = _totals(snapshot, "s.provider", _MOST_PROVIDERS + 1)
    projects = _totals(snapshot, "s.project_key", _MOST_PROJECTS + 1)
    counters = _counters(snapshot)
    coverage = [wire.KeyCount(name, n) for name, n in counters if name.startswith(_COVERAGE_COUNTERS)]
    diagnostics = [wire.CodeCount(name, n) for name, n in counters if not name.startswith(_COVERAGE_COUNTERS)]
    return wire.OverviewResponse(
        format="threadshare-insights-overview@v1",
        snapshot=snapshot.identity,
        source_freshness="not-evaluated",
        closure_evaluated_at=utc_text(snapshot.clock),
        quiescence_seconds=QUIESCENCE_SECONDS,
        sessions=_sessions(snapshot),
        scopes=_scopes(snapshot),
        dedupe=_dedupe(snapshot),
        turns=_turns(snapshot),
        capabilities=wire.CapabilityCounts(
            str(kinds.total()), str(kinds[CapabilityKind.TOOL]), str(kinds[CapabilityKind.SKILL])
        ),
        providers=wire.ProviderList(
            [wire.ProviderTotals(*row) for row in providers[:_MOST_PROVIDERS]], len(providers) > _MOST_PROVIDERS
        ),
        projects=wire.ProjectList(
            [wire.ProjectTotals(*row) for row in projects[:_MOST_PROJECTS]], len(projects) > _MOST_PROJECTS
        ),
        coverage=wire.KeyCountList(coverage[:_MOST_COUNTERS], len(coverage) > _MOST_COUNTERS),
        diagnostics=wire.CodeCountList(diagnostics[:_MOST_COUNTERS], len(diagnostics) > _MOST_COUNTERS),
    )


def _sessions(snapshot: Snapshot) -> wire.SessionCounts:
    raw, visible, eligible, unknown = snapshot.value(f"""
        SELECT count(*), count(*) FILTER (WHERE {VISIBLE}), count(*) FILTER (WHERE {REPORTED_SESSION}),
               count(*) FILTER (WHERE s.eligibility = {Eligibility.UNKNOWN})
        FROM sessions s WHERE {_STORED}""")
    return wire.SessionCounts(*map(str, (raw, eligible, raw - visible - unknown, visible - eligible, unknown)))


def _scopes(snapshot: Snapshot) -> wire.ScopeCounts:
    scopes = dict(snapshot.rows(f"SELECT scope, count(*) FROM sessions s WHERE {_STORED} GROUP BY scope"))
    return wire.ScopeCounts(*(str(scopes.get(scope, 0)) for scope in (Scope.MAIN, Scope.SUBAGENT, Scope.UNKNOWN)))


def _dedupe(snapshot: Snapshot) -> wire.DedupeCounts:
    groups = DedupeGroups(snapshot)
    reported = snapshot.db.execute(f"SELECT id FROM sessions s WHERE {REPORTED_SESSION}")
    support = groups.support(id_ for (id_,) in reported)
    return wire.DedupeCounts(
        strong_group=support.strong_dedupe_group_count,
        weak_group=support.weak_dedupe_group_count,
        observed_eof_provisional_session=str(sum(member.provisional for member in groups.members.values())),
        unknown_session=support.unknown_dedupe_session_count,
    )


def _turns(snapshot: Snapshot) -> wire.TurnCounts:
    sql = f"""SELECT iif(t.rolled_back, NULL, {CLOSURE}), count(*) FROM turns t CROSS JOIN {SESSION_OF_TURN}
              WHERE {OWN_TURN} AND {REPORTED_SESSION} GROUP BY 1"""
    closures = dict(snapshot.rows(sql, {"clock": snapshot.clock}))
    rolled_back = closures.pop(None, 0)
    active = sum(closures.values())
    return wire.TurnCounts(*map(str, (active, active, rolled_back, 0, *(closures.get(code, 0) for code in range(3)))))


def _totals(snapshot: Snapshot, column: str, limit: int) -> list[tuple[str, ...]]:
    """Count for each value of the column the stored sessions, the reported sessions and their active turns."""
    turns = f"SELECT count(*) FROM turns t WHERE t.id BETWEEN {BASE} AND {BASE} + {POSITION_MASK} AND {ACTIVE_TURN}"
    rows = snapshot.rows(f"""
        SELECT {column}, count(*), sum({REPORTED_SESSION}), sum(iif({REPORTED_SESSION}, ({turns}), 0))
        FROM sessions s WHERE {_STORED} AND {column} IS NOT NULL GROUP BY 1 ORDER BY 1 LIMIT {limit}""")
    return [tuple(map(str, row)) for row in rows]


def _counters(snapshot: Snapshot) -> list[tuple[str, str]]:
    """Sum the adapters' counters. Their names are constants, so none holds a log's text."""
    return snapshot.rows(f"""
        SELECT counter.key, CAST(sum(counter.value) AS TEXT)
        FROM sessions s CROSS JOIN session_details d ON d.id = s.id CROSS JOIN json_each(d.counters) counter
        WHERE s.eligibility IN ({Eligibility.ELIGIBLE}, {Eligibility.UNKNOWN}) GROUP BY 1 ORDER BY 1""")
