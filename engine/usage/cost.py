"""This module sums tokens and their estimated price, as if each response were priced alone."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from typing import NamedTuple, cast, get_args

from ...schemas.agents import AGENTS, session_name
from ...schemas.config import load_config
from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, Scope
from ...schemas.recall import CostGrouping
from ..model.filters import Subset
from ..model.prices import Tariff, tariff_of
from ..model.projects import projects_of
from ..store.rollups import BILLED_SEARCHES, NULL_NUMBERS, WHOLE_INPUT, time_of
from ..store.snapshot import VISIBLE, Snapshot, through_spans

UNKNOWN = "unknown"
PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(days=day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}
# Every time zone's midnight lies on a quarter of an hour.
_QUARTER_HOUR = 900_000
_KINDS = ("uncached_input", "cached_input", "cache_write_input", "output")
# By model and billing terms.
_Tariffs = Callable[[str | None, str | None], Tariff | None]


class _Batch(NamedTuple):
    """A batch holds responses of one span, one model and the same terms that state the same numbers."""

    span: int
    model: str | None
    billing: str | None
    responses: int
    first_at: int
    last_at: int
    undated: int
    null_numbers: int
    most_input: int
    one_hour_write: int | None
    searches: int
    uncached_input: int | None
    cache_read: int | None
    cache_write: int | None
    output: int | None


@dataclass(slots=True)
class Spending:
    """Spending sums responses. A kind of token is None if no response states it, and `dollars` if none has a price."""

    responses: int = 0
    uncached_input: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    output: int | None = None
    dollars: Decimal | None = None
    unpriced_responses: int = 0
    unpriced_tokens: int = 0
    unpriced_models: frozenset[str] = frozenset()
    # For coverage.
    undated: int = 0
    null_numbers: int = 0

    @property
    def tokens(self) -> int:
        return (self.uncached_input or 0) + (self.cache_read or 0) + (self.cache_write or 0) + (self.output or 0)

    def __add__(self, other: "Spending") -> "Spending":
        total = copy(self)
        total.add(other)
        return total

    def add(self, other: "Spending") -> None:
        for name in _SUMMED:
            if (more := getattr(other, name)) is not None:
                setattr(self, name, (getattr(self, name) or 0) + more)
        self.unpriced_models |= other.unpriced_models


_SUMMED = [name for name in Spending.__slots__ if name != "unpriced_models"]


class Costs(NamedTuple):
    by: CostGrouping
    # By day, a week's Monday, month, project's folder, model, agent or session's name.
    rows: dict[str, Spending]
    # Of all rows, whatever the limit.
    row_count: int
    total: Spending


def costs(subset: Subset, by: str, limit: int | None) -> Costs:
    """Return costs by group: periods newest first, and all else dearest first."""
    grouping = cost_grouping(by)
    groups = {key: spent for (key,), spent in spending_by(subset, [grouping]).items()}
    if grouping in PERIODS:
        keys = sorted(groups, reverse=True)
    else:
        keys = sorted(groups, key=lambda key: (-(groups[key].dollars or 0), -groups[key].tokens, key))
    return Costs(grouping, {key: groups[key] for key in keys[:limit]}, len(groups), sum(groups.values(), Spending()))


def cost_grouping(by: str) -> CostGrouping:
    if (name := by.strip().lower()) not in get_args(CostGrouping):
        raise UsageError(f"Cost is grouped by {', '.join(get_args(CostGrouping))}, not by {by!r}.")
    return cast(CostGrouping, name)


def spending_by(subset: Subset, by: Sequence[str]) -> dict[tuple[str, ...], Spending]:
    """Group spending by any of day, week, month, project, model, agent and session. Days are the local time zone's."""
    configured = load_config(subset.snapshot.places).prices
    tariffs = cache(lambda model, billing: tariff_of(model, billing, configured))
    names = [_namer(subset.snapshot, grouping) for grouping in by]
    groups = defaultdict[tuple[str, ...], Spending](Spending)
    for batch in _batches(subset, tariffs, by_day=any(grouping in PERIODS for grouping in by)):
        groups[tuple([name(batch) for name in names])].add(_priced(batch, tariffs(batch.model, batch.billing)))
    return dict(groups)


def _priced(batch: _Batch, tariff: Tariff | None) -> Spending:
    counts = batch[-4:]
    spent = Spending(batch.responses, *counts, undated=batch.undated, null_numbers=batch.null_numbers)
    stated = batch.uncached_input is not None or batch.output is not None
    if tariff and stated and (rates := tariff.rates(batch.first_at, batch.most_input)):
        uncached, read, written, output = (count or 0 for count in counts)
        one_hour = batch.one_hour_write or 0
        units = (uncached, read, written - one_hour, one_hour, output, batch.searches, batch.responses)
        spent.dollars = sum([rate * count for rate, count in zip(rates, units, strict=True)], Decimal())
    else:
        spent.unpriced_responses, spent.unpriced_tokens = batch.responses, spent.tokens
        spent.unpriced_models = frozenset([batch.model or UNKNOWN])
    return spent


def _batches(subset: Subset, tariffs: _Tariffs, *, by_day: bool) -> Iterator[_Batch]:
    """Yield batches whose responses have one rate and one day. Where the rollup cannot show that, they are read."""

    def is_uniform(batch: _Batch) -> bool:
        first, last, tariff = batch.first_at, batch.last_at, tariffs(batch.model, batch.billing)
        if batch.undated or first < subset.after or last >= subset.before or (by_day and _day(first) != _day(last)):
            return False
        if tariff is None:
            return True
        in_base_tier = not tariff.thresholds or batch.most_input <= tariff.thresholds[0]
        return in_base_tier and tariff.period(first) == tariff.period(last)

    rolled = defaultdict[tuple[int, str | None, str | None], list[_Batch]](list)
    for row in subset.snapshot.db.execute(f"""
        SELECT p.id, model, billing, n, at, b.last_at, n * (at IS NULL), n * ({NULL_NUMBERS} > 0), most_input,
               one_hour_write, billed_searches, {", ".join(_KINDS)}
        FROM {through_spans("token_counts")} WHERE {subset.spans}"""):
        rolled[row[:3]].append(_Batch._make(row))
    for group, batches in rolled.items():
        yield from batches if all(map(is_uniform, batches)) else _read(subset, group, tariffs(*group[1:]))


def _read(subset: Subset, group: tuple[int, str | None, str | None], tariff: Tariff | None) -> Iterator[_Batch]:
    at = time_of("b")
    grain = math.gcd(_QUARTER_HOUR, *(tariff.changes if tariff else ()))
    tier = " + ".join([f"({WHOLE_INPUT} > {size})" for size in tariff.thresholds] if tariff else ()) or "0"
    rows = subset.snapshot.rows(
        f"""SELECT ?1, model, billing, count(*), min({at}), max({at}), sum(at IS NULL), sum({NULL_NUMBERS} > 0),
                   max({WHOLE_INPUT}), sum(one_hour_write), sum({BILLED_SEARCHES}),
                   {", ".join(f"sum({kind})" for kind in _KINDS)}
            FROM tokens b
            WHERE id BETWEEN ?1 AND (SELECT last_id FROM spans WHERE id = ?1) AND model IS ?2 AND billing IS ?3
              AND NOT copied AND {subset.during(at)}
            GROUP BY {at} / {grain}, 2 * ({tier}) + (uncached_input IS NULL AND output IS NULL)""",
        group,
    )
    return map(_Batch._make, rows)


def _day(at: int) -> date:
    return date.fromtimestamp(at // 1000)


def _namer(snapshot: Snapshot, grouping: str) -> Callable[[_Batch], str]:
    if period := PERIODS.get(grouping):
        return lambda batch: period(_day(batch.first_at))
    if grouping == "model":
        return lambda batch: batch.model or UNKNOWN
    projects = projects_of(snapshot).by_key if grouping == "project" else {}
    names = {}
    for id_, (provider, native_id, project_key) in _owners(snapshot).items():
        if grouping == "project":
            names[id_] = projects[project_key].path if project_key else UNKNOWN
        else:
            names[id_] = AGENTS[provider].hub_id if grouping == "agent" else session_name(provider, native_id)
    return lambda batch: names[batch.span >> POSITION_BITS]


def _owners(snapshot: Snapshot) -> dict[int, tuple[str, str, str]]:
    """Map each session to the one whose spending it is: itself, or for a sub-agent the topmost that the store has."""
    rows = snapshot.rows(f"""
        SELECT id, (SELECT s.id FROM sessions s WHERE s.key = own.parent_key AND own.scope = {Scope.SUBAGENT}
                                                  AND {VISIBLE}), provider, native_id, project_key
        FROM sessions own WHERE id IN (SELECT id FROM sessions s WHERE {VISIBLE})""")
    parents, facts = {row[0]: row[1] for row in rows}, {row[0]: row[2:] for row in rows}
    owners = {}
    for id_ in facts:
        ancestors = [id_]
        while (parent := parents[ancestors[-1]]) is not None and parent not in ancestors:
            ancestors.append(parent)
        owners[id_] = facts[ancestors[-1]]
    return owners
