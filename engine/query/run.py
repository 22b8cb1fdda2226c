"""`insights query`: validate, count, choose the page, load it."""

from collections.abc import Iterable

import msgspec

from ...schemas.errors import TooBroad
from ...schemas.insights import PAGE_BYTES, Provenance, ProvenanceField
from ...schemas.query import Limits, QueryRequest, QueryResponse, RecordsShape
from ..cursors import Cursors
from ..store.snapshot import Snapshot
from . import ordering, predicates
from .aggregates import Aggregate
from .coverage import coverage, tally
from .records import RecordBuilder, selected_fields
from .registry import RESOURCES
from .selection import Selection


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
        provenance=_provenance(derived),
        limits=Limits(str(PAGE_BYTES), records is not None),
    )
    if len(msgspec.json.encode(response)) > PAGE_BYTES:
        raise TooBroad(f"The page would be larger than {PAGE_BYTES:,} bytes.", "Lower `limit`, or select fewer fields.")
    return response


def _provenance(derived: Iterable[tuple[str, str]]) -> Provenance:
    return Provenance("recorded", [ProvenanceField(path, "derived", method) for path, method in derived])
