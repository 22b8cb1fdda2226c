"""This module lays each agent's responses into its windows of five hours and of a week.

A percentage is given only where the agent stated one.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise
from typing import Literal

from ...schemas.agents import AGENTS
from ...schemas.everyday import Quota, Window
from ...schemas.facts import POSITION_BITS
from ...schemas.times import DAY, END_OF_TIME, HOUR, utc_text
from ..limits import Reading, noted_readings
from ..model.filters import Filters, Subset
from ..store.rollups import time_of
from ..store.snapshot import Snapshot
from .cost import Spending, spending_by
from .groupings import Grouping

_MINUTE, _FIVE_HOURS, _WEEK = 60_000, 300, 7 * 24 * 60
# A pace says little before so much of a window has passed.
_SHARE_FOR_A_PACE = 0.05
# A response's usage is logged at most this long before the limits that came with it.
_READING_LAG, _LONG_RESPONSE = 1000, 2 * _MINUTE


@dataclass(eq=False)
class _Span:
    """A span is a window before its responses are summed."""

    provider: str
    minutes: int
    start: int
    end: int
    source: Literal["stated", "inferred", "rolling"]
    readings: list[Reading] = field(default_factory=list)
    spent: Spending = field(default_factory=Spending)

    @property
    def limit(self) -> tuple[str, int, str]:
        """No response counts in two windows of one limit. A plan has a week or a month, not both."""
        return self.provider, min(self.minutes, _WEEK), self.readings[0].name if self.readings else ""

    @property
    def last_response(self) -> int:
        """A response that began before the reset is logged after it."""
        return self.end + _LONG_RESPONSE * (self.source == "stated")


def quota(subset: Subset, limit: int) -> Quota:
    """Return the current windows, and the newest past ones that reach into the subset's times."""
    snapshot, now = subset.snapshot, subset.snapshot.clock
    providers = [name for (name,) in snapshot.rows(f"SELECT DISTINCT provider FROM sessions s WHERE {subset.sessions}")]
    spans = [span for provider in sorted(providers, key=list(AGENTS).index) for span in _spans(snapshot, provider)]
    current = [span for span in spans if span.start <= now < span.end]
    past = [span for span in spans if subset.after < span.end <= now and span.start < subset.before]
    past.sort(key=lambda span: (-span.end, span.minutes))
    shown = [*current, *past[:limit]]
    for one_limit in {span.limit for span in shown}:
        _sum_up(snapshot, [span for span in spans if span.limit == one_limit], set(shown))
    windows = [_window(span, now) for span in current if span.source == "stated" or span.spent.responses]
    return Quota(utc_text(now), windows, [_window(span, now) for span in past[:limit]], len(past))


def _spans(snapshot: Snapshot, provider: str) -> list[_Span]:
    spans, now = list(_stated(snapshot, provider)), snapshot.clock
    spans += _inferred(snapshot, provider, [span for span in spans if span.minutes == _FIVE_HOURS])
    if not any(span.minutes >= _WEEK and span.start <= now < span.end for span in spans):
        spans.append(_Span(provider, _WEEK, now - 7 * DAY, now + 1, "rolling"))
    return sorted(spans, key=lambda span: (span.minutes, span.start))


def _stated(snapshot: Snapshot, provider: str) -> Iterator[_Span]:
    logged = snapshot.db.execute(
        f"""SELECT provider, minutes, at, used_percent, resets_at, name
            FROM limits b CROSS JOIN sessions s ON s.id = b.id >> {POSITION_BITS}
            WHERE {_of(snapshot, provider).sessions}"""
    )
    noted = (reading for reading in noted_readings(snapshot.places) if reading.provider == provider)
    windows: list[list[Reading]] = []
    for reading in sorted([*(Reading(*row) for row in logged), *noted], key=lambda r: (r.name, r.minutes, r.resets_at)):
        if not (windows and reading.is_in_window_of(windows[-1][-1])):
            windows.append([])
        windows[-1].append(reading)
    for readings in windows:
        minutes, end = readings[0].minutes, readings[-1].resets_at
        start = readings[0].resets_at - minutes * _MINUTE
        yield _Span(provider, minutes, start, end, "stated", sorted(readings, key=lambda reading: reading.at))


def _inferred(snapshot: Snapshot, provider: str, stated: list[_Span]) -> Iterator[_Span]:
    """Yield five hours from the full hour of each response that lies in no other window."""
    at, stated = time_of("b"), sorted(stated, key=lambda span: span.start)
    firsts = snapshot.rows(f"""
        SELECT min({at}) {_of(snapshot, provider).rows("tokens")} AND NOT b.copied
        GROUP BY {at} / {_MINUTE if stated else HOUR} ORDER BY 1""")
    end = 0
    for (first,) in firsts:
        later = bisect_right(stated, first, key=lambda span: span.start)
        if first >= (end := max(end, stated[later - 1].last_response if later else 0)):
            start = max(end, first // HOUR * HOUR)
            end = min(start + _FIVE_HOURS * _MINUTE, stated[later].start if stated[later:] else END_OF_TIME)
            yield _Span(provider, _FIVE_HOURS, start, end, "inferred")


def _sum_up(snapshot: Snapshot, spans: list[_Span], shown: set[_Span]) -> None:
    """Add the responses to those windows of one limit that are shown."""
    wanted = [span for span in spans if span in shown]
    since, until = min(span.start for span in wanted), max(span.last_response for span in wanted)
    windows = [span for span in spans if span.source != "rolling" and span.start < until and since < span.last_response]
    stretches = list(_owners(windows))
    rolling = [span for span in wanted if span.source == "rolling"]
    edges = sorted({edge for stretch in stretches for edge in stretch[:2]} | {span.start for span in rolling})
    place = partial(bisect_right, edges)
    grouping = Grouping(lambda responses: str(place(responses.first_at)), period=place, grain=1)
    sums = defaultdict(Spending, spending_by(_of(snapshot, spans[0].provider, since, until), [grouping]))
    for start, end, span in [*stretches, *((span.start, END_OF_TIME, span) for span in rolling)]:
        for number in range(place(start), place(end) + (end == END_OF_TIME)):
            span.spent.add(sums[(str(number),)])


def _owners(spans: list[_Span]) -> Iterator[tuple[int, int, _Span]]:
    """Yield stretches of time, each with the window that its responses count in.

    Windows overlap after a change of account or an early reset. Then it is the one that was last stated.
    """
    told = sorted(((one.at - _READING_LAG, n) for n, span in enumerate(spans) for one in span.readings))
    switches = [next(run) for _, run in groupby(told, key=lambda reading: reading[1])]
    starts = [(span.start, n) for n, span in enumerate(spans)]
    ends = [(at, -1, False) for span in spans for at in (span.end, span.last_response)]
    happenings = sorted([*((*one, False) for one in starts), *((*one, True) for one in switches), *ends])
    # The open windows, the one in use last.
    in_use: list[_Span] = []
    for (at, n, is_stated), (until, *_) in pairwise(happenings):
        if n >= 0:
            others = [span for span in in_use if span is not spans[n]]
            in_use = [*others, spans[n]] if is_stated or spans[n] in in_use else [spans[n], *others]
        in_use = [span for span in in_use if at < span.last_response]
        if at < until and (begun := [span for span in reversed(in_use) if span.start <= at]):
            yield at, until, max(begun, key=lambda span: at < span.end)


def _window(span: _Span, now: int) -> Window:
    spent, resets_at = span.spent, None if span.source == "rolling" else utc_text(span.end)
    usd = None if spent.dollars is None else round(float(spent.dollars), 6)
    counts = (spent.responses, spent.tokens, usd, spent.unpriced_tokens)
    window = Window(
        AGENTS[span.provider].hub_id, span.minutes, span.limit[2], span.source, utc_text(span.start), resets_at, *counts
    )
    if span.readings:
        peak = max(span.readings, key=lambda reading: (reading.used_percent, reading.at))
        # A new plan lowers the percentage of a running window.
        last = span.readings[-1] if now < span.end else peak
        window.used_percent, window.stated_at = last.used_percent, utc_text(last.at)
    if now < span.end and (passed := now - span.start) >= _SHARE_FOR_A_PACE * (span.end - span.start):
        window.tokens_per_hour = round(spent.tokens * HOUR / passed)
        window.usd_per_hour = usd and round(usd * HOUR / passed, 6)
        if used := window.used_percent:
            window.projected_percent = round(used * (span.end - span.start) / passed, 1)
            if used < 100 < window.projected_percent:
                window.full_at = utc_text(span.start + round(passed * 100 / used))
    return window


def _of(snapshot: Snapshot, provider: str, since: int | None = None, until: int | None = None) -> Subset:
    """Return all of an agent's work on every machine, since a limit is the account's."""
    return Subset(snapshot, Filters(since=since, until=until), f"s.provider = '{provider}'")
