"""This module draws one session's lines from a file that holds other sessions too."""

import struct
from collections.abc import Iterator
from typing import IO
from zlib import crc32

import msgspec
from msgspec import Struct

from ...schemas.disk import Disk, open_fetched
from ...schemas.sources import Source, Span

# A line's offset and length.
_PLACE = struct.Struct("<QI")
_CHUNK_BYTES = 64 << 10


class Share(Struct, array_like=True):
    """A share lists one session's lines of a file."""

    session: str
    places: bytearray = msgspec.field(default_factory=bytearray)
    size: int = 0
    # Of the lines' own checksums.
    crc: int = 0

    def add(self, offset: int, length: int, crc: int) -> None:
        self.places += _PLACE.pack(offset, length)
        self.size, self.crc = self.size + length + 1, crc32(crc.to_bytes(4), self.crc)

    @property
    def stamp(self) -> str:
        return f":{self.size}.{self.crc}"

    def source(self, name: str, path: str, modified_at: int, host: str, rank: int = 0) -> Source:
        """Return the source whose content `lines_of` yields."""
        found = (path, self.stamp, self.size, modified_at, "log", "extract", rank, host, bytes(self.places))
        return Source(self.session, name, *found)


class FileBytes:
    """This class reads ranges of an open file, as `LineReader` asks for them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def chunks(self, source: int, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            self._file.seek(start)
            if not (chunk := self._file.read(min(_CHUNK_BYTES, end - start))):
                return
            start += len(chunk)
            yield chunk

    def crc(self, start: int, end: int, crc: int = 0) -> int:
        for chunk in self.chunks(0, start, end):
            crc = crc32(chunk, crc)
        return crc

    def line_at(self, offset: int) -> int:
        return 1 + sum(chunk.count(b"\n") for chunk in self.chunks(0, 0, offset))


def spans_of(source: Source) -> list[Span]:
    """Return few ranges that cover a share's lines. Lines that lie close together share one."""
    spans: list[Span] = []
    for offset, length in _PLACE.iter_unpack(source.data or b""):
        start = spans.pop()[0] if spans and 0 <= offset - spans[-1][1] < _CHUNK_BYTES else offset
        spans.append((start, offset + length))
    return spans


def lines_of(source: Source, disk: Disk) -> Iterator[bytes]:
    """Yield the lines of the share that discovery found. Its places are void if the file was rewritten since."""
    read = Share(source.session)
    with open_fetched(source.fetched) if source.fetched else disk.open(source.path) as file:
        held = FileBytes(file)
        for offset, length in _PLACE.iter_unpack(source.data or b""):
            crc = 0
            for chunk in held.chunks(0, offset, offset + length):
                crc = crc32(chunk, crc)
                yield chunk
            yield b"\n"
            read.add(offset, length, crc)
    if read.stamp != source.stamp:
        raise OSError("It was rewritten while it was read. The next sync reads it again")
