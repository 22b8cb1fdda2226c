"""What the coordinator and the workers read of the index: how far each session has been derived."""

from pathlib import Path

import apsw

from ...schemas.staging import Row
from . import database
from .archive import HeldSession

_SEEN_IN_MEMORY = 40_000


class Checkpoints:
    def __init__(self, index: Path) -> None:
        self.db = database.connect(index, cache_kib=500)

    def close(self) -> None:
        self.db.close()

    def sessions(self) -> list[HeldSession]:
        """As the archive had them when they were derived."""
        return [HeldSession(*row) for row in self.db.execute("SELECT id, provider, native_id, serial FROM sessions")]

    def snapshot_name(self) -> str | None:
        """None before the first commit."""
        return self.db.execute("SELECT uuid || '.' || seq FROM snapshot WHERE seq").get

    def of(self, session: int) -> tuple[int, bytes] | None:
        """The archive's serial that the session's facts reflect, and the state from which reading goes on."""
        return self.db.execute(
            "SELECT serial, checkpoint FROM sessions JOIN session_details USING (id) WHERE id = ?", (session,)
        ).get


class Seen:
    """The ids that a session has had: the latest in memory, the others in a temporary table or in the index."""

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
            value = self._earlier.db.execute(
                "SELECT value FROM seen WHERE session = ? AND hash = ?", (self._session, hash_)
            ).get
        return value

    def put(self, hash_: int, value: int) -> None:
        self._recent[hash_] = value

    def take(self, *, last: bool) -> list[Row]:
        """Rows for the index: all that are left if this is the `last` call, else only once memory is full."""
        if not last and len(self._recent) < _SEEN_IN_MEMORY:
            return []
        rows = [(self._session, hash_, self._recent[hash_]) for hash_ in sorted(self._recent)]
        self._recent = {}
        if not last:
            if not self._spilled:
                self._spilled = apsw.Connection("")
                self._spilled.execute("CREATE TABLE seen (hash INTEGER PRIMARY KEY, value INTEGER)")
            with self._spilled:
                self._spilled.executemany("INSERT OR REPLACE INTO seen VALUES (?2, ?3)", rows)
        return rows
