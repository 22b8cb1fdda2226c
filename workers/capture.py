"""The first half of a job: stage whatever the sources hold that the archive does not."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from hashlib import sha256
from typing import IO

from ..schemas.disk import Disk
from ..schemas.errors import BackloreError, SessionTooLarge
from ..schemas.sources import Job, Source, Version
from .blocks import StagedBytes
from .providers.base import Provider
from .streams import PlainStream, ZstdStream

_EDGE_BYTES = 4096


class Capture:
    def __init__(self, provider: Provider, held: StagedBytes, versions: list[Version], limit: int) -> None:
        self._provider, self._held, self._limit = provider, held, limit
        self._before = copy.deepcopy(versions)
        self.versions = versions
        self.warnings: list[str] = []

    @property
    def changed(self) -> list[Version]:
        return [version for n, version in enumerate(self.versions) if self._before[n : n + 1] != [version]]

    def run(self, job: Job, disk_of: Callable[[str], Disk]) -> None:
        logs: dict[str, int] = {}
        for source in job.sources:
            logs[source.name] = max(source.size, logs.get(source.name, 0))
        if sum(logs.values()) > self._limit:
            raise SessionTooLarge(f"It has {sum(logs.values()):,} bytes, which is more than max_session_bytes.")
        current = {(v.host, v.path, v.name): v for v in self.versions if not v.superseded}
        for source in job.sources:
            place = (source.host, source.path, source.name)
            version = current.get(place)
            try:
                if not version or version.stamp != source.stamp:
                    version = self._read(source, version, disk_of(source.host))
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

    def _read(self, source: Source, version: Version | None, disk: Disk) -> Version:
        if source.form == "extract":
            with closing(self._provider.extract(source, disk)) as content:
                if version and (rest := self._beyond(version, content)):
                    return self._append(version, rest)
            with closing(self._provider.extract(source, disk)) as content:
                return self._append(self._succeed(version, source), content)
        with disk.open(source.path) as file:
            if version and _only_grew(version, source, file):
                stream = self._stream(source, file, version.resume_at)
                self._append(version, stream)
            elif version and (rest := self._beyond(version, stream := self._stream(source, file, 0))):
                self._append(version, rest)
            else:
                stream = self._stream(source, file, 0)
                version = self._append(self._succeed(version, source), stream)
            version.resume_at, version.edges = stream.resume_at, _edges(file, stream.resume_at)
        if stream.damage:
            self.warnings.append(f"{source.path}: {stream.damage}")
        return version

    def _stream(self, source: Source, file: IO[bytes], start: int) -> PlainStream:
        return ZstdStream(file, start, self._limit) if source.form == "zstd" else PlainStream(file, start)

    def _succeed(self, old: Version | None, source: Source) -> Version:
        if old:
            old.superseded = True
        new = Version(len(self.versions), source.name, source.role, source.form, source.rank, source.host, source.path)
        self.versions.append(new)
        return new

    def _beyond(self, version: Version, content: Iterable[bytes]) -> Iterator[bytes] | None:
        """What follows the bytes that are held; None if the content does not begin with them."""
        chunks, offset, rest = iter(content), 0, b""
        while offset < version.size:
            chunk = next(chunks, None)
            if chunk is None:
                return None
            shared = min(len(chunk), version.size - offset)
            if self._held.read(version.number, offset, offset + shared) != chunk[:shared]:
                return None
            offset, rest = offset + shared, chunk[shared:]
        return (chunk for part in ([rest], chunks) for chunk in part)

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


def _only_grew(version: Version, source: Source, file: IO[bytes]) -> bool:
    same_file = version.stamp.partition(":")[0] == source.stamp.partition(":")[0]
    return same_file and 0 < version.resume_at < source.size and version.edges == _edges(file, version.resume_at)


def _edges(file: IO[bytes], end: int) -> bytes:
    size, digest = min(_EDGE_BYTES, end), sha256()
    for start in (0, end - size):
        file.seek(start)
        digest.update(file.read(size))
    return digest.digest()
