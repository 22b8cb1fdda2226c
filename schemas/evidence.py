"""This module defines the targets, the request and the response of `insights evidence`."""

from typing import Annotated, Literal

from msgspec import Meta

from .insights import Cursor, Decimal, EventTarget, Key, Response, Wire

MOST_BYTES = 1 << 20


class TurnTarget(Wire, tag_field="kind", tag="turn"):
    turn_key: Key
    revision: Key


class SessionTarget(Wire, tag_field="kind", tag="session"):
    session_key: Key
    revision: Key


class ChainTarget(Wire, tag_field="kind", tag="attempt-chain"):
    chain_key: Key
    revision: Key


Target = EventTarget | TurnTarget | SessionTarget | ChainTarget


class EvidenceRequest(Wire):
    format: Literal["threadshare-insights-evidence-request@v2"]
    target: Target
    include: Annotated[
        list[Literal["envelope", "payload"]], Meta(min_length=1, max_length=2, extra_json_schema={"uniqueItems": True})
    ]
    cursor: Cursor | None = None
    max_bytes: Annotated[int, Meta(ge=4, le=MOST_BYTES)] = MOST_BYTES

    def __post_init__(self) -> None:
        if len(set(self.include)) < len(self.include):
            raise ValueError("`include` has the same value twice")


class ByteRange(Wire):
    start: Decimal
    end: Decimal


class EvidenceResponse(Response):
    """`payloadSha256` and `totalBytes` describe the whole stream; `content` is the bytes in `range`."""

    format: Literal["threadshare-insights-evidence@v2"]
    target: Target
    revision: Key
    payload_sha256: Key
    total_bytes: Decimal
    range: ByteRange
    content: Annotated[str, Meta(max_length=MOST_BYTES)]
    next_cursor: Cursor | None
    complete: bool
