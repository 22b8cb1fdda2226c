"""This module defines the responses of `insights search` and of `insights evidence TURN-KEY`."""

from typing import Annotated, Literal, get_args

from msgspec import UNSET, Meta, UnsetType

from .facts import Scope, State, Strength
from .insights import Cursor, Decimal, Key, Timestamp, Wire, one_of
from .report_requests import ClosureName, OutcomeName, SearchOrder
from .reports import CapabilityItem, ReportResponse, StateCounts

Ppm = Annotated[int, Meta(ge=0, le=1_000_000)]


_Closure = Annotated[str, one_of(*get_args(ClosureName))]
_Outcome = Annotated[str, one_of(*get_args(OutcomeName))]
_Scope = Annotated[str, one_of(*Scope.codes)]
_State = Annotated[str, one_of(*State.codes)]
_Strength = Annotated[str, one_of(*Strength.codes)]
_Terminal = Annotated[str, one_of("completed", "aborted")]
_EvidenceRole = Annotated[str, one_of("corroboration", "invocation", "result")]


class SearchVersions(Wire):
    projection: int
    analyzer: int
    ranker: int


class SessionDedupe(Wire):
    duplicate_group_key: Key
    confidence: Literal["strong", "weak"]
    observed_eof_provisional: bool


class Score(Wire):
    relevance_ppm: Ppm


class SearchResult(Wire):
    turn_key: Key
    session_key: Key
    revision: Key
    provider: str
    project_key: Key | None
    observed_timestamp: Timestamp
    problem_excerpt: str
    problem_truncated: bool
    final_answer_excerpt: str
    final_answer_truncated: bool
    closure_state: _Closure
    result_evidence: _Outcome
    score: Score | None
    dedupe: SessionDedupe | UnsetType = UNSET


class PathNode(Wire):
    provider_scoped_name: str
    repeat_bucket: Literal["1", "2-3", "4+"]


class DeliveryOutcome(Wire):
    direct_commit_turn_count: Decimal
    observed_commit_turn_count: Decimal
    no_delivery_turn_count: Decimal
    uncovered_turn_count: Decimal


class PathSupport(Wire):
    raw_session_count: Decimal
    independent_group_count: Decimal
    strong_group_count: Decimal
    weak_group_count: Decimal
    observed_eof_provisional_group_count: Decimal
    unknown_dedupe_session_count: Decimal


class PathFamily(PathSupport):
    nodes: list[PathNode]
    truncated: bool
    best_relevance_ppm: Ppm
    turn_count: Decimal
    latest_at: Timestamp
    tool_state_counts: StateCounts
    delivery_outcome: DeliveryOutcome
    evidence_turn_keys: list[Key]


class EvidencePaths(PathSupport):
    """These are the tool sequences that recur among the best matches."""

    insufficient_sample: bool
    raw_match_count: Decimal
    eligible_turn_count: Decimal
    unknown_dedupe_count: Decimal
    paths_truncated: bool
    families: list[PathFamily]


class SearchResponse(ReportResponse):
    format: Literal["threadshare-insights-search@v1"]
    versions: SearchVersions
    closure_evaluated_at: Timestamp
    quiescence_seconds: int
    order_by: SearchOrder
    total_match_count: Decimal
    results: list[SearchResult]
    evidence_paths: EvidencePaths


class TurnFacts(Wire):
    turn_key: Key
    revision: Key
    problem_text: str
    final_answer_excerpt: str
    observed_timestamp: Timestamp | None
    next_user_boundary: bool
    provider_terminal: _Terminal | None
    observed_eof_closed: bool
    fact_truncation: list[str]


class LinkedTurn(Wire):
    turn_key: Key
    role: Literal["boundary", "follow-up", "lifecycle"]


class MessageFact(Wire, tag_field="kind", tag="visible-message"):
    role: Literal["user", "assistant"]


class InvocationFact(Wire, tag_field="kind", tag="capability-invocation"):
    capability_key: Key


class ResultFact(Wire, tag_field="kind", tag="capability-result"):
    provider_state: Literal["pending", "completed", "failed", "unknown"]
    exit_code: Decimal | None
    output_bytes: Decimal | None
    duration_ms: Decimal | None


class CatalogFact(Wire, tag_field="kind", tag="skill-catalog-entry"):
    capability_key: Key


class SkillLoadFact(Wire, tag_field="kind", tag="skill-load"):
    capability_key: Key
    strength: Literal["confirmed", "inferred"]
    evidence_source: str


class LifecycleFact(Wire, tag_field="kind", tag="turn-lifecycle"):
    lifecycle_state: Literal["started", "completed", "aborted"]


class StatusFact(Wire, tag_field="kind", tag="provider-status"):
    status_kind: str
    provider_state: Literal["observed", "invalid"]
    rolled_back_turn_count: Decimal | None


EventPayload = MessageFact | InvocationFact | ResultFact | CatalogFact | SkillLoadFact | LifecycleFact | StatusFact


class EventFact(Wire):
    occurred_turn_key: Key | None
    linked_turns: list[LinkedTurn]
    origin_scope: _Scope
    observed_timestamp: Timestamp | None
    payload: EventPayload


class UseFact(CapabilityItem):
    turn_ordinal: Decimal
    origin_scope: _Scope
    terminal_state: _State
    strength: _Strength
    evidence_roles: list[_EvidenceRole]


class EventEntry(Wire, tag_field="factKind", tag="event"):
    fact: EventFact


class UseEntry(Wire, tag_field="factKind", tag="capability-use"):
    fact: UseFact


class TurnEvidenceResponse(ReportResponse):
    format: Literal["threadshare-insights-evidence@v1"]
    turn: TurnFacts
    entries: list[EventEntry | UseEntry]
    next_cursor: Cursor | None
