"""The scope of the own recipes, in which a project has its worktrees and a session may have its sub-agents."""

from typing import Any

from msgspec.structs import replace

from ....schemas import times
from ....schemas.facts import Scope as Origin
from ....schemas.recipes import RECIPE_REQUEST, RecipeRequest, Window
from ...projects import Projects
from ...sessions import Filters, find_session
from ...store.snapshot import VISIBLE, Snapshot
from ..base import Scope

# An empty list would be no filter.
_NOTHING = [""]


def scope_of(snapshot: Snapshot, filters: Filters) -> Scope:
    """For a caller that has people's filters and no request."""
    after = min(max(filters.since or 0, 0), times.END_OF_TIME - 1)
    before = times.END_OF_TIME if filters.until is None else min(max(filters.until, after + 1), times.END_OF_TIME)
    window = Window(times.utc_text(after), times.utc_text(before))
    return Scope(snapshot, RecipeRequest(RECIPE_REQUEST, window), filters)


def widened(scope: Scope) -> Scope:
    snapshot, narrowed, filters = scope.snapshot, scope.narrowed, scope.request.filters
    changes: dict[str, Any] = {}
    if narrowed.project is not None:
        changes["project_keys"] = _among(Projects(snapshot).keys(narrowed.project), filters.project_keys)
    named = filters.session_keys
    if narrowed.session is not None:
        named = _among([find_session(snapshot, narrowed.session).key], named)
    if named:
        changes["session_keys"] = list(dict.fromkeys(key for own in named for key in with_subagents(snapshot, own)))
    request = replace(scope.request, filters=replace(filters, **changes))
    return Scope(snapshot, request, replace(narrowed, project=None, session=None))


def with_subagents(snapshot: Snapshot, key: str) -> list[str]:
    """A session's key, and those of the sub-agents below it at any depth."""
    rows = snapshot.rows(
        f"""WITH RECURSIVE family(key) AS (
                SELECT ? UNION SELECT s.key FROM family f CROSS JOIN sessions s ON s.parent_key = f.key
                WHERE s.scope = {Origin.SUBAGENT} AND {VISIBLE})
            SELECT key FROM family""",
        (key,),
    )
    return [key for (key,) in rows]


def _among(keys: list[str], allowed: list[str]) -> list[str]:
    return [key for key in keys if not allowed or key in allowed] or _NOTHING
