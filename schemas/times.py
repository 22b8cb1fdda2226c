"""Times are UTC epoch milliseconds inside, and text only at the edges."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from .errors import UsageError

HOUR = 3_600_000
DAY = 24 * HOUR
# The year 9000: later times are damage, and could not be written in every zone.
END_OF_TIME = 221_845_392_000_000
_EPOCH = datetime(1970, 1, 1)
_UNITS = {"s": 1000, "m": 60_000, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY, "y": 365 * DAY}


def now() -> int:
    return time.time_ns() // 1_000_000


def utc_text(at: int) -> str:
    """The Insights form, 2026-10-30T08:52:49.000Z."""
    return f"{_minute_text(at // 60_000)}:{at // 1000 % 60:02}.{at % 1000:03}Z"


@lru_cache(maxsize=64)
def _minute_text(minute: int) -> str:
    """Neighbouring events share it, and spelling a date is the slow part."""
    return (_EPOCH + timedelta(minutes=minute)).isoformat(timespec="minutes")


def local_text(at: int) -> str:
    """The hub's form, 2026-10-30T16:52:49+08:00."""
    return datetime.fromtimestamp(at // 1000, UTC).astimezone().isoformat()


def recorded_time(value: object) -> int | None:
    """A log's ISO 8601 text (local time, if it names no zone) or epoch milliseconds. None for anything else."""
    try:
        at = round(datetime.fromisoformat(value).timestamp() * 1000) if type(value) is str else value
    except (ValueError, OverflowError, OSError):
        return None
    return at if type(at) is int and 0 <= at < END_OF_TIME else None


def typed_time(text: str, clock: int, *, end: bool = False) -> int:
    """A time as people type it: 7d, yesterday, 2026-10-30 or 2026-10-30 16:00. With `end`, a day means its end."""
    spelling = text.strip().upper()
    if age := re.fullmatch(r"(\d{1,9}) ?(S|MO|M|H|D|W|Y)", spelling):
        return max(0, clock - int(age[1]) * _UNITS[age[2].lower()])
    try:
        if spelling in ("TODAY", "YESTERDAY"):
            today = datetime.fromtimestamp(clock / 1000).date()
            spelling = (today - timedelta(days=spelling == "YESTERDAY")).isoformat()
        parts = re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?:[T ]+(.+))?", spelling)
        if parts:
            moment = datetime.fromisoformat(f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}T{parts[4] or '00:00'}")
            return round((moment + timedelta(days=end and not parts[4])).timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        pass
    raise UsageError(f"{text!r} is not a time.", "Write an age such as 7d, 12h or 2w, or a date such as 2026-10-30.")


def age_text(at: int, clock: int) -> str:
    age = clock - at
    if age < 0 or age >= 60 * DAY:
        return local_text(at)[:10]
    for size, unit in ((DAY, "d"), (HOUR, "h"), (60_000, "m")):
        if age >= size:
            return f"{age // size}{unit} ago"
    return "just now"
