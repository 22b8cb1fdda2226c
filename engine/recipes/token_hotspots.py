"""`token-hotspots@1`: recorded tokens by provider, model and project."""

from typing import Any

from ...schemas.facts import Kind
from ...schemas.recipe_items import TokenHotspot
from ..store import events, keys
from .base import Answer, Recipe, Scope, derived
from .tables import Names, Table, number
from .tokens import TokenSums, sums_by


def _run(scope: Scope) -> Answer:
    snapshot = scope.snapshot
    groups = sorted(
        sums_by(scope, ["s.provider", "b.model", "s.project_key"], least=keys.row_key_sql("event", "b.id")), key=_rank
    )
    items = []
    for (provider, model, project_key), event_key, tokens in groups[: scope.request.limit]:
        event = events.event_at(snapshot, snapshot.locate("event", event_key) or 0)
        items.append(
            TokenHotspot(
                provider=provider,
                model=model,
                project_key=project_key,
                # No provider records tokens per call, and sharing a turn is no attribution.
                capability=None,
                capability_attribution="unavailable",
                recorded_token_totals=tokens.totals,
                metric_coverage=tokens.coverage,
                evidence=event and event.target(),
            )
        )
    return Answer(items, len(groups), scope.tally([Kind.TOKEN_USAGE]))


def _rank(group: tuple[list[Any], str, TokenSums]) -> tuple[int, list[str]]:
    """Without a total, by the input, cache and output numbers that were recorded."""
    names, _, tokens = group
    total = sum(tokens.sums[:4]) if tokens.totals.total is None else tokens.sums[5]
    return -total, [name or "" for name in names]


def _table(names: Names, items: list[TokenHotspot]) -> Table:
    rows = []
    for item in items:
        tokens = item.recorded_token_totals
        numbers = (tokens.input, tokens.cached_input, tokens.cache_write_input, tokens.output, tokens.total)
        responses = item.metric_coverage.total.total_event_count
        rows.append(
            (
                names.agent(item.provider),
                item.model,
                names.project(item.project_key),
                *map(number, (responses, *numbers)),
            )
        )
    return Table(
        ("agent", "model", "project", "responses", "input", "cache read", "cache write", "output", "total"),
        rows,
        "A dash: not every response states that number. The input of Codex and Gemini includes cache reads.",
    )


RECIPE = Recipe(
    name="token-hotspots@1",
    question="Which agents, models and projects took the most tokens?",
    item=TokenHotspot,
    run=_run,
    table=_table,
    filters=("sessionKeys",),
    provenance=(derived("capabilityAttribution", "provider-token-scope@1"),),
)
