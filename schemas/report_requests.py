"""This module defines the requests of the report commands. An optional key is left out, never null."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType, field

from .insights import Cursor, Key, Limit, Timestamp, Wire

KindName = Literal["tool", "skill"]
ClosureName = Literal["hard-sealed", "quiescent", "open"]
OutcomeName = Literal["provider-completed", "abandoned", "unknown"]
StateName = Literal["pending", "completed", "failed", "cancelled", "unknown"]
BucketName = Literal["day", "week"]
SearchOrder = Literal["relevance", "observed-desc"]
UsageOrder = Literal[
    "recorded-invocation-count",
    "recorded-failing-invocation-count",
    "distinct-turn-count",
    "distinct-session-count",
    "distinct-dedupe-group-count",
    "last-used",
    "absolute-recorded-invocation-change",
]
DEFAULT_LIMIT = 50
_DISTINCT = Meta(extra_json_schema={"uniqueItems": True})
_Provider = Annotated[str, Meta(pattern=r"^[ -~]+$(?!\n)", max_length=64)]
_Keys = Annotated[list[Key], Meta(max_length=64), _DISTINCT]


def instant(timestamp: str) -> int:
    """Return a timestamp as epoch milliseconds. Raise ValueError for a day or an hour that does not exist."""
    return round(datetime.fromisoformat(timestamp).timestamp() * 1000)


class ReportWindow(Wire):
    """A window runs from the first time up to, but not including, the second."""

    observed_at_or_after: Timestamp
    observed_before: Timestamp

    def __post_init__(self) -> None:
        after, before = self.bounds
        if after >= before:
            raise ValueError("`observedAtOrAfter` must be earlier than `observedBefore`")

    @property
    def bounds(self) -> tuple[int, int]:
        return instant(self.observed_at_or_after), instant(self.observed_before)


class TurnFilters(Wire):
    """Any value of a list may match, all filters must, and an empty list is no filter."""

    providers: Annotated[list[_Provider], Meta(max_length=16), _DISTINCT] = field(default_factory=list)
    project_keys: _Keys = field(default_factory=list)
    closure_states: Annotated[list[ClosureName], _DISTINCT] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name, key in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True):
            if isinstance(values := getattr(self, name), list):
                if len(set(values)) != len(values):
                    raise ValueError(f"`{key}` has a value twice")
                # So that a cursor does not depend on their order.
                setattr(self, name, sorted(values))


class SearchFilters(TurnFilters):
    session_keys: _Keys = field(default_factory=list)
    observed_at_or_after: Timestamp | UnsetType = UNSET
    observed_before: Timestamp | UnsetType = UNSET
    result_evidence: Annotated[list[OutcomeName], _DISTINCT] = field(default_factory=list)
    tool_capability_keys: _Keys = field(default_factory=list)
    skill_capability_keys: _Keys = field(default_factory=list)
    capability_terminal_states: Annotated[list[StateName], _DISTINCT] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        after, before = self.bounds
        if after is not None and before is not None and after >= before:
            raise ValueError("`observedAtOrAfter` must be earlier than `observedBefore`")
        if self.capability_terminal_states and not (self.tool_capability_keys or self.skill_capability_keys):
            raise ValueError("`capabilityTerminalStates` needs `toolCapabilityKeys` or `skillCapabilityKeys`")

    @property
    def bounds(self) -> tuple[int | None, int | None]:
        after, before = self.observed_at_or_after, self.observed_before
        return None if after is UNSET else instant(after), None if before is UNSET else instant(before)


class SearchRequest(Wire):
    format: Literal["threadshare-insights-search-request@v1"]
    # Its length has an error code of its own, so the engine checks it.
    query: Annotated[str, Meta(extra_json_schema={"maxLength": 8192})] | UnsetType = UNSET
    filters: SearchFilters = field(default_factory=SearchFilters)
    order_by: SearchOrder | UnsetType = UNSET
    limit: Limit = DEFAULT_LIMIT
    path_limit: Annotated[int, Meta(ge=0, le=20)] = 10


class UsageRequest(Wire):
    format: Literal["threadshare-insights-usage-request@v1"]
    window: ReportWindow
    order_by: UsageOrder
    comparison_window: ReportWindow | UnsetType = UNSET
    filters: TurnFilters = field(default_factory=TurnFilters)
    limit: Limit = DEFAULT_LIMIT
    cursor: Cursor | UnsetType = UNSET


class ActivityRequest(Wire):
    format: Literal["threadshare-insights-activity-request@v1"]
    window: ReportWindow
    bucket: BucketName
    filters: TurnFilters = field(default_factory=TurnFilters)
