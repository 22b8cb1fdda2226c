"""This module plans a sync by comparing the sources with the archive, and the archive with the index."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

from ..engine.store.archive import Archive, HeldFile, HeldSession
from ..engine.store.checkpoints import Checkpoints
from ..engine.store.health import require_index_to_follow
from ..engine.store.inventory import Held, Inventory
from ..schemas.disk import Disk, FileInfo, LocalDisk
from ..schemas.exclusions import Excluded, Rules
from ..schemas.places import Places
from ..schemas.sources import LOCAL, LOG_ROLES, Job, Source, Version
from ..schemas.sync import Failure
from ..workers.providers import PROVIDERS
from ..workers.providers.base import Search
from ..workers.reading import written_at

Skip = Callable[[Job], bool]
_PARENT_PREFIX = 8


class Plan:
    """Tell a plan what to cover, call `prepare`, then take its `jobs`. Without an index it plans only archiving."""

    def __init__(self, places: Places, index: Path | None, rules: Rules, *, thorough: bool = False) -> None:
        self._index, self._rules, self._memos, self._thorough = index, rules, places.discovery, thorough
        with ExitStack() as opened:
            self._archive = opened.enter_context(closing(Archive(places.archive)))
            self._checkpoints = index and opened.enter_context(closing(Checkpoints(index)))
            self._inventory = opened.enter_context(closing(Inventory()))
            self._opened = opened.pop_all()
        # In place of a comparison of everything: the only jobs that are asked for.
        self._chosen: Iterable[Job] | None = None
        self._by_alias: list[tuple[str, Source]] = []
        self._unreachable: dict[str, tuple[str, ...]] = {}
        self._adopted_hosts: dict[tuple[str, str], list[str]] = {}
        self.detected: dict[str, int] = {}
        self.failures: list[Failure] = []
        self.warnings: list[str] = []
        self.warning_counts: dict[str, int] = {}
        self.discovered = self.unchanged = self.missing = self.excluded = self.planned = self.bytes = 0
        # New sessions that a rule names. They get a marker in place of a job.
        self.left_out: list[Excluded] = []
        self.skipped: set[tuple[str, str | None]] = set()

    def close(self) -> None:
        self._opened.close()

    @property
    def covers_this_machine(self) -> bool:
        return LOCAL in self._unreachable

    def discover(self, disk: Disk, roots: dict[str, list[str]]) -> None:
        """List one disk in full."""

        def known_session(info: FileInfo) -> str | None:
            return self._archive.session_of_file(disk.host, info.path, info.stamp)

        for name, provider_roots in roots.items():
            noted, warned, started = len(disk.unreachable), len(self.warnings), time.monotonic()
            search = Search(disk, provider_roots, known_session, self.warnings.append, self._memos)
            for source in PROVIDERS[name].discover(search):
                self._add(name, source)
            if count := len(self.warnings) - warned:
                self.warning_counts[name] = self.warning_counts.get(name, 0) + count
            if disk.host == LOCAL and any(map(os.path.exists, provider_roots)):
                self.detected[name] = round((time.monotonic() - started) * 1000)
            for path, cause in list(disk.unreachable.items())[noted:]:
                self.failures.append(Failure(name, None, "source-unreachable", f"{cause}.", path))
        self._unreachable[disk.host] = tuple(disk.unreachable)

    def adopt(self, jobs: list[Job]) -> None:
        """Take over jobs that an earlier plan made, and whose remote bytes have been fetched since."""
        for job in jobs:
            self._adopted_hosts[job.provider, job.native_id.lower()] = job.hosts
            for source in job.sources:
                self._inventory.add_found(job.provider, source)

    def follow_growth(self, paths: Collection[str]) -> bool:
        """Cover only these local files, at a cost that does not depend on the size of the history.

        Returns False, and covers nothing, unless each is a file that the store holds, that has at most grown, and in
        which no new session has begun.
        """
        jobs: dict[int, Job] = {}
        for path in paths:
            info, files = LocalDisk().info(path), list(self._archive.present_files("path = ? AND host = ''", (path,)))
            if not (info and files and self._follow_file(info, files, jobs)):
                return False
        self._chosen, self.discovered = jobs.values(), len(jobs)
        return True

    def import_from(self, other: Archive) -> None:
        """Cover only the sessions of another archive, but for those that this store excludes."""

        def jobs() -> Iterator[Job]:
            for session in other.sessions():
                self.discovered += 1
                held = self._held.held(session.provider, session.native_id)
                if (held and held.is_marker) or self._rules.cover(session.provider, session.native_id):
                    self.excluded += 1
                    continue
                size = sum(version.size for version in other.versions(session.id))
                own = held[:3] if held else (0, session.provider, session.native_id)
                yield Job(*own, bytes=size, imported=(str(other.path), session.id))

        self._chosen = jobs()

    def prepare(self, skip: Skip = lambda job: False) -> None:
        """Plan a job for each session whose sources differ from the archive, or whose facts lag behind it."""
        for job in self._compared() if self._chosen is None else self._chosen:
            if not job.session and self._rules.cover(job.provider, job.native_id):
                self.left_out.append(Excluded(self._new_id(), job.provider, job.native_id, None))
                self.excluded += 1
            elif skip(job):
                self.skipped.add((job.provider, job.native_id))
            else:
                logs = (source for source in job.sources if source.role in LOG_ROLES)
                self._inventory.add_job(job, max(map(written_at, logs), default=0))
                self.planned, self.bytes = self.planned + 1, self.bytes + job.bytes

    def jobs(self) -> Iterator[Job]:
        """Yield the newest first. Ids ascend in the order of work, so that rows go to the ends of their tables."""
        for job in self._inventory.jobs():
            job.session, job.thorough = job.session or self._new_id(), self._thorough
            yield job

    def jobs_for_aliases(self) -> list[Job]:
        """Return jobs for the files that are named after an alias which only this sync has learnt."""
        jobs: dict[int, Job] = {}
        for provider, source in self._by_alias if self.covers_this_machine else ():
            for session in self._sessions_called(provider, source):
                held = self._archive.present_files("session = ? AND path = ?", (session.id, source.path))
                if not list(held):
                    jobs.setdefault(session.id, Job(*session[:3])).sources.append(source)
        return list(jobs.values())

    def sources_of(self, session: HeldSession) -> list[Source]:
        """Return what has been discovered of a session."""
        return list(self._inventory.found(session.provider, session.native_id))

    @cached_property
    def _held(self) -> Inventory:
        """Return the inventory, filled with every session of the store."""
        if self._index:
            require_index_to_follow(self._archive, self._index)
        self._inventory.add_held(self._archive.sessions())
        self._inventory.add_held((HeldSession(*marker[:3], 0) for marker in self._archive.markers()), are_markers=True)
        if self._checkpoints:
            self._inventory.add_derived(self._checkpoints.sessions())
        return self._inventory

    @cached_property
    def _new_id(self) -> Callable[[], int]:
        return iter(range(self._archive.last_session() + 1, 1 << 31)).__next__

    def _follow_file(self, info: FileInfo, files: list[HeldFile], jobs: dict[int, Job]) -> bool:
        """Add to `jobs` what is new in one file, for each session that holds it. Return False if that is not enough."""
        sessions = [session for file in files if (session := self._session(file.session)) and self._is_derived(session)]
        if len(sessions) < len(files):
            return False
        search = Search(LocalDisk(), [], lambda info: None, self.warnings.append, self._memos)
        is_log = any(file.role == "log" for file in files)
        within = PROVIDERS[sessions[0].provider].shares_of(search, info) if is_log else ()
        shares = {(share.session.lower(), share.name): share for share in within}
        for file, session in zip(files, sessions, strict=True):
            versions = self._archive.trusted_versions(file.session)
            [version] = [v for v in versions if v.is_live and v.place == file[1:4]]
            source = shares.pop((session.native_id.lower(), file.name), None) or _grown(session, version, info)
            if not source:
                return False
            if source.stamp != version.stamp:
                job = jobs.setdefault(session.id, Job(*session[:3]))
                job.sources.append(source)
                job.bytes += max(0, source.size - version.file_size)
        return not shares

    def _session(self, id_: int) -> HeldSession | None:
        return next(iter(list(self._archive.sessions("id = ?", (id_,)))), None)

    def _is_derived(self, session: HeldSession) -> bool:
        return bool(self._checkpoints) and list(self._checkpoints.sessions("id = ?", (session.id,))) == [session]

    def _sessions_called(self, provider: str, source: Source) -> list[HeldSession]:
        return self._checkpoints.sessions_called(provider, source.alias or "", source.host) if self._checkpoints else []

    def _add(self, provider: str, source: Source) -> None:
        if source.alias:
            self._by_alias.append((provider, source))
            for session in self._sessions_called(provider, source):
                source.session = session.native_id
                self._inventory.add_found(provider, source)
            return
        parent = PROVIDERS[provider].parent_in_path(source.path)
        if parent and parent != source.session and self._is_id_taken(provider, source.session, parent):
            source.session += f"~{parent[:_PARENT_PREFIX]}"
        self._inventory.add_found(provider, source)

    def _is_id_taken(self, provider: str, native_id: str, parent: str) -> bool:
        """Tell whether a sub-agent's id is taken by one of another session. Short ids do recur."""
        held = self._held.held(provider, native_id)
        files = self._archive.versions(held.id) if held else self._inventory.found(provider, native_id)
        parents = {PROVIDERS[provider].parent_in_path(file.path) for file in files} - {None}
        return bool(parents) and parent not in parents

    def _compared(self) -> Iterator[Job]:
        files_of = _in_one_pass(self._archive.present_files("1 ORDER BY session", None))
        for provider, held, sources in self._held.sessions():
            log = next((source for source in sources if source.role in LOG_ROLES), None)
            self.discovered += log is not None
            if held is None and log:
                yield Job(0, provider, log.session, sources, [], sum(source.size for source in sources))
            elif held and held.is_marker:
                self.excluded += log is not None
            elif held and (job := self._job_for(held, files_of(held.id), sources, has_log=log is not None)):
                yield job
            elif held:
                self.unchanged += log is not None

    def _job_for(self, held: Held, present: Iterable[HeldFile], sources: list[Source], *, has_log: bool) -> Job | None:
        files = {file[1:4]: file for file in present}
        changed = [
            source.size - (file.resume_at if file and file.resume_at < source.size else 0)
            for source in sources
            if not (file := files.pop((source.host, source.path, source.name), None)) or file.stamp != source.stamp
        ]
        is_behind = self._index and held.derived != held.serial
        if not (changed or files or is_behind):
            return None
        hosts = self._adopted_hosts.get((held.provider, held.native_id.lower())) or self._hosts_listed(files.values())
        gone = [file for file in files.values() if file.host in hosts]
        self.missing += not has_log and any(file.role in LOG_ROLES for file in gone)
        if changed or gone or is_behind:
            return Job(held.id, held.provider, held.native_id, sources, hosts, sum(changed))
        return None

    def _hosts_listed(self, unseen: Iterable[HeldFile]) -> list[str]:
        """Return the hosts on which a file that was not seen is truly gone."""
        doubtful = {file.host for file in unseen if file.path.startswith(self._unreachable.get(file.host, ()))}
        return [host for host in self._unreachable if host not in doubtful]


def _in_one_pass(files: Iterator[HeldFile]) -> Callable[[int], Iterator[HeldFile]]:
    """Return what yields a session's files without a query of its own. Both must come in the order of sessions."""
    waiting = next(files, None)

    def files_of(session: int) -> Iterator[HeldFile]:
        nonlocal waiting
        while waiting and waiting.session <= session:
            if waiting.session == session:
                yield waiting
            waiting = next(files, None)

    return files_of


def _grown(session: HeldSession, version: Version, info: FileInfo) -> Source | None:
    """Return the source for a file as it is now, unless it was replaced, or is a log that was not merely added to."""
    is_same_file = version.stamp.partition(":")[0] == info.stamp.partition(":")[0]
    is_rewritten = info.size <= version.file_size and info.stamp != version.stamp and version.role in LOG_ROLES
    if not is_same_file or is_rewritten or version.form not in ("plain", "zstd"):
        return None
    found = (info.path, info.stamp, info.size, info.modified_at, version.role, version.form, version.rank)
    return Source(session.native_id, version.name, *found)
