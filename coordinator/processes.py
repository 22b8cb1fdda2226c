"""The pool's processes, as the coordinator sees them."""

import contextlib
import os
import subprocess
import sys
import tempfile

from . import lock, messages
from .messages import Message, Setup


class Child:
    """A fresh interpreter, not a fork. Unlike multiprocessing's, it needs no tracker process beside it."""

    def __init__(self, role: str, setup: Setup) -> None:
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.child", role, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            bufsize=0,
            # Ctrl-C reaches the coordinator alone, which then stops its processes in order.
            process_group=0,
            umask=0o077,
            # If the coordinator is killed, the next writer waits until its processes have ended too.
            pass_fds=lock.descriptors,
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
        with contextlib.suppress(BrokenPipeError):
            messages.send(self.process.stdin.fileno(), message)

    def receive(self) -> Message | None:
        return messages.receive(self.fileno())

    def stop(self, *, kill: bool = False) -> str:
        """Ends the process, and returns how it ended, in its own last words if it had any."""
        assert self.process.stdin and self.process.stdout
        if kill:
            self.process.kill()
        self.process.stdin.close()
        status = self.process.wait()
        self.process.stdout.close()
        with self._complaints as complaints:
            complaints.seek(max(0, complaints.seek(0, os.SEEK_END) - 300))
            words = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
        return words or (f"signal {-status}" if status < 0 else f"exit status {status}")
