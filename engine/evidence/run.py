"""`insights evidence`: one page of a target's byte stream."""

from hashlib import sha256
from typing import NamedTuple

import msgspec

from ...schemas.errors import BackloreError, CursorStale
from ...schemas.evidence import ByteRange, EvidenceRequest, EvidenceResponse
from ..cursors import Cursors
from ..store.snapshot import Snapshot
from . import streams, targets


class Position(NamedTuple):
    digest: str
    total: int
    offset: int
    # The same place, as an event and the bytes of it that were read.
    event: int
    within: int


def run_evidence(snapshot: Snapshot, request: EvidenceRequest) -> EvidenceResponse:
    cursors = Cursors(snapshot, "evidence", msgspec.structs.replace(request, cursor=None))
    opened = request.cursor and cursors.open(request.cursor)
    named = targets.resolve(snapshot, request.target)
    if named.revision != request.target.revision:
        code = "TS_INSIGHTS_PAYLOAD_CHANGED" if opened else "TS_INSIGHTS_TURN_CHANGED"
        raise BackloreError("The target has changed since that revision.", "Repeat the query that gave it.", code=code)
    if opened and not opened.is_of(snapshot):
        raise CursorStale("The store has changed since the cursor was issued.")
    if opened:
        start = Position(*opened.position)
    else:
        digest, total = sha256(), 0
        for _, pieces in streams.parts(snapshot, named, request.include, named.first):
            for piece in pieces:
                digest.update(piece)
                total += len(piece)
        start = Position(digest.hexdigest(), total, 0, named.first, 0)
    page, end = _page(snapshot, named, request, start)
    return EvidenceResponse(
        format="threadshare-insights-evidence@v2",
        snapshot=snapshot.identity,
        source_freshness=snapshot.freshness,
        target=request.target,
        revision=named.revision,
        payload_sha256=start.digest,
        total_bytes=str(start.total),
        range=ByteRange(str(start.offset), str(end.offset)),
        content=page.decode(),
        next_cursor=None if end.offset == end.total else cursors.issue(end),
        complete=end.offset == end.total,
    )


def _page(
    snapshot: Snapshot, named: targets.Named, request: EvidenceRequest, start: Position
) -> tuple[bytearray, Position]:
    page, skip = bytearray(), start.within
    for event, pieces in streams.parts(snapshot, named, request.include, start.event):
        within = 0
        for whole in pieces:
            piece, within, skip = whole[skip:], within + len(whole), max(0, skip - len(whole))
            taken = streams.character_start(piece, request.max_bytes - len(page))
            page += piece[:taken]
            if taken < len(piece):
                within -= len(piece) - taken
                return page, start._replace(offset=start.offset + len(page), event=event, within=within)
    return page, start._replace(offset=start.total)
