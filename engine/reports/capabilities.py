"""`insights capabilities`: the tools or skills that were used, with the keys by which filters name them."""

from typing import NamedTuple

from msgspec.structs import astuple

from ...schemas.facts import POSITION_BITS, CapabilityKind, Scope
from ...schemas.report_requests import KindName
from ...schemas.reports import CapabilitiesResponse, CapabilityCoverage, CapabilityItem
from ..cursors import Cursors
from ..store import keys
from ..store.revisions import BASE
from ..store.snapshot import Snapshot
from .turns import DATED_TURN, OWN_USE, REPORTED_SESSION, turn_coverage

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
        """The fields of a CapabilityItem."""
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
    """Those with any use at all, in whatever scope or turn."""
    return set(
        map(Capability._make, snapshot.db.execute(f"SELECT DISTINCT s.provider, c.kind, c.tool FROM {_COUNTED}"))
    )


def used_capabilities(snapshot: Snapshot, turn_condition: str) -> set[Capability]:
    """Those with a main-scope use in such a turn. The rollup says where to look, and one use is proof enough."""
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
    """`used` has the capabilities of the dated turns."""
    left_out = sum(capability.kind == kind for capability in known_capabilities(snapshot) - used)
    return CapabilityCoverage(*astuple(turn_coverage(snapshot, kind)), fully_excluded_capability_count=str(left_out))
