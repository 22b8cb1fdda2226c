"""This module takes apart JSON of any size by the byte ranges of its values, so that each can be parsed alone."""

import re
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import msgspec

from ..engine.store import records

# Yields the bytes from one offset up to another.
Read = Callable[[int, int], Iterator[bytes]]
# An object's key, or a list's index.
Key = str | int

_BETWEEN_MEMBERS = re.compile(rb'[^][{}",:]*+')
_IN_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
# Up to a bracket or a string that does not end in this chunk, or that nests deeper than the pattern does.
# Without `|(?!)`, Python before 3.11.5 keeps what a failed last repeat has consumed.
_LEVEL = rb'(?:[^][{}"]++|"%s"|%%s(?!))*+' % _IN_STRING.pattern
_WHOLE_VALUES = re.compile(
    reduce(lambda inner, _: _LEVEL % (rb"[\[{]%s[\]}]|" % inner), range(3), _LEVEL % b""), re.DOTALL
)
_split = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


class JsonRange(NamedTuple):
    """This is one JSON value that stays where it is stored."""

    read: Read
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def chunks(self) -> Iterator[bytes]:
        return self.read(self.start, self.end)

    def parsed(self) -> Any:
        """Return the value with its oversized strings lifted out, or None if it is damaged or still too large."""
        data = records.lift(self.chunks(), self.start) if self.size > records.LIFT_ABOVE else b"".join(self.chunks())
        try:
            return records.parse(data or b"")
        except ValueError:
            return None

    def members(self) -> Iterator[tuple[Key, "JsonRange"]]:
        """Yield what an object or a list holds. Of one that is torn, the last member is torn too."""
        if self.size > records.LIFT_ABOVE:
            return self._scanned()
        data = b"".join(self.chunks())
        try:
            return self._found_in(data, _split(data))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return self._scanned()

    def _found_in(self, data: bytes, split: dict[str, Any] | list[Any]) -> Iterator[tuple[Key, "JsonRange"]]:
        """Place the members that the decoder has split off, which is many times quicker than scanning for them."""
        end = 0
        for key, raw in split.items() if isinstance(split, dict) else enumerate(split):
            # Equal bytes are an equal value, wherever they stand. Only a repeated key puts members out of order.
            start = found if (found := data.find(raw, end)) >= 0 else data.find(raw)
            end = start + len(raw)
            yield key, JsonRange(self.read, self.start + start, self.start + end)

    def _scanned(self) -> Iterator[tuple[Key, "JsonRange"]]:
        start, index, key = self.end, 0, None
        for offset, mark in self._own_marks():
            piece, start = JsonRange(self.read, start, offset), offset + 1
            if mark == b":":
                key = str(piece.parsed())
            elif mark not in b"[{" and any(chunk.strip() for chunk in piece.chunks()):
                yield index if key is None else key, piece
                index, key = index + 1, None

    def _own_marks(self) -> Iterator[tuple[int, bytes]]:
        """Yield the outer brackets, and the commas and colons directly within them."""
        base, depth, in_string, escaped = self.start, 0, False, False
        for chunk in self.chunks():
            at, escaped = int(escaped), False
            while at < len(chunk):
                pattern = _IN_STRING if in_string else _WHOLE_VALUES if depth > 1 else _BETWEEN_MEMBERS
                at = (skipped.end() if (skipped := pattern.match(chunk, at)) else at) + 1
                if (mark := chunk[at - 1 : at]) == b'"':
                    in_string = not in_string
                elif mark == b"\\":
                    escaped = True
                elif mark:
                    depth += mark in b"[{"
                    if depth == 1:
                        yield base + at - 1, mark
                    if mark in b"]}" and (depth := depth - 1) <= 0:
                        return
            base += len(chunk)
        if depth:
            yield self.end, b","
