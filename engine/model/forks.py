"""This module finds the session that a fork was made of, a session's forks, and where their ways part."""

from typing import NamedTuple

from ...schemas.facts import POSITION_BITS, POSITION_MASK, SIDE_LOG_POSITION, SPAN_BITS, Kind, Lifecycle, Scope
from ..store.archive import id_range
from ..store.snapshot import Snapshot
from .sessions import Session, parent_of, select_sessions

# The ids of the other sessions' anchors that equal one between the ids :first and :last.
_SHARED = """anchors own CROSS JOIN anchors other ON other.hash = own.hash AND other.id NOT BETWEEN :first AND :last
    WHERE own.id BETWEEN :first AND :last"""


class Fork(NamedTuple):
    parent: Session
    child: Session
    # The last position of the parent that the child goes on from; None if the logs do not tell.
    parent_position: int | None
    # The child's first position after what it copied.
    child_position: int


def origin_of(snapshot: Snapshot, session: Session) -> Fork | None:
    """Return how a session was forked. If its log names no parent, that is the owner of the last turn it copied."""
    if session.is_subagent:
        return None
    last_copy = _last_copy(snapshot, session)
    parent = parent_of(snapshot, session) if session.parent_key else last_copy and _owner(snapshot, session, last_copy)
    if not parent:
        return None
    place = (last_copy and _twin(snapshot, parent, last_copy)) or _last_kept(snapshot, parent, session)
    return Fork(parent, session, place and place & POSITION_MASK, (last_copy & POSITION_MASK) + 1 if last_copy else 0)


def forks_of(snapshot: Snapshot, session: Session) -> list[Fork]:
    """Return the forks that were made of a session, the oldest first."""
    first, last = id_range(session.id)
    relatives = select_sessions(
        snapshot,
        f"""scope != {Scope.SUBAGENT} AND s.id IN (SELECT id FROM sessions WHERE parent_key = :key
            UNION SELECT other.id >> {POSITION_BITS} FROM {_SHARED}) ORDER BY born_at, key""",
        {"key": session.key, "first": first, "last": last},
    )
    origins = (origin_of(snapshot, relative) for relative in relatives)
    return [fork for fork in origins if fork and fork.parent.id == session.id]


def _last_copy(snapshot: Snapshot, session: Session) -> int | None:
    """Return the id of a session's last copied event. The rollups lead to its span."""
    first = id_range(session.id)[0]
    copies = "WHERE id BETWEEN ? AND ? AND copied"
    near = snapshot.value(f"SELECT max(id) FROM event_counts {copies}", (first, first + SIDE_LOG_POSITION - 1))
    return near and snapshot.value(f"SELECT max(id) FROM events {copies}", (near, near + (1 << SPAN_BITS)))


def _owner(snapshot: Snapshot, session: Session, last_copy: int) -> Session | None:
    first, last = id_range(session.id)
    owning = f"""SELECT other.id >> {POSITION_BITS} FROM {_SHARED} AND own.id <= :copy
        AND NOT (SELECT copied FROM events WHERE id = other.id) ORDER BY own.id DESC LIMIT 1"""
    owners = select_sessions(snapshot, f"s.id = ({owning})", {"first": first, "last": last, "copy": last_copy})
    return owners[0] if owners else None


def _twin(snapshot: Snapshot, parent: Session, last_copy: int) -> int | None:
    """Return the id of the parent's last event that is among the last which were copied."""
    return snapshot.value(
        f"""SELECT max(id) FROM events WHERE id BETWEEN ?1 AND ?2 AND identity IN (
                SELECT identity FROM events WHERE id BETWEEN max(?3 - 20, ?3 & ~{POSITION_MASK}) AND ?3 AND copied)""",
        (*id_range(parent.id), last_copy),
    )


def _last_kept(snapshot: Snapshot, parent: Session, child: Session) -> int | None:
    """Return the end of the parent's last turn before the mark that the child names, or else before it was made."""
    stated = f"""SELECT detail ->> 'forkedBefore' FROM events
        WHERE id BETWEEN :child AND :child + 20 AND kind = {Kind.SESSION_LIFECYCLE} AND state = {Lifecycle.FORKED}"""
    first, last = id_range(parent.id)
    return snapshot.value(
        f"""SELECT max(last_id) FROM turns WHERE id BETWEEN :first AND :last AND ifnull(mark < ({stated}), 1)
            AND at <= (SELECT ifnull(born_at, started_at) FROM sessions WHERE id = :child >> {POSITION_BITS})""",
        {"first": first, "last": last, "child": id_range(child.id)[0]},
    )
