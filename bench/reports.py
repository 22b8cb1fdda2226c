"""The six report commands over all history: their time in the engine, and the memory of commands and MCP."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import measure
import msgspec

from backlore.engine.compat.insights.reports.activity import run_activity
from backlore.engine.compat.insights.reports.overview import run_overview
from backlore.engine.compat.insights.reports.search import run_search
from backlore.engine.compat.insights.reports.turn_evidence import run_turn_evidence
from backlore.engine.compat.insights.reports.usage import run_capabilities, run_usage
from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.report_requests import ActivityRequest, ReportWindow, SearchFilters, SearchRequest, UsageRequest
from backlore.schemas.times import DAY, utc_text

RUNS = 3
SEARCH = "threadshare-insights-search-request@v1"


def run(home: Path, state: Path) -> dict:
    def once(report):
        with open_snapshot(measure.places(state)) as snapshot:
            return report(snapshot)

    newest = SearchRequest(SEARCH, filters=SearchFilters(closure_states=["hard-sealed"]))
    turn = once(partial(run_search, request=newest)).results[0]
    end = (once(lambda snapshot: snapshot.value("SELECT max(last_at) FROM spans")) // DAY + 1) * DAY
    year = ReportWindow(utc_text(end - 366 * DAY), utc_text(end))
    words = SearchRequest(SEARCH, " ".join(turn.problem_excerpt.split()[:4]))
    usage = UsageRequest("threadshare-insights-usage-request@v1", year, "recorded-invocation-count")
    reports = {
        "overview": run_overview,
        "search": partial(run_search, request=words),
        "searchByFilter": partial(run_search, request=newest),
        "capabilities": partial(run_capabilities, kind="tool", limit=50, cursor=None),
        "usage": partial(run_usage, kind="tool", request=usage),
        "activity": partial(
            run_activity, request=ActivityRequest("threadshare-insights-activity-request@v1", year, "day")
        ),
        "evidence": partial(run_turn_evidence, turn_key=turn.turn_key, revision=turn.revision, limit=50, cursor=None),
    }
    figures: dict = {
        f"{name}Ms": measure.percentiles(measure.timed(partial(once, report)) for _ in range(RUNS))["p50"]
        for name, report in reports.items()
    }
    for action, request in ((["search"], words), (["usage", "tool"], usage)):
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(msgspec.to_builtins(request), file)
            file.flush()
            command = [measure.COMMAND, "insights", *action, "--request", file.name, "--format", "json"]
            figures[f"{action[0]}Command"] = measure.run_tree(command, measure.environment(home, state))
    return figures | {"mcpPeakRssMiB": mcp_peak(measure.environment(home, state))}


def mcp_peak(env: dict[str, str]) -> float:
    """After several pages of whole tool outputs."""
    query = {
        "format": "threadshare-insights-query-request@v2",
        "resource": "capability-use",
        "shape": {"kind": "records", "select": ["tool.output"], "payloadMode": "inline"},
        "orderBy": [{"field": "observedAt", "direction": "desc"}],
        "limit": 50,
    }
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    calls = [("initialize", hello), *[("tools/call", {"name": "threadshare_insights_query", "arguments": query})] * 8]
    command = [measure.COMMAND, "insights", "mcp", "--stdio"]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for id_, (method, params) in enumerate(calls):
            print(json.dumps({"jsonrpc": "2.0", "id": id_, "method": method, "params": params}), file=server.stdin)
            server.stdin.flush()
            assert not json.loads(server.stdout.readline())["result"].get("isError")
        return measure.peak_rss_mib(server.pid)


if __name__ == "__main__":
    measure.main(run)
