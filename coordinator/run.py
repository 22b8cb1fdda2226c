"""One pass over the sources: plan, run the jobs, keep count."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ..engine.store import keys, layout
from ..engine.store.checkpoints import Checkpoints
from ..engine.store.database import DISK_IS_FULL
from ..schemas import times
from ..schemas.config import Config
from ..schemas.disk import LocalDisk
from ..schemas.errors import BackloreError, DiskFull
from ..schemas.exclusions import Excluded, Rules
from ..schemas.places import Places, private_folder
from ..schemas.sources import Job
from ..schemas.sync import DISK_FULL, Failure, Outcome, Progress, merged_drift
from ..workers.staged import Staged
from .exclusions import Enforcement
from .messages import Failed
from .plan import Plan, local_roots

Listener = Callable[[Progress], None]
# Tells a plan about the disks that a sync is to cover.
Discovery = Callable[[Plan], None]
Skip = Callable[[Job], bool]


class Run:
    """The caller holds the writer's lock."""

    def __init__(
        self,
        places: Places,
        config: Config,
        listener: Listener = lambda progress: None,
        discover: Discovery | None = None,
        skip: Skip | None = None,
    ) -> None:
        self._places, self._config, self._listener = places, config, listener
        self._discover = discover or (lambda plan: plan.discover(LocalDisk(), local_roots(places, config)))
        self._skip = skip or (lambda job: False)
        self._rules = Rules(config.exclude)
        self._left_out: list[Excluded] = []
        self._is_local = False
        self._started = time.monotonic()
        self.progress = Progress()
        self.outcome = Outcome(self.progress)

    def begin_again(self, warning: str) -> None:
        """Forgets what was counted against an index that is to be replaced."""
        self.progress = Progress()
        self.outcome = Outcome(self.progress, warnings=[warning], purge=self.outcome.purge)

    def failed_with(self, code: str) -> int:
        return sum(failure.code == code for failure in self.outcome.failures)

    def update(self, index: Path) -> None:
        """Archives what is new in the sources, and brings this generation of the index up to the archive."""
        try:
            self._listener(self.progress)
            self.enforce(index)
            jobs = self._plan(index)
            self.progress.phase = "indexing"
            self._listener(self.progress)
            if jobs:
                from .pool import Pool

                private_folder(self._places.staging)
                Pool(self._places, self._config, index, self._record).run(jobs)
            if self._left_out:
                self.enforce(index)
        except KeyboardInterrupt:
            self.outcome.interrupted = True

    def build(self, index: Path) -> None:
        """Fills an empty index. A session whose source cannot be read now is derived from the archive alone."""
        self.update(index)
        if self.progress.failed and not self.outcome.interrupted:
            archived = Run(self._places, self._config, discover=lambda plan: None)
            archived.update(index)
            self.outcome.interrupted = archived.outcome.interrupted

    def enforce(self, index: Path, enforcement: Enforcement | None = None) -> None:
        enforcement = enforcement or Enforcement(self._places, self._config, index, self._rules, self._left_out)
        self._left_out = []
        purge = enforcement.apply(self._rewrite_exports)
        if purge.state != "idle":
            self.outcome.purge = purge
        for session in enforcement.only_copies:
            warning = (
                f"config.toml excludes {session.native_id}, but the store is the only copy of some or all of it; "
                f"`backlore exclude add session {session.native_id} --force` erases it."
            )
            self.outcome.warnings += [warning] * (warning not in self.outcome.warnings)

    def finish(self, *, publish_index: bool = True) -> Outcome:
        progress, outcome = self.progress, self.outcome
        progress.phase, progress.provider, progress.session_key = "finalizing", None, None
        self._listener(progress)
        outcome.finished_at, outcome.duration_ms = times.now(), round((time.monotonic() - self._started) * 1000)
        if not outcome.interrupted:
            last = layout.read_last_sync(self._places) or Outcome(Progress())
            if (last.failures, last.warnings) == (outcome.failures, outcome.warnings):
                outcome.published = last.published
            self._save_outcome()
            if publish_index and outcome.published != (snapshot := self._snapshot_name()):
                self._publish_index(snapshot)
            progress.phase = "ready"
            self._listener(progress)
            if left := self.failed_with(DISK_FULL):
                sessions = f"{left:,} of {progress.planned:,} sessions"
                raise DiskFull(f"{DISK_IS_FULL} {sessions} did not fit; all that the store had is kept.")
        return outcome

    def _save_outcome(self) -> None:
        if self._is_local:
            layout.write_last_sync(self._places, self.outcome)

    def _snapshot_name(self) -> str | None:
        index = layout.current_index(self._places)
        assert index
        with closing(Checkpoints(index)) as checkpoints:
            return checkpoints.snapshot_name()

    def _publish_index(self, snapshot: str | None) -> None:
        """Only then is it noted as done, so that the sync after one that was killed here writes it."""
        from ..engine.hub.index_file import write_index

        try:
            write_index(self._places)
        except (OSError, BackloreError) as error:
            self.outcome.warnings.append(f"The hub's index.json could not be written: {error}")
        else:
            self.outcome.published = snapshot
            self._save_outcome()

    def _rewrite_exports(self) -> None:
        from .exports import rewrite_all

        rewrite_all(self._places)

    def _plan(self, index: Path) -> list[Job]:
        plan, progress = Plan(self._places, index, self._rules), self.progress
        self._discover(plan)
        planned = plan.jobs()
        skipped = {job.session: (job.provider, job.native_id) for job in planned if self._skip(job)}
        jobs = [job for job in planned if job.session not in skipped]
        if skipped and (last := layout.read_last_sync(self._places)):
            self.outcome.failures += [f for f in last.failures if (f.provider, f.session_id) in skipped.values()]
        self.outcome.detected = plan.detected
        self._left_out, self._is_local = plan.left_out, plan.covers_this_machine
        progress.discovered, progress.unchanged = plan.discovered, plan.unchanged
        progress.missing, progress.excluded = plan.missing, plan.excluded
        progress.planned, progress.bytes_total = len(jobs), sum(job.bytes for job in jobs)
        self.outcome.failures += plan.failures
        self.outcome.warnings += plan.warnings
        self.outcome.warning_counts = plan.warning_counts
        return jobs

    def _record(self, job: Job, result: Staged | Failed) -> None:
        progress, outcome = self.progress, self.outcome
        progress.bytes_processed += job.bytes
        progress.provider, progress.session_key = job.provider, keys.session_key(job.provider, job.native_id)
        if isinstance(result, Failed):
            progress.failed += 1
            path = max(job.sources, key=lambda source: source.size).path if job.sources else None
            outcome.failures.append(Failure(job.provider, job.native_id, result.code, result.problem, path))
        elif result.excluded_project:
            progress.excluded += 1
            self._left_out.append(Excluded(job.session, job.provider, job.native_id, result.excluded_project))
        elif result.path is None:
            progress.missing += 1
        else:
            progress.committed += 1
            progress.canonical_bytes += result.canonical_bytes
            if result.warnings:
                outcome.warnings += result.warnings
                counts = outcome.warning_counts
                counts[job.provider] = counts.get(job.provider, 0) + len(result.warnings)
            if result.drift:
                outcome.drift = merged_drift([*outcome.drift, *result.drift])
            if result.counters:
                counters = Counter(outcome.counters.get(job.provider)) + Counter(result.counters)
                outcome.counters[job.provider] = dict(counters)
        self._listener(progress)
