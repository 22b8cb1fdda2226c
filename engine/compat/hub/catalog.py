"""The catalog lists each of the hub's sessions once: the store's, and those known only from a remote fragment."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from ....schemas import paths, times
from ....schemas.agents import AGENTS, provider_named, required_provider
from ....schemas.config import load_config
from ....schemas.errors import NotIndexed
from ....schemas.exclusions import Rules
from ....schemas.facts import Eligibility, Scope
from ....schemas.hub import HubSession, ListedSession
from ....schemas.places import Places
from ....schemas.remotes import FragmentSession, read_fragments
from ....schemas.sync import Outcome, Progress
from ....schemas.text import Moment, excerpt
from ...library import Library
from ...model.filters import FilterArguments, Filters, Subset, listed
from ...model.projects import projects_of
from ...model.sessions import OF_SESSION, Session, plain_id, session_at, title_of
from ...model.transcript import CONVERSATION
from ...store import layout
from ...store.events import TOOL_KINDS
from ...store.snapshot import TITLE, Snapshot

# A stored session's id, or a session that only a fragment lists.
Listed = int | HubSession
_PROMPTS, _PROMPT_CHARACTERS = 20, 200
_IS_HUMAN_PROMPT = f"t.id {OF_SESSION} AND prompt IS NOT NULL AND t.scope = {Scope.MAIN} AND NOT t.copied"
# Expressions over the session `s` and its details `d`.
PROMPT_COUNT = f"(SELECT count(*) FROM turns t WHERE {_IS_HUMAN_PROMPT})"
BAD_LINES = "ifnull(d.counters ->> 'invalid-json-record', 0) + ifnull(d.counters ->> 'oversized-json-record', 0)"
# Twice an excerpt's length, since white space is yet to be folded.
_FIRST_PROMPTS = f"""
    SELECT substr(problem, 1, {2 * _PROMPT_CHARACTERS}) AS text FROM turns t CROSS JOIN turn_texts x ON x.id = t.id
    WHERE {_IS_HUMAN_PROMPT} ORDER BY t.id LIMIT {_PROMPTS}"""
_DETAILS = f"""
    SELECT originator, model, file, size, duplicate_files, {PROMPT_COUNT},
        iif(provider = 'dsh', json_set(extra, '$.badLines', {BAD_LINES}), extra),
        (SELECT total(n) FROM event_counts e WHERE id {OF_SESSION} AND {CONVERSATION}),
        EXISTS (SELECT 1 FROM event_counts WHERE id {OF_SESSION} AND kind IN {TOOL_KINDS}),
        (SELECT json_group_array(text) FROM ({_FIRST_PROMPTS}))
    FROM sessions s CROSS JOIN session_details d ON d.id = s.id WHERE s.id = ?"""


class _Stored(NamedTuple):
    id: int
    eligibility: int
    host: str | None
    file: str | None
    duplicate_files: str


class Catalog:
    def __init__(self, library: Library) -> None:
        self.library, self.places, self.snapshot = library, (places := library.places), None
        with suppress(NotIndexed):
            self.snapshot = library.snapshot
        self.last_sync = layout.read_last_sync(places) or Outcome(Progress())
        # 0 before the first sync.
        self.synced_at = library.synced_at if self.snapshot else self.last_sync.finished_at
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

    def listed_session(self, listed: Listed) -> ListedSession:
        session = self.session(listed)
        started, ended = (times.recorded_time(at) or 0 for at in (session.created_at, session.updated_at))
        starred, tags = False, ()
        if isinstance(listed, int) and self.snapshot:
            stored = session_at(self.snapshot, listed)
            started, ended, starred, tags = stored.started_at, stored.ended_at, stored.starred, stored.tags
        common = common_keys(self.snapshot, f"{session.agent}:{session.id}", session.cwd, started, ended)
        return ListedSession(*msgspec.structs.astuple(session), **common, starred=starred, tags=list(tags))

    def row(self, listed: Listed) -> tuple[str, Moment, str, str]:
        """Return a session's name, time, place and title for a table."""
        if isinstance(listed, HubSession):
            session, name, at, mark = listed, f"{listed.agent}:{listed.id}", updated_at(listed), ""
            project = listed.cwd and paths.last_segment(listed.cwd)
        else:
            session = session_at(self.library.snapshot, listed)
            name, at, mark = self.library.short_name(session), session.ended_at, "↳ " if session.is_subagent else ""
            mark += f"{session.marks_text} " if session.marks_text else ""
            project = self.library.project_name(session)
        place = ":".join(filter(None, (session.host, project)))
        return name, Moment(at), place or "-", mark + session.title

    def fitting(self, arguments: FilterArguments, containing: str | None, *, remote: bool | None) -> list[Listed]:
        """Return the sessions that fit, newest first.

        `containing` is sought in title, folder, id, agent and prompts.
        """
        filters, wanted, found = Filters.parse(arguments), (containing or "").casefold(), list[tuple[int, Listed]]()
        has_lost_index = self.places.archive.exists() and not layout.current_index(self.places)
        if has_lost_index or not (self.synced_at or self.unstored):
            raise layout.no_index(self.places)
        if self.snapshot:
            conditions = [] if remote is None else [f"(host IS NOT NULL) = {int(remote)}"]
            if wanted:
                self.snapshot.db.create_scalar_function(
                    "has_wanted", lambda *text: wanted in str(text[0]).casefold(), 1
                )
                agents = listed(agent.provider for agent in AGENTS.values() if wanted in agent.hub_id)
                prompts = f"(SELECT group_concat(text, char(10)) FROM ({_FIRST_PROMPTS}))"
                texts = f"concat_ws(char(10), {TITLE}, title, prompt_title, cwd, native_id, {prompts})"
                conditions.append(f"(provider IN ({agents}) OR has_wanted({texts}))")
            found += [(at, id_) for at, id_, _ in Subset(self.snapshot, filters).newest_sessions(*conditions)]
        elif filters.agent is not None:
            required_provider(filters.agent)
        if remote is not False and self.unstored and not (filters.branch or filters.tag or filters.starred):
            found += [(updated_at(session), session) for session in self._unstored_that_fit(filters, wanted)]
        return [one for _, one in sorted(found, key=lambda pair: -pair[0])]

    def _unstored_that_fit(self, filters: Filters, wanted: str) -> Iterator[HubSession]:
        """Yield the fragments' sessions that fit. They are in no table, so the filters cannot be SQL."""
        projects, sessions = projects_of(self.snapshot), self.unstored.values()
        meant = filters.project and projects.meant_by(filters.project, {s.cwd for s in sessions if s.cwd})
        for session in sessions:
            texts = (session.title, session.cwd or "", session.id, session.agent, *session.prompts)
            if (
                any(wanted in text.casefold() for text in texts)
                and (filters.agent is None or provider_named(filters.agent) == provider_named(session.agent))
                and (filters.host is None or filters.host.strip().lower() == (session.host or "").lower())
                and (filters.project is None or (session.cwd and meant and projects.of(session.cwd) in meant))
                and (filters.since is None or updated_at(session) >= filters.since)
                and (filters.until is None or (times.recorded_time(session.created_at) or 0) < filters.until)
            ):
                yield session

    @cached_property
    def _stored(self) -> dict[tuple[str, str], _Stored]:
        rows = self.rows(f"""
            SELECT provider, native_id, id, eligibility, host, file, duplicate_files
            FROM sessions LEFT JOIN session_details USING (id)
            WHERE eligibility NOT IN ({Eligibility.EMPTY}, {Eligibility.UNKNOWN})""")
        return {_identity(provider, native_id): _Stored(*rest) for provider, native_id, *rest in rows}

    @cached_property
    def _exclusions(self) -> Rules:
        return Rules(load_config(self.places).exclude)

    def _merge(self, found: FragmentSession) -> None:
        """Add a fragment's session.

        The store's copy wins, as it holds more; between fragments, the larger file does.
        """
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
    with Library(places) as library:
        yield Catalog(library)


def common_keys(
    snapshot: Snapshot | None, name: str, cwd: str | None, started_at: int, ended_at: int
) -> dict[str, Any]:
    """Return what `list --json` and `show --json` say in Backlore's own convention, beside the hub's keys."""
    project, (started, ended) = cwd and projects_of(snapshot).of(cwd).path, map(times.utc_text, (started_at, ended_at))
    return {"session": name, "project": project, "started_at": started, "ended_at": ended}


def updated_at(session: HubSession) -> int:
    return times.recorded_time(session.updated_at) or 0


def _identity(agent: str, id_: str) -> tuple[str, str]:
    return required_provider(agent), plain_id(id_)


def _from_fragment(found: FragmentSession) -> HubSession:
    """Convert a fragment's session. It says nothing of messages and calls, so the counts are those of its prompts."""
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


def hub_session(snapshot: Snapshot, session: Session) -> HubSession:
    originator, model, file, size, duplicates, prompt_count, extra, messages, calls, prompts = snapshot.value(
        _DETAILS, (session.id,)
    )
    return HubSession(
        id=session.native_id,
        agent=AGENTS[session.provider].hub_id,
        title=session.title,
        cwd=session.cwd,
        originator=originator,
        model=model,
        file=file,
        size_bytes=size,
        created_at=times.local_text(session.started_at),
        updated_at=times.local_text(session.ended_at),
        remote=session.host is not None,
        host=session.host,
        message_count=round(messages),
        user_prompt_count=prompt_count,
        has_tool_calls=bool(calls),
        duplicate_files=msgspec.json.decode(duplicates),
        prompts=[excerpt(text, _PROMPT_CHARACTERS - 1) for text in msgspec.json.decode(prompts)],
        extra=msgspec.json.decode(extra),
    )
