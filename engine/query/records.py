"""Builds a page's records. Content is loaded only here, for the rows that were chosen."""

from typing import Any

import msgspec

from ...schemas.errors import RequestInvalid
from ...schemas.insights import PAGE_BYTES, ContentValue
from ...schemas.query import RecordsShape
from ..store import events
from ..store.events import PROVIDER_PAYLOAD, Event
from .fields import Field, Resource, nest
from .ordering import RowId, row_bindings, row_source
from .registry import SELECT_ALIASES
from .selection import Selection

# Left for the response around the records.
_ENVELOPE_BYTES = 16 << 10


def selected_fields(resource: Resource, shape: RecordsShape) -> dict[str, Field]:
    """By the name under which each appears in a record."""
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
        """Fills the page in record order. A value that no longer fits keeps its reference."""
        for value, event, kind in self._references:
            if int(value.byte_length) < room:
                text = b"".join(events.payload_of(self._snapshot, event, kind).chunks()).decode()
                if (size := len(msgspec.json.encode(text))) <= room:
                    value.inline, value.reference, room = text, None, room - size
