"""This module finds what would be lost with the store. It looks at the sources now, as they may have changed."""

from collections.abc import Generator
from contextlib import closing
from functools import cached_property
from pathlib import Path

import apsw

from ..engine.store import layout
from ..engine.store.archive import Archive, HeldSession, SessionBytes
from ..engine.store.health import IndexAhead
from ..schemas.config import Config
from ..schemas.disk import LocalDisk
from ..schemas.errors import BackloreError
from ..schemas.exclusions import Rules
from ..schemas.places import Places
from ..schemas.sources import LOCAL, Source, Version, by_name
from ..workers.providers import PROVIDERS
from ..workers.streams import stream_of
from .plan import Plan
from .roots import local_roots


class OnlyCopies:
    """This container holds the sessions of which the archive is the only copy, in whole or in part."""

    def __init__(self, places: Places, config: Config, archive: Archive) -> None:
        self._places, self._config, self._archive = places, config, archive

    def close(self) -> None:
        if "_discovered" in self.__dict__:
            self._discovered.close()

    def __contains__(self, session: HeldSession) -> bool:
        """Tell whether any of a session's content is in the archive alone. Notes, such as a title, do not count."""
        held, sources = SessionBytes(self._archive, session.id), self._discovered.sources_of(session)
        for versions in by_name(self._archive.trusted_versions(session.id)):
            same_name = [source for source in sources if source.name == versions[0].name]
            for version in versions:
                if version.role == "note" or not version.size or _is_outdated_revision(version, versions[0]):
                    continue
                on_this_machine = (_still_holds(held, session.provider, source, version) for source in same_name)
                if not (self._is_on_a_host(held, version, versions) or any(on_this_machine)):
                    return True
        return False

    def _is_on_a_host(self, held: SessionBytes, version: Version, versions: list[Version]) -> bool:
        """Tell whether a host had the version at its last fetch. A host that is no longer read does not count."""
        return any(
            held.is_start_of(version, copy) or (version.gap_at is not None and version.place == copy.place)
            for copy in versions
            if copy.is_live and copy.host in self._config.remotes
        )

    @cached_property
    def _discovered(self) -> Plan:
        """Discover what this machine has now. The index only helps to tell which session a file belongs to."""
        index = layout.current_index(self._places)
        try:
            return self._discover(index if index and layout.index_version(index) == layout.INDEX_VERSION else None)
        except (apsw.Error, IndexAhead):
            return self._discover(None)

    def _discover(self, index: Path | None) -> Plan:
        plan = Plan(self._places, index, Rules(self._config.exclude))
        plan.discover(LocalDisk(), local_roots(self._places, self._config))
        return plan


def _is_revised_in_place(version: Version) -> bool:
    """Tell whether a file changes in ordinary use, as documents, database rows and lists of to-dos do."""
    return version.form == "extract" or version.role in ("document", "extra")


def _is_outdated_revision(version: Version, followed: Version) -> bool:
    """Tell whether a version only gave way to a later state. That a log's content shrank is taken for a loss."""
    has_shrunk = version.size > followed.size and version.role != "extra"
    return version.superseded and version is not followed and _is_revised_in_place(version) and not has_shrunk


def _still_holds(held: SessionBytes, provider: str, source: Source, version: Version) -> bool:
    if not version.superseded and (version.host, version.path, version.stamp) == (LOCAL, source.path, source.stamp):
        return True
    try:
        with closing(_content(provider, source, version)) as content:
            if _is_revised_in_place(version) and not version.superseded:
                return version.role == "extra" or sum(map(len, content)) >= version.size
            return held.beyond(version, content) is not None
    except (OSError, BackloreError):
        return False


def _content(provider: str, source: Source, version: Version) -> Generator[bytes]:
    if source.form == "extract":
        yield from PROVIDERS[provider].extract(source, LocalDisk())
    else:
        with open(source.path, "rb") as file:
            yield from stream_of(file, "raw" if version.form == "raw" else source.form)
