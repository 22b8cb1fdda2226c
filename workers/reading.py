"""This module decides which bytes of a changed file are read.

The fetch from a host asks the same question as the job that follows it.
"""

import re
from contextlib import suppress
from hashlib import sha256
from typing import IO, NamedTuple

import zstandard

from ..schemas.disk import LocalDisk
from ..schemas.sources import HEAD_BYTES, LOCAL, TAIL_BYTES, WINDOWED, Source, Span, Version
from ..schemas.times import recorded_time
from .streams import ZstdStream

EDGE_BYTES = 4096
# Up to this size a local file is compared in full, which also finds a rewrite that left its edges alone.
COMPARED_BYTES = 16 << 20
_DATED_BYTES = 32 << 10
_TIME = rb'"(2[0-9]{3}-[0-9-]{5}T[0-9:.+Z-]{8,25})"'


class Reading(NamedTuple):
    """The archive has what lies before `start`. Bytes from `end` up to `tail_at` are left out."""

    start: int
    end: int | None = None
    tail_at: int | None = None

    def spans(self, size: int) -> list[Span]:
        if self.end is None or self.tail_at is None:
            return [(self.start, size)]
        return [(self.start, self.end), (self.tail_at, size)]


def plan_reading(source: Source, version: Version | None, file: IO[bytes], *, thorough: bool = False) -> Reading:
    """Decide which bytes to read, looking at no more of the file than the `edge_spans` of the version's `resume_at`.

    Windows are only for the first sight of a long file. From then on it is followed, so that nothing held is given up.
    """
    if version and not thorough and _only_grew(version, source, file):
        if version.gap_at is None or source.windowed:
            return Reading(version.resume_at)
        if source.form == "plain":
            return Reading(version.gap_at)
    # A session that is one document would be empty without it, and so nobody could open it to fetch the rest.
    if (
        not source.windowed
        or source.role in ("document", "note")
        or (version and version.gap_at is None and version.size)
    ):
        return Reading(0)
    if source.role not in ("log", "side-log"):
        # Only records make sense in part.
        return Reading(0, 0, source.size)
    return Reading(0, HEAD_BYTES, source.size - TAIL_BYTES)


def first_record_at(source: Source, file: IO[bytes], tail_at: int) -> int:
    """Return where the first whole line or frame of a tail window starts, or the file's end if it has none."""
    file.seek(tail_at)
    window = file.read(source.size - tail_at)
    if source.form == "plain":
        return tail_at + (window.find(b"\n") + 1 or len(window))
    at = -1
    while (at := window.find(zstandard.FRAME_HEADER, at + 1)) >= 0:
        # The magic number may also occur by chance inside a frame.
        if next(iter(ZstdStream(file, tail_at + at)), None):
            return tail_at + at
    return source.size


def edge_spans(end: int) -> list[Span]:
    """Return the ranges that `edges` reads."""
    size = min(EDGE_BYTES, end)
    return [(0, size), (end - size, end)]


def edges(file: IO[bytes], end: int) -> bytes:
    """Return a digest of the file's head and of the bytes before `end`."""
    digest = sha256()
    for start, stop in edge_spans(end):
        file.seek(start)
        digest.update(file.read(stop - start))
    return digest.digest()


def _only_grew(version: Version, source: Source, file: IO[bytes]) -> bool:
    same_file = version.stamp.partition(":")[0] == source.stamp.partition(":")[0]
    # A file that changed and kept its size is compared in full, unless no more than its windows may be read.
    may_keep_size = source.windowed or version.stamp == source.stamp + WINDOWED
    return (
        same_file
        and (COMPARED_BYTES if source.host == LOCAL else 0) < version.resume_at < source.size + may_keep_size
        and version.edges == edges(file, version.resume_at)
    )


def written_at(source: Source) -> int:
    """Guess when a source was last written. A copied file has the time of the copy, so a log's last time counts too."""
    times = []
    if (source.host, source.role, source.form) == (LOCAL, "log", "plain"):
        with suppress(OSError), LocalDisk().open(source.path) as file:
            file.seek(max(0, source.size - _DATED_BYTES))
            times = re.findall(_TIME, file.read(_DATED_BYTES))
    stated = recorded_time(times[-1].decode()) if times else None
    return min(stated or source.modified_at, source.modified_at)
