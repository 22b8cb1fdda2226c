"""This module describes a staging file that is ready for the committer."""

from msgspec import Struct

from ..schemas.errors import ArchiveDamaged, BackloreError, DiskFull, StoreDamaged
from ..schemas.sources import Trouble
from ..schemas.sync import ARCHIVE_DAMAGED, DISK_FULL, STORE_DAMAGED, Drift

STORE_FAULTS: dict[type[BackloreError], str] = {
    DiskFull: DISK_FULL,
    StoreDamaged: STORE_DAMAGED,
    ArchiveDamaged: ARCHIVE_DAMAGED,
}


class Staged(Struct):
    session: int
    # None if there is nothing to commit, as when the session's files went before they could be read.
    path: str | None
    size: int = 0
    # Whether the archive gains anything.
    has_news: bool = False
    # Where the facts begin. None if they could not be derived, and only the bytes are to be committed.
    facts_at: int | None = None
    trouble: Trouble | None = None
    canonical_bytes: int = 0
    counters: dict[str, int] = {}
    warnings: list[str] = []
    notices: list[str] = []
    drift: list[Drift] = []
    # Set, with no path, if the session turned out to lie in a project that the config excludes.
    excluded_project: str | None = None


def trouble_of(error: Exception) -> Trouble:
    """Describe what kept a job from its end. Some codes say that the cause lies in the store, not in the session."""
    if isinstance(error, BackloreError):
        return Trouble(STORE_FAULTS.get(type(error), error.code), error.problem)
    if isinstance(error, OSError):
        return Trouble("store-unwritable", f"Its staging file cannot be written: {error.strerror}.")
    return Trouble("internal-error", f"{type(error).__name__}: {error}"[:300])
