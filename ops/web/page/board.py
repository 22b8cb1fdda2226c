"""These routes read and write the board for the page. The hub's own routes keep their contract."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.library import Library
from ....schemas import times
from ....schemas.agents import provider_named
from ....schemas.errors import BackloreError
from ....schemas.hub import BoardEntry
from ..replies import json_body, json_reply, reading
from .asked import Asked, json_route
from .markdown import tree

_MOST_ENTRIES, _OPEN_HANDOFFS = 500, 12
_SESSION_REFERENCE = re.compile(r"(?P<name>(?P<agent>[\w-]+):\S+?)(?: ?#(?P<position>\d{1,10}))?")


def _entries(asked: Asked) -> object:
    """Give a page of entries. The `entry` that the address names is given as `linked`, wherever it lies."""
    library, (text, agent, kind, tag, cwd) = asked.library, map(asked.text, ("q", "agent", "kind", "tag", "cwd"))
    limit, offset, only_open = asked.limit(30, _MOST_ENTRIES), asked.number("offset"), bool(asked.text("open"))
    listed = library.notes(
        text, agent=agent, kind=kind, tag=tag, cwd=cwd, limit=limit, offset=offset, only_open=only_open
    )
    linked = library.notes(id=id_, limit=1).entries if (id_ := asked.text("entry")) else []
    entries, followers, titles = [*listed.entries, *linked], library.follow_ups(), library.note_titles()

    def shown(entry: BoardEntry, heading: dict[str, Any]) -> msgspec.Raw:
        details = {
            "kind": entry.kind,
            "tags": entry.tags,
            "tree": tree(_without_title(entry)),
            "characters": len(entry.body),
            "refs": [_reference(library, ref, titles) for ref in entry.refs],
            "followedBy": followers.get(entry.id),
            "open": not entry.closed_by if entry.kind == "handoff" else None,
        }
        return msgspec.Raw(msgspec.json.encode(heading | details))

    cards = list(map(shown, entries, _headings(library, entries)))
    return {
        "entries": cards[: len(listed.entries)],
        "linked": cards[-1] if linked else None,
        "total": listed.total,
        "all": listed.all,
        "warnings": listed.warnings,
    }


def _without_title(entry: BoardEntry) -> str:
    """Return the body without a first line that is the title, or a heading that ends with it."""
    first, _, rest = entry.body.lstrip().partition("\n")
    repeats = first.strip() == entry.title or (first.startswith("# ") and first.rstrip().endswith(entry.title))
    return rest if repeats else entry.body


def _headings(library: Library, entries: list[BoardEntry]) -> list[dict[str, Any]]:
    projects, has_store = library.note_projects(entries), library.snapshot_if_any() is not None

    def heading(entry: BoardEntry) -> dict[str, Any]:
        project = projects.get(entry.cwd or "")
        return {
            "id": entry.id,
            "title": entry.title,
            "agent": entry.agent,
            "cwd": entry.cwd,
            "project": project and project.path,
            "projectName": project and (library.project_name(project) if has_store else project.name),
            "at": times.recorded_time(entry.at),
        }

    return list(map(heading, entries))


def _reference(library: Library, text: str, titles: dict[str, str]) -> dict[str, Any]:
    if text in titles:
        return {"entry": text, "title": titles[text]}
    if (parts := _SESSION_REFERENCE.fullmatch(text)) and provider_named(parts["agent"]):
        # The board needs no store.
        with suppress(BackloreError):
            session = library.session(parts["name"])
            return {"session": session.name, "position": parts["position"], "title": session.title}
    return {"text": text}


def _open_handoffs(asked: Asked) -> object:
    limit = asked.limit(_OPEN_HANDOFFS, _MOST_ENTRIES)
    listed = asked.library.notes(kind="handoff", cwd=asked.text("cwd"), limit=limit, only_open=True)
    return _headings(asked.library, listed.entries)


async def _write(request: Request) -> Response:
    """Add the body as an entry. It may follow up the entry `follows`, and leave that hand-off `open`."""
    fields = await json_body(request, "The entry is larger than 256 KB.", "The entry is not JSON.")

    def write(library: Library) -> Response:
        asked = Asked(request, library)
        entry = library.post(fields, follows=asked.text("follows"), still_open=bool(asked.text("open")))
        return json_reply({"entry": entry}, 201)

    return await reading(request, write)


ROUTES = [
    json_route("/api/board", _entries),
    Route("/api/board", _write, methods=["POST"]),
    json_route("/api/handoffs", _open_handoffs),
]
