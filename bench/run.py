"""Runs the benchmarks, each in a process of its own, and prints their figures as JSON.

A real history comes first: any home folder with agents' logs, which is only read. The synthetic histories and all
stores are kept in the folder for the next run. All of it takes about an hour and 25 GB.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import measure

HERE = Path(__file__).parent
_READS = ["queries", "recipes", "evidence", "search", "reports", "commands"]
# Each history's arguments for corpus.py, and the benchmarks that use it. `sync` builds the store, so it is first.
HISTORIES = {
    "25k": (["--turns", "25000"], ["sync", *_READS, "recall", "hub", "web", "watch", "remote"]),
    "250k": (["--turns", "250000"], ["sync", *_READS, "hub", "web"]),
    "whale": (["--turns", "100", "--whale-mib", "600", "--giant-line-mib", "80"], ["sync", "evidence", "web"]),
}


def _synthetic_home(folder: Path, history: str) -> Path:
    home = folder / history / "home"
    if not home.exists():
        subprocess.run([sys.executable, HERE / "corpus.py", home, *HISTORIES[history][0]], check=True)
    if not (home / "expect.json").exists():
        raise SystemExit(f"{home} was left unfinished. Delete it, and run this again.")
    return home


def _run_on(history: str, home: Path, state: Path, benchmarks: list[str]) -> None:
    if "sync" not in benchmarks:
        measure.run_tree([measure.COMMAND, "sync"], measure.environment(home, state))
    for name in benchmarks:
        figures = json.loads(subprocess.check_output([sys.executable, HERE / f"{name}.py", home, state]))
        print(json.dumps({"history": history, "benchmark": name, **figures}, ensure_ascii=False), flush=True)


def main() -> None:
    benchmarks = HISTORIES["25k"][1]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--home", type=Path, help="a real history; then only the synthetic ones that are named follow")
    parser.add_argument("--history", nargs="+", choices=HISTORIES)
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=benchmarks)
    parser.add_argument("--folder", type=Path, default=HERE.parent / ".bench")
    asked = parser.parse_args()
    folder = asked.folder.absolute()
    if asked.home and not asked.home.is_dir():
        parser.error(f"{asked.home} is no folder. Name the home folder in which the agents' folders lie.")
    if asked.home and (chosen := [name for name in ("sync", *_READS) if name in asked.only]):
        _run_on("real", asked.home.absolute(), folder / "real" / "state", chosen)
    for history in asked.history or ([] if asked.home else HISTORIES):
        if chosen := [name for name in HISTORIES[history][1] if name in asked.only]:
            _run_on(history, _synthetic_home(folder, history), folder / history / "state", chosen)


if __name__ == "__main__":
    main()
