"""Finds one page of rows in a total order."""

from collections.abc import Iterator
from typing import Any

from ...schemas.errors import RequestInvalid
from ...schemas.facts import POSITION_BITS
from ...schemas.query import Order
from .coverage import Tally
from .fields import Field, Resource
from .selection import Selection

_FIRST_SPANS = 6
# A row's id, and its ordinal where the table has one.
RowId = tuple[int, ...]


def sort_fields(resource: Resource, order_by: list[Order]) -> list[tuple[Field, bool]]:
    """Each field, and whether it descends. The resource's key ends the order."""
    named = {order.field: order.direction == "desc" for order in order_by}
    if len(named) < len(order_by):
        raise RequestInvalid("`orderBy` names a field twice.")
    named |= {name: False for name in resource.key if name not in named}
    return [(resource.field(name, "O"), descending) for name, descending in named.items()]


def row_source(resource: Resource) -> str:
    """FROM and WHERE for the one row whose RowId is bound as :id0 and :id1."""
    if resource.table == "sessions":
        return "FROM sessions s WHERE s.id = :id0"
    ordinal = " AND b.ordinal = :id1" * (resource.table == "files")
    return f"FROM {resource.table} b CROSS JOIN sessions s ON s.id = b.id >> {POSITION_BITS} WHERE b.id = :id0{ordinal}"


def row_bindings(selection: Selection, row: RowId) -> dict[str, Any]:
    return selection.bindings | {f"id{n}": part for n, part in enumerate(row)}


def page_rows(
    selection: Selection, order: list[tuple[Field, bool]], counted: Tally, after: RowId | None, size: int
) -> list[RowId]:
    """The first `size` rows after the row `after`, whose sort values this snapshot still has."""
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

    def fetch(*more: str) -> list[RowId]:
        return snapshot.rows(
            f"SELECT {ids} {selection.rows(*more, *conditions)} ORDER BY {ordering} LIMIT {size}", selection.bindings
        )

    if not selection.walks_spans:
        return fetch()
    possible = selection.possible_spans()
    if order[0][0].name != "observedAt" or (position and position[0] is None):
        return fetch(*possible)
    descending = order[0][1]
    unpassed = [f"p.first_at <= {position[0]}" if descending else f"p.last_at >= {position[0]}"] if position else []
    for reach in _reaches(selection, descending, [*unpassed, *possible]):
        if len(rows := fetch(reach, *unpassed, *possible)) == size:
            return rows
    return fetch(*([] if counted.undated else unpassed), *possible)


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
            bound = selection.bind(value)
            condition = (
                f"({sql} IS NULL OR {sql} {'<' if descending else '>'} {bound} OR {sql} = {bound} AND {condition})"
            )
    return condition


def _reaches(selection: Selection, descending: bool, conditions: list[str]) -> Iterator[str]:
    """Ever wider stretches of time from the order's start. A page that fills within one needs no other span."""
    edge, direction, within = ("last_at", "DESC", ">=") if descending else ("first_at", "ASC", "<=")
    where = " AND ".join([f"p.{edge} IS NOT NULL", *selection.span_conditions, *conditions])
    spans = _FIRST_SPANS
    while True:
        bound = selection.snapshot.value(
            f"""SELECT p.{edge} FROM spans p CROSS JOIN sessions s ON s.id = p.id >> {POSITION_BITS} WHERE {where}
                ORDER BY p.{edge} {direction} LIMIT 1 OFFSET {spans}""",
            selection.bindings,
        )
        if bound is None:
            return
        yield f"p.{edge} {within} {bound} AND b.at {within} {bound}"
        spans *= 5
