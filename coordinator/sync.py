"""A sync: the one path that a backfill, an append, a rebuild and a remote fetch all take."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ..engine.store import keys, layout
from ..engine.store.database import storage_errors
from ..schemas import times
from ..schemas.config import Config
from ..schemas.disk import LocalDisk
from ..schemas.places import Places, private_folder
from ..schemas.sources import Job
from ..schemas.sync import Failure, Outcome, Progress
from ..workers.staged import Staged
from .lock import writer_lock
from .messages import Failed
from .plan import Plan, local_roots

Listener = Callable[[Progress], None]
# Tells a plan about the disks that a sync is to cover.
Discovery = Callable[[Plan], None]


def sync(
    places: Places, config: Config, listener: Listener = lambda progress: None, discover: Discovery | None = None
) -> Outcome:
    """By default, of this machine. Ctrl-C ends it early with what was committed; the outcome says so."""
    run = Run(places, config, listener, discover)
    with writer_lock(places), storage_errors():
        layout.ensure_archive(places)
        layout.read_secret(places)
        index = layout.current_index(places)
        if index and index.exists() and layout.index_version(index) == layout.INDEX_VERSION:
            run.update(index)
        elif index and index.exists():
            # Another release's index. The new one is swapped in whole.
            run.update(candidate := layout.new_index(places))
            if not run.outcome.interrupted:
                layout.publish(places, candidate)
        else:
            # A first sync commits straight into the live store, which can be searched meanwhile.
            layout.publish(places, index := layout.new_index(places))
            run.outcome.initialized = True
            run.update(index)
        return run.finish()


class Run:
    """One pass over the sources. The caller holds the writer's lock."""

    def __init__(self, places: Places, config: Config, listener: Listener, discover: Discovery | None = None) -> None:
        self._discover = discover or (lambda plan: plan.discover(LocalDisk(), local_roots(places, config)))
        self._places, self._config, self._listener = places, config, listener
        self._started = time.monotonic()
        self.progress = Progress()
        self.outcome = Outcome(self.progress)

    def update(self, index: Path) -> None:
        """Archives what is new in the sources, and brings this generation of the index up to the archive."""
        try:
            self._listener(self.progress)
            jobs = self._plan(index)
            self.progress.phase = "indexing"
            self._listener(self.progress)
            if jobs:
                from .pool import Pool

                private_folder(self._places.staging)
                Pool(self._places, self._config, index, self._record).run(jobs)
        except KeyboardInterrupt:
            self.outcome.interrupted = True

    def finish(self) -> Outcome:
        progress, outcome = self.progress, self.outcome
        progress.phase, progress.provider, progress.session_key = "finalizing", None, None
        self._listener(progress)
        outcome.finished_at, outcome.duration_ms = times.now(), round((time.monotonic() - self._started) * 1000)
        if not outcome.interrupted:
            progress.phase = "ready"
            layout.write_last_sync(self._places, outcome)
            self._listener(progress)
        return outcome

    def _plan(self, index: Path) -> list[Job]:
        plan, progress = Plan(self._places, index), self.progress
        self._discover(plan)
        jobs = plan.jobs()
        progress.discovered, progress.unchanged, progress.missing = plan.discovered, plan.unchanged, plan.missing
        progress.planned, progress.bytes_total = len(jobs), sum(job.bytes for job in jobs)
        self.outcome.failures += plan.failures
        self.outcome.warnings += plan.warnings
        return jobs

    def _record(self, job: Job, result: Staged | Failed) -> None:
        progress, outcome = self.progress, self.outcome
        progress.bytes_processed += job.bytes
        progress.provider, progress.session_key = job.provider, keys.session_key(job.provider, job.native_id)
        if isinstance(result, Failed):
            progress.failed += 1
            path = max(job.sources, key=lambda source: source.size).path if job.sources else None
            outcome.failures.append(Failure(job.provider, job.native_id, result.code, result.problem, path))
        elif result.path is None:
            progress.missing += 1
        else:
            progress.committed += 1
            progress.canonical_bytes += result.canonical_bytes
            outcome.warnings += result.warnings
            if result.counters:
                outcome.counters[job.provider] = dict(
                    Counter(outcome.counters.get(job.provider)) + Counter(result.counters)
                )
        self._listener(progress)
