"""This module measures a sync's memory. Streaming keeps the ceiling, and the guard is the safety net."""

import contextlib
import os
import time
from collections.abc import Iterable
from typing import NamedTuple

import psutil

from ..schemas.system import memory_held, usual_peaks_mib

MIB = 1 << 20
_FIXED_MIB, _WORKER_MIB = usual_peaks_mib()
_NEAR = 0.94


def workers_that_fit(memory_mib: int) -> int:
    return max(1, min(os.cpu_count() or 1, (memory_mib - _FIXED_MIB) // _WORKER_MIB))


class Reading(NamedTuple):
    """A reading says whether memory is near or over the ceiling, and how much each process holds."""

    near: bool
    over: bool
    by_process: dict[int, int]


class MemoryGuard:
    # The seconds between two samples.
    interval = 0.2

    def __init__(self, memory_mib: int) -> None:
        self._ceiling = memory_mib * MIB
        self._due = 0.0

    def sample(self, children: Iterable[int]) -> Reading | None:
        """Measure this process and its children. Return None if the last reading is recent enough."""
        if time.monotonic() < self._due:
            return None
        self._due = time.monotonic() + self.interval
        by_process = {}
        for pid in (os.getpid(), *children):
            with contextlib.suppress(psutil.Error):
                by_process[pid] = memory_held(pid)
        total = sum(by_process.values())
        return Reading(total > self._ceiling * _NEAR, total > self._ceiling, by_process)
