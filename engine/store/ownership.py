"""Copied history counts once: the earliest stored session that has an event owns it.

Events are compared only between relatives: a parent and its child, or sessions that share a turn's identity.
The flags depend on what is stored, never on the order in which it came.
"""

from functools import cache, partial
from typing import NamedTuple

import apsw

from ...schemas.facts import POSITION_BITS, SIDE_LOG_POSITION, Eligibility, Kind
from ...schemas.times import END_OF_TIME
from . import summary
from .archive import id_range

_FACT_EVENTS = {
    "turns": f"ifnull((turns.id >> {POSITION_BITS} << {POSITION_BITS}) + prompt, turns.id)",
    **{table: f"{table}.id" for table in ("uses", "files", "tokens", "errors", "failures", "milestones")},
}


class Standing(NamedTuple):
    parent_key: str | None
    born_at: int | None
    eligibility: int
    relatives: set[int]


class _Rank(NamedTuple):
    """A rank orders the possible owners. A copy may keep its original's times, so lineage and the end settle ties."""

    born_at: int
    depth: int
    ended_at: int
    key: str


class Ownership:
    """This class collects one transaction's changes, so that a family of sessions is compared only once."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._unsettled: set[int] = set()
        self._new: set[int] = set()

    def standing(self, session: int) -> Standing | None:
        row = self._db.execute("SELECT parent_key, born_at, eligibility FROM sessions WHERE id = ?", (session,)).get
        return row and Standing(row[0], row[1], row[2], _relatives(self._db, session))

    def note_change(self, session: int, before: Standing | None, added: list[tuple[int, int]] | None) -> None:
        """Note that a session changed. `added` has the id ranges of an append; None means that anything may have."""
        if before is None:
            self._new.add(session)
            return
        db, now = self._db, self.standing(session)
        affected = before.relatives | (now.relatives if now else set())
        if affected and now and added is not None and now[:3] == before[:3]:
            born_at = _rank(db, session).born_at
            affected = {other for other in affected if _rank(db, other).born_at == born_at or _shares(db, other, added)}
            inherited = "SELECT 1 FROM events WHERE id BETWEEN ? AND ? AND inherited LIMIT 1"
            if any(db.execute(inherited, ids).get for ids in added):
                affected.add(session)
        if affected:
            self._unsettled |= affected | {session}

    def settle(self) -> None:
        """Set the flags of every session that the noted changes may concern."""
        db = self._db
        rank, relatives = cache(partial(_rank, db)), cache(partial(_relatives, db))
        for session in self._new:
            if relatives(session):
                self._unsettled |= {session, *(other for other in relatives(session) if rank(other) > rank(session))}
        earlier = {
            session: {other for other in relatives(session) if rank(other) < rank(session)}
            for session in self._unsettled
            if db.execute("SELECT 1 FROM sessions WHERE id = ?", (session,)).get
        }
        has_copies = "SELECT 1 FROM event_counts WHERE id BETWEEN ? AND ? AND copied LIMIT 1"
        earlier = {
            id_: others for id_, others in earlier.items() if others or db.execute(has_copies, id_range(id_)).get
        }
        if earlier:
            owners = {session: n for n, session in enumerate(sorted(set().union(*earlier.values()), key=rank))}
            _list_shared_events(db, list(earlier), owners)
            for session in sorted(earlier):
                _flag(db, session, {other: owners[other] for other in earlier[session]})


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
    ancestors, born_at = {key}, END_OF_TIME if born_at is None else born_at
    while parent not in ancestors and (
        row := db.execute("SELECT parent_key, born_at FROM sessions WHERE key = ?", (parent,)).get
    ):
        ancestors.add(parent)
        parent, born_at = row[0], max(born_at, row[1] or 0)
    return _Rank(born_at, len(ancestors), ended_at or 0, key)


def _shares(db: apsw.Connection, other: int, added: list[tuple[int, int]]) -> bool:
    sql = """SELECT 1 FROM events WHERE id BETWEEN ? AND ?
             AND identity IN (SELECT identity FROM events WHERE id BETWEEN ? AND ?) LIMIT 1"""
    return any(db.execute(sql, (*id_range(other), *ids)).get for ids in added)


def _list_shared_events(db: apsw.Connection, sessions: list[int], owners: dict[int, int]) -> None:
    """Fill `shared` with the events of the possible owners, each by its place in rank, that the sessions have too."""
    db.execute("""
        CREATE TEMP TABLE IF NOT EXISTS wanted (identity INTEGER PRIMARY KEY);
        CREATE TEMP TABLE IF NOT EXISTS owned (identity INTEGER PRIMARY KEY);
        CREATE TEMP TABLE IF NOT EXISTS shared (identity INTEGER, place INTEGER, PRIMARY KEY (identity, place))
            WITHOUT ROWID;
        DELETE FROM wanted; DELETE FROM shared""")
    db.executemany(
        "INSERT OR IGNORE INTO wanted SELECT identity FROM events WHERE id BETWEEN ? AND ? AND identity NOT NULL",
        map(id_range, sessions),
    )
    db.executemany(
        "INSERT OR IGNORE INTO shared SELECT identity, ? FROM events WHERE id BETWEEN ? AND ? AND identity IN wanted",
        [(place, *id_range(owner)) for owner, place in owners.items()],
    )


def _flag(db: apsw.Connection, session: int, earlier: dict[int, int]) -> None:
    """Flag a session's copied rows. `earlier` has its relatives that rank before it, with their places in `shared`."""
    ids = id_range(session)
    db.execute(
        """DELETE FROM owned;
        INSERT OR IGNORE INTO owned SELECT identity FROM events e WHERE id BETWEEN ? AND ? AND EXISTS (
            SELECT 1 FROM shared WHERE identity = e.identity AND +place IN (SELECT value FROM json_each(?)))""",
        (*ids, str(list(earlier.values()))),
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
