"""This module plans the jobs of one host, and fetches the bytes that they will read.

It holds no lock and changes no store.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ..engine.store import layout
from ..engine.store.archive import Archive
from ..remote.disk import RemoteDisk
from ..remote.sftp import EndOfFile
from ..schemas.config import Config
from ..schemas.disk import open_fetched
from ..schemas.errors import HostFailed
from ..schemas.exclusions import Rules
from ..schemas.places import Places
from ..schemas.remotes import HostReport
from ..schemas.sources import LOG_ROLES, WINDOW_BYTES, Job, Source, Span, Version
from ..schemas.sync import Failure
from ..workers.providers import PROVIDERS
from ..workers.reading import edge_spans, plan_reading
from .plan import Plan

# A batch is committed while the next is fetched. Its size bounds the disk space in use and the time under the lock.
_BATCH_BYTES = 32 << 20
_BATCH_JOBS = 500

# A job with those of its sources that changed, each beside what the archive holds of it.
_Changes = list[tuple[Job, list[tuple[Source, Version | None]]]]


class Fetch:
    """A fetch compares one host's files with the archive, and copies the bytes that are new."""

    def __init__(self, places: Places, config: Config, disk: RemoteDisk, report: HostReport) -> None:
        self._places, self._config, self._disk, self._report = places, config, disk, report

    def discover_cached(self, roots: dict[str, list[str]]) -> None:
        """Run a discovery with the bytes that are here already. What else it tried to read is in `disk.missed`."""
        self._discovered(roots).close()

    def jobs(self, roots: dict[str, list[str]]) -> list[Job]:
        """Return the host's jobs, after fetching whatever their discovery needs to read."""
        while True:
            with closing(self._discovered(roots)) as plan:
                if not self._disk.missed:
                    plan.prepare()
                    self._report.failures += plan.failures
                    self._report.warnings += plan.warnings
                    return list(plan.jobs())
            self._disk.fetch(self._disk.missed)

    def _discovered(self, roots: dict[str, list[str]]) -> Plan:
        plan = Plan(self._places, layout.current_index(self._places), Rules(self._config.exclude))
        self._disk.unreachable, self._disk.missed = {}, {}
        plan.discover(self._disk, roots)
        return plan

    def batches(self, jobs: list[Job]) -> Iterator[list[Job]]:
        """Yield the jobs whose bytes have all arrived. If the connection fails, its error comes after them."""
        for batch in _batched(jobs):
            changes, wanted = self._changes(batch), {}
            try:
                self._disk.fetch(self._edges(changes))
                wanted = self._contents(changes)
                self._disk.fetch(wanted)
            except HostFailed:
                yield self._ready(changes, wanted)
                raise
            yield self._ready(changes, wanted)

    def _changes(self, jobs: list[Job]) -> _Changes:
        changes: _Changes = []
        with closing(Archive(self._places.archive)) as archive:
            for job in jobs:
                held = {(v.host, v.path, v.name): v for v in archive.versions(job.session) if not v.superseded}
                spans_to_fetch = PROVIDERS[job.provider].spans_to_fetch
                in_files = [source for source in job.sources if source.form != "extract" or spans_to_fetch(source)]
                files = [(s, held.get((s.host, s.path, s.name))) for s in in_files]
                for source, _ in files:
                    source.fetched = self._disk.copy(source.path)
                changed = [(source, old) for source, old in files if not old or old.stamp != source.stamp]
                changes.append((job, changed))
        return changes

    def _edges(self, changes: _Changes) -> dict[str, list[Span]]:
        held = (old for _, files in changes for _, old in files if old and old.form != "extract")
        return {old.path: edge_spans(old.resume_at) for old in held}

    def _contents(self, changes: _Changes) -> dict[str, list[Span]]:
        wanted: dict[str, list[Span]] = {}
        for job, files in changes:
            for source, old in (file for file in files if file[0].path not in self._disk.unreadable):
                if source.form == "extract":
                    spans = PROVIDERS[job.provider].spans_to_fetch(source)
                else:
                    spans = plan_reading(source, old, open_fetched(self._disk.copy(source.path))).spans(source.size)
                wanted.setdefault(source.path, []).extend(spans)
        return wanted

    def _ready(self, changes: _Changes, wanted: dict[str, list[Span]]) -> list[Job]:
        ready = []
        for job, files in changes:
            paths = [source.path for source, _ in files]
            if unreadable := [path for path in paths if path in self._disk.unreadable]:
                self._give_up(job, unreadable[0])
            elif all(path in wanted and self._disk.copy(path).holds(wanted[path]) for path in paths):
                ready.append(job)
        return ready

    def _give_up(self, job: Job, path: str) -> None:
        error = self._disk.unreadable[path]
        if isinstance(error, EndOfFile | FileNotFoundError):
            self._report.warnings.append(f"{path} was cut or moved while it was read; the next sync reads it.")
        else:
            failure = Failure(job.provider, job.native_id, "source-unreadable", f"{error.strerror}.", path)
            self._report.failures.append(failure)


def bytes_to_fetch(job: Job) -> int:
    """Return about how many bytes a job needs from its host."""
    return min(job.bytes, sum(WINDOW_BYTES if source.windowed else source.size for source in job.sources))


def remove_copies(jobs: list[Job]) -> None:
    for source in (source for job in jobs for source in job.sources):
        if source.fetched:
            Path(source.fetched.path).unlink(missing_ok=True)


def _batched(jobs: list[Job]) -> Iterator[list[Job]]:
    """Yield the jobs in batches. Those whose logs lie in one file stay together, since its copy goes with the batch."""
    by_file: dict[str, list[Job]] = {}
    for job in jobs:
        log = next((source.path for source in job.sources if source.role in LOG_ROLES), job.native_id)
        by_file.setdefault(log, []).append(job)
    batch, size = [], 0
    for together in by_file.values():
        batch += together
        size += sum(map(bytes_to_fetch, together))
        if size >= _BATCH_BYTES or len(batch) >= _BATCH_JOBS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
