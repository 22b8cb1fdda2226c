"""A tariff holds one model's rates, which may depend on the date, the time of day and the input's size."""

from bisect import bisect_left, bisect_right
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from ...schemas.times import DAY


class Rates(NamedTuple):
    """Rates are US dollars for one token of each kind, for one web search and for one request."""

    uncached_input: Decimal
    cache_read: Decimal
    cache_write: Decimal
    one_hour_cache_write: Decimal
    output: Decimal
    search: Decimal
    request: Decimal


class Tariff(Struct):
    # The UTC midnights at which a new price list starts.
    starts: list[int]
    # The milliseconds of a UTC day at which the rates may change.
    changes: list[int]
    # A response whose whole input is above one of these is priced at another rate, for all its tokens.
    thresholds: list[int]
    # By price list, then by part of the day, then by tier.
    table: list[list[list[Rates | None]]]

    def period(self, at: int) -> tuple[int, int]:
        """Return a value that is equal for two times only if the rates are the same from one to the other."""
        return (at // DAY, bisect_right(self.changes, at % DAY)) if self.starts or self.changes else (0, 0)

    def rates(self, at: int, whole_input: int) -> Rates | None:
        by_tier = self.table[bisect_right(self.starts, at)][bisect_right(self.changes, at % DAY)]
        return by_tier[bisect_left(self.thresholds, whole_input)]
