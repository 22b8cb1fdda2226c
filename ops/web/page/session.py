"""A session's heading, and what can be done with it: fetch, hand off, export."""

import re
from contextlib import suppress
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine import overview
from ....engine.export import export, format_named
from ....engine.handoff import handoff, share
from ....engine.recipes.own.scopes import scope_of, widened
from ....engine.recipes.own.spending import spending
from ....engine.resume import NotResumable, resume_command
from ....engine.sessions import Filters, short_names
from ....engine.store.snapshot import Snapshot
from ....schemas.facts import Scope, SourceState
from ..replies import json_reply, places_of, reading, spooled_reply
from .asked import Asked, json_route
from .cost import spent_fields, total_of
from .markdown import tree
from .rows import Rows


def _heading(asked: Asked) -> object:
    snapshot, session = asked.snapshot, asked.session
    parent = overview.parent_of(snapshot, session)
    spent = spending(widened(scope_of(snapshot, Filters(session=session.name))), by=())
    heading: dict[str, Any] = Rows(snapshot).listed(session.id) | overview.figures(snapshot, session)._asdict()
    with suppress(NotResumable):
        heading["resume"] = resume_command(snapshot, session)
    return heading | {
        "shortName": short_names(snapshot, [session])[session.id],
        "cwd": session.cwd,
        "startedAt": session.started_at,
        "parent": parent and {"name": parent.name, "title": parent.title, "spawned": session.scope == Scope.SUBAGENT},
        "windowed": session.source_state == SourceState.WINDOWED,
        "logGone": session.source_state == SourceState.MISSING,
        "usage": spent_fields(total_of(spent.values())),
    }


async def _fetch(request: Request) -> Response:
    from ...remote_text import fetch_text

    # A slow host must not hold up the reader threads.
    await run_in_threadpool(fetch_text, places_of(request), request.query_params.get("id", ""))
    state = await reading(request, lambda snapshot: Asked(request, snapshot).session.source_state)
    return json_reply({"whole": state != SourceState.WINDOWED})


def _brief(asked: Asked) -> object:
    markdown = handoff(asked.snapshot, asked.session).markdown
    return {"markdown": markdown, "tree": tree(markdown)}


def _share_brief(asked: Asked) -> object:
    return share(places_of(asked.request), handoff(asked.snapshot, asked.session)).entry


async def _export(request: Request) -> Response:
    def write(snapshot: Snapshot) -> Response:
        asked = Asked(request, snapshot)
        session, format_ = asked.session, format_named(asked.text("format") or "markdown")
        output, mask = (asked.text(name) != "false" for name in ("output", "mask"))
        reply = spooled_reply(map(str.encode, export(snapshot, session, format_, tool_output=output, mask=mask)))
        name = re.sub(r"[^A-Za-z0-9-]+", "-", session.name)[:80] + format_.suffix
        reply.headers["content-type"] = f"{format_.media_type}; charset=utf-8"
        reply.headers["content-disposition"] = f'attachment; filename="{name}"'
        return reply

    return await reading(request, write)


ROUTES = [
    json_route("/api/session", _heading),
    Route("/api/fetch", _fetch, methods=["POST"]),
    json_route("/api/handoff", _brief),
    json_route("/api/handoff", _share_brief, "POST"),
    Route("/api/export", _export),
]
