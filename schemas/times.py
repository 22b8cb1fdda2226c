"""This module parses and formats times. Times are UTC epoch milliseconds inside, and text only at the edges."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from . import system
from .errors import UsageError
from .patterns import regex

HOUR = 3_600_000
DAY = 24 * HOUR
# The year 9000: later times are damage, and could not be written in every zone.
END_OF_TIME = 221_845_392_000_000
_EPOCH = datetime(1970, 1, 1)
_UNITS = {"s": 1000, "m": 60_000, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY, "y": 365 * DAY}
_AGE = r"(?:LAST |PAST )?(\d{1,9}) ?(S|MO|M|H|D|W|Y|(?:SECOND|MINUTE|MIN|HOUR|DAY|WEEK|MONTH|YEAR)S?)(?: AGO)?"
_NO_TIME = "is not a time"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
# PowerShell writes /Date(1793350369000)/.
_EPOCH_NUMBER = regex(r"/DATE\((\d{1,15})(?:[+-]\d{4})?\)/|(\d{9,19}(?:\.\d+)?)")
_CLOCK = regex(
    r"(?:T|(?<!\d))(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)? ?(?P<half>[AP]M)?"
    r" ?(?P<utc>Z|UTC|GMT)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?!\d))?"
)
_FILLER = regex(r"\(.*\)|\b(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|\b(?:AT|OF)\b|(?<=\d)(?:ST|ND|RD|TH)\b|[年月日]")
# Epoch seconds end here, in the year 5138. Each thousandfold is the next smaller unit.
_LAST_SECOND = 10**11


def now() -> int:
    return time.time_ns() // 1_000_000


def utc_text(at: int) -> str:
    """Format a time in the Insights form, 2026-10-30T08:52:49.000Z."""
    return f"{_minute_text(at // 60_000)}:{at // 1000 % 60:02}.{at % 1000:03}Z"


@lru_cache(maxsize=64)
def _minute_text(minute: int) -> str:
    """Format a minute. Neighbouring events share it, and spelling a date is the slow part."""
    return (_EPOCH + timedelta(minutes=minute)).isoformat(timespec="minutes")


def local_text(at: int) -> str:
    """Format a time in the hub's form, 2026-10-30T16:52:49+08:00."""
    return datetime.fromtimestamp(system.within_local_time(at // 1000), UTC).astimezone().isoformat()


def recorded_time(value: object) -> int | None:
    """Parse a log's ISO 8601 text (local time, if it names no zone) or epoch milliseconds, or else return None."""
    try:
        at = round(datetime.fromisoformat(value).timestamp() * 1000) if type(value) is str else value
    except (ValueError, OverflowError, OSError):
        return None
    return at if type(at) is int and 0 <= at < END_OF_TIME else None


def typed_time(text: str, clock: int, *, end: bool = False) -> int:
    """Parse a time as people type it: 7d, yesterday, last month, 2026-10-30 or 2026-10-30 16:00.

    A day or a longer period means its start, and with `end` its end.
    """
    spelling = " ".join(text.upper().split())
    if spelling == "NOW":
        return clock
    if age := re.fullmatch(_AGE, re.sub(r"^PAST (?=[A-Z])", "1 ", spelling)):
        return max(0, clock - int(age[1]) * _UNITS["mo" if age[2].startswith("MO") else age[2][0].lower()])
    try:
        if parts := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?:[T ]+(.+))?", spelling):
            moment = datetime.fromisoformat(f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}T{parts[4] or '00:00'}")
            return round((moment + timedelta(days=end and not parts[4])).timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        pass
    from .periods import period_named

    if period := period_named(spelling, clock):
        return period[end]
    try:
        at = written_time(spelling)
        is_day = ":" not in spelling and not _EPOCH_NUMBER.fullmatch(spelling)
        return typed_time(local_text(at)[:10], clock, end=end) if is_day else at
    except ValueError as error:
        next_step = "Write it like 7d, 12h, yesterday, last month or 2026-10-30."
        cause = "" if str(error) == _NO_TIME else f": it {error}"
        raise UsageError(f"{text[:100]!r} {_NO_TIME}{cause}.", next_step) from None


def age_text(at: int, clock: int) -> str:
    """Return an age such as "3h ago", or the date if the time is in the future or at least 60 days old."""
    age = clock - at
    if age < 0 or age >= 60 * DAY:
        return local_text(at)[:10]
    for size, unit in ((DAY, "d"), (HOUR, "h"), (60_000, "m")):
        if age >= size:
            return f"{age // size}{unit} ago"
    return "just now"


def written_time(value: object) -> int:
    """Parse a time in any common spelling into epoch milliseconds.

    A text that names no zone is local time. A ValueError says what is wrong with the value.
    """
    text = " ".join(str(value).upper().split()) if type(value) in (str, int, float) else ""
    if len(text) > 100:
        at = None
    elif text.isdigit() and len(text) == len("YYYYMMDDHHMMSS"):
        at = recorded_time(f"{text[:8]}T{text[8:]}")
    elif epoch := _EPOCH_NUMBER.fullmatch(text):
        at = int(epoch[1]) if epoch[1] else _milliseconds(float(epoch[2]))
    elif (at := recorded_time(text)) is None:
        at = recorded_time(_as_iso(text))
    if at is None or at >= END_OF_TIME:
        raise ValueError(_NO_TIME)
    return at


def _milliseconds(count: float) -> int:
    while count >= _LAST_SECOND:
        count /= 1000
    return round(count * 1000)


def _as_iso(text: str) -> str | None:
    clock = _CLOCK.search(text)
    if not (date := _date(text.replace(clock[0], " ") if clock else text)) or not clock:
        return date
    hour = int(clock["hour"]) % 12 + (12 if clock["half"] == "PM" else 0) if clock["half"] else int(clock["hour"])
    zone = f"{clock['sign']}{clock['hours']:0>2}:{clock['minutes'] or '00'}" if clock["sign"] else clock["utc"] and "Z"
    return f"{date}T{hour:02}:{clock['minute']}:{clock['second'] or '00'}{clock['fraction'] or ''}{zone or ''}"


def _date(text: str) -> str | None:
    parts = re.findall(r"[0-9]+|[^\W0-9]+", _FILLER.sub(" ", text))
    numbers, words = [part for part in parts if part.isdecimal()], [part for part in parts if not part.isdecimal()]
    if words and words[0][:3] in _MONTHS and len(words) == 1 and len(numbers) == 2:
        (day, year), month = sorted(numbers, key=len), _MONTHS.index(words[0][:3]) + 1
    elif words or len(numbers) != 3:
        return None
    elif len(numbers[0]) == 4:
        year, month, day = numbers
    else:
        day, month, year = numbers
        # Dots stand only between a day and its month. Slashes and hyphens stand either way round.
        if "." not in text:
            month, day = sorted((day, month), key=int)
            if int(month) != int(day) <= 12:
                raise ValueError("could have the day or the month first")
    try:
        return datetime(int(year), int(month), int(day)).date().isoformat() if len(year) == 4 else None
    except (ValueError, OverflowError):
        return None
