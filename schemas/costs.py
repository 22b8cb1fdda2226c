"""This module defines the groupings of costs, and the report of them."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from .insights import Decimal, Wire

Period = Literal["day", "week", "month"]
CostGrouping = Literal[Period, "project", "model", "agent", "session", "branch", "pr", "subagent", "skill", "host"]
_ONE_GROUPING = f"(?:{'|'.join(get_args(CostGrouping))})"
CostGroupings = Annotated[str, Meta(pattern=f"^{_ONE_GROUPING}(?:,{_ONE_GROUPING})*$")]


class Tokens(Wire):
    """The four kinds do not overlap, and output includes reasoning. A kind is null if no response states it."""

    uncached_input: Decimal | None
    cache_read: Decimal | None
    cache_write: Decimal | None
    output: Decimal | None
    total: Decimal


class CostRow(Wire):
    session: str | None
    responses: int
    total_tokens: int
    usd: float | None
    # A day, a week's Monday, a project's folder, a session and so on. Several have a comma between them.
    key: str
    # The same by the name of each grouping; empty in the total.
    keys: dict[str, str]
    title: str | None
    response_count: Decimal
    tokens: Tokens
    # US dollars for the responses that have a price; null if none has.
    estimated_usd: Annotated[str, Meta(pattern=r"^[0-9]+\.[0-9]{6}$")] | None
    unpriced_response_count: Decimal
    unpriced_token_count: Decimal
    unpriced_models: list[str]


class CostReport(Wire):
    """`backlore cost --json` prints this report."""

    by: CostGroupings
    rows: list[CostRow]
    # Of all rows, before the limit.
    row_count: Decimal
    total: CostRow
