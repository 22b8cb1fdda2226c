"""A cold sync, its first answer, a sync with nothing to do and a rebuild, and what the store's parts take.

It starts from an empty store, and leaves the one that the other benchmarks read. If $AGENTSVIEW names that program's
binary, it syncs the same history for comparison.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from subprocess import DEVNULL

import measure

from backlore.engine.store.snapshot import open_snapshot

IDLE_RUNS = 9
# In a network namespace of its own, the peer can neither reach a service nor wait for one.
_OFFLINE = ["unshare", "--map-root-user", "--net"]
# By the start of a table's name; the first that fits.
_PARTS = {
    "textIndex": ("prose_text", "other_text", "long_"),
    "turnTexts": ("turn_texts",),
    "rollups": ("event_counts", "use_counts", "token_counts", "file_counts", "turn_counts", "tool_", "span_"),
    "events": ("events",),
    "otherFacts": ("",),
}


def storage(state: Path) -> dict[str, float]:
    with open_snapshot(measure.places(state)) as snapshot:
        searchable = snapshot.value("SELECT sum(searchable_bytes) FROM sessions")
        tables = snapshot.rows("SELECT name, pgsize FROM dbstat WHERE aggregate = TRUE")
        source = snapshot.archive.db.execute("SELECT sum(size) FROM sources").get
    parts = Counter({"archive": measure.places(state).archive.stat().st_size})
    for table, size in tables:
        parts[next(part for part, starts in _PARTS.items() if table.startswith(starts))] += size
    store = sum(path.stat().st_size for path in state.rglob("*") if path.is_file())
    sizes = {"source": source, "store": store, **parts, "logsAndStaging": store - parts.total()}
    return {f"{name}MB": round(size / 1e6, 1) for name, size in sizes.items()} | {
        "storeOfSource": round(store / source, 3),
        "textIndexOfSearchable": round(parts["textIndex"] / searchable, 3),
    }


def _cold_and_idle(command: list[str], env: dict[str, str]) -> dict:
    cold = measure.run_tree(command, env)
    return {"cold": cold, "idleSeconds": median(measure.run_tree(command, env)["seconds"] for _ in range(IDLE_RUNS))}


def _first_answer_seconds(home: Path) -> float:
    """From the start of a first sync until a `backlore search`, run again and again beside it, has printed a hit."""
    with tempfile.TemporaryDirectory() as state:
        options = {"env": measure.environment(home, Path(state)), "stdout": DEVNULL, "stderr": DEVNULL}
        start = time.perf_counter()
        with subprocess.Popen([measure.COMMAND, "sync"], **options) as sync:
            while subprocess.run([measure.COMMAND, "search", "error"], **options).returncode:
                if sync.poll() is not None:
                    raise SystemExit(f"No session of {home} has the word `error`.")
            seconds = time.perf_counter() - start
            sync.send_signal(signal.SIGINT)
    return round(seconds, 2)


def _peer(home: Path, binary: str) -> dict:
    quiet = {"AGENTSVIEW_NO_DAEMON": "1", "AGENTSVIEW_TELEMETRY_ENABLED": "0", "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1"}
    with tempfile.TemporaryDirectory() as data:
        env = measure.environment(home, Path(data)) | quiet | {"AGENTSVIEW_DATA_DIR": data}
        return _cold_and_idle([*_OFFLINE, binary, "sync"], env)


def run(home: Path, state: Path) -> dict:
    shutil.rmtree(state, ignore_errors=True)
    env = measure.environment(home, state)
    figures = _cold_and_idle([measure.COMMAND, "sync"], env) | {"storage": storage(state)}
    figures["firstAnswerSeconds"] = _first_answer_seconds(home)
    if binary := os.environ.get("AGENTSVIEW"):
        figures["agentsview"] = _peer(home, binary)
    return figures | {"rebuild": measure.run_tree([measure.COMMAND, "reindex"], env)}


if __name__ == "__main__":
    measure.main(run)
