"""Recall of `fix`, and the latency of Backlore's own recipes, on a history that corpus.py wrote."""

import random
import re
from pathlib import Path

import measure
from corpus import ERRORS

from backlore.engine.recipes.asking import ask_recipe
from backlore.engine.recipes.own.alike import condensed
from backlore.engine.recipes.run import recipe_named
from backlore.engine.sessions import Filters
from backlore.engine.store import events
from backlore.engine.store.snapshot import Snapshot, open_snapshot
from backlore.schemas.facts import POSITION_MASK, ChainStatus
from backlore.schemas.times import DAY

FAILURES = 200
WARM_UP, MEASURED = 3, 20
ERROR_LINE = re.compile("|".join(re.escape(error).replace(r"\{\}", r"\w+") for error in ERRORS))


def resolved_failures(snapshot: Snapshot, rng: random.Random) -> list[str]:
    """The outputs of failures that a retry in the same turn followed with a pass."""
    rows = snapshot.rows(f"""
        SELECT b.id FROM errors b JOIN chains c ON c.id = (b.id & ~{POSITION_MASK}) + b.chain
        WHERE c.status = {ChainStatus.RESOLVED} ORDER BY b.id""")
    chosen = [events.event_at(snapshot, id_) for (id_,) in rng.sample(rows, min(FAILURES, len(rows)))]
    return ["".join(events.content_of(snapshot, event).texts()) for event in chosen if event]


def ask(state: Path, name: str, text: str = "", by: str | None = None, filters: Filters | None = None, limit: int = 20):
    with open_snapshot(measure.places(state)) as snapshot:
        return ask_recipe(snapshot, recipe_named(name), filters or Filters(), text, by, limit, details=True)


def recall(state: Path, lines: list[str], texts: list[str]) -> float:
    """The share of texts for which one of the first three cases has the same error line."""
    found = (ask(state, "fix-recall", condensed([text]), limit=3).items for text in texts)
    hits = [any(case.error_line == line for case in cases) for line, cases in zip(lines, found, strict=True)]
    return round(sum(hits) / len(hits), 3)


def latency(state: Path, name: str, texts: list[str], by: str | None, filters: Filters) -> dict[str, float]:
    seconds = [
        measure.timed(lambda n=n: ask(state, name, texts[n % len(texts)], by, filters))
        for n in range(WARM_UP + MEASURED)
    ]
    return measure.percentiles(seconds[WARM_UP:])


def run(home: Path, state: Path) -> dict:
    with open_snapshot(measure.places(state)) as snapshot:
        outputs = resolved_failures(snapshot, random.Random(1))
        project = snapshot.value("SELECT cwd FROM sessions GROUP BY cwd ORDER BY count(*) DESC LIMIT 1")
        first = snapshot.value("SELECT min(started_at) FROM sessions")
        busiest = "SELECT relative_path FROM (SELECT * FROM files LIMIT 5000) GROUP BY 1 ORDER BY count(*) DESC LIMIT 5"
        files = [path for (path,) in snapshot.rows(busiest)]
    lines = [ERROR_LINE.findall(output)[-1] for output in outputs]
    # The corpus puts an error's line after its noise, so this is another failure's noise.
    noises = [ERROR_LINE.sub("", output) for output in (*outputs[1:], outputs[0])]
    figures = {
        "failures": len(outputs),
        "sameLineInFirstThree": {
            "errorLineAlone": recall(state, lines, lines),
            "wholeOutput": recall(state, lines, outputs),
            "amidOtherNoise": recall(state, lines, [f"{a}\n{b}" for a, b in zip(noises, lines, strict=True)]),
        },
    }
    requests = {
        "fix-recall": ("fix-recall", outputs, None),
        "fix-recall, common words": ("fix-recall", ["AssertionError", "No module named", "cannot find value"], None),
        "recurring-failures": ("recurring-failures", [""], None),
        "file-history": ("file-history", files, None),
        **{f"cost by {by}": ("cost", [""], by) for by in ("day", "project", "session")},
    }
    narrowed = Filters(agent="codex", project=project, since=first + 30 * DAY + 1234, until=first + 240 * DAY)
    for label, (name, texts, by) in requests.items():
        figures[label] = {
            "unfiltered": latency(state, name, texts, by, Filters()),
            "filtered": latency(state, name, texts, by, narrowed),
        }
    return figures | {"peakRssMiB": measure.peak_rss_mib()}


if __name__ == "__main__":
    measure.main(run)
