"""This module defines what every Insights format shares. Objects are closed, and counts are decimal strings."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from .errors import RequestInvalid

REQUEST_BYTES = 64 << 10
PAGE_BYTES = 3_932_160

Decimal = Annotated[str, Meta(pattern=r"^(0|[1-9][0-9]*)$")]
Key = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$", max_length=64)]
Timestamp = Annotated[
    str, Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}Z$", max_length=24)
]
Cursor = Annotated[str, Meta(min_length=1, max_length=32_768)]
Limit = Annotated[int, Meta(ge=1, le=50)]


def one_of(*names: str) -> Meta:
    """List a field's values in its schema. A Literal could not check names that are looked up by their stored code."""
    return Meta(extra_json_schema={"enum": list(names)})


class Wire(Struct, rename="camel", forbid_unknown_fields=True):
    """An Insights object has camelCase keys, and rejects unknown ones."""


class SnapshotId(Wire):
    seq: Decimal
    token: Key


class SourceFreshness(Wire):
    state: Literal["not-evaluated"]
    last_committed_at: Timestamp | None


class Response(Wire):
    """Queries, evidence and recipes answer with these fields first. Each names its own `format`."""

    format: Any
    snapshot: SnapshotId
    source_freshness: SourceFreshness


class EventTarget(Wire, tag_field="kind", tag="event", omit_defaults=True):
    event_key: Key
    revision: Key
    payload_key: Key | msgspec.UnsetType = msgspec.UNSET


class ContentValue(Wire):
    byte_length: Decimal
    sha256: Key
    encoding: Literal["utf-8", "canonical-json"]
    inline: str | None
    complete: bool
    reference: EventTarget | None


class MatchingCoverage(Wire):
    full_record_count: Decimal
    summary_record_count: Decimal
    unloaded_record_count: Decimal
    truncated_record_count: Decimal
    unavailable_record_count: Decimal
    missing_timestamp_count: Decimal
    missing_revision_count: Decimal
    missing_token_metric_count: Decimal
    missing_payload_count: Decimal


class TextCoverage(Wire):
    searchable_event_count: Decimal
    stored_not_searchable_event_count: Decimal
    searchable_payload_bytes: Decimal
    stored_not_searchable_payload_bytes: Decimal


class IndexedHistory(Wire):
    visible_session_count: Decimal
    excluded_session_count: Decimal
    subagent_excluded_session_count: Decimal
    unknown_eligibility_session_count: Decimal
    pending_purge_session_count: Decimal
    purged_session_count: Decimal
    missing_coverage_rollup_session_count: Decimal
    fts: TextCoverage


class Coverage(Wire):
    matching: MatchingCoverage
    indexed_history: IndexedHistory
    degraded: bool
    diagnostics: list[str]


class ProvenanceField(Wire):
    path: str
    kind: Literal["recorded", "derived", "estimated"]
    method: str


class Provenance(Wire):
    default: Literal["recorded", "derived", "estimated"]
    fields: list[ProvenanceField]


Request = TypeVar("Request")


def parse_request(data: bytes) -> Any:
    """Decode a request's JSON, or raise RequestInvalid."""
    if len(data) > REQUEST_BYTES:
        raise RequestInvalid("The request is larger than 64 KiB.")
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise RequestInvalid("The request is not UTF-8 text.", "Save it as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise RequestInvalid(f"The request is not JSON: {error}.") from None
    except RecursionError:
        raise RequestInvalid("The request is nested too deeply.") from None


def as_request(value: Any, shape: type[Request]) -> Request:
    """Convert decoded JSON to a request type, or raise RequestInvalid."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise RequestInvalid(f"{error}.") from None
    except RecursionError:
        raise RequestInvalid("The request is nested too deeply.") from None
