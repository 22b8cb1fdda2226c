"""These routes give tool use, recurring failures and file history, and answer the requests of `backlore insights`."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.compat.insights.requests import Insights
from ....engine.leases import Leases
from ....schemas.errors import RequestInvalid
from ....schemas.facts import POSITION_BITS, CapabilityKind, State
from ....schemas.insights import REQUEST_BYTES, parse_request
from ....schemas.text import excerpt
from ..replies import json_reply, on_reader, places_of
from .asked import Asked, json_route

if TYPE_CHECKING:
    from ....engine.library import Item, Results

_MOST_LISTED, _RECIPE_ITEMS, _GIST_CHARACTERS = 500, 50, 160
_leases = cache(Leases)


def _tools(asked: Asked) -> object:
    library = asked.library
    return {"tools": [tool._asdict() for tool in library.tools(**asked.filters)], "gaps": library.gaps(**asked.filters)}


def _uses(asked: Asked) -> object:
    kind, limit = asked.choice("kind", tuple(CapabilityKind.codes)), asked.limit(15, _MOST_LISTED)
    tool, failed = asked.text("tool") or "", bool(asked.text("failed"))
    return _listed(asked, asked.library.calls(tool, kind=kind, failed=failed, limit=limit, **asked.filters))


def _alike_failures(asked: Asked) -> object:
    """List the group whose last failure is at this position of this session."""
    failure = asked.library.transcript(asked.session).at(asked.number("at"))
    by, limit = asked.choice("by", ("command", "error")), asked.limit(15, _MOST_LISTED)
    return _listed(asked, asked.library.failures_like(failure, by, limit, asked.text("rule"), **asked.filters))


def _listed(asked: Asked, items: "Results[Item]") -> dict[str, Any]:
    uses = [
        {
            "session": asked.row(item.session),
            "position": item.position,
            "at": item.at,
            "text": excerpt(item.gist, _GIST_CHARACTERS),
            "failed": item.state == State.FAILED,
            "exitCode": item.exit_code,
        }
        for item in items
    ]
    return {"total": items.total, "uses": uses}


def _recipe(asked: Asked, name: str, limit: int, *, text: str | None = None, by: str | None = None) -> dict[str, Any]:
    response = Insights(asked.library).ask(name, text or "", by, limit, **asked.filters)
    return {"items": response.items, "total": int(response.total_item_count)}


def _failures(asked: Asked) -> object:
    by = asked.choice("by", ("error", "command"))
    return _recipe(asked, "recurring-failures", _RECIPE_ITEMS, by=by) | {"gaps": asked.library.gaps(**asked.filters)}


def _fix(asked: Asked) -> object:
    """Give the best case for a `text`, or that of the failure `at` a position of the session `id`."""
    if not asked.text("at"):
        return _recipe(asked, "fix-recall", 1, text=asked.text("text"))
    return {"items": [Insights(asked.library).case(asked.library.case(asked.session, asked.number("at")))], "total": 1}


def _file_history(asked: Asked) -> object:
    found = _recipe(asked, "file-history", _RECIPE_ITEMS, text=asked.text("file"))
    return found | {"gaps": asked.library.gaps(**asked.filters)}


def _changed_files(asked: Asked) -> object:
    changes = asked.library.changed_files(limit=_RECIPE_ITEMS, **asked.filters)
    files = []
    for change in changes:
        event = change.session.id << POSITION_BITS | change.position
        files.append(change._asdict() | {"session": asked.row(change.session), "event": event})
    return {"files": files}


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
    json_route("/api/fix", _fix),
    json_route("/api/files", _changed_files),
    json_route("/api/files/history", _file_history),
    _request_route("query", lambda insights, asked, _: insights.query(asked)),
    _request_route("evidence", lambda insights, asked, _: insights.evidence(asked)),
    _request_route(
        "recipe/{name}",
        lambda insights, asked, request: insights.recipe(request.path_params["name"], {"allowDegraded": True} | asked),
    ),
]
