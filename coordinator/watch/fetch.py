"""The remote fetch runs as a child: a slow host holds up no local sync, and paramiko's memory goes when it ends."""

import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from typing import IO

_STOP_SECONDS = 5
_OUTPUT_BYTES = 16 << 10


class Fetch:
    def __init__(self, command: Sequence[str], say: Callable[[str], None]) -> None:
        self._command, self._say = command, say
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None

    def start(self) -> None:
        """Does nothing while the last one still runs."""
        if not self._running:
            output = tempfile.TemporaryFile()  # noqa: SIM115
            # With no terminal, nothing that ssh starts can stop to ask a question.
            process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            self._running = process, output

    def collect(self, *, wait: bool = False) -> None:
        """Passes on what it said, once it has ended."""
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
            process.send_signal(signal.SIGINT)
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
            self.collect(wait=True)
