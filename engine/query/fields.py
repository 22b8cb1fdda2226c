"""What a field is: its type, what it may be used for, and its SQL."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ...schemas.errors import RequestInvalid
from ...schemas.times import utc_text

FieldType = Literal["str", "enum", "key", "time", "num", "bool", "content", "array", "text"]
_SCALAR_OPERATORS = ("eq", "ne", "in", "not-in", "exists")
_ORDERED_OPERATORS = (*_SCALAR_OPERATORS, "lt", "lte", "gt", "gte", "between")


@dataclass(frozen=True, slots=True)
class Field:
    """`sql` gives the stored value, over the resource's row `b` and its session `s`."""

    name: str
    type: FieldType
    sql: str
    note: str
    nullable: bool = False
    # S selectable, F filterable, G groupable, O sortable.
    uses: str = "SFGO"
    # Set for a derived field: the versioned rule that gives it.
    method: str | None = None
    # Of an enum: the name of each stored code.
    names: Mapping[int, str] | None = None
    # What the resource's rollup knows of it: its value, bounds of it, its sum, or only whether it is null.
    rolled: Literal["value", "bounds", "sum", "null"] | None = None
    # Of a key that locates its row: its domain, and SQL for the position.
    locates: tuple[str, str] | None = None
    # Of content: which payload of the event at `sql`.
    payload: Literal["content", "provider"] | None = None
    # The field depends on the session alone.
    of_session: bool = False

    @property
    def operators(self) -> tuple[str, ...]:
        if "F" not in self.uses:
            return ()
        if self.type in ("text", "bool"):
            return ("match",) if self.type == "text" else _SCALAR_OPERATORS
        return _ORDERED_OPERATORS if self.type == "num" else (*_ORDERED_OPERATORS, "prefix", "contains")

    def named(self, sql: str) -> str:
        """SQL that orders as the public value does."""
        if self.names is None:
            return sql
        cases = " ".join(f"WHEN {code} THEN '{name}'" for code, name in self.names.items())
        return f"CASE {sql} {cases} END"

    def public(self, stored: Any) -> Any:
        if stored is None:
            return None
        if self.names is not None:
            return self.names.get(stored, stored)
        return {"time": utc_text, "num": str, "bool": bool}.get(self.type, lambda value: value)(stored)


@dataclass(frozen=True, slots=True)
class Resource:
    name: str
    note: str
    table: str
    rollup: str | None
    # The fields that make its order total.
    key: tuple[str, ...]
    fields: Mapping[str, Field]
    # Whether an event behind the row is among those in the table `{hits}`.
    matches: str = "b.id IN {hits}"
    # SQL for `missingTokenMetricCount` of one row, in the table and in the rollup.
    null_numbers: tuple[str, str] = ("0", "0")

    def field(self, name: str, use: str) -> Field:
        field = self.fields.get(name)
        if field is None or not field.uses:
            raise RequestInvalid(f"The resource {self.name} has no field {name!r}.")
        if use not in field.uses:
            verb = {"S": "selected", "F": "filtered", "G": "grouped or aggregated", "O": "sorted by"}[use]
            raise RequestInvalid(f"The field {name} cannot be {verb}.")
        return field


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """`{"event.kind": k}` becomes `{"event": {"kind": k}}`."""
    nested: dict[str, Any] = {}
    for name, value in values.items():
        group, _, member = name.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[member] = value
    return nested
