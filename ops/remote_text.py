"""This module fetches a remote session's whole text when it is opened.

The fetch runs as `python -m backlore.ops.remote_text`, so that a server neither writes to the store nor loads paramiko.
"""

import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec

from ..engine.compat.hub.fragments import wanted_text
from ..schemas.agents import AGENTS
from ..schemas.errors import BackloreError, RemoteReadFailed
from ..schemas.places import Places
from ..schemas.remotes import WantedText

# One fetch at a time for each host: stepping through sessions in the page would otherwise start a process for each.
_HOST_LOCKS: dict[str, threading.Lock] = {}


def fetch_text(places: Places, session_name: str) -> int | None:
    """Fetch the text and return the milliseconds taken, or None if none is needed. Open the snapshot afterwards.

    A failure is raised only if the store is known to lack something.
    """
    if not (wanted := wanted_text(places, session_name)):
        return None
    started = time.monotonic()
    order = msgspec.json.encode([[str(place) for place in places], wanted])
    with _HOST_LOCKS.setdefault(wanted.host, threading.Lock()):
        child = subprocess.run([sys.executable, "-P", "-m", __name__], input=order, capture_output=True)
    if child.returncode and wanted.held != "all":
        last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "The fetch was stopped."
        problem, next_step = msgspec.json.decode(child.stdout) if child.stdout else (last_line, "Try again.")
        raise RemoteReadFailed(
            f"The text cannot be fetched from {wanted.host}. {problem}",
            next_step,
            agent=AGENTS[wanted.provider].hub_id,
            host=wanted.host,
            stale=wanted.held == "part",
        )
    return round((time.monotonic() - started) * 1000)


def _main() -> int:
    from ..coordinator.remotes import fetch_whole
    from ..schemas.config import load_config

    folders, wanted = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[list[str], WantedText])
    places = Places(*map(Path, folders))
    try:
        fetch_whole(places, load_config(places), wanted)
    except BackloreError as error:
        sys.stdout.buffer.write(msgspec.json.encode([error.problem, error.next_step]))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())
