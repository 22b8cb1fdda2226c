"""This module words quotas, for the command and the MCP tool alike."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from ..schemas import system, times
from ..schemas.text import Cell, Table, duration_text, joined, price_text

if TYPE_CHECKING:
    from ..schemas.everyday import Quota, Window

_NAMES = {300: "5 h", 10_080: "week"}


def window_name(minutes: int) -> str:
    return _NAMES.get(minutes) or duration_text(minutes * 60_000)


def clock_text(at: int, now: int) -> str:
    """Return a local time in the coming days, with its weekday unless it is today's."""
    moment, is_near = datetime.fromtimestamp(system.within_local_time(at / 1000)), abs(at - now) < 6 * times.DAY
    is_today = moment.date() == datetime.fromtimestamp(now / 1000).date()
    return moment.strftime("%H:%M" if is_today else "%a %H:%M" if is_near else "%b %d %H:%M")


def current_lines(quota: "Quota") -> Iterator[str]:
    """Yield a heading and two indented lines for each current window."""
    now = _time(quota.at)
    for window in quota.current:
        if window.resets_at:
            end, about = _time(window.resets_at), "resets" if window.source == "stated" else "probably resets"
            reset = f"{about} {clock_text(end, now)}, in {duration_text(end - now)}"
        else:
            reset = None
        used = window.used_percent is not None and f"{window.used_percent:g}% used"
        yield f"{window.agent}, {joined(_name(window), used, reset)}"
        stated = window.stated_at and f"percentage as of {times.age_text(_time(window.stated_at), now)}"
        yield f"  {joined(f'{window.total_tokens:,} tokens', window.responses and _price(window), stated)}"
        if window.tokens_per_hour is not None:
            price = window.usd_per_hour and f"{price_text(window.usd_per_hour)}/h"
            yield f"  {joined(f'{window.tokens_per_hour:,} tokens/h', price, _outlook(window, now))}"


def past_table(quota: "Quota") -> Table:
    def row(window: "Window") -> tuple[Cell, ...]:
        start, end = (
            times.local_text(_time(at))[:16].replace("T", " ") for at in (window.started_at, window.resets_at)
        )
        used = None if window.used_percent is None else f"{window.used_percent:g}%"
        price = _price(window) if window.responses else None
        end = end.removeprefix(start[:11])
        return window.agent, _name(window), start, end, used, window.responses, window.total_tokens, price

    columns = ("agent", "window", "from", "to", "used", "responses", "tokens", "price")
    is_inferred = any(window.source == "inferred" for window in (*quota.current, *quota.past))
    note = "A window without a percentage is inferred: five hours from the full hour of its first response."
    return Table(columns, list(map(row, quota.past)), note if is_inferred else "")


def _name(window: "Window") -> str:
    name = "last 7 days" if window.source == "rolling" else window_name(window.minutes)
    return f"{name} ({window.limit})" if window.limit else name


def _outlook(window: "Window", now: int) -> str | None:
    if window.full_at:
        return f"at this pace it runs out {clock_text(_time(window.full_at), now)}"
    if window.projected_percent is None or (window.used_percent or 0) >= 100:
        return None
    return f"at this pace {window.projected_percent:.0f}% by the reset"


def _price(window: "Window") -> str:
    return price_text(window.usd, is_partial=bool(window.unpriced_tokens))


def _time(timestamp: str | None) -> int:
    return times.recorded_time(timestamp) or 0
