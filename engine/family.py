"""Finds the sessions that are restored together, also those that hold no conversation and are in no list."""

from typing import Any

import msgspec

from ..schemas.facts import Scope
from .projects import Projects
from .sessions import Filters, session_conditions
from .store.snapshot import Snapshot

_WITH_SUBAGENTS = f"""
    WITH RECURSIVE family(id, key) AS (
        SELECT id, key FROM sessions s WHERE {{chosen}}
        UNION SELECT s.id, s.key FROM family f CROSS JOIN sessions s ON s.parent_key = f.key
        WHERE s.scope = {Scope.SUBAGENT})
    SELECT id FROM family"""
# A Codex fork only points to the history that it shares with its base.
_BASES = """
    WITH RECURSIVE line(id, parent_key) AS (
        SELECT id, parent_key FROM sessions WHERE id = ? AND provider = 'codex'
        UNION SELECT s.id, s.parent_key FROM line CROSS JOIN sessions s ON s.key = line.parent_key
        WHERE s.provider = 'codex')
    SELECT id FROM line"""


def ids_of_family(snapshot: Snapshot, session: int) -> list[int]:
    """Returns a session's id, those of its sub-agents at any depth, and those of the threads that it is a fork of."""
    rows = snapshot.rows(_WITH_SUBAGENTS.format(chosen="id = ?"), (session,)) + snapshot.rows(_BASES, (session,))
    return [id_ for (id_,) in rows]


def ids_to_restore(snapshot: Snapshot, filters: Filters) -> set[int]:
    """Returns the ids of the sessions of an agent or a project, with their families."""
    bindings: dict[str, Any] = {}
    conditions = session_conditions(snapshot, msgspec.structs.replace(filters, project=None), bindings)
    if filters.project is not None:
        conditions.append("s.project_key IN (SELECT value FROM json_each(:keys))")
        bindings["keys"] = msgspec.json.encode(Projects(snapshot).keys(filters.project)).decode()
    ids = {id_ for (id_,) in snapshot.rows(_WITH_SUBAGENTS.format(chosen=" AND ".join(conditions)), bindings)}
    return ids | {base for id_ in ids for (base,) in snapshot.rows(_BASES, (id_,))}
