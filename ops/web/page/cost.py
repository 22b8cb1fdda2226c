"""These routes give tokens and their price: over time, by a grouping and by session; and as CSV."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.compat.insights.requests import Insights
from ....engine.library import Library, Project
from ..replies import reading, spooled_reply
from .asked import WITHOUT_PROJECT, Asked, json_route

if TYPE_CHECKING:
    from ....engine.library import Spending

_GROUPINGS = ("model", "project", "agent", "branch", "pr", "skill", "subagent", "host")
# No filter can keep one group of these, so the route does.
_NARROWED_HERE = ("model", "pr", "skill", "subagent")
_MOST_ROWS = 100_000
_LABELS = {
    ("project", "unknown"): "No project",
    ("branch", "none"): "No branch",
    ("pr", "none"): "No pull request",
    ("skill", "none"): "No skill",
    ("subagent", "main"): "Main sessions",
    ("subagent", "inline"): "Sub-agents in their parent's log",
    ("subagent", "housekeeping"): "The client's own errands",
    ("host", "local"): "This machine",
}
_MEASURES: dict[str, Callable[["Spending"], float]] = {
    "usd": lambda spent: float(spent.dollars or 0),
    "tokens": lambda spent: spent.tokens,
}


def spent_fields(spent: "Spending") -> dict[str, Any]:
    return {
        "responses": spent.responses,
        "input": spent.uncached_input,
        "cacheRead": spent.cache_read,
        "cacheWrite": spent.cache_write,
        "output": spent.output,
        "tokens": spent.tokens,
        "usd": None if spent.dollars is None else float(spent.dollars),
        "unpricedTokens": spent.unpriced_tokens,
    }


def _cost(asked: Asked) -> object:
    """Give the dearest `rows` groups and `limit` sessions. A branch is one project's, since all have a `main`."""
    library, by = asked.library, asked.choice("by", _GROUPINGS)
    days, groups, sessions = (dict[Any, "Spending"]() for _ in range(3))
    grouping = ("project", by) if by == "branch" else (by,)
    spending = library.spending(("day", "session", "subagent", *grouping), within=_within(asked), **asked.filters)
    for key, spent in spending.items():
        for sums, part in ((days, (key[0], key[3:])), (groups, key[3:]), (sessions, key[1])):
            sums[part] = sums[part] + spent if part in sums else spent
    total = library.total(groups.values())
    measure = asked.choice("measure", ("usd", "tokens") if total.dollars else ("tokens", "usd"))
    size = _MEASURES[measure]

    def ranked(sums: dict[Any, "Spending"]) -> list[Any]:
        return sorted(sums, key=lambda key: (-size(sums[key]), -sums[key].tokens, key))

    places = {group: place for place, group in enumerate(ranked(groups))}
    shown = list(places)[: max(asked.number("rows", _MOST_ROWS), 1)]
    return {
        "by": by,
        "measure": measure,
        "total": spent_fields(total),
        "groupCount": len(groups),
        "groups": [_named(library, by, group) | spent_fields(groups[group]) for group in shown],
        "days": [{"day": day, "group": places[group], "value": size(days[day, group])} for day, group in sorted(days)],
        "sessionCount": len(sessions),
        # No other list shows these, such as a warm-up whose parent's log is gone.
        "errandCount": len(sessions.keys() - {key[1] for key in spending if key[2] != "housekeeping"}),
        "sessions": [
            {"session": asked.row(library.session(name))} | spent_fields(sessions[name])
            for name in ranked(sessions)[: asked.limit(10, _MOST_ROWS)]
        ],
        "gaps": [*library.gaps(**asked.filters), *_unpriced(total)],
    }


def _within(asked: Asked) -> dict[str, str]:
    within = {name: group for name in _NARROWED_HERE if (group := asked.text(name))}
    return within | ({"branch": "none"} if asked.text("branchless") else {})


def _named(library: Library, by: str, key: tuple[str, ...]) -> dict[str, Any]:
    """Return a group's label, and the parameters that narrow the view to exactly that group."""
    group = key[-1]
    named = {"label": _LABELS.get((by, group), group), "value": group, "narrow": {by: group}}
    if by in ("project", "branch"):
        known = key[0] != "unknown"
        name = library.project_name(Project(key[0], None)) if known else _LABELS["project", "unknown"]
        project = {"project": key[0], "only": "1"} if known else {"project": WITHOUT_PROJECT}
        if by == "project":
            return {"label": name, "value": group if known else None, "narrow": project}
        branch = {"branchless": "1"} if group == "none" else {"branch": group}
        return named | {"projectName": name, "narrow": project | branch}
    if by == "subagent" and (by, group) not in _LABELS:
        return named | {"label": library.session(group).title, "session": group}
    return named


async def _sheet(request: Request) -> Response:
    """Give what `backlore cost --csv` prints."""

    def write(library: Library) -> Response:
        asked = Asked(request, library)
        found = library.cost(asked.text("by") or "day", within=_within(asked), **asked.filters)
        reply = spooled_reply([Insights(library).costs_csv(found).encode()])
        reply.headers["content-type"] = "text/csv; charset=utf-8"
        reply.headers["content-disposition"] = f'attachment; filename="cost-by-{found.by.replace(",", "-")}.csv"'
        return reply

    return await reading(request, write)


def _unpriced(total: "Spending") -> list[str]:
    if not total.unpriced_tokens:
        return []
    models = ", ".join(sorted(total.unpriced_models))
    return [f"The cost leaves out {total.unpriced_tokens:,} tokens of {models}; `config.toml` can give a price."]


ROUTES = [json_route("/api/cost", _cost), Route("/api/cost.csv", _sheet)]
