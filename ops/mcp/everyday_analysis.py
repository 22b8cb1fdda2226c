"""The tools of `backlore mcp` that count and prove: recipe, query and evidence."""

from typing import Any

import msgspec

from ...engine.evidence.run import run_evidence
from ...engine.query.run import run_query
from ...engine.recipes.asking import ask_recipe
from ...engine.recipes.run import recipe_named
from ...engine.recipes.tables import Cell, Moment, Names
from ...engine.sessions import find_session
from ...engine.store import events
from ...engine.store.snapshot import Snapshot
from ...schemas import times
from ...schemas.errors import NotFound, TooBroad, UsageError
from ...schemas.evidence import EvidenceRequest
from ...schemas.facts import POSITION_BITS
from ...schemas.insights import Coverage, as_request, parse_request
from ...schemas.query import QueryRequest
from ...schemas.text import excerpt
from . import everyday_arguments as arguments
from .everyday_replies import QUOTED_BYTES, Reply, fitting, size

_CELL_CHARACTERS = 200
# A cursor takes room in a reply, too.
_PAGE_BYTES = QUOTED_BYTES - 800


def recipe(snapshot: Snapshot, given: arguments.RunRecipe) -> Reply:
    chosen = recipe_named(given.name.strip().lower())
    response = ask_recipe(snapshot, chosen, given.filters, given.text, given.by or None, given.limit, details=False)
    if not response.items:
        return Reply("", "Nothing fits.")
    table = chosen.table(Names(snapshot), response.items)
    lines = fitting(" | ".join(map(_cell, row)) for row in (table.columns, *table.rows))
    notes = [f"{len(lines) - 1} of {response.total_item_count} items.", _missing(response.coverage), table.note]
    return Reply("\n".join(lines), " ".join(filter(None, notes)))


def _cell(cell: Cell) -> str:
    if isinstance(cell, Moment):
        return times.local_text(cell.at)[:16]
    return "-" if cell is None else excerpt(str(cell), _CELL_CHARACTERS)


def query(snapshot: Snapshot, given: arguments.Query) -> Reply:
    """A first page that is too large is asked for again with fewer rows. A cursor is bound to its page's limit."""
    request = as_request(parse_request(msgspec.json.encode(_query_request(given))), QueryRequest)
    while True:
        response = run_query(snapshot, request)
        rows = response.records or response.groups or []
        text = "\n".join(msgspec.json.encode(row).decode() for row in rows)
        if size(text) <= _PAGE_BYTES:
            break
        if request.cursor or len(rows) == 1:
            raise TooBroad("The rows are too large for one reply.", "Select fewer or shorter fields, or lower `limit`.")
        request.limit = len(rows) // 2
    total = f"{response.total_group_count} groups" if given.metrics or given.group_by else None
    notes = [f"{len(rows)} of {total or f'{response.total_match_count} records'}.", _missing(response.coverage)]
    if response.next_cursor:
        notes.append(f"Next page: the same call with `limit` {request.limit} and `cursor` {response.next_cursor}")
    return Reply(text, " ".join(filter(None, notes)), response.next_cursor)


def _query_request(given: arguments.Query) -> dict[str, Any]:
    if bool(given.select) == bool(given.group_by or given.metrics):
        raise UsageError("A query takes either `select`, or `groupBy` and `metrics`.", "Give one of the two.")
    if given.select:
        shape, first = {"kind": "records", "select": given.select}, "observedAt"
    else:
        metrics = given.metrics or [{"name": "count", "op": "count"}]
        shape, first = {"kind": "aggregate", "groupBy": given.group_by, "metrics": metrics}, metrics[0].get("name")
    return {
        "format": "threadshare-insights-query-request@v2",
        "resource": given.resource,
        "shape": shape,
        "where": given.where or None,
        "orderBy": given.order_by or [{"field": first, "direction": "desc"}],
        "limit": given.limit,
        "cursor": given.cursor or None,
        "count": "exact",
    }


def evidence(snapshot: Snapshot, given: arguments.Evidence) -> Reply:
    target = given.target or _event_target(snapshot, given)
    request = {
        "format": "threadshare-insights-evidence-request@v2",
        "target": target,
        "include": ["payload"] if "payloadKey" in target else ["envelope", "payload"],
        "maxBytes": _PAGE_BYTES,
        "cursor": given.cursor or None,
    }
    page = run_evidence(snapshot, as_request(request, EvidenceRequest))
    notes = f"Bytes {page.range.start} to {page.range.end} of {page.total_bytes}."
    if page.next_cursor:
        notes += f" Next page: the same call with `cursor` {page.next_cursor}"
    return Reply(page.content, notes, page.next_cursor)


def _event_target(snapshot: Snapshot, given: arguments.Evidence) -> dict[str, str]:
    if not given.session or given.position is None:
        raise UsageError("Evidence needs `session` and `position`, or `target`.", "Take them from an earlier reply.")
    session = find_session(snapshot, given.session)
    if not (event := events.event_at(snapshot, session.id << POSITION_BITS | given.position)):
        raise NotFound(f"{session.name} has no position {given.position}.", "Take the position from an earlier reply.")
    return msgspec.to_builtins(event.target(event.content_kind))


def _missing(coverage: Coverage) -> str:
    return "Some matching history is cut, not loaded or excluded." * coverage.degraded
