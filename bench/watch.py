"""The watcher: its memory in a first sync, how soon an appended line is found, and what it costs while idle.

The appends go to a session of 600 MiB, which is added to a copy of the store. $BENCH_WHALE may name a Codex log of that
size to copy, which saves generating it.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import measure
import psutil
from corpus import write_history

from backlore.engine.store.snapshot import open_snapshot

WHALE_MIB = 600
APPENDS = 40
# A whole period of the backfill, so that its cost is counted once.
IDLE_SECONDS = 300


def run(home: Path, state: Path) -> dict:
    return first_sync(home) | appends_and_idling(home, state)


def first_sync(home: Path) -> dict:
    with tempfile.TemporaryDirectory() as folder, _watching(home, Path(folder)) as watcher:
        return {"firstSyncTreeMiB": _peak_in_sync(watcher, Path(folder))}


def appends_and_idling(home: Path, state: Path) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        whale, state = _whale(Path(folder, "whale")), shutil.copytree(state, Path(folder, "state"))
        measure.places(state).config.write_text(f"[roots]\ncodex = [{json.dumps(f'{folder}/whale/.codex')}]\n")
        measure.places(state).last_sync.unlink(missing_ok=True)
        with _watching(home, state) as watcher:
            peak = _peak_in_sync(watcher, state)
            time.sleep(3)
            env = measure.environment(home, state)
            appends = [_append(whale, state, env, f"appended{n:03}word") for n in range(APPENDS)]
            return {
                "sessionMiB": whale.stat().st_size >> 20,
                "sessionSyncTreeMiB": peak,
                "appendToCommitMs": measure.percentiles(committed for committed, _ in appends),
                "appendToSearchAnswerMs": measure.percentiles(answered for _, answered in appends),
                **_idle(watcher),
            }


@contextlib.contextmanager
def _watching(home: Path, state: Path) -> Iterator[psutil.Popen]:
    watcher = psutil.Popen([measure.COMMAND, "watch"], env=measure.environment(home, state), stdout=subprocess.DEVNULL)
    try:
        yield watcher
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            watcher.terminate()
        watcher.wait()


def _whale(home: Path) -> Path:
    if ready := os.environ.get("BENCH_WHALE"):
        (home / ".codex/sessions").mkdir(parents=True)
        return Path(shutil.copy(ready, home / ".codex/sessions"))
    write_history(home, turns=0, seed=600, whale_mib=WHALE_MIB, giant_line_mib=0)
    return next(home.rglob("rollout-*.jsonl"))


def _peak_in_sync(watcher: psutil.Popen, state: Path) -> float:
    peak = 0
    while not measure.places(state).last_sync.exists():
        if watcher.poll() is not None:
            raise SystemExit(f"backlore watch exited {watcher.returncode}")
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(process.memory_full_info().pss for process in (watcher, *watcher.children(True))))
        time.sleep(0.1)
    return round(peak / 2**20, 1)


def _append(log: Path, state: Path, env: dict[str, str], word: str) -> tuple[float, float]:
    """Seconds until the line is committed, and until a `backlore search` started then has found it."""
    record = {
        "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "type": "response_item",
        "payload": {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": word}]},
    }
    before, start = _commits(state), time.perf_counter()
    with log.open("a") as file:
        file.write(json.dumps(record) + "\n")
    while _commits(state) == before and time.perf_counter() - start < 60:
        time.sleep(0.01)
    committed = time.perf_counter() - start
    subprocess.run([measure.COMMAND, "search", word], env=env, stdout=subprocess.DEVNULL, check=True)
    return committed, time.perf_counter() - start


def _commits(state: Path) -> int:
    with open_snapshot(measure.places(state)) as snapshot:
        return snapshot.seq


def _idle(watcher: psutil.Popen) -> dict[str, float]:
    """The time includes the index.json that the appends made due."""

    def cpu_seconds() -> float:
        return sum(watcher.cpu_times()[:4])

    time.sleep(2)
    before = cpu_seconds()
    time.sleep(IDLE_SECONDS)
    return {
        "idleCpuPercent": round((cpu_seconds() - before) / IDLE_SECONDS * 100, 2),
        "idleRssMiB": round(watcher.memory_info().rss / 2**20, 1),
        "idleChildren": len(watcher.children()),
    }


if __name__ == "__main__":
    measure.main(run)
