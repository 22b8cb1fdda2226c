"""`capability-contexts@1` finds the turns that used each tool: how many, what else they used, and which most."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import NamedTuple

import msgspec

from .....schemas.evidence import TurnTarget
from .....schemas.facts import CapabilityKind, State
from .....schemas.facts import Scope as Origin
from .....schemas.recipes import CapabilityContext, Companion, ProjectUses, RepresentativeTurn, TurnContext
from .....schemas.reports import CapabilityItem, StateCounts
from .....schemas.text import Table
from ....store import keys, rollups
from ....store.events import TOOL_KINDS
from ....store.rollups import UNDATED, Tool, time_of
from ....store.snapshot import SPANS, through_spans
from ..evidence import turn_revision
from ..reports.usage import Capability
from .base import Answer, Details, Recipe, RecipeScope, derived, timestamp
from .tables import Names, moment

TOP = 5


class _Rank(NamedTuple):
    """A rank orders turns. The least comes first, so the two numbers are negated."""

    uses: int
    last_at: int
    session_key: str
    id: int


class CapabilityTurns:
    """This class counts each tool's turns: from the rollups of spans wholly in the window, else turn by turn."""

    def __init__(self, scope: RecipeScope, wanted: set[Capability]) -> None:
        self._scope, self._snapshot, self._wanted = scope, scope.snapshot, wanted
        self.counts = Counter[Capability]()
        self.companions: dict[Capability, Counter[Capability]] = defaultdict(Counter)
        self._ranked: dict[Capability, list[_Rank]] = defaultdict(list)
        self._revisions: dict[int, str] = {}
        whole = f"{scope.whole} AND {scope.sessions}"
        for provider, tools, turns in self._snapshot.db.execute(
            f"SELECT s.provider, b.tools, sum(b.turns) FROM {through_spans('tool_sets')} WHERE {whole} GROUP BY 1, 2"
        ):
            self._count(provider, msgspec.json.decode(tools), turns)
        self._read(f"{scope.spans} AND NOT {scope.whole}", count=True)
        self._read(f"p.id IN ({', '.join(map(str, self._peak_spans(whole)))})", count=False)

    def representatives(self, capability: Capability) -> Iterator[RepresentativeTurn]:
        for uses, last_at, session_key, turn in nsmallest(TOP, self._ranked[capability]):
            if turn not in self._revisions:
                self._revisions[turn] = str(turn_revision(self._snapshot, turn))
            key = keys.row_key("turn", session_key, turn)
            texts = self._snapshot.value("SELECT problem, unpacked(final_answer) FROM turn_texts WHERE id = ?", (turn,))
            used_at = timestamp(None if -last_at == UNDATED else -last_at)
            target = TurnTarget(key, self._revisions[turn])
            yield RepresentativeTurn(key, used_at, str(-uses), TurnContext(*texts), target)

    def _count(self, provider: str, tools: Iterable[Tool], turns: int) -> None:
        together = [Capability(provider, *tool) for tool in tools]
        for capability in self._wanted.intersection(together):
            self.counts[capability] += turns
            companions = self.companions[capability]
            for other in together:
                if other != capability:
                    companions[other] += turns

    def _peak_spans(self, whole: str) -> set[int]:
        """Return the spans that hold the best turns.

        A capability's five best lie in the five spans with the best peaks.
        """
        peaks: dict[tuple[str, int, str], list[tuple[int, int, str, int]]] = {wanted: [] for wanted in self._wanted}
        for row in self._snapshot.db.execute(f"""
            SELECT s.provider, b.kind, b.tool, -b.uses, -b.at, s.key, b.id
            FROM {SPANS} CROSS JOIN tool_peaks b ON b.id = p.id WHERE {whole}"""):
            best, rank = peaks.get(row[:3]), row[3:]
            if best is not None and (len(best) < TOP or rank < best[-1]):
                insort(best, rank)
                del best[TOP:]
        return {rank[-1] for best in peaks.values() for rank in best}

    def _read(self, spans: str, *, count: bool) -> None:
        chosen = self._snapshot.rows(f"SELECT p.id, p.last_id, s.provider, s.key FROM {SPANS} WHERE {spans}")
        in_window = self._scope.during(time_of("u"))
        for first, last, provider, session_key in chosen:
            for turn, used in rollups.by_turn(self._snapshot.db, (first, last), in_window):
                if count:
                    self._count(provider, used, 1)
                for tool, (uses, last_at) in used.items():
                    self._ranked[Capability(provider, *tool)].append(_Rank(-uses, -last_at, session_key, turn))


@dataclass(slots=True)
class _Uses:
    """These are the counts of one capability's uses."""

    by_state: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    by_session: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    last_at: int = UNDATED


class _Session(NamedTuple):
    project_key: str | None
    dedupe_key: str | None
    explicit_lineage: int


def _run(scope: RecipeScope) -> Answer:
    rows = scope.snapshot.rows(
        f"SELECT id, project_key, dedupe_key, explicit_lineage FROM sessions s WHERE {scope.sessions}"
    )
    sessions, used = {row[0]: _Session._make(row[1:]) for row in rows}, _uses(scope)
    groups = {
        capability: len({sessions[session].dedupe_key for session in uses.by_session} - {None})
        for capability, uses in used.items()
    }
    page = sorted(used, key=lambda c: (-groups[c], -sum(used[c].by_state.values()), c.key))[: scope.request.limit]
    turns = CapabilityTurns(scope, set(page))
    items = [_item(capability, used[capability], groups[capability], sessions, turns) for capability in page]
    details = [
        Details(item.representative_turns, TOP, turns.representatives(capability))
        for capability, item in zip(page, items, strict=True)
    ]
    counted = scope.tally(TOOL_KINDS, scope.capabilities(str(CapabilityKind.TOOL)))
    return Answer(items, len(used), counted, details)


def _uses(scope: RecipeScope) -> dict[Capability, _Uses]:
    def columns(rolled: bool) -> str:
        count, last_at = ("b.n", "b.last_at") if rolled else ("1", "b.at")
        return f"s.provider, b.kind, b.tool, s.id, b.state, {count}, ifnull({last_at}, {UNDATED})"

    used: dict[tuple[str, int, str], _Uses] = defaultdict(_Uses)
    rows = scope.weighted("uses", "use_counts", columns, f"+b.scope = {Origin.MAIN} AND {scope.capabilities()}")
    for provider, kind, tool, session, state, count, last_at in scope.snapshot.db.execute(rows):
        uses = used[provider, kind, tool]
        uses.by_state[state] += count
        uses.by_session[session] += count
        if last_at > uses.last_at:
            uses.last_at = last_at
    return {Capability(*capability): uses for capability, uses in used.items()}


def _item(
    capability: Capability, uses: _Uses, groups: int, sessions: dict[int, _Session], turns: CapabilityTurns
) -> CapabilityContext:
    projects: dict[str | None, int] = defaultdict(int)
    total = grouped = strong = 0
    for session, count in uses.by_session.items():
        project_key, dedupe_key, explicit_lineage = sessions[session]
        projects[project_key] += count
        total += count
        grouped += 0 if dedupe_key is None else count
        strong += count if explicit_lineage else 0
    states = StateCounts(*(str(uses.by_state[State.codes[name]]) for name in StateCounts.__struct_fields__))
    top_projects = sorted(projects.items(), key=lambda pair: (-pair[1], pair[0] is None, pair[0]))[:TOP]
    companions = sorted(turns.companions[capability].items(), key=lambda pair: (-pair[1], pair[0].key))[:TOP]
    return CapabilityContext(
        capability=CapabilityItem(*capability.described),
        recorded_invocation_count=str(total),
        recorded_failing_invocation_count=states.failed,
        distinct_turn_count=str(turns.counts[capability]),
        distinct_session_count=str(len(uses.by_session)),
        distinct_dedupe_group_count=str(groups),
        grouped_invocation_count=str(grouped),
        ungrouped_invocation_count=str(total - grouped),
        last_used_at=timestamp(None if uses.last_at == UNDATED else uses.last_at),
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
            item.capability.canonical_name + (" (skill)" if item.capability.kind == "skill" else ""),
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
