"""The store at a glance: the newest sessions by project, one session's figures, and what there is to filter by."""

from typing import Any, NamedTuple

import msgspec

from ..schemas.facts import CapabilityKind, Scope, State
from .projects import Project, Projects
from .sessions import OF_SESSION, Filters, Session, select_sessions, session_conditions
from .store.snapshot import VISIBLE, Snapshot

# Over the session `s`. A sub-agent is reached through its parent, if the store has that.
_LISTED = f"""{VISIBLE} AND NOT (s.scope = {Scope.SUBAGENT}
    AND EXISTS (SELECT 1 FROM sessions up WHERE up.key = s.parent_key AND up.eligibility = s.eligibility))"""
_UPDATED = "ifnull(s.ended_at, s.modified_at)"


class Figures(NamedTuple):
    """Calls and failures leave out what was copied from an earlier session."""

    model: str | None
    branch: str | None
    revision: str
    calls: int
    failures: int
    subagents: int


def recent(snapshot: Snapshot, projects: Projects, filters: Filters) -> list[tuple[int, Project | None]]:
    """The id and the project of each session that fits, newest first."""
    bindings: dict[str, Any] = {}
    conditions = [_LISTED, *session_conditions(snapshot, msgspec.structs.replace(filters, project=None), bindings)]
    if filters.since is not None:
        conditions.append(f"{_UPDATED} >= {filters.since}")
    if filters.until is not None:
        conditions.append(f"ifnull(s.started_at, s.modified_at) < {filters.until}")
    rows = snapshot.rows(
        f"SELECT id, project_key FROM sessions s WHERE {' AND '.join(conditions)} ORDER BY {_UPDATED} DESC, key",
        bindings,
    )
    wanted = None if filters.project is None else set(projects.keys(filters.project))
    return [(id_, projects.by_key.get(key)) for id_, key in rows if wanted is None or key in wanted]


def prompt_count(snapshot: Snapshot, session: Session) -> int:
    return snapshot.value(
        f"""SELECT count(*) FROM sessions s CROSS JOIN turns t ON t.id {OF_SESSION}
            WHERE s.id = ? AND prompt IS NOT NULL AND t.scope = s.scope AND NOT t.copied""",
        (session.id,),
    )


def figures(snapshot: Snapshot, session: Session) -> Figures:
    calls = f"SELECT ifnull(sum(n), 0) FROM use_counts WHERE id {OF_SESSION} AND kind = {CapabilityKind.TOOL}"
    row = snapshot.value(
        f"""SELECT model, branch, revision, ({calls}), ({calls} AND state = {State.FAILED}),
                (SELECT count(*) FROM sessions c
                 WHERE c.parent_key = s.key AND c.scope = {Scope.SUBAGENT} AND c.eligibility = s.eligibility)
            FROM sessions s CROSS JOIN session_details d ON d.id = s.id WHERE s.id = ?""",
        (session.id,),
    )
    return Figures._make(row)


def parent_of(snapshot: Snapshot, session: Session) -> Session | None:
    return next(iter(select_sessions(snapshot, "s.key = ?", (session.parent_key,))), None)


def session_count(snapshot: Snapshot) -> int:
    return snapshot.value(f"SELECT count(*) FROM sessions s WHERE {VISIBLE}")


def providers_and_hosts(snapshot: Snapshot) -> tuple[set[str], set[str]]:
    rows = snapshot.rows(f"SELECT DISTINCT provider, host FROM sessions s WHERE {VISIBLE}")
    return {provider for provider, _ in rows}, {host for _, host in rows if host}
