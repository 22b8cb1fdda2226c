"""These routes give the lists beside a transcript: its prompts and calls, its family, and what is found in it."""

from typing import Any, cast

from ....schemas.errors import UsageError
from .asked import Asked, json_route
from .transcript import named

_ENTRIES, _MOST_ENTRIES = 200, 2000
# A find in a long session comes in many replies, so that none holds a reader thread for long.
_FIND_SECONDS = 0.3


def _outline(asked: Asked) -> object:
    """Give the entries after the `skip` first, or those `around` a position, under the name of what they are."""
    subject = asked.choice("of", ("prompts", "calls", "failures"))
    outline, limit = asked.library.outline(asked.session, cast(Any, subject)), asked.limit(_ENTRIES, _MOST_ENTRIES)
    if asked.text("skip"):
        entries = outline.entries(max(0, asked.number("skip")), limit)
    else:
        entries = outline.around(asked.number("around"), limit)
    rows = [
        {"number": one.number, "position": one.position, "text": one.text, "undone": one.undone}
        | {"failures": one.failures, "tool": one.tool, "error": one.error_line}
        for one in entries
    ]
    return {subject: rows, "total": len(outline)}


def _family(asked: Asked) -> object:
    transcript = asked.library.transcript(asked.session)
    return {
        "subagents": [named(child) | {"at": child.started_at} for child in transcript.subagents],
        "forks": [named(fork.child, fork.child_position) | {"at": fork.child.ended_at} for fork in transcript.forks],
    }


def _find(asked: Asked) -> object:
    text, start = asked.text("text"), max(0, asked.number("start"))
    if not text:
        raise UsageError("There is nothing to find.", "Give some text.")
    found = asked.library.find(asked.session, text, start=start, limit=_ENTRIES, seconds=_FIND_SECONDS)
    return {
        "hits": [one._asdict() for one in found.occurrences],
        "next": found.next_start,
        "finished": found.is_finished,
    }


ROUTES = [
    json_route("/api/outline", _outline),
    json_route("/api/session/family", _family),
    json_route("/api/session/find", _find),
]
