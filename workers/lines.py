"""This module splits a log into records. One bad line costs only itself."""

import json
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, Protocol
from zlib import crc32

from ..engine.store import records

# (offset, length, CRC-32, the record or None)
Line = tuple[int, int, int, dict[str, Any] | None]

_PIECE = re.compile(rb"[^\0]+")
_BLANK = b"\0\r\n\t "
_RECOVERY_ATTEMPTS = 200
_IN_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
# Up to a bracket, or to a string that does not end in this chunk.
# Without `|(?!)`, Python before 3.11.5 keeps what a failed last repeat has consumed.
_BETWEEN_BRACKETS = re.compile(rb'(?:[^][{}"]++|"%s"|(?!))*+' % _IN_STRING.pattern, re.DOTALL)


class Bytes(Protocol):
    def chunks(self, source: int, start: int, end: int) -> Iterator[bytes]: ...


class LineReader:
    """This reader yields a log's records.

    `offset` ends before an unfinished last line, unless the log is `closed` and cannot finish it.
    """

    def __init__(self, held: Bytes, source: int, start: int, end: int, *, closed: bool) -> None:
        self._held, self._source, self._end, self._closed = held, source, end, closed
        self.offset = start

    def __iter__(self) -> Iterator[Line]:
        parse, tail, skipped = records.parse, b"", 0
        for chunk in self._held.chunks(self._source, self.offset, self._end):
            offset, start = self.offset, 0
            # `split` looks at one byte after another, and takes several times as long.
            while (end := chunk.find(b"\n", start)) >= 0:
                line, start = chunk[start:end], end + 1
                if tail or skipped:
                    line, tail = tail + line, b""
                    if skipped or len(line) > records.LIFT_ABOVE:
                        yield self.whole(offset, skipped + len(line))
                        offset, skipped = offset + skipped + len(line) + 1, 0
                        continue
                try:
                    record = parse(line) if line[-1:] == b"}" else None
                except ValueError:
                    record = None
                if record is None:
                    yield from _salvage(line, offset)
                else:
                    yield offset, len(line), crc32(line), record
                offset += len(line) + 1
            self.offset, tail = offset, tail + chunk[start:]
            if len(tail) > records.LIFT_ABOVE:
                skipped, tail = skipped + len(tail), b""
        for line in [self.whole(self.offset, skipped + len(tail))] if skipped else _salvage(tail, self.offset):
            if line[3] is None and not self._closed:
                return
            self.offset = line[0] + line[1]
            yield line
        self.offset = self._end

    def document(self) -> Iterator[Line]:
        """Yield the records of a source that is one JSON object of any size: its other fields, then each object in its
        lists.
        """
        start, self.offset = self.offset, self._end
        if start == self._end:
            return
        rest, items = _split_document(self._held.chunks(self._source, start, self._end))
        offset, length, crc, _ = self.whole(start, items[0] if items else self._end - start)
        yield offset, length, crc32(rest, crc), _record(rest)
        for n in range(0, len(items), 2):
            yield self.whole(start + items[n], items[n + 1] - items[n])

    def whole(self, offset: int, length: int) -> Line:
        """Read a range of any size as one record."""
        start, end, crc = None, offset, 0
        for chunk in self._held.chunks(self._source, offset, offset + length):
            if kept := len(chunk.rstrip(_BLANK)):
                start = offset + len(chunk) - len(chunk.lstrip(_BLANK)) if start is None else start
                end = offset + kept
            offset += len(chunk)
        start = end if start is None else start
        for chunk in self._held.chunks(self._source, start, end):
            crc = crc32(chunk, crc)
        chunks = self._held.chunks(self._source, start, end)
        data = records.lift(chunks, start) if end - start > records.LIFT_ABOVE else b"".join(chunks)
        return start, end - start, crc, _record(data or b"")


def _split_document(chunks: Iterable[bytes]) -> tuple[bytes, "array[int]"]:
    """Return the document with `0` in place of each object in its own lists, and where each starts and ends."""
    rest, items = bytearray(), array("q")
    depth = base = 0
    in_list = in_item = in_string = escaped = False
    for chunk in chunks:
        at, kept_from = int(escaped), 0
        escaped = False
        while at < len(chunk):
            skipped = (_IN_STRING if in_string else _BETWEEN_BRACKETS).match(chunk, at)
            at = (skipped.end() if skipped else at) + 1
            mark = chunk[at - 1 : at]
            if mark == b'"':
                in_string = not in_string
            elif mark == b"\\":
                escaped = True
            elif mark in (b"{", b"["):
                depth += 1
                in_list = mark == b"[" if depth == 2 else in_list
                if depth == 3 and in_list and mark == b"{":
                    rest += chunk[kept_from : at - 1] + b"0"
                    items.append(base + at - 1)
                    in_item = True
            elif mark:
                depth -= 1
                if depth == 2 and in_item:
                    items.append(base + at)
                    in_item, kept_from = False, at
        if not in_item and len(rest) < records.RECORD_LIMIT:
            rest += chunk[kept_from:]
        base += len(chunk)
    if in_item:
        items.append(base)
    return bytes(rest), items


def _record(data: bytes) -> dict[str, Any] | None:
    try:
        record = records.parse(data)
    except ValueError:
        return None
    return record if type(record) is dict else None


def _salvage(line: bytes, offset: int) -> Iterator[Line]:
    """Yield the records in a line that has NUL runs, a CR, or records and a torn one run together."""
    for piece in _PIECE.finditer(line):
        data, start = piece[0].rstrip(), offset + piece.start()
        while stripped := data.lstrip():
            data, start = stripped, start + len(data) - len(stripped)
            if start == 0 and data == b"\xef\xbb\xbf":
                break
            record, length = _record(data), len(data)
            if record is None:
                length = _leading_record(data) or _trailing_record(data) or length
                record = _record(data[:length])
            yield start, length, crc32(data[:length]), record
            data, start = data[length:], start + length


def _leading_record(data: bytes) -> int | None:
    """Return the length of a whole record that the data begins with."""
    try:
        return json.JSONDecoder().raw_decode(data.decode("latin-1"))[1] if data[:1] == b"{" else None
    except (ValueError, RecursionError):
        return None


def _trailing_record(data: bytes) -> int | None:
    """Return where a whole record starts that follows a fragment. An object that is a value of the fragment is none."""
    opening, start = data[: data.find(b":") + 1], 0
    for _ in range(_RECOVERY_ATTEMPTS if data.endswith(b"}") else 0):
        start = data.find(b'{"', start + 1)
        if start < 0:
            break
        is_value = data[start - 2 : start] in (b'":', b":[", b"},") and not data.startswith(opening, start)
        if not is_value and _record(data[start:]) is not None:
            return start
    return None
