"""This module parses JSON records as logs hold them: with broken text, and with strings too large for memory."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ...schemas.patterns import regex

# A longer record is parsed with the middle of each oversized string left in the archive, behind a marker.
LIFT_ABOVE = 1 << 20
# What remains of it may be this long.
RECORD_LIMIT = 4 << 20
# And it may have about so many values, each of which takes up to 100 bytes of memory.
_MOST_VALUES = 300_000
_STRING_LIMIT = 64 << 10
_KEPT = 2048
MARKER_START = "\ue000"
MARKER = regex("\ue000([0-9]{1,15})-([0-9]{1,15})\ue001")

_decode = msgspec.json.Decoder().decode
_SURROGATE_ESCAPE = regex(
    r"(\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
)
_STRING_BODY = regex(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
# Whole escapes only, and never half of a surrogate pair that the next bytes might complete.
# Without `|(?!)`, Python before 3.11.5 keeps what a failed last repeat has consumed.
_WHOLE_ESCAPES = regex(
    rb"(?:[^\\]++|\\[^u]|\\u[dD][89abAB]..(?:\\u[dD][c-fC-F]..|(?=.{6}))|\\u(?![dD][89abAB])....|(?!))*+", re.DOTALL
)


def parse(data: bytes) -> Any:
    """Parse JSON, or raise ValueError. Bytes that are not UTF-8 and lone surrogates become U+FFFD."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return _decode(_SURROGATE_ESCAPE.sub(lambda m: m[1] or "\ufffd", data.decode("utf-8-sig", "replace")))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def lift(chunks: Iterable[bytes], offset: int) -> bytes | None:
    """Return the record that starts at `offset` less its oversized strings, or None if it is still too large."""
    kept = bytearray()
    pending = b""
    # Of the string being read: its bytes not yet lifted, and the source range that was.
    string: bytearray | None = None
    lifted_from = lifted_to = 0
    for chunk in chunks:
        data, at = pending + chunk, 0
        while at < len(data):
            if string is None:
                quote = data.find(b'"', at) + 1
                kept += data[at : quote or len(data)]
                at = quote or len(data)
                if quote:
                    string, lifted_from, lifted_to = bytearray(), 0, offset + at
                continue
            end = _matched(_STRING_BODY, data, at, len(data))
            string += data[at:end]
            at = end
            if len(string) > _STRING_LIMIT:
                if not lifted_from:
                    head = whole_characters(string, _KEPT)
                    kept += string[:head]
                    lifted_from = lifted_to + head
                cut = whole_characters(string, len(string) - _KEPT)
                lifted_to += cut
                del string[:cut]
            if data[at : at + 1] != b'"':
                break
            if lifted_from:
                kept += f"\ue000{lifted_from}-{lifted_to}\ue001".encode()
            kept += string + b'"'
            string, at = None, at + 1
        pending, offset = data[at:], offset + at
        if len(kept) > RECORD_LIMIT:
            return None
    return None if sum(map(kept.count, b",[{")) > _MOST_VALUES else bytes(kept) + (string or b"")


def unescape(chunks: Iterable[bytes]) -> Iterator[str]:
    """Yield the text of a range that was lifted out of a JSON string."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        cut = whole_characters(pending, max(0, len(pending) - 16))
        yield string_text(pending[:cut])
        pending = pending[cut:]
    yield string_text(pending)


def string_text(body: bytes) -> str:
    try:
        return parse(b'"' + body + b'"')
    except ValueError:
        return body.decode(errors="replace")


def _matched(pattern: re.Pattern[bytes], data: bytes | bytearray, start: int, end: int) -> int:
    match = pattern.match(data, start, end)
    return match.end() if match else start


def whole_characters(body: bytes | bytearray, limit: int) -> int:
    """Return the greatest length up to `limit` that cuts neither an escape nor a UTF-8 sequence."""
    cut = _matched(_WHOLE_ESCAPES, body, 0, limit) if b"\\" in body else limit
    return next((at for at in range(cut, max(cut - 4, 0), -1) if body[at] & 0xC0 != 0x80), cut)
