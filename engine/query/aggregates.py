"""This module computes groups and their metrics, over the whole matching set or not at all."""

from operator import itemgetter
from typing import Any, NamedTuple

from msgspec import UNSET

from ...schemas.errors import RequestInvalid, TooBroad
from ...schemas.query import AggregateShape, Metric, Order
from ..model.filters import Tally
from .coverage import tally, tally_columns, tally_of
from .path_counts import count_paths
from .registry import Field, Resource, nest
from .selection import Selection

# These bound only what no rollup answers. Distinct values are bounded by the rows, and are counted on disk.
CANDIDATE_ROWS = 2_000_000
GROUPS = 200_000


class Measure(NamedTuple):
    name: str
    op: str
    field: Field | None

    @property
    def rolls_up(self) -> bool:
        if self.field is None or (self.field.rolled == "value" and self.op not in ("sum", "average")):
            return True
        if self.field.name == "observedAt":
            return self.field.rolled == "bounds" and self.op in ("min", "max")
        return self.field.rolled == "sum" and self.op != "distinct-count"

    @property
    def counts_sessions(self) -> bool:
        return self.op == "distinct-count" and self.field is not None and self.field.name == "sessionKey"

    def inputs(self, rolled: bool) -> list[str]:
        weight = "b.n" if rolled else "1"
        if self.field is None:
            return [weight]
        sql = self.field.sql
        if self.op == "average":
            return [sql, f"{weight} * ({sql} IS NOT NULL)"]
        if self.op == "distinct-count":
            # A number is cheaper to tell apart than a key.
            return ["s.id" if self.counts_sessions else sql]
        if rolled and self.field.extremes and self.op != "sum":
            return [self.field.extremes[self.op == "max"]]
        return ["b.last_at" if rolled and self.op == "max" and self.field.rolled == "bounds" else self.field.named(sql)]

    def reduced(self, column: str) -> str:
        templates = {"distinct-count": "count(DISTINCT {})", "min": "min({})", "max": "max({})"}
        return templates.get(self.op, "sum({})").format(column)

    def public(self, values: tuple[Any, ...]) -> Any:
        if values[0] is None:
            return None
        if self.op == "average":
            return {"sum": str(values[0]), "count": str(values[1])}
        return self.field.public(values[0]) if self.field and self.op in ("min", "max") else str(values[0])


class Groups(NamedTuple):
    page: list[dict[str, Any]]
    total: int
    tally: Tally


class Aggregate:
    """An aggregate groups rows. Its columns c0, c1, … are the group fields, each measure's inputs, and the tally's."""

    def __init__(self, resource: Resource, shape: AggregateShape, order_by: list[Order]) -> None:
        self._keys = [resource.field(name, "G") for name in shape.group_by]
        self.measures = [_measure(resource, metric) for metric in shape.metrics]
        for what, names in (
            ("groupBy", shape.group_by),
            ("metrics", [metric.name for metric in shape.metrics]),
            ("orderBy", [order.field for order in order_by]),
        ):
            if len(set(names)) < len(names):
                raise RequestInvalid(f"`{what}` has the same name twice.")
        self._columns: list[range] = []
        self._width = len(self._keys)
        for measure in self.measures:
            self._columns.append(range(self._width, self._width + len(measure.inputs(False))))
            self._width = self._columns[-1].stop
        self._ordering = self._ordering_sql(order_by)
        # The measure that decides the order first, if one does, and whether it descends.
        first = ((m, by.direction == "desc") for by in order_by[:1] for m in self.measures if m.name == by.field)
        self._leading = next(first, None)

    def run(self, selection: Selection, offset: int, limit: int) -> Groups:
        snapshot, table = selection.snapshot, selection.snapshot.temporary_table()
        by_path = self._is_by_path(selection) and self._count_by_path(selection, table, offset + limit)
        total, counted = by_path or self._reduce(selection, table)
        if total > GROUPS:
            raise TooBroad(
                f"The aggregate has more than {GROUPS:,} groups.", "Filter the rows, or group by fewer fields."
            )
        rows = snapshot.rows(f"SELECT * FROM {table} ORDER BY {self._ordering} LIMIT {limit} OFFSET {offset}")
        return Groups([self._group(row) for row in rows], total, counted)

    def _is_by_path(self, selection: Selection) -> bool:
        others = [key for key in self._keys if key.rolled != "list"]
        are_counts = all(measure.field is None or measure.counts_sessions for measure in self.measures)
        return len(others) < len(self._keys) and are_counts and selection.rolls_up(others)

    def _count_by_path(self, selection: Selection, table: str, needed: int) -> tuple[int, Tally] | None:
        """Do what `_reduce` does, unless the groups are too many for memory. The table may lack all but the first."""
        others = [n for n, key in enumerate(self._keys) if key.rolled != "list"]
        if (groups := count_paths(selection, [self._keys[n].sql for n in others])) is None:
            return None
        total = len(groups)
        if total > needed and (leading := self._leading):
            count, descending = itemgetter(2 if leading[0].counts_sessions else 1), leading[1]
            bound = sorted(map(count, groups), reverse=descending)[needed]
            groups = [group for group in groups if (count(group) >= bound if descending else count(group) <= bound)]
        columns = [f"?{4 + others.index(n)}" if n in others else "CAST(?1 AS TEXT)" for n in range(len(self._keys))]
        columns += ["?3" if measure.counts_sessions else "?2" for measure in self.measures]
        selection.snapshot.rows(f"CREATE TABLE {table} ({', '.join(f'c{n}' for n in range(self._width))})")
        # The condition only names the bindings that no measure may want.
        insert = f"INSERT INTO {table} SELECT {', '.join(columns)} WHERE ?2 AND ?3"
        selection.snapshot.db.executemany(insert, groups)
        return total, tally(selection)

    def _reduce(self, selection: Selection, table: str) -> tuple[int, Tally]:
        """Fill a table with the groups, and return their number and the tally of their rows."""
        snapshot = selection.snapshot
        rolled = selection.rolls_up(self._keys) and all(measure.rolls_up for measure in self.measures)
        if not rolled:
            _probe(selection)

        def inputs(of_rollup: bool) -> list[str]:
            measured = [sql for measure in self.measures for sql in measure.inputs(of_rollup)]
            return [*(key.sql for key in self._keys), *measured, *tally_columns(selection, of_rollup)]

        keys = [f"c{n}" for n in range(len(self._keys))]
        tallies = [f"c{self._width + n}" for n in range(4)]
        reduced = [
            f"{m.reduced(f'c{n}')} AS c{n}"
            for m, columns in zip(self.measures, self._columns, strict=True)
            for n in columns
        ]
        grouping = f"GROUP BY {', '.join(keys)}" if keys else ""
        snapshot.rows(
            f"""CREATE TABLE {table} AS SELECT {", ".join([*keys, *reduced, *(f"sum({c}) AS {c}" for c in tallies)])}
                FROM ({selection.weighted(inputs, rolled=rolled)}) {grouping}
                HAVING count(*) LIMIT {GROUPS + 1}""",
            selection.bindings,
        )
        total, *sums = snapshot.value(f"SELECT count(*), {', '.join(f'sum({c})' for c in tallies)} FROM {table}")
        return total, tally_of(selection, tuple(sums))

    def _group(self, row: tuple[Any, ...]) -> dict[str, Any]:
        return {
            "group": nest({key.name: key.public(value) for key, value in zip(self._keys, row, strict=False)}),
            "metrics": {
                m.name: m.public(row[c.start : c.stop]) for m, c in zip(self.measures, self._columns, strict=True)
            },
        }

    def _ordering_sql(self, order_by: list[Order]) -> str:
        by_key = {key.name: [key.named(f"c{n}")] for n, key in enumerate(self._keys)}
        by_metric = {}
        for measure, columns in zip(self.measures, self._columns, strict=True):
            value, count = f"c{columns[0]}", f"c{columns[-1]}"
            # Whole part, then remainder: one float would blur large averages.
            ratio = [f"{value} / {count}", f"1.0 * ({value} % {count}) / {count}"]
            by_metric[measure.name] = ratio if measure.op == "average" else [value]
        terms = []
        for order in order_by:
            if not (columns := by_metric.get(order.field) or by_key.get(order.field)):
                raise RequestInvalid(f"`orderBy` names {order.field!r}, which is neither a metric nor in `groupBy`.")
            terms += [f"{column} {order.direction}" for column in columns]
        return ", ".join([*terms, *(columns[0] for columns in by_key.values())])


def _measure(resource: Resource, metric: Metric) -> Measure:
    if (metric.op == "count") != (metric.field is UNSET):
        takes = "no" if metric.op == "count" else "a"
        raise RequestInvalid(f"In the metric {metric.name}, {metric.op} takes {takes} field.")
    field = None if metric.field is UNSET else resource.field(metric.field, "G")
    if field and metric.op in ("sum", "average") and field.type != "num":
        raise RequestInvalid(f"In the metric {metric.name}, {metric.op} needs a number, and {field.name} is none.")
    return Measure(metric.name, metric.op, field)


def _probe(selection: Selection) -> None:
    """Refuse too many rows before any is sorted. A table that is small enough as a whole needs no look."""
    snapshot, rollup = selection.snapshot, selection.resource.rollup
    if rollup is None or snapshot.value(f"SELECT total(n) FROM {rollup}") <= CANDIDATE_ROWS:
        return
    if snapshot.value(f"SELECT 1 {selection.rows()} LIMIT 1 OFFSET {CANDIDATE_ROWS}", selection.bindings):
        raise TooBroad(f"The aggregate would read more than {CANDIDATE_ROWS:,} rows.")
