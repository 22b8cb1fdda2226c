"""This module finds a text in one session as a browser's own find would: anywhere in what the transcript shows.

It reads the texts, since the index knows only words and leaves copied history out.
"""

import re
import time
from typing import NamedTuple

from ...schemas.errors import TooLong
from .transcript import Item, Transcript

_LONGEST, _BATCH = 1000, 200
_BEFORE, _AFTER = 60, 140
_BLANKS = re.compile(r"\s+")


class Occurrence(NamedTuple):
    """This is the first match in an item, with some of the text on either side."""

    position: int
    kind: str
    tool: str | None
    before: str
    match: str
    after: str


class Found(NamedTuple):
    occurrences: list[Occurrence]
    # The position from which to go on, now or when the session has grown.
    next_start: int
    is_finished: bool


def phrase_pattern(text: str) -> re.Pattern[str]:
    """Return what matches a text in any letter case, and with any white space between its words."""
    if len(text) > _LONGEST:
        raise TooLong(f"The text to find has more than {_LONGEST:,} characters.", "Shorten it.")
    return re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)


def find(transcript: Transcript, text: str, start: int, limit: int, seconds: float) -> Found:
    """Read on from a position until so many items match, or the time is up."""
    pattern, deadline, found = phrase_pattern(text), time.monotonic() + seconds, list[Occurrence]()
    while page := transcript.page(_BATCH, start=start):
        for item in page:
            if len(found) == limit or time.monotonic() > deadline:
                return Found(found, item.position, False)
            found += filter(None, [_occurrence(item, pattern)])
        start = page.next_start
    return Found(found, start, True)


def _occurrence(item: Item, pattern: re.Pattern[str]) -> Occurrence | None:
    if not (first := item.first_match(pattern)):
        return None
    text, (start, end) = first[1].string, first[1].span()
    before = "…" * (start > _BEFORE) + text[max(0, start - _BEFORE) : start].lstrip()
    after = text[end : end + _AFTER].rstrip() + "…" * (end + _AFTER < len(text))
    parts = (_BLANKS.sub(" ", part) for part in (before, text[start:end], after))
    return Occurrence(item.position, item.kind, item.tool, *parts)
