"""Latency of search in the engine, by the kind of question. `commands.py` times whole processes."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import measure
from corpus import CHINESE
from workload import Workload

from backlore.engine.model.filters import Filters, Subset
from backlore.engine.search.hits import Where, search
from backlore.schemas.facts import Place

_COMMON = ["error", "return", "the", "file", "if not", "value none", "test", "import os", "raise -valueerror"]
_PHRASES = ['"no module named"', '"cannot find value"', "os.path.join", '"is not None"', "error[E0425]", "__init__"]
_PLACES = (Place.PROMPT, Place.ANSWER, Place.THINKING, Place.INPUT, Place.OUTPUT, Place.ERROR)
Search = tuple[str, Filters, Where]


def _kinds(load: Workload, needles: list[str]) -> dict[str, Callable[[], Search]]:
    pick = load.pick
    tools = [tool for (tool,) in load.rows("SELECT DISTINCT tool FROM use_counts")]
    files = [path for (path,) in load.rows("SELECT DISTINCT ifnull(relative_path, path) FROM files LIMIT 50")]

    prompts = [text for (text,) in load.rows("SELECT problem FROM turn_texts LIMIT 2000")]
    errors = [line for (line,) in load.rows("SELECT DISTINCT line FROM failures WHERE line NOT NULL LIMIT 500")]

    def chinese() -> str:
        return pick(["", " "]).join(load.random.sample(CHINESE, pick([1, 1, 2])))

    def words(count: int) -> list[str]:
        return load.random.sample(found := re.findall("[a-z]{4,}", pick(prompts)), min(count, len(found))) or ["pool"]

    def question() -> str:
        return "Why did the {} fail when we {} last month?".format(*(" ".join(words(3)) for _ in range(2)))

    def misspelt() -> str:
        *others, longest = sorted(words(4), key=len)
        return " ".join([*others, longest[:2] + longest[3:]])

    def pasted() -> str:
        return f"/srv/app/main.py:{load.random.randrange(999)}: {pick(errors)}"

    def any_text() -> str:
        return pick([pick(_COMMON), pick(_COMMON), pick(_PHRASES), chinese()])

    def by_session() -> Search:
        chosen = load.slice()
        names = [{"agent": chosen.provider}, {"project": chosen.cwd}, {"session": chosen.name}, {"host": "local"}, {}]
        times = [{"since": chosen.after}, {"until": chosen.before}, {"since": chosen.after, "until": chosen.before}, {}]
        return any_text(), Filters(**pick(names), **pick(times)), Where()

    return {
        "rare words": lambda: (pick([*needles, "zipimporter", "pidfd", "chmod symlink"]), Filters(), Where()),
        "common words": lambda: (pick(_COMMON), Filters(), Where()),
        "questions": lambda: (question(), Filters(), Where()),
        "misspelt words": lambda: (misspelt(), Filters(), Where()),
        "pasted errors": lambda: (pasted(), Filters(), Where()),
        "phrases": lambda: (pick(_PHRASES), Filters(), Where()),
        "Chinese": lambda: (chinese(), Filters(), Where()),
        "by agent, project, session and time": by_session,
        "by place": lambda: (any_text(), Filters(), Where((pick(_PLACES),))),
        "by tool": lambda: (any_text(), Filters(), Where(tool=pick(tools))),
        "by file": lambda: (pick(_COMMON), Filters(), Where(file=pick(files))),
    }


def _attempt(load: Workload, draw: Callable[[], Search], _: int) -> object:
    text, filters, where = draw()
    return load.answer(lambda snapshot: [hit.snippet for hit in search(Subset(snapshot, filters), text, where, 20)])


def run(home: Path, state: Path) -> dict[str, Any]:
    # Only a synthetic history has words that were planted to be found.
    expected = home / "expect.json"
    load, needles = Workload(state), json.loads(expected.read_text())["finds"] if expected.exists() else ["timeout"]
    kinds = {name: draw for name, draw in _kinds(load, needles).items() if expected.exists() or name != "Chinese"}
    figures = {name: load.latencies(partial(_attempt, load, draw)) for name, draw in kinds.items()}
    return figures | {"peakRssMiB": measure.peak_rss_mib()}


if __name__ == "__main__":
    measure.main(run)
