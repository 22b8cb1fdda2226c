"""This module gathers the tool sequences that recur among a search's best matches into families of similar ones."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise
from typing import Literal, NamedTuple

from msgspec.structs import astuple

from .....schemas import turn_reports as wire
from .....schemas.facts import POSITION_BITS, CapabilityKind
from .....schemas.reports import StateCounts
from .....schemas.times import utc_text
from ....query.registry import CLOSURES
from ....store import keys
from ....store.snapshot import Snapshot
from .turns import CLOSURE, SESSION_OF_TURN, USE_OF_TURN, DedupeGroups, codes_of, state_counts

RANKED_TURNS = 200
_FIRST_NODES, _LAST_NODES = 96, 32
_LEAST_SIMILARITY = 0.7
_LEAST_TURNS, _LEAST_GROUPS = 5, 3
_TOOL_USES = f"""
    SELECT s.provider || ':' || u.tool, u.state FROM turns t CROSS JOIN {SESSION_OF_TURN} CROSS JOIN uses u
    WHERE t.id = :turn AND {CLOSURE} != {codes_of(CLOSURES, ["open"])[0]} AND {USE_OF_TURN}
      AND +u.kind = {CapabilityKind.TOOL} ORDER BY u.id"""


class _Node(NamedTuple):
    tool: str
    repeats: Literal["1", "2-3", "4+"]


Pair = tuple[_Node, _Node]


class Match(NamedTuple):
    turn: int
    key: str
    at: int
    # In parts per million; 0 where turns are ordered by time.
    relevance: int = 0


@dataclass(eq=False, slots=True)
class _Path:
    """A path is one sequence of tools, and all the turns that took it."""

    digest: str
    nodes: list[_Node]
    truncated: bool
    pairs: set[Pair]
    turns: list[Match] = field(default_factory=list)
    states: Counter[int] = field(default_factory=Counter)

    @property
    def ends(self) -> tuple[str, str]:
        return self.nodes[0].tool, self.nodes[-1].tool


class _Family:
    def __init__(self, first: _Path, weights: dict[Pair, float]) -> None:
        self.medoid, self._weights = first, weights
        # Each member's distance to all the others, weighted by their turns.
        self.distances = {first: 0.0}

    def admits(self, path: _Path) -> bool:
        return path.ends == self.medoid.ends and self._similarity(path, self.medoid) >= _LEAST_SIMILARITY

    def add(self, path: _Path) -> None:
        apart = {member: 1 - self._similarity(path, member) for member in self.distances}
        for member, distance in apart.items():
            self.distances[member] += distance * len(path.turns)
        self.distances[path] = sum(distance * len(member.turns) for member, distance in apart.items())
        self.medoid = min(self.distances, key=lambda member: (round(self.distances[member], 9), member.digest))

    def _similarity(self, one: _Path, other: _Path) -> float:
        shared = math.fsum(self._weights[pair] for pair in one.pairs & other.pairs)
        either = math.fsum(self._weights[pair] for pair in one.pairs | other.pairs)
        return shared / either if either else 1.0


def evidence_paths(snapshot: Snapshot, ranked: Sequence[Match], groups: DedupeGroups, limit: int) -> wire.EvidencePaths:
    matches = ranked[:RANKED_TURNS] if limit else []
    paths = _paths(snapshot, matches)
    eligible = [match for path in paths for match in path.turns]
    by_digest = sorted(_families(paths, len(eligible)), key=lambda family: family.medoid.digest)
    described = (_described(family, groups) for family in by_digest)
    families = sorted(filter(_is_supported, described), key=_standing, reverse=True)
    return wire.EvidencePaths(
        *_support(eligible, groups),
        insufficient_sample=not families,
        raw_match_count=str(len(matches)),
        eligible_turn_count=str(len(eligible)),
        unknown_dedupe_count=str(sum(match.turn >> POSITION_BITS not in groups.members for match in eligible)),
        paths_truncated=len(families) > limit,
        families=families[:limit],
    )


def _paths(snapshot: Snapshot, matches: Sequence[Match]) -> list[_Path]:
    """Return the turns' paths in the order of their digests. A turn that is open, or that used no tool, has none."""
    paths: dict[str, _Path] = {}
    for match in matches:
        states: Counter[int] = Counter()
        every_node = _nodes(snapshot.db.execute(_TOOL_USES, {"turn": match.turn, "clock": snapshot.clock}), states)
        first, last = list(islice(every_node, _FIRST_NODES)), deque(every_node, _LAST_NODES + 1)
        nodes, truncated = first + list(last)[-_LAST_NODES:], len(last) > _LAST_NODES
        if nodes:
            digest = keys.digest("tool-path", truncated, *(part for node in nodes for part in node))
            path = paths.setdefault(digest, _Path(digest, nodes, truncated, set(pairwise(nodes))))
            path.turns.append(match)
            path.states += states
    return [paths[digest] for digest in sorted(paths)]


def _nodes(uses: Iterator[tuple[str, int]], states: Counter[int]) -> Iterator[_Node]:
    """Merge consecutive uses of one tool, and count each use into `states`."""
    for name, run in groupby(uses, key=lambda use: use[0]):
        repeats = Counter(state for _, state in run)
        states.update(repeats)
        yield _Node(name, "1" if repeats.total() == 1 else "2-3" if repeats.total() <= 3 else "4+")


def _families(paths: list[_Path], turns: int) -> list[_Family]:
    with_pair = Counter(pair for path in paths for _ in path.turns for pair in path.pairs)
    weights = {pair: 1 + math.log((turns + 1) / (count + 1)) for pair, count in with_pair.items()}
    families: list[_Family] = []
    for path in paths:
        if family := next((family for family in families if family.admits(path)), None):
            family.add(path)
        else:
            families.append(_Family(path, weights))
    return families


def _described(family: _Family, groups: DedupeGroups) -> wire.PathFamily:
    turns = [match for path in family.distances for match in path.turns]
    return wire.PathFamily(
        *_support(turns, groups),
        nodes=[wire.PathNode(*node) for node in family.medoid.nodes],
        truncated=family.medoid.truncated,
        best_relevance_ppm=max(match.relevance for match in turns),
        turn_count=str(len(turns)),
        latest_at=utc_text(max(match.at for match in turns)),
        tool_state_counts=StateCounts(**state_counts(sum((path.states for path in family.distances), Counter()))),
        # No repository is tracked, so no turn is linked to a commit or known to lack one.
        delivery_outcome=wire.DeliveryOutcome("0", "0", "0", str(len(turns))),
        evidence_turn_keys=sorted(match.key for match in turns),
    )


def _support(turns: Sequence[Match], groups: DedupeGroups) -> tuple[str, str, str, str, str, str]:
    """Return the fields of a PathSupport."""
    sessions = {match.turn >> POSITION_BITS for match in turns}
    return str(len(sessions)), *astuple(groups.support(sessions))


def _is_supported(family: wire.PathFamily) -> bool:
    return int(family.turn_count) >= _LEAST_TURNS and int(family.independent_group_count) >= _LEAST_GROUPS


def _standing(family: wire.PathFamily) -> tuple[int, int, int, str]:
    return family.best_relevance_ppm, int(family.independent_group_count), int(family.turn_count), family.latest_at
