"""Recall of `fix`, on a history that corpus.py wrote."""

import random
import re
from pathlib import Path

import measure
from corpus import ERRORS

from backlore.engine.library import Library
from backlore.engine.store import events
from backlore.engine.store.snapshot import Snapshot, open_snapshot
from backlore.schemas.facts import POSITION_MASK, ChainStatus

FAILURES = 200
ERROR_LINE = re.compile("|".join(re.escape(error).replace(r"\{\}", r"\w+") for error in ERRORS))


def resolved_failures(snapshot: Snapshot, rng: random.Random) -> list[str]:
    """The outputs of failures that a retry in the same turn followed with a pass."""
    rows = snapshot.rows(f"""
        SELECT b.id FROM errors b JOIN chains c ON c.id = (b.id & ~{POSITION_MASK}) + b.chain
        WHERE c.status = {ChainStatus.RESOLVED} ORDER BY b.id""")
    chosen = [events.event_at(snapshot, id_) for (id_,) in rng.sample(rows, min(FAILURES, len(rows)))]
    return ["".join(events.content_of(snapshot, event).texts()) for event in chosen if event]


def first_three(state: Path, text: str) -> list:
    with Library(measure.places(state)) as library:
        return library.fix(text)


def recall(state: Path, lines: list[str], texts: list[str]) -> float:
    """The share of texts for which one of the first three cases has the same error line."""
    found = (first_three(state, text) for text in texts)
    hits = [any(case.error_line == line for case in cases) for line, cases in zip(lines, found, strict=True)]
    return round(sum(hits) / len(hits), 3)


def run(home: Path, state: Path) -> dict:
    with open_snapshot(measure.places(state)) as snapshot:
        outputs = resolved_failures(snapshot, random.Random(1))
    lines = [ERROR_LINE.findall(output)[-1] for output in outputs]
    # The corpus puts an error's line after its noise, so this is another failure's noise.
    noises = [ERROR_LINE.sub("", output) for output in (*outputs[1:], outputs[0])]
    return {
        "failures": len(outputs),
        "sameLineInFirstThree": {
            "errorLineAlone": recall(state, lines, lines),
            "wholeOutput": recall(state, lines, outputs),
            "amidOtherNoise": recall(state, lines, [f"{a}\n{b}" for a, b in zip(noises, lines, strict=True)]),
        },
    }


if __name__ == "__main__":
    measure.main(run)
