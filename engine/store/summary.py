"""This module sums up a session's facts in its row: times, completeness, sizes, dedupe group, title and revision."""

import apsw

from ...schemas.facts import SIDE_LOG_POSITION, Scope
from . import keys, rollups
from .archive import id_range
from .layout import INDEX_VERSION


def refresh(db: apsw.Connection, session: int, spans: set[int]) -> None:
    """Bring everything that is derived from a session's facts up to date, after those in `spans` changed."""
    ids = id_range(session)
    rollups.recount(db, spans)
    started_at, *totals, copied = db.execute(
        """
        SELECT min(at), max(last_at), ifnull(max(completeness), 0), total(searchable), total(size), total(lead),
               total(length), total(copied * n)
        FROM event_counts WHERE id BETWEEN ? AND ?
        """,
        ids,
    ).get
    dated = _date_leading_events(db, session, started_at)
    rollups.recount(db, dated)
    if spans or dated:
        rollups.rechain(db, min(spans | dated))
    digest = db.execute("SELECT digest FROM session_details WHERE id = ?", (session,)).get
    db.execute(
        """
        UPDATE sessions SET started_at = ?, ended_at = ?, completeness = max(completeness, ?), searchable_events = ?,
            searchable_bytes = ?, stored_events = ?, stored_bytes = ?, revision = ?
        WHERE id = ?
        """,
        (started_at, *totals, keys.digest("session-revision", INDEX_VERSION, digest, copied), session),
    )
    _group(db, session)


def _date_leading_events(db: apsw.Connection, session: int, started_at: int | None) -> set[int]:
    """Give the events before a log's first time the session's start, and return the spans that changed."""
    first, last = id_range(session)
    changed: set[int] = set()
    for start, end in ((first, first + SIDE_LOG_POSITION - 1), (first + SIDE_LOG_POSITION, last)):
        first_dated = "SELECT id FROM events WHERE id BETWEEN ? AND ? AND at IS NOT NULL LIMIT 1"
        dated = db.execute(first_dated, (start, end)).get
        leading = (start, end if dated is None else dated - 1)
        if dated != start:
            update = "UPDATE events SET near = ?1 WHERE id BETWEEN ?2 AND ?3 AND near IS NOT ?1"
            db.execute(update, (started_at, *leading))
            if db.changes():
                changed.update(span for (span,) in db.execute("SELECT id FROM spans WHERE id BETWEEN ? AND ?", leading))
    return changed


def _group(db: apsw.Connection, session: int) -> None:
    provider, scope = db.execute("SELECT provider, scope FROM sessions WHERE id = ?", (session,)).get
    if scope != Scope.MAIN:
        return
    turns = db.execute(
        f"""
        SELECT at IS NOT NULL AND answer IS NOT NULL, followed OR terminal IS NOT NULL, signature, (
            SELECT group_concat(kind || ' ' || state || ' ' || tool, char(10)) FROM uses
            WHERE id BETWEEN t.id AND t.last_id AND scope = {Scope.MAIN})
        FROM turns t WHERE id BETWEEN ? AND ? AND prompt IS NOT NULL ORDER BY id LIMIT 2
        """,
        id_range(session),
    ).fetchall()
    signatures = [keys.digest("turn-signature", provider, *turn[2:]) for turn in turns]
    if turns and turns[0][0]:
        db.execute(
            "UPDATE sessions SET dedupe_key = ?, provisional = ? WHERE id = ? AND NOT explicit_lineage",
            (signatures[0], not turns[0][1], session),
        )
    if len(turns) == 2 and turns[1][1]:
        db.execute("UPDATE sessions SET second_signature = ? WHERE id = ?", (signatures[1], session))


def sessions_titled_by(db: apsw.Connection, session: int) -> set[int]:
    rows = db.execute(
        """
        SELECT s.id FROM leaf_titles t CROSS JOIN sessions s
        CROSS JOIN seen ON seen.session = s.id AND seen.hash = t.hash
        WHERE t.id BETWEEN ? AND ?
        """,
        id_range(session),
    )
    return {id_ for (id_,) in rows}


def retitle(db: apsw.Connection, session: int, titled_before: set[int]) -> None:
    """Set the titles that logs give to sessions. Of several, the one for a session's latest record holds."""
    db.executemany(
        """
        UPDATE sessions SET title = (
            SELECT t.title FROM leaf_titles t CROSS JOIN seen ON seen.session = ?1 AND seen.hash = t.hash
            ORDER BY seen.value DESC, t.title LIMIT 1)
        WHERE id = ?1 AND own_title IS NULL
        """,
        [(id_,) for id_ in {session} | titled_before | sessions_titled_by(db, session)],
    )
