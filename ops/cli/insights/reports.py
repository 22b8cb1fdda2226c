"""The report actions, which predate `insights query`, and the MCP server."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from ....schemas.errors import UsageError
from ....schemas.insights import as_request
from ....schemas.places import Places
from ..terminal import print_json
from .arguments import Action, Given

if TYPE_CHECKING:
    from ....engine.store.snapshot import Snapshot

_MOST = 50
_REQUEST = "--request FILE|- --format json"


def _overview(given: Given) -> None:
    from ....engine.reports.overview import run_overview

    given.expect_targets()
    given.output_format("json")
    _report(run_overview)


def _search(given: Given) -> None:
    from ....engine.reports.search import run_search
    from ....schemas.report_requests import SearchRequest

    given.expect_targets()
    given.output_format("json")
    options = given.options
    if "--query" in options and "--request" in options:
        raise UsageError("--query and --request exclude each other.", code="TS_USAGE_OPTION_CONFLICT")
    if "--query" not in options and "--request" not in options:
        raise UsageError("insights search needs --query or --request.", code="TS_USAGE_OPTION_DEPENDENCY")
    if "--request" in options and "--limit" in options:
        raise UsageError("With --request, `limit` belongs in the request.", code="TS_USAGE_OPTION_NOT_ALLOWED")
    if "--query" in options and not options["--query"].strip():
        raise UsageError("--query is blank.")
    typed = {
        "format": "threadshare-insights-search-request@v1",
        "query": options.get("--query"),
        "limit": _limit(given),
    }

    def run(snapshot: "Snapshot") -> object:
        request = given.request() if "--request" in options else typed
        if isinstance(request, dict) and type(limit := request.get("limit")) is int and not 1 <= limit <= _MOST:
            raise UsageError(f"`limit` is a whole number from 1 to {_MOST}.", "Correct the request.")
        return run_search(snapshot, as_request(request, SearchRequest))

    _report(run)


def _capabilities(given: Given) -> None:
    from ....engine.reports.capabilities import run_capabilities

    kind = _kind(given)
    given.output_format("json")
    limit, cursor = _limit(given), _cursor(given)
    _report(lambda snapshot: run_capabilities(snapshot, kind, limit, cursor))


def _usage(given: Given) -> None:
    from ....engine.reports.usage import run_usage
    from ....schemas.report_requests import UsageRequest

    kind = _kind(given)
    given.output_format("json")
    given.required("--request")
    _report(lambda snapshot: run_usage(snapshot, kind, as_request(given.request(), UsageRequest)))


def _activity(given: Given) -> None:
    from ....engine.reports.activity import run_activity
    from ....schemas.report_requests import ActivityRequest

    given.expect_targets()
    given.output_format("json")
    given.required("--request")
    _report(lambda snapshot: run_activity(snapshot, as_request(given.request(), ActivityRequest)))


def turn_evidence(given: Given) -> None:
    """`insights evidence TURN-KEY`, which takes --revision, --limit, --cursor and --format."""
    from ....engine.reports.turn_evidence import run_turn_evidence

    (turn_key,) = given.expect_targets("a turn key, or --request")
    if "--request" in given.options:
        raise UsageError("insights evidence takes a turn key or --request, not both.", code="TS_USAGE_OPTION_CONFLICT")
    given.output_format("json")
    revision, limit, cursor = given.required("--revision"), _limit(given), _cursor(given)
    for name, value in (("The turn key", turn_key), ("--revision", revision)):
        if not re.fullmatch("[0-9a-f]{64}", value):
            raise UsageError(f"{name} is not 64 lowercase hex digits.")
    _report(lambda snapshot: run_turn_evidence(snapshot, turn_key, revision, limit, cursor))


def _report(run: "Callable[[Snapshot], object]") -> None:
    from ....engine.store.snapshot import open_snapshot

    with open_snapshot(Places.from_environment()) as snapshot:
        response = run(snapshot)
    print_json(response)


def _kind(given: Given) -> Literal["tool", "skill"]:
    (kind,) = given.expect_targets("a kind: tool or skill")
    if kind == "tool" or kind == "skill":
        return kind
    raise UsageError("The kind is tool or skill.")


def _limit(given: Given) -> int:
    limit = given.options.get("--limit", str(_MOST))
    if not re.fullmatch("[0-9]{1,9}", limit) or not 1 <= int(limit) <= _MOST:
        raise UsageError(f"--limit takes a whole number from 1 to {_MOST}.")
    return int(limit)


def _cursor(given: Given) -> str | None:
    if given.options.get("--cursor") == "":
        raise UsageError("--cursor is empty.", "Leave it out for the first page.")
    return given.options.get("--cursor")


def _mcp(given: Given) -> None:
    given.expect_targets()
    given.required("--stdio")
    from ...mcp.insights import serve_insights

    serve_insights(Places.from_environment())


REPORTS = {
    "mcp": Action(("--stdio",), _mcp, flags=("--stdio",)),
    "overview": Action(("--format json",), _overview, ("--format",)),
    "search": Action(
        ("--query TEXT [--limit N] --format json", _REQUEST), _search, ("--query", "--limit", "--request", "--format")
    ),
    "capabilities": Action(
        ("tool|skill [--limit N] [--cursor CURSOR] --format json",), _capabilities, ("--limit", "--cursor", "--format")
    ),
    "usage": Action((f"tool|skill {_REQUEST}",), _usage, ("--request", "--format")),
    "activity": Action((_REQUEST,), _activity, ("--request", "--format")),
}
