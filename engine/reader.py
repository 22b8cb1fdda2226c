"""A transcript for reading on a screen: a call and its result are one item, and long texts come piece by piece."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..schemas.errors import NotFound
from ..schemas.facts import POSITION_MASK, FileAction, Kind, State
from . import transcript
from .diffs import FileDiff, diffs_at
from .sessions import Session, subagents_of
from .store import events
from .store.archive import id_range
from .store.snapshot import Snapshot
from .transcript import Entry, Stretch

ITEMS = 100
# Conditions on the event `e`.
_ENDS_ITS_CALL = f"""EXISTS (SELECT 1 FROM uses u
    WHERE u.id = (e.id & ~{POSITION_MASK}) + e.call AND u.result = e.id & {POSITION_MASK})"""
_SHOWN = f"""(e.kind IN ({Kind.CAPABILITY_INVOCATION}, {Kind.COMPACTION})
    OR {transcript.WITHOUT_INJECTED} AND (e.kind != {Kind.CAPABILITY_RESULT} OR NOT {_ENDS_ITS_CALL}))"""
_OPENING_CHARACTERS = 8000
_PIECE_CHARACTERS = 200_000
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


class Call(NamedTuple):
    result: int | None
    duration_ms: int | None
    paths: list[str]
    diffs: list[FileDiff]
    # Of a failed call: what went wrong, and the position of the next run of the same call that passed.
    error_line: str | None
    passed_at: int | None


class Item(NamedTuple):
    entry: Entry
    call: Call | None
    # The sub-agents that started after this item and before the next.
    spawned: list[Session]


def stretch_at(snapshot: Snapshot, session: Session, position: int) -> tuple[Stretch, int]:
    """The items around any event, and the position of the one that stands for it."""
    first, last = id_range(session.id)
    event = event_at(snapshot, session, position)
    if event.call is not None and snapshot.value(f"SELECT {_ENDS_ITS_CALL} FROM events e WHERE id = ?", (event.id,)):
        position = event.call
    elif event.content is None:
        nearest = transcript.ids_between(snapshot, _SHOWN, first, event.id, "DESC", 1)
        nearest = nearest or transcript.ids_between(snapshot, _SHOWN, event.id, last, "ASC", 1)
        position = nearest[0] - first if nearest else position
    return transcript.choose(snapshot, session, _SHOWN, ITEMS, around=position), position


def stretch_from(snapshot: Snapshot, session: Session, start: int) -> Stretch:
    return transcript.choose(snapshot, session, _SHOWN, ITEMS, start=start)


def stretch_before(snapshot: Snapshot, session: Session, before: int | None) -> Stretch:
    return transcript.choose_before(snapshot, session, _SHOWN, ITEMS, before)


def items(snapshot: Snapshot, session: Session, stretch: Stretch) -> Iterator[Item]:
    spawned = _spawned(snapshot, session, stretch)
    for entry in openings(snapshot, stretch.ids):
        is_call = entry.event.kind == Kind.CAPABILITY_INVOCATION
        yield Item(entry, _call(snapshot, entry) if is_call else None, spawned.get(entry.event.id, []))


def openings(snapshot: Snapshot, ids: list[int]) -> Iterator[Entry]:
    return transcript.entries(snapshot, ids, characters=_OPENING_CHARACTERS)


def paths_of(snapshot: Snapshot, call: int) -> list[str]:
    """The files that a call read or changed, from the project's folder if they lie in it."""
    rows = snapshot.rows(
        f"""SELECT DISTINCT ifnull(relative_path, path) FROM files
            WHERE id = ? AND action NOT IN ({FileAction.SEARCH}, {FileAction.LIST}) LIMIT 20""",
        (call,),
    )
    return [path for (path,) in rows]


def entry_at(snapshot: Snapshot, session: Session, position: int, characters: int) -> Entry:
    return next(transcript.entries(snapshot, [event_at(snapshot, session, position).id], characters=characters))


def text_piece(snapshot: Snapshot, session: Session, position: int, offset: int) -> tuple[str, int | None]:
    """An event's text from the character `offset` on, and where the next piece starts if there is one."""
    piece, passed = "", 0
    for text in events.content_of(snapshot, event_at(snapshot, session, position)).texts():
        start = max(0, offset - passed)
        piece += text[start : start + _PIECE_CHARACTERS + 1]
        passed += len(text)
        if len(piece) > _PIECE_CHARACTERS:
            return piece[:_PIECE_CHARACTERS], offset + _PIECE_CHARACTERS
    return piece, None


def jump(snapshot: Snapshot, session: Session, to: str, position: int) -> int | None:
    """The position of the next failure (the first again after the last), or of the next or the previous prompt."""
    first, last = id_range(session.id)
    bindings = {"first": first, "last": last, "here": min(max(position, -1), POSITION_MASK)}
    return snapshot.value(f"SELECT p FROM {JUMPS[to]} LIMIT 1", bindings)


def event_at(snapshot: Snapshot, session: Session, position: int) -> events.Event:
    if not (event := 0 <= position <= POSITION_MASK and events.event_at(snapshot, id_range(session.id)[0] + position)):
        raise NotFound(f"{session.name} has no position {position}.", "Take the position from a search hit.")
    return event


def _call(snapshot: Snapshot, entry: Entry) -> Call:
    event = entry.event
    first, last = id_range(event.session)
    use = snapshot.value("SELECT result, duration_ms, fingerprint FROM uses WHERE id = ?", (event.id,))
    result, duration_ms, fingerprint = use or (None, None, None)
    line = passed = None
    if entry.state == State.FAILED:
        line = snapshot.value("SELECT line FROM errors WHERE id = ? + ?", (first, result))
        passed = snapshot.value(
            f"""SELECT id - {first} FROM uses
                WHERE id > ? AND id <= ? AND fingerprint = ? AND state = {State.COMPLETED} ORDER BY id LIMIT 1""",
            (event.id, last, fingerprint),
        )
    return Call(result, duration_ms, paths_of(snapshot, event.id), diffs_at(snapshot, event.id), line, passed)


def _spawned(snapshot: Snapshot, session: Session, stretch: Stretch) -> dict[int, list[Session]]:
    """The index does not know which call started a sub-agent, so each follows the last item before its start."""
    children = subagents_of(snapshot, session)
    if not children or not stretch.ids:
        return {}
    following = transcript.ids_between(snapshot, _SHOWN, stretch.ids[-1] + 1, id_range(session.id)[1], "ASC", 1)
    times = {
        id_: snapshot.value("SELECT coalesce(at, near, 0) FROM events WHERE id = ?", (id_,))
        for id_ in (*stretch.ids, *following)
    }
    outset = None if stretch.has_earlier else stretch.ids[0]
    spawned = defaultdict(list)
    for child in children:
        spawned[max((id_ for id_, at in times.items() if at <= child.started_at), default=outset)].append(child)
    return spawned
