"""This module defines the responses of `insights overview`, `capabilities`, `usage` and `activity`."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from .insights import Cursor, Decimal, Key, SnapshotId, Timestamp, Wire
from .report_requests import BucketName, KindName, ReportWindow, UsageOrder

AllHistory = Literal["all-indexed-history"]


class ReportResponse(Wire):
    """Every report starts with these fields, and names its own `format`."""

    format: Any
    snapshot: SnapshotId
    source_freshness: Literal["not-evaluated"]


class DedupeSupport(Wire):
    """These counts say how many independent sessions stand behind a figure."""

    distinct_dedupe_group_count: Decimal
    strong_dedupe_group_count: Decimal
    weak_dedupe_group_count: Decimal
    observed_eof_provisional_group_count: Decimal
    unknown_dedupe_session_count: Decimal


class ClosureCounts(Wire):
    hard_sealed: Decimal
    quiescent: Decimal
    open: Decimal


class OutcomeCounts(Wire):
    provider_completed: Decimal
    abandoned: Decimal
    unknown: Decimal


class StateCounts(Wire):
    pending: Decimal
    completed: Decimal
    failed: Decimal
    cancelled: Decimal
    unknown: Decimal


class TurnCoverage(Wire):
    """These counts cover the active turns, and their uses, that no window can hold."""

    scope: AllHistory
    excluded_undated_invocation_count: Decimal
    excluded_undated_turn_count: Decimal
    excluded_unrevisioned_invocation_count: Decimal
    excluded_unrevisioned_turn_count: Decimal
    categories_may_overlap: bool


class CapabilityCoverage(TurnCoverage):
    fully_excluded_capability_count: Decimal


class SessionCounts(Wire):
    raw: Decimal
    eligible: Decimal
    excluded: Decimal
    subagent_excluded: Decimal
    unknown: Decimal


class ScopeCounts(Wire):
    main: Decimal
    subagent: Decimal
    unknown: Decimal


class DedupeCounts(Wire):
    strong_group: Decimal
    weak_group: Decimal
    observed_eof_provisional_session: Decimal
    unknown_session: Decimal


class TurnCounts(Wire):
    indexed: Decimal
    active: Decimal
    rolled_back: Decimal
    unknown_visibility: Decimal
    hard_sealed: Decimal
    quiescent: Decimal
    open: Decimal


class CapabilityCounts(Wire):
    total: Decimal
    tool: Decimal
    skill: Decimal


class ProviderTotals(Wire):
    provider: str
    raw_session_count: Decimal
    eligible_session_count: Decimal
    indexed_turn_count: Decimal


class ProjectTotals(Wire):
    project_key: Key
    raw_session_count: Decimal
    eligible_session_count: Decimal
    indexed_turn_count: Decimal


class KeyCount(Wire):
    key: str
    count: Decimal


class CodeCount(Wire):
    code: str
    count: Decimal


class ProviderList(Wire):
    items: list[ProviderTotals]
    truncated: bool


class ProjectList(Wire):
    items: list[ProjectTotals]
    truncated: bool


class KeyCountList(Wire):
    items: list[KeyCount]
    truncated: bool


class CodeCountList(Wire):
    items: list[CodeCount]
    truncated: bool


class OverviewResponse(ReportResponse):
    format: Literal["threadshare-insights-overview@v1"]
    closure_evaluated_at: Timestamp
    quiescence_seconds: int
    sessions: SessionCounts
    scopes: ScopeCounts
    dedupe: DedupeCounts
    turns: TurnCounts
    capabilities: CapabilityCounts
    providers: ProviderList
    projects: ProjectList
    coverage: KeyCountList
    diagnostics: CodeCountList


class CapabilityItem(Wire):
    capability_key: Key
    provider: str
    kind: KindName
    canonical_name: str


class CapabilitiesResponse(ReportResponse):
    format: Literal["threadshare-insights-capabilities@v1"]
    kind: KindName
    items: list[CapabilityItem]
    coverage: CapabilityCoverage
    next_cursor: Cursor | None


class InvocationStates(StateCounts):
    invocation_total: Decimal


class TurnOutcomes(OutcomeCounts):
    distinct_turn_total: Decimal


class MethodCounts(Wire):
    explicit_lineage: Decimal
    exact_first_turn_prefix: Decimal


class UsageSupport(DedupeSupport):
    session_duplicate_method_counts: MethodCounts


class StrengthCounts(Wire):
    observed: Decimal
    confirmed: Decimal
    inferred: Decimal


class RetrySummary(Wire):
    failed_count: Decimal
    same_input_repeat_count: Decimal
    retry_after_failure_count: Decimal


class OutOfWindow(Wire):
    scope: AllHistory
    retry_summary: RetrySummary | None


class UsageComparison(Wire):
    baseline_recorded_invocation_count: Decimal
    current_recorded_invocation_count: Decimal
    absolute_recorded_invocation_change: Annotated[str, Meta(pattern=r"^(0|-?[1-9][0-9]*)$")]


class UsageItem(CapabilityItem):
    recorded_invocation_count: Decimal
    recorded_failing_invocation_count: Decimal
    distinct_turn_count: Decimal
    distinct_session_count: Decimal
    last_used_at: Timestamp | None
    invocation_terminal_counts: InvocationStates
    containing_turn_outcome_counts: TurnOutcomes
    grouped_invocation_count: Decimal
    ungrouped_invocation_count: Decimal
    support: UsageSupport
    strength_counts: StrengthCounts
    out_of_window: OutOfWindow
    comparison: UsageComparison | None


class UsageResponse(ReportResponse):
    format: Literal["threadshare-insights-usage@v1"]
    kind: KindName
    order_by: UsageOrder
    window: ReportWindow
    comparison_window: ReportWindow | None
    closure_evaluated_at: Timestamp
    quiescence_seconds: int
    items: list[UsageItem]
    total_candidate_count: Decimal
    truncated: bool
    coverage: CapabilityCoverage
    next_cursor: Cursor | None


class ActivityBucket(Wire):
    bucket_start: Timestamp
    bucket_end: Timestamp
    distinct_session_count: Decimal
    distinct_turn_count: Decimal
    current_closure_counts: ClosureCounts
    turn_result_evidence_counts: OutcomeCounts
    recorded_tool_invocation_count: Decimal
    recorded_skill_invocation_count: Decimal
    support: DedupeSupport


class ActivityResponse(ReportResponse):
    format: Literal["threadshare-insights-activity@v1"]
    bucket: BucketName
    time_zone: Literal["UTC"]
    window: ReportWindow
    closure_evaluated_at: Timestamp
    quiescence_seconds: int
    buckets: list[ActivityBucket]
    coverage: TurnCoverage
