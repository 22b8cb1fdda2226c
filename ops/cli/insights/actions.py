"""This module defines the actions of `backlore insights`: queries, reports and maintenance."""

import re
from collections.abc import Callable
from typing import Literal

from ....engine.compat.insights.requests import Insights
from ....engine.library import Library
from ....schemas.errors import UsageError
from ....schemas.insights import as_request
from ....schemas.places import Places
from .. import maintenance, sync, syncing
from ..terminal import print_json
from .arguments import Action, Given

_REQUEST = "--request FILE|- --format json"
_TURN_OPTIONS = ("--revision", "--limit", "--cursor")

_MOST_ITEMS = 50
_KIND = ("a kind: tool or skill",)
_TEXT_OR_JSON = ("text", "json")


def _query(given: Given) -> None:

    given.expect_request()
    _answer(lambda insights: insights.query(given.request()))


def _recipe(given: Given) -> None:

    from ....engine.compat.insights.recipes.run import recipe_named

    name = recipe_named(given.targets[0]).name
    given.expect_request()
    _answer(lambda insights: insights.recipe(name, given.request()))


def _evidence(given: Given) -> None:
    if given.targets or "--request" not in given.options:
        return _turn_evidence(given)
    given.output_format("json")
    if mixed := [option for option in _TURN_OPTIONS if option in given.options]:
        raise UsageError(f"{mixed[0]} goes with a turn key, not with --request.", code="TS_USAGE_OPTION_NOT_ALLOWED")
    return _answer(lambda insights: insights.evidence(given.request()))


QUERIES = {
    "query": Action((_REQUEST,), _query, ("--request", "--format")),
    "recipe": Action((f"NAME {_REQUEST}",), _recipe, ("--request", "--format"), targets=("a recipe's name",)),
    "evidence": Action(
        (_REQUEST, "TURN-KEY --revision REVISION [--limit N] [--cursor CURSOR] --format json"),
        _evidence,
        ("--request", "--format", *_TURN_OPTIONS),
        targets=None,
    ),
}


def _overview(given: Given) -> None:

    given.output_format("json")
    _answer(lambda insights: insights.report("overview"))


def _search(given: Given) -> None:
    from ....schemas.report_requests import SearchRequest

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

    def run(insights: Insights) -> object:
        request = given.request() if "--request" in options else typed
        if isinstance(request, dict) and type(limit := request.get("limit")) is int and not 1 <= limit <= _MOST_ITEMS:
            raise UsageError(f"`limit` is a whole number from 1 to {_MOST_ITEMS}.", "Correct the request.")
        return insights.report("search", as_request(request, SearchRequest))

    _answer(run)


def _capabilities(given: Given) -> None:

    kind = _kind(given)
    given.output_format("json")
    limit, cursor = _limit(given), _cursor(given)
    _answer(lambda insights: insights.report("capabilities", kind, limit, cursor))


def _usage(given: Given) -> None:
    from ....schemas.report_requests import UsageRequest

    kind = _kind(given)
    given.expect_request()
    _answer(lambda insights: insights.report("usage", kind, as_request(given.request(), UsageRequest)))


def _activity(given: Given) -> None:
    from ....schemas.report_requests import ActivityRequest

    given.expect_request()
    _answer(lambda insights: insights.report("activity", as_request(given.request(), ActivityRequest)))


def _turn_evidence(given: Given) -> None:
    """Answer `insights evidence TURN-KEY`, which takes --revision, --limit, --cursor and --format."""

    (turn_key,) = given.expect_targets("a turn key, or --request")
    if "--request" in given.options:
        raise UsageError("insights evidence takes a turn key or --request, not both.", code="TS_USAGE_OPTION_CONFLICT")
    given.output_format("json")
    revision, limit, cursor = given.required("--revision"), _limit(given), _cursor(given)
    for name, value in (("The turn key", turn_key), ("--revision", revision)):
        if not re.fullmatch("[0-9a-f]{64}", value):
            raise UsageError(f"{name} is not 64 lowercase hex digits.")
    _answer(lambda insights: insights.report("turn_evidence", turn_key, revision, limit, cursor))


def _answer(run: Callable[[Insights], object]) -> None:
    with Library.open() as library:
        response = run(Insights(library))
    print_json(response)


def _kind(given: Given) -> Literal["tool", "skill"]:
    if (kind := given.targets[0]) == "tool" or kind == "skill":
        return kind
    raise UsageError("The kind is tool or skill.")


def _limit(given: Given) -> int:
    limit = given.options.get("--limit", str(_MOST_ITEMS))
    if not re.fullmatch("[0-9]{1,9}", limit) or not 1 <= int(limit) <= _MOST_ITEMS:
        raise UsageError(f"--limit takes a whole number from 1 to {_MOST_ITEMS}.")
    return int(limit)


def _cursor(given: Given) -> str | None:
    if given.options.get("--cursor") == "":
        raise UsageError("--cursor is empty.", "Leave it out for the first page.")
    return given.options.get("--cursor")


def _mcp(given: Given) -> None:
    given.required("--stdio")
    from ...mcp import spare_unused_sdk

    spare_unused_sdk()
    from ...mcp.insights import serve_insights

    serve_insights(Places.from_environment())


REPORTS = {
    "mcp": Action(("--stdio",), _mcp, flags=("--stdio",)),
    "overview": Action(("--format json",), _overview, ("--format",)),
    "search": Action(
        ("--query TEXT [--limit N] --format json", _REQUEST), _search, ("--query", "--limit", "--request", "--format")
    ),
    "capabilities": Action(
        ("tool|skill [--limit N] [--cursor CURSOR] --format json",),
        _capabilities,
        ("--limit", "--cursor", "--format"),
        targets=_KIND,
    ),
    "usage": Action((f"tool|skill {_REQUEST}",), _usage, ("--request", "--format"), targets=_KIND),
    "activity": Action((_REQUEST,), _activity, ("--request", "--format")),
}


def _sync(given: Given) -> None:
    syncing.run_sync(given.output_format(*sync.FORMATS))


def _reindex(given: Given) -> None:
    maintenance.run_reindex(given.output_format(*sync.FORMATS), new_secret="--regenerate-secret" in given.options)


def _status(given: Given) -> None:
    maintenance.run_status(given.output_format(*_TEXT_OR_JSON), verify="--verify" in given.options, with_paths=False)


def _exclude(given: Given) -> None:
    maintenance.run_exclude(given.output_format(*_TEXT_OR_JSON), given.targets, force="--force" in given.options)


def _reset(given: Given) -> None:
    maintenance.run_reset(given.output_format(*_TEXT_OR_JSON), force="--force" in given.options)


MAINTENANCE = {
    "sync": Action(("[--format text|json|jsonl]",), _sync, ("--format",)),
    "reindex": Action(
        ("[--regenerate-secret] [--format text|json|jsonl]",), _reindex, ("--format",), ("--regenerate-secret",)
    ),
    "status": Action(("[--verify] [--format text|json]",), _status, ("--format",), ("--verify",)),
    "exclude": Action(
        ("list [--format text|json]", "add|remove provider|project|session VALUE [--force] [--format text|json]"),
        _exclude,
        ("--format",),
        ("--force",),
        targets=None,
    ),
    "reset": Action(("[--force] [--format text|json]",), _reset, ("--format",), ("--force",)),
}
