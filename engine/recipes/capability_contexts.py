"""`capability-contexts@1`: where each tool and skill was used, beside which others, and by how many sessions."""

from collections import Counter, defaultdict
from typing import Any

from ...schemas.facts import CapabilityKind, State
from ...schemas.facts import Scope as Origin
from ...schemas.recipe_items import CapabilityContext, Companion, ProjectUses
from ...schemas.reports import CapabilityItem, StateCounts
from ..store.events import TOOL_KINDS
from ..store.keys import capability_key
from .base import Answer, Details, Recipe, Scope, derived
from .capability_turns import TOP, Capability, CapabilityTurns
from .entries import timestamp
from .tables import Names, Table, moment

_STATES = [State.codes[name] for name in StateCounts.__struct_fields__]


def _run(scope: Scope) -> Answer:
    snapshot, uses = scope.snapshot, _uses_by_session(scope)
    rows = snapshot.rows(f"""
        SELECT provider, kind, tool, count(DISTINCT dedupe_key), sum(n), count(DISTINCT session), max(last_at),
               sum(n * (dedupe_key IS NOT NULL)), sum(n * explicit_lineage),
               {", ".join(f"sum(n * (state = {state}))" for state in _STATES)}
        FROM {uses} GROUP BY provider, kind, tool""")
    rows.sort(key=lambda row: (-row[3], -row[4], capability_key(*row[:3])))
    projects: dict[Capability, Counter[str | None]] = defaultdict(Counter)
    for *capability, project, count in snapshot.rows(
        f"SELECT provider, kind, tool, project_key, sum(n) FROM {uses} GROUP BY 1, 2, 3, 4"
    ):
        projects[Capability(*capability)][project] = count
    page = {Capability(*row[:3]): row[3:] for row in rows[: scope.request.limit]}
    turns = CapabilityTurns(scope, set(page))
    items = [_item(capability, counts, projects[capability], turns) for capability, counts in page.items()]
    details = [
        Details(item.representative_turns, TOP, turns.representatives(capability))
        for capability, item in zip(page, items, strict=True)
    ]
    counted = scope.tally(TOOL_KINDS, scope.capabilities(str(CapabilityKind.TOOL)))
    return Answer(items, len(rows), counted, details)


def _uses_by_session(scope: Scope) -> str:
    """The name of a temporary table, in which a row stands for `n` uses."""

    def columns(rolled: bool) -> str:
        return f"""s.provider, s.id AS session, s.project_key, s.dedupe_key, s.explicit_lineage,
                   b.kind, b.tool, b.state, {"b.n, b.last_at" if rolled else "1, b.at"}"""

    table, chosen = scope.snapshot.temporary_table(), f"+b.scope = {Origin.MAIN} AND {scope.capabilities()}"
    scope.snapshot.rows(f"CREATE TABLE {table} AS {scope.weighted('uses', 'use_counts', columns, chosen)}")
    return table


def _item(
    capability: Capability, counts: tuple[Any, ...], projects: Counter[str | None], turns: CapabilityTurns
) -> CapabilityContext:
    groups, uses, sessions, last_at, grouped, strong, *by_state = counts
    states = StateCounts(*map(str, by_state))
    top_projects = sorted(projects.items(), key=lambda pair: (-pair[1], pair[0] is None, pair[0]))[:TOP]
    companions = sorted(turns.companions[capability].items(), key=lambda pair: (-pair[1], pair[0].key))[:TOP]
    return CapabilityContext(
        capability=CapabilityItem(capability.key, capability.provider, capability.kind_name, capability.name),
        recorded_invocation_count=str(uses),
        recorded_failing_invocation_count=states.failed,
        distinct_turn_count=str(turns.counts[capability]),
        distinct_session_count=str(sessions),
        distinct_dedupe_group_count=str(groups),
        grouped_invocation_count=str(grouped),
        ungrouped_invocation_count=str(uses - grouped),
        last_used_at=timestamp(last_at),
        strong_group_member_invocation_count=str(strong),
        weak_group_member_invocation_count=str(grouped - strong),
        invocation_terminal_counts=states,
        top_projects=[ProjectUses(project, str(count)) for project, count in top_projects],
        co_occurring_capabilities=[
            Companion(other.key, other.kind_name, other.name, str(count)) for other, count in companions
        ],
        representative_turns=[],
        evidence=next((turn.evidence for turn in turns.representatives(capability)), None),
    )


def _table(names: Names, items: list[CapabilityContext]) -> Table:
    rows = [
        (
            item.capability.canonical_name + " (skill)" * (item.capability.kind == "skill"),
            names.agent(item.capability.provider),
            int(item.distinct_dedupe_group_count),
            int(item.recorded_invocation_count),
            int(item.recorded_failing_invocation_count),
            int(item.distinct_turn_count),
            moment(item.last_used_at),
            names.project(item.top_projects[0].project_key),
            ", ".join(other.canonical_name for other in item.co_occurring_capabilities[:3]),
        )
        for item in items
    ]
    return Table(
        ("tool", "agent", "sessions", "calls", "failed", "turns", "last used", "most in", "often beside"),
        rows,
        "Ordered by independent sessions: a fork or a copy counts with its original. Sub-agents' calls are left out.",
    )


RECIPE = Recipe(
    name="capability-contexts@1",
    question="Which tools and skills are used, where, and beside which others?",
    item=CapabilityContext,
    run=_run,
    table=_table,
    filters=("sessionKeys", "capabilityKeys"),
    provenance=(derived("distinctDedupeGroupCount", "dedupe-support@1"),),
)
