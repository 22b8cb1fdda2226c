"""This module writes the hub's index: its figures, and its sessions by project.

It holds only a few numbers of each session at once.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ....schemas import paths, times
from ....schemas.agents import AGENTS, INBOX, Agent
from ....schemas.facts import Eligibility, SourceState
from ....schemas.hub import HUB_INDEX_VERSION, AgentCounts, HubSource, HubStats, Overview
from ....schemas.json_text import encoded, object_with_list
from ....schemas.patterns import regex
from ....schemas.places import Places, replacing
from ....schemas.sync import Failure
from ...store.snapshot import LISTED
from .catalog import BAD_LINES, PROMPT_COUNT, Catalog, Listed, open_catalog, updated_at

_FRESH_MS = 10 * 60_000
_NO_PROJECT_KEY, _NO_PROJECT_LABEL = "__unknown__", "未知项目"
_NEVER_SYNCED = "Nothing has been synced yet; run `backlore sync`."
_VERSION = regex(rb'"version"\s*:\s*"?([\w.]{1,20})')
_HEAD_BYTES = 64 << 10
_rebuilding = threading.Lock()


class _Row(NamedTuple):
    listed: Listed
    updated_at: int
    provider: str
    cwd: str | None
    host: str | None
    size: int
    prompts: int
    duplicates: int
    bad_lines: int
    windowed: bool


class Index:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._sync, self._synced_at = catalog, catalog.last_sync, catalog.synced_at
        self._rows = sorted(self._read_rows(), key=lambda row: -row.updated_at)

    @property
    def is_stale(self) -> bool:
        return times.now() - self._synced_at > _FRESH_MS

    @cached_property
    def overview(self) -> Overview:
        failures = [f"Skipped {failure.text}" for failure in self._failures]
        warnings = sorted([*self._sync.warnings, *failures, *self._catalog.warnings])
        return Overview(
            version=HUB_INDEX_VERSION,
            generated_at=times.local_text(self._synced_at or times.now()),
            sources=[self._source(agent) for agent in sorted(AGENTS.values(), key=lambda agent: agent.order)],
            hosts=sorted(self._catalog.hosts | {row.host for row in self._rows if row.host}),
            stats=self._stats(),
            warnings=warnings if self._synced_at else [*warnings, _NEVER_SYNCED],
        )

    def json(self, **more: Any) -> Iterator[bytes]:
        """Yield the whole index, with these fields added."""
        return object_with_list(msgspec.to_builtins(self.overview) | more, "groups", map(self._group, self._projects))

    def _read_rows(self) -> Iterator[_Row]:
        stored = self._catalog.rows(
            f"""
            SELECT s.id, ifnull(ended_at, modified_at), provider, cwd, host, size, {PROMPT_COUNT},
                json_array_length(duplicate_files), {BAD_LINES}, source_state = {SourceState.WINDOWED}
            FROM sessions s CROSS JOIN session_details d ON d.id = s.id WHERE {LISTED} ORDER BY key
            """
        )
        yield from map(_Row._make, stored)
        for (provider, _), s in self._catalog.unstored.items():
            counts = s.size_bytes, s.user_prompt_count, len(s.duplicate_files)
            yield _Row(s, updated_at(s), provider, s.cwd, s.host, *counts, bad_lines=0, windowed=True)

    @cached_property
    def _projects(self) -> list[list[_Row]]:
        by_cwd = {cwd: cwd and paths.normalize(cwd).lower() for cwd in {row.cwd for row in self._rows}}
        projects: defaultdict[str | None, list[_Row]] = defaultdict(list)
        for row in self._rows:
            projects[by_cwd[row.cwd] or None].append(row)
        return list(projects.values())

    def _group(self, rows: list[_Row]) -> Iterator[bytes]:
        cwd = rows[0].cwd
        fields = {
            "key": cwd.lower().rstrip("/\\") or "/" if cwd else _NO_PROJECT_KEY,
            "label": paths.last_segment(cwd) if cwd else _NO_PROJECT_LABEL,
            "cwd": cwd or None,
            "agents": dict(Counter(AGENTS[row.provider].hub_id for row in rows)),
            "updatedAt": times.local_text(rows[0].updated_at),
            "count": len(rows),
        }
        return object_with_list(fields, "sessions", encoded(self._catalog.session(row.listed) for row in rows))

    def _source(self, agent: Agent) -> HubSource:
        rows = self._rows_of(agent)
        failures = [failure for failure in self._failures if failure.provider == agent.provider]
        unlisted = [failure for failure in failures if failure.code == "source-unreachable"]
        return HubSource(
            id=agent.hub_id,
            label=agent.label,
            order=agent.order,
            detected=bool(rows or failures) or self._has_folder(agent),
            sessions=len(rows),
            files=self._count_files(rows),
            bytes=sum(row.size for row in rows),
            ms=self._sync.detected.get(agent.provider, 0),
            error=unlisted[0].text if unlisted and not rows else None,
            warnings=len(failures),
        )

    def _has_folder(self, agent: Agent) -> bool:
        if agent.provider == INBOX:
            # A sync looks for it in the hub's folder, which is there in any case.
            return any(path.exists() for path in inbox_paths(self._catalog.places))
        return agent.provider in self._sync.detected

    def _stats(self) -> HubStats:
        rows, remote = self._rows, [row for row in self._rows if row.host]
        return HubStats(
            files=self._count_files(rows),
            sessions=len(rows),
            duplicates=sum(row.duplicates for row in rows) + sum(map(len, self._catalog.copies.values())),
            unreadable=len(self._failures),
            bad_lines=sum(row.bad_lines for row in rows),
            bad_lines_scope="head" if rows and all(row.windowed for row in rows) else "full",
            window_truncations=sum(row.windowed for row in rows if isinstance(row.listed, int)),
            total_bytes=sum(row.size for row in rows),
            groups=len(self._projects),
            remote_sessions=len(remote),
            remote_files=self._count_files(remote),
            remote_bytes=sum(row.size for row in remote),
            remote_shadows_local=self._count_local_and_remote(),
            with_prompts=sum(row.prompts > 0 for row in rows),
            prompt_total=sum(row.prompts for row in rows),
            scan_ms=self._sync.duration_ms,
            by_agent={agent.hub_id: _agent_counts(self._rows_of(agent)) for agent in AGENTS.values()},
        )

    def _rows_of(self, agent: Agent) -> list[_Row]:
        return [row for row in self._rows if row.provider == agent.provider]

    @cached_property
    def _failures(self) -> list[Failure]:
        """Return the last sync's failures, and the logs that hold bad lines and no conversation."""
        unknown = self._catalog.rows(
            f"""
            SELECT provider, native_id, file FROM sessions CROSS JOIN session_details d USING (id)
            WHERE eligibility IN ({Eligibility.EMPTY}, {Eligibility.UNKNOWN})
                AND source_state != {SourceState.MISSING} AND {BAD_LINES} > 0
            """
        )
        problem = "It holds no readable conversation."
        unreadable = [Failure(provider, session, "unreadable", problem, file) for provider, session, file in unknown]
        return self._sync.failures + unreadable

    def _logs(self, columns: str, grouping: str) -> Iterable[Any]:
        if not self._catalog.snapshot:
            return []
        return self._catalog.snapshot.archive.rows(
            f"SELECT {columns} FROM sources WHERE role IN ('log', 'document') AND NOT superseded GROUP BY {grouping}"
        )

    @cached_property
    def _files(self) -> dict[int, list[int]]:
        """Return a hash for each log of each session, copies apart.

        A session may have several logs, and a log several sessions.
        """
        files: dict[int, list[int]] = {}
        for session, host, path in self._logs("session, host, path", "session, name"):
            files.setdefault(session, []).append(hash((host, path)))
        return files

    def _count_files(self, rows: list[_Row]) -> int:
        stored = [row.listed for row in rows if isinstance(row.listed, int)]
        return len({file for id_ in stored for file in self._files.get(id_, ())}) + len(rows) - len(stored)

    def _count_local_and_remote(self) -> int:
        both = {id_ for (id_,) in self._logs("session", "session HAVING min(host) = '' AND max(host) != ''")}
        return sum(
            row.listed in both or (row.host is None and row.listed in self._catalog.copies)
            for row in self._rows
            if isinstance(row.listed, int)
        )


def inbox_paths(places: Places) -> tuple[Path, Path]:
    """Return the inbox's folder, and the file that names further sources."""
    return places.hub / "inbox", places.hub / "sources.json"


def _agent_counts(rows: list[_Row]) -> AgentCounts:
    return AgentCounts(len(rows), sum(bool(row.host) for row in rows), sum(row.prompts > 0 for row in rows))


def index_path(places: Places) -> Path:
    return places.hub / "index.json"


def write_index(places: Places) -> None:
    with open_catalog(places) as catalog, replacing(index_path(places), durable=False) as file:
        file.writelines(Index(catalog).json())
        file.write(b"\n")


def version_notice(places: Places) -> str | None:
    """Return what to say of an index.json of another version, or None if there is no such file."""
    try:
        with index_path(places).open("rb") as file:
            stated = _VERSION.search(file.read(_HEAD_BYTES))
    except FileNotFoundError:
        return None
    version = stated[1].decode() if stated else "unknown"
    if version == str(HUB_INDEX_VERSION):
        return None
    return f"disk index version {version} != {HUB_INDEX_VERSION}; rebuilding instead of serving it"


def rebuild_other_version(places: Places) -> str | None:
    """Replace an index.json of any other version, and returns the notice."""
    with _rebuilding:
        if notice := version_notice(places):
            write_index(places)
    return notice
