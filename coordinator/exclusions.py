"""Brings the store in line with the config's exclusions."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.store.archive import Archive
from ..schemas.config import Config
from ..schemas.exclusions import Excluded, Rules
from ..schemas.facts import Eligibility
from ..schemas.places import Places
from ..schemas.sync import Purge

if TYPE_CHECKING:
    from ..engine.store import purge


class Enforcement:
    """One look at what the rules ask of the store. The caller holds the writer's lock.

    `met` are sessions that a sync has just left out. The only copy of a session is erased only with `force`.
    """

    def __init__(
        self, places: Places, config: Config, index: Path, rules: Rules, met: list[Excluded], *, force: bool = False
    ) -> None:
        self._places, self._config, self._index, self.rules = places, config, index, rules
        self.to_erase: list[Excluded] = []
        self.only_copies: list[Excluded] = []
        self._unmarked: list[Excluded] = []
        self.scanned = 0
        with closing(Archive(places.archive)) as archive:
            self._markers = {marker.id: marker for marker in archive.markers()}
            if rules or self._markers:
                self._compare(archive, met, force)

    def apply(self, rewrite_exports: Callable[[], None]) -> Purge:
        """First hides, then erases. `rewrite_exports` replaces the files that were made from the store."""
        erased = [*self.to_erase, *(marker for marker in self._markers.values() if marker.stage == "erased")]
        pending = [*erased, *(marker for marker in self._markers.values() if marker.stage == "compacted")]
        spent = [marker for marker in self._markers.values() if not self.rules.cover(*marker[1:4])]
        if not (pending or spent or self._unmarked):
            return Purge()
        from ..engine.store import purge

        with closing(purge.Purge(self._places, self._index)) as store:
            if self.to_erase:
                store.hide(self.to_erase)
            if self.to_erase or self._unmarked:
                store.record([*self.to_erase, *self._unmarked])
            if pending:
                rewrite_exports()
                if not _scrub(store, erased, pending):
                    return Purge("pending-purge", pending_maintenance=str(len(pending)), batches=int(bool(erased)))
            if spent:
                store.forget(spent)
        return Purge("purged", purged=str(len(pending)), batches=1) if pending else Purge()

    def _compare(self, archive: Archive, met: list[Excluded], force: bool) -> None:
        from ..engine.store import health, purge
        from .only_copies import OnlyCopies

        # The directories of another archive's sessions would get the wrong ones erased.
        health.derived_serials(archive, self._index)
        indexed = purge.indexed_sessions(self._index)
        held, seen_in = archive.sessions(), {session.id: session.project for session in met}
        self.scanned, only_here = len(held), OnlyCopies(self._places, self._config, archive)
        for session in held:
            cwd, eligibility = indexed.get(session.id, (None, None))
            if marker := self._markers.get(session.id):
                if eligibility != purge.marker_of(marker) or marker.stage == "erased":
                    self._unmarked.append(marker)
                continue
            project = self.rules.project(seen_in.get(session.id) or cwd)
            begun = eligibility == Eligibility.PENDING_PURGE
            if begun or self.rules.cover(session.provider, session.native_id, project):
                kept = not (force or begun) and session in only_here
                (self.only_copies if kept else self.to_erase).append(Excluded(*session[:3], project, "erased"))
        known = {session.id for session in held}
        self._unmarked += [session for session in met if session.id not in known]


def _scrub(store: "purge.Purge", erased: list[Excluded], pending: list[Excluded]) -> bool:
    if erased:
        if not store.compact():
            return False
        store.record([session._replace(stage="compacted") for session in erased])
    if not store.empty_logs():
        return False
    store.record([session._replace(stage="purged") for session in pending])
    return True
