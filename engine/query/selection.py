"""The rows of a resource that satisfy a predicate, and the cheapest exact way to reach or to count them."""

from collections.abc import Callable, Iterable
from typing import Any

from ...schemas.facts import POSITION_BITS, POSITION_MASK
from ...schemas.query import Predicate
from ...schemas.times import END_OF_TIME
from ..store.snapshot import VISIBLE, Snapshot
from ..text import matches
from . import predicates
from .fields import Field, Resource

_MOST_EDGES = 32
# Gives the columns of one row of the table (False) or of the rollup (True).
Columns = Callable[[bool], list[str]]


class Selection:
    """SQL here runs over the span `p`, its session `s` and the row `b`, with `bindings`.

    Spans are the outer loop, so a filter on the session or on time skips a span without reading its rows.
    """

    def __init__(self, snapshot: Snapshot, resource: Resource, where: Predicate | None) -> None:
        self.snapshot, self.resource = snapshot, resource
        self.bindings: dict[str, Any] = {"clock": snapshot.clock}
        self._hits: dict[str, str] = {}
        self._compiler = predicates.Compiler(resource, self.bindings, self._hits_for)
        self.bind = self._compiler.bind
        self._driver: str | None = None
        self._edges: set[int] = set()
        self._rolls = resource.rollup is not None
        # What holds for the span and the session, and what for the row.
        self.span_conditions, self._row_conditions = [VISIBLE], []
        self.after, self.before = 0, END_OF_TIME
        for part in predicates.conjuncts(where):
            self._add(part)
        if (self.after, self.before) != (0, END_OF_TIME):
            self.span_conditions.append(f"p.last_at >= {self.after} AND p.first_at < {self.before}")

    @property
    def walks_spans(self) -> bool:
        return self.resource.table != "sessions" and self._driver is None

    def rolls_up(self, fields: Iterable[Field] = ()) -> bool:
        """Whether the rollup can count these rows, grouped by these fields."""
        return self._rolls and len(self._edges) <= _MOST_EDGES and all(field.rolled == "value" for field in fields)

    def rows(self, *conditions: str) -> str:
        """The FROM and WHERE clauses for the matching rows themselves."""
        table = self.resource.table
        own = [] if table in ("sessions", "events") else ["NOT b.copied"]
        if table == "sessions":
            source = "sessions s"
        elif self._driver:
            source = f"{self._driver} h CROSS JOIN sessions s ON s.id = h.id >> {POSITION_BITS}"
            source += f" CROSS JOIN {table} b ON b.id = h.id"
        else:
            source = _through_spans(table)
        outer = [condition for condition in self.span_conditions if self.walks_spans or not condition.startswith("p.")]
        return f"FROM {source} WHERE {' AND '.join([*outer, *own, *self._row_conditions, *conditions])}"

    def weighted(self, columns: Columns, *, rolled: bool) -> str:
        """A query with the columns c0, c1, … in which one row may stand for many, if `rolled`.

        A span that a time bound cuts through is read from the table. Any other is wholly in or out, so the first
        time of a rollup's row decides for all that it counts.
        """
        if not rolled:
            return f"SELECT {_listed(columns(False))} {self.rows()}"
        cut = " OR ".join(f"p.first_at < {edge} AND {edge} <= p.last_at" for edge in sorted(self._edges))
        whole = [*self.span_conditions, *self._row_conditions, *([f"({cut}) IS NOT TRUE"] if cut else [])]
        counted = f"SELECT {_listed(columns(True))} FROM {_through_spans(str(self.resource.rollup))}"
        counted += f" WHERE {' AND '.join(whole)}"
        return f"{counted} UNION ALL SELECT {_listed(columns(False))} {self.rows(f'({cut})')}" if cut else counted

    def possible_spans(self) -> list[str]:
        """Conditions that skip the spans in which the rollup shows no matching row."""
        if not self._row_conditions or not self.rolls_up():
            return []
        cut = [f"p.first_at < {edge} AND {edge} <= p.last_at" for edge in sorted(self._edges)]
        counted = f"SELECT 1 FROM {self.resource.rollup} b WHERE b.id BETWEEN p.id AND p.last_id"
        counted = " AND ".join([counted, *self._row_conditions])
        return [f"({' OR '.join([*cut, f'EXISTS ({counted})'])})"]

    def _add(self, part: Predicate) -> None:
        fields = [(self.resource.fields[str(leaf.field)], leaf) for leaf in predicates.leaves(part)]
        if all(field.of_session for field, _ in fields):
            self.span_conditions.append(self._compiler.sql(part))
            return
        for field, leaf in fields:
            if field.rolled == "bounds" and leaf.op != "contains":
                self._edges.update(
                    {*(edge for range_ in predicates.time_ranges(leaf) for edge in range_)} - {0, END_OF_TIME}
                )
            elif field.rolled != "value" and not (field.rolled and leaf.op == "exists"):
                self._rolls = False
        field, leaf = fields[0]
        if leaf is part and leaf.op == "match" and not self._driver and self.resource.matches == "b.id IN {hits}":
            self._driver = self._hits_for(str(leaf.value))
            return
        self._row_conditions.append(self._compiler.sql(part))
        if leaf is part:
            self._narrow(field, leaf)

    def _narrow(self, field: Field, leaf: Predicate) -> None:
        """Adds what a leaf implies for the spans."""
        if field.rolled == "bounds" and leaf.op not in ("ne", "not-in", "contains", "exists"):
            lows, highs = zip(*predicates.time_ranges(leaf), strict=True)
            self.after, self.before = max(self.after, min(lows)), min(self.before, max(highs))
        elif field.locates and leaf.op in ("eq", "in"):
            domain, position = field.locates
            ids = [self.snapshot.locate(domain, key) or 0 for key in predicates.values_of(leaf)]
            self.span_conditions.append(f"s.id IN ({', '.join(str(id_ >> POSITION_BITS) for id_ in ids)})")
            self._row_conditions.insert(
                0, f"{position} & {POSITION_MASK} IN ({', '.join(str(id_ & POSITION_MASK) for id_ in ids)})"
            )

    def _hits_for(self, text: str) -> str:
        if text not in self._hits:
            self._hits[text] = matches.matching_events(self.snapshot, text)
        return self._hits[text]


def _through_spans(table: str) -> str:
    return f"""spans p CROSS JOIN sessions s ON s.id = p.id >> {POSITION_BITS}
               CROSS JOIN {table} b ON b.id BETWEEN p.id AND p.last_id"""


def _listed(columns: list[str]) -> str:
    return ", ".join(f"{column} AS c{n}" for n, column in enumerate(columns))
