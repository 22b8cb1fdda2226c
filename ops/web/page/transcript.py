"""A session's items, a page at a time, and the whole texts behind them."""

import re
from typing import Any

from ....engine import overview, reader
from ....engine.diffs import FileDiff
from ....engine.export.prose import LONGEST_PARSED
from ....engine.reader import Call, Item
from ....engine.sessions import Session
from ....engine.text.phrases import SearchText
from ....engine.transcript import Entry, first_match
from ....schemas.facts import Completeness, Kind, Place, Scope, State
from ....schemas.text import excerpt
from .asked import Asked, json_route
from .markdown import tree

_GIST_CHARACTERS = 160
_DIFF_CHARACTERS = 12_000
_OUTLINE_PROMPTS = 200
# In characters: a text opens a little before a hit that lies this far into it.
_FAR_HIT, _BEFORE_A_HIT = 100_000, 2000


def _page(asked: Asked) -> object:
    """From `start`, `around` a position, `before` one, or at the `end`."""
    snapshot, session, focus = asked.snapshot, asked.session, None
    if asked.text("around"):
        stretch, focus = reader.stretch_at(snapshot, session, asked.number("around"))
    elif asked.text("before") or asked.text("end"):
        before = max(0, asked.number("before")) if asked.text("before") else None
        stretch = reader.stretch_before(snapshot, session, before)
    else:
        stretch = reader.stretch_from(snapshot, session, max(0, asked.number("start")))
    return {
        "items": [_item(session, item) for item in reader.items(snapshot, session, stretch)],
        "hasEarlier": stretch.has_earlier,
        "hasLater": stretch.has_later,
        "focus": focus,
        "pattern": "|".join(pattern.pattern for pattern in _patterns(asked)),
    }


def _item(session: Session, item: Item) -> dict[str, Any]:
    entry, event = item.entry, item.entry.event
    flags = {
        "undone": entry.undone,
        "copied": event.copied,
        "subagent": event.scope != session.scope,
        "truncated": event.completeness == Completeness.TRUNCATED,
    }
    shown = {"position": event.position, "at": event.at, "flags": [flag for flag, holds in flags.items() if holds]}
    if item.spawned:
        shown["spawned"] = [{"name": child.name, "title": child.title} for child in item.spawned]
    if item.call:
        return shown | _call(entry, item.call)
    if event.completeness > Completeness.TRUNCATED and event.content is None:
        return shown | {"kind": "gap" if event.completeness == Completeness.UNLOADED else "unreadable"}
    if event.place in (Place.PROMPT, Place.ANSWER):
        return shown | _message(entry)
    kind = "skill" if event.kind == Kind.SKILL_LOAD else Place.names[event.place]
    return shown | {"kind": kind, "text": excerpt(entry.text.replace("**", ""), _GIST_CHARACTERS)}


def _message(entry: Entry) -> dict[str, Any]:
    """A prompt stays as it was typed: pasted code and paths would not survive as Markdown."""
    event = entry.event
    text = {"tree": tree(entry.text)} if event.place == Place.ANSWER else {"text": entry.text.strip("\n")}
    return text | {"kind": Place.names[event.place], "cut": entry.cut, "fromAgent": event.scope == Scope.SUBAGENT}


def call_gist(entry: Entry, paths: list[str]) -> str:
    return excerpt(entry.command or ", ".join(paths) or entry.text, _GIST_CHARACTERS)


def _call(entry: Entry, call: Call) -> dict[str, Any]:
    return {
        "kind": "call",
        "text": call_gist(entry, call.paths),
        "call": {
            "tool": entry.event.tool or "call",
            "state": State.names[State.UNKNOWN if entry.state is None else entry.state],
            "exitCode": entry.exit_code,
            "durationMs": call.duration_ms,
            "nested": entry.nested,
            "result": call.result,
            "error": call.error_line,
            "passedAt": call.passed_at,
            "diffs": _diffs(call.diffs),
        },
    }


def _diffs(diffs: list[FileDiff]) -> list[dict[str, Any]]:
    """In the form of the recipes' diffs. The files share a fixed number of characters."""
    shown = []
    for diff in diffs:
        text, cut = diff.text(_DIFF_CHARACTERS // len(diffs))
        path = f"{diff.path} → {diff.moved_to}" if diff.moved_to else diff.path
        counts = {"addedLineCount": diff.added, "removedLineCount": diff.removed}
        shown.append({"path": path, "action": diff.action, "text": text, "truncated": cut} | counts)
    return shown


def _whole_message(asked: Asked) -> object:
    return _message(reader.entry_at(asked.snapshot, asked.session, asked.number("at"), LONGEST_PARSED))


def _text(asked: Asked) -> object:
    """A piece from `offset` on; without one, the piece that holds a hit of `q`."""
    session, position = asked.session, asked.number("at")
    offset = max(0, asked.number("offset")) if asked.text("offset") else _offset_of_hit(asked, session, position)
    text, following = reader.text_piece(asked.snapshot, session, position, offset)
    return {"text": text, "offset": offset, "next": following}


def _offset_of_hit(asked: Asked, session: Session, position: int) -> int:
    """Of the longest word, as in the search's snippet."""
    if not (patterns := _patterns(asked)):
        return 0
    hit = first_match(asked.snapshot, reader.event_at(asked.snapshot, session, position), patterns[0]) or 0
    return hit - _BEFORE_A_HIT if hit > _FAR_HIT else 0


def _patterns(asked: Asked) -> list[re.Pattern[str]]:
    """Of the words of `q`, the longest first."""
    patterns = (part.pattern for part in SearchText(asked.text("q") or "").wanted)
    return sorted(patterns, key=lambda pattern: -len(pattern.pattern))


def _outline(asked: Asked) -> object:
    prompts = overview.prompts_around(asked.snapshot, asked.session, asked.number("around"), _OUTLINE_PROMPTS)
    return {
        "prompts": [prompt._asdict() for prompt in prompts],
        "total": overview.prompt_count(asked.snapshot, asked.session),
    }


def _jump(asked: Asked) -> object:
    return {
        "position": reader.jump(
            asked.snapshot, asked.session, asked.choice("to", tuple(reader.JUMPS)), asked.number("from", -1)
        )
    }


ROUTES = [
    json_route("/api/transcript", _page),
    json_route("/api/message", _whole_message),
    json_route("/api/text", _text),
    json_route("/api/outline", _outline),
    json_route("/api/jump", _jump),
]
