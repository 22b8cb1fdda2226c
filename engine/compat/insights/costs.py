"""This module turns costs into a report, a table and a sheet, for `backlore cost` and for the recipe alike."""

from collections.abc import Iterable

from msgspec import structs

from ....schemas.costs import CostReport, CostRow, Tokens
from ....schemas.text import Cell, Table, price_text
from ...model.filters import listed
from ...model.sessions import Session, select_sessions, short_name
from ...store.snapshot import Snapshot
from ...usage.cost import Costs, Spending


def costs_json(snapshot: Snapshot, found: Costs) -> CostReport:
    def row(keys: dict[str, str], spent: Spending) -> CostRow:
        session = _session_in(keys)
        counts = (spent.uncached_input, spent.cache_read, spent.cache_write, spent.output)
        uncached, read, written, output = (None if count is None else str(count) for count in counts)
        return CostRow(
            session=session,
            responses=spent.responses,
            total_tokens=spent.tokens,
            usd=None if spent.dollars is None else round(float(spent.dollars), 6),
            key=",".join(keys.values()) or "total",
            keys=keys,
            title=titles.get(session or ""),
            response_count=str(spent.responses),
            tokens=Tokens(uncached, read, written, output, str(spent.tokens)),
            estimated_usd=None if spent.dollars is None else f"{spent.dollars:.6f}",
            unpriced_response_count=str(spent.unpriced_responses),
            unpriced_token_count=str(spent.unpriced_tokens),
            unpriced_models=sorted(spent.unpriced_models),
        )

    names = found.by.split(",")
    keyed = [dict(zip(names, key if len(names) > 1 else [key], strict=True)) for key in found.rows]
    titles = {one.name: one.title for one in _sessions(snapshot, filter(None, map(_session_in, keyed)))}
    return CostReport(found.by, list(map(row, keyed, found.rows.values())), str(found.row_count), row({}, found.total))


def _session_in(keys: dict[str, str]) -> str | None:
    return next((keys[name] for name in ("subagent", "session") if ":" in keys.get(name, "")), None)


def _sessions(snapshot: Snapshot, names: Iterable[str]) -> list[Session]:
    return select_sessions(snapshot, f"native_id IN ({listed(name.partition(':')[2] for name in names)})")


def cost_table(snapshot: Snapshot, rows: list[CostRow]) -> Table:
    def cells(row: CostRow) -> tuple[Cell, ...]:
        counts = (row.tokens.uncached_input, row.tokens.cache_read, row.tokens.cache_write, row.tokens.output)
        keys = [short.get(key, key) for key in row.keys.values()] or [row.key, *[""] * (len(by) - 1)]
        return *keys, row.responses, *_numbers(counts), _price(row), row.title or ""

    by = list(rows[0].keys) or ["group"]
    named = (row.keys[name] for row in rows for name in ("session", "subagent") if name in row.keys)
    sessions = _sessions(snapshot, named)
    short = {session.name: short_name(snapshot, session) for session in sessions}
    columns = (*by, "responses", "input", "cache read", "cache write", "output", "price", "title")
    note = "Prices are estimates at API list rates."
    if unpriced := sorted({model for row in rows for model in row.unpriced_models}):
        note += f' No price is known for {", ".join(unpriced)}; add [prices."{unpriced[0]}"] to config.toml.'
    table = Table(columns, list(map(cells, rows)), note)
    return table if sessions else table.without("title")


def _price(row: CostRow) -> str:
    return price_text(row.usd, is_partial=bool(row.unpriced_models))


def cost_sheet(report: CostReport) -> Table:
    """Return costs with exact numbers and no total, for a spreadsheet to sum."""

    def cells(row: CostRow) -> tuple[Cell, ...]:
        counts = (*structs.astuple(row.tokens), row.unpriced_token_count)
        return *row.keys.values(), row.responses, *_numbers(counts), row.estimated_usd, row.title

    kinds = ("uncached_input", "cache_read", "cache_write", "output", "total_tokens", "unpriced_tokens")
    table = Table((*report.by.split(","), "responses", *kinds, "usd", "title"), list(map(cells, report.rows)))
    return table if {"session", "subagent"} & set(table.columns) else table.without("title")


def _numbers(counts: Iterable[str | None]) -> list[int | None]:
    return [None if count is None else int(count) for count in counts]
