"""A transcript is a session's items: messages, and calls with their results. Each interface formats them."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

from ...schemas.disk import LocalDisk
from ...schemas.errors import NotFound
from ...schemas.facts import (
    POSITION_BITS,
    POSITION_MASK,
    Completeness,
    FileAction,
    Form,
    Kind,
    Place,
    Role,
    Scope,
    State,
)
from ...schemas.patterns import regex
from ...schemas.sources import LOCAL, LOG_ROLES
from ...schemas.text import as_printed, as_typed, counted, in_whole_lines
from ..store import events
from ..store.archive import id_range
from ..store.events import Event
from ..store.snapshot import Snapshot
from .attempts import Attempt, CallOutcome, attempt_at, error_line, outcome_of
from .diffs import FileDiff, diffs_at
from .forks import Fork, forks_of, origin_of
from .sessions import Session, session_at, subagents_of
from .work import Work, failed_calls, work_between

# The positions `p` that one can jump to, in the session whose ids run from :first to :last.
_PROMPTS = "SELECT id, prompt AS p FROM turns WHERE id BETWEEN :first AND :last"
_JUMPS = {
    "next-prompt": f"({_PROMPTS}) WHERE p > :here ORDER BY id",
    "previous-prompt": f"({_PROMPTS}) WHERE p < :here ORDER BY id DESC",
}
# Conditions on the event `e`.
_ENDS_ITS_CALL = f"""EXISTS (SELECT 1 FROM uses u
    WHERE u.id = (e.id & ~{POSITION_MASK}) + e.call AND u.result = e.id & {POSITION_MASK})"""
CONVERSATION = f"e.kind IN ({Kind.VISIBLE_MESSAGE}, {Kind.CAPABILITY_INVOCATION}, {Kind.CAPABILITY_RESULT})"
_FORM = "ifnull(e.detail ->> 'form', -1)"
_READABLE = f"(e.content IS NOT NULL AND {_FORM} != {Form.BLANK} OR e.completeness > {Completeness.TRUNCATED})"
_NOT_INJECTED = f"""{_READABLE}
    AND NOT (e.kind = {Kind.CONTEXT_MESSAGE} AND e.role IN ({Role.USER}, {Role.DEVELOPER}) AND {_FORM} < 0)"""
_TALK = f"""(e.kind = {Kind.COMPACTION} OR {_READABLE} AND (e.kind = {Kind.VISIBLE_MESSAGE} OR {_FORM} >= 0
    OR e.content IS NULL AND e.kind NOT IN ({Kind.CAPABILITY_INVOCATION}, {Kind.CAPABILITY_RESULT})))"""
# `folded` has each result in its call, and `talk` only what was said (see `Page.work`). The others list a result as an
# item of its own: `unfolded` without the context that the client injected, `full` with it, and `conversation` with
# nothing but messages and calls.
View = Literal["folded", "talk", "unfolded", "full", "conversation"]
_VIEWS: dict[View, str] = {
    "folded": f"""(e.kind IN ({Kind.CAPABILITY_INVOCATION}, {Kind.COMPACTION})
        OR {_NOT_INJECTED} AND (e.kind != {Kind.CAPABILITY_RESULT} OR NOT {_ENDS_ITS_CALL}))""",
    "unfolded": _NOT_INJECTED,
    "full": _READABLE,
    "conversation": CONVERSATION,
}
Unfinished = Literal["rejected", "interrupted", "no result", "end not logged"]
TEXT_CHARACTERS, _OUTPUT_CHARACTERS, _PAGE_ITEMS = 120_000, 4000, 500
_FLAG_WORDS = {
    "subagent": "sub-agent",
    "copied": "copied from an earlier session",
    "undone": "undone",
    "truncated": "cut by the agent",
    "encrypted": "the log has its words only encrypted",
}
_KINDS_OF_FORMS = {
    Form.API_ERROR: "api-error",
    Form.SHELL: "shell",
    Form.SHELL_OUTPUT: "shell-output",
    Form.IMAGE: "prompt",
}
_TYPED_KINDS = ("prompt", "answer", "thinking", "input", "summary", "shell")
# Clients wrap some texts in tags that are meant for the model. Within any other text, such a tag is content.
_WRAPPERS = (
    "tool_use_error|untrusted_context|persisted-output|(?:bash|local-command)-std(?:out|err)|command-(?:name|args)"
)
_IS_WRAPPED = regex(rf"\s*<(?:{_WRAPPERS})>")
_WRAPPER = regex(rf"</?(?:{_WRAPPERS})>\n?|<command-message>[^<]*</command-message>")
_REJECTION = regex(r"doesn't want to|reject|declin|denied|dismissed", re.IGNORECASE)
_IMAGE = "[image]"
_LABELS = {
    "answer": "Agent",
    "summary": "Compaction",
    "skill": "Context",
    "api-error": "API error",
    "shell": "You ran",
    "shell-output": "Output",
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
        """Return one of the places that `search --in` takes, or what else the item is.

        That is `api-error`, `shell` or `shell-output` for the person's own commands, `skill`, `gap` or `unreadable`.
        """
        event = self.event
        if event.content is None and event.completeness > Completeness.TRUNCATED and not self.is_call:
            return "gap" if event.completeness == Completeness.UNLOADED else "unreadable"
        if event.kind == Kind.SKILL_LOAD:
            return "skill"
        return _KINDS_OF_FORMS.get(event.details.get("form", -1)) or Place.names[event.place]

    @property
    def images(self) -> int:
        """Return how many images came with a prompt or a result."""
        return self.event.details.get("images", 0)

    @property
    def label(self) -> str:
        """Say who speaks, which tool is called, or how the call ended."""
        labels = _LABELS | {
            "prompt": "You" if self.event.scope == Scope.MAIN else "Task",
            "input": self.tool or "Call",
            "error": "Failed" if self.exit_code is None else f"Failed with exit code {self.exit_code}",
            "output": (self.unfinished or "output").capitalize(),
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
            "encrypted": event.details.get("form") == Form.ENCRYPTED,
        }
        return [flag for flag in holds if holds[flag]]

    @property
    def remarks(self) -> list[str]:
        """Say what the text does not tell. What holds for a whole turn is said at its prompt."""
        flags = (flag for flag in self.flags if self.kind == "prompt" or flag not in ("copied", "undone"))
        ending = [self.unfinished, self.is_unapplied and "not applied"] if self.is_call else []
        return [*(_FLAG_WORDS[flag] for flag in flags), *(words for words in ending if words)]

    @cached_property
    def unfinished(self) -> Unfinished | None:
        """Say why a call, or the call of a result, neither passed nor failed."""
        if self.state == State.CANCELLED:
            said = self.result if self.is_call else self
            return "rejected" if said and _REJECTION.search(said.body[:200]) else "interrupted"
        if not self.is_call or self.state not in (State.UNKNOWN, State.PENDING):
            return None
        return "no result" if self.result_position is None else "end not logged" if self.command else None

    @property
    def is_unapplied(self) -> bool:
        """Tell whether a call asked for changes to files, and was stopped or failed."""
        # A command may have made its change before it failed.
        return self.state in (State.CANCELLED, State.FAILED) and not self.command and bool(self.diffs)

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
        """Return `shown` without what the client put above a tool's output."""
        return "".join(self._for_people([self.text[self.event.header or 0 :]]))

    @property
    def shown(self) -> str:
        """Return `text` for people: without terminal codes and the client's tags, and with a note of its images."""
        return "".join(self._for_people([self.text]))

    def shown_pieces(self) -> Iterator[str]:
        """Yield the whole text for people."""
        return self._for_people(in_whole_lines(self.pieces()) if self.is_cut else [self.text])

    def _for_people(self, pieces: Iterable[str]) -> Iterator[str]:
        is_typed = self.kind in _TYPED_KINDS
        is_wrapped = not is_typed and _IS_WRAPPED.match(self.text)
        for piece in map(as_typed if is_typed else as_printed, pieces):
            yield _WRAPPER.sub("", piece.replace("><bash-stderr>", ">\n\n")) if is_wrapped else piece
        if (images := self.images) and (images > 1 or self.text != _IMAGE):
            apart = "\n" if self.text[-1:] not in ("", "\n") else ""
            yield apart + (_IMAGE if images == 1 else f"[{counted(images, 'image')}]")

    def pieces(self) -> Iterator[str]:
        """Yield the whole text, however long it is."""
        return events.content_of(self._snapshot, self.event).texts()

    def text_from(self, offset: int, characters: int) -> tuple[str, int | None]:
        """Return a part of the whole text for people, and where the next part starts if there is one."""
        part, passed = "", 0
        for text in self.shown_pieces():
            start = max(0, offset - passed)
            part, passed = part + text[start : start + characters + 1], passed + len(text)
            if len(part) > characters:
                return part[:characters], offset + characters
        return part, None

    def first_match(self, pattern: re.Pattern[str]) -> tuple[int, re.Match[str]] | None:
        """Return where in the whole text for people a pattern first matches in any letter case, and the match."""
        pattern, window, passed = re.compile(pattern.pattern, re.IGNORECASE), "", 0
        for text in self.shown_pieces():
            window, passed = window[-len(pattern.pattern) :] + text, passed + len(text)
            if found := pattern.search(window):
                return passed - len(window) + found.start(), found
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
        line = error_line(self._snapshot, self.failure) if self.failure else None
        return line and as_printed(line)

    @cached_property
    def diffs(self) -> list[FileDiff]:
        return diffs_at(self._snapshot, self.event.id) if self.is_call else []

    @property
    def gist(self) -> str:
        """Return a call's command line, else the files that it read or changed, else the text."""
        files = f"""SELECT group_concat(path, ', ') FROM (SELECT DISTINCT ifnull(relative_path, path) AS path FROM files
                    WHERE id = ? AND action NOT IN ({FileAction.SEARCH}, {FileAction.LIST}) LIMIT 20)"""
        return as_typed(self.command or self._snapshot.value(files, (self.event.id,)) or self.text)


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
        return self._transcript.passes(self)

    def forks(self) -> dict[int, list[Fork]]:
        """Return the forks that part from the session after each position and before the next item."""
        parting = defaultdict[int, list[Fork]](list)
        for fork in self._transcript.forks if self._ids else ():
            at = None if fork.parent_position is None else self._transcript.first + fork.parent_position
            if at is not None and self._ids[0] <= at < self._end:
                parting[self._ids[bisect_right(self._ids, at) - 1] & POSITION_MASK].append(fork)
        return parting

    def own_start(self) -> int | None:
        """Return the position of the first item that a fork has not copied, if it is on this page."""
        transcript = self._transcript
        start = transcript.first + transcript.origin.child_position if transcript.origin else None
        own = transcript.ids(start, transcript.last, "ASC", 1) if start else []
        return own[0] & POSITION_MASK if own and own[0] in self._ids else None

    def work(self) -> dict[int, Work]:
        """Return what a page of the view `talk` folds away after each position and before the next item.

        A session's first item is on that page even if it is no message. Its work then starts with it.
        """
        folded, runs = Transcript(self._snapshot, self._transcript.session), {}
        for id_, following in zip(self._ids, (*self._ids[1:], self._end), strict=False):
            is_message = self._snapshot.value(f"SELECT 1 FROM events e WHERE id = ? AND {_TALK}", (id_,))
            if first := folded.ids(id_ + 1 if is_message else id_, following - 1, "ASC", 1):
                last = folded.ids(first[0], following - 1, "DESC", 1)
                runs[id_ & POSITION_MASK] = work_between(self._snapshot, first[0], last[0])
        return runs

    @cached_property
    def _end(self) -> int:
        """This is the id of the next item after the page, or one beyond the session."""
        following = self._ids and self._transcript.ids(self._ids[-1] + 1, self._transcript.last, "ASC", 1)
        return following[0] if following else self._transcript.last + 1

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
        sql = f"SELECT id FROM events e WHERE id BETWEEN ? AND ? AND {self._condition} ORDER BY {by} {order} LIMIT ?"
        return [id_ for (id_,) in self.snapshot.rows(sql, (low, high, count))]

    @cached_property
    def _condition(self) -> str:
        if self._view != "talk":
            return _VIEWS[self._view]
        opening = Transcript(self.snapshot, self.session).ids(self.first, self.last, "ASC", 1)
        return f"({_TALK} OR +e.id = {opening[0]})" if opening else _TALK

    @cached_property
    def origin(self) -> Fork | None:
        """This says of which session this one is a fork."""
        return origin_of(self.snapshot, self.session)

    @cached_property
    def forks(self) -> list[Fork]:
        return forks_of(self.snapshot, self.session)

    @property
    def subagents(self) -> list[Session]:
        return subagents_of(self.snapshot, self.session)

    def passes(self, items: Iterable[Item]) -> dict[int, Attempt]:
        """Return the later pass of each of the items that is a failed call and has one, by the call's position."""
        from .episodes import Episodes

        episodes = Episodes(self.snapshot)
        passes = {item.position: episodes.of(item.failure).passed for item in items if item.failure}
        return {position: attempt_at(self.snapshot, one.run.id) for position, one in passes.items() if one}

    def jump(self, to: str, position: int) -> int | None:
        """Return the position of the next failure (the first again after the last), or of a neighbouring prompt."""
        if to == "failure":
            failed = failed_calls(self.snapshot, self.first, self.last)
            return failed[bisect_right(failed, position) % len(failed)] if failed else None
        bindings = {"first": self.first, "last": self.last, "here": min(max(position, -1), POSITION_MASK)}
        return self.snapshot.value(f"SELECT p FROM {_JUMPS[to]} LIMIT 1", bindings)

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
        if self._view not in ("folded", "talk"):
            return event.id
        is_in_its_call = event.call is not None and item.result_position == item.position
        id_ = self.first + event.call if event.call is not None and is_in_its_call else event.id
        has_text = event.content is not None and event.details.get("form") != Form.BLANK
        if self._view == "folded" and (is_in_its_call or has_text):
            return id_
        nearest = self.ids(self.first, id_, "DESC", 1) or self.ids(id_, self.last, "ASC", 1)
        return nearest[0] if nearest else id_


def item_at(snapshot: Snapshot, id_: int, characters: int = TEXT_CHARACTERS) -> Item:
    session = session_at(snapshot, id_ >> POSITION_BITS)
    return Transcript(snapshot, session, characters=characters).at(id_ & POSITION_MASK)
