"""This module reads payloads that stay in the archive, so that a page can start anywhere in one."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ...store import records
from ...store.archive import SessionBytes
from ...store.content import LiftedContent, RawContent, SessionContent
from ...store.keys import canonical_json, sorted_json

CHUNK_BYTES = 64 << 10
# As many as a cursor has room for.
_MOST_STRINGS = 800
Streamed = LiftedContent | RawContent


class Outline(NamedTuple):
    """An outline says where an oversized record's long strings lie. A cursor keeps it for the later pages."""

    source: int
    offset: int
    # None if the record is too large even without them.
    strings: list[tuple[int, int]] | None


class OutlinedContent(SessionContent):
    def __init__(self, held: SessionBytes, outline: Outline | None) -> None:
        super().__init__(held)
        self.outline = outline

    def record(self, source: int, offset: int, length: int) -> object:
        if length > records.LIFT_ABOVE and self._at != (source, offset):
            self._at, self._record = (source, offset), None
            with suppress(ValueError):
                self._record = records.parse(self._lifted(source, offset, offset + length) or b"")
        return super().record(source, offset, length)

    def _lifted(self, source: int, start: int, end: int) -> bytes | None:
        if self.outline and self.outline[:2] == (source, start):
            return self._around(self.outline, end)
        lifted = records.lift(self.held.chunks(source, start, end), start)
        markers = records.MARKER.findall((lifted or b"").decode(errors="replace"))
        strings = [(int(first), int(last)) for first, last in markers]
        outline = Outline(source, start, None if lifted is None else strings)
        # The record's own text may look like a marker.
        edges = [start, *(edge for string in strings for edge in string), end]
        sound = len(strings) <= _MOST_STRINGS and edges == sorted(edges) and self._around(outline, end) == lifted
        self.outline = outline if sound else None
        return lifted

    def _around(self, outline: Outline, end: int) -> bytes | None:
        if outline.strings is None:
            return None
        parts, done = [], outline.offset
        for first, last in outline.strings:
            parts += [self.held.read(outline.source, done, first), f"\ue000{first}-{last}\ue001".encode()]
            done = last
        return b"".join([*parts, self.held.read(outline.source, done, end)])


def character_start(data: bytes | bytearray, at: int) -> int:
    """Return the last character boundary at or before `at`. Among broken bytes, any place is one."""
    if at >= len(data):
        return len(data)
    return next((cut for cut in range(at, max(at - 4, -1), -1) if data[cut] & 0xC0 != 0x80), at)


def cut(data: bytes, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Cut bytes into chunks, and yield each with its offset."""
    while start < len(data):
        end = character_start(data, start + CHUNK_BYTES)
        yield start, data[start:end]
        start = end


def chunks_from(payload: Streamed, first_part: int = 0, offset: int = 0) -> Iterator[tuple[int, int, bytes]]:
    """Yield the payload's chunks, each with the part and the offset in it from which it can be read again."""
    for number, part in enumerate(_parts(payload)[first_part:], first_part):
        chunks = cut(part, offset) if isinstance(part, bytes) else _read(payload, part, offset)
        yield from ((number, at, chunk) for at, chunk in chunks)
        offset = 0


def _parts(payload: Streamed) -> list[bytes | range]:
    """Split a payload into bytes at hand and ranges of the source."""
    if isinstance(payload, RawContent):
        return [range(payload.start, payload.end)]
    text = payload.value if type(payload.value) is str else canonical_json(payload.value).decode()
    return [part.encode() if isinstance(part, str) else part for part in payload.parts(text)]


def _read(payload: Streamed, part: range, offset: int) -> Iterator[tuple[int, bytes]]:
    while offset < len(part):
        start = part[offset]
        # The few bytes beyond a chunk show whether its end would cut a character or an escape.
        data = payload.held.read(payload.source, start, min(part.stop, start + CHUNK_BYTES + 16))
        if isinstance(payload, RawContent):
            size = character_start(data, CHUNK_BYTES)
            chunk = data[:size].decode(errors="replace").encode()
        else:
            size = len(data) if len(data) <= CHUNK_BYTES else records.whole_characters(data, CHUNK_BYTES) or len(data)
            text = records.string_text(data[:size])
            chunk = text.encode() if payload.encoding == "utf-8" else sorted_json(text)[1:-1]
        yield offset, chunk
        offset += size
