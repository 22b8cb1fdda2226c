"""`insights evidence`: one page of a target's byte stream."""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ...schemas.errors import BackloreError, CursorStale
from ...schemas.evidence import ByteRange, EvidenceRequest, EvidenceResponse
from ..cursors import Cursors
from ..store.snapshot import Snapshot
from . import targets
from .large import Outline, character_start
from .streams import Mark, Stream


class Position(NamedTuple):
    """What a cursor holds. Only the first page reads the whole stream, for its digest and length."""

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
    named = targets.resolve(snapshot, request.target)
    if named.revision != request.target.revision:
        code = "TS_INSIGHTS_PAYLOAD_CHANGED" if opened else "TS_INSIGHTS_TURN_CHANGED"
        raise BackloreError("The target has changed since that revision.", "Repeat the query that gave it.", code=code)
    if opened and not opened.is_of(snapshot):
        raise CursorStale("The store has changed since the cursor was issued.")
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
