"""This module splits an inbox file into its sessions' shares.

A line is parsed for that once, however often the file grows.
"""

import codecs
import re
import struct
from collections.abc import Iterator
from typing import IO
from zlib import crc32

import msgspec
from msgspec import Struct

from ....schemas.disk import Disk, FileInfo, note_unreachable
from ....schemas.sources import Source
from ...lines import LineReader
from ..base import Search
from ..memos import Memo
from .line import Line, name_of

# A line's offset and length.
_PLACE = struct.Struct("<QI")
_CHUNK_BYTES = 64 << 10
_BAD_LINE = "it is not a JSON object, and is kept as a bad line. Write each event as one object on one line"


class Share(Struct, array_like=True):
    """A share lists one session's lines of a file."""

    session: str
    places: bytearray = msgspec.field(default_factory=bytearray)
    size: int = 0
    # Of the lines' own checksums.
    crc: int = 0
    has_undated_line: bool = False

    def add(self, offset: int, length: int, crc: int) -> None:
        self.places += _PLACE.pack(offset, length)
        self.size, self.crc = self.size + length + 1, crc32(crc.to_bytes(4), self.crc)

    @property
    def stamp(self) -> str:
        return f":{self.size}.{self.crc}"


class LineWarning(Struct, array_like=True):
    """This records the first line with one kind of problem, and how many have it."""

    line: int
    problem: str
    count: int = 0


class Split(Struct, array_like=True):
    """A split holds the file's first `size` bytes, by session."""

    size: int = 0
    crc: int = 0
    shares: dict[str, Share] = {}
    warnings: dict[str, LineWarning] = {}
    # The session of the latest good line, which a bad line joins.
    latest: str | None = None


class _FileBytes:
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


def sources_in(search: Search, info: FileInfo, agent: str) -> Iterator[Source]:
    """Yield each session's share of a file, and warn of its bad lines."""
    memo = Memo(search.memos, f"inbox {agent} {info.path}", Split, info.stamp, info.modified_at)
    split = memo.found or Split()
    if not memo.is_current:
        try:
            with search.disk.open(info.path) as file:
                if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                    search.warn(f"{info.path} is skipped: it is UTF-16. Save it as UTF-8.")
                    return
                split = _extended(split, _FileBytes(file), info, agent)
        except OSError as error:
            note_unreachable(search.disk, info.path, error)
            return
        memo.save(split)
    for warning in split.warnings.values():
        more = f" and {warning.count - 1:,} more" if warning.count > 1 else ""
        search.warn(f"{info.path}, line {warning.line}{more}: {warning.problem}.")
    for share in split.shares.values():
        yield Source(
            share.session, info.path, info.path, share.stamp, share.size, info.modified_at,
            form="extract", data=bytes(share.places),
        )  # fmt: skip
        if share.has_undated_line:
            yield search.extract(info, share.session, f"time of {info.path}", b"%d" % info.modified_at, "attachment")


def lines_of(source: Source, disk: Disk) -> Iterator[bytes]:
    """Yield the lines of the share that discovery found. Its places are void if the file was rewritten since."""
    read = Share(source.session)
    with disk.open(source.path) as file:
        held = _FileBytes(file)
        for offset, length in _PLACE.iter_unpack(source.data or b""):
            crc = 0
            for chunk in held.chunks(0, offset, offset + length):
                crc = crc32(chunk, crc)
                yield chunk
            yield b"\n"
            read.add(offset, length, crc)
    if read.stamp != source.stamp:
        raise OSError("It was rewritten while it was read. The next sync reads it again")


def _extended(split: Split, held: _FileBytes, info: FileInfo, agent: str) -> Split:
    if split.size > info.size or held.crc(0, split.size) != split.crc:
        split = Split()
    stem = name_of(re.sub(r"(?i)\.jsonl$", "", info.path.rpartition("/")[2]))
    reader = LineReader(held, 0, split.size, info.size, closed=False)
    for offset, length, crc, record in reader:
        line = None if record is None else Line(record)
        if line:
            share = _share_for(split, f"{line.agent or agent}/{line.session or stem}")
            share.has_undated_line |= line.at is None
        else:
            share = split.shares.setdefault(split.latest or "", Share(f"{agent}/{stem}"))
        share.add(offset, length, crc)
        for kind, problem in (line.warnings if line else {"line": _BAD_LINE}).items():
            if kind not in split.warnings:
                split.warnings[kind] = LineWarning(held.line_at(offset), problem)
            split.warnings[kind].count += 1
    split.size, split.crc = reader.offset, held.crc(split.size, reader.offset, split.crc)
    return split


def _share_for(split: Split, session: str) -> Share:
    key = split.latest = session.lower()
    if key not in split.shares:
        # Bad lines at the top of the file join its first session.
        share = split.shares[key] = split.shares.pop("", None) or Share(session)
        share.session = session
    return split.shares[key]
