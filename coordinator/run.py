"""This module makes one pass over the sources: it plans, runs the jobs and counts the results."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from ..engine.store import keys, layout
from ..engine.store.checkpoints import Checkpoints
from ..engine.store.database import DISK_IS_FULL
from ..schemas import times
from ..schemas.config import Config
from ..schemas.disk import LocalDisk
from ..schemas.errors import BackloreError, DiskFull, EngineUnavailable
from ..schemas.exclusions import Excluded, Rules
from ..schemas.places import Places, private_folder
from ..schemas.sources import Job, Trouble
from ..schemas.sync import DISK_FULL, Failure, Outcome, Progress, merged_drift
from ..workers.staged import Staged
from .exclusions import Enforcement, rule_warnings
from .messages import Failed, Report
from .plan import Plan, Skip
from .roots import local_roots, root_warnings

Listener = Callable[[Progress], None]
# Tells a plan what a sync is to cover.
Discovery = Callable[[Plan], None]
# The codes of failures whose cause lies in the store, so that the next sync may well add their sessions.
_NOT_WRITTEN = (DISK_FULL, EngineUnavailable.code, "store-unwritable")


class Run:
    """A run is one pass under the writer's lock. A `thorough` one compares each local file in full."""

    def __init__(
        self,
        places: Places,
        config: Config,
        listener: Listener = lambda progress: None,
        discover: Discovery | None = None,
        skip: Skip | None = None,
        *,
        thorough: bool = False,
    ) -> None:
        self._places, self._config, self._listener, self._thorough = places, config, listener, thorough
        self._discover = discover or (lambda plan: plan.discover(LocalDisk(), local_roots(places, config)))
        self._skip = skip or (lambda job: False)
        self._rules = Rules(config.exclude)
        self._left_out: list[Excluded] = []
        self._is_local = False
        self._started = time.monotonic()
        self.progress = Progress()
        self.outcome = Outcome(self.progress)
        # What was done to the store, which outlasts a new beginning.
        self._repairs: list[str] = []

    def begin_again(self, warning: str) -> None:
        """Forget what was counted against an index that is to be replaced."""
        self.progress = Progress()
        self._repairs.append(warning)
        self.outcome = Outcome(self.progress, warnings=list(self._repairs), purge=self.outcome.purge)

    def failed_with(self, code: str) -> int:
        return sum(failure.code == code for failure in self.outcome.failures)

    def update(self, index: Path) -> None:
        """Archive what is new in the sources, and bring this generation of the index up to the archive."""
        try:
            self._listener(self.progress)
            self.enforce(index)
            with closing(Plan(self._places, index, self._rules, thorough=self._thorough)) as plan:
                self._discover(plan)
                self._carry_out(plan, index)
                if self.progress.committed and (jobs := plan.jobs_for_aliases()):
                    self._run(iter(jobs), len(jobs), index, self._note_failure)
            if self._left_out:
                self.enforce(index)
            if self._is_local:
                self.outcome.warnings += root_warnings(self._places, self._config)
                self.outcome.warnings += rule_warnings(self._places, self._config, index)
                if all(failure.code not in _NOT_WRITTEN for failure in self.outcome.failures):
                    self._places.filling.unlink(missing_ok=True)
        except KeyboardInterrupt:
            self.outcome.interrupted = True

    def follow_growth(self, index: Path, paths: Collection[str]) -> bool:
        """Sync only these files, if they are held and have merely grown. Else it does nothing, and returns False."""
        last = layout.read_last_sync(self._places)
        try:
            self._listener(self.progress)
            with closing(Plan(self._places, index, self._rules)) as plan:
                if not (last and plan.follow_growth(paths)):
                    return False
                self._carry_out(plan, index)
        except KeyboardInterrupt:
            self.outcome.interrupted = True
            return True
        # What the last whole sync found still stands.
        outcome, self._is_local = self.outcome, True
        outcome.failures[:0] = [failure for failure in last.failures if failure not in outcome.failures]
        outcome.warnings[:0] = [warning for warning in last.warnings if warning not in outcome.warnings]
        outcome.detected, outcome.warning_counts = last.detected, last.warning_counts
        return not (self._left_out or self.progress.failed)

    def archive_only(self, trouble: Trouble) -> None:
        """Archive what is new in the sources, when no index can be written."""
        with closing(Plan(self._places, None, self._rules)) as plan:
            self._discover(plan)
            plan.prepare()
            jobs = (replace(job, trouble=trouble) for job in plan.jobs())
            self._run(jobs, plan.planned, None, self._record)

    def build(self, index: Path) -> None:
        """Fill an empty index. A session whose source cannot be read now is derived from the archive alone."""
        self.update(index)
        has_unread = any(failure.session_id and not failure.archived for failure in self.outcome.failures)
        if has_unread and not self.outcome.interrupted:
            archived = Run(self._places, self._config, discover=lambda plan: None)
            archived.update(index)
            self.outcome.interrupted = archived.outcome.interrupted

    def enforce(self, index: Path, enforcement: Enforcement | None = None) -> None:
        """Apply the exclusions, and warn of excluded sessions that stay because the store is their only copy."""
        enforcement = enforcement or Enforcement(self._places, self._config, index, self._rules, self._left_out)
        self._left_out = []
        purge = enforcement.apply()
        if purge.state != "idle":
            self.outcome.purge = purge
        for session in enforcement.only_copies:
            warning = (
                f"config.toml excludes {session.native_id}, but the store is the only copy of some or all of it; "
                f"`backlore exclude add session {session.native_id} --force` erases it."
            )
            if warning not in self.outcome.warnings:
                self.outcome.warnings.append(warning)

    def finish(self, *, publish_index: bool = True) -> Outcome:
        """Save and return the outcome, and write the hub's index.json if it is behind. Raise if the disk was full."""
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
        """Write index.json and only then note it as done, so that the sync after one that was killed here writes it."""
        from ..engine.compat.hub.index import write_index

        try:
            write_index(self._places)
        except (OSError, BackloreError) as error:
            self.outcome.warnings.append(f"The hub's index.json could not be written: {error}")
        else:
            self.outcome.published = snapshot
            self._save_outcome()

    def _carry_out(self, plan: Plan, index: Path) -> None:
        progress, outcome = self.progress, self.outcome
        plan.prepare(self._skip)
        if plan.skipped and (last := layout.read_last_sync(self._places)):
            outcome.failures += [f for f in last.failures if (f.provider, f.session_id) in plan.skipped]
        self._left_out, self._is_local = plan.left_out, plan.covers_this_machine
        progress.discovered, progress.unchanged = plan.discovered, plan.unchanged
        progress.missing, progress.excluded = plan.missing, plan.excluded
        progress.planned, progress.bytes_total, progress.phase = plan.planned, plan.bytes, "indexing"
        outcome.failures += plan.failures
        outcome.warnings += plan.warnings
        outcome.detected, outcome.warning_counts = plan.detected, plan.warning_counts
        self._listener(progress)
        self._run(plan.jobs(), plan.planned, index, self._record)

    def _run(self, jobs: Iterator[Job], count: int, index: Path | None, report: Report) -> None:
        if count:
            from .pool import Pool

            private_folder(self._places.staging)
            Pool(self._places, self._config, index, report).run(jobs, count)

    def _note_failure(self, job: Job, result: Staged | Failed) -> bool:
        """Add the job's failure to the outcome, and return whether it had one."""
        if not (trouble := result.trouble) or (isinstance(result, Staged) and result.excluded_project):
            return False
        archived = result.is_archived if isinstance(result, Failed) else trouble.code != "source-unreadable"
        path = max(job.sources, key=lambda source: source.size).path if job.sources else None
        failure = Failure(job.provider, job.native_id, trouble.code, trouble.problem, path, archived)
        self.outcome.failures.append(failure)
        return True

    def _record(self, job: Job, result: Staged | Failed) -> None:
        progress, outcome = self.progress, self.outcome
        progress.bytes_processed += job.bytes
        progress.provider, progress.session_key = job.provider, keys.session_key(job.provider, job.native_id)
        outcome.archived += isinstance(result, Staged) and result.has_news and result.path is not None
        if self._note_failure(job, result) or isinstance(result, Failed):
            progress.failed += 1
        elif result.excluded_project:
            progress.excluded += 1
            self._left_out.append(Excluded(job.session, job.provider, job.native_id, result.excluded_project))
        elif result.path is None and job.imported:
            progress.unchanged += 1
        elif result.path is None:
            progress.missing += 1
        else:
            self._note_commit(job.provider, result)
        self._listener(progress)

    def _note_commit(self, provider: str, staged: Staged) -> None:
        outcome = self.outcome
        self.progress.committed += 1
        self.progress.canonical_bytes += staged.canonical_bytes
        outcome.notices += staged.notices
        if staged.warnings:
            outcome.warnings += staged.warnings
            outcome.warning_counts[provider] = outcome.warning_counts.get(provider, 0) + len(staged.warnings)
        if staged.drift:
            outcome.drift = merged_drift([*outcome.drift, *staged.drift])
        if staged.counters:
            outcome.counters[provider] = dict(Counter(outcome.counters.get(provider)) + Counter(staged.counters))
