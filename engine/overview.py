"""The store at a glance: the newest sessions by project, one session's figures, and what there is to filter by."""

from typing import Any, NamedTuple

import msgspec

from ..schemas.facts import POSITION_MASK, CapabilityKind, Scope, State
from ..schemas.text import excerpt
from .projects import Project, Projects
from .sessions import OF_SESSION, Filters, Session, select_sessions, session_conditions
from .store.snapshot import LISTED, VISIBLE, Snapshot

# Over the session `s`. A sub-agent is reached through its parent, if the store has that.
_AT_TOP = f"""{LISTED} AND NOT (s.scope = {Scope.SUBAGENT}
    AND EXISTS (SELECT 1 FROM sessions up WHERE up.key = s.parent_key AND up.eligibility = s.eligibility))"""
# The turns `t` that the session's own prompts opened.
_PROMPTED = f"""sessions s CROSS JOIN turns t ON t.id {OF_SESSION}
    WHERE s.id = :session AND t.prompt IS NOT NULL AND t.scope = s.scope AND NOT t.copied"""
_UPDATED = "ifnull(s.ended_at, s.modified_at)"
_PROMPT_CHARACTERS = 140


class Figures(NamedTuple):
    """Calls and failures leave out what was copied from an earlier session."""

    model: str | None
    branch: str | None
    revision: str
    calls: int
    failures: int
    subagents: int


class Prompt(NamedTuple):
    # From 1.
    number: int
    position: int
    text: str
    undone: bool
    # Of the calls in its turn.
    failures: int


def recent(snapshot: Snapshot, projects: Projects, filters: Filters) -> list[tuple[int, Project | None]]:
    """The id and the project of each session that fits, newest first."""
    bindings: dict[str, Any] = {}
    conditions = [_AT_TOP, *session_conditions(snapshot, msgspec.structs.replace(filters, project=None), bindings)]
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
    return snapshot.value(f"SELECT count(*) FROM {_PROMPTED}", {"session": session.id})


def prompts_around(snapshot: Snapshot, session: Session, position: int, limit: int) -> list[Prompt]:
    """Up to `limit` in a row, among them the one whose turn holds the position."""
    bindings = {"session": session.id, "position": min(max(position, 0), POSITION_MASK)}
    total, before = snapshot.value(
        f"SELECT count(*), count(*) FILTER (WHERE t.prompt < :position) FROM {_PROMPTED}", bindings
    )
    skipped = max(0, min(before - limit // 2, total - limit))
    rows = snapshot.rows(
        f"""SELECT t.prompt, (SELECT substr(problem, 1, 1000) FROM turn_texts WHERE id = t.id), t.rolled_back,
                (SELECT count(*) FROM uses u WHERE u.id BETWEEN t.id AND t.last_id AND u.state = {State.FAILED})
            FROM {_PROMPTED} ORDER BY t.id LIMIT {limit} OFFSET {skipped}""",
        {"session": session.id},
    )
    return [
        Prompt(number, start, excerpt(text or "", _PROMPT_CHARACTERS), bool(undone), failures)
        for number, (start, text, undone, failures) in enumerate(rows, skipped + 1)
    ]


def figures(snapshot: Snapshot, session: Session) -> Figures:
    calls = f"SELECT ifnull(sum(n), 0) FROM use_counts WHERE id {OF_SESSION} AND kind = {CapabilityKind.TOOL}"
    row = snapshot.value(
        f"""SELECT model, branch, revision, ({calls}), ({calls} AND state = {State.FAILED}),
                (SELECT count(*) FROM sessions c
                 WHERE c.parent_key = s.key AND c.scope = {Scope.SUBAGENT} AND c.eligibility = s.eligibility
                   AND NOT c.housekeeping)
            FROM sessions s CROSS JOIN session_details d ON d.id = s.id WHERE s.id = ?""",
        (session.id,),
    )
    return Figures._make(row)


def parent_of(snapshot: Snapshot, session: Session) -> Session | None:
    return next(iter(select_sessions(snapshot, "s.key = ?", (session.parent_key,))), None)


def session_count(snapshot: Snapshot) -> int:
    return snapshot.value(f"SELECT count(*) FROM sessions s WHERE {LISTED}")


def providers_and_hosts(snapshot: Snapshot) -> tuple[set[str], set[str]]:
    rows = snapshot.rows(f"SELECT DISTINCT provider, host FROM sessions s WHERE {VISIBLE}")
    return {provider for provider, _ in rows}, {host for _, host in rows if host}
