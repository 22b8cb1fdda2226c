"""These routes give the board as the page shows it. Entries are written through the hub's own route."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from ....engine.library import Library
from ....schemas import times
from ....schemas.agents import provider_named
from ....schemas.errors import BackloreError
from ....schemas.hub import BoardEntry
from .asked import Asked, json_route
from .markdown import tree

_NEWEST, _OPEN_HANDOFFS = 500, 12
_SESSION_REFERENCE = re.compile(r"(?P<name>(?P<agent>[\w-]+):\S+?)(?: ?#(?P<position>\d{1,10}))?")


def _entries(asked: Asked) -> object:
    library, followers = asked.library, asked.library.follow_ups()
    titles = {entry.id: entry.title for entry in library.notes(limit=_NEWEST).entries if entry.id}
    linked = list(titles).index(id_) + 1 if (id_ := asked.text("entry")) in titles else 0
    text, agent, kind, cwd = map(asked.text, ("q", "agent", "kind", "cwd"))
    listed = library.notes(text, agent=agent, kind=kind, cwd=cwd, limit=max(asked.number("limit", 30), linked))

    def shown(entry: BoardEntry) -> dict[str, Any]:
        return _heading(entry) | {
            "kind": entry.kind,
            "tags": entry.tags,
            "tree": tree(_without_title(entry)),
            "characters": len(entry.body),
            "refs": [_reference(library, ref, titles) for ref in entry.refs],
            "followedBy": followers.get(entry.id),
        }

    entries = [msgspec.Raw(msgspec.json.encode(shown(entry))) for entry in listed.entries]
    return {"entries": entries, "total": listed.total, "all": listed.all, "warnings": listed.warnings}


def _without_title(entry: BoardEntry) -> str:
    """Return the body without a first line that is the title, or a heading that ends with it."""
    first, _, rest = entry.body.lstrip().partition("\n")
    repeats = first.strip() == entry.title or (first.startswith("# ") and first.rstrip().endswith(entry.title))
    return rest if repeats else entry.body


def _heading(entry: BoardEntry) -> dict[str, Any]:
    at = times.recorded_time(entry.at)
    return {"id": entry.id, "title": entry.title, "agent": entry.agent, "cwd": entry.cwd, "at": at}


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
    listed = asked.library.notes(kind="handoff", cwd=asked.text("cwd"), limit=_OPEN_HANDOFFS, only_open=True)
    return list(map(_heading, listed.entries))


ROUTES = [json_route("/api/board", _entries), json_route("/api/handoffs", _open_handoffs)]
