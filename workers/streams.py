"""This module reads a source's content as a stream of chunks, decompressed where the file is Zstandard."""

import sys
from collections.abc import Iterator
from typing import IO

import zstandard

from ..schemas.errors import Unpackable

_READ_BYTES = 256 << 10
HEADER_READ_BYTES = 16 << 10
# zstd expands up to 32,768-fold, so input is fed in small pieces to bound what one call returns.
_FEED_BYTES = 256
_WINDOW_LIMIT = 32 << 20
# Logs shrink 5 to 50-fold.
_BOMB_BYTES, _BOMB_RATIO = 1 << 30, 1000
TOO_EXPANSIVE = f"It expands past 1 GiB and {_BOMB_RATIO:,}-fold, as no log does."


class PlainStream:
    """This stream reads from `start` up to `end`, or as far as the file goes."""

    read_bytes = _READ_BYTES

    def __init__(self, file: IO[bytes], start: int = 0, end: int | None = None) -> None:
        self._file, self._end = file, sys.maxsize if end is None else end
        # Where a later read can go on: 0 if only reading from the start is safe.
        self.resume_at = start
        self.damage: str | None = None

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks(self.resume_at):
            self.resume_at += len(chunk)
            yield chunk

    def _chunks(self, position: int) -> Iterator[bytes]:
        self._file.seek(position)
        while chunk := self._file.read(min(self.read_bytes, self._end - position)):
            position += len(chunk)
            yield chunk


class ZstdStream(PlainStream):
    """This stream reads frame after frame. What can be decoded of a torn or damaged frame is kept, like a torn line."""

    def __iter__(self) -> Iterator[bytes]:
        decompressor = zstandard.ZstdDecompressor(max_window_size=_WINDOW_LIMIT)
        frame = None
        start = position = boundary = self.resume_at
        expanded = 0
        try:
            for chunk in self._chunks(position):
                at = 0
                while at < len(chunk):
                    piece = chunk[at : at + _FEED_BYTES]
                    if frame is None:
                        frame = decompressor.decompressobj(write_size=16 << 10)
                    data = frame.decompress(piece)
                    at, expanded = at + len(piece), expanded + len(data)
                    if expanded > max(_BOMB_BYTES, _BOMB_RATIO * (position + at - start)):
                        raise Unpackable(TOO_EXPANSIVE)
                    if frame.eof:
                        at -= len(frame.unused_data)
                        frame, boundary = None, position + at
                    if frame is None or data:
                        self.resume_at = 0 if frame else boundary
                    if data:
                        yield data
                position += len(chunk)
        except zstandard.ZstdError as error:
            self.damage = f"The Zstandard data after byte {boundary} cannot be read ({error})."


def stream_of(file: IO[bytes], form: str, start: int = 0, end: int | None = None) -> PlainStream:
    return ZstdStream(file, start, end) if form == "zstd" else PlainStream(file, start, end)


def first_line(file: IO[bytes], *, compressed: bool, limit: int = 1 << 20) -> bytes:
    """Return the first line that is not blank, cut at `limit`."""
    head, stream = b"", ZstdStream(file) if compressed else PlainStream(file)
    stream.read_bytes = HEADER_READ_BYTES
    for chunk in stream:
        head = (head + chunk).lstrip(b"\0\r\n\t ")
        if b"\n" in head or len(head) > limit:
            break
    return head[:limit].partition(b"\n")[0]
