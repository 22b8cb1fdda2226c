"""What would be lost with the store. Sources are looked at now, since they may have changed after the last sync."""

from collections import defaultdict
from collections.abc import Iterator

from ..engine.store.archive import Archive, HeldSession, SessionBytes
from ..schemas.config import Config
from ..schemas.disk import LocalDisk
from ..schemas.errors import BackloreError
from ..schemas.places import Places
from ..schemas.sources import LOCAL, Source, Version, winners
from ..workers.providers import PROVIDERS
from ..workers.providers.base import Search
from ..workers.streams import PlainStream, ZstdStream
from .plan import local_roots


class OnlyCopies:
    def __init__(self, places: Places, config: Config, archive: Archive) -> None:
        self._places, self._config, self._archive = places, config, archive
        self._sources: dict[str, defaultdict[str, list[Source]]] = {}

    def __contains__(self, session: HeldSession) -> bool:
        """Whether any of its content is in the archive alone. Notes, such as a title, do not count."""
        versions = [version for version in self._archive.versions(session.id) if version.role != "note"]
        read = {version.name: version for version in winners(versions)}
        return any(_outlives(version, read[version.name]) for version in versions if version.superseded) or not all(
            self._is_on_a_host(version, versions) or self._is_on_this_machine(session, version)
            for version in read.values()
        )

    def _is_on_a_host(self, version: Version, versions: list[Version]) -> bool:
        """As of its last fetch. Nothing is known of a host that is no longer read."""
        return any(
            copy.host in self._config.remotes and copy.name == version.name and copy.size >= version.size
            for copy in versions
            if copy.present and not copy.superseded
        )

    def _is_on_this_machine(self, session: HeldSession, version: Version) -> bool:
        return any(
            (version.host, version.path, version.stamp) == (LOCAL, source.path, source.stamp)
            or self._still_holds(session, source, version)
            for source in self._sources_of(session)
            if source.name == version.name
        )

    def _still_holds(self, session: HeldSession, source: Source, version: Version) -> bool:
        content = _content(session.provider, source)
        try:
            if _is_revised_in_place(version):
                return sum(map(len, content)) >= version.size
            return SessionBytes(self._archive, session.id).beyond(version, content) is not None
        except (OSError, BackloreError):
            return False

    def _sources_of(self, session: HeldSession) -> list[Source]:
        name = session.provider
        if name not in self._sources:
            self._sources[name], roots = defaultdict(list), local_roots(self._places, self._config)[name]
            search = Search(LocalDisk(), roots, lambda info: None, lambda warning: None, self._places.discovery)
            for source in PROVIDERS[name].discover(search):
                self._sources[name][source.session.lower()].append(source)
        return self._sources[name][session.native_id.lower()]


def _is_revised_in_place(version: Version) -> bool:
    """Documents and database rows change in ordinary use, so only their shrinking is taken for a loss."""
    return version.form == "extract" or version.role == "document"


def _outlives(earlier: Version, current: Version) -> bool:
    """Whether a version has content that its successor lacks. Windows give way to later ones all the time."""
    return earlier.gap_at is None and earlier.size > (current.size if _is_revised_in_place(earlier) else 0)


def _content(provider: str, source: Source) -> Iterator[bytes]:
    if source.form == "extract":
        yield from PROVIDERS[provider].extract(source, LocalDisk())
    else:
        with open(source.path, "rb") as file:
            yield from ZstdStream(file) if source.form == "zstd" else PlainStream(file)
