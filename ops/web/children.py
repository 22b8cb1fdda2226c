"""This module starts the commands that sync for the server, which itself only reads."""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ...schemas.places import Places

_COMMAND = (sys.executable, "-P", "-m", "backlore.ops")
_STOP_SECONDS = 10


@contextmanager
def watching() -> Iterator[None]:
    """Run `backlore watch`, which also ends by itself if this process is killed."""
    watcher = subprocess.Popen(
        [*_COMMAND, "watch", "--parent", str(os.getpid())],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        # Ctrl-C reaches the server alone, so that the watcher is not interrupted while it stops.
        process_group=0,
    )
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
        try:
            with self._places.writer_lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return self._running.locked()

    async def scan(self) -> str | None:
        """Return after a scan that began after this call, with its error if it failed."""
        started = self._started
        async with self._running:
            if self._started == started:
                self._started += 1
                self.last_error = await _run_scan()
        return self.last_error


async def _run_scan() -> str | None:
    child = await asyncio.create_subprocess_exec(
        *_COMMAND, "scan", "--quiet", stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    try:
        _, stderr = await child.communicate()
    except asyncio.CancelledError:
        child.send_signal(signal.SIGINT)
        raise
    words = " ".join(stderr.decode(errors="replace").split()).removeprefix("backlore: ")
    return f"The scan failed: {words[-500:] or f'exit status {child.returncode}'}" if child.returncode else None
