"""These routes give tool use, recurring failures and file history, and answer the requests of `backlore insights`."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.compat.insights.requests import Insights
from ....engine.leases import Leases
from ....schemas.errors import NotFound, RequestInvalid, UsageError
from ....schemas.facts import POSITION_BITS, POSITION_MASK, CapabilityKind
from ....schemas.insights import REQUEST_BYTES, parse_request
from ....schemas.text import clean, excerpt
from ..replies import json_reply, on_reader, places_of
from .asked import Asked, json_route

if TYPE_CHECKING:
    from ....engine.library import Item, Results

_MOST_LISTED, _GIST_CHARACTERS = 500, 160
_ERROR_TAG = re.compile("</?tool_use_error>")
_leases = cache(Leases)


def _tools(asked: Asked) -> object:
    library = asked.library
    return {"tools": [tool._asdict() for tool in library.tools(**asked.filters)], "gaps": library.gaps(**asked.filters)}


def _paging(asked: Asked, default: int) -> dict[str, Any]:
    """Return the filters, and which rows of a list are asked for."""
    offset = min(max(asked.number("offset"), 0), POSITION_MASK)
    return {"limit": asked.limit(default, _MOST_LISTED), "offset": offset, **asked.filters}


def _uses(asked: Asked) -> object:
    kind, tool = asked.choice("kind", tuple(CapabilityKind.codes)), asked.text("tool") or ""
    calls = asked.library.calls(tool, kind=kind, failed=bool(asked.text("failed")), **_paging(asked, 15))
    return _listed(asked, calls, lambda item: item.outcome == "failed" if item.is_call else item.kind != "skill")


def _alike_failures(asked: Asked) -> object:
    """List the failures of a `group`, or those like the one `at` a position of the session `id`."""
    if key := asked.text("group"):
        failures = asked.library.group_failures(key, **_paging(asked, 15))
    else:
        failure = asked.library.transcript(asked.session).at(asked.number("at"))
        by, limit = asked.choice("by", ("command", "error")), asked.limit(15, _MOST_LISTED)
        failures = asked.library.failures_like(failure, by, limit, asked.text("rule"), **asked.filters)
    return _listed(asked, failures, lambda _: True)


def _listed(asked: Asked, items: "Results[Item]", has_failed: Callable[["Item"], bool]) -> dict[str, Any]:
    uses = [
        {
            "session": asked.row(item.session),
            "position": item.position,
            "at": item.at,
            "text": excerpt(_ERROR_TAG.sub("", item.gist), _GIST_CHARACTERS),
            "failed": (failed := has_failed(item)),
            # Behind a pipe, the status is that of another program.
            "exitCode": None if failed and not item.exit_code else item.exit_code,
        }
        for item in items
    ]
    return {"total": items.total, "uses": uses}


def _failures(asked: Asked) -> object:
    library, as_json = asked.library, Insights(asked.library).failure_group
    groups = library.recurring_failures(by=asked.choice("by", ("error", "command")), **_paging(asked, 50))
    items = [
        msgspec.to_builtins(as_json(group))
        | {"key": group.key, "projectNames": list(map(library.project_name, group.projects))}
        for group in groups
    ]
    return {"items": items, "total": groups.total, "gaps": library.gaps(**asked.filters)}


def _group_cases(asked: Asked) -> object:
    cases, as_json = asked.library.group_cases(asked.text("group") or "", **asked.filters), Insights(asked.library).case
    usual = cases.usual and as_json(cases.usual)
    return {"last": as_json(cases.last), "usual": usual, "sessionsFollowed": cases.sessions_followed}


def _fix(asked: Asked) -> object:
    """Give the best case for a `text`, or that of the failure `at` a position of the session `id`."""
    insights = Insights(asked.library)
    if asked.text("at"):
        return {"items": [insights.case(asked.library.case(asked.session, asked.number("at")))], "total": 1}
    response = insights.ask("fix-recall", asked.text("text") or "", None, 1, **asked.filters)
    return {"items": response.items, "total": int(response.total_item_count)}


def _file_history(asked: Asked) -> object:
    library = asked.library
    touches = library.file_history(asked.text("file") or "", **_paging(asked, 50))
    items = list(map(Insights(library).touch, touches))
    return {"items": items, "total": touches.total, "gaps": library.gaps(**asked.filters)}


def _file_lines(asked: Asked) -> object:
    """Give a file's lines with the edits behind them. That a file cannot be shown is an answer, and no failure."""
    filters = asked.filters
    try:
        blame = asked.library.blame_written(asked.text("file") or "", **filters)
    except (NotFound, UsageError) as error:
        return {"problem": {"message": error.problem, "next": error.next_step}}
    for line in blame.lines:
        line.text = clean(line.text)
    return blame


def _changed_files(asked: Asked) -> object:
    changes, files = asked.library.changed_files(**_paging(asked, 50)), []
    for change in changes:
        event = change.session.id << POSITION_BITS | change.position
        files.append(change._asdict() | {"session": asked.row(change.session), "event": event})
    return {"files": files, "total": changes.total}


def _request_route(path: str, run: Callable[[Insights, dict[str, Any], Request], object]) -> Route:
    async def endpoint(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > REQUEST_BYTES:
                break
        if not isinstance(asked := parse_request(body), dict):
            raise RequestInvalid("The request is not a JSON object.")
        answer = partial(_leases(places_of(request)).answer, lambda library: run(Insights(library), asked, request))
        return await on_reader(lambda: json_reply(answer(asked.get("cursor"))))

    return Route(f"/api/insights/{path}", endpoint, methods=["POST"])


ROUTES = [
    json_route("/api/tools", _tools),
    json_route("/api/uses", _uses),
    json_route("/api/failures", _failures),
    json_route("/api/failures/alike", _alike_failures),
    json_route("/api/failures/cases", _group_cases),
    json_route("/api/fix", _fix),
    json_route("/api/files", _changed_files),
    json_route("/api/files/history", _file_history),
    json_route("/api/files/lines", _file_lines),
    _request_route("query", lambda insights, asked, _: insights.query(asked)),
    _request_route("evidence", lambda insights, asked, _: insights.evidence(asked)),
    _request_route(
        "recipe/{name}",
        lambda insights, asked, request: insights.recipe(request.path_params["name"], {"allowDegraded": True} | asked),
    ),
]
