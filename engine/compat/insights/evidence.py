"""`insights evidence` gives the exact bytes behind an event, a turn, a session or an attempt chain, in pages."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from ....schemas.errors import BackloreError
from ....schemas.evidence import (
    ByteRange,
    ChainTarget,
    EvidenceRequest,
    EvidenceResponse,
    SessionTarget,
    Target,
    TurnTarget,
)
from ....schemas.facts import POSITION_BITS, POSITION_MASK, Completeness, Kind, Scope
from ....schemas.insights import EventTarget
from ....schemas.times import utc_text
from ...query.cursors import Cursors
from ...store import events, keys, revisions
from ...store.archive import SessionBytes, id_range
from ...store.content import Content
from ...store.events import PROVIDER_PAYLOAD, TOOL_KINDS, Event
from ...store.keys import sorted_json
from ...store.metadata import metadata_of
from ...store.snapshot import VISIBLE, Snapshot
from . import large_records
from .large_records import Outline, character_start

# Lines are canonical JSON. Their keys are fixed, so they stand here in order: sorting them would halve the pace.
_FORMAT = '"format":"threadshare-insights-evidence-line@v1"'
_CHUNK_LINE = (
    b"{%s," % _FORMAT.encode()
    + b'"payloadChunk":{"byteLength":"%d","content":%s,"ordinal":"%d","payloadKey":"%s","sha256":"%s"}}\n'
)


class Mark(NamedTuple):
    """A mark is the start of an event or, with `payload`, of one chunk of a payload that is read from the archive."""

    event: int
    payload: str | None = None
    ordinal: int = 0
    part: int = 0
    offset: int = 0


class Position(NamedTuple):
    """A position is what a cursor holds. Only the first page reads the whole stream, for its digest and length."""

    digest: str
    total: int
    offset: int
    # The same place, as a mark and the bytes after it.
    mark: Mark
    skip: int
    outline: Outline | None


class Page(NamedTuple):
    data: bytearray
    mark: Mark
    skip: int
    # What did not fit of the last bytes that were read.
    excess: bytes


def run_evidence(snapshot: Snapshot, request: EvidenceRequest) -> EvidenceResponse:
    cursors = Cursors(snapshot, "evidence", msgspec.structs.replace(request, cursor=None))
    opened = cursors.open(request.cursor) if request.cursor else None
    named = resolve(snapshot, request.target)
    if named.revision != request.target.revision:
        code = "TS_INSIGHTS_PAYLOAD_CHANGED" if opened else "TS_INSIGHTS_TURN_CHANGED"
        raise BackloreError("The target has changed since that revision.", "Repeat the query that gave it.", code=code)
    if opened:
        opened.require_snapshot(snapshot)
    start = msgspec.convert(opened.position, Position) if opened else Position("", 0, 0, Mark(named.first), 0, None)
    stream = Stream(snapshot, named, request.include, start.outline)
    items = stream.read(start.mark)
    page = _take(items, start, request.max_bytes)
    outline = stream.content.outline
    digest, total = (start.digest, start.total) if opened else _measure(page, items)
    end = Position(digest, total, start.offset + len(page.data), page.mark, page.skip, outline)
    return EvidenceResponse(
        format="threadshare-insights-evidence@v2",
        snapshot=snapshot.identity,
        source_freshness=snapshot.freshness,
        target=request.target,
        revision=named.revision,
        payload_sha256=digest,
        total_bytes=str(total),
        range=ByteRange(str(start.offset), str(end.offset)),
        content=page.data.decode(),
        next_cursor=None if end.offset == total else cursors.issue(end),
        complete=end.offset == total,
    )


def _take(items: Iterator[Mark | bytes], start: Position, size: int) -> Page:
    data, mark, skip = bytearray(), start.mark, start.skip
    # Where the last mark stands, counted from the page's start.
    marked = -skip
    for item in items:
        if isinstance(item, Mark):
            mark, marked = item, len(data) - skip
        elif skip:
            data += item[skip:]
            skip = max(0, skip - len(item))
        else:
            data += item
        if len(data) > size:
            break
    end = character_start(data, size)
    excess = bytes(data[end:])
    del data[end:]
    return Page(data, mark, end - marked, excess)


def _measure(page: Page, rest: Iterator[Mark | bytes]) -> tuple[str, int]:
    digest, total = sha256(page.data), len(page.data) + len(page.excess)
    digest.update(page.excess)
    for item in rest:
        if isinstance(item, bytes):
            digest.update(item)
            total += len(item)
    return digest.hexdigest(), total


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
    """Return the ids of the invocations and results in the chain whose first use has this id, in source order."""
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


class Stream:
    def __init__(
        self, snapshot: Snapshot, named: Named, include: Sequence[str], outline: large_records.Outline | None
    ) -> None:
        self._snapshot, self._named = snapshot, named
        self._envelopes, self._payloads = "envelope" in include, "payload" in include
        self.content = large_records.OutlinedContent(
            SessionBytes(snapshot.archive, named.first >> POSITION_BITS), outline
        )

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
        if not isinstance(payload, large_records.Streamed):
            yield from payload.chunks()
            return
        start = resumed or Mark(event.id, kind)
        for ordinal, (part, offset, chunk) in enumerate(large_records.chunks_from(payload, *start[-2:]), start.ordinal):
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
        if len(data) == size <= large_records.CHUNK_BYTES:
            yield _chunk_line(key, 0, data, digest)
        elif payload.streamed:
            yield from self._chunk_lines(event, Mark(event.id, kind))
        else:
            yield from (_chunk_line(key, ordinal, chunk) for ordinal, (_, chunk) in enumerate(large_records.cut(data)))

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
