"""The turns in which capabilities were used: how many, what else they used, and which used each the most."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import nsmallest
from typing import Any, NamedTuple

import msgspec

from ...schemas.evidence import TurnTarget
from ...schemas.facts import CapabilityKind
from ...schemas.recipe_items import RepresentativeTurn, TurnContext
from ..evidence.targets import turn_revision
from ..store import keys, turn_tools
from ..store.snapshot import SPANS, through_spans
from ..store.turn_tools import UNDATED, Tool, time_of
from .base import Scope
from .entries import timestamp

TOP = 5


class Capability(NamedTuple):
    provider: str
    kind: int
    name: str

    @property
    def key(self) -> str:
        return str(keys.capability_key(*self))

    @property
    def kind_name(self) -> Any:
        return CapabilityKind.names[self.kind]


class _Rank(NamedTuple):
    """Of a turn. The least comes first, so the two numbers are negated."""

    uses: int
    last_at: int
    session_key: str
    id: int


class CapabilityTurns:
    """Spans that lie wholly in the window are counted from their rollups, and the others turn by turn."""

    def __init__(self, scope: Scope, wanted: set[Capability]) -> None:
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
            texts = self._snapshot.value("SELECT problem, final_answer FROM turn_texts WHERE id = ?", (turn,))
            used_at = timestamp(None if -last_at == UNDATED else -last_at)
            yield RepresentativeTurn(
                key, used_at, str(-uses), TurnContext(*texts), TurnTarget(key, self._revisions[turn])
            )

    def _count(self, provider: str, tools: Iterable[Tool], turns: int) -> None:
        together = [Capability(provider, *tool) for tool in tools]
        for capability in self._wanted.intersection(together):
            self.counts[capability] += turns
            companions = self.companions[capability]
            for other in together:
                if other != capability:
                    companions[other] += turns

    def _peak_spans(self, whole: str) -> set[int]:
        """A capability's five best turns lie in the five spans whose own best turns are the best."""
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
            for turn, used in turn_tools.by_turn(self._snapshot.db, (first, last), in_window):
                if count:
                    self._count(provider, used, 1)
                for tool, (uses, last_at) in used.items():
                    self._ranked[Capability(provider, *tool)].append(_Rank(-uses, -last_at, session_key, turn))
