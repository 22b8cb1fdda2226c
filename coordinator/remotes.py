"""This module syncs SSH hosts. Each is fetched on its own thread, and an ordinary sync commits what has arrived.

So the writer's lock never waits for the network, a slow host holds up no other, and no worker loads paramiko.
"""

import posixpath
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path, PurePosixPath

import msgspec

from ..engine.compat.hub.fragments import write_fragment
from ..engine.compat.hub.index import write_index
from ..engine.store import layout
from ..engine.store.archive import Archive
from ..engine.store.database import storage_errors
from ..engine.store.health import IndexAhead
from ..remote.connection import Connection
from ..remote.disk import NamedFiles, RemoteDisk
from ..schemas import times
from ..schemas.agents import provider_named
from ..schemas.config import Config
from ..schemas.errors import ConfigError, HostFailed
from ..schemas.places import Places, private_folder
from ..schemas.remotes import HostReport, HostState, WantedText, read_host_state, write_host_state
from ..schemas.sources import Job
from ..schemas.sync import Progress
from ..workers.providers import PROVIDERS
from ..workers.providers.base import Home
from .exports import room_for_copies
from .fetch import Fetch, bytes_to_fetch, remove_copies
from .guard import workers_that_fit
from .run import Listener
from .sync import sync

_REMOTE_PROVIDERS = [name for name, provider in PROVIDERS.items() if provider.is_read_over_ssh]
# Measured: what paramiko and the bytes in flight add to the coordinator.
_SSH_MIB = 28
_PROGRESS_SECONDS = 0.1
# Between two batches. A local sync that waits for the lock asks for it every 50 ms.
_LOCK_FREE_SECONDS = 0.06


class _Host:
    """This class fetches one host. `batches` runs on the host's thread, and `finish` after the last is committed."""

    def __init__(self, places: Places, config: Config, name: str, folder: Path) -> None:
        self._places, self._config, self._name, self._folder = places, config, name, folder
        self._remote = config.remotes[name]
        self._started = time.monotonic()
        self._state = read_host_state(places, name)
        self._address: str | None = None
        self.disk: RemoteDisk | None = None
        self.jobs: list[Job] = []
        self.report = HostReport(name)
        for agent in self._remote.roots:
            if provider_named(agent) not in _REMOTE_PROVIDERS:
                problem = f"config.toml: roots of {name} name {agent!r}; hosts have {', '.join(_REMOTE_PROVIDERS)}."
                raise ConfigError(problem)

    def batches(self) -> Iterator[list[Job]]:
        held = _held_stamps(self._places, self._name)

        def read_in_windows(path: str, stamp: str) -> bool:
            return not self._remote.full and (path, stamp) not in held

        with closing(Connection(self._name)) as connection:
            self._address = connection.address
            self.disk = RemoteDisk(self._name, connection.sftp, self._folder, read_in_windows)
            fetch, roots = Fetch(self._places, self._config, self.disk, self.report), self._roots(self.disk)
            fetch.discover_cached(roots)
            # Discovery reads some shared files each time. It need not run if nothing has changed at either end.
            self.report.warnings += self._empty_roots(self.disk, roots)
            if self._fingerprint() != self._state.fingerprint:
                self.jobs = fetch.jobs(roots)
                yield from fetch.batches(self.jobs)

    def finish(self, error: HostFailed | None) -> None:
        report = self.report
        report.duration_ms = round((time.monotonic() - self._started) * 1000)
        report.bytes_fetched = self.disk.bytes_fetched if self.disk else 0
        if error:
            report.problem, report.next_step = error.problem, error.next_step
            state = HostState(self._state.synced_at, error.problem)
        else:
            report.sessions = write_fragment(self._places, self._name, self._address, report.duration_ms)
            state = HostState(times.now(), None, None if report.failures or report.warnings else self._fingerprint())
        write_host_state(self._places, self._name, state)

    def _roots(self, disk: RemoteDisk) -> dict[str, list[str]]:
        home = disk.home()
        roots = {name: PROVIDERS[name].roots(Home(home.rstrip("/"), {}, disk.names)) for name in _REMOTE_PROVIDERS}
        for agent, extra in self._remote.roots.items():
            found = [posixpath.normpath(posixpath.join(home, root.removeprefix("~/"))) for root in extra]
            roots[provider_named(agent) or agent] += found
        return {name: list(dict.fromkeys(found)) for name, found in roots.items()}

    def _empty_roots(self, disk: RemoteDisk, roots: dict[str, list[str]]) -> list[str]:
        """Warn of each folder that the config adds for this host, and in which nothing was listed."""
        own = Home(disk.home().rstrip("/"), {}, disk.names)
        return [
            f"config.toml names {root} on {self._name}, but that holds no log of {provider}. "
            "Name the agent's own folder, without patterns."
            for provider in map(provider_named, self._remote.roots)
            if provider
            for root in roots[provider]
            if root not in PROVIDERS[provider].roots(own) and not disk.has_listed_below(root)
        ]

    def _fingerprint(self) -> str:
        assert self.disk
        held = sorted(_held_stamps(self._places, self._name))
        return sha256(msgspec.json.encode([self.disk.fingerprint(), held, self._config])).hexdigest()


# A host's next batch, or how its fetch ended.
_Arrival = tuple[_Host, list[Job] | Exception | None]


def sync_remotes(places: Places, config: Config, names: list[str], listener: Listener) -> list[HostReport]:
    """Sync the named hosts. One that fails is reported, not raised, and what had arrived whole is kept."""
    with room_for_copies(places) as folder, storage_errors():
        hosts = [_Host(places, config, name, private_folder(folder / str(n))) for n, name in enumerate(names)]
        _ensure_store(places, config)
        arrivals: queue.Queue[_Arrival] = queue.Queue(maxsize=1)
        for host in hosts:
            threading.Thread(target=_deliver, args=(host, arrivals), daemon=True).start()
        running = len(hosts)
        while running:
            listener(_progress(hosts))
            with suppress(queue.Empty):
                host, arrival = arrivals.get(timeout=_PROGRESS_SECONDS)
                if isinstance(arrival, list):
                    _commit(places, config, arrival, host.report)
                    time.sleep(_LOCK_FREE_SECONDS)
                elif arrival is None or isinstance(arrival, HostFailed):
                    host.finish(arrival)
                    running -= 1
                else:
                    raise arrival
        if any(host.report.committed for host in hosts):
            write_index(places)
    return [host.report for host in hosts]


def fetch_whole(places: Places, config: Config, wanted: WantedText) -> None:
    """Fetch some files of one session in full, and raise if it cannot."""
    report = HostReport(wanted.host)
    with (
        room_for_copies(places) as folder,
        storage_errors(),
        closing(_connect(places, config, wanted.host)) as connection,
    ):
        _ensure_store(places, config)
        disk = NamedFiles(wanted.host, connection.sftp, folder, wanted.paths)
        if not disk.info(path := wanted.paths[0]):
            raise HostFailed(f"{path}: {disk.unreachable.get(path, 'No such file')}.", "Run `backlore remote sync`.")
        held = _held_stamps(places, wanted.host)
        if all((info.path, info.stamp) in held for info in filter(None, map(disk.info, wanted.paths))):
            return
        fetch = Fetch(places, config, disk, report)
        # The agent's own folder is one of those above the file.
        found = (fetch.jobs({wanted.provider: [str(root)]}) for root in PurePosixPath(path).parents)
        jobs = next(filter(None, ([job for job in jobs if job.sources] for jobs in found)), [])
        for job in jobs:
            # Its other files were not looked at, and are not gone.
            job.hosts = []
        for batch in fetch.batches(jobs):
            _commit(places, config, batch, report)
    if problems := [failure.problem for failure in report.failures] or ([] if report.committed else report.warnings):
        raise HostFailed(problems[0], "Try again.")


def _connect(places: Places, config: Config, host: str) -> Connection:
    try:
        return Connection(host)
    except HostFailed as error:
        if host in config.remotes:
            write_host_state(places, host, HostState(read_host_state(places, host).synced_at, error.problem))
        raise


def _held_stamps(places: Places, host: str) -> set[tuple[str, str]]:
    """Return the paths that are held of a host, with their stamps. A file that sessions share has several."""
    with closing(Archive(places.archive)) as archive:
        return {(file.path, file.stamp) for file in archive.present_files("host = ?", (host,))}


def _ensure_store(places: Places, config: Config) -> None:
    """Run an empty sync if the archive and the index are not of this release, since a plan needs both."""
    if not layout.is_current(places):
        _commit(places, config, [], HostReport(""))


def _deliver(host: _Host, arrivals: queue.Queue[_Arrival]) -> None:
    try:
        for batch in filter(None, host.batches()):
            arrivals.put((host, batch))
        arrivals.put((host, None))
    except IndexAhead:
        arrivals.put((host, HostFailed("The archive is older than the index.", "Run `backlore sync` first.")))
    except Exception as error:
        arrivals.put((host, error))


def _commit(places: Places, config: Config, batch: list[Job], report: HostReport) -> None:
    config = msgspec.structs.replace(config, workers=config.workers or workers_that_fit(config.memory_mib - _SSH_MIB))
    outcome = sync(places, config, discover=lambda plan: plan.adopt(batch), publish_index=False)
    remove_copies(batch)
    if outcome.interrupted:
        raise KeyboardInterrupt
    report.committed += outcome.progress.committed
    report.failures += outcome.failures
    report.warnings += outcome.warnings


def _progress(hosts: list[_Host]) -> Progress:
    total = sum(bytes_to_fetch(job) for host in hosts for job in host.jobs)
    return Progress(
        phase="indexing",
        planned=sum(len(host.jobs) for host in hosts),
        committed=sum(host.report.committed for host in hosts),
        bytes_processed=min(total, sum(host.disk.bytes_fetched for host in hosts if host.disk)),
        bytes_total=total,
    )
