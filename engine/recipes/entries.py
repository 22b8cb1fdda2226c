"""What several recipes say of an event or a turn."""

from typing import Any

from ...schemas.facts import POSITION_BITS, Kind, State
from ...schemas.insights import EventTarget
from ...schemas.times import utc_text
from ..evidence.targets import turn_revision
from ..store import events, keys
from ..store.events import PROVIDER_PAYLOAD, Event
from ..store.snapshot import Snapshot


def timestamp(at: int | None) -> str | None:
    return None if at is None else utc_text(at)


def decimal(number: int | None) -> str | None:
    return None if number is None else str(number)


def events_at(snapshot: Snapshot, ids: list[int]) -> list[Event]:
    """In the order of the ids."""
    found = {event.id: event for event in events.select_events(snapshot, f"e.id IN ({', '.join(map(str, ids))})")}
    return [found[id_] for id_ in ids]


def id_beside(event: Event, position: int) -> int:
    return event.session << POSITION_BITS | position


def evidence_of(event: Event) -> EventTarget:
    """Its content, else its record, else the bare event."""
    return event.target(event.content_kind or (PROVIDER_PAYLOAD if event.lead else None))


def call_entry(snapshot: Snapshot, event: Event) -> dict[str, Any]:
    """The fields of a CallEntry."""
    content = events.reference_to(snapshot, event, event.content_kind) if event.content_kind else None
    is_result = event.kind == Kind.CAPABILITY_RESULT
    return {
        "event_key": event.key,
        "revision": event.revision,
        "event_kind": Kind.names[event.kind],
        "observed_at": timestamp(event.at),
        "input": None if is_result else content,
        "output": content if is_result else None,
        "error": content if event.state == State.FAILED else None,
        "evidence": content.reference if content else event.target(),
    }


class Turns:
    """The turns of a page's events. A revision reads the whole turn, so each is computed once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._revisions: dict[int, str | None] = {}

    def of(self, event: Event) -> dict[str, Any]:
        """The fields `turn_key` and `turn_revision`."""
        if event.turn is None:
            return {"turn_key": None, "turn_revision": None}
        if (turn := id_beside(event, event.turn)) not in self._revisions:
            self._revisions[turn] = turn_revision(self._snapshot, turn)
        return {"turn_key": keys.row_key("turn", event.session_key, turn), "turn_revision": self._revisions[turn]}
