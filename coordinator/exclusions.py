"""This module brings the store in line with the config's exclusions, and warns of rules that match nothing."""

import glob
import os
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.store.archive import Archive
from ..engine.store.checkpoints import Checkpoints
from ..schemas import paths
from ..schemas.config import Config
from ..schemas.exclusions import Excluded, Rules, same_value
from ..schemas.facts import Eligibility
from ..schemas.places import Places
from ..schemas.sync import Purge

if TYPE_CHECKING:
    from ..engine.store import purge


class Enforcement:
    """An enforcement finds what the rules ask of the store, and applies it. The caller holds the writer's lock.

    `left_out` are sessions that a sync has just left out. The only copy of a session is erased only with `force`.
    """

    def __init__(
        self,
        places: Places,
        config: Config,
        index: Path,
        rules: Rules,
        left_out: list[Excluded],
        *,
        force: bool = False,
    ) -> None:
        self._places, self._config, self._index, self.rules = places, config, index, rules
        self.to_erase: list[Excluded] = []
        self.only_copies: list[Excluded] = []
        self._unmarked: list[Excluded] = []
        self.scanned = 0
        with closing(Archive(places.archive)) as archive:
            self._markers = {marker.id: marker for marker in archive.markers()}
            if rules or self._markers:
                self._compare(archive, left_out, force)

    def apply(self) -> Purge:
        """Hide the excluded sessions, rewrite the files that were made from the store, and then erase the sessions."""
        erased = [*self.to_erase, *(marker for marker in self._markers.values() if marker.stage == "erased")]
        pending = [*erased, *(marker for marker in self._markers.values() if marker.stage == "compacted")]
        obsolete = [marker for marker in self._markers.values() if not self.rules.cover(*marker[1:4])]
        if not (pending or obsolete or self._unmarked):
            return Purge()
        from ..engine.store import purge

        with closing(purge.Purge(self._places, self._index)) as store:
            if self.to_erase:
                store.hide(self.to_erase)
            if self.to_erase or self._unmarked:
                store.record([*self.to_erase, *self._unmarked])
            if pending:
                from .exports import rewrite_all

                rewrite_all(self._places)
                if not _scrub(store, erased, pending):
                    return Purge("pending-purge", pending_maintenance=str(len(pending)), batches=int(bool(erased)))
            if obsolete:
                store.forget(obsolete)
        return Purge("purged", purged=str(len(pending)), batches=1) if pending else Purge()

    def _compare(self, archive: Archive, left_out: list[Excluded], force: bool) -> None:
        from ..engine.store import health, purge
        from .only_copies import OnlyCopies

        # The directories of another archive's sessions would get the wrong ones erased.
        health.require_index_to_follow(archive, self._index)
        unknown = {session.id: session for session in left_out}
        with (
            closing(Checkpoints(self._index)) as indexed,
            closing(OnlyCopies(self._places, self._config, archive)) as only_here,
        ):
            for marker in self._markers.values():
                unknown.pop(marker.id, None)
                self.scanned += 1
                if indexed.standing(marker.id)[1] != purge.marker_of(marker) or marker.stage == "erased":
                    self._unmarked.append(marker)
            for session in archive.sessions():
                self.scanned += 1
                (cwd, eligibility), seen = indexed.standing(session.id), unknown.pop(session.id, None)
                project = self.rules.project((seen and seen.project) or cwd)
                begun = eligibility == Eligibility.PENDING_PURGE
                if begun or self.rules.cover(session.provider, session.native_id, project):
                    # Nothing is erased on the word of a damaged row.
                    archive.serial(session.id)
                    kept = not (force or begun) and session in only_here
                    (self.only_copies if kept else self.to_erase).append(Excluded(*session[:3], project, "erased"))
        self._unmarked += unknown.values()


def rule_warnings(places: Places, config: Config, index: Path) -> list[str]:
    """Return a warning for each rule of the config that keeps nothing out, with the likely cause."""
    exclusions = config.exclude
    if not (exclusions.projects or exclusions.sessions):
        return []
    with closing(Archive(places.archive)) as archive, closing(Checkpoints(index)) as indexed:
        markers, folders = archive.markers(), indexed.folders()
        ids = {marker.native_id.lower() for marker in markers}
        projects = {paths.tidy(folder) for folder in (*folders, *(marker.project for marker in markers)) if folder}
        causes = [
            (rule, why_no_project(rule, folders))
            for rule in exclusions.projects
            if same_value("project", rule) not in projects and rule not in (exclusions.with_folders or ())
        ]
        for rule in (rule for rule in exclusions.sessions if same_value("session", rule) not in ids):
            fitting = list(archive.sessions("instr(lower(native_id), ?) = 1 LIMIT 1", (same_value("session", rule),)))
            if not fitting:
                causes.append((rule, "no session has that id."))
            elif len(fitting[0].native_id) > len(same_value("session", rule)):
                causes.append((rule, f"a rule needs the whole id, such as {fitting[0].native_id}."))
    return [f"config.toml excludes {rule}, which matches nothing: {cause}" for rule, cause in causes if cause]


def why_no_project(rule: str, folders: Collection[str]) -> str | None:
    """Explain why no session ran in a rule's folder. Return None if it is a real folder that has none yet."""
    wanted = paths.normalize(os.path.expanduser(rule.strip()))
    known = {paths.normalize(folder): folder for folder in sorted(folders)}
    if glob.has_magic(wanted) and not os.path.isdir(wanted):
        return "a rule names one folder, and patterns are not expanded."
    if not paths.is_absolute(wanted):
        named = next((folder for path, folder in known.items() if path.endswith(f"/{wanted}")), None)
        return f"a rule needs the folder's full path, such as {named}." if named else "a rule needs a full path."
    if below := next((folder for path, folder in known.items() if path.startswith(f"{wanted.rstrip('/')}/")), None):
        return f"a rule does not cover the folders below it, such as {below}. Give each its own."
    if os.path.isdir(wanted) and not any(path.lower() == wanted.lower() for path in known):
        return None
    from difflib import get_close_matches

    lowered = {path.lower(): folder for path, folder in known.items()}
    alike = get_close_matches(wanted.lower(), lowered, 1, 0.85)
    return f"no session ran there. Did you mean {lowered[alike[0]]}?" if alike else "no session ran there."


def _scrub(store: "purge.Purge", erased: list[Excluded], pending: list[Excluded]) -> bool:
    if erased:
        if not store.compact():
            return False
        store.record([session._replace(stage="compacted") for session in erased])
    if not store.empty_logs():
        return False
    store.record([session._replace(stage="purged") for session in pending])
    return True
