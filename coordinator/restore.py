"""This module chooses which versions of a session's files are written back, and where.

It needs the archive, but no index.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from ..engine.model.filters import FilterArguments, Filters, Subset
from ..engine.model.sessions import family_ids, find_session, only_session
from ..engine.store import database, health
from ..engine.store.archive import Archive, HeldSession, SessionBytes
from ..engine.store.snapshot import Snapshot, open_snapshot
from ..schemas import system
from ..schemas.agents import AGENTS
from ..schemas.errors import BackloreError, NotFound, NotIndexed, UsageError
from ..schemas.places import Places
from ..schemas.sources import LOCAL, LOG_ROLES, Version, by_name
from ..workers.history import history_of
from ..workers.providers import PROVIDERS
from .write_back import File, Result, write_back

_WITH_BASES = [name for name, provider in PROVIDERS.items() if provider.forks_need_base]


def find_held(archive: Archive, name: str) -> HeldSession:
    """Find a session by `agent:id` or a bare id, or by a prefix of either. It may be one that no list shows."""
    return only_session(name, lambda condition, values: list(archive.sessions(f"{condition} LIMIT 5", values)))


class Restorer:
    """A restorer writes sessions back into `roots`, the folders that each agent uses now, or only below `to`."""

    def __init__(self, places: Places, roots: dict[str, list[str]], to: Path | None) -> None:
        if not places.archive.exists():
            raise NotIndexed("There is no store yet." if not places.pointer.exists() else "The archive is gone.")
        self._roots, self._to, self._opened = roots, to, ExitStack()
        self.snapshot: Snapshot | None = None
        with suppress(BackloreError):
            self.snapshot = self._opened.enter_context(open_snapshot(places))
        self.archive = self._opened.enter_context(closing(Archive(places.archive)))
        # A sync may go on meanwhile, and must not change a file between its rows and its blocks.
        self.archive.db.execute("BEGIN")

    def __enter__(self) -> Self:
        self._opened.enter_context(database.storage_errors())
        return self

    def __exit__(self, *failure: Any) -> None:
        self._opened.__exit__(*failure)

    def find(self, name: str) -> HeldSession:
        if self.snapshot:
            with suppress(NotFound):
                name = find_session(self.snapshot, name).name
        return find_held(self.archive, name)

    def sessions(self, arguments: FilterArguments) -> Iterator[HeldSession]:
        """Yield every session of the archive that fits, also those that no list shows."""
        # A session or a file whose row cannot be found would be left out without a word.
        health.require_sound_records(self.archive)
        if (filters := Filters.parse(arguments)) == Filters():
            return self.archive.sessions()
        if not self.snapshot:
            raise NotIndexed("Sessions can be chosen only with the index, and that is missing or out of date.")
        ids = set(family_ids(self.snapshot, " AND ".join(Subset(self.snapshot, filters).conditions), _WITH_BASES))
        return (session for session in self.archive.sessions() if session.id in ids)

    def files_of_family(self, session: HeldSession, number: int | None = None) -> list[File]:
        """Return the files of a session, of its sub-agents and of the threads that it is a fork of.

        `number` chooses the version of one file. Below `to` they lie as in the agent's own folder. The session's own
        logs come last, so that its agent finds nothing until all is there.
        """
        files, roots = [], self._roots[session.provider]
        folders = sorted(roots, key=len, reverse=True)
        for member in self._family(session):
            versions = self._chosen(member, number if member == session else None)
            if member == session:
                self._require_log(session, versions)
            for version in versions:
                folder, below = _split(session, version, folders)
                if self._to is None and folder not in roots:
                    raise BackloreError(
                        f"{version.path} lies in no folder that {AGENTS[member.provider].label} uses now.",
                        f"Choose one with --to, such as `backlore restore {session.name} --to {roots[0]}`.",
                    )
                files.append(File(member, version, Path(self._to or folder, below)))
        return files[::-1]

    def files_in_home(self, session: HeldSession) -> list[File]:
        """Return a session's own files, each in its agent's folder of this home, or of `to` as if that were a home."""
        files, roots, home = [], self._roots[session.provider], Path.home()
        folders, chosen = sorted(roots, key=len, reverse=True), self._chosen(session, None)
        is_extract = any(version.role in LOG_ROLES and version.form == "extract" for version in self.versions(session))
        if is_extract and not any(version.role in LOG_ROLES for version in chosen):
            return []
        for version in chosen:
            folder, below = _split(session, version, folders)
            if self._to is None and folder in roots:
                root = Path(folder)
            else:
                base = self._to / "hosts" / version.host if self._to and version.host else self._to
                root = (base or home) / _place_in_home(Path(folder), [Path(root) for root in roots], home)
            files.append(File(session, version, root / below))
        return files[::-1]

    def write(self, files: list[File]) -> Iterator[tuple[File, Result]]:
        return write_back(self.archive, files, keep_partial=self._to is not None)

    def _family(self, session: HeldSession) -> list[HeldSession]:
        ids = self.snapshot and family_ids(self.snapshot, f"id = {session.id}", _WITH_BASES)
        # Without the index, a sub-agent is known only if its files lie in its parent's folder.
        in_folder = "id IN (SELECT session FROM sources WHERE instr(path, ?))"
        inside = self.archive.sessions(f"provider = ? AND {in_folder}", (session.provider, f"/{session.native_id}/"))
        related = (found for id_ in ids or () for found in self.archive.sessions("id = ?", (id_,)))
        return list(dict.fromkeys([session, *related, *inside]))

    def _chosen(self, session: HeldSession, number: int | None) -> list[Version]:
        """Return the useful version of each file, the logs first."""
        held = [version for version in self.versions(session) if version.form != "extract" and version.role != "erased"]
        held = [version for version in held if self._to or (version.host == LOCAL and version.gap_at is None)]
        by_rank = defaultdict[int, list[Version]](list)
        for version in held:
            by_rank[version.rank].append(version)
        # Copies of another rank are files of their own, like DSH's generations.
        groups = (group for versions in by_rank.values() for group in by_name(versions))
        chosen = [version for group in groups for version in self._useful(session, group)]
        if number is not None:
            if not (wanted := next((version for version in held if version.number == number), None)):
                raise UsageError(f"Version {number} is none that can be restored here.", "--list shows the versions.")
            chosen = [wanted, *(v for v in chosen if (v.name, v.rank) != (wanted.name, wanted.rank))]
        return sorted(chosen, key=lambda version: version.role not in LOG_ROLES)

    def versions(self, session: HeldSession) -> list[Version]:
        """Return a session's versions. A damaged row could send right bytes to a wrong place, so it is refused."""
        self.archive.serial(session.id)
        return self.archive.trusted_versions(session.id)

    def _useful(self, session: HeldSession, versions: list[Version]) -> list[Version]:
        """Return the version to write at each place where a file has lain, unless it is a copy of another.

        Of a log that was cut or written anew that is the fullest. Of one that was edited it is the edited one.
        """
        if len(versions) == 1 or versions[0].role not in (*LOG_ROLES, "side-log"):
            return [next((version for version in versions if version.size), versions[0])]
        held = SessionBytes(self.archive, session.id)
        held.reads_past_damage = True
        history = history_of(versions, held, PROVIDERS[session.provider])
        read = {part.number for part in history.parts} - set(history.edited)
        useful: list[Version] = []
        # Sorting keeps the order of preference between equals.
        for version in sorted((v for v in versions if v.number in read), key=lambda v: (v.gap_at is not None, -v.size)):
            if not any(version.place == other.place or held.is_start_of(version, other) for other in useful):
                useful.append(version)
        return useful

    def _require_log(self, session: HeldSession, chosen: list[Version]) -> None:
        if any(version.role in LOG_ROLES or version.path.startswith("/salvaged/") for version in chosen):
            return
        logs = [v for v in self.versions(session) if v.role in LOG_ROLES and v.form != "extract"]
        if not logs:
            raise BackloreError(
                f"{session.name} has no file of its own: it was drawn from files that many sessions share.",
                f"`backlore export {session.name}` writes out what the store holds of it.",
            )
        problem = f"{session.name} is from {logs[-1].host}, where nothing is ever written."
        raise UsageError(problem, "Choose a folder with --to.")


def _split(session: HeldSession, version: Version, folders: list[str]) -> tuple[str, str]:
    """Return the agent's folder that a file lay in, and its path below that.

    A folder that is new joins `folders`, so that the files after this one keep their places beside it.
    """
    path = posixpath.normpath("/" + system.slashed(version.path).replace("\0", "").lstrip("/"))

    def start(folder: str) -> str:
        return f"/{folder.lstrip('/')}".rstrip("/") + "/"

    folder = next((folder for folder in folders if path.startswith(start(folder))), None)
    if folder is None:
        found = re.match(rf".*(?=/(?:{PROVIDERS[session.provider].log_folder})/)", path)
        folders.append(folder := found[0] if found else posixpath.dirname(path))
    return folder, system.nameable(path.removeprefix(start(folder)))


def _place_in_home(folder: Path, roots: list[Path], home: Path) -> Path:
    """Return where an agent's folder lies in a home. It may be of another machine, or of a disk that is gone."""
    own = [root.relative_to(home) for root in roots if root.is_relative_to(home) and root != home]
    if folder in roots and folder.is_relative_to(home) and folder != home:
        return folder.relative_to(home)
    if alike := next((place for place in own if folder.parts[-len(place.parts) :] == place.parts), None):
        return alike
    return Path(folder.name) if folder.name.startswith(".") else next(iter(own), Path(roots[0].name))
