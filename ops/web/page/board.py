"""The board as the page shows it. Entries are written through the hub's own route."""

import re
from contextlib import ExitStack, suppress
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.hub import board
from ....engine.sessions import find_session
from ....engine.store.snapshot import Snapshot, open_snapshot
from ....schemas import times
from ....schemas.agents import provider_named
from ....schemas.errors import BackloreError
from ....schemas.hub import BoardEntry
from ..replies import in_turn, json_reply, number, places_of
from .markdown import tree

_NEWEST = 500
_OPEN_HANDOFFS = 12
_SESSION_REFERENCE = re.compile(r"(?P<name>(?P<agent>[\w-]+):\S+?)(?: ?#(?P<position>\d{1,10}))?")


class _Neighbours:
    """The newest entries, as far as references between them go. An entry that a later one names is followed up."""

    def __init__(self, request: Request) -> None:
        newest = board.list_entries(places_of(request), limit=_NEWEST).entries
        self.titles = {entry.id: entry.title for entry in newest if entry.id}
        self.followers = {ref: entry.id for entry in newest for ref in entry.refs if ref in self.titles}


def _entries(request: Request) -> Response:
    neighbours, asked = _Neighbours(request), request.query_params
    filters = {name: asked.get(name) for name in ("q", "agent", "kind", "cwd")}
    linked = list(neighbours.titles).index(id_) + 1 if (id_ := asked.get("entry")) in neighbours.titles else 0
    listed = board.list_entries(places_of(request), **filters, limit=max(number(request, "limit", 30), linked))
    with ExitStack() as stack:
        snapshot = None
        # The board needs no store.
        with suppress(BackloreError):
            snapshot = stack.enter_context(open_snapshot(places_of(request)))
        entries = [msgspec.Raw(msgspec.json.encode(_shown(entry, neighbours, snapshot))) for entry in listed.entries]
    return json_reply({"entries": entries, "total": listed.total, "all": listed.all, "warnings": listed.warnings})


def _shown(entry: BoardEntry, neighbours: _Neighbours, snapshot: Snapshot | None) -> dict[str, Any]:
    return _heading(entry) | {
        "kind": entry.kind,
        "tags": entry.tags,
        "tree": tree(_without_title(entry)),
        "characters": len(entry.body),
        "refs": [_reference(ref, neighbours, snapshot) for ref in entry.refs],
        "followedBy": neighbours.followers.get(entry.id),
    }


def _without_title(entry: BoardEntry) -> str:
    """A first line that is the title, or a heading that ends with it, need not be shown twice."""
    first, _, rest = entry.body.lstrip().partition("\n")
    repeats = first.strip() == entry.title or (first.startswith("# ") and first.rstrip().endswith(entry.title))
    return rest if repeats else entry.body


def _heading(entry: BoardEntry) -> dict[str, Any]:
    at = times.recorded_time(entry.at)
    return {"id": entry.id, "title": entry.title, "agent": entry.agent, "cwd": entry.cwd, "at": at}


def _reference(text: str, neighbours: _Neighbours, snapshot: Snapshot | None) -> dict[str, Any]:
    if text in neighbours.titles:
        return {"entry": text, "title": neighbours.titles[text]}
    if snapshot and (parts := _SESSION_REFERENCE.fullmatch(text)) and provider_named(parts["agent"]):
        with suppress(BackloreError):
            session = find_session(snapshot, parts["name"])
            return {"session": session.name, "position": parts["position"], "title": session.title}
    return {"text": text}


def _open_handoffs(request: Request) -> Response:
    neighbours = _Neighbours(request)
    listed = board.list_entries(places_of(request), kind="handoff", cwd=request.query_params.get("cwd"), limit=_NEWEST)
    still_open = [entry for entry in listed.entries if entry.id not in neighbours.followers]
    return json_reply([_heading(entry) for entry in still_open[:_OPEN_HANDOFFS]])


async def _board(request: Request) -> Response:
    return await in_turn(lambda: _entries(request))


async def _handoffs(request: Request) -> Response:
    return await in_turn(lambda: _open_handoffs(request))


ROUTES = [Route("/api/board", _board), Route("/api/handoffs", _handoffs)]
