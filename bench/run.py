"""Runs the benchmarks on synthetic histories, each in a process of its own, and prints their figures as JSON.

Histories and stores are kept in the folder for the next run. All of it takes about an hour and 25 GB.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import measure

HERE = Path(__file__).parent
_READS = ["queries", "recipes", "evidence", "search", "reports"]
# Each history's arguments for corpus.py, and the benchmarks that use it. `sync` builds the store, so it is first.
HISTORIES = {
    "25k": (["--turns", "25000"], ["sync", *_READS, "recall", "hub", "web", "watch", "remote"]),
    "250k": (["--turns", "250000"], ["sync", *_READS, "hub", "web"]),
    "whale": (["--turns", "100", "--whale-mib", "600", "--giant-line-mib", "80"], ["sync", "evidence", "web"]),
}


def _prepared(folder: Path, history: str, *, with_store: bool) -> tuple[Path, Path]:
    home, state = folder / history / "home", folder / history / "state"
    if not home.exists():
        subprocess.run([sys.executable, HERE / "corpus.py", home, *HISTORIES[history][0]], check=True)
    if not (home / "expect.json").exists():
        raise SystemExit(f"{home} was left unfinished. Delete it, and run this again.")
    if with_store:
        measure.run_tree([measure.COMMAND, "sync"], measure.environment(home, state))
    return home, state


def main() -> None:
    benchmarks = HISTORIES["25k"][1]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--history", nargs="+", choices=HISTORIES, default=list(HISTORIES))
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=benchmarks)
    parser.add_argument("--folder", type=Path, default=HERE.parent / ".bench")
    asked = parser.parse_args()
    for history in asked.history:
        if not (chosen := [name for name in HISTORIES[history][1] if name in asked.only]):
            continue
        home, state = _prepared(asked.folder.absolute(), history, with_store="sync" not in chosen)
        for name in chosen:
            figures = json.loads(subprocess.check_output([sys.executable, HERE / f"{name}.py", home, state]))
            print(json.dumps({"history": history, "benchmark": name, **figures}, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main()
