"""This module keeps the store fresh without a service: a hook or the MCP server starts a sync that outlives it.

`python -m backlore.ops.freshness SECONDS [LOG]` is that sync. It first waits for the agent to finish writing.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress

from ..schemas import system

# A turn's own log is always synced. All others are looked at once in so many seconds.
_WHOLE_SYNC_SECONDS = 120
_WAITS_FOR_THE_LOCK = 6


def start_sync(delay: float = 0, log: str | None = None) -> "subprocess.Popen[bytes]":
    arguments, nothing = ["-m", __name__, str(delay), *([log] if isinstance(log, str) else [])], subprocess.DEVNULL
    return system.start_python(arguments, detached=True, stdin=nothing, stdout=nothing, stderr=nothing)


def sync_after_turn(log: str | None, *, wait_seconds: float = 0) -> None:
    # An agent's log still grows for a moment after its turn has ended.
    process = start_sync(0 if wait_seconds else 1, log)
    with suppress(subprocess.TimeoutExpired):
        if wait_seconds:
            process.wait(wait_seconds)


def _sync(log: str | None) -> None:
    from ..coordinator.sync import sync, sync_growth
    from ..schemas.config import load_config
    from ..schemas.places import Places, private_folder

    config = load_config(places := Places.from_environment())
    if not config.agents.sync:
        return
    mark = places.hooks / "whole-sync"
    is_due = not mark.exists() or mark.stat().st_mtime < time.time() - _WHOLE_SYNC_SECONDS
    grown = [system.slashed(os.path.abspath(log))] if log else []
    if not (grown and sync_growth(places, config, lambda progress: None, grown)) or is_due:
        sync(places, config)
        private_folder(places.hooks)
        mark.touch()


def main(delay: str, log: str | None = None) -> None:
    from ..schemas.errors import WriterLocked
    from .hooks.journal import note_trouble

    time.sleep(float(delay))
    try:
        # The sync that holds the lock may have passed this log before the turn ended.
        for _ in range(_WAITS_FOR_THE_LOCK if log else 1):
            with suppress(WriterLocked):
                return _sync(log)
    except Exception as error:
        note_trouble(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
