"""The first half of a job: stage whatever the sources hold that the archive does not."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import IO

from ..schemas.disk import LocalDisk, open_fetched
from ..schemas.errors import BackloreError, SessionTooLarge
from ..schemas.sources import Job, Source, Version
from .blocks import StagedBytes
from .providers.base import Provider
from .reading import EDGE_BYTES, Reading, bytes_to_hold, edges, first_record_at, plan_reading
from .streams import PlainStream, ZstdStream


class Capture:
    def __init__(self, provider: Provider, held: StagedBytes, versions: list[Version], limit: int) -> None:
        self._provider, self._held, self._limit = provider, held, limit
        self._before = copy.deepcopy(versions)
        self.versions = versions
        self.warnings: list[str] = []

    @property
    def changed(self) -> list[Version]:
        return [version for n, version in enumerate(self.versions) if self._before[n : n + 1] != [version]]

    def run(self, job: Job) -> None:
        if (size := bytes_to_hold(job)) > self._limit:
            raise SessionTooLarge(f"It has {size:,} bytes, which is more than max_session_bytes.")
        current = {(v.host, v.path, v.name): v for v in self.versions if not v.superseded}
        for source in job.sources:
            place = (source.host, source.path, source.name)
            version = current.get(place)
            try:
                if not version or version.stamp != source.stamp:
                    version = self._read(source, version)
            except FileNotFoundError:
                # It went between discovery and now.
                continue
            except OSError as error:
                raise BackloreError(f"{source.path}: {error.strerror or error}.", code="source-unreadable") from None
            version.present, version.stamp, version.modified_at = True, source.stamp, source.modified_at
            current.pop(place, None)
        for version in current.values():
            if version.host in job.hosts:
                version.present = False

    def _read(self, source: Source, version: Version | None) -> Version:
        disk = LocalDisk()
        if source.form == "extract":
            with closing(self._provider.extract(source, disk)) as content:
                if version and (rest := self._held.beyond(version, content)):
                    return self._append(version, rest)
            with closing(self._provider.extract(source, disk)) as content:
                return self._append(self._succeed(version, source), content)
        with open_fetched(source.fetched) if source.fetched else disk.open(source.path) as file:
            return self._read_file(source, version, file)

    def _read_file(self, source: Source, version: Version | None, file: IO[bytes]) -> Version:
        start, end, tail_at = reading = plan_reading(source, version, file)
        stream = self._stream(source, file, start, end)
        if version and start and start == version.resume_at:
            self._append(version, stream)
        elif version and start:
            head = self._held.chunks(version.number, 0, start)
            version = self._append(self._succeed(version, source), chain(head, stream))
        elif version and version.gap_at is None and end is None and (rest := self._held.beyond(version, stream)):
            self._append(version, rest)
        else:
            stream = self._stream(source, file, 0, end)
            version = self._append(self._succeed(version, source), stream)
        if stream.damage:
            self.warnings.append(f"{source.path}: {stream.damage}")
        version.resume_at = stream.resume_at if tail_at is None else self._add_tail(source, version, file, reading)
        version.edges = edges(file, version.resume_at)
        return version

    def _add_tail(self, source: Source, version: Version, file: IO[bytes], reading: Reading) -> int:
        """Marks the gap and adds the tail window. Returns where a later read can go on, or 0."""
        assert reading.end is not None and reading.tail_at is not None
        start = first_record_at(source, file, reading.tail_at)
        version.gap_at, version.gap_bytes = version.size, start - reading.end
        self._append(version, stream := self._stream(source, file, start, None))
        return stream.resume_at if start < source.size and stream.resume_at >= reading.tail_at + EDGE_BYTES else 0

    def _stream(self, source: Source, file: IO[bytes], start: int, end: int | None) -> PlainStream:
        return ZstdStream(file, start, end, self._limit) if source.form == "zstd" else PlainStream(file, start, end)

    def _succeed(self, old: Version | None, source: Source) -> Version:
        if old:
            old.superseded = True
        new = Version(len(self.versions), source.name, source.role, source.form, source.rank, source.host, source.path)
        self.versions.append(new)
        return new

    def _append(self, version: Version, content: Iterable[bytes]) -> Version:
        others = {v.name: v.size for v in self.versions if v.name != version.name and not v.superseded}
        self._held.append(version, self._limited(content, self._limit - version.size - sum(others.values())))
        return version

    def _limited(self, content: Iterable[bytes], room: int) -> Iterator[bytes]:
        for chunk in content:
            room -= len(chunk)
            if room < 0:
                raise SessionTooLarge(f"It holds more than max_session_bytes ({self._limit:,}).")
            if chunk:
                yield chunk
