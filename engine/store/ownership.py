"""Copied history counts once: the earliest stored session that has an event owns it.

Events are compared only between relatives: a parent and its child, or sessions that share a turn's identity.
The flags depend on what is stored, never on the order in which it came.
"""

from typing import NamedTuple

import apsw

from ...schemas.facts import POSITION_BITS, SIDE_LOG_POSITION, Eligibility, Kind
from ...schemas.times import END_OF_TIME
from . import summary
from .archive import id_range

_FACT_EVENTS = {
    "turns": f"ifnull((turns.id >> {POSITION_BITS} << {POSITION_BITS}) + prompt, turns.id)",
    **{table: f"{table}.id" for table in ("uses", "files", "tokens", "errors")},
}


class Standing(NamedTuple):
    parent_key: str | None
    born_at: int | None
    eligibility: int
    relatives: set[int]


class _Rank(NamedTuple):
    """A copy may keep its original's times, so lineage and the session's end settle ties."""

    born_at: int
    depth: int
    ended_at: int
    key: str


def standing(db: apsw.Connection, session: int) -> Standing | None:
    row = db.execute("SELECT parent_key, born_at, eligibility FROM sessions WHERE id = ?", (session,)).get
    return row and Standing(row[0], row[1], row[2], _relatives(db, session))


def settle(db: apsw.Connection, session: int, before: Standing | None, added: list[tuple[int, int]] | None) -> None:
    """Call after a session changed. `added` has the id ranges of an append; None means that anything may have."""
    now = standing(db, session)
    affected = (now.relatives if now else set()) | (before.relatives if before else set())
    if not affected:
        return
    if now and before and added is not None and now[:3] == before[:3]:
        born_at = _rank(db, session).born_at
        affected = {other for other in affected if _rank(db, other).born_at == born_at or _shares(db, other, added)}
        inherits = any(
            db.execute("SELECT 1 FROM events WHERE id BETWEEN ? AND ? AND inherited LIMIT 1", ids).get for ids in added
        )
        if not affected and not inherits:
            return
    for member in sorted(affected | ({session} if now else set())):
        _flag(db, member)


def _relatives(db: apsw.Connection, session: int) -> set[int]:
    rows = db.execute(
        f"""
        SELECT id FROM sessions WHERE id != ?1 AND eligibility = {Eligibility.ELIGIBLE} AND id IN (
            SELECT parent.id FROM sessions s JOIN sessions parent ON parent.key = s.parent_key WHERE s.id = ?1
            UNION SELECT child.id FROM sessions s JOIN sessions child ON child.parent_key = s.key WHERE s.id = ?1
            UNION SELECT other.id >> {POSITION_BITS} FROM anchors own CROSS JOIN anchors other ON other.hash = own.hash
                  WHERE own.id BETWEEN ?2 AND ?3)
        """,
        (session, *id_range(session)),
    )
    return {id_ for (id_,) in rows}


def _rank(db: apsw.Connection, session: int) -> _Rank:
    key, parent, born_at, ended_at = db.execute(
        "SELECT key, parent_key, ifnull(born_at, started_at), ended_at FROM sessions WHERE id = ?", (session,)
    ).get
    line, born_at = {key}, END_OF_TIME if born_at is None else born_at
    while parent not in line and (
        row := db.execute("SELECT parent_key, born_at FROM sessions WHERE key = ?", (parent,)).get
    ):
        line.add(parent)
        parent, born_at = row[0], max(born_at, row[1] or 0)
    return _Rank(born_at, len(line), ended_at or 0, key)


def _shares(db: apsw.Connection, other: int, added: list[tuple[int, int]]) -> bool:
    return any(
        db.execute(
            """
            SELECT 1 FROM events WHERE id BETWEEN ? AND ?
            AND identity IN (SELECT identity FROM events WHERE id BETWEEN ? AND ?) LIMIT 1
            """,
            (*id_range(other), *ids),
        ).get
        for ids in added
    )


def _flag(db: apsw.Connection, session: int) -> None:
    ids, rank = id_range(session), _rank(db, session)
    earlier = [other for other in _relatives(db, session) if _rank(db, other) < rank]
    if (
        not earlier
        and not db.execute("SELECT 1 FROM event_counts WHERE id BETWEEN ? AND ? AND copied LIMIT 1", ids).get
    ):
        return
    db.execute("CREATE TEMP TABLE IF NOT EXISTS owned (identity INTEGER PRIMARY KEY); DELETE FROM owned")
    db.executemany(
        """
        INSERT OR IGNORE INTO owned SELECT identity FROM events WHERE id BETWEEN ? AND ?
        AND identity IN (SELECT identity FROM events WHERE id BETWEEN ? AND ?)
        """,
        [(*id_range(other), *ids) for other in earlier],
    )
    parent = db.execute(
        "SELECT p.id FROM sessions s JOIN sessions p ON p.key = s.parent_key WHERE s.id = ?", (session,)
    ).get
    last_copy = db.execute(
        "SELECT max(id) FROM events WHERE id BETWEEN ? AND ? AND identity IN owned",
        (ids[0], ids[0] + SIDE_LOG_POSITION - 1),
    ).get
    # Bookkeeping has no identity. It is copied if a copy follows it.
    copied = f"""(inherited AND :has_parent OR iif(identity IS NULL,
        id < :last_copy AND kind != {Kind.SESSION_LIFECYCLE}, identity IN owned))"""
    db.execute(
        f"UPDATE events SET copied = NOT copied WHERE id BETWEEN :first AND :last AND copied != {copied}",
        {"first": ids[0], "last": ids[1], "has_parent": parent in earlier, "last_copy": last_copy or 0},
    )
    if not db.changes():
        return
    for table, event in _FACT_EVENTS.items():
        db.execute(
            f"""UPDATE {table} SET copied = NOT copied
            WHERE id BETWEEN ? AND ? AND copied != (SELECT e.copied FROM events e WHERE e.id = {event})""",
            ids,
        )
    summary.refresh(db, session, {span for (span,) in db.execute("SELECT id FROM spans WHERE id BETWEEN ? AND ?", ids)})
