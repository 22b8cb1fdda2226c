"""This route gives tokens and their price: over time, by model, project or agent, and by session."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....schemas.paths import last_segment
from .asked import Asked, json_route

if TYPE_CHECKING:
    from ....engine.library import Spending

_GROUPINGS = ("model", "project", "agent")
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
    library, by, model = asked.library, asked.choice("by", _GROUPINGS), asked.text("model")
    days, groups, sessions = (dict[Any, "Spending"]() for _ in range(3))
    spending = library.spending(("day", by, "session", "model"), **asked.filters)
    for (day, group, session, own_model), spent in spending.items():
        if model in (None, own_model):
            for sums, key in ((days, (day, group)), (groups, group), (sessions, session)):
                sums[key] = sums[key] + spent if key in sums else spent
    total = library.total(groups.values())
    measure = asked.choice("measure", ("usd", "tokens") if total.dollars else ("tokens", "usd"))
    size = _MEASURES[measure]

    def ranked(sums: dict[str, "Spending"]) -> list[str]:
        return sorted(sums, key=lambda key: (-size(sums[key]), -sums[key].tokens, key))

    places = {group: place for place, group in enumerate(ranked(groups))}
    return {
        "by": by,
        "measure": measure,
        "total": spent_fields(total),
        "groups": [_named(by, group) | spent_fields(groups[group]) for group in places],
        "days": [{"day": day, "group": places[group], "value": size(days[day, group])} for day, group in sorted(days)],
        "sessionCount": len(sessions),
        "sessions": [
            {"session": asked.row(library.session(name))} | spent_fields(sessions[name])
            for name in ranked(sessions)[: asked.limit(10, 640)]
        ],
        "gaps": [*library.gaps(**asked.filters), *_unpriced(total)],
    }


def _named(by: str, group: str) -> dict[str, Any]:
    """Return a group's label, and the `value` to filter by."""
    if by != "project":
        return {"label": group, "value": group}
    return {"label": last_segment(group), "value": None if group == "unknown" else group}


def _unpriced(total: "Spending") -> list[str]:
    if not total.unpriced_tokens:
        return []
    models = ", ".join(sorted(total.unpriced_models))
    return [f"The cost leaves out {total.unpriced_tokens:,} tokens of {models}; `config.toml` can give a price."]


ROUTES = [json_route("/api/cost", _cost)]
