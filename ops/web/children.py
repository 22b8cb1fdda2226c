"""This module starts the commands that sync and check for the server, which itself only reads."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...schemas import system
from ...schemas.errors import BackloreError
from ...schemas.places import Places

_COMMAND = (sys.executable, "-P", "-m", "backlore.ops")
_STOP_SECONDS = 10
_checking = asyncio.Lock()


@contextmanager
def watching() -> Iterator[None]:
    """Run `backlore watch`, which also ends by itself if this process is killed."""
    # Ctrl-C reaches the server alone, so that the watcher is not interrupted while it stops.
    arguments = ["-m", "backlore.ops", "watch", "--parent", str(os.getpid())]
    watcher = system.start_python(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        watcher.terminate()
        try:
            watcher.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            watcher.kill()


class Scanner:
    """A scanner runs one `backlore scan` at a time. Requests that arrive during one share the next."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._running = asyncio.Lock()
        self._started = 0
        self.last_error: str | None = None

    @property
    def is_scanning(self) -> bool:
        """Tell whether a scan runs, or the watcher or any other command syncs."""
        with suppress(FileNotFoundError):
            if (lock := system.try_lock(self._places.writer_lock, shared=True)) is None:
                return True
            os.close(lock)
        return self._running.locked()

    async def scan(self) -> str | None:
        """Return after a scan that began after this call, with its error if it failed."""
        started = self._started
        async with self._running:
            if self._started == started:
                self._started += 1
                self.last_error = await _run_scan()
        return self.last_error


async def doctor_report() -> bytes:
    """Return what `backlore doctor --json` prints. It reads the whole archive, so only one runs at a time."""
    # It compares its own path with the one that agents were given.
    command = (program,) if (program := system.find_program(sys.argv[0])) else _COMMAND
    async with _checking:
        report, complaint = await _run(*command, "doctor", "--json")
    if not report:
        raise BackloreError(f"The check-up failed: {complaint}", "Run `backlore doctor`.")
    return report


async def _run_scan() -> str | None:
    _, complaint = await _run(*_COMMAND, "scan", "--quiet")
    return complaint and f"The scan failed: {complaint}"


async def _run(*command: str) -> tuple[bytes, str | None]:
    """Return a command's output, and its complaint if it failed."""
    child = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        stdout, stderr = await child.communicate()
    except asyncio.CancelledError:
        child.send_signal(system.interruption())
        raise
    words = " ".join(stderr.decode(errors="replace").split()).removeprefix("backlore: ")
    return stdout, (words[-500:] or f"exit status {child.returncode}") if child.returncode else None
