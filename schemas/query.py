"""This module defines the request and the response of `insights query`."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, field

from .insights import Coverage, Cursor, Decimal, Limit, Provenance, Response, Wire

ResourceName = Literal["session", "turn", "event", "capability-use", "file-activity", "token-usage", "error-occurrence"]
Operator = Literal[
    "eq", "ne", "in", "not-in", "exists", "lt", "lte", "gt", "gte", "between", "prefix", "contains", "match"
]
FieldName = Annotated[str, Meta(min_length=1, max_length=256)]
_UP_TO_64 = Meta(min_length=1, max_length=64)


class Predicate(Wire):
    """A predicate has exactly one of `and`, `or`, `not`, or `field` with `op` and perhaps `value`."""

    all_of: "Annotated[list[Predicate], _UP_TO_64] | UnsetType" = field(default=UNSET, name="and")
    any_of: "Annotated[list[Predicate], _UP_TO_64] | UnsetType" = field(default=UNSET, name="or")
    negated: "Predicate | UnsetType" = field(default=UNSET, name="not")
    field: FieldName | UnsetType = UNSET
    op: Operator | UnsetType = UNSET
    value: str | Annotated[list[str], _UP_TO_64] | UnsetType = UNSET


def leaf(name: str, op: Operator, value: str | list[str] | UnsetType = UNSET) -> Predicate:
    """Return a predicate on one field."""
    return Predicate(field=name, op=op, value=value)


class RecordsShape(Wire, tag_field="kind", tag="records"):
    select: Annotated[list[FieldName], _UP_TO_64]
    payload_mode: Literal["omit", "reference", "inline"] = "reference"


class Metric(Wire):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9-]{0,63}$(?!\n)")]
    op: Literal["count", "distinct-count", "sum", "min", "max", "average"]
    field: FieldName | UnsetType = UNSET


class AggregateShape(Wire, tag_field="kind", tag="aggregate"):
    group_by: Annotated[list[FieldName], Meta(max_length=3)]
    metrics: Annotated[list[Metric], Meta(min_length=1, max_length=8)]


class Order(Wire):
    field: FieldName
    direction: Literal["asc", "desc"]


class QueryRequest(Wire):
    format: Literal["threadshare-insights-query-request@v2"]
    resource: ResourceName
    shape: RecordsShape | AggregateShape
    order_by: Annotated[list[Order], Meta(min_length=1, max_length=4)]
    limit: Limit
    where: Predicate | None = None
    cursor: Cursor | None = None
    count: Literal["none", "exact"] = "none"


class Limits(Wire):
    page_bytes: Decimal
    payloads_may_require_evidence_paging: bool


class QueryResponse(Response):
    format: Literal["threadshare-insights-query@v2"]
    resource: ResourceName
    records: list[dict[str, Any]] | None
    groups: list[dict[str, Any]] | None
    next_cursor: Cursor | None
    total_match_count: Decimal | None
    total_group_count: Decimal | None
    truncated: bool
    coverage: Coverage
    provenance: Provenance
    limits: Limits
