"""This module reads events with their keys, their revision and their payloads."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from ...schemas.errors import BytesLost
from ...schemas.facts import POSITION_BITS, POSITION_MASK, Completeness, Kind, Role, place_of
from ...schemas.insights import ContentValue, EventTarget
from . import keys, revisions
from .content import Content
from .snapshot import VISIBLE, Snapshot

PROVIDER_PAYLOAD = "provider-payload"
_LOST = "[This text is damaged in the archive; see `backlore status --verify`.]"
_PAYLOAD_KINDS = {
    Kind.CAPABILITY_INVOCATION: "tool-input",
    Kind.CAPABILITY_RESULT: "tool-output",
    Kind.COMPACTION: "compaction-content",
}
TOOL_KINDS = (Kind.CAPABILITY_INVOCATION, Kind.CAPABILITY_RESULT)


class Event(NamedTuple):
    id: int
    kind: int
    at: int | None
    turn: int | None
    role: int | None
    scope: int
    completeness: int
    tool: str | None
    state: int | None
    call: int | None
    lead: int
    source: int
    offset: int
    length: int
    content: str | None
    size: int | None
    header: int | None
    detail: str | None
    copied: int
    session_key: str
    provider: str
    project_key: str | None
    revision: str

    @property
    def session(self) -> int:
        return self.id >> POSITION_BITS

    @property
    def position(self) -> int:
        return self.id & POSITION_MASK

    @property
    def place(self) -> int:
        return place_of(self.kind, self.role, self.state)

    @property
    def details(self) -> dict[str, Any]:
        return msgspec.json.decode(self.detail) if self.detail else {}

    @property
    def key(self) -> str:
        return keys.row_key("event", self.session_key, self.id)

    @property
    def content_kind(self) -> str | None:
        if self.content is None:
            return None
        of_message = "analysis-content" if self.role == Role.ANALYSIS else "message-content"
        return _PAYLOAD_KINDS.get(self.kind, of_message)

    @property
    def payload_kinds(self) -> tuple[str, ...]:
        """Return the kinds of the event's payloads, in the order of their keys."""
        return _by_key(self.content_kind, PROVIDER_PAYLOAD if self.lead else None)

    def payload_key(self, kind: str) -> str:
        return keys.row_key(kind, self.session_key, self.id)

    def target(self, payload_kind: str | None = None) -> EventTarget:
        if payload_kind is None:
            return EventTarget(self.key, self.revision)
        return EventTarget(self.key, self.revision, self.payload_key(payload_kind))


@cache
def _by_key(*kinds: str | None) -> tuple[str, ...]:
    """Sort kinds of payload by their keys, which within one event differ only in their tags."""
    return tuple(sorted(filter(None, kinds), key=lambda kind: keys.row_key(kind, "", 0)))


_LOCATOR = f"""iif(typeof(e.content) = 'integer',
    (SELECT locator FROM locators WHERE id = {revisions.BASE} + e.content), e.content)"""
_COLUMNS = ", ".join(_LOCATOR if column == "content" else f"e.{column}" for column in Event._fields[:-4])
_SELECT = f"""
    SELECT {_COLUMNS}, s.key, s.provider, s.project_key,
           {revisions.event_revision("e")}
    FROM events e CROSS JOIN sessions s ON s.id = e.id >> {POSITION_BITS} WHERE {VISIBLE} AND """


def select_events(snapshot: Snapshot, condition: str, bindings: Any = None) -> Iterator[Event]:
    """Yield the events that fit `condition`: SQL over `e` and its session `s`, which may end in ORDER BY and LIMIT."""
    return map(Event._make, snapshot.db.execute(_SELECT + condition, bindings))


def event_at(snapshot: Snapshot, id_: int) -> Event | None:
    row = snapshot.value(_SELECT + "e.id = ?", (id_,))
    return row and Event._make(row)


def content_of(snapshot: Snapshot, event: Event) -> Content:
    """Return the event's message, input or output for people, who are told in its place if it is lost."""
    try:
        return _stored_content(snapshot, event)
    except BytesLost:
        return Content(_LOST)


def _stored_content(snapshot: Snapshot, event: Event) -> Content:
    if event.content is None:
        return Content("")
    return snapshot.content(event.session).resolve(
        event.content, event.source, event.offset, event.length, tool=event.kind in TOOL_KINDS
    )


def payload_of(snapshot: Snapshot, event: Event, kind: str) -> Content:
    if kind == PROVIDER_PAYLOAD:
        return snapshot.content(event.session).provider_payload(event.source, event.offset, event.length)
    return _stored_content(snapshot, event)


def payload_completeness(event: Event, kind: str) -> int:
    """Return how much of a payload is held. A record is whole even where the provider cut the output in it."""
    whole = kind == PROVIDER_PAYLOAD and event.completeness <= Completeness.TRUNCATED
    return Completeness.FULL if whole else event.completeness


def reference_to(snapshot: Snapshot, event: Event, kind: str) -> ContentValue:
    payload = payload_of(snapshot, event, kind)
    size, digest = payload.measure()
    encoding = "utf-8" if payload.encoding == "utf-8" else "canonical-json"
    complete = payload_completeness(event, kind) == Completeness.FULL
    return ContentValue(str(size), digest, encoding, None, complete, event.target(kind))
