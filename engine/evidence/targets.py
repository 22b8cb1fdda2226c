"""What a target names: a set of events, with the revision that they have now."""

from typing import NamedTuple

from msgspec import UNSET

from ...schemas.errors import BackloreError
from ...schemas.evidence import ChainTarget, SessionTarget, Target, TurnTarget
from ...schemas.facts import POSITION_BITS, POSITION_MASK
from ...schemas.insights import EventTarget
from ..store import events, revisions
from ..store.archive import id_range
from ..store.snapshot import VISIBLE, Snapshot


class Named(NamedTuple):
    revision: str
    first: int
    last: int
    # SQL over the event `e`, where not all from the first to the last belong.
    condition: str = "1"
    # Set if the target is one payload.
    payload_kind: str | None = None


def resolve(snapshot: Snapshot, target: Target) -> Named:
    match target:
        case EventTarget():
            named = _event(snapshot, target)
        case TurnTarget():
            named = _turn(snapshot, target.turn_key)
        case SessionTarget():
            named = _session(snapshot, target.session_key)
        case ChainTarget():
            named = _chain(snapshot, target.chain_key)
    if named is None:
        raise BackloreError(
            "The store has no such target, or its session is excluded.",
            "Repeat the query that gave the target.",
            code="TS_INSIGHTS_EVIDENCE_NOT_FOUND",
        )
    return named


def chain_events(snapshot: Snapshot, chain: int) -> list[int]:
    """The ids of the invocations and results in the chain whose first use has this id, in source order."""
    rows = snapshot.rows(
        f"""SELECT u.id, {revisions.BASE} + u.result FROM sessions s CROSS JOIN uses u
            WHERE s.id = ?1 >> {POSITION_BITS} AND {revisions.chain_uses(f"(?1 & {POSITION_MASK})", "u")}""",
        (chain,),
    )
    return sorted(id_ for row in rows for id_ in row if id_ is not None)


def chain_revision(snapshot: Snapshot, chain: int) -> str:
    revision = revisions.chain_revision(f"(?1 & {POSITION_MASK})")
    return snapshot.value(f"SELECT {revision} FROM sessions s WHERE s.id = ?1 >> {POSITION_BITS}", (chain,))


def turn_revision(snapshot: Snapshot, turn: int) -> str | None:
    return snapshot.value(
        f"""SELECT {revisions.turn_revision("t")} FROM turns t CROSS JOIN sessions s ON s.id = t.id >> {POSITION_BITS}
            WHERE t.id = ?""",
        (turn,),
    )


def _event(snapshot: Snapshot, target: EventTarget) -> Named | None:
    if not (event := events.event_at(snapshot, snapshot.locate("event", target.event_key) or 0)):
        return None
    if target.payload_key is UNSET:
        return Named(event.revision, event.id, event.id)
    kind = next((kind for kind in event.payload_kinds if event.payload_key(kind) == target.payload_key), None)
    return None if kind is None else Named(event.revision, event.id, event.id, payload_kind=kind)


def _turn(snapshot: Snapshot, key: str) -> Named | None:
    first = snapshot.locate("turn", key) or 0
    if not (revision := turn_revision(snapshot, first)):
        return None
    return Named(revision, first, snapshot.value("SELECT last_id FROM turns WHERE id = ?", (first,)))


def _session(snapshot: Snapshot, key: str) -> Named | None:
    row = snapshot.value(f"SELECT revision, id FROM sessions s WHERE key = ? AND {VISIBLE}", (key,))
    return row and Named(row[0], *id_range(row[1]))


def _chain(snapshot: Snapshot, key: str) -> Named | None:
    first = snapshot.locate("chain", key) or 0
    if not (ids := chain_events(snapshot, first)):
        return None
    return Named(chain_revision(snapshot, first), first, ids[-1], f"e.id IN ({', '.join(map(str, ids))})")
