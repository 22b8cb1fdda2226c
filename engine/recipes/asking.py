"""A recipe as people ask for it: with names and ages in place of keys and a request file."""

from typing import Any

from ...schemas import times
from ...schemas.errors import UsageError
from ...schemas.recipes import RECIPE_REQUEST, RecipeResponse
from ..sessions import Filters, find_session
from ..store.snapshot import VISIBLE, Snapshot
from .base import Asked, Recipe
from .run import run_recipe


def ask_recipe(
    snapshot: Snapshot, recipe: Recipe, filters: Filters, text: str, by: str | None, limit: int, *, details: bool
) -> RecipeResponse[Any]:
    """Gaps in the history are reported in the coverage, not refused. Without times, all history is in scope."""
    for field, given, spelling in (("text", text, "no text after its name"), ("by", by, "no --by")):
        if given and field not in recipe.asks:
            raise UsageError(f"The recipe {recipe.name} takes {spelling}.", "Run `backlore recipe` for examples.")
    first, last = snapshot.value(f"SELECT min(started_at), max(ended_at) FROM sessions s WHERE {VISIBLE}")
    until = filters.until or max(snapshot.clock, last or 0, filters.since or 0) + 1
    since = min(first or 0, until - 1) if filters.since is None else filters.since
    request = {
        "format": RECIPE_REQUEST,
        "window": {"after": times.utc_text(since), "before": times.utc_text(until)},
        "filters": {},
        "limit": limit,
        "allowDegraded": True,
    }
    session_key = filters.session and find_session(snapshot, filters.session).key
    recipe.ask(Asked(text or None, by, since, until, session_key), request)
    return run_recipe(snapshot, recipe.name, request, filters, details=details)
