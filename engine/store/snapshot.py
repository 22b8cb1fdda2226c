"""A snapshot is a reader's view of the store: one read transaction on the current generation of the index."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from hashlib import sha256
from typing import Any

import apsw

from ...schemas import times
from ...schemas.errors import EngineUnavailable, NotIndexed, NotReady
from ...schemas.facts import POSITION_BITS, Eligibility
from ...schemas.insights import SnapshotId, SourceFreshness
from ...schemas.places import Places
from . import database, keys, layout
from .archive import Archive, SessionBytes
from .content import SessionContent
from .marks import read_marks
from .packing import unpacked_text

TIME_LIMIT_SECONDS = 120
# In SQL, `s` is always a row of sessions, `p` one of spans, and `b` one of the table that is asked about.
VISIBLE = f"s.eligibility = {Eligibility.ELIGIBLE}"
LISTED = f"{VISIBLE} AND NOT s.housekeeping"
# The name that the user gave the session, else its log's; NULL if it has neither.
TITLE = "ifnull((SELECT title FROM given_titles WHERE key = s.key), s.title)"
SPANS = f"spans p CROSS JOIN sessions s ON s.id = p.id >> {POSITION_BITS}"


def through_spans(table: str) -> str:
    return f"{SPANS} CROSS JOIN {table} b ON b.id BETWEEN p.id AND p.last_id"


class Snapshot:
    def __init__(self, places: Places) -> None:
        self.places = places
        self.db = _open_index(places)
        try:
            self.db.execute("BEGIN")
            if self.db.pragma("user_version") != layout.INDEX_VERSION:
                raise NotReady("The index was built by another release of Backlore.")
            self.uuid, self.seq, self.committed_at = self.db.execute("SELECT * FROM snapshot").get
            if not self.seq:
                raise NotIndexed("The store holds no session yet.")
            self.secret = layout.read_secret(places)
            self.db.execute("CREATE TEMP TABLE given_titles (key TEXT PRIMARY KEY, title TEXT) WITHOUT ROWID")
            self.load_marks()
        except BaseException:
            self.db.close()
            raise
        self.db.create_scalar_function("sha256", _sha256, 1, deterministic=True)
        self.db.create_scalar_function("capability_key", keys.capability_key, 3, deterministic=True)  # pyright: ignore
        self.db.create_scalar_function("unpacked", unpacked_text, 1, deterministic=True)  # pyright: ignore
        self.db.set_progress_handler(lambda: time.monotonic() > self._deadline, 200_000)
        self._content: SessionContent | None = None
        self._temporary: list[str] = []
        self.begin_request()

    def begin_request(self) -> None:
        """Set the clock and the time limit. A server calls this when it serves another page from a held snapshot."""
        self.clock = times.now()
        self.renew_time_limit()
        while self._temporary:
            self.db.execute(f"DROP TABLE IF EXISTS {self._temporary.pop()}")

    def renew_time_limit(self) -> None:
        self._deadline = time.monotonic() + TIME_LIMIT_SECONDS

    def load_marks(self) -> None:
        self.marks = read_marks(self.places)
        titles = [(key, marks.title) for key, marks in self.marks.items() if marks.title]
        self.db.execute("DELETE FROM given_titles")
        self.db.executemany("INSERT INTO given_titles VALUES (?, ?)", titles)

    def close(self) -> None:
        self.db.close(True)
        if "archive" in self.__dict__:
            self.archive.close()

    def rows(self, sql: str, bindings: Any = None) -> list[Any]:
        return self.db.execute(sql, bindings).fetchall()

    def value(self, sql: str, bindings: Any = None) -> Any:
        """Return the one row of a query, or its one value, or None if it has no row."""
        return self.db.execute(sql, bindings).get

    def temporary_table(self) -> str:
        """Return a name for a table that lasts for this request."""
        self._temporary.append(f"temp.t{len(self._temporary)}")
        return self._temporary[-1]

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.places.archive)

    def is_only_in_archive(self, session: int, source: int) -> bool:
        """Tell whether the file that an event was read from has lost it, or is gone."""
        sql = "SELECT 1 FROM sources WHERE session = ? AND number = ? AND (superseded OR NOT present)"
        return bool(list(self.archive.rows(sql, (session, source))))

    def content(self, session: int) -> SessionContent:
        if not self._content or self._content.held.session != session:
            self._content = SessionContent(SessionBytes(self.archive, session))
        return self._content

    def locate(self, domain: str, key: str) -> int | None:
        """Return the id that a row key stands for, if its session is visible. The row itself may not exist."""
        if not (parts := keys.split_row_key(domain, key)):
            return None
        by_prefix = f"SELECT id FROM sessions s WHERE key >= ?1 AND key < ?1 || 'g' AND {VISIBLE} LIMIT 1"
        session = self.value(by_prefix, parts[:1])
        return session and session << POSITION_BITS | parts[1]

    @property
    def synced_at(self) -> int:
        """Return when the sources were last looked at. A sync that finds nothing new commits nothing."""
        last = layout.read_last_sync(self.places)
        return max(self.committed_at, last.finished_at if last else 0)

    @property
    def sync_age(self) -> str:
        return f"The store was last synced {times.age_text(self.synced_at, self.clock)}."

    @property
    def identity(self) -> SnapshotId:
        return SnapshotId(str(self.seq), keys.keyed_digest(self.secret, "snapshot", self.uuid, self.seq))

    @property
    def freshness(self) -> SourceFreshness:
        return SourceFreshness("not-evaluated", self.committed_at and times.utc_text(self.committed_at))


@contextmanager
def open_snapshot(places: Places) -> Iterator[Snapshot]:
    with database.storage_errors(), closing(Snapshot(places)) as snapshot:
        yield snapshot


def _open_index(places: Places) -> apsw.Connection:
    while index := layout.current_index(places):
        try:
            return database.connect(index, cache_kib=8000)
        except apsw.CantOpenError:
            # A rebuild may have swapped the generation since the pointer was read.
            if index == layout.current_index(places):
                raise EngineUnavailable("The index file is gone or cannot be opened.", "Run `backlore sync`.") from None
    raise layout.no_index(places)


def _sha256(*text: Any) -> str:
    return sha256(text[0].encode()).hexdigest()
