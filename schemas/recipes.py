"""This module defines the request and the response of `insights recipe`, and the items of the Insights recipes."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, field, structs

from . import facts
from .evidence import ChainTarget, SessionTarget, TurnTarget
from .insights import (
    ContentValue,
    Coverage,
    Decimal,
    EventTarget,
    Key,
    Limit,
    Provenance,
    Response,
    Timestamp,
    Wire,
    one_of,
)
from .report_requests import instant
from .reports import CapabilityItem, ClosureCounts, DedupeSupport, OutcomeCounts, StateCounts

RECIPE_REQUEST = "threadshare-insights-recipe-request@v1"
_DISTINCT_64 = Meta(max_length=64, extra_json_schema={"uniqueItems": True})
Names = Annotated[list[Annotated[str, Meta(min_length=1, max_length=256)]], _DISTINCT_64]
Keys = Annotated[list[Key], _DISTINCT_64]
Item = TypeVar("Item")
_TOP_5 = Meta(max_length=5)
_ENTRIES = Meta(max_length=10_000)
Value = TypeVar("Value")


class Window(Wire):
    """A window runs from `after` up to, but not including, `before`."""

    after: Timestamp
    before: Timestamp

    def __post_init__(self) -> None:
        after, before = self.bounds
        if after >= before:
            raise ValueError("`after` must be earlier than `before`")

    @property
    def bounds(self) -> tuple[int, int]:
        return instant(self.after), instant(self.before)


class RecipeFilters(Wire):
    """Any value of a list may match, and every filter must. An empty list is no filter."""

    providers: Names = field(default_factory=list)
    project_keys: Keys = field(default_factory=list)
    session_keys: Keys = field(default_factory=list)
    capability_keys: Keys = field(default_factory=list)
    event_kinds: Names = field(default_factory=list)
    text: Annotated[str, Meta(min_length=1)] | None = None
    bucket: Literal["day", "week"] | None = None

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if isinstance(value, list) and len(set(value)) < len(value):
                raise ValueError(f"`{name}` has the same value twice")

    def given(self) -> dict[str, object]:
        """Return the filters that are set, by their names on the wire."""
        named = zip(self.__struct_encode_fields__, structs.astuple(self), strict=True)
        return {name: value for name, value in named if value}


class RecipeRequest(Wire):
    format: Literal["threadshare-insights-recipe-request@v1"]
    window: Window
    comparison_window: Window | None = None
    filters: RecipeFilters = field(default_factory=RecipeFilters)
    limit: Limit = 20
    allow_degraded: bool = False


class RecipeResponse(Response, Generic[Item]):
    format: Literal["threadshare-insights-recipe@v1"]
    name: str
    window: Window
    comparison_window: Window | None
    evaluated_at: Timestamp
    items: Annotated[list[Item], Meta(max_length=50)]
    total_item_count: Decimal
    truncated: bool
    coverage: Coverage
    provenance: Provenance


class ProjectUses(Wire):
    project_key: Key | None
    recorded_invocation_count: Decimal


class Companion(Wire):
    capability_key: Key
    kind: Annotated[str, one_of(*facts.CapabilityKind.codes)]
    canonical_name: str
    distinct_turn_count: Decimal


class TurnContext(Wire):
    problem: str
    final_answer: str | None


class RepresentativeTurn(Wire):
    turn_key: Key
    used_at: Timestamp | None
    recorded_invocation_count: Decimal
    context: TurnContext
    evidence: TurnTarget


class CapabilityContext(Wire):
    capability: CapabilityItem
    recorded_invocation_count: Decimal
    recorded_failing_invocation_count: Decimal
    distinct_turn_count: Decimal
    distinct_session_count: Decimal
    distinct_dedupe_group_count: Decimal
    grouped_invocation_count: Decimal
    ungrouped_invocation_count: Decimal
    last_used_at: Timestamp | None
    strong_group_member_invocation_count: Decimal
    weak_group_member_invocation_count: Decimal
    invocation_terminal_counts: StateCounts
    top_projects: Annotated[list[ProjectUses], _TOP_5]
    co_occurring_capabilities: Annotated[list[Companion], _TOP_5]
    representative_turns: Annotated[list[RepresentativeTurn], _TOP_5]
    evidence: TurnTarget | None


class CallEntry(Wire):
    """An entry is an invocation or a result. A failed result's `error` is its output."""

    event_key: Key
    revision: Key
    event_kind: str
    observed_at: Timestamp | None
    input: ContentValue | None
    output: ContentValue | None
    error: ContentValue | None
    evidence: EventTarget


class Attempt(CallEntry):
    capability_key: Key | None
    capability_name: str | None
    input_fingerprint: Key | None
    provider_state: Annotated[str, one_of("pending", "completed", "failed", "unknown")] | None
    exit_code: Decimal | None


class FailureChain(Wire):
    chain_key: Key
    revision: Key
    status: Annotated[str, one_of(*facts.ChainStatus.codes)]
    capability_name: str | None
    event_count: Decimal
    failed_result_count: Decimal
    completed_result_count: Decimal
    first_observed_at: Timestamp | None
    last_observed_at: Timestamp | None
    attempts: Annotated[list[Attempt], _ENTRIES]
    evidence: ChainTarget


class FileEvent(CallEntry):
    activity_ordinal: Decimal
    action: Annotated[str, one_of(*facts.FileAction.codes)]
    phase: Annotated[str, one_of(*facts.FilePhase.codes)]
    path_role: Annotated[str, one_of(*facts.PathRole.codes)]
    raw_path: str
    normalized_path: str
    relative_path: str | None
    absolute: bool
    project_relative: bool


class FileCounts(Wire):
    """The actions and the two kinds of file count attempts only. The phases count every row."""

    read: Decimal
    edit: Decimal
    write: Decimal
    delete: Decimal
    move: Decimal
    search: Decimal
    list: Decimal
    attempted: Decimal
    confirmed: Decimal
    failed: Decimal
    unknown: Decimal
    distinct_path: Decimal
    document_like: Decimal
    implementation_like: Decimal


class WorkflowSignals(Wire):
    """These signals describe a workflow, and say nothing of the code."""

    research_heavy: bool
    implementation_heavy: bool
    doc_void: bool
    spec_precision_gap: bool
    method: Literal["file-workflow-signals@1"]


class FileWorkflow(Wire):
    session_key: Key
    provider: str
    project_key: Key | None
    recorded_counts: FileCounts
    estimated: WorkflowSignals
    evidence: SessionTarget
    events: Annotated[list[FileEvent], _ENTRIES]


class PerTokenNumber(Wire, Generic[Value]):
    input: Value
    cached_input: Value
    cache_write_input: Value
    output: Value
    reasoning: Value
    total: Value


class MetricCoverage(Wire):
    present_event_count: Decimal
    total_event_count: Decimal


class TokenHotspot(Wire):
    provider: str
    model: str | None
    project_key: Key | None
    capability: None
    capability_attribution: Literal["unavailable"]
    recorded_token_totals: PerTokenNumber[Decimal | None]
    metric_coverage: PerTokenNumber[MetricCoverage]
    evidence: EventTarget | None


class Change(Wire):
    """All three are null if either side is unknown."""

    baseline: Decimal | None
    current: Decimal | None
    absolute_change: Annotated[str, Meta(pattern=r"^(0|-?[1-9][0-9]*)$")] | None


class ClosureChanges(Wire):
    hard_sealed: Change
    quiescent: Change
    open: Change


class OutcomeChanges(Wire):
    provider_completed: Change
    abandoned: Change
    unknown: Change


class ActivityChanges(Wire):
    baseline_bucket_start: Timestamp
    distinct_session_count: Change
    distinct_turn_count: Change
    distinct_project_count: Change
    observed_context_switch_count: Change
    recorded_tool_invocation_count: Change
    recorded_skill_invocation_count: Change
    recorded_token_event_count: Change
    recorded_token_totals: PerTokenNumber[Change]
    current_closure_counts: ClosureChanges
    turn_outcome_counts: OutcomeChanges


class ActivityShift(Wire):
    bucket_start: Timestamp
    bucket_end: Timestamp
    time_zone: Literal["UTC"]
    closure_evaluated_at: Timestamp
    quiescence_seconds: int
    distinct_session_count: Decimal
    distinct_turn_count: Decimal
    distinct_project_count: Decimal
    observed_context_switch_count: Decimal
    recorded_tool_invocation_count: Decimal
    recorded_skill_invocation_count: Decimal
    recorded_token_event_count: Decimal
    recorded_token_totals: PerTokenNumber[Decimal | None]
    token_metric_coverage: PerTokenNumber[MetricCoverage]
    current_closure_counts: ClosureCounts
    turn_outcome_counts: OutcomeCounts
    dedupe_support: DedupeSupport
    comparison: ActivityChanges | None
    evidence: SessionTarget | None


class SubsequentSuccess(Wire):
    """The same call passed later in the turn. That is no promise that it will again."""

    chain_key: Key
    event_key: Key
    observed_at: Timestamp | None
    evidence: EventTarget


class Recollection(Wire):
    event_key: Key
    event_revision: Key
    turn_key: Key | None
    turn_revision: Key | None
    provider: str
    project_key: Key | None
    event_kind: str
    observed_at: Timestamp | None
    final_answer: str | None
    subsequent_success: SubsequentSuccess | None
    evidence: EventTarget


class RepeatGroup(Wire):
    group_key: Key
    bucket: Literal["1", "2-3", "4+"]


class TimelineEvent(Wire):
    event_key: Key
    revision: Key
    observed_at: Timestamp | None
    event_kind: str
    origin_scope: Annotated[str, one_of(*facts.Scope.codes)]
    completeness: Annotated[str, one_of(*facts.Completeness.codes)]
    metadata: dict[str, Any]
    turn_key: Key | None
    turn_revision: Key | None
    repeat_group: RepeatGroup | None
    sequence_ordinal: Annotated[int, Meta(ge=0)]
    evidence: EventTarget
