"""Checkpoints tell the coordinator and the workers how far the index has derived each session."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw

from ...schemas.staging import Row
from . import database
from .archive import HeldSession, id_range

_SEEN_IN_MEMORY = 40_000


class Checkpoints:
    def __init__(self, index: Path) -> None:
        self.db = database.connect(index, cache_kib=500)

    def close(self) -> None:
        self.db.close(True)

    def sessions(self, condition: str = "1", bindings: Any = None) -> Iterator[HeldSession]:
        """Yield sessions by id, as the archive had them when they were derived."""
        sql = f"SELECT id, provider, native_id, serial FROM sessions WHERE {condition} ORDER BY id"
        return map(HeldSession._make, self.db.execute(sql, bindings))

    def standing(self, session: int) -> tuple[str | None, int | None]:
        """Return a session's folder and its eligibility, or None for each if the index lacks it."""
        return self.db.execute("SELECT cwd, eligibility FROM sessions WHERE id = ?", (session,)).get or (None, None)

    def sessions_called(self, provider: str, alias: str, host: str) -> list[HeldSession]:
        return list(self.sessions("alias = ? AND provider = ? AND ifnull(host, '') = ?", (alias, provider, host)))

    def edited_versions(self, session: int) -> list[int]:
        """Return the versions that hold text which an edit has taken out of the session's log."""
        sql = "SELECT value FROM sessions s, json_each(edited_versions) WHERE s.id = ?"
        return [number for (number,) in self.db.execute(sql, (session,))]

    def has_events_from(self, session: int, source: int) -> bool:
        sql = "SELECT 1 FROM events WHERE id BETWEEN ? AND ? AND source = ? LIMIT 1"
        return bool(self.db.execute(sql, (*id_range(session), source)).get)

    def folders(self) -> dict[str, int]:
        """Return how many sessions ran in each folder."""
        return dict(self.db.execute("SELECT cwd, count(*) FROM sessions WHERE cwd NOT NULL GROUP BY cwd"))

    def snapshot_name(self) -> str | None:
        """Return the name of the index's state, or None before the first commit."""
        return self.db.execute("SELECT uuid || '.' || seq FROM snapshot WHERE seq").get

    def of(self, session: int) -> tuple[int, bytes] | None:
        """Return the archive's serial that the session's facts reflect, and the state from which reading goes on."""
        return self.db.execute(
            "SELECT serial, checkpoint FROM sessions JOIN session_details USING (id) WHERE id = ?", (session,)
        ).get


class Seen:
    """This class remembers the ids that a session has had: the latest in memory, the others in a temporary table or in
    the index.
    """

    def __init__(self, session: int, earlier: Checkpoints | None) -> None:
        self._session = session
        self._recent: dict[int, int] = {}
        self._spilled: apsw.Connection | None = None
        self._earlier = earlier

    def get(self, hash_: int) -> int | None:
        value = self._recent.get(hash_)
        if value is None and self._spilled:
            value = self._spilled.execute("SELECT value FROM seen WHERE hash = ?", (hash_,)).get
        if value is None and self._earlier:
            sql = "SELECT value FROM seen WHERE session = ? AND hash = ?"
            value = self._earlier.db.execute(sql, (self._session, hash_)).get
        return value

    def put(self, hash_: int, value: int) -> None:
        self._recent[hash_] = value

    def take(self, *, last: bool) -> list[Row]:
        """Return rows for the index: all that are left if this is the `last` call, else only once memory is full."""
        if not last and len(self._recent) < _SEEN_IN_MEMORY:
            return []
        rows = [(self._session, hash_, self._recent[hash_]) for hash_ in sorted(self._recent)]
        self._recent = {}
        if not last:
            if not self._spilled:
                self._spilled = database.scratch()
                self._spilled.execute("CREATE TABLE seen (hash INTEGER PRIMARY KEY, value INTEGER)")
            self._spilled.executemany("INSERT OR REPLACE INTO seen VALUES (?2, ?3)", rows)
        return rows
