"""Latency of the example records and aggregate requests: as they stand, and with varied filters, windows and terms."""

from functools import partial
from pathlib import Path
from typing import Any

import measure
from workload import EXAMPLES, TEXTS, UNFILTERED_EVERY, Workload, example

from backlore.engine.query.run import run_query
from backlore.schemas.insights import as_request
from backlore.schemas.query import QueryRequest
from backlore.schemas.times import utc_text


def varied(load: Workload, request: dict[str, Any]) -> dict[str, Any]:
    """The request with other terms, and narrowed to some of a window, a provider, a project and a session."""
    chosen = load.slice()
    window = _leaf("observedAt", "between", [utc_text(chosen.after), utc_text(chosen.before)])
    provider = _leaf("provider", "eq", chosen.provider)
    project = _leaf("projectKey", "eq", chosen.project_key)
    session = _leaf("sessionKey", "eq", chosen.key)
    filters = load.pick([[window], [window], [provider], [project], [session], [window, provider], [window, project]])
    own = [_with_text(request["where"], load.pick(TEXTS))] if "where" in request else []
    return request | {"where": {"and": [*own, *filters]}, "limit": load.pick([request["limit"], 50])}


def _leaf(field: str, op: str, value: object) -> dict[str, Any]:
    return {"field": field, "op": op, "value": value}


def _with_text(node: dict[str, Any], text: str) -> dict[str, Any]:
    if "and" in node:
        return {"and": [_with_text(child, text) for child in node["and"]]}
    return node | {"value": text} if node.get("op") == "match" else node


def _attempt(load: Workload, request: dict[str, Any], number: int) -> object:
    asked = as_request(varied(load, request) if number % UNFILTERED_EVERY else request, QueryRequest)
    response = load.answer(partial(run_query, request=asked))
    return response.records or response.groups


def run(home: Path, state: Path) -> dict[str, Any]:
    load = Workload(state)
    names = sorted(path.stem for path in EXAMPLES.glob("query-*.json"))
    figures = {name: load.latencies(partial(_attempt, load, example(name))) for name in names}
    return figures | {"peakRssMiB": measure.peak_rss_mib()}


if __name__ == "__main__":
    measure.main(run)
