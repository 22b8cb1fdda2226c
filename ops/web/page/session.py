"""These routes give a session's heading, and mark, fetch, continue, hand off or export the session."""

import re
from contextlib import suppress
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....coordinator.agents import (
    NotResumable,
    continue_session,
    continuing_agents,
    restore_command,
    resume_command,
    resume_notes,
    session_without_log,
)
from ....engine.library import Library, Session
from ....schemas.errors import UsageError
from ....schemas.facts import SourceState
from ....schemas.recall import CONTINUED_TOKENS
from ....schemas.text import clean
from ..replies import json_reply, places_of, reading, spooled_reply
from .asked import Asked, json_route
from .cost import spent_fields
from .markdown import tree
from .transcript import named


def _heading(asked: Asked) -> object:
    """Give a session's heading. `quick` leaves out its forks and its price, which needs the price list."""
    library, session = asked.library, asked.session
    heading = asked.row(session) | library.figures(session)._asdict() | _marks(session)
    with suppress(NotResumable):
        heading |= {
            "resume": resume_command(library, session),
            "resumeNotes": list(resume_notes(library, session, is_restored=True)),
        }
        heading["restore"] = (lost := session_without_log(library, session)) and restore_command(lost)
    transcript, parent = library.transcript(session), library.parent(session)
    forked_at = transcript.origin and transcript.origin.parent_position
    heading |= {
        "shortName": library.short_name(session),
        "cwd": session.cwd,
        "startedAt": session.started_at,
        "parent": parent and named(parent, forked_at) | {"spawned": session.is_subagent},
        "windowed": session.source_state == SourceState.WINDOWED,
        "logGone": session.source_state == SourceState.MISSING,
        "continuesIn": continuing_agents(),
    }
    if asked.text("quick"):
        return heading
    usage = spent_fields(library.cost("agent", session=session).total)
    return heading | {"usage": usage, "forks": len(transcript.forks), "knownTags": list(library.tags())}


def _marks(session: Session) -> dict[str, Any]:
    return {"title": clean(session.title), "starred": session.starred, "tags": session.tags}


def _mark(asked: Asked) -> object:
    """Change what is given of `starred`, `tag`, `untag` and `title`. With `untitle`, its own title comes back."""
    starred = asked.choice("starred", ("true", "false")) == "true" if asked.text("starred") else None
    title = "" if asked.text("untitle") else asked.text("title")
    added, removed = asked.text("tag") or (), asked.text("untag") or ()
    return _marks(asked.library.mark(asked.session, starred=starred, add_tags=added, remove_tags=removed, title=title))


def _continue(asked: Asked) -> object:
    if not (agent := asked.text("agent")):
        raise UsageError("No agent is named to continue in.", f"Use {' or '.join(continuing_agents())}.")
    return continue_session(asked.library, asked.session, agent, CONTINUED_TOKENS)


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
    json_route("/api/session/marks", _mark, "POST"),
    json_route("/api/session/continue", _continue, "POST"),
    Route("/api/fetch", _fetch, methods=["POST"]),
    json_route("/api/handoff", _brief),
    json_route("/api/handoff", _share_brief, "POST"),
    Route("/api/export", _export),
]
