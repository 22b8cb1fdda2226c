"""A stretch of a session, as people read it."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ..schemas.errors import NotFound
from ..schemas.facts import POSITION_BITS, POSITION_MASK, Completeness, Kind, Place, Role
from .sessions import Session
from .store import events
from .store.archive import id_range
from .store.events import Event
from .store.snapshot import Snapshot

# Conditions on the event `e`.
CONVERSATION = f"e.kind IN ({Kind.VISIBLE_MESSAGE}, {Kind.CAPABILITY_INVOCATION}, {Kind.CAPABILITY_RESULT})"
READABLE = f"(e.content IS NOT NULL OR e.completeness > {Completeness.TRUNCATED})"
WITHOUT_INJECTED = (
    f"({READABLE} AND NOT (e.kind = {Kind.CONTEXT_MESSAGE} AND e.role IN ({Role.USER}, {Role.DEVELOPER})))"
)
_OUTPUT_CHARACTERS, _TEXT_CHARACTERS = 4000, 120_000


class Entry(NamedTuple):
    event: Event
    text: str
    # The text is longer than what is here.
    cut: bool
    # Of a call and of its result.
    command: str | None
    state: int | None
    exit_code: int | None
    nested: bool
    undone: bool

    @property
    def body(self) -> str:
        """The text without what the client put above a tool's output."""
        return self.text[self.event.header or 0 :]


class Stretch(NamedTuple):
    ids: list[int]
    has_earlier: bool
    has_later: bool


def choose(
    snapshot: Snapshot, session: Session, kinds: str, limit: int, *, start: int = 0, around: int | None = None
) -> Stretch:
    """Up to `limit` events of these kinds: from the position `start`, or around one, which is always among them."""
    first, last = id_range(session.id)
    ids = partial(ids_between, snapshot, kinds)
    if around is None:
        chosen = ids(min(first + start, last), last, "ASC", limit + 1)
        return Stretch(
            chosen[:limit], bool(start and ids(first, min(first + start, last) - 1, "ASC", 1)), len(chosen) > limit
        )
    centre = first + around
    if not 0 <= around <= last - first or not snapshot.value("SELECT 1 FROM events WHERE id = ?", (centre,)):
        raise NotFound(f"{session.name} has no position {around}.", "Take the position from a search hit.")
    before, after = ids(first, centre - 1, "DESC", limit), ids(centre + 1, last, "ASC", limit)
    earlier = min(len(before), max((limit - 1) // 3, limit - 1 - len(after)))
    later = limit - 1 - earlier
    return Stretch([*reversed(before[:earlier]), centre, *after[:later]], len(before) > earlier, len(after) > later)


def choose_before(snapshot: Snapshot, session: Session, kinds: str, limit: int, before: int | None) -> Stretch:
    """The last `limit` events of these kinds before a position, or of the whole session."""
    first, last = id_range(session.id)
    end = last if before is None else min(first + before - 1, last)
    chosen = ids_between(snapshot, kinds, first, end, "DESC", limit + 1)
    return Stretch(
        chosen[:limit][::-1], len(chosen) > limit, bool(ids_between(snapshot, kinds, end + 1, last, "ASC", 1))
    )


def ids_between(snapshot: Snapshot, kinds: str, low: int, high: int, order: str, count: int) -> list[int]:
    sql = f"SELECT id FROM events e WHERE id BETWEEN ? AND ? AND {kinds} ORDER BY id {order} LIMIT ?"
    return [id_ for (id_,) in snapshot.rows(sql, (low, high, count))]


def with_results_under_calls(snapshot: Snapshot, ids: list[int]) -> list[int]:
    """Reorders a stretch so that each result follows its call. A log has all parallel calls first."""
    if not ids:
        return ids
    base, span = ids[0] & ~POSITION_MASK, (ids[0], ids[-1])
    results = f"SELECT id, {base} + call FROM events WHERE id BETWEEN ? AND ? AND kind = {Kind.CAPABILITY_RESULT}"
    calls, scripts = dict(snapshot.rows(results, span)), set()
    for use, result, parent in snapshot.rows(
        f"SELECT id, {base} + result, {base} + parent FROM uses WHERE id BETWEEN ? AND ? ORDER BY id", span
    ):
        # The end of a long command goes under the last call that asked for it.
        calls[result] = use
        scripts.add(parent)
    # A script's own calls stand between it and its result.
    movable = set(ids) - scripts
    return sorted(ids, key=lambda id_: (calls[id_] if calls.get(id_) in movable else id_, id_))


def entries(
    snapshot: Snapshot, ids: list[int], *, whole: int | None = None, characters: int = _TEXT_CHARACTERS
) -> Iterator[Entry]:
    """Tool output is cut sooner than other text, but for the event at the position `whole`."""
    for id_ in ids:
        event = events.event_at(snapshot, id_)
        assert event
        is_output = event.place in (Place.OUTPUT, Place.ERROR) and event.position != whole
        text, cut = events.content_of(snapshot, event).head(_OUTPUT_CHARACTERS if is_output else characters)
        base = event.session << POSITION_BITS
        use = "SELECT command, state, exit_code, parent, result FROM uses WHERE id = ? + ?"
        command, state, exit_code, parent, result = snapshot.value(use, (base, event.call)) or (None,) * 5
        if event.kind != Kind.CAPABILITY_INVOCATION and result != event.position:
            state, exit_code = event.state, None
        undone = snapshot.value("SELECT rolled_back FROM turns WHERE id = ? + ?", (base, event.turn))
        yield Entry(event, text, cut, command, state, exit_code, parent is not None, bool(undone))


def first_match(snapshot: Snapshot, event: Event, pattern: re.Pattern[str]) -> int | None:
    """The character of the event's text at which the pattern first matches, in any letter case."""
    pattern, window, passed = re.compile(pattern.pattern, re.IGNORECASE), "", 0
    for text in events.content_of(snapshot, event).texts():
        window, passed = window[-len(pattern.pattern) :] + text, passed + len(text)
        if found := pattern.search(window):
            return passed - len(window) + found.start()
    return None
