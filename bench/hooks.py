"""Hooks: on which errors they speak when a history is replayed through them, and how long they take.

python bench/hooks.py HOME STATE            times, as multiples of `python -c pass`
python bench/hooks.py HOME STATE --replay   every hint; each result sees only the sessions that had ended before it
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import measure

from backlore import Library
from backlore.ops.hooks.events import context_for
from backlore.schemas.facts import POSITION_BITS, POSITION_MASK, State

_RUNS = 100


class Result(NamedTuple):
    at: int
    has_failed: bool
    event: dict[str, Any]


def results_of(library: Library, condition: str = "1") -> Iterator[Result]:
    """Each command's result in time order, as the event that Claude Code would send."""
    for (use,) in library.snapshot.rows(
        f"SELECT id FROM uses WHERE command NOT NULL AND result NOT NULL AND NOT copied AND {condition} ORDER BY at"
    ):
        key = library.snapshot.value("SELECT key FROM sessions WHERE id = ?", (use >> POSITION_BITS,))
        call = library.transcript(key).at(use & POSITION_MASK)
        session = library.parent(key) if call.session.is_subagent else None
        event = {"session_id": (session or call.session).native_id, "cwd": call.session.cwd, "tool_name": "Bash"}
        event["tool_input"], output = {"command": call.command}, call.result.body if call.result else ""
        if has_failed := call.state == State.FAILED:
            event |= {"hook_event_name": "PostToolUseFailure", "error": f"Exit code {call.exit_code or 1}\n{output}"}
        else:
            event |= {"hook_event_name": "PostToolUse", "tool_response": {"stdout": output}}
        yield Result(call.at or 0, has_failed, event)


def replay(home: Path, state: Path) -> dict[str, Any]:
    spoken: list[dict[str, str]] = []
    with Library(measure.places(state)) as library, tempfile.TemporaryDirectory() as scratch:
        past, results = Path(scratch, "home"), 0
        os.environ.update(environment := measure.environment(past, Path(scratch, "state")))
        waiting = sorted(library.sessions(subagents=True), key=lambda session: -session.ended_at)
        for results, result in enumerate(results_of(library), 1):  # noqa: B007
            ended = []
            while waiting and waiting[-1].ended_at < result.at:
                ended += library.snapshot.archive.versions(waiting.pop().id)
            for version in ended:
                if version.form != "extract" and not (copy := past / Path(version.path).relative_to(home)).exists():
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(Path(version.path).read_bytes())
            if ended:
                subprocess.run([measure.COMMAND, "sync"], env=environment, stdout=subprocess.DEVNULL, check=True)
            if past.exists() and (text := context_for(result.event)):
                spoken.append({"command": result.event["tool_input"]["command"][:200], "added": text})
    return {"results": results, "spoken": spoken}


def run(home: Path, state: Path) -> dict[str, Any]:
    if "--replay" in sys.argv:
        return replay(home, state)
    environment = measure.environment(home, state)

    def seconds(command: list[str], event: object = None) -> float:
        options = {"input": json.dumps(event).encode(), "env": environment, "stdout": subprocess.DEVNULL}
        return measure.timed(partial(subprocess.run, command, check=True, **options))

    figures = {}
    with Library(measure.places(state)) as library:
        for name, outcome in (("no look-up", State.COMPLETED), ("look-up", State.FAILED)):
            chosen = (
                f"id IN (SELECT id FROM uses WHERE state = {outcome} AND command NOT GLOB '*[|;\n]*' LIMIT {_RUNS})"
            )
            events = [one.event | {"session_id": f"bench-{os.getpid()}"} for one in results_of(library, chosen)]
            pairs = [
                (seconds([measure.COMMAND, "hook"], event), seconds([sys.executable, "-c", "pass"])) for event in events
            ]
            hook, python = map(measure.percentiles, zip(*pairs, strict=True))
            figures[name] = {"hook": hook, "python": python, "ratio": round(hook["p95"] / python["p95"], 1)}
    return figures


if __name__ == "__main__":
    measure.main(run)
