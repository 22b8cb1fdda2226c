"""Latency of every recipe: over all history, and with varied filters, windows and terms."""

from functools import partial
from pathlib import Path
from typing import Any

import measure
from workload import TEXTS, UNFILTERED_EVERY, Workload, example

from backlore.engine.compat.insights.recipes.run import RECIPES, STANDARD, run_recipe
from backlore.engine.store import keys
from backlore.schemas.times import DAY, utc_text

_WEEK, _MONDAY = 7 * DAY, 4 * DAY
_ERROR_FRAGMENTS = ["AssertionError", "No module named", "cannot find value"]


class Requests:
    def __init__(self, load: Workload) -> None:
        self._load = load
        [(self._longest,)] = load.rows("SELECT key FROM sessions ORDER BY stored_events DESC LIMIT 1")
        self._tools = load.rows("SELECT DISTINCT kind, tool FROM use_counts LIMIT 64")
        self._errors = [line for (line,) in load.rows("SELECT line FROM failures WHERE line IS NOT NULL LIMIT 20")]
        some = "SELECT ifnull(relative_path, path) AS path FROM files LIMIT 5000"
        busiest = f"SELECT path FROM ({some}) GROUP BY 1 ORDER BY count(*) DESC LIMIT 8"
        self._paths = [path for (path,) in load.rows(busiest)]

    def unfiltered(self, name: str) -> dict[str, Any]:
        """The example. An own recipe has none, and takes the window of another's."""
        is_standard = RECIPES[name] in STANDARD
        request = example(f"recipe-{name.removesuffix('@1') if is_standard else 'token-hotspots'}")
        pick = self._load.pick
        request["filters"] |= {
            "session-timeline@1": {"sessionKeys": [self._longest]},
            "fix-recall@1": {"text": pick(pick([self._errors, _ERROR_FRAGMENTS]))},
            "recurring-failures@1": {"by": pick([None, "command", "error"])},
            "file-history@1": {"path": pick(self._paths)},
            "cost@1": {"by": pick(["day", "month", "project", "model", "session"])},
        }.get(name, {})
        return request

    def varied(self, name: str) -> dict[str, Any]:
        pick, chosen, request = self._load.pick, self._load.slice(), self.unfiltered(name)
        filters = request["filters"]
        filters |= pick([{}, {}, {"providers": [chosen.provider]}, {"projectKeys": [chosen.project_key]}])
        request |= {"window": _window(chosen.after, chosen.before), "limit": pick([10, 20, 50])}
        if name == "activity-shifts@1":
            after, before = (at - (at - _MONDAY) % _WEEK for at in (chosen.after, chosen.before + _WEEK))
            filters["bucket"], request["window"] = pick(["day", "week"]), _window(after, before)
            request["comparisonWindow"] = pick([None, _window(2 * after - before, after)])
        elif name == "session-timeline@1":
            filters |= {"sessionKeys": [chosen.key], "eventKinds": pick([[], ["visible-message", "tool-result"]])}
        elif name == "solution-recall@1":
            filters |= {"text": pick(TEXTS), "eventKinds": pick([[], [], ["tool-result"]])}
        elif name in ("capability-contexts@1", "failure-chains@1") and pick([True, False]):
            filters["capabilityKeys"] = [keys.capability_key(chosen.provider, *tool) for tool in self._tools]
        return request


def _window(after: int, before: int) -> dict[str, str]:
    return {"after": utc_text(after), "before": utc_text(before)}


def _attempt(load: Workload, requests: Requests, name: str, number: int) -> object:
    request = requests.varied(name) if number % UNFILTERED_EVERY else requests.unfiltered(name)
    return load.answer(partial(run_recipe, name=name, request_json=request)).items


def run(home: Path, state: Path) -> dict[str, Any]:
    load = Workload(state)
    requests = Requests(load)
    figures = {name: load.latencies(partial(_attempt, load, requests, name)) for name in RECIPES}
    return figures | {"peakRssMiB": measure.peak_rss_mib()}


if __name__ == "__main__":
    measure.main(run)
