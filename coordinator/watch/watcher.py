"""This module is the watcher's loop. A log that has grown is synced alone, and any other change syncs everything."""

import math
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any, Protocol

from ...engine.store import layout
from ...schemas import system
from ...schemas.config import Config, load_config
from ...schemas.errors import BackloreError, ConfigError, WriterLocked
from ...schemas.places import Places
from ...schemas.sources import Job
from ...schemas.sync import Outcome, Progress
from ..plan import Plan
from ..roots import local_roots
from ..sync import sync, sync_growth
from .changes import ANYTHING, Changes, Survey, mark_of
from .timing import Backoff, Schedule, delay_after

_BACKFILL_MINUTES, _FETCH_MINUTES = 5, 15
_INDEX_SECONDS, _INDEX_SHARE_OF_TIME = 60, 0.005
_PROGRESS_SECONDS = 0.3
_LONGEST_PAUSE_SECONDS = 300
# Each attempt waits for the lock too.
_ATTEMPTS_AT_LOCK = 60
_STOP_SECONDS = 5
_OUTPUT_BYTES = 16 << 10


class Reporter(Protocol):
    def say(self, line: str) -> None: ...

    def synced(self, outcome: Outcome, config: Config) -> None: ...


class Watcher:
    """A watcher syncs as logs change. `run` and `run_once` end on KeyboardInterrupt, and leave no process behind."""

    def __init__(self, places: Places, reporter: Reporter, fetch_command: Sequence[str]) -> None:
        self._places, self._reporter = places, reporter
        self._config_mark = mark_of(str(places.config))
        self._config = _usable_config(places)
        self._changes, self._fetch = Changes(places, reporter.say), Fetch(fetch_command, reporter.say)
        self._backoff = Backoff()
        self._changed, self._wants_fetch, self._index_is_behind = {ANYTHING}, True, True
        # On the monotonic clock.
        self._paused_until = self._progress_due = self._index_due = -math.inf
        self._is_locked_out, self._failures_in_a_row = False, 0

    def run(self) -> None:
        schedule = Schedule(time.time())
        schedule.every(_BACKFILL_MINUTES, self._want_backfill)
        schedule.every(_FETCH_MINUTES, self._want_fetch)
        try:
            while True:
                self._reread_config()
                schedule.run_due(time.time())
                now = time.monotonic()
                if now >= self._backoff.next_try:
                    self._changed.add(ANYTHING)
                if self._changed and now >= self._paused_until:
                    self._try_sync()
                if self._index_is_behind and time.monotonic() >= self._index_due:
                    self._write_index()
                if self._wants_fetch and self._config.remotes:
                    self._fetch.start()
                self._wants_fetch = False
                self._fetch.collect()
                self._changed |= self._changes.wait()
        finally:
            self._changes.close()
            self._fetch.stop()
            if self._index_is_behind:
                self._write_index()

    def run_once(self) -> None:
        """Sync this machine and then the remotes, as a scheduled run does."""
        for attempts_left in reversed(range(_ATTEMPTS_AT_LOCK)):
            try:
                self._reread_config()
                self._sync()
                break
            except WriterLocked:
                if not attempts_left:
                    raise
        self._write_index()
        if self._config.remotes:
            try:
                self._fetch.start()
                self._fetch.collect(wait=True)
            finally:
                self._fetch.stop()

    def _want_backfill(self) -> None:
        """Find what the system did not report. index.json is written too, as its readers judge it by its age."""
        self._changed, self._index_is_behind = {ANYTHING}, True

    def _want_fetch(self) -> None:
        self._wants_fetch = True

    def _reread_config(self) -> None:
        if (mark := mark_of(str(self._places.config))) == self._config_mark:
            return
        self._config_mark = mark
        try:
            config = _usable_config(self._places)
        except ConfigError as error:
            self._reporter.say(f"{error.problem} Going on with the settings from before.")
            return
        if config != self._config:
            self._reporter.say("Read config.toml again.")
            self._wants_fetch |= config.remotes != self._config.remotes
            self._config, self._backoff = config, Backoff()
            # After an exclusion, an index.json that was being written meanwhile must not stay.
            self._changed, self._index_is_behind = {ANYTHING}, True
            self._paused_until = self._index_due = -math.inf

    def _try_sync(self) -> None:
        try:
            if ANYTHING in self._changed or not self._sync_growth():
                self._sync()
        except WriterLocked as error:
            if not self._is_locked_out:
                self._reporter.say(f"{error.problem} Trying again.")
            self._is_locked_out = True
        except (BackloreError, OSError) as error:
            self._failures_in_a_row += 1
            pause = delay_after(self._failures_in_a_row, _LONGEST_PAUSE_SECONDS)
            self._changed, self._paused_until = {ANYTHING}, time.monotonic() + pause
            self._reporter.say(f"The sync failed, and is tried again in {pause:.0f} s: {_explained(error)}")
        else:
            self._changed, self._is_locked_out, self._failures_in_a_row = set(), False, 0

    def _sync_growth(self) -> bool:
        """Sync the logs that grew. Return False if more than that has happened."""
        self._progress_due = math.inf
        if outcome := sync_growth(self._places, self._config, self._on_progress, self._changed):
            self._report(outcome)
        return outcome is not None

    def _sync(self) -> None:
        survey = Survey()

        def discover(plan: Plan) -> None:
            plan.discover(survey, local_roots(self._places, self._config))

        def skip(job: Job) -> bool:
            return self._backoff.holds_back(job, time.monotonic())

        # A short sync is not worth showing, unless it is the first.
        self._progress_due = time.monotonic() + (_PROGRESS_SECONDS if layout.current_index(self._places) else 0)
        try:
            outcome = sync(self._places, self._config, self._on_progress, discover, skip=skip, publish_index=False)
        finally:
            with suppress(OSError):
                layout.clear_progress(self._places)
        self._report(outcome)
        self._backoff.note(outcome.failures, time.monotonic())
        self._changes.follow(survey)

    def _report(self, outcome: Outcome) -> None:
        self._index_is_behind |= bool(outcome.progress.committed)
        self._reporter.synced(outcome, self._config)
        if outcome.interrupted:
            raise KeyboardInterrupt

    def _on_progress(self, progress: Progress) -> None:
        # `backlore exclude` may have held the lock for which this sync waited.
        if progress.phase == "discovering" and mark_of(str(self._places.config)) != self._config_mark:
            raise WriterLocked("config.toml changed while the sync waited.")
        if time.monotonic() >= self._progress_due:
            self._progress_due = time.monotonic() + _PROGRESS_SECONDS
            with suppress(OSError):
                layout.write_progress(self._places, progress)

    def _write_index(self) -> None:
        # Not before the first sync, when memory is tightest.
        from ...engine.compat.hub.index import write_index

        started = time.monotonic()
        try:
            write_index(self._places)
        except (BackloreError, OSError) as error:
            self._reporter.say(f"The hub's index.json could not be written: {_explained(error)}")
        # Its cost grows with the history, so a large one's is written more seldom.
        pause = max(_INDEX_SECONDS, min((time.monotonic() - started) / _INDEX_SHARE_OF_TIME, _BACKFILL_MINUTES * 60))
        self._index_is_behind, self._index_due = False, time.monotonic() + pause


def _usable_config(places: Places) -> Config:
    config = load_config(places)
    local_roots(places, config)
    return config


def _explained(error: BackloreError | OSError) -> str:
    return f"{error.problem} {error.next_step}" if isinstance(error, BackloreError) else f"{error}."


class Fetch:
    """This class runs the sync of the remotes as a process of its own."""

    def __init__(self, command: Sequence[str], say: Callable[[str], None]) -> None:
        self._command, self._say = command, say
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None

    def start(self) -> None:
        """Start a fetch, unless the last one still runs."""
        if not self._running:
            output = tempfile.TemporaryFile()  # noqa: SIM115
            # With no terminal, nothing that ssh starts can stop to ask a question.
            process: Any = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **system.without_terminal(),
            )
            self._running = process, output

    def collect(self, *, wait: bool = False) -> None:
        """Pass on what it said, once it has ended."""
        if not self._running:
            return
        process, output = self._running
        if (status := process.wait() if wait else process.poll()) is not None:
            self._running = None
            with output:
                output.seek(0)
                for line in output.read(_OUTPUT_BYTES).decode(errors="replace").splitlines():
                    self._say(line)
            if status < 0:
                self._say(f"The remote fetch was ended by signal {-status}.")

    def stop(self) -> None:
        if self._running:
            process = self._running[0]
            process.send_signal(system.interruption())
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
            self.collect(wait=True)
