"""Queries, recipes and evidence over HTTP, with the requests and responses of `backlore insights`."""

from collections.abc import Callable
from functools import cache
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.evidence.run import run_evidence
from ....engine.query.run import run_query
from ....engine.recipes.run import run_recipe
from ....engine.store.snapshot import Snapshot
from ....schemas.errors import RequestInvalid
from ....schemas.evidence import EvidenceRequest
from ....schemas.insights import REQUEST_BYTES, as_request, parse_request
from ....schemas.query import QueryRequest
from ...leases import Leases
from ..replies import in_turn, json_reply, places_of

_leases = cache(Leases)


async def _answer(request: Request, run: Callable[[Snapshot, dict[str, Any]], object]) -> Response:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > REQUEST_BYTES:
            break
    if not isinstance(asked := parse_request(body), dict):
        raise RequestInvalid("The request is not a JSON object.")
    leases = _leases(places_of(request))
    return await in_turn(lambda: json_reply(leases.answer(lambda snapshot: run(snapshot, asked), asked.get("cursor"))))


async def _query(request: Request) -> Response:
    return await _answer(request, lambda snapshot, asked: run_query(snapshot, as_request(asked, QueryRequest)))


async def _recipe(request: Request) -> Response:
    name = request.path_params["name"]
    return await _answer(request, lambda snapshot, asked: run_recipe(snapshot, name, {"allowDegraded": True} | asked))


async def _evidence(request: Request) -> Response:
    return await _answer(request, lambda snapshot, asked: run_evidence(snapshot, as_request(asked, EvidenceRequest)))


ROUTES = [
    Route("/api/insights/query", _query, methods=["POST"]),
    Route("/api/insights/recipe/{name}", _recipe, methods=["POST"]),
    Route("/api/insights/evidence", _evidence, methods=["POST"]),
]
