"""These routes give a session's items a page at a time, and the whole texts behind them."""

from typing import TYPE_CHECKING, Any

from ....engine.library import Library
from ....schemas.facts import Scope, State
from ....schemas.prose import LONGEST_PARSED
from ....schemas.text import excerpt
from .asked import Asked, json_route
from .markdown import tree

if TYPE_CHECKING:
    from ....engine.library import Attempt, FileDiff, Item

_ITEMS, _OUTLINE_PROMPTS = 100, 200
_GIST_CHARACTERS, _START_CHARACTERS, _DIFF_CHARACTERS, _PIECE_CHARACTERS = 160, 8000, 12_000, 200_000
# In characters: a text opens a little before a hit that lies this far into it.
_FAR_HIT, _BEFORE_A_HIT = 100_000, 2000


def _page(asked: Asked) -> object:
    """Give the items from `start`, `around` a position, `before` one, or at the `end`."""
    transcript = asked.library.transcript(asked.session, characters=_START_CHARACTERS, brief=True)
    if asked.text("around"):
        page = transcript.page(_ITEMS, around=asked.number("around"))
    elif asked.text("before") or asked.text("end"):
        page = transcript.page_before(_ITEMS, max(0, asked.number("before")) if asked.text("before") else None)
    else:
        page = transcript.page(_ITEMS, start=max(0, asked.number("start")))
    spawned, passes, items = page.spawned(), page.passes(), []
    for item in page:
        shown = {"position": item.position, "at": item.at, "flags": item.flags}
        if children := spawned.get(item.position):
            shown["spawned"] = [{"name": child.name, "title": child.title} for child in children]
        items.append(shown | (_call(item, passes.get(item.position)) if item.is_call else _other(item)))
    pattern = "|".join(pattern.pattern for pattern in Library.word_patterns(asked.text("q") or ""))
    return {
        "items": items,
        "hasEarlier": page.has_earlier,
        "hasLater": page.has_later,
        "focus": page.focus,
        "pattern": pattern,
    }


def _other(item: "Item") -> dict[str, Any]:
    if item.kind in ("gap", "unreadable"):
        return {"kind": item.kind}
    if item.kind in ("prompt", "answer"):
        return _message(item)
    return {"kind": item.kind, "text": excerpt(item.text.replace("**", ""), _GIST_CHARACTERS)}


def _message(item: "Item") -> dict[str, Any]:
    """Return an answer as Markdown, and a prompt as typed: pasted code and paths would not survive parsing."""
    text = {"tree": tree(item.text)} if item.kind == "answer" else {"text": item.text.strip("\n")}
    return text | {"kind": item.kind, "cut": item.is_cut, "fromAgent": item.event.scope == Scope.SUBAGENT}


def _call(item: "Item", passed: "Attempt | None") -> dict[str, Any]:
    state = State.names[State.UNKNOWN if item.state is None else item.state]
    is_here = passed and passed.session == item.session
    return {
        "kind": "call",
        "text": excerpt(item.gist, _GIST_CHARACTERS),
        "call": {
            "tool": item.tool or "call",
            "state": "failed" if item.outcome == "failed" else state,
            "exitCode": item.exit_code or (None if item.outcome == "failed" else item.exit_code),
            "durationMs": item.duration_ms,
            "nested": item.is_nested,
            "result": item.result_position,
            "error": item.error_line,
            "passedAt": passed.position if passed and is_here else None,
            "passedIn": {"id": passed.session.name, "at": passed.position} if passed and not is_here else None,
            "diffs": _diffs(item.diffs),
        },
    }


def _diffs(diffs: "list[FileDiff]") -> list[dict[str, Any]]:
    """Return the diffs in the form of the recipes'. The files share a fixed number of characters."""
    shown = []
    for diff in diffs:
        text, cut = diff.text(_DIFF_CHARACTERS // len(diffs))
        path = f"{diff.path} → {diff.moved_to}" if diff.moved_to else diff.path
        counts = {"addedLineCount": diff.added, "removedLineCount": diff.removed}
        shown.append({"path": path, "action": diff.action, "text": text, "truncated": cut} | counts)
    return shown


def _whole_message(asked: Asked) -> object:
    return _message(asked.library.transcript(asked.session, characters=LONGEST_PARSED).at(asked.number("at")))


def _text(asked: Asked) -> object:
    """Give a piece from `offset` on, or without one the piece that holds the longest word of `q`."""
    item, offset = asked.library.transcript(asked.session).at(asked.number("at")), max(0, asked.number("offset"))
    if not asked.text("offset") and (patterns := Library.word_patterns(asked.text("q") or "")):
        hit = item.first_match(patterns[0]) or 0
        offset = hit - _BEFORE_A_HIT if hit > _FAR_HIT else 0
    text, following = item.text_from(offset, _PIECE_CHARACTERS)
    return {"text": text, "offset": offset, "next": following}


def _outline(asked: Asked) -> object:
    session = asked.session
    prompts = asked.library.transcript(session).prompts_around(asked.number("around"), _OUTLINE_PROMPTS)
    return {"prompts": [prompt._asdict() for prompt in prompts], "total": asked.library.figures(session).prompts}


def _jump(asked: Asked) -> object:
    to = asked.choice("to", ("next-prompt", "previous-prompt", "failure"))
    return {"position": asked.library.transcript(asked.session).jump(to, asked.number("from", -1))}


ROUTES = [
    json_route("/api/transcript", _page),
    json_route("/api/message", _whole_message),
    json_route("/api/text", _text),
    json_route("/api/outline", _outline),
    json_route("/api/jump", _jump),
]
