"""This module is the store's only writer.

Each session commits whole: first its bytes to the archive, then its facts to the index.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import apsw

from ..engine.store import database, layout
from ..engine.store.archive import Archive
from ..engine.store.writer import IndexWriter
from ..schemas.places import Places
from ..schemas.staging import read_frames
from .staged import Staged


class Committer:
    def __init__(self, places: Places, index: Path | None) -> None:
        self._archive = Archive(places.archive, write=True)
        self._index = index and IndexWriter(index, layout.read_secret(places))

    def close(self) -> None:
        """Move what was committed into the files themselves, which SQLite leaves to the last connection."""
        for store in filter(None, (self._index, self._archive)):
            store.db.set_busy_timeout(0)
            with suppress(apsw.Error):
                store.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
            store.close()

    def commit(self, batch: list[Staged]) -> tuple[dict[int, Exception], dict[int, Exception]]:
        """Commit the sessions together. A failure costs only its own session.

        Return the sessions whose bytes could not be committed, and those of which only the facts could not.
        """
        batch = sorted(batch, key=lambda staged: staged.session)
        unarchived = _together_or_alone(self._archive_all, batch)
        derived = [staged for staged in batch if staged.facts_at is not None and staged.session not in unarchived]
        unindexed = _together_or_alone(self._index_all, derived) if derived else {}
        for staged in batch:
            Path(str(staged.path)).unlink(missing_ok=True)
        return unarchived, unindexed

    def _archive_all(self, batch: list[Staged]) -> None:
        with database.transaction(self._archive.db):
            for staged in batch:
                with open(str(staged.path), "rb") as file:
                    self._archive.add(read_frames(file), staged.session)

    def _index_all(self, batch: list[Staged]) -> None:
        assert self._index
        with self._index.commit():
            for staged in batch:
                with open(str(staged.path), "rb") as file:
                    file.seek(staged.facts_at or 0)
                    self._index.apply(read_frames(file))


def _together_or_alone(step: Callable[[list[Staged]], None], batch: list[Staged]) -> dict[int, Exception]:
    try:
        with database.storage_errors():
            step(batch)
    except Exception as error:
        if len(batch) == 1:
            return {batch[0].session: error}
        return {session: error for staged in batch for session, error in _together_or_alone(step, [staged]).items()}
    return {}
