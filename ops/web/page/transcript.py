"""These routes give a session's items a page at a time, and the whole texts behind them."""

import re
from typing import TYPE_CHECKING, Any

from ....engine.library import Library
from ....schemas import paths
from ....schemas.errors import UsageError
from ....schemas.facts import Scope, State
from ....schemas.prose import LONGEST_PARSED
from ....schemas.text import clean, excerpt
from .asked import Asked, json_route
from .markdown import tree

if TYPE_CHECKING:
    from ....engine.library import Attempt, Item, Page, Session, Transcript

_ITEMS = 100
_GIST_CHARACTERS, _START_CHARACTERS, _DIFF_CHARACTERS, _PIECE_CHARACTERS = 160, 8000, 12_000, 200_000
# In characters: a text opens a little before a hit that lies this far into it.
_FAR_HIT, _BEFORE_A_HIT = 100_000, 2000
Shown = dict[str, Any]


def _page(asked: Asked) -> object:
    """Give the items from `start`, `around` a position, `before` one, or at the `end`.

    The view `talk` folds each run of work into one item, and `first` and `last` keep to one such run. With `quick`,
    failed calls come without their later passes.
    """
    view = "talk" if asked.choice("view", ("all", "talk")) == "talk" else "folded"
    transcript = asked.library.transcript(asked.session, view, characters=_START_CHARACTERS, brief=True)
    if asked.text("around"):
        page = transcript.page(_ITEMS, around=asked.number("around"))
    elif asked.text("before") or asked.text("end"):
        page = transcript.page_before(_ITEMS, max(0, asked.number("before")) if asked.text("before") else None)
    else:
        page = transcript.page(_ITEMS, start=max(0, asked.number("start")))
    reply: Shown = {"hasEarlier": page.has_earlier, "hasLater": page.has_later, "focus": page.focus}
    if asked.text("last"):
        reply |= _within(page, asked.number("first"), asked.number("last"))
    elif view == "talk":
        reply |= _talk(asked, page, _items(transcript, page, {}))
    else:
        reply["items"] = _items(transcript, page, {} if asked.text("quick") else page.passes())
    return reply | {"pattern": "|".join(pattern.pattern for pattern in _patterns(asked))}


def _patterns(asked: Asked) -> list[re.Pattern[str]]:
    """Return what marks the text to `find`, or else the words of the search `q`."""
    find = asked.text("find")
    return [Library.phrase_pattern(find)] if find else Library.word_patterns(asked.text("q") or "")


def _items(transcript: "Transcript", page: "Page", passes: "dict[int, Attempt]") -> list[Shown]:
    """Return a page's items, each with the sessions that branch off there."""
    spawned, forks, own_start, items = page.spawned(), page.forks(), page.own_start(), []
    for item in page:
        items.append(shown := _item(item, passes.get(item.position)))
        if children := spawned.get(item.position):
            shown["spawned"] = list(map(named, children))
        if parting := forks.get(item.position):
            shown["forks"] = [named(fork.child, fork.child_position) for fork in parting]
        if item.position == own_start and (origin := transcript.origin):
            shown["forkedFrom"] = named(origin.parent, origin.parent_position) | {"copies": origin.child_position > 0}
    return items


def named(session: "Session", position: int | None = None) -> Shown:
    """Return what a link to a place in another session needs."""
    return {"name": session.name, "title": clean(session.title), "agent": session.agent, "position": position}


def _within(page: "Page", first: int, last: int) -> Shown:
    items = [_item(item, None) for item in page if first <= item.position <= last]
    return {
        "items": items,
        "hasEarlier": bool(items) and page.has_earlier and items[0]["position"] > first,
        "hasLater": bool(items) and page.has_later and items[-1]["position"] < last,
    }


def _talk(asked: Asked, page: "Page", messages: list[Shown]) -> Shown:
    """Put each run of work after its message. Mere thinking is left out, unless it is what was asked for."""
    runs, items, focus = page.work(), list[Shown](), page.focus
    wanted = (
        None if focus is None else asked.library.transcript(asked.session).page(1, around=asked.number("around")).focus
    )
    for message in messages:
        work = runs.get(message["position"])
        is_folded = work and work.first == message["position"]
        if not is_folded:
            items.append(message)
        holds_focus = work and wanted is not None and work.first <= wanted <= work.last
        family = {"spawned", "forks", "forkedFrom"} if is_folded else {"spawned", "forks"}
        if work and (work.calls or holds_focus or family & message.keys()):
            counts = {"last": work.last, "calls": work.calls, "files": work.changed_files, "failures": work.failures}
            moved = {key: message.pop(key) for key in family & message.keys()}
            items.append({"position": work.first, "kind": "work", "flags": message["flags"]} | counts | moved)
            focus = work.first if holds_focus else focus
    return {"items": items, "focus": focus}


def _item(item: "Item", passed: "Attempt | None") -> Shown:
    shown = {"position": item.position, "at": item.at, "flags": item.flags}
    return shown | (_call(item, passed) if item.is_call else _other(item))


def _other(item: "Item") -> Shown:
    if item.kind in ("gap", "unreadable"):
        return {"kind": item.kind}
    if item.kind in ("prompt", "answer", "shell"):
        return _message(item)
    return {"kind": item.kind, "text": excerpt((item.body or item.shown).replace("**", ""), _GIST_CHARACTERS)}


def _message(item: "Item") -> Shown:
    """Return an answer as Markdown, and a prompt as typed: pasted code and paths would not survive parsing."""
    text = {"tree": tree(item.shown)} if item.kind == "answer" else {"text": item.shown.strip("\n")}
    return text | {"kind": item.kind, "cut": item.is_cut, "fromAgent": item.event.scope == Scope.SUBAGENT}


def _call(item: "Item", passed: "Attempt | None") -> Shown:
    state = State.names[State.UNKNOWN if item.state is None else item.state]
    return {
        "kind": "call",
        "text": excerpt(item.gist, _GIST_CHARACTERS),
        "call": {
            "tool": clean(item.tool or "call"),
            "state": "failed" if item.outcome == "failed" else state,
            "unfinished": item.unfinished,
            "unapplied": item.is_unapplied,
            "exitCode": item.exit_code or (None if item.outcome == "failed" else item.exit_code),
            "durationMs": item.duration_ms,
            "nested": item.is_nested,
            "result": item.result_position,
            "error": item.error_line,
            "diffs": shown_diffs(item),
        }
        | _later_pass(item.session, passed),
    }


def _later_pass(session: "Session", passed: "Attempt | None") -> Shown:
    is_here = passed and passed.session == session
    return {
        "passedAt": passed.position if passed and is_here else None,
        "passedIn": {"id": passed.session.name, "at": passed.position} if passed and not is_here else None,
    }


def _passes(asked: Asked) -> object:
    """Give the later passes of the failed calls at the positions `at`, which commas part."""
    if not re.fullmatch(rf"\d{{1,10}}(,\d{{1,10}}){{0,{_ITEMS}}}", positions := asked.text("at") or ""):
        raise UsageError(f"at must be up to {_ITEMS} positions with commas between them.")
    transcript = asked.library.transcript(asked.session)
    passes = transcript.passes(transcript.at(int(position)) for position in positions.split(","))
    return {position: _later_pass(transcript.session, passed) for position, passed in passes.items()}


def shown_diffs(call: "Item | Attempt") -> list[Shown]:
    """Return a call's diffs in the form of the recipes'. The files share a fixed number of characters."""
    shown, cwd = [], call.session.cwd and paths.normalize(call.session.cwd)
    for diff in call.diffs:
        text, cut = diff.text(_DIFF_CHARACTERS // len(call.diffs))
        path = f"{diff.path} → {diff.moved_to}" if diff.moved_to else diff.path
        file = paths.located(paths.normalize(diff.moved_to or diff.path), cwd)
        names = {"path": clean(path), "file": file, "shortPath": clean(paths.relative_to(file, cwd) or file)}
        counts = {"addedLineCount": diff.added, "removedLineCount": diff.removed}
        shown.append(names | {"action": diff.action, "text": clean(text), "truncated": cut} | counts)
    return shown


def _whole_message(asked: Asked) -> object:
    return _message(asked.library.transcript(asked.session, characters=LONGEST_PARSED).at(asked.number("at")))


def _text(asked: Asked) -> object:
    """Give a piece from `offset` on, or without one the piece that holds `find`, or the longest word of `q`."""
    item, offset = asked.library.transcript(asked.session).at(asked.number("at")), max(0, asked.number("offset"))
    if not asked.text("offset") and (patterns := _patterns(asked)):
        hit = first[0] if (first := item.first_match(patterns[0])) else 0
        offset = hit - _BEFORE_A_HIT if hit > _FAR_HIT else 0
    text, following = item.text_from(offset, _PIECE_CHARACTERS)
    return {"text": text, "offset": offset, "next": following}


def _jump(asked: Asked) -> object:
    to = asked.choice("to", ("next-prompt", "previous-prompt", "failure"))
    return {"position": asked.library.transcript(asked.session).jump(to, asked.number("from", -1))}


ROUTES = [
    json_route("/api/transcript", _page),
    json_route("/api/transcript/passes", _passes),
    json_route("/api/message", _whole_message),
    json_route("/api/text", _text),
    json_route("/api/jump", _jump),
]
