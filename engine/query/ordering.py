"""This module finds one page of rows in a total order."""

from collections.abc import Iterator
from typing import Any

from ...schemas.errors import RequestInvalid
from ...schemas.facts import POSITION_BITS
from ...schemas.query import Order
from ..model.filters import Tally
from ..store.snapshot import SPANS, through_spans
from .registry import Field, Resource
from .selection import Selection

_FIRST_REACH = 6
# A range from the order's start, as conditions on spans and one on rows. Each is wider than the one before, and a
# page that fills within one needs no other span.
Reach = tuple[list[str], str]
# A row's id, and its ordinal where the table has one.
RowId = tuple[int, ...]


def sort_fields(resource: Resource, order_by: list[Order]) -> list[tuple[Field, bool]]:
    """Return each field, and whether it descends. The resource's key ends the order."""
    named = {order.field: order.direction == "desc" for order in order_by}
    if len(named) < len(order_by):
        raise RequestInvalid("`orderBy` names a field twice.")
    named |= {name: False for name in resource.key if name not in named}
    return [(resource.field(name, "O"), descending) for name, descending in named.items()]


def row_source(resource: Resource) -> str:
    """Return FROM and WHERE for the one row whose RowId is bound as :id0 and :id1."""
    if resource.table == "sessions":
        return "FROM sessions s WHERE s.id = :id0"
    ordinal = " AND b.ordinal = :id1" if resource.table == "files" else ""
    return f"FROM {resource.table} b CROSS JOIN sessions s ON s.id = b.id >> {POSITION_BITS} WHERE b.id = :id0{ordinal}"


def row_bindings(selection: Selection, row: RowId) -> dict[str, Any]:
    return selection.bindings | {f"id{n}": part for n, part in enumerate(row)}


def page_rows(
    selection: Selection, order: list[tuple[Field, bool]], counted: Tally, after: RowId | None, size: int
) -> list[RowId]:
    """Return the first `size` rows after the row `after`, whose sort values this snapshot still has."""
    snapshot, resource = selection.snapshot, selection.resource
    if not counted.rows:
        return []
    terms = [(sql, descending) for field, descending in order for sql in _sort_terms(field)]
    conditions, position = [], None
    if after:
        position = snapshot.rows(
            f"SELECT {', '.join(sql for sql, _ in terms)} {row_source(resource)}", row_bindings(selection, after)
        )[0]
        conditions.append(_beyond(selection, terms, position))
    ids = {"sessions": "s.id", "files": "b.id, b.ordinal"}.get(resource.table, "b.id")
    ordering = ", ".join(f"{sql} {'DESC' if descending else 'ASC'} NULLS LAST" for sql, descending in terms)

    def fetch(spans: list[str], *more: str) -> list[RowId]:
        rows = selection.rows(*more, *conditions, spans=spans)
        return snapshot.rows(f"SELECT {ids} {rows} ORDER BY {ordering} LIMIT {size}", selection.bindings)

    possible = selection.possible_spans()
    if resource.table == "sessions":
        return fetch(possible)
    by_time = order[0][0].name == "observedAt"
    only_undated = by_time and (counted.undated == counted.rows or bool(position and position[0] is None))
    # The term that decides between the rows that are left.
    deciding = int(only_undated)
    (sql, descending), start = terms[deciding], position and position[deciding]
    if sql == "s.key":
        reaches = _reaches_by_session(selection, descending, start)
    elif by_time and not only_undated and counted.rows - counted.undated >= size:
        reaches = _reaches_by_time(selection, descending, start, possible, counted.rows // size)
    elif order[0][0].extremes and not (position and start is None):
        reaches = _reaches_by_number(selection, order[0][0], descending, start, size)
    else:
        reaches = ()
    for spans, condition in reaches:
        if len(rows := fetch([*spans, *possible], condition)) == size:
            return rows
    if by_time and start is not None and not counted.undated:
        possible = [_unpassed(descending, start), *possible]
    return fetch(possible)


def _sort_terms(field: Field) -> list[str]:
    if field.locates is None:
        return [field.named(field.sql)]
    position = field.locates[1]
    return [f"iif({position} IS NULL, NULL, s.key)" if field.nullable else "s.key", position]


def _beyond(selection: Selection, terms: list[tuple[str, bool]], position: tuple[Any, ...]) -> str:
    condition = "0"
    for (sql, descending), value in reversed(list(zip(terms, position, strict=True))):
        if value is None:
            condition = f"({sql} IS NULL AND {condition})"
        else:
            bound, beyond = selection.bind(value), "<" if descending else ">"
            condition = f"({sql} IS NULL OR {sql} {beyond} {bound} OR {sql} = {bound} AND {condition})"
    return condition


def _unpassed(descending: bool, start: int) -> str:
    return f"p.first_at <= {start}" if descending else f"p.last_at >= {start}"


def _reaches_by_time(
    selection: Selection, descending: bool, start: int | None, possible: list[str], pages: int
) -> Iterator[Reach]:
    edge, direction, within = ("last_at", "DESC", ">=") if descending else ("first_at", "ASC", "<=")
    unpassed = [] if start is None else [_unpassed(descending, start)]
    chosen, spans = " AND ".join([f"p.{edge} IS NOT NULL", *selection.span_conditions, *unpassed]), _FIRST_REACH
    if selection.text is not None:
        # The rollups do not show where a text is, so take it to be spread evenly.
        spans += selection.snapshot.value(f"SELECT count(*) FROM {SPANS} WHERE {chosen}", selection.bindings) // pages
    nth = f"SELECT p.{edge} FROM {SPANS} WHERE {' AND '.join([chosen, *possible])} ORDER BY p.{edge} {direction}"
    for bound in _bounds(selection, nth, spans):
        yield [f"p.{edge} {within} {bound}", *unpassed], f"b.at {within} {bound}"


def _reaches_by_number(
    selection: Selection, field: Field, descending: bool, start: int | None, size: int
) -> Iterator[Reach]:
    assert field.extremes
    near, far = field.extremes[::-1] if descending else field.extremes
    direction, onward, within = ("DESC", "<=", ">=") if descending else ("ASC", ">=", "<=")

    def unpassed(extreme: str) -> str:
        return f"{extreme} IS NOT NULL" if start is None else f"{extreme} {onward} {start}"

    # As a rule, each of these rows of the rollup stands for at least one match.
    chosen = " AND ".join([*selection.span_conditions, selection.passes_at(descending), unpassed(near)])
    nth = f"SELECT {near} FROM {through_spans(str(selection.resource.rollup))} WHERE {chosen} ORDER BY 1 {direction}"
    for bound in _bounds(selection, nth, size):
        yield [selection.rollup_has(f"{near} {within} {bound} AND {unpassed(far)}")], f"{field.sql} {within} {bound}"


def _reaches_by_session(selection: Selection, descending: bool, start: str | None) -> Iterator[Reach]:
    direction, onward, within = ("DESC", "<=", ">=") if descending else ("ASC", ">=", "<=")
    unpassed = "1" if start is None else f"s.key {onward} {selection.bind(start)}"
    nth = f"SELECT key FROM sessions s WHERE {unpassed} ORDER BY key {direction}"
    for bound in _bounds(selection, nth, _FIRST_REACH):
        reach = f"{unpassed} AND s.key {within} {selection.bind(bound)}"
        yield [reach], reach


def _bounds(selection: Selection, ordered: str, count: int) -> Iterator[Any]:
    while (bound := selection.snapshot.value(f"{ordered} LIMIT 1 OFFSET {count}", selection.bindings)) is not None:
        yield bound
        count *= 5
