"""A target's bytes. They come in parts that can each be made anew, so a later page need not read the earlier ones."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from ...schemas import times
from ...schemas.facts import Completeness, Kind, Scope
from ..store import events, keys
from ..store.canonical import sorted_json
from ..store.content import Content
from ..store.events import Event
from ..store.metadata import metadata_of
from ..store.snapshot import Snapshot
from .targets import Named

CHUNK_BYTES = 64 << 10
_LINE = "threadshare-insights-evidence-line@v1"


def parts(snapshot: Snapshot, named: Named, include: list[str], start: int) -> Iterator[tuple[int, Iterable[bytes]]]:
    """Each event from the id `start` on, with its bytes."""
    chosen = events.select_events(
        snapshot, f"e.id BETWEEN ? AND ? AND {named.condition} ORDER BY e.id", (start, named.last)
    )
    for event in chosen:
        if named.payload_kind:
            yield event.id, events.payload_of(snapshot, event, named.payload_kind).chunks()
        else:
            yield event.id, _lines(snapshot, event, include)


def character_start(data: bytes | bytearray, at: int) -> int:
    """The last character boundary at or before `at`."""
    while 0 < at < len(data) and data[at] & 0xC0 == 0x80:
        at -= 1
    return at


def _lines(snapshot: Snapshot, event: Event, include: list[str]) -> Iterator[bytes]:
    if "envelope" in include:
        yield _line("event", _envelope(snapshot, event))
    if "payload" not in include:
        return
    for kind in event.payload_kinds:
        payload, key = events.payload_of(snapshot, event, kind), event.payload_key(kind)
        size, digest = payload.measure()
        about = {
            "payloadKey": key,
            "eventKey": event.key,
            "kind": kind,
            "encoding": payload.encoding,
            "byteLength": str(size),
            "sha256": digest,
            "completeness": Completeness.names[events.payload_completeness(event, kind)],
        }
        yield _line("payload", about)
        for ordinal, chunk in enumerate(_chunks(payload)):
            about = {"payloadKey": key, "ordinal": str(ordinal), "byteLength": str(len(chunk))}
            yield _line("payloadChunk", about | {"content": chunk.decode(), "sha256": sha256(chunk).hexdigest()})


def _line(key: str, value: dict[str, Any]) -> bytes:
    return sorted_json({"format": _LINE, key: value}) + b"\n"


def _envelope(snapshot: Snapshot, event: Event) -> dict[str, Any]:
    return {
        "eventKey": event.key,
        "sessionKey": event.session_key,
        "turnKey": None if event.turn is None else keys.row_key("turn", event.session_key, event.turn),
        "provider": event.provider,
        "projectKey": event.project_key,
        "originScope": Scope.names[event.scope],
        "observedAt": None if event.at is None else times.utc_text(event.at),
        "kind": Kind.names[event.kind],
        "completeness": Completeness.names[event.completeness],
        "revision": event.revision,
        "metadata": metadata_of(snapshot, event),
    }


def _chunks(payload: Content) -> Iterator[bytes]:
    pending = b""
    for piece in payload.chunks():
        pending, start = pending + piece, 0
        while len(pending) - start > CHUNK_BYTES:
            end = character_start(pending, start + CHUNK_BYTES)
            yield pending[start:end]
            start = end
        pending = pending[start:]
    yield pending
