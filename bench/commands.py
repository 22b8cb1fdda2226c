"""Whole commands as processes, in milliseconds and as multiples of `python -c pass`.

Run it from a regular install: an editable one slows `python -c pass`, which flatters the ratios.
"""

import random
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import measure

from backlore import Library

_ROUNDS = 30
_PYTHON = "python -c pass"


def _rounds(state: Path) -> list[dict[str, list[str]]]:
    """Each round's commands, with words, an error and a session that are drawn from the store."""
    with Library(measure.places(state)) as library:
        rows = library.snapshot.rows
        prompts = [text for (text,) in rows("SELECT substr(problem, 1, 300) FROM turn_texts LIMIT 5000")]
        errors = [line for (line,) in rows("SELECT DISTINCT line FROM failures WHERE line GLOB '*[a-z]*' ORDER BY 1")]
        sessions = [session.name for session in library.sessions(limit=200)]
    drawn = random.Random(1)
    wordy = [words for text in prompts if len(words := re.findall(r"[^\W\d_]{4,}", text)) >= 3]
    return [
        {
            "search": ["search", *drawn.sample(drawn.choice(wordy or [["error", "test", "file"]]), 3)],
            "fix": ["fix", drawn.choice(errors or ["command not found"])],
            "cost": ["cost"],
            "list": ["list"],
            "show": ["show", drawn.choice(sessions)],
            "statusline": ["statusline"],
            "sync with nothing to do": ["sync"],
        }
        for _ in range(_ROUNDS + 1)
    ]


def run(home: Path, state: Path) -> dict[str, Any]:
    environment = measure.environment(home, state)

    def finish(*command: str) -> None:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        # 3 says that nothing was found.
        if done.returncode not in (0, 3):
            raise SystemExit(f"{command} exited {done.returncode}")

    # The commands take turns, so that all meet the same machine. The first round fills the caches and the memos.
    _, *rounds = [
        {_PYTHON: measure.timed(partial(finish, sys.executable, "-c", "pass"))}
        | {name: measure.timed(partial(finish, measure.COMMAND, *arguments)) for name, arguments in commands.items()}
        for commands in _rounds(state)
    ]
    figures = {name: measure.percentiles(seconds[name] for seconds in rounds) for name in rounds[0]}
    return {name: own | {"ratio": round(own["p50"] / figures[_PYTHON]["p50"], 1)} for name, own in figures.items()}


if __name__ == "__main__":
    measure.main(run)
