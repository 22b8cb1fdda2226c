"""This module runs `insights query`: it validates, counts, chooses the page and loads it."""

from typing import Any

import msgspec

from ...schemas.errors import RequestInvalid, TooBroad
from ...schemas.insights import PAGE_BYTES, ContentValue, Provenance, ProvenanceField
from ...schemas.query import Limits, QueryRequest, QueryResponse, RecordsShape
from ..store import events
from ..store.events import PROVIDER_PAYLOAD, Event
from ..store.snapshot import Snapshot
from . import ordering, predicates
from .aggregates import Aggregate
from .coverage import coverage, tally
from .cursors import Cursors
from .ordering import RowId, row_bindings, row_source
from .registry import RESOURCES, SELECT_ALIASES, Field, Resource, nest
from .selection import Selection

# Left for the response around the records.
_ENVELOPE_BYTES = 16 << 10


def run_query(snapshot: Snapshot, request: QueryRequest) -> QueryResponse:
    resource, shape, limit = RESOURCES[request.resource], request.shape, request.limit
    predicates.validate(resource, request.where)
    cursors = Cursors(snapshot, "query", msgspec.structs.replace(request, cursor=None))
    records = groups = total_groups = None
    if isinstance(shape, RecordsShape):
        fields, order = selected_fields(resource, shape), ordering.sort_fields(resource, request.order_by)
        after = cursors.resume(request.cursor)
        selection = Selection(snapshot, resource, request.where)
        counted = tally(selection)
        rows = ordering.page_rows(selection, order, counted, after, limit + 1)
        records = RecordBuilder(selection, fields, shape.payload_mode).build(rows[:limit])
        position = rows[limit - 1] if len(rows) > limit else None
        derived = [(f"records.*.{key}", field.method) for key, field in fields.items() if field.method]
    else:
        aggregate = Aggregate(resource, shape, request.order_by)
        offset = cursors.resume(request.cursor) or 0
        groups, total_groups, counted = aggregate.run(Selection(snapshot, resource, request.where), offset, limit)
        position = offset + limit if offset + limit < total_groups else None
        derived = [(f"groups.*.metrics.{measure.name}", "typed-aggregate@1") for measure in aggregate.measures]
    response = QueryResponse(
        format="threadshare-insights-query@v2",
        snapshot=snapshot.identity,
        source_freshness=snapshot.freshness,
        resource=request.resource,
        records=records,
        groups=groups,
        next_cursor=None if position is None else cursors.issue(position),
        total_match_count=str(counted.rows) if records is None or request.count == "exact" else None,
        total_group_count=None if total_groups is None else str(total_groups),
        truncated=position is not None,
        coverage=coverage(snapshot, counted, "TS_INSIGHTS_COVERAGE_INCOMPLETE"),
        provenance=Provenance("recorded", [ProvenanceField(path, "derived", method) for path, method in derived]),
        limits=Limits(str(PAGE_BYTES), records is not None),
    )
    if len(msgspec.json.encode(response)) > PAGE_BYTES:
        raise TooBroad(f"The page would be larger than {PAGE_BYTES:,} bytes.", "Lower `limit`, or select fewer fields.")
    return response


def selected_fields(resource: Resource, shape: RecordsShape) -> dict[str, Field]:
    """Return the selected fields by the name under which each appears in a record."""
    if len(set(shape.select)) < len(shape.select):
        raise RequestInvalid("`select` names a field twice.")
    aliases = SELECT_ALIASES if resource.name == "event" else {}
    return {
        key: resource.field(field, "S") for name in shape.select for key, field in aliases.get(name, [(name, name)])
    }


class RecordBuilder:
    def __init__(self, selection: Selection, fields: dict[str, Field], payload_mode: str) -> None:
        self._selection, self._snapshot = selection, selection.snapshot
        self._fields, self._payload_mode = fields, payload_mode
        self._references: list[tuple[ContentValue, Event, str]] = []

    def build(self, rows: list[RowId]) -> list[dict[str, Any]]:
        sql = f"SELECT {', '.join(field.sql for field in self._fields.values())} {row_source(self._selection.resource)}"
        records = []
        for row in rows:
            stored = self._snapshot.rows(sql, row_bindings(self._selection, row))[0]
            values = zip(self._fields.items(), stored, strict=True)
            records.append(nest({key: self._value(field, value) for (key, field), value in values}))
        if self._payload_mode == "inline":
            self._inline(PAGE_BYTES - _ENVELOPE_BYTES - len(msgspec.json.encode(records)))
        return records

    def _value(self, field: Field, stored: Any) -> Any:
        if field.type not in ("content", "array"):
            return field.public(stored)
        if not (event := stored and events.event_at(self._snapshot, stored)):
            return None
        if field.type == "array":
            return [event.target(kind) for kind in event.payload_kinds]
        kind = (PROVIDER_PAYLOAD if event.lead else None) if field.payload == "provider" else event.content_kind
        if kind is None:
            return None
        value = events.reference_to(self._snapshot, event, kind)
        if self._payload_mode == "omit" and kind == PROVIDER_PAYLOAD:
            value.reference = None
        self._references.append((value, event, kind))
        return value

    def _inline(self, room: int) -> None:
        """Fill the page with content in record order. A value that no longer fits keeps its reference."""
        for value, event, kind in self._references:
            if int(value.byte_length) < room:
                text = b"".join(events.payload_of(self._snapshot, event, kind).chunks()).decode()
                if (size := len(msgspec.json.encode(text))) <= room:
                    value.inline, value.reference, room = text, None, room - size
