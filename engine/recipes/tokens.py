"""Token totals. A total is known only if every event states its number: a missing one is never taken for zero."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...schemas.recipe_items import MetricCoverage, PerTokenNumber
from ..store.rollups import TOKEN_NUMBERS
from .base import Scope

_NUMBERS = TOKEN_NUMBERS[:6]


class TokenSums(NamedTuple):
    events: int = 0
    # In the order of PerTokenNumber: what was stated, and by how many events.
    sums: tuple[int, ...] = (0,) * 6
    stated: tuple[int, ...] = (0,) * 6

    @property
    def totals(self) -> PerTokenNumber[str | None]:
        pairs = zip(self.sums, self.stated, strict=True)
        return PerTokenNumber(*(str(total) if stated == self.events else None for total, stated in pairs))

    @property
    def coverage(self) -> PerTokenNumber[MetricCoverage]:
        return PerTokenNumber(*(MetricCoverage(str(stated), str(self.events)) for stated in self.stated))


def sums_by(scope: Scope, groups: list[str], least: str = "NULL") -> Iterator[tuple[list[Any], Any, TokenSums]]:
    """Each group's values, the least value of `least` in it, and its sums. All are SQL over `b` and its session."""
    keys = [f"k{n}" for n in range(len(groups))]

    def columns(rolled: bool) -> str:
        return ", ".join([*groups, least, "b.n" if rolled else "1", *(f"b.{number}" for number in _NUMBERS)])

    sums = [f"ifnull(sum({number}), 0)" for number in _NUMBERS]
    stated = [f"sum(n * ({number} IS NOT NULL))" for number in _NUMBERS]
    rows = scope.snapshot.rows(
        f"""WITH counted ({", ".join([*keys, "least", "n", *_NUMBERS])})
            AS ({scope.weighted("tokens", "token_counts", columns)})
            SELECT {", ".join([*keys, "min(least)", "sum(n)", *sums, *stated])}
            FROM counted GROUP BY {", ".join(keys)}"""
    )
    for row in rows:
        *group, least_value, events = row[:-12]
        yield group, least_value, TokenSums(events, row[-12:-6], row[-6:])
