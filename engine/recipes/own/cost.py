"""`cost@1`: tokens and their estimated price, by period, project, model, agent or session."""

from typing import Any, cast, get_args

import msgspec

from ....schemas.errors import UsageError
from ....schemas.insights import ProvenanceField
from ....schemas.recall import CostGrouping, CostReport, CostRequest, CostRow, Tokens
from ...query.coverage import Tally
from ...sessions import Session, select_sessions, short_names
from ...store.snapshot import Snapshot
from ..base import Answer, Asked, Recipe, Scope
from ..tables import Cell, Names, Table, number
from .scopes import widened
from .spending import PERIODS, Spending, spending


def cost_report(scope: Scope, by: str, limit: int | None = None) -> CostReport:
    """Periods come newest first, all else dearest first. The total is of all rows, whatever the limit."""
    return _costs(scope, grouping_named(by), limit)[0]


def _run(scope: Scope) -> Answer:
    report, total = _costs(scope, scope.request.filters.by or "day", scope.request.limit)
    return Answer(report.rows, int(report.row_count), Tally(total.responses, total.undated, total.null_numbers, {}))


def _costs(scope: Scope, grouping: CostGrouping, limit: int | None) -> tuple[CostReport, Spending]:
    groups = {key: spent for (key,), spent in spending(widened(scope), [grouping]).items()}
    total = Spending()
    for spent in groups.values():
        total.add(spent)
    if grouping in PERIODS:
        keys = sorted(groups, reverse=True)[:limit]
    else:
        keys = sorted(groups, key=lambda key: (-(groups[key].dollars or 0), -groups[key].tokens, key))[:limit]
    titles = {one.name: one.title for one in _sessions(scope.snapshot, keys if grouping == "session" else [])}
    rows = [cost_row(key, groups[key], titles.get(key)) for key in keys]
    return CostReport(grouping, rows, str(len(groups)), cost_row("total", total)), total


def grouping_named(by: str) -> CostGrouping:
    if (name := by.strip().lower()) not in get_args(CostGrouping):
        raise UsageError(f"Cost is grouped by {', '.join(get_args(CostGrouping))}, not by {by!r}.")
    return cast(CostGrouping, name)


def cost_row(key: str, spent: Spending, title: str | None = None) -> CostRow:
    kinds = (spent.uncached_input, spent.cache_read, spent.cache_write, spent.output)
    uncached, read, written, output = (None if count is None else str(count) for count in kinds)
    return CostRow(
        key=key,
        title=title,
        response_count=str(spent.responses),
        tokens=Tokens(uncached, read, written, output, str(spent.tokens)),
        estimated_usd=None if spent.dollars is None else f"{spent.dollars:.6f}",
        unpriced_response_count=str(spent.unpriced_responses),
        unpriced_token_count=str(spent.unpriced_tokens),
        unpriced_models=sorted(spent.unpriced_models),
    )


def cost_table(names: Names, rows: list[CostRow], by: str = "group") -> Table:
    def cells(row: CostRow) -> tuple[Cell, ...]:
        tokens = row.tokens
        counts = (row.response_count, tokens.uncached_input, tokens.cache_read, tokens.cache_write, tokens.output)
        return keys.get(row.key, row.key), *map(number, counts), _price(row), *([row.title or ""] if titled else [])

    titled = _sessions(names.snapshot, [row.key for row in rows if row.title])
    short = short_names(names.snapshot, titled)
    keys = {session.name: short[session.id] for session in titled}
    columns = (by, "responses", "input", "cache read", "cache write", "output", "price", *["title"] * bool(titled))
    note = "Prices are estimates at API list rates."
    if unpriced := sorted({model for row in rows for model in row.unpriced_models}):
        note += f' No price is known for {", ".join(unpriced)}; add [prices."{unpriced[0]}"] to config.toml.'
    return Table(columns, [cells(row) for row in rows], note)


def _sessions(snapshot: Snapshot, names: list[str]) -> list[Session]:
    ids = msgspec.json.encode([name.partition(":")[2] for name in names]).decode()
    return select_sessions(snapshot, "native_id IN (SELECT value FROM json_each(?))", (ids,)) if names else []


def _price(row: CostRow) -> str:
    if row.estimated_usd is None:
        return "unpriced"
    dollars = float(row.estimated_usd)
    return ("<$0.01" if 0 < dollars < 0.005 else f"${dollars:,.2f}") + " + unpriced" * bool(row.unpriced_models)


def _ask(asked: Asked, request: dict[str, Any]) -> None:
    request.setdefault("filters", {})["by"] = grouping_named(asked.by or "day")


COST = Recipe(
    name="cost@1",
    question="How many tokens were used, and what would they cost?",
    item=CostRow,
    run=_run,
    table=cost_table,
    filters=("sessionKeys", "by"),
    request=CostRequest,
    provenance=(ProvenanceField("items.*.estimatedUsd", "estimated", "list-price@1"),),
    asks=("by",),
    ask=_ask,
    example="--by model",
)
