"""This module runs a recipe: it validates, runs, judges the coverage, and fills in details while there is room."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from .....schemas import times
from .....schemas.errors import BackloreError, RequestInvalid, TooBroad, UsageError
from .....schemas.insights import PAGE_BYTES, Provenance, as_request
from .....schemas.recipes import RECIPE_REQUEST, RecipeRequest, RecipeResponse
from ....model.filters import Filters
from ....model.sessions import find_session
from ....query.coverage import coverage
from ....store.snapshot import VISIBLE, Snapshot
from . import (
    activity_shifts,
    capability_contexts,
    failure_chains,
    file_workflow,
    session_timeline,
    solution_recall,
    token_hotspots,
)
from .base import Asked, Details, Recipe, RecipeScope
from .own import OWN

MOST_ENTRIES = 10_000
_PARTIAL = "TS_INSIGHTS_RECIPE_PARTIAL_COVERAGE"
# The seven of Threadshare Insights.
STANDARD = (
    capability_contexts.RECIPE,
    failure_chains.RECIPE,
    file_workflow.RECIPE,
    activity_shifts.RECIPE,
    token_hotspots.RECIPE,
    solution_recall.RECIPE,
    session_timeline.RECIPE,
)
RECIPES = {recipe.name: recipe for recipe in (*STANDARD, *OWN)}


def recipe_named(name: str) -> Recipe:
    """Find a recipe by its name. A bare name means version 1."""
    if recipe := RECIPES.get(name) or RECIPES.get(f"{name}@1"):
        return recipe
    raise UsageError(f"The recipe is none of {', '.join(RECIPES)}.", "Run `backlore recipe` to see what each answers.")


def run_recipe(
    snapshot: Snapshot, name: str, request_json: Any, narrowed: Filters | None = None, *, details: bool = True
) -> RecipeResponse[Any]:
    """Run a recipe.

    `narrowed` adds people's filters on sessions. Without `details`, the items' long lists stay empty.
    """
    recipe = recipe_named(name)
    request = _checked(recipe, _with_exact_windows(request_json, snapshot.clock))
    answer = recipe.run(RecipeScope(snapshot, request, narrowed or Filters(), subagents=recipe.subagents))
    response = RecipeResponse(
        format="threadshare-insights-recipe@v1",
        snapshot=snapshot.identity,
        source_freshness=snapshot.freshness,
        name=recipe.name,
        window=request.window,
        comparison_window=request.comparison_window,
        evaluated_at=times.utc_text(snapshot.clock),
        items=answer.items,
        total_item_count=str(answer.total),
        truncated=answer.total > len(answer.items),
        coverage=coverage(snapshot, answer.counted, _PARTIAL),
        provenance=Provenance("recorded", list(recipe.provenance)),
    )
    if not request.allow_degraded:
        _require_full(sum(answer.counted.incomplete.values()), response)
    room = PAGE_BYTES - len(msgspec.json.encode(response)) - len(_PARTIAL) - 2
    if room < 0:
        raise TooBroad(f"The response would be larger than {PAGE_BYTES:,} bytes.", "Lower `limit`.")
    if details and not _fill(answer.details, room, may_cut=request.allow_degraded):
        if not request.allow_degraded:
            raise TooBroad(
                f"The items have more than {MOST_ENTRIES:,} entries or {PAGE_BYTES:,} bytes.",
                "Lower `limit`, narrow the request, or set `allowDegraded` to get the first entries.",
            )
        response.coverage.degraded, response.coverage.diagnostics = True, [_PARTIAL]
    return response


def _with_exact_windows(request: Any, clock: int) -> Any:
    """Turn a window's bounds into timestamps where they are typed as people do, such as `last month` or a date."""

    def exact(window: Any) -> Any:
        if type(window) is not dict:
            return window
        typed = {key: text for key, text in window.items() if type(text) is str and not re.search(r"\dT\d", text)}
        with suppress(UsageError):
            bounds = {key: times.typed_time(text, clock) for key, text in typed.items()}
            # From "last month" to "last month" can only mean that month.
            if bounds.keys() >= {"after", "before"} and bounds["after"] == bounds["before"]:
                bounds["before"] = times.typed_time(typed["before"], clock, end=True)
            return window | {key: times.utc_text(at) for key, at in bounds.items()}
        return window

    if type(request) is not dict:
        return request
    return request | {key: exact(request[key]) for key in ("window", "comparisonWindow") if key in request}


def _checked(recipe: Recipe, request_json: Any) -> RecipeRequest:
    request = as_request(request_json, recipe.request)
    given = [*request.filters.given(), *(["comparisonWindow"] if request.comparison_window else [])]
    if foreign := [name for name in given if name not in ("providers", "projectKeys", *recipe.filters)]:
        raise RequestInvalid(f"The recipe {recipe.name} takes no `{foreign[0]}`.")
    return request


def _require_full(incomplete: int, response: RecipeResponse[Any]) -> None:
    if incomplete:
        problem = f"Of the events in scope, {incomplete:,} {'is' if incomplete == 1 else 'are'} not held in full."
        next_step = "Set `allowDegraded` to answer from what is held."
    elif response.coverage.indexed_history.pending_purge_session_count != "0":
        problem = "Excluded sessions are still being purged."
        next_step = "Run `backlore insights sync`, or set `allowDegraded`."
    else:
        return
    raise BackloreError(problem, next_step, code="TS_INSIGHTS_COVERAGE_INCOMPLETE")


def _fill(lists: Sequence[Details], room: int, *, may_cut: bool) -> bool:
    """Load the items' entries, and return whether every one found room."""
    if not may_cut and sum(details.size for details in lists) > MOST_ENTRIES:
        return False
    count = 0
    for details in lists:
        for entry in details.load:
            count, room = count + 1, room - len(msgspec.json.encode(entry)) - 1
            if count > MOST_ENTRIES or room < 0:
                return False
            details.entries.append(entry)
    return True


def ask_recipe(
    snapshot: Snapshot, recipe: Recipe, filters: Filters, text: str, by: str | None, limit: int, *, details: bool
) -> RecipeResponse[Any]:
    """Run a recipe as people ask for it.

    Gaps are reported in the coverage, not refused. Without times, all history is in scope.
    """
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
