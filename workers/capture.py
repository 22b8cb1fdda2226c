"""The first half of a job stages whatever the sources, or another archive, hold that this archive does not."""

import copy
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from ..engine.store.archive import Archive, SessionBytes
from ..schemas.disk import LocalDisk, open_fetched
from ..schemas.errors import ArchiveDamaged, BackloreError, Unpackable
from ..schemas.sources import LOCAL, Job, Source, Trouble, Version
from .blocks import StagedBytes
from .providers.base import Provider
from .reading import EDGE_BYTES, Reading, edges, first_record_at, plan_reading
from .streams import PlainStream, stream_of


class Capture:
    """A capture stages one session's new bytes, and brings its versions up to date."""

    def __init__(self, job: Job, provider: Provider, held: StagedBytes, versions: list[Version]) -> None:
        self._job, self._provider, self._held = job, provider, held
        self._before = {version.number: copy.copy(version) for version in versions}
        self._current = {version.place: version for version in versions if not version.superseded}
        self.versions = versions
        self.warnings: list[str] = []
        # A file could not be opened. The session's other files are archived all the same.
        self.trouble: Trouble | None = None

    @property
    def changed(self) -> list[Version]:
        return [version for version in self.versions if self._before.get(version.number) != version]

    @property
    def has_replaced(self) -> bool:
        """Return whether a version has given way to another, or a file has gained a second place."""
        return bool(self._before) and any(version.number not in self._before for version in self.versions)

    def run(self) -> None:
        """Stage the new bytes.

        After `Unpackable`, the job's source has the form `raw`, and the capture must begin again.
        """
        if self._job.imported:
            self._import(*self._job.imported)
            return
        unseen = dict(self._current)
        for source in self._job.sources:
            try:
                self._take(source)
            except FileNotFoundError:
                # It went between discovery and now.
                continue
            except Unpackable:
                source.form = "raw"
                raise
            except OSError as error:
                raise BackloreError(_unreadable(source, error), code="source-unreadable") from None
            unseen.pop((source.host, source.path, source.name), None)
        for version in unseen.values():
            if version.host in self._job.hosts:
                version.present = False

    def _take(self, source: Source) -> None:
        version = self._current.get((source.host, source.path, source.name))
        thorough = self._job.thorough and source.host == LOCAL and not (version and version.form == "raw")
        if source.form == "extract" and (thorough or not version or version.stamp != source.stamp):
            version = self._read_extract(source, version)
        elif thorough or not version or version.stamp != source.stamp:
            try:
                file = open_fetched(source.fetched) if source.fetched else LocalDisk().open(source.path)
            except PermissionError as error:
                self.trouble = Trouble("source-unreadable", _unreadable(source, error))
                return
            with file:
                version = self._read_file(source, version, file, thorough=thorough)
        version.present, version.stamp, version.modified_at = True, source.stamp, source.modified_at

    def _read_extract(self, source: Source, version: Version | None) -> Version:
        with closing(self._provider.extract(source, LocalDisk())) as content:
            if version and (rest := self._held.beyond(version, content)):
                return self._append(version, rest)
        with closing(self._provider.extract(source, LocalDisk())) as content:
            # Nothing gives way before the source has shown that it is still there.
            first = next(content, b"")
            return self._append(self._succeed(version, source), chain([first], content))

    def _read_file(self, source: Source, version: Version | None, file: IO[bytes], *, thorough: bool) -> Version:
        known = version if version and version.form == source.form else None
        start, end, tail_at = reading = plan_reading(source, known, file, thorough=thorough)
        stream = stream_of(file, source.form, start, end)
        if known and start and start == known.resume_at:
            version = self._append(known, stream)
        elif known and start:
            head = self._held.chunks(known.number, 0, start)
            version = self._append(self._succeed(known, source), chain(head, stream))
        elif known and known.gap_at is None and end is None and (rest := self._held.beyond(known, stream)):
            version = self._append(known, rest)
        else:
            stream = stream_of(file, source.form, 0, end)
            version = self._append(self._succeed(version, source), stream)
        if stream.damage:
            self.warnings.append(f"{source.path}: {stream.damage}")
            if not source.fetched and not (thorough and version.stamp == source.stamp):
                self._keep_packed(source, file)
        version.resume_at = stream.resume_at if tail_at is None else self._add_tail(source, version, file, reading)
        version.edges = edges(file, version.resume_at)
        return version

    def _keep_packed(self, source: Source, file: IO[bytes]) -> None:
        """Hold a file that cannot be unpacked whole as it is, beside what could be unpacked."""
        packed = self._add_version(_version_of(replace(source, form="raw")))
        packed.superseded, packed.modified_at = True, source.modified_at
        self._append(packed, PlainStream(file))

    def _add_tail(self, source: Source, version: Version, file: IO[bytes], reading: Reading) -> int:
        """Mark the gap and add the tail window. Return where a later read can go on, or 0."""
        assert reading.end is not None and reading.tail_at is not None
        start = first_record_at(source, file, reading.tail_at)
        version.gap_at, version.gap_bytes = version.size, start - reading.end
        self._append(version, stream := stream_of(file, source.form, start))
        return stream.resume_at if start < source.size and stream.resume_at >= reading.tail_at + EDGE_BYTES else 0

    def _import(self, path: str, session: int) -> None:
        """Add each version of another archive that none of this one's begins with."""
        try:
            with closing(Archive(Path(path))) as other:
                theirs, own = SessionBytes(other, session), list(self.versions)
                for version in other.trusted_versions(session):
                    if not self._held.has_all_of(version, theirs, own):
                        self._held.copy(self._add_imported(version), other.pieces(session, version))
        except ArchiveDamaged as error:
            raise BackloreError(f"{path}: {error.problem}", code="source-unreadable") from None

    def _add_imported(self, version: Version) -> Version:
        imported = self._add_version(replace(version, present=False))
        if not imported.superseded:
            current = self._current.setdefault(imported.place, imported)
            if current is not imported and (current.present or current.modified_at > imported.modified_at):
                imported.superseded = True
            elif current is not imported:
                current.superseded, self._current[imported.place] = True, imported
        return imported

    def _succeed(self, old: Version | None, source: Source) -> Version:
        if old:
            old.superseded = True
        return self._add_version(_version_of(source))

    def _add_version(self, version: Version) -> Version:
        version.number = self.versions[-1].number + 1 if self.versions else 0
        self.versions.append(version)
        return version

    def _append(self, version: Version, content: Iterable[bytes]) -> Version:
        self._held.append(version, filter(None, content))
        return version


def _version_of(source: Source) -> Version:
    return Version(0, source.name, source.role, source.form, source.rank, source.host, source.path)


def _unreadable(source: Source, error: OSError) -> str:
    return f"{source.path}: {error.strerror or error}."
