"""Every session that the hub lists: the store's, and those known only from a remote fragment. Each is listed once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from ...schemas import paths, times
from ...schemas.agents import provider_named, required_provider
from ...schemas.config import load_config
from ...schemas.errors import NotIndexed
from ...schemas.exclusions import Rules
from ...schemas.facts import Eligibility
from ...schemas.fragments import FragmentSession, read_fragments
from ...schemas.hub import HubSession
from ...schemas.places import Places
from ...schemas.sync import Outcome, Progress
from ..sessions import Filters, plain_id, session_at, title_of
from ..store import layout
from ..store.snapshot import Snapshot, open_snapshot
from .sessions import fitting_ids, hub_session

# A stored session's id, or a session that only a fragment lists.
Listed = int | HubSession


class _Stored(NamedTuple):
    id: int
    eligibility: int
    host: str | None
    file: str | None
    duplicate_files: str


class Catalog:
    def __init__(self, places: Places, snapshot: Snapshot | None) -> None:
        """`snapshot` is None while the store holds nothing."""
        self.places, self.snapshot = places, snapshot
        self.last_sync = layout.read_last_sync(places) or Outcome(Progress())
        # 0 before the first sync.
        self.synced_at = snapshot.synced_at if snapshot else self.last_sync.finished_at
        self.warnings: list[str] = []
        self.hosts: set[str] = set()
        self.unstored: dict[tuple[str, str], HubSession] = {}
        # What fragments add to stored sessions: the files of further copies, and the hub's `extra`.
        self.copies: defaultdict[int, list[str]] = defaultdict(list)
        self._extras: dict[int, dict[str, Any]] = {}
        for fragment in read_fragments(places, self.warnings.append):
            self.hosts.add(fragment.host)
            for session in fragment.sessions:
                self._merge(session)

    def rows(self, sql: str) -> list[Any]:
        return self.snapshot.rows(sql) if self.snapshot else []

    def session(self, listed: Listed) -> HubSession:
        if isinstance(listed, HubSession):
            return listed
        assert self.snapshot
        session = hub_session(self.snapshot, session_at(self.snapshot, listed))
        session.duplicate_files += self.copies.get(listed, ())
        session.extra |= self._extras.get(listed, {})
        return session

    def fitting(self, filters: Filters, *, containing: str | None = None, remote: bool | None = None) -> list[Listed]:
        """Newest first."""
        found: list[tuple[int, Listed]] = []
        if self.snapshot:
            found += fitting_ids(self.snapshot, filters, containing=containing, remote=remote)
        elif filters.agent is not None:
            required_provider(filters.agent)
        if remote is not False:
            wanted = (containing or "").casefold()
            found += [(updated_at(s), s) for s in self.unstored.values() if _fits(s, filters, wanted)]
        return [listed for _, listed in sorted(found, key=lambda pair: -pair[0])]

    @cached_property
    def _stored(self) -> dict[tuple[str, str], _Stored]:
        rows = self.rows(
            f"""
            SELECT provider, native_id, id, eligibility, host, file, duplicate_files
            FROM sessions LEFT JOIN session_details USING (id)
            WHERE eligibility NOT IN ({Eligibility.EMPTY}, {Eligibility.UNKNOWN})
            """
        )
        return {_identity(provider, native_id): _Stored(*rest) for provider, native_id, *rest in rows}

    @cached_property
    def _exclusions(self) -> Rules:
        return Rules(load_config(self.places).exclude)

    def _merge(self, found: FragmentSession) -> None:
        """The store holds more of a session than any fragment; between fragments, the larger file is kept."""
        identity = _identity(found.agent, found.id)
        if stored := self._stored.get(identity):
            if stored.eligibility == Eligibility.ELIGIBLE:
                self._add_to_stored(stored, found)
            return
        if self._exclusions.cover(*identity, found.cwd):
            return
        session = _from_fragment(found)
        if other := self.unstored.get(identity):
            session, other = (session, other) if session.size_bytes > other.size_bytes else (other, session)
            session.duplicate_files += other.duplicate_files
            if other.file and (other.host, other.file) != (session.host, session.file):
                session.duplicate_files.append(other.file)
        self.unstored[identity] = session

    def _add_to_stored(self, stored: _Stored, found: FragmentSession) -> None:
        if stored.host == found.host:
            self._extras[stored.id] = _extra(found)
        is_other_file = found.file and (found.host, found.file) != (stored.host, stored.file)
        if is_other_file and found.file not in msgspec.json.decode(stored.duplicate_files):
            self.copies[stored.id].append(found.file or "")


@contextmanager
def open_catalog(places: Places) -> Iterator[Catalog]:
    with ExitStack() as stack:
        snapshot = None
        with suppress(NotIndexed):
            snapshot = stack.enter_context(open_snapshot(places))
        yield Catalog(places, snapshot)


def updated_at(session: HubSession) -> int:
    return times.recorded_time(session.updated_at) or 0


def _identity(agent: str, id_: str) -> tuple[str, str]:
    return required_provider(agent), plain_id(id_)


def _from_fragment(found: FragmentSession) -> HubSession:
    """A fragment says nothing of messages and calls, so the counts are those of its prompts."""
    first_prompt, at = next(iter(found.prompts), None), times.recorded_time(found.updated_at) or 0
    return HubSession(
        id=found.id,
        agent=found.agent,
        title=title_of(found.title, first_prompt, required_provider(found.agent), at),
        cwd=found.cwd,
        originator=found.originator,
        model=found.model,
        file=found.file,
        size_bytes=found.size_bytes,
        created_at=found.created_at,
        updated_at=found.updated_at,
        remote=True,
        host=found.host,
        message_count=len(found.prompts),
        user_prompt_count=len(found.prompts),
        has_tool_calls=False,
        duplicate_files=[],
        prompts=found.prompts,
        extra=_extra(found),
    )


def _extra(found: FragmentSession) -> dict[str, Any]:
    return {"sourceRoot": found.source_root, "archived": found.archived} if found.agent == "codex" else {}


def _fits(session: HubSession, filters: Filters, wanted: str) -> bool:
    texts = (session.title, session.cwd or "", session.id, session.agent, *session.prompts)
    return (
        any(wanted in text.casefold() for text in texts)
        and (filters.agent is None or provider_named(filters.agent) == provider_named(session.agent))
        and (filters.host is None or filters.host.strip().lower() == (session.host or "").lower())
        and (filters.project is None or _is_of_project(session.cwd, filters.project))
        and (filters.since is None or updated_at(session) >= filters.since)
        and (filters.until is None or (times.recorded_time(session.created_at) or 0) < filters.until)
    )


def _is_of_project(cwd: str | None, project: str) -> bool:
    if cwd is None:
        return False
    folder, wanted = paths.normalize(cwd).lower(), paths.normalize(project.strip()).lower()
    return bool(paths.relative_to(folder, wanted)) if paths.is_absolute(wanted) else wanted in folder
