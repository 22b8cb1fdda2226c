"""A transcript is a session's items: messages, and calls with their results. Each interface formats them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from ...schemas.disk import LocalDisk
from ...schemas.errors import NotFound
from ...schemas.facts import POSITION_BITS, POSITION_MASK, Completeness, FileAction, Kind, Place, Role, Scope, State
from ...schemas.sources import LOCAL, LOG_ROLES
from ..store import events
from ..store.archive import id_range
from ..store.events import Event
from ..store.snapshot import Snapshot
from .attempts import Attempt, CallOutcome, attempt_at, error_line, outcome_of
from .diffs import FileDiff, diffs_at
from .sessions import Prompt, Session, prompts_around, session_at, subagents_of

# The positions `p` that one can jump to, in the session whose ids run from :first to :last.
_PROMPTS = "SELECT id, prompt AS p FROM turns WHERE id BETWEEN :first AND :last"
_FAILURES = (
    f"SELECT id, id - :first AS p FROM uses WHERE id BETWEEN :first AND :last AND state = {State.FAILED} AND NOT copied"
)
JUMPS = {
    "next-prompt": f"({_PROMPTS}) WHERE p > :here ORDER BY id",
    "previous-prompt": f"({_PROMPTS}) WHERE p < :here ORDER BY id DESC",
    "failure": f"({_FAILURES}) ORDER BY p <= :here, id",
}
# Conditions on the event `e`.
_ENDS_ITS_CALL = f"""EXISTS (SELECT 1 FROM uses u
    WHERE u.id = (e.id & ~{POSITION_MASK}) + e.call AND u.result = e.id & {POSITION_MASK})"""
CONVERSATION = f"e.kind IN ({Kind.VISIBLE_MESSAGE}, {Kind.CAPABILITY_INVOCATION}, {Kind.CAPABILITY_RESULT})"
_READABLE = f"(e.content IS NOT NULL OR e.completeness > {Completeness.TRUNCATED})"
_NOT_INJECTED = f"{_READABLE} AND NOT (e.kind = {Kind.CONTEXT_MESSAGE} AND e.role IN ({Role.USER}, {Role.DEVELOPER}))"
# `folded` has each result in its call. The others list it as an item of its own: `unfolded` without the context that
# the client injected, `full` with it, and `conversation` with nothing but messages and calls.
View = Literal["folded", "unfolded", "full", "conversation"]
_VIEWS: dict[View, str] = {
    "folded": f"""(e.kind IN ({Kind.CAPABILITY_INVOCATION}, {Kind.COMPACTION})
        OR {_NOT_INJECTED} AND (e.kind != {Kind.CAPABILITY_RESULT} OR NOT {_ENDS_ITS_CALL}))""",
    "unfolded": _NOT_INJECTED,
    "full": _READABLE,
    "conversation": CONVERSATION,
}
TEXT_CHARACTERS, _OUTPUT_CHARACTERS, _PAGE_ITEMS = 120_000, 4000, 500
_FLAG_WORDS = {
    "subagent": "sub-agent",
    "copied": "copied from an earlier session",
    "undone": "undone",
    "truncated": "cut by the agent",
}
_LABELS = {
    "answer": "Agent",
    "summary": "Compaction",
    "skill": "Context",
    "gap": "A part of the log is not held",
    "unreadable": "Unreadable record",
}


class Item:
    """An item is a message, a call or a result. What costs a read is read when it is first asked for."""

    def __init__(self, snapshot: Snapshot, session: Session, event: Event, characters: int = TEXT_CHARACTERS) -> None:
        self._snapshot, self.session, self.event, self._characters = snapshot, session, event, characters
        self._base = event.session << POSITION_BITS
        self.position, self.at, self.tool = event.position, event.at, event.tool
        use = "SELECT command, state, exit_code, parent, result, duration_ms FROM uses WHERE id = ? + ?"
        row = snapshot.value(use, (self._base, event.call)) or (None,) * 6
        self.command: str | None = row[0]
        self.state, self.exit_code, parent, self.result_position, self.duration_ms = row[1:]
        if not self.is_call and self.result_position != self.position:
            self.state, self.exit_code = event.state, None
        # A script made this call.
        self.is_nested = parent is not None

    def __repr__(self) -> str:
        return f"<Item {self.session.name} #{self.position} {self.kind}>"

    @property
    def is_call(self) -> bool:
        return self.event.kind == Kind.CAPABILITY_INVOCATION

    @property
    def kind(self) -> str:
        """Return one of the places that `search --in` takes, or `skill`, `gap` or `unreadable`."""
        event = self.event
        if event.content is None and event.completeness > Completeness.TRUNCATED and not self.is_call:
            return "gap" if event.completeness == Completeness.UNLOADED else "unreadable"
        return "skill" if event.kind == Kind.SKILL_LOAD else Place.names[event.place]

    @property
    def label(self) -> str:
        """Say who speaks, which tool is called, or how the call ended."""
        labels = _LABELS | {
            "prompt": "You" if self.event.scope == Scope.MAIN else "Task",
            "input": self.tool or "Call",
            "error": "Failed" if self.exit_code is None else f"Failed with exit code {self.exit_code}",
            "output": "Interrupted" if self.state == State.CANCELLED else "Output",
        }
        return labels.get(self.kind, self.kind.capitalize())

    @cached_property
    def flags(self) -> list[str]:
        event = self.event
        holds = {
            "subagent": event.scope != self.session.scope,
            "copied": event.copied,
            "undone": self._snapshot.value("SELECT rolled_back FROM turns WHERE id = ? + ?", (self._base, event.turn)),
            "truncated": event.completeness == Completeness.TRUNCATED,
        }
        return [flag for flag in holds if holds[flag]]

    @property
    def remarks(self) -> list[str]:
        """Return the flags in words. What holds for a whole turn is said at its prompt."""
        return [_FLAG_WORDS[flag] for flag in self.flags if self.kind == "prompt" or flag not in ("copied", "undone")]

    @property
    def only_in_archive(self) -> bool:
        return self._snapshot.is_only_in_archive(self.session.id, self.event.source)

    @cached_property
    def _head(self) -> tuple[str, bool]:
        return events.content_of(self._snapshot, self.event).head(self._characters)

    @property
    def text(self) -> str:
        return self._head[0]

    @property
    def is_cut(self) -> bool:
        """Tell whether `pieces` has more than `text`."""
        return self._head[1]

    @property
    def body(self) -> str:
        """Return the text without what the client put above a tool's output."""
        return self.text[self.event.header or 0 :]

    def pieces(self) -> Iterator[str]:
        """Yield the whole text, however long it is."""
        return events.content_of(self._snapshot, self.event).texts()

    def text_from(self, offset: int, characters: int) -> tuple[str, int | None]:
        """Return a part of the whole text, and where the next part starts if there is one."""
        part, passed = "", 0
        for text in self.pieces():
            start = max(0, offset - passed)
            part, passed = part + text[start : start + characters + 1], passed + len(text)
            if len(part) > characters:
                return part[:characters], offset + characters
        return part, None

    def first_match(self, pattern: re.Pattern[str]) -> int | None:
        """Return the character of the whole text at which a pattern first matches, in any letter case."""
        pattern, window, passed = re.compile(pattern.pattern, re.IGNORECASE), "", 0
        for text in self.pieces():
            window, passed = window[-len(pattern.pattern) :] + text, passed + len(text)
            if found := pattern.search(window):
                return passed - len(window) + found.start()
        return None

    @cached_property
    def result(self) -> "Item | None":
        """Return the result of a call."""
        position = self.result_position if self.is_call else None
        event = position and events.event_at(self._snapshot, self._base + position)
        return Item(self._snapshot, self.session, event, self._characters) if event else None

    @cached_property
    def outcome(self) -> CallOutcome | None:
        """Return how a call ended, or None for any other item."""
        result = self.result_position and self._base + self.result_position
        return outcome_of(self._snapshot, self.state, self.command, result) if self.is_call else None

    @property
    def failure(self) -> int | None:
        """Return the id of the result of a call that failed."""
        return self._base + self.result_position if self.outcome == "failed" and self.result_position else None

    @property
    def error_line(self) -> str | None:
        return error_line(self._snapshot, self.failure) if self.failure else None

    @cached_property
    def diffs(self) -> list[FileDiff]:
        return diffs_at(self._snapshot, self.event.id) if self.is_call else []

    @property
    def gist(self) -> str:
        """Return a call's command line, else the files that it read or changed, else the text."""
        files = f"""SELECT group_concat(path, ', ') FROM (SELECT DISTINCT ifnull(relative_path, path) AS path FROM files
                    WHERE id = ? AND action NOT IN ({FileAction.SEARCH}, {FileAction.LIST}) LIMIT 20)"""
        return self.command or self._snapshot.value(files, (self.event.id,)) or self.text


class Page:
    """A page holds some items in a row. They are read one at a time, so it may be of any length."""

    def __init__(
        self, transcript: "Transcript", ids: list[int], has_earlier: bool, has_later: bool, focus: int | None = None
    ) -> None:
        self._transcript, self._ids, self._snapshot = transcript, ids, transcript.snapshot
        self.has_earlier, self.has_later, self.focus = has_earlier, has_later, focus
        self.next_start = (ids[-1] & POSITION_MASK) + 1 if ids else 0

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[Item]:
        return map(self._item, self._ids)

    def with_results_under_calls(self) -> Iterator[Item]:
        """Yield the items with each result after its call. A log has all parallel calls first."""
        base, scripts = self._transcript.first, set()
        span = (self._ids[0], self._ids[-1]) if self._ids else (0, 0)
        results = f"SELECT id, {base} + call FROM events WHERE id BETWEEN ? AND ? AND kind = {Kind.CAPABILITY_RESULT}"
        calls = dict(self._snapshot.rows(results, span))
        uses = f"SELECT id, {base} + result, {base} + parent FROM uses WHERE id BETWEEN ? AND ? ORDER BY id"
        for use, result, parent in self._snapshot.rows(uses, span):
            # The end of a long command goes under the last call that asked for it.
            calls[result] = use
            scripts.add(parent)
        # A script's own calls stand between it and its result.
        movable = set(self._ids) - scripts
        ordered = sorted(self._ids, key=lambda id_: (calls[id_] if calls.get(id_) in movable else id_, id_))
        return map(self._item, ordered)

    def passes(self) -> dict[int, Attempt]:
        """Return the later pass of each failed call that has one, by the call's position."""
        from .episodes import Episodes

        episodes = Episodes(self._snapshot)
        passes = {item.position: episodes.of(item.failure).passed for item in self if item.failure}
        return {position: attempt_at(self._snapshot, one.run.id) for position, one in passes.items() if one}

    def spawned(self) -> dict[int, list[Session]]:
        """Return the sub-agents that started after each position and before the next item."""
        transcript, spawned = self._transcript, defaultdict[int, list[Session]](list)
        if self._ids and (children := subagents_of(self._snapshot, transcript.session)):
            ids = (*self._ids, *transcript.ids(self._ids[-1] + 1, transcript.last, "ASC", 1))
            time = "SELECT coalesce(at, near, 0) FROM events WHERE id = ?"
            at = {id_: self._snapshot.value(time, (id_,)) for id_ in ids}
            for child in children:
                fallback = -1 if self.has_earlier else ids[0]
                before = max((id_ for id_ in ids if at[id_] <= child.started_at), default=fallback)
                spawned[before - transcript.first].append(child)
        return spawned

    def _item(self, id_: int) -> Item:
        position = id_ & POSITION_MASK
        return self._transcript.at(position, is_focus=position == self.focus)


class Transcript:
    """A transcript iterates over a session's items. `brief` cuts tool output sooner, except at a focus."""

    def __init__(
        self,
        snapshot: Snapshot,
        session: Session,
        view: View = "folded",
        characters: int = TEXT_CHARACTERS,
        *,
        brief: bool = False,
    ) -> None:
        self.snapshot, self.session, self._characters, self._brief = snapshot, session, characters, brief
        self._view: View = view
        self.first, self.last = id_range(session.id)

    def __iter__(self) -> Iterator[Item]:
        return (item for page in self.pages() for item in page)

    def pages(self) -> Iterator[Page]:
        page = None
        while page is None or page.has_later:
            # The time limit is for one page: a long session, or a slow reader, may take any time in all.
            self.snapshot.begin_request()
            yield (page := self.page(_PAGE_ITEMS, start=page.next_start if page else 0))

    def at(self, position: int, *, is_focus: bool = True) -> Item:
        if not (event := 0 <= position <= POSITION_MASK and events.event_at(self.snapshot, self.first + position)):
            raise NotFound(f"{self.session.name} has no position {position}.", "Take the position from a search hit.")
        is_shortened = self._brief and not is_focus and event.place in (Place.OUTPUT, Place.ERROR)
        return Item(self.snapshot, self.session, event, _OUTPUT_CHARACTERS if is_shortened else self._characters)

    def page(self, limit: int, *, start: int = 0, around: int | None = None) -> Page:
        """Return up to `limit` items: from the position `start`, or around one, which is then the page's focus."""
        if around is None:
            chosen = self.ids(begin := min(self.first + start, self.last), self.last, "ASC", limit + 1)
            has_earlier = bool(start and self.ids(self.first, begin - 1, "ASC", 1))
            return Page(self, chosen[:limit], has_earlier, len(chosen) > limit)
        centre = self._standing_for(self.at(around))
        before, after = self.ids(self.first, centre - 1, "DESC", limit), self.ids(centre + 1, self.last, "ASC", limit)
        earlier = min(len(before), max((limit - 1) // 3, limit - 1 - len(after)))
        later = limit - 1 - earlier
        ids = [*reversed(before[:earlier]), centre, *after[:later]]
        return Page(self, ids, len(before) > earlier, len(after) > later, centre - self.first)

    def page_before(self, limit: int, before: int | None) -> Page:
        """Return the last items before a position, or of the whole session."""
        end = self.last if before is None else min(self.first + before - 1, self.last)
        chosen = self.ids(self.first, end, "DESC", limit + 1)
        return Page(self, chosen[:limit][::-1], len(chosen) > limit, bool(self.ids(end + 1, self.last, "ASC", 1)))

    def earliest(self, limit: int) -> Page:
        """Return the first items by their time, for a session whose lines may lie in any order."""
        chosen = self.ids(self.first, self.last, "ASC", limit + 1, by="at, id")
        return Page(self, chosen[:limit], False, len(chosen) > limit)

    def ids(self, low: int, high: int, order: str, count: int, by: str = "id") -> list[int]:
        sql = f"SELECT id FROM events e WHERE id BETWEEN ? AND ? AND {_VIEWS[self._view]} ORDER BY {by} {order} LIMIT ?"
        return [id_ for (id_,) in self.snapshot.rows(sql, (low, high, count))]

    def prompts_around(self, position: int, limit: int) -> list[Prompt]:
        return prompts_around(self.snapshot, self.session, position, limit)

    def jump(self, to: str, position: int) -> int | None:
        """Return the position of the next failure (the first again after the last), or of a neighbouring prompt."""
        bindings = {"first": self.first, "last": self.last, "here": min(max(position, -1), POSITION_MASK)}
        return self.snapshot.value(f"SELECT p FROM {JUMPS[to]} LIMIT 1", bindings)

    @property
    def is_stale(self) -> bool:
        """Tell whether a log on this machine has changed since the last sync."""
        return any(
            (info := LocalDisk().info(version.path)) is not None and info.stamp != version.stamp
            for version in self.snapshot.archive.versions(self.session.id)
            if version.host == LOCAL
            and version.role in LOG_ROLES
            and version.form != "extract"
            and not version.superseded
        )

    def _standing_for(self, item: Item) -> int:
        """Return the id of the item that shows an event in this view."""
        event = item.event
        if self._view != "folded":
            return event.id
        if event.call is not None and item.result_position == item.position:
            return self.first + event.call
        if event.content is not None:
            return event.id
        nearest = self.ids(self.first, event.id, "DESC", 1) or self.ids(event.id, self.last, "ASC", 1)
        return nearest[0] if nearest else event.id


def item_at(snapshot: Snapshot, id_: int, characters: int = TEXT_CHARACTERS) -> Item:
    session = session_at(snapshot, id_ >> POSITION_BITS)
    return Transcript(snapshot, session, characters=characters).at(id_ & POSITION_MASK)
