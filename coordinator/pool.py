"""This module runs jobs: workers stage them, and one committer commits what they staged."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..schemas import system
from ..schemas.config import Config
from ..schemas.errors import EngineUnavailable
from ..schemas.places import Places
from ..schemas.sources import Job, Trouble
from ..workers.staged import Staged
from . import lock, messages
from .guard import MemoryGuard, Reading, workers_that_fit
from .messages import NO_SESSION, Commit, Committed, Done, Failed, Message, Report, Retrying, Setup, TakeJob, Took
from .queue import JobQueue

# Small sessions share a transaction. Workers wait while this much is staged, which bounds disk use and the WAL.
_BATCH_BYTES = 24 << 20
_BATCH_SESSIONS = 200
_BATCH_SECONDS = 0.5
_DEATHS_IN_A_ROW = 5
# Only so many jobs are in the queue, and in memory, at a time.
_QUEUED_JOBS = 128


class Child:
    """A child is a fresh interpreter, not a fork. Unlike multiprocessing's, it needs no tracker process beside it."""

    def __init__(self, role: str, setup: Setup) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        # Ctrl-C reaches the coordinator alone, which then stops its processes in order.
        self.process = system.start_python(
            ["-m", f"{__package__}.child", role, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            bufsize=0,
            # If the coordinator is killed, the next writer waits until its processes have ended too.
            locks=lock.descriptors,
            **system.private_files(),
        )
        self.busy = False
        # The session that a worker is reading.
        self.session: int | None = None
        self.send(setup)

    def fileno(self) -> int:
        assert self.process.stdout
        return self.process.stdout.fileno()

    def send(self, message: Message) -> None:
        assert self.process.stdin
        # A process that died shows as the end of its output.
        with contextlib.suppress(system.PIPE_CLOSED):
            messages.send(self.process.stdin.fileno(), message)

    def receive(self) -> Message | None:
        return messages.receive(self.fileno())

    def stop(self, *, kill: bool = False) -> str:
        """End the process, and return how it ended, in its own last words if it had any."""
        assert self.process.stdin and self.process.stdout
        if kill:
            self.process.kill()
        self.process.stdin.close()
        status = self.process.wait()
        self.process.stdout.close()
        with self._stderr as stderr:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 300))
            words = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        return words or (f"signal {-status}" if status < 0 else f"exit status {status}")


class Pool:
    """The pool runs jobs. One whose process dies, or passes the memory ceiling, is tried once more alone.

    If that fails too, a last try only archives its session.
    """

    def __init__(self, places: Places, config: Config, index: Path | None, report: Report) -> None:
        self._setup = Setup([str(place) for place in places], index and str(index), config)
        self._report = report
        self._queue, self._guard = JobQueue(places), MemoryGuard(config.memory_mib)
        self._size = config.workers or workers_that_fit(config.memory_mib)
        self._workers: list[Child] = []
        self._committer: Child | None = None
        self._waiting: Iterator[Job] = iter(())
        self._open: dict[int, Job] = {}
        self._queued = 0
        self._staged: list[Staged] = []
        self._committing: list[Staged] = []
        self._attempts: Counter[int] = Counter()
        self._commit_by = 0.0
        self._deaths = 0
        self._held_back = False

    def run(self, jobs: Iterator[Job], count: int) -> None:
        self._waiting, finished = jobs, False
        try:
            width = min(self._size, count)
            self._committer = Child("committer", self._setup)
            self._workers = [Child("worker", self._setup) for _ in range(width)]
            self._round(width)
            while self._open:
                self._waiting, self._open = iter(self._open.values()), {}
                self._round(1)
            finished = True
        finally:
            for worker in self._workers:
                worker.stop(kill=True)
            if self._committer:
                self._committer.stop(kill=not finished and self._committer.busy)
            self._queue.close()

    def _round(self, width: int) -> None:
        """Run every waiting job once. Those that were lost with a process stay open."""
        while self._dispatch(width):
            children = [*self._workers, *filter(None, [self._committer])]
            for child in system.readable(children, self._guard.interval):
                self._handle_message(child)
            if reading := self._guard.sample(child.process.pid for child in children):
                self._limit_memory(reading)

    def _dispatch(self, width: int) -> bool:
        """Give idle processes their next order. Return False once nothing is left to wait for."""
        for job in islice(self._waiting, _QUEUED_JOBS if self._queued < _QUEUED_JOBS // 2 else 0):
            self._queue.put(job)
            self._open[job.session], self._queued = job, self._queued + 1
        for worker in [worker for worker in self._workers if not worker.busy]:
            if not self._queued or len(self._workers) > width:
                self._retire(worker)
        staged_bytes = sum(staged.size for staged in self._staged)
        full = staged_bytes > _BATCH_BYTES or len(self._staged) >= _BATCH_SESSIONS
        most_busy = 1 if self._held_back else width
        while self._queued and not full and sum(worker.busy for worker in self._workers) < most_busy:
            worker = next((worker for worker in self._workers if not worker.busy), None)
            if worker is None:
                self._workers.append(worker := Child("worker", self._setup))
            worker.busy, self._queued = True, self._queued - 1
            worker.send(TakeJob())
        reading = any(worker.busy for worker in self._workers)
        little_follows = not (reading and self._queued)
        due = staged_bytes > _BATCH_BYTES // 2 or little_follows or time.monotonic() > self._commit_by
        if self._staged and not self._committing and due:
            self._committer = self._committer or Child("committer", self._setup)
            self._committing, self._staged, self._committer.busy = self._staged, [], True
            self._committer.send(Commit(self._committing))
            return self._dispatch(width)
        return bool(self._committing) or reading

    def _handle_message(self, child: Child) -> None:
        message = child.receive()
        if message is None:
            self._handle_death(child, "TS_INSIGHTS_ENGINE_DISCONNECTED")
            return
        if isinstance(message, Failed) and message.session == NO_SESSION:
            raise message.as_error()
        self._deaths = 0
        if isinstance(message, Took):
            child.session, child.busy = message.session, message.session is not None
        elif isinstance(message, Committed):
            failures = {failure.session: failure for failure in message.failures}
            committed, self._committing, child.busy = self._committing, [], False
            for staged in committed:
                self._close(failures.get(staged.session, staged))
        elif isinstance(message, Retrying):
            child.session, child.busy, self._queued = None, False, self._queued + 1
        elif isinstance(message, Done | Failed):
            child.session, child.busy = None, False
            if isinstance(message, Done) and message.staged.path:
                if not self._staged:
                    self._commit_by = time.monotonic() + _BATCH_SECONDS
                self._staged.append(message.staged)
            else:
                self._close(message.staged if isinstance(message, Done) else message)

    def _limit_memory(self, reading: Reading) -> None:
        self._held_back = reading.near
        if not reading.near:
            return
        # A fresh process gives back what the allocator has kept.
        idle = [worker for worker in self._workers if not worker.busy]
        for worker in idle:
            self._retire(worker)
        # One that is still starting has no session to give up, and its successor would need as much.
        at_work = [worker for worker in self._workers if worker.session is not None]
        if reading.over and at_work and not idle:
            largest = max(at_work, key=lambda worker: reading.by_process.get(worker.process.pid, 0))
            self._handle_death(largest, "memory-ceiling")

    def _retire(self, worker: Child) -> str:
        self._workers.remove(worker)
        return worker.stop(kill=True)

    def _handle_death(self, child: Child, code: str) -> None:
        if child is self._committer:
            ending, lost = child.stop(kill=True), [staged.session for staged in self._committing]
            self._committer, self._committing = None, []
        else:
            ending, lost = self._retire(child), [] if child.session is None else [child.session]
        # One that died on its way to the queue may have left its job there, or taken it along.
        self._queued += child.busy and not lost
        self._deaths += not lost
        if self._deaths >= _DEATHS_IN_A_ROW:
            raise EngineUnavailable(f"The sync's processes keep ending at once: {ending}")
        problem = f"The process that handled it ended twice: {ending}."
        if code == "memory-ceiling":
            ceiling = self._setup.config.memory_mib
            problem = f"Reading it needs more than the memory ceiling of {ceiling} MiB; raise that with --memory."
        for session in lost:
            self._attempts[session] += 1
            if self._attempts[session] == 2:
                self._open[session].trouble = Trouble(code, problem)
            elif self._attempts[session] > 2:
                self._close(Failed(session, Trouble(code, problem)))

    def _close(self, outcome: Staged | Failed) -> None:
        self._report(self._open.pop(outcome.session), outcome)
