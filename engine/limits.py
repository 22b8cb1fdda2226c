"""This module keeps the limits that an agent states only to its status line. It needs no store, and opens none."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import msgspec

from ..schemas.errors import BackloreError
from ..schemas.places import Places
from ..schemas.times import END_OF_TIME
from .store import journal

# The reset time of one window varies by some seconds from one statement to the next.
_SAME_WINDOW = 120_000
_TAIL_BYTES = 64 << 10
_Time = Annotated[int, msgspec.Meta(ge=0, lt=END_OF_TIME)]


class Reading(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    provider: str
    minutes: Annotated[int, msgspec.Meta(gt=0, lt=1 << 24)]
    at: _Time
    used_percent: float
    resets_at: _Time
    name: str = ""

    def is_in_window_of(self, other: "Reading") -> bool:
        is_same_limit = (self.provider, self.minutes, self.name) == (other.provider, other.minutes, other.name)
        return is_same_limit and abs(self.resets_at - other.resets_at) <= _SAME_WINDOW


def noted_readings(places: Places) -> Iterator[Reading]:
    for line in journal.read_lines(places.limits):
        with suppress(msgspec.ValidationError):
            yield msgspec.convert(line.content, Reading)


def _latest_readings(places: Places) -> list[Reading]:
    """Return the end of the journal, in a time that does not grow with it."""
    found = []
    with suppress(OSError), places.limits.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        for line in file:
            with suppress(msgspec.DecodeError):
                found.append(msgspec.json.decode(line, type=Reading))
    return found


def current_readings(
    places: Places, provider: str, stated: list[Reading], now: int, *, is_fresh: bool
) -> list[Reading]:
    """Keep what is new among the stated readings, and return the latest of each window that is running.

    An idle session goes on stating what it was last told, so a lower percentage counts only if `is_fresh`.
    """
    known = [one for one in _latest_readings(places) if one.provider == provider]
    current = {reading.minutes: reading for reading in known if now < reading.resets_at}
    for reading in stated:
        last = next((one for one in reversed(known) if reading.is_in_window_of(one)), None)
        if last and (
            last.used_percent == reading.used_percent or (last.used_percent > reading.used_percent and not is_fresh)
        ):
            current[reading.minutes] = last
        else:
            current[reading.minutes] = reading
            with suppress(OSError, BackloreError):
                journal.append_line(places.limits, msgspec.json.encode(reading))
    return [current[minutes] for minutes in sorted(current)]
