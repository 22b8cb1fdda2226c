"""This module prints Claude Code's status line, and keeps the limits that only that line's input states."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from ...engine.limits import Reading, current_readings
from ...schemas import times
from ...schemas.disk import LocalDisk
from ...schemas.places import Places
from ...schemas.text import clean, excerpt, joined, price_text
from ..quota_text import clock_text, window_name

_WINDOWS = {"five_hour": 300, "seven_day": 10_080}
_INPUT_BYTES = 1 << 20
# A session whose log grew so lately has just been told its limits.
_FRESH_MS = 10_000


def print_status_line() -> None:
    """Print one line whatever the input is, since the agent shows nothing of a command that fails."""
    given, now = None, times.now()
    with suppress(msgspec.DecodeError, RecursionError):
        if sys.stdin and not sys.stdin.isatty():
            given = msgspec.json.decode(sys.stdin.buffer.read(_INPUT_BYTES).decode("utf-8-sig", "replace"))
    context, cost = _number(given, "context_window", "used_percentage"), _number(given, "cost", "total_cost_usd")
    stated, log = list(_readings(given, now)), LocalDisk().info(str(_value(given, "transcript_path")).replace("\0", ""))
    is_fresh = bool(log and now - log.modified_at < _FRESH_MS)
    # A session that has had a response and states no limit is billed by the token.
    readings = (
        current_readings(Places.from_environment(), "claude", stated, now, is_fresh=is_fresh)
        if stated or not cost
        else []
    )
    limits = [
        f"{window_name(reading.minutes)} {reading.used_percent:.0f}% until {clock_text(reading.resets_at, now)}"
        for reading in readings
    ]
    model = excerpt(clean(str(_value(given, "model", "display_name") or "")), 40)
    line = joined(model, context is not None and f"context {context:.0f}%", cost and price_text(cost), *limits)
    sys.stdout.buffer.write(f"{line or 'backlore: no limit is stated yet'}\n".encode())


def _readings(given: Any, now: int) -> Iterator[Reading]:
    for key, minutes in _WINDOWS.items():
        used, seconds = (_number(given, "rate_limits", key, name) for name in ("used_percentage", "resets_at"))
        if used is not None and used <= 1000 and seconds and now < seconds * 1000 <= now + 2 * minutes * 60_000:
            yield Reading("claude", minutes, now, float(used), round(seconds * 1000))


def _value(given: Any, *keys: str) -> Any:
    for key in keys:
        given = given.get(key) if type(given) is dict else None
    return given


def _number(given: Any, *keys: str) -> float | None:
    return value if type(value := _value(given, *keys)) in (int, float) and 0 <= value < 1e15 else None
