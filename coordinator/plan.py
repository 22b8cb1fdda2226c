"""Discovery and planning: compare the sources with the archive, and the archive with the index."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from ..engine.store.archive import Archive, HeldFile
from ..engine.store.health import IndexAhead, derived_serials
from ..schemas.agents import provider_named
from ..schemas.config import Config
from ..schemas.disk import Disk, FileInfo
from ..schemas.errors import ConfigError
from ..schemas.exclusions import Excluded, Rules
from ..schemas.places import Places
from ..schemas.sources import LOCAL, LOG_ROLES, Job, Source
from ..schemas.sync import Failure
from ..workers.providers import PROVIDERS
from ..workers.providers.base import Home, Search

__all__ = ["IndexAhead", "Plan", "local_roots"]


def local_roots(places: Places, config: Config) -> dict[str, list[str]]:
    """Each provider's own folders and those that the config adds."""
    home = Home(os.path.expanduser("~"), os.environ, _names_in, str(places.hub))
    roots = {name: provider.roots(home) for name, provider in PROVIDERS.items()}
    for agent, extra in config.roots.items():
        if (name := provider_named(agent)) not in roots:
            raise ConfigError(f"config.toml: [roots] names {agent!r}, which is none of {', '.join(roots)}.")
        roots[name] += [os.path.join(places.config.parent, os.path.expanduser(root)) for root in extra]
    return {
        name: list(dict.fromkeys(os.path.abspath(os.path.expanduser(root)) for root in found))
        for name, found in roots.items()
    }


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


class Plan:
    def __init__(self, places: Places, index: Path, rules: Rules) -> None:
        with closing(Archive(places.archive)) as archive:
            self._derived = derived_serials(archive, index)
            self._held = {(session.provider, session.native_id.lower()): session for session in archive.sessions()}
            self._files: defaultdict[int, list[HeldFile]] = defaultdict(list)
            for file in archive.present_files():
                self._files[file.session].append(file)
            self._markers = {marker.id for marker in archive.markers()}
        self._rules, self._memos = rules, places.discovery
        self.detected: dict[str, int] = {}
        self._found: defaultdict[tuple[str, str], list[Source]] = defaultdict(list)
        self._unreachable: dict[str, tuple[str, ...]] = {}
        self._adopted_hosts: dict[tuple[str, str], list[str]] = {}
        self.failures: list[Failure] = []
        self.warnings: list[str] = []
        self.warning_counts: dict[str, int] = {}
        self.discovered = self.unchanged = self.missing = self.excluded = 0
        # New sessions that a rule names. They get a marker in place of a job.
        self.left_out: list[Excluded] = []

    def discover(self, disk: Disk, roots: dict[str, list[str]]) -> None:
        """Lists one disk in full."""
        by_path = {
            file.path: (file, session.native_id)
            for session in self._held.values()
            for file in self._files[session.id]
            if file.host == disk.host
        }

        def known_session(info: FileInfo) -> str | None:
            file, native_id = by_path.get(info.path, (None, None))
            return native_id if file and file.stamp == info.stamp else None

        for name, provider_roots in roots.items():
            noted, warned, started = len(disk.unreachable), len(self.warnings), time.monotonic()
            search = Search(disk, provider_roots, known_session, self.warnings.append, self._memos)
            for source in PROVIDERS[name].discover(search):
                self._found[name, source.session.lower()].append(source)
            if count := len(self.warnings) - warned:
                self.warning_counts[name] = self.warning_counts.get(name, 0) + count
            if disk.host == LOCAL and any(map(os.path.exists, provider_roots)):
                self.detected[name] = round((time.monotonic() - started) * 1000)
            for path, cause in list(disk.unreachable.items())[noted:]:
                self.failures.append(Failure(name, None, "source-unreachable", f"{cause}.", path))
        self._unreachable[disk.host] = tuple(disk.unreachable)

    def adopt(self, jobs: list[Job]) -> None:
        """Takes over jobs that an earlier plan made, and whose remote bytes have been fetched since."""
        for job in jobs:
            key = job.provider, job.native_id.lower()
            self._found[key], self._adopted_hosts[key] = job.sources, job.hosts

    @property
    def covers_this_machine(self) -> bool:
        return LOCAL in self._unreachable

    def jobs(self) -> list[Job]:
        """One for each session whose sources differ from the archive, or whose facts lag behind it."""
        jobs = sorted(self._jobs(), key=lambda job: -job.bytes)
        # Ids ascend in the order of work, so that rows go to the ends of their tables.
        last_id = max((session.id for session in self._held.values()), default=0)
        for job in jobs:
            if not job.session:
                job.session = last_id = last_id + 1
                if self._rules.cover(job.provider, job.native_id):
                    self.left_out.append(Excluded(job.session, job.provider, job.native_id, None))
        self.excluded += len(self.left_out)
        left_out = {session.id for session in self.left_out}
        return [job for job in jobs if job.session not in left_out]

    def _jobs(self) -> Iterator[Job]:
        for key in self._found.keys() | self._held.keys():
            sources, held = self._found.get(key, []), self._held.get(key)
            has_log = any(source.role in LOG_ROLES for source in sources)
            self.discovered += has_log
            if held is None:
                if has_log:
                    native_id = next(source.session for source in sources if source.role in LOG_ROLES)
                    yield Job(0, key[0], native_id, sources, [], sum(source.size for source in sources))
                continue
            if held.id in self._markers:
                self.excluded += has_log
                continue
            files = {(file.host, file.path, file.name): file for file in self._files[held.id]}
            changed = [
                source.size - (file.resume_at if file and file.resume_at < source.size else 0)
                for source in sources
                if not (file := files.pop((source.host, source.path, source.name), None)) or file.stamp != source.stamp
            ]
            hosts = self._adopted_hosts.get(key) or self._hosts_listed(files.values())
            gone = [file for file in files.values() if file.host in hosts]
            self.missing += not has_log and any(file.role in LOG_ROLES for file in gone)
            if changed or gone or self._derived.get(held.id) != held.serial:
                yield Job(held.id, held.provider, held.native_id, sources, hosts, sum(changed))
            else:
                self.unchanged += has_log

    def _hosts_listed(self, unseen: Iterable[HeldFile]) -> list[str]:
        """The hosts on which a file that was not seen is truly gone."""
        doubtful = {file.host for file in unseen if file.path.startswith(self._unreachable.get(file.host, ()))}
        return [host for host in self._unreachable if host not in doubtful]
