"""Latency of the seven recipes and of evidence, and the rate of paging. Each request opens a snapshot of its own."""

import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from measure import main, peak_rss_mib, percentiles, places

from backlore.engine.evidence.run import run_evidence
from backlore.engine.evidence.targets import chain_revision, turn_revision
from backlore.engine.recipes.run import STANDARD, run_recipe
from backlore.engine.store import events, keys
from backlore.engine.store.snapshot import Snapshot, open_snapshot
from backlore.schemas.evidence import ChainTarget, EvidenceRequest, EvidenceResponse, SessionTarget, Target, TurnTarget
from backlore.schemas.places import Places
from backlore.schemas.recipes import RECIPE_REQUEST
from backlore.schemas.times import DAY, utc_text

WARM_UP, MEASURED = 20, 100
_WEEK, _MONDAY = 7 * DAY, 4 * DAY
_SMALL_TARGET = 4 << 20
_TEXTS = [
    "error",
    "timeout",
    "连接池",
    "ModuleNotFoundError",
    "connection pool timeout",
    "cannot find value",
    "AssertionError differs",
    "pytest failed",
]


class Requests:
    """Seeded requests over what a store holds."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.random = random.Random(1)
        self.sessions = snapshot.rows("SELECT key, provider, project_key, started_at FROM sessions ORDER BY key")
        self.longest = snapshot.value("SELECT key FROM sessions ORDER BY stored_events DESC LIMIT 1")
        self.tools = snapshot.rows("SELECT DISTINCT kind, tool FROM use_counts")
        first, last = snapshot.value("SELECT min(started_at), max(ended_at) FROM sessions")
        self.after, self.before = first - (first - _MONDAY) % _WEEK, last + _WEEK - (last - _MONDAY) % _WEEK

    def unfiltered(self, name: str) -> dict[str, Any]:
        filters = {
            "activity-shifts@1": {"bucket": "week"},
            "solution-recall@1": {"text": "error"},
            "session-timeline@1": {"sessionKeys": [self.longest]},
        }
        request = _request(self.after, self.before, filters.get(name, {}), 20)
        if name == "activity-shifts@1":
            request |= {"limit": 50, "comparisonWindow": _window(2 * self.after - self.before, self.after)}
        return request

    def varied(self, name: str) -> dict[str, Any]:
        """A window around one session's start, with filters that this session passes."""
        pick = self.random.choice
        key, provider, project, at = pick(self.sessions)
        reach = pick([1, 7, 30, 150]) * DAY
        filters = dict(pick([{}, {}, {"providers": [provider]}, {"projectKeys": [project]}]))
        request = _request(at - reach, at + reach, filters, pick([10, 20, 50]))
        if name == "activity-shifts@1":
            filters["bucket"], monday = pick(["day", "week"]), at - (at - _MONDAY) % _WEEK
            length = max(1, reach // _WEEK) * _WEEK
            request["window"] = _window(monday, monday + length)
            request["comparisonWindow"] = pick([None, _window(monday - length, monday)])
        elif name == "session-timeline@1":
            filters |= {"sessionKeys": [key], "eventKinds": pick([[], ["visible-message", "tool-result"]])}
        elif name == "solution-recall@1":
            filters |= {"text": pick(_TEXTS), "eventKinds": pick([[], [], ["tool-result"]])}
        elif name in ("capability-contexts@1", "failure-chains@1") and pick([True, False]):
            filters["capabilityKeys"] = [keys.capability_key(provider, *tool) for tool in self.tools[:64]]
        return request


def _window(after: int, before: int) -> dict[str, str]:
    return {"after": utc_text(after), "before": utc_text(before)}


def _request(after: int, before: int, filters: dict[str, Any], limit: int) -> dict[str, Any]:
    request = {"format": RECIPE_REQUEST, "window": _window(after, before), "filters": filters}
    return request | {"limit": limit, "allowDegraded": True}


def _answer(store: Places, ask: Callable[[Snapshot], Any]) -> Any:
    with open_snapshot(store) as snapshot:
        response = ask(snapshot)
    msgspec.json.encode(response)
    return response


def _latencies(attempt: Callable[[], bool]) -> dict[str, float]:
    """Only attempts that say they count are measured."""
    seconds: list[float] = []
    for _ in range(10 * (WARM_UP + MEASURED)):
        start = time.perf_counter()
        if attempt():
            seconds.append(time.perf_counter() - start)
        if len(seconds) == WARM_UP + MEASURED:
            return percentiles(seconds[WARM_UP:])
    raise SystemExit("Too few requests had a result to measure.")


def _recipe(store: Places, name: str, request: Callable[[str], dict[str, Any]]) -> bool:
    return bool(_answer(store, lambda snapshot: run_recipe(snapshot, name, request(name))).items)


def _page(store: Places, target: Target, cursor: str | None = None) -> EvidenceResponse:
    request = EvidenceRequest("threadshare-insights-evidence-request@v2", target, ["envelope", "payload"], cursor)
    return _answer(store, lambda snapshot: run_evidence(snapshot, request))


def _targets(snapshot: Snapshot) -> dict[str, list[Target]]:
    def sample(table: str, condition: str = "1") -> list[tuple[int, str]]:
        rows = f"SELECT b.id, s.key FROM {table} b CROSS JOIN sessions s ON s.id = b.id >> 32 WHERE {condition}"
        return snapshot.rows(f"{rows} ORDER BY substr(s.key, 1 + b.id % 50), b.id LIMIT {WARM_UP + MEASURED}")

    results = [event for id_, _ in sample("errors") if (event := events.event_at(snapshot, id_))]
    sessions = snapshot.rows("SELECT key, revision FROM sessions ORDER BY key LIMIT 500")
    return {
        "payload": [event.target(event.content_kind) for event in results],
        "event": [event.target() for event in results],
        "turn": [
            TurnTarget(keys.row_key("turn", key, id_), str(turn_revision(snapshot, id_)))
            for id_, key in sample("turns")
        ],
        "chain": [
            ChainTarget(keys.row_key("chain", key, id_), chain_revision(snapshot, id_)) for id_, key in sample("chains")
        ],
        "session": [SessionTarget(*row) for row in sessions],
    }


def _first_pages(store: Places, targets: list[Target]) -> dict[str, float]:
    remaining = iter(targets * 10)
    return _latencies(lambda: int(_page(store, next(remaining)).total_bytes) <= _SMALL_TARGET)


def _paging(store: Places, target: Target) -> dict[str, float]:
    """The first page reads the whole stream for its digest, so the rate is that of the pages after it."""
    start = time.perf_counter()
    page = _page(store, target)
    first_done, first_end = time.perf_counter(), int(page.range.end)
    while page.next_cursor:
        page = _page(store, target, page.next_cursor)
    rate = (int(page.total_bytes) - first_end) / 2**20 / (time.perf_counter() - first_done)
    return {
        "totalMiB": round(int(page.total_bytes) / 2**20, 1),
        "firstPageMs": round((first_done - start) * 1000),
        "MiBPerSecond": round(rate, 1),
    }


def _largest(snapshot: Snapshot) -> dict[str, Target]:
    session = snapshot.value("SELECT key, revision FROM sessions ORDER BY stored_bytes DESC LIMIT 1")
    record = events.event_at(snapshot, snapshot.value("SELECT id FROM events WHERE lead ORDER BY length DESC LIMIT 1"))
    targets: dict[str, Target] = {"largestSession": SessionTarget(*session)}
    if record and record.length > _SMALL_TARGET:
        targets |= {"largestRecord": record.target(events.PROVIDER_PAYLOAD), "largestEvent": record.target()}
    return targets


def evidence(state: Path) -> dict[str, Any]:
    store = places(state)
    with open_snapshot(store) as snapshot:
        targets, largest = _targets(snapshot), _largest(snapshot)
    return {
        "firstPageMs": {kind: _first_pages(store, of_kind) for kind, of_kind in targets.items()},
        "paging": {name: _paging(store, target) for name, target in largest.items()},
    }


def run(home: Path, state: Path) -> dict[str, Any]:
    store = places(state)
    with open_snapshot(store) as snapshot:
        requests = Requests(snapshot)
    recipes = {
        recipe.name: {
            "unfiltered": _latencies(partial(_recipe, store, recipe.name, requests.unfiltered)),
            "varied": _latencies(partial(_recipe, store, recipe.name, requests.varied)),
        }
        for recipe in STANDARD
    }
    return {"recipesMs": recipes, "evidence": evidence(state), "peakRssMiB": peak_rss_mib()}


if __name__ == "__main__":
    main(run)
