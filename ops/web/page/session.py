"""These routes give a session's heading, and fetch, hand off or export the session."""

import re
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....coordinator.agents import NotResumable, resume_command
from ....engine.library import Library
from ....schemas.facts import SourceState
from ..replies import json_reply, places_of, reading, spooled_reply
from .asked import Asked, json_route
from .cost import spent_fields
from .markdown import tree


def _heading(asked: Asked) -> object:
    library, session = asked.library, asked.session
    parent, heading = library.parent(session), asked.row(session) | library.figures(session)._asdict()
    with suppress(NotResumable):
        heading["resume"] = resume_command(library, session)
    return heading | {
        "shortName": library.short_name(session),
        "cwd": session.cwd,
        "startedAt": session.started_at,
        "parent": parent and {"name": parent.name, "title": parent.title, "spawned": session.is_subagent},
        "windowed": session.source_state == SourceState.WINDOWED,
        "logGone": session.source_state == SourceState.MISSING,
        "usage": spent_fields(library.cost("agent", session=session).total),
    }


async def _fetch(request: Request) -> Response:
    from ...remote_text import fetch_text

    # A slow host must not hold up the reader threads.
    await run_in_threadpool(fetch_text, places_of(request), request.query_params.get("id", ""))
    state = await reading(request, lambda library: Asked(request, library).session.source_state)
    return json_reply({"whole": state != SourceState.WINDOWED})


def _brief(asked: Asked) -> object:
    markdown = asked.library.handoff(asked.session).markdown
    return {"markdown": markdown, "tree": tree(markdown)}


def _share_brief(asked: Asked) -> object:
    return asked.library.share_handoff(asked.library.handoff(asked.session)).entry


async def _export(request: Request) -> Response:
    def write(library: Library) -> Response:
        asked = Asked(request, library)
        session, format_ = asked.session, library.export_format(asked.text("format") or "markdown")
        output, mask = (asked.text(name) != "false" for name in ("output", "mask"))
        reply = spooled_reply(map(str.encode, library.export(session, format_.suffix, tool_output=output, mask=mask)))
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
