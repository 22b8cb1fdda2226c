"""`token-hotspots@1` sums tokens.

A total is known only if every event states its number: a missing one is never taken for zero.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .....schemas.facts import Kind
from .....schemas.recipes import MetricCoverage, PerTokenNumber, TokenHotspot
from .....schemas.text import Table
from ....store import events, keys
from ....store.rollups import TOKEN_NUMBERS
from .base import Answer, Recipe, RecipeScope, derived
from .tables import Names, number

_NUMBERS = TOKEN_NUMBERS[:6]


class TokenSums(NamedTuple):
    events: int = 0
    # In the order of PerTokenNumber: what was stated, and by how many events.
    sums: tuple[int, ...] = (0,) * 6
    stated: tuple[int, ...] = (0,) * 6

    @property
    def totals(self) -> PerTokenNumber[str | None]:
        pairs = zip(self.sums, self.stated, strict=True)
        return PerTokenNumber(*(str(total) if stated == self.events else None for total, stated in pairs))

    @property
    def coverage(self) -> PerTokenNumber[MetricCoverage]:
        return PerTokenNumber(*(MetricCoverage(str(stated), str(self.events)) for stated in self.stated))


def sums_by(scope: RecipeScope, groups: list[str], least: str = "NULL") -> Iterator[tuple[list[Any], Any, TokenSums]]:
    """Yield each group's values, its least value of `least`, and its sums. All are SQL over `b` and its session."""
    keys = [f"k{n}" for n in range(len(groups))]

    def columns(rolled: bool) -> str:
        return ", ".join([*groups, least, "b.n" if rolled else "1", *(f"b.{number}" for number in _NUMBERS)])

    sums = [f"ifnull(sum({number}), 0)" for number in _NUMBERS]
    stated = [f"sum(n * ({number} IS NOT NULL))" for number in _NUMBERS]
    rows = scope.snapshot.rows(
        f"""WITH counted ({", ".join([*keys, "least", "n", *_NUMBERS])})
            AS ({scope.weighted("tokens", "token_counts", columns)})
            SELECT {", ".join([*keys, "min(least)", "sum(n)", *sums, *stated])}
            FROM counted GROUP BY {", ".join(keys)}"""
    )
    for row in rows:
        *group, least_value, events = row[:-12]
        yield group, least_value, TokenSums(events, row[-12:-6], row[-6:])


def _run(scope: RecipeScope) -> Answer:
    snapshot = scope.snapshot
    first_event = keys.row_key_sql("event", "b.id")
    groups = sorted(sums_by(scope, ["s.provider", "b.model", "s.project_key"], least=first_event), key=_rank)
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
    """Order a group by its total or, without one, by the input, cache and output numbers that were recorded."""
    names, _, tokens = group
    total = sum(tokens.sums[:4]) if tokens.totals.total is None else tokens.sums[5]
    return -total, [name or "" for name in names]


def _table(names: Names, items: list[TokenHotspot]) -> Table:
    rows = []
    for item in items:
        tokens = item.recorded_token_totals
        numbers = (tokens.input, tokens.cached_input, tokens.cache_write_input, tokens.output, tokens.total)
        counts = map(number, (item.metric_coverage.total.total_event_count, *numbers))
        rows.append((names.agent(item.provider), item.model, names.project(item.project_key), *counts))
    return Table(
        ("agent", "model", "project", "responses", "input", "cache read", "cache write", "output", "total"),
        rows,
        "A dash: not every response states that number. The input of Codex and some others includes cache reads.",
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
