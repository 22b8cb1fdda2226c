"""Times in files that people and their scripts write: any spelling that has one meaning."""

import re
from datetime import datetime

from .times import END_OF_TIME, recorded_time

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
# PowerShell writes /Date(1793350369000)/.
_EPOCH = re.compile(r"/DATE\((\d{1,15})(?:[+-]\d{4})?\)/|(\d{9,19}(?:\.\d+)?)")
_CLOCK = re.compile(
    r"(?:T|(?<!\d))(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)? ?(?P<half>[AP]M)?"
    r" ?(?P<utc>Z|UTC|GMT)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?!\d))?"
)
_FILLER = re.compile(r"\(.*\)|\b(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|\b(?:AT|OF)\b|(?<=\d)(?:ST|ND|RD|TH)\b|[年月日]")
# Epoch seconds end here, in the year 5138. Each thousandfold is the next smaller unit.
_LAST_SECOND = 10**11


def written_time(value: object) -> int:
    """Epoch milliseconds; a text that names no zone is local time. A ValueError says what is wrong with the value."""
    text = " ".join(str(value).upper().split()) if type(value) in (str, int, float) else ""
    if len(text) > 100:
        at = None
    elif text.isdigit() and len(text) == len("YYYYMMDDHHMMSS"):
        at = recorded_time(f"{text[:8]}T{text[8:]}")
    elif epoch := _EPOCH.fullmatch(text):
        at = int(epoch[1]) if epoch[1] else _milliseconds(float(epoch[2]))
    elif (at := recorded_time(text)) is None:
        at = recorded_time(_as_iso(text))
    if at is None or at >= END_OF_TIME:
        raise ValueError("is not a time")
    return at


def _milliseconds(count: float) -> int:
    while count >= _LAST_SECOND:
        count /= 1000
    return round(count * 1000)


def _as_iso(text: str) -> str | None:
    clock = _CLOCK.search(text)
    if not (date := _date(text.replace(clock[0], " ") if clock else text)) or not clock:
        return date
    hour = int(clock["hour"]) % 12 + 12 * (clock["half"] == "PM") if clock["half"] else int(clock["hour"])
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
