"""A purge takes sessions out of the store for good. Each step can be repeated, so a cut-off one is finished later."""

import shutil
from pathlib import Path

import apsw

from ...schemas.exclusions import Excluded
from ...schemas.facts import Eligibility, Scope, SourceState
from ...schemas.places import Places
from . import database, keys, layout, summary
from .archive import Archive, id_range
from .text_writer import TEXT_TABLES
from .writer import IndexWriter

_MARKERS = {"skipped": Eligibility.EXCLUDED, "purged": Eligibility.PURGED}
# Each sync waits this long for a reader that never finishes.
_READER_WAIT_MS = 1500


def marker_of(session: Excluded) -> int:
    return _MARKERS.get(session.stage, Eligibility.PENDING_PURGE)


class Purge(IndexWriter):
    """This writer removes sessions. It needs the writer's lock, and must not be used while a committer runs."""

    def __init__(self, places: Places, index: Path) -> None:
        super().__init__(index, layout.read_secret(places))
        self._places, self._archive = places, Archive(places.archive, write=True)
        for db in (self.db, self._archive.db):
            db.set_busy_timeout(_READER_WAIT_MS)
        # A VACUUM's copy of the store may not fit into TMPDIR. The setting holds for the whole process.
        self._archive.db.pragma("temp_store_directory", str(places.state))

    def close(self) -> None:
        self._archive.db.pragma("temp_store_directory", "")
        super().close()
        self._archive.close()

    def hide(self, sessions: list[Excluded]) -> None:
        with self.commit():
            self.db.executemany(
                f"UPDATE sessions SET eligibility = {Eligibility.PENDING_PURGE} WHERE id = ?",
                [(session.id,) for session in sessions],
            )

    def record(self, sessions: list[Excluded]) -> None:
        """Leave of each session only its marker, in the archive and then in the index."""
        archive = self._archive.db
        with database.transaction(archive):
            for session in sessions:
                archive.execute("DELETE FROM blocks WHERE id BETWEEN ? AND ?", id_range(session.id))
                archive.execute("DELETE FROM extents WHERE session = ?", (session.id,))
                archive.execute("DELETE FROM sources WHERE session = ?", (session.id,))
                self._archive.put("sessions", *session[:3], 0, session.stage, session.project)
        with self.commit():
            for session in sessions:
                self._remove(session.id)
                self._replace(
                    "sessions",
                    id=session.id,
                    eligibility=marker_of(session),
                    provider=session.provider,
                    scope=Scope.UNKNOWN,
                    source_state=SourceState.COMPLETE,
                    modified_at=0,
                    key=keys.session_key(session.provider, session.native_id),
                    native_id=session.native_id,
                    explicit_lineage=False,
                    serial=0,
                )

    def forget(self, sessions: list[Excluded]) -> None:
        """Drop the markers that no rule needs any more."""
        ids = [(session.id,) for session in sessions]
        with self.commit():
            self.db.executemany("DELETE FROM sessions WHERE id = ?", ids)
        with database.transaction(self._archive.db):
            self._archive.db.executemany("DELETE FROM sessions WHERE id = ?", ids)

    def compact(self) -> bool:
        """Merge the text index and vacuum both files, since deleted terms and rows stay on disk until then.

        Return False if the disk has no room for that, which must not keep a sync from archiving what is new.
        """
        # A VACUUM writes a temporary copy, and then all of it again to the write-ahead log.
        largest = max(map(layout.file_bytes, layout.store_files(self._places)))
        if shutil.disk_usage(self._places.state).free < 2 * largest:
            return False
        try:
            for table in (*TEXT_TABLES, "long_text"):
                self.db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")
            for db in (self.db, self._archive.db):
                db.execute("VACUUM")
                _empty_log(db)
        except apsw.FullError:
            self.empty_logs()
            return False
        return True

    def empty_logs(self) -> bool:
        """Empty the write-ahead logs. Return False while a reader still holds an earlier snapshot."""
        return _empty_log(self.db) & _empty_log(self._archive.db)

    def _remove(self, session: int) -> None:
        before, titled = self._ownership.standing(session), summary.sessions_titled_by(self.db, session)
        self._delete_facts(session)
        self.db.execute("DELETE FROM session_details WHERE id = ?", (session,))
        if titled:
            summary.retitle(self.db, session, titled)
        self._ownership.note_change(session, before, None)


def _empty_log(db: apsw.Connection) -> bool:
    try:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except apsw.BusyError:
        return False
    return True
