"""This module finds the stretch of time that words such as "last week", "in March" or "三天前" name."""

import re
from calendar import monthrange
from datetime import date, datetime, timedelta
from typing import NamedTuple

_MONTHS = ["january", "february", "march", "april", "may", "june", "july"]
_MONTHS += ["august", "september", "october", "november", "december"]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_MONTH = "|".join([*_MONTHS, "sept", *(month[:3] for month in _MONTHS)])
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "a few": 3, "a couple of": 2}
_COUNTS |= {"一": 1, "两": 2, "三": 3, "四": 4, "五": 5, "六": 6, "几": 3}
_UNITS = {"天": "day", "周": "week", "星期": "week", "月": "month", "年": "year"}
# So many of a unit before the current one.
_NAMED = {
    **dict.fromkeys(["today", "this morning", "今天"], (0, "day")),
    **dict.fromkeys(["yesterday", "last night", "昨天", "昨晚"], (1, "day")),
    "前天": (2, "day"),
    "今年": (0, "year"),
    "去年": (1, "year"),
}
_DAY, _YEAR = r"[0-3]?\d(?!\d)", r"(?:19|20)\d\d(?!\d)"
# Each is tried only if the text has a hint of it, since compiling it takes longer than many a search.
_RELATIVE = (
    rf"\b(?P<which>last|this|past) (?P<unit>week|month|year|{'|'.join(_WEEKDAYS)})(?:end)?\b"
    r"|(?P<which_zh>[上本这])个?(?P<unit_zh>周|星期|月)"
    rf"|(?<![a-z\d])(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) ?个?"
    r"(?P<ago>day|week|month|year|天|周|星期|月|年)(?:s? ago\b|前)"
)
_DATES = (
    rf"(?<![\w/.-])(?P<year>{_YEAR})[-/.](?P<month>\d\d?)(?:[-/.](?P<day>{_DAY}))?(?![\w/-])",
    rf"(?:(?P<year>{_YEAR})年)?(?P<month>\d\d?)月份?(?:(?P<day>{_DAY})[日号])?",
    rf"\b(?P<day>{_DAY})(?:st|nd|rd|th)? (?:of )?(?P<month>{_MONTH})\b(?:,? ?(?P<year>{_YEAR}))?",
    rf"\b(?P<month>{_MONTH})\b\.? (?P<day>{_DAY})(?:st|nd|rd|th)?(?:,? ?(?P<year>{_YEAR}))?",
    rf"\b(?P<month>{_MONTH})\b,? (?:of )?(?P<year>{_YEAR})",
    rf"\b(?:in|during|last|early|late|mid|of|since) (?P<month>{'|'.join(_MONTHS)})\b",
    rf"\b(?:in|during|of) (?P<year>{_YEAR})",
)
_YEARS_BACK = 10


class Period(NamedTuple):
    """A period has a start and an end in each year that it may mean, the latest first."""

    # As they stand in the text.
    words: str
    ranges: list[tuple[int, int]]


def period_in(text: str, clock: int) -> Period | None:
    """Return the first period that a text names. Days are local, and a week starts on Monday."""
    today, lower = datetime.fromtimestamp(clock / 1000).date(), text.lower()
    try:
        for name, (count, unit) in _NAMED.items():
            if name in lower and (found := re.search(rf"(?<![a-z_/]){name}(?![a-z_(])", text, re.I)):
                return Period(found[0], [_unit_before(today, count, unit)])
        has_hint = any(word in lower for word in ("last", "this", "past", "ago")) or not text.isascii()
        if has_hint and (found := re.search(_RELATIVE, text, re.I)):
            return Period(found[0], [_relative(found, today)])
        has_hint = re.search(r"(?:19|20)\d\d|月", text) or set(re.findall("[a-z]+", lower)) & set(_MONTH.split("|"))
        for pattern in _DATES if has_hint else ():
            if found := re.search(pattern, text, re.I):
                return Period(found[0], _dated(found.groupdict(), today))
    except (ValueError, OverflowError, OSError):
        pass
    return None


def period_named(text: str, clock: int) -> tuple[int, int] | None:
    """Return the start and the end of the latest period that a whole text is the name of."""
    name = re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", text.lower())
    for words in (name, f"in {name}", f"last {name}" if name in _WEEKDAYS else ""):
        if (period := period_in(words, clock)) and period.words == words:
            return period.ranges[0]
    return None


def _relative(found: re.Match[str], today: date) -> tuple[int, int]:
    if count := (found["count"] or "").lower():
        return _unit_before(today, _COUNTS.get(count) or int(count), _UNITS.get(found["ago"], found["ago"].lower()))
    which, unit = (found["which"] or found["which_zh"]).lower(), (found["unit"] or _UNITS[found["unit_zh"]]).lower()
    if unit in _WEEKDAYS:
        return _unit_before(today, (today.weekday() - _WEEKDAYS.index(unit)) % 7 or 7, "day")
    start, end = _unit_before(today, which in ("last", "past", "上"), unit)
    return start, _unit_before(today, 0, unit)[1] if which == "past" else end


def _unit_before(today: date, count: int, unit: str) -> tuple[int, int]:
    if unit == "day":
        return _days(today - timedelta(count), 1)
    if unit == "week":
        return _days(today - timedelta(today.weekday() + 7 * count), 7)
    if unit == "year":
        return _calendar(today.year - count, 0, 0)
    year, month = divmod(today.year * 12 + today.month - 1 - count, 12)
    return _calendar(year, month + 1, 0)


def _dated(parts: dict[str, str | None], today: date) -> list[tuple[int, int]]:
    month, day = (parts.get("month") or "0").lower(), int(parts.get("day") or 0)
    number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
    if year := parts.get("year"):
        return [_calendar(int(year), number, day)]
    latest = today.year - ((number, day) > (today.month, today.day))
    return [
        _calendar(latest - back, number, min(day, monthrange(latest - back, number)[1])) for back in range(_YEARS_BACK)
    ]


def _calendar(year: int, month: int, day: int) -> tuple[int, int]:
    """Return a day, or with 0 for the day a month, or with 0 for both a year."""
    first = date(year, month or 1, day or 1)
    return _days(first, 1 if day else monthrange(year, month)[1] if month else (date(year + 1, 1, 1) - first).days)


def _days(first: date, count: int) -> tuple[int, int]:
    start = datetime(first.year, first.month, first.day)
    return round(start.timestamp() * 1000), round((start + timedelta(count)).timestamp() * 1000)
