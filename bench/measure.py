"""What the benchmarks share: a scratch environment, percentiles and peak memory."""

import contextlib
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from backlore.schemas.places import Places

COMMAND = str(Path(sys.executable).with_name("backlore"))


def environment(home: Path, state: Path) -> dict[str, str]:
    """Nothing of the caller's own agents is in reach."""
    return {"HOME": str(home), "BACKLORE_HOME": str(state), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}


def places(state: Path) -> Places:
    return Places(state, state / "config.toml", state / "hub")


def percentiles(seconds: Iterable[float]) -> dict[str, float]:
    """In milliseconds, by nearest rank."""
    ranked = sorted(seconds)
    return {f"p{p}": round(ranked[math.ceil(len(ranked) * p / 100) - 1] * 1000, 1) for p in (50, 95, 99)}


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def peak_rss_mib(pid: int | None = None) -> float:
    """The greatest resident size that a living process has had. Linux only."""
    status = Path(f"/proc/{pid or os.getpid()}/status").read_text()
    return round(int(status.partition("VmHWM:")[2].split()[0]) / 1024, 1)


def run_tree(command: list[str], env: dict[str, str]) -> dict[str, float]:
    """A command's time, and the peaks of its process tree's PSS and of one process's RSS, sampled every 50 ms."""
    start, tree, single = time.perf_counter(), 0, 0
    root = psutil.Popen(command, env=env, stdout=subprocess.DEVNULL)
    while root.poll() is None:
        with contextlib.suppress(psutil.Error):
            memory = [process.memory_full_info() for process in (root, *root.children(recursive=True))]
            tree, single = max(tree, sum(m.pss for m in memory)), max(single, *(m.rss for m in memory))
        with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            root.wait(0.05)
    if root.returncode:
        raise SystemExit(f"{' '.join(command)} exited {root.returncode}")
    seconds = round(time.perf_counter() - start, 3)
    return {"seconds": seconds, "treeMiB": round(tree / 2**20, 1), "largestRssMiB": round(single / 2**20, 1)}


def main(run: Callable[[Path, Path], dict]) -> None:
    """Runs one benchmark alone: `python bench/NAME.py HOME STATE`."""
    print(json.dumps(run(*(Path(argument).absolute() for argument in sys.argv[1:3])), indent=1, ensure_ascii=False))
