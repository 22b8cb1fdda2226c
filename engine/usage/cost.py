"""This module sums tokens and their estimated price, as if each response were priced alone."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from ...schemas.facts import POSITION_BITS
from ..model.filters import Subset
from ..model.prices import Prices
from ..model.tariffs import Tariff
from ..store.rollups import BILLED_SEARCHES, NULL_NUMBERS, WHOLE_INPUT, time_of
from ..store.snapshot import Snapshot, through_spans
from .groupings import PERIODS, UNKNOWN, Grouping, Groupings, grouping_names

_KINDS = ("uncached_input", "cached_input", "cache_write_input", "output")
# The columns that `pricer` needs, over the row `b` of tokens.
PRICED_COLUMNS = f"""b.id, b.scope, b.model, b.billing, 1, {time_of("b")}, {time_of("b")}, 0, 0, {WHOLE_INPUT},
    one_hour_write, {BILLED_SEARCHES}, {", ".join(_KINDS)}"""
# By model and billing terms.
_Tariffs = Callable[[str | None, str | None], Tariff | None]
# Two ids, a model and billing terms.
_Group = tuple[int, int, str | None, str | None]
_Number = TypeVar("_Number", int, Decimal)


class _Batch(NamedTuple):
    """A batch holds responses of one span, one model and the same terms that state the same numbers."""

    # Of the first.
    id: int
    scope: int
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
        self.responses += other.responses
        self.uncached_input = _plus(self.uncached_input, other.uncached_input)
        self.cache_read = _plus(self.cache_read, other.cache_read)
        self.cache_write = _plus(self.cache_write, other.cache_write)
        self.output = _plus(self.output, other.output)
        self.dollars = _plus(self.dollars, other.dollars)
        self.undated += other.undated
        self.null_numbers += other.null_numbers
        if other.unpriced_responses:
            self.unpriced_responses += other.unpriced_responses
            self.unpriced_tokens += other.unpriced_tokens
            self.unpriced_models |= other.unpriced_models


def _plus(one: _Number | None, other: _Number | None) -> _Number | None:
    return other if one is None else one if other is None else one + other


def total_of(parts: Iterable[Spending]) -> Spending:
    total = Spending()
    for part in parts:
        total.add(part)
    return total


class Costs(NamedTuple):
    # One grouping, or several with commas between them.
    by: str
    # By day, a week's Monday, month, project's folder, session's name and so on. With several groupings, by a tuple.
    rows: dict[Any, Spending]
    # Of all rows, whatever the limit.
    row_count: int
    total: Spending


def costs(subset: Subset, by: str | Sequence[str], limit: int | None, within: Mapping[str, str] | None = None) -> Costs:
    """Return costs by group, and within that by the next: periods newest first, and all else dearest first."""
    names = grouping_names(by)
    groups = spending_by(subset, names, within)
    keys = list(groups)
    for depth, name in reversed(list(enumerate(names, 1))):
        sums = groups if depth == len(names) else _sums_at(depth, groups)
        if name in PERIODS:
            keys.sort(key=itemgetter(slice(depth)), reverse=True)
        else:
            ranks = {key: (-(one.dollars or 0), -one.tokens, key) for key, one in sums.items()}
            keys.sort(key=lambda key, ranks=ranks, depth=depth: ranks[key[:depth]])
    rows = {key if len(names) > 1 else key[0]: groups[key] for key in keys[:limit]}
    return Costs(",".join(names), rows, len(groups), total_of(groups.values()))


def _sums_at(depth: int, groups: dict[tuple[str, ...], Spending]) -> dict[tuple[str, ...], Spending]:
    sums = defaultdict[tuple[str, ...], Spending](Spending)
    for key, spent in groups.items():
        sums[key[:depth]].add(spent)
    return sums


def spending_by(
    subset: Subset, by: Sequence[str | Grouping], within: Mapping[str, str] | None = None
) -> dict[tuple[str, ...], Spending]:
    """Sum spending by several groupings at once. Days are the local time zone's.

    `within` keeps only one group of each of its groupings, such as one model.
    """
    tariffs, known = _tariffs(subset.snapshot), Groupings(subset.snapshot)
    kept = [(grouping_names(name)[0], group) for name, group in (within or {}).items()]
    kept += [("branch", branch.strip())] if (branch := subset.filters.branch) else []
    groupings = [known.by(one) if isinstance(one, str) else one for one in (*by, *(name for name, _ in kept))]
    wanted = tuple(group for _, group in kept)
    groups = defaultdict[tuple[str, ...], Spending](Spending)
    for batch in _batches(subset, tariffs, groupings):
        key = tuple([grouping.name(batch) for grouping in groupings])
        if key[len(by) :] == wanted:
            groups[key[: len(by)]].add(_priced(batch, tariffs(batch.model, batch.billing)))
    return dict(groups)


def pricer(snapshot: Snapshot) -> Callable[[Sequence[Any]], Decimal | None]:
    """Return a function that prices one response, given its `PRICED_COLUMNS`."""
    tariffs = _tariffs(snapshot)
    return lambda row: _priced(batch := _Batch._make(row), tariffs(batch.model, batch.billing)).dollars


def _tariffs(snapshot: Snapshot) -> _Tariffs:
    return cache(Prices(snapshot.places).tariff)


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


def _batches(subset: Subset, tariffs: _Tariffs, groupings: list[Grouping]) -> Iterator[_Batch]:
    """Yield batches whose responses have one rate and one group. Where the rollup cannot show that, they are read."""
    periods, changes = (
        [one.period for one in groupings if one.period],
        [one.changes for one in groupings if one.changes],
    )
    grain = math.gcd(Grouping._field_defaults["grain"], *(one.grain for one in groupings))

    def is_uniform(batch: _Batch) -> bool:
        first, last, tariff = batch.first_at, batch.last_at, tariffs(batch.model, batch.billing)
        if batch.undated or first < subset.after or last >= subset.before:
            return False
        if any(period(first) != period(last) for period in periods):
            return False
        if tariff is None:
            return True
        in_base_tier = not tariff.thresholds or batch.most_input <= tariff.thresholds[0]
        return in_base_tier and tariff.period(first) == tariff.period(last)

    rows = subset.snapshot.db.execute(f"""
        SELECT p.id, p.last_id, b.id, b.scope, model, billing, n, at, b.last_at, n * (at IS NULL),
               n * ({NULL_NUMBERS} > 0), most_input, one_hour_write, billed_searches, {", ".join(_KINDS)}
        FROM {through_spans("token_counts")} WHERE {subset.spans} ORDER BY p.id""")
    for (span, last_id, model, billing), batches in _by_span_and_terms(rows):
        first_id = min(batch.id for batch in batches)
        cuts = sorted({id_ for ids in changes for id_ in ids(span >> POSITION_BITS) if first_id < id_ <= last_id})
        if not cuts and all(map(is_uniform, batches)):
            yield from batches
        else:
            for start, end in pairwise([span, *cuts, last_id + 1]):
                yield from _read(subset, (start, end, model, billing), tariffs(model, billing), grain)


def _by_span_and_terms(rows: Iterable[Any]) -> Iterator[tuple[_Group, list[_Batch]]]:
    """Gather rows of a span, its last id and a batch. They arrive in the order of the spans."""
    for _, of_span in groupby(rows, itemgetter(0)):
        groups: dict[_Group, list[_Batch]] = {}
        for row in of_span:
            batch = _Batch._make(row[2:])
            groups.setdefault((row[0], row[1], batch.model, batch.billing), []).append(batch)
        yield from groups.items()


def _read(subset: Subset, group: _Group, tariff: Tariff | None, grain: int) -> Iterator[_Batch]:
    """Sum the responses from one id up to another that have one model and the same terms."""
    at, grain = time_of("b"), math.gcd(grain, *(tariff.changes if tariff else ()))
    tier = " + ".join([f"({WHOLE_INPUT} > {size})" for size in tariff.thresholds] if tariff else ()) or "0"
    rows = subset.snapshot.rows(
        f"""SELECT min(id), scope, model, billing, count(*), min({at}), max({at}), sum(at IS NULL),
                   sum({NULL_NUMBERS} > 0), max({WHOLE_INPUT}), sum(one_hour_write), sum({BILLED_SEARCHES}),
                   {", ".join(f"sum({kind})" for kind in _KINDS)}
            FROM tokens b
            WHERE id >= ?1 AND id < ?2 AND model IS ?3 AND billing IS ?4 AND NOT copied AND {subset.during(at)}
            GROUP BY {at} / {grain}, scope, 2 * ({tier}) + (uncached_input IS NULL AND output IS NULL)""",
        group,
    )
    return map(_Batch._make, rows)
