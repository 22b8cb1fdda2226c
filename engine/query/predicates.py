"""This module checks a predicate tree and compiles it to SQL, whose three-valued logic is the contract's."""

import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import UNSET

from ...schemas.errors import RequestInvalid
from ...schemas.query import Predicate
from ...schemas.times import END_OF_TIME, utc_text
from ..search import matches
from .registry import KIND_ALIASES, Field, Resource

_DEPTH, _LEAVES = 8, 64
_COMPARISONS = {"eq": "=", "ne": "!=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_TESTS: dict[str, Callable[..., bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "in": lambda name, *values: name in values,
    "not-in": lambda name, *values: name not in values,
    "between": lambda name, low, high: low <= name < high,
    "prefix": str.startswith,
    "contains": operator.contains,
}
_AFTER_ALL = "\U0010ffff"


def validate(resource: Resource, predicate: Predicate | None) -> None:
    if predicate is not None and sum(1 for _ in _checked_leaves(resource, predicate, 1)) > _LEAVES:
        raise RequestInvalid(f"`where` has more than {_LEAVES} leaves.")


def _checked_leaves(resource: Resource, node: Predicate, depth: int) -> Iterator[Predicate]:
    if depth > _DEPTH:
        raise RequestInvalid(f"`where` is nested more than {_DEPTH} deep.")
    branches = [part for part in (node.all_of, node.any_of, node.negated) if part is not UNSET]
    is_leaf = any(part is not UNSET for part in (node.field, node.op, node.value))
    if len(branches) + is_leaf != 1 or (is_leaf and UNSET in (node.field, node.op)):
        raise RequestInvalid("Each node of `where` has exactly one of `and`, `or`, `not`, or `field` with `op`.")
    if is_leaf:
        _check_leaf(resource.field(str(node.field), "F"), node)
        yield node
    for child in children(node):
        yield from _checked_leaves(resource, child, depth + 1)


def _check_leaf(field: Field, leaf: Predicate) -> None:
    op, values = leaf.op, values_of(leaf)
    if op not in field.operators:
        raise RequestInvalid(f"The field {field.name} takes {', '.join(field.operators)}, not {op}.")
    if op == "exists":
        wanted, fits = "no value", leaf.value is UNSET
    elif op in ("in", "not-in", "between"):
        wanted = "a list of two strings" if op == "between" else "a list of strings"
        fits = isinstance(leaf.value, list) and (op != "between" or len(values) == 2)
    else:
        wanted = "a string that is not empty" if op == "match" else "one string"
        fits = isinstance(leaf.value, str) and (op != "match" or leaf.value != "")
    if not fits:
        raise RequestInvalid(f"{op} on {field.name} takes {wanted}.")
    for value in values:
        if op == "match":
            matches.query_terms(value)
        elif len(value.encode()) > 8 << 10:
            raise RequestInvalid(f"A value for {field.name} is longer than 8 KiB.")
        elif field.type == "num" and not re.fullmatch(r"-?[0-9]{1,40}", value):
            raise RequestInvalid(f'The field {field.name} takes whole numbers, written as strings such as "17".')
        elif field.type == "bool" and value not in ("true", "false"):
            raise RequestInvalid(f'The field {field.name} takes "true" or "false".')


def children(node: Predicate) -> list[Predicate]:
    return node.all_of or node.any_of or ([] if node.negated is UNSET else [node.negated])


def leaves(node: Predicate) -> Iterator[Predicate]:
    if node.field is not UNSET:
        yield node
    for child in children(node):
        yield from leaves(child)


def conjuncts(node: Predicate | None) -> list[Predicate]:
    """Return the parts that every matching row satisfies."""
    if node is None:
        return []
    return [node] if node.all_of is UNSET else [part for child in node.all_of for part in conjuncts(child)]


def values_of(leaf: Predicate) -> list[str]:
    return [] if leaf.value is UNSET else [leaf.value] if isinstance(leaf.value, str) else leaf.value


def first_time(text: str) -> int:
    """Return the first instant whose text is not less than this one. Times compare as text."""
    return bisect_left(range(END_OF_TIME), text, key=utc_text)


def time_ranges(leaf: Predicate) -> list[tuple[int, int]]:
    """Return the half-open ranges that a leaf other than `contains` names. `ne` and `not-in` hold outside them."""
    op, values = leaf.op, values_of(leaf)
    if op in ("lt", "lte"):
        return [(0, first_time(values[0] + "\0" if op == "lte" else values[0]))]
    if op in ("gt", "gte"):
        return [(first_time(values[0] + "\0" if op == "gt" else values[0]), END_OF_TIME)]
    if op == "between":
        return [(first_time(values[0]), first_time(values[1]))]
    return [(first_time(value), first_time(value + (_AFTER_ALL if op == "prefix" else "\0"))) for value in values]


def number_edges(field: Field, leaf: Predicate) -> set[int]:
    """Return the numbers for which a leaf may decide otherwise than for the number before."""
    steps = {"lt": [0], "gte": [0], "between": [0], "lte": [1], "gt": [1]}.get(str(leaf.op), [0, 1])
    return {int(_stored(field, value)) + step for value in values_of(leaf) for step in steps}


class Compiler:
    def __init__(self, resource: Resource, bindings: dict[str, Any], hits_for: Callable[[str], str]) -> None:
        self._resource, self._bindings, self._hits_for = resource, bindings, hits_for

    def bind(self, value: Any) -> str:
        name = f"v{len(self._bindings)}"
        self._bindings[name] = value
        return f":{name}"

    def sql(self, node: Predicate, extreme: int | None = None) -> str:
        """Compile a predicate. With `extreme` it is for a rollup's row, and judges its least (0) or greatest (1)."""
        if node.field is not UNSET:
            field = self._resource.fields[node.field]
            sql = field.extremes[extreme] if field.extremes and extreme is not None else field.sql
            return f"({self._leaf(field, sql, node)})"
        parts = [self.sql(child, extreme) for child in children(node)]
        return f"(NOT {parts[0]})" if node.negated else f"({(' AND ' if node.all_of else ' OR ').join(parts)})"

    def _leaf(self, field: Field, sql: str, leaf: Predicate) -> str:
        op, values = str(leaf.op), values_of(leaf)
        if op == "match":
            return self._resource.matches.format(hits=self._hits_for(values[0]))
        if op == "exists":
            return f"{field.locates[1] if field.locates else sql} IS NOT NULL"
        if field.names is not None:
            values = [KIND_ALIASES.get(value, value) for value in values] if field.name == "event.kind" else values
            codes = [code for code, name in field.names.items() if _TESTS[op](name, *values)]
            # `x IN ()` is false even for null, so an empty set is written as a code that nothing has.
            return f"{sql} IN ({', '.join(map(str, codes or [-1]))})"
        if field.type == "time":
            if op == "contains":
                text = f"strftime('%Y-%m-%dT%H:%M:%S', {sql} / 1000, 'unixepoch')"
                text += f" || '.' || substr(1000 + {sql} % 1000, 2) || 'Z'"
                return f"instr({text}, {self.bind(values[0])}) > 0"
            inside = " OR ".join(f"{sql} >= {low} AND {sql} < {high}" for low, high in time_ranges(leaf))
            return f"NOT ({inside})" if op in ("ne", "not-in") else inside
        bound = [self.bind(_stored(field, value)) for value in values]
        if op in ("in", "not-in"):
            return f"{sql} {'NOT IN' if op == 'not-in' else 'IN'} ({', '.join(bound)})"
        if op == "between":
            return f"{sql} >= {bound[0]} AND {sql} < {bound[1]}"
        if op in ("prefix", "contains"):
            return f"instr({sql}, {bound[0]}) {'= 1' if op == 'prefix' else '> 0'}"
        return f"{sql} {_COMPARISONS[op]} {bound[0]}"


def _stored(field: Field, value: str) -> str | int:
    if field.type == "num":
        return max(-(1 << 62), min(1 << 62, int(value)))
    return value == "true" if field.type == "bool" else value
