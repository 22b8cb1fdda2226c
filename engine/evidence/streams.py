"""A target's bytes, with marks between them from which a later page can go on without reading the earlier ones."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

from ...schemas.facts import POSITION_BITS, Completeness, Kind, Scope
from ...schemas.times import utc_text
from ..store import events, keys
from ..store.archive import SessionBytes
from ..store.canonical import sorted_json
from ..store.content import Content
from ..store.events import PROVIDER_PAYLOAD, TOOL_KINDS, Event
from ..store.metadata import metadata_of
from ..store.snapshot import Snapshot
from . import large
from .targets import Named

# Lines are canonical JSON. Their keys are fixed, so they stand here in order: sorting them would halve the pace.
_FORMAT = '"format":"threadshare-insights-evidence-line@v1"'
_CHUNK_LINE = (
    b"{%s," % _FORMAT.encode()
    + b'"payloadChunk":{"byteLength":"%d","content":%s,"ordinal":"%d","payloadKey":"%s","sha256":"%s"}}\n'
)


class Mark(NamedTuple):
    """The start of an event or, with `payload`, of one chunk of a payload that is read from the archive."""

    event: int
    payload: str | None = None
    ordinal: int = 0
    part: int = 0
    offset: int = 0


class Stream:
    def __init__(self, snapshot: Snapshot, named: Named, include: Sequence[str], outline: large.Outline | None) -> None:
        self._snapshot, self._named = snapshot, named
        self._envelopes, self._payloads = "envelope" in include, "payload" in include
        self.content = large.OutlinedContent(SessionBytes(snapshot.archive, named.first >> POSITION_BITS), outline)

    def read(self, start: Mark) -> Iterator[Mark | bytes]:
        named = self._named
        chosen = f"e.id BETWEEN ? AND ? AND {named.condition} ORDER BY e.id"
        for event in events.select_events(self._snapshot, chosen, (start.event, named.last)):
            resumed = start if start.payload and event.id == start.event else None
            yield resumed or Mark(event.id)
            if named.payload_kind:
                yield from self._bytes(event, named.payload_kind, resumed)
                continue
            key, kinds = event.key, event.payload_kinds if self._payloads else []
            if resumed:
                yield from self._chunk_lines(event, resumed)
                kinds = kinds[kinds.index(str(resumed.payload)) + 1 :]
            elif self._envelopes:
                yield self._envelope(event, key)
            for kind in kinds:
                yield from self._payload_lines(event, key, kind)

    def _payload(self, event: Event, kind: str) -> Content:
        record = event.source, event.offset, event.length
        if kind == PROVIDER_PAYLOAD:
            return self.content.provider_payload(*record)
        return self.content.resolve(str(event.content), *record, tool=event.kind in TOOL_KINDS)

    def _bytes(self, event: Event, kind: str, resumed: Mark | None) -> Iterator[Mark | bytes]:
        payload = self._payload(event, kind)
        if not isinstance(payload, large.Streamed):
            yield from payload.chunks()
            return
        start = resumed or Mark(event.id, kind)
        for ordinal, (part, offset, chunk) in enumerate(large.chunks_from(payload, *start[-2:]), start.ordinal):
            yield Mark(event.id, kind, ordinal, part, offset)
            yield chunk

    def _chunk_lines(self, event: Event, start: Mark) -> Iterator[Mark | bytes]:
        kind, mark = str(start.payload), start
        for item in self._bytes(event, kind, start):
            if isinstance(item, Mark):
                yield (mark := item)
            else:
                yield _chunk_line(event.payload_key(kind), mark.ordinal, item)

    def _payload_lines(self, event: Event, event_key: str, kind: str) -> Iterator[Mark | bytes]:
        payload, key = self._payload(event, kind), event.payload_key(kind)
        if payload.streamed:
            data, (size, digest) = b"", payload.measure()
        else:
            (data,) = payload.chunks()
            size, digest = len(data), sha256(data).hexdigest()
        completeness = Completeness.names[events.payload_completeness(event, kind)]
        yield (
            f'{{{_FORMAT},"payload":{{"byteLength":"{size}","completeness":"{completeness}",'
            f'"encoding":"{payload.encoding}","eventKey":"{event_key}","kind":"{kind}","payloadKey":"{key}",'
            f'"sha256":"{digest}"}}}}\n'
        ).encode()
        if len(data) == size <= large.CHUNK_BYTES:
            yield _chunk_line(key, 0, data, digest)
        elif payload.streamed:
            yield from self._chunk_lines(event, Mark(event.id, kind))
        else:
            yield from (_chunk_line(key, ordinal, chunk) for ordinal, (_, chunk) in enumerate(large.cut(data)))

    def _envelope(self, event: Event, key: str) -> bytes:
        metadata = sorted_json(metadata_of(self._snapshot, event)).decode()
        at = "null" if event.at is None else f'"{utc_text(event.at)}"'
        project = "null" if event.project_key is None else f'"{event.project_key}"'
        turn = "null" if event.turn is None else f'"{keys.row_key("turn", event.session_key, event.turn)}"'
        return (
            f'{{"event":{{"completeness":"{Completeness.names[event.completeness]}","eventKey":"{key}",'
            f'"kind":"{Kind.names[event.kind]}","metadata":{metadata},"observedAt":{at},'
            f'"originScope":"{Scope.names[event.scope]}","projectKey":{project},"provider":"{event.provider}",'
            f'"revision":"{event.revision}","sessionKey":"{event.session_key}","turnKey":{turn}}},{_FORMAT}}}\n'
        ).encode()


def _chunk_line(payload_key: str, ordinal: int, chunk: bytes, digest: str | None = None) -> bytes:
    digest = digest or sha256(chunk).hexdigest()
    return _CHUNK_LINE % (len(chunk), sorted_json(chunk.decode()), ordinal, payload_key.encode(), digest.encode())
