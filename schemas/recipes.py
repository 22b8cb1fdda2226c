"""`insights recipe`: the request and the response that all recipes share."""

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, field, structs

from .insights import Coverage, Decimal, Key, Limit, Provenance, SnapshotId, SourceFreshness, Timestamp, Wire

RECIPE_REQUEST = "threadshare-insights-recipe-request@v1"
_DISTINCT_64 = Meta(max_length=64, extra_json_schema={"uniqueItems": True})
Names = Annotated[list[Annotated[str, Meta(min_length=1, max_length=256)]], _DISTINCT_64]
Keys = Annotated[list[Key], _DISTINCT_64]
Item = TypeVar("Item")


class Window(Wire):
    """From `after` up to, but not including, `before`."""

    after: Timestamp
    before: Timestamp

    def __post_init__(self) -> None:
        after, before = self.bounds
        if after >= before:
            raise ValueError("`after` must be earlier than `before`")

    @property
    def bounds(self) -> tuple[int, int]:
        after, before = (round(datetime.fromisoformat(text).timestamp() * 1000) for text in (self.after, self.before))
        return after, before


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
        """The filters that are set, by their names on the wire."""
        named = zip(self.__struct_encode_fields__, structs.astuple(self), strict=True)
        return {name: value for name, value in named if value}


class RecipeRequest(Wire):
    format: Literal["threadshare-insights-recipe-request@v1"]
    window: Window
    comparison_window: Window | None = None
    filters: RecipeFilters = field(default_factory=RecipeFilters)
    limit: Limit = 20
    allow_degraded: bool = False


class RecipeResponse(Wire, Generic[Item]):
    format: Literal["threadshare-insights-recipe@v1"]
    snapshot: SnapshotId
    source_freshness: SourceFreshness
    name: str
    window: Window
    comparison_window: Window | None
    evaluated_at: Timestamp
    items: Annotated[list[Item], Meta(max_length=50)]
    total_item_count: Decimal
    truncated: bool
    coverage: Coverage
    provenance: Provenance
