"""A selection is a resource's rows that satisfy a predicate, with the cheapest exact way to reach or count them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from apsw import format_sql_value as quoted

from ...schemas.facts import POSITION_BITS, POSITION_MASK, Completeness, State, place_of
from ...schemas.query import Predicate
from ...schemas.times import END_OF_TIME
from ..search import matches
from ..search.matches import Documents
from ..store.snapshot import SPANS, VISIBLE, Snapshot, through_spans
from . import predicates
from .registry import Field, Resource

_MOST_EDGES = 32
# Gives the columns of one row of the table (False) or of the rollup (True).
Columns = Callable[[bool], list[str]]


class Selection:
    """A selection writes SQL over the span `p`, its session `s` and the row `b`, with `bindings`.

    Spans are the outer loop, so a filter on the session or on time skips a span without reading its rows.
    """

    def __init__(self, snapshot: Snapshot, resource: Resource, where: Predicate | None) -> None:
        self.snapshot, self.resource = snapshot, resource
        self.bindings: dict[str, Any] = {"clock": snapshot.clock}
        self._hits: dict[tuple[str, ...], str] = {}
        self._compiler = predicates.Compiler(resource, self.bindings, self._hits_for)
        self.bind = self._compiler.bind
        # A text that every row matches. Its matches then lead to the rows, in place of the spans.
        self.text: str | None = None
        # Times, and numbers with their fields' extremes, at which the predicate may change its mind.
        self._edges: set[int] = set()
        self._number_edges: set[tuple[tuple[str, str], int]] = set()
        self._row_parts: list[Predicate] = []
        self._rolls = resource.rollup is not None
        # What holds for the span and the session, and what for the row.
        self.span_conditions, self._row_conditions = [VISIBLE], []
        self.after, self.before = 0, END_OF_TIME
        for part in predicates.conjuncts(where):
            self._add(part)
        if (self.after, self.before) != (0, END_OF_TIME):
            self.span_conditions.append(f"p.last_at >= {self.after} AND p.first_at < {self.before}")

    def rolls_up(self, fields: Iterable[Field] = ()) -> bool:
        """Tell whether the rollup can count these rows, grouped by these fields."""
        return self.text is None and self._rollup_decides and all(field.rolled == "value" for field in fields)

    def rows(self, *conditions: str, spans: Sequence[str] = ()) -> str:
        """Return FROM and WHERE for the matching rows themselves. Spans that fail `spans` need not be read."""
        table, outer = self.resource.table, [*self.span_conditions, *spans]
        not_copied = [] if table in ("sessions", "events") else ["NOT b.copied"]
        if table == "sessions":
            source = "sessions s"
        elif self.text is None:
            source = through_spans(table)
        else:
            source = f"{self._hits_for(self.text, *outer)} h CROSS JOIN sessions s ON s.id = h.id >> {POSITION_BITS}"
            source += f" CROSS JOIN {table} b ON b.id = h.id"
            outer = [condition for condition in self.span_conditions if not condition.startswith("p.")]
        return f"FROM {source} WHERE {' AND '.join([*outer, *not_copied, *self._row_conditions, *conditions])}"

    def weighted(self, columns: Columns, *, rolled: bool, spans: Sequence[str] = ()) -> str:
        """Return a query with the columns c0, c1, … in which one row may stand for many, if `rolled`.

        A span that a bound of the predicate cuts through is read from the table. In any other, the first time and the
        least numbers of a rollup's row decide for all that it counts.
        """
        if not rolled:
            return f"SELECT {_listed(columns(False))} {self.rows(spans=spans)}"
        counted = f"SELECT {_listed(columns(True))} {self.rolled_rows()}"
        return f"{counted} UNION ALL SELECT {_listed(columns(False))} {cut}" if (cut := self.cut_rows()) else counted

    def rolled_rows(self) -> str:
        """Return FROM and WHERE for the matching rows of the rollup, in the spans that no bound cuts."""
        whole = [*self.span_conditions, self._passes, f"{self._cut} IS NOT TRUE"]
        return f"FROM {through_spans(str(self.resource.rollup))} WHERE {' AND '.join(whole)}"

    def cut_rows(self) -> str | None:
        """Return FROM and WHERE for the matching rows that `rolled_rows` leaves out, if there can be any."""
        return self.rows(spans=[self._cut]) if self._edges or self._number_edges else None

    def passes_at(self, extreme: int) -> str:
        """Return the condition for a rollup's row to match by its least (0) or greatest (1) numbers, if it can tell."""
        parts = self._row_parts if self._rollup_decides else []
        return f"({' AND '.join(self._compiler.sql(part, extreme) for part in parts) or 1})"

    def rollup_has(self, condition: str) -> str:
        """Return the condition for the span to have such a row `b` in the rollup."""
        # Naming the session makes SQLite test the session's own conditions first.
        within = f"b.id BETWEEN p.id AND p.last_id AND b.id >> {POSITION_BITS} = s.id"
        return f"EXISTS (SELECT 1 FROM {self.resource.rollup} b WHERE {within} AND {condition})"

    def possible_spans(self) -> list[str]:
        """Return conditions that skip the spans in which the rollup shows no matching row."""
        if not self._row_conditions or not self._rollup_decides:
            return []
        return [f"({self._cut} OR {self.rollup_has(self._passes)})"]

    def plain_matches(self) -> tuple[int, list[str]]:
        """Return how many rows the text index can count alone, and conditions for the spans that hold the others.

        It can where a text's place tells whether its event passes, and every such event is dated and full.
        """
        if self.text is None or self.resource.table != "events" or not self._rollup_decides:
            return 0, []
        chosen = " AND ".join(self.span_conditions)
        sorts = self.snapshot.rows(
            f"""SELECT DISTINCT b.kind, b.role, {self._passes} IS TRUE FROM {through_spans("event_counts")}
                WHERE {chosen} AND b.searchable""",
            self.bindings,
        )
        places = {(kind, role): {place_of(kind, role, state) for state in State.names} for kind, role, _ in sorts}
        wanted = {place for kind, role, passes in sorts if passes for place in places[kind, role]}
        counted = " OR ".join(
            f"b.kind = {kind} AND b.role IS {quoted(role)}" for kind, role in places if places[kind, role] & wanted
        )
        plain = f"{self._passes} AND b.at IS NOT NULL AND b.completeness = {Completeness.FULL}"
        mixed = self.rollup_has(f"b.searchable AND ({plain}) IS NOT TRUE AND ({counted or 0})")
        rest = self.snapshot.temporary_table()
        self.snapshot.rows(
            f"CREATE TABLE {rest} AS SELECT p.id FROM {SPANS} WHERE {chosen} AND ({self._cut} OR {mixed})",
            self.bindings,
        )
        among = Documents(self.snapshot, [chosen, f"p.id NOT IN {rest}"], self.bindings)
        others = set[int]().union(*places.values()) - wanted
        return matches.count_short_matches(self.snapshot, self.text, among, wanted, others), [f"p.id IN {rest}"]

    @property
    def _rollup_decides(self) -> bool:
        return self._rolls and len(self._edges) + len(self._number_edges) <= _MOST_EDGES

    @cached_property
    def _passes(self) -> str:
        return self.passes_at(0)

    @property
    def _cut(self) -> str:
        """Return the condition for a bound of the predicate to cut through the span."""
        cuts = [f"p.first_at < {edge} AND {edge} <= p.last_at" for edge in sorted(self._edges)]
        if numbers := [f"{low} < {edge} AND {edge} <= {high}" for (low, high), edge in sorted(self._number_edges)]:
            cuts.append(self.rollup_has(f"({' OR '.join(numbers)})"))
        return f"({' OR '.join(cuts) or 0})"

    def _add(self, part: Predicate) -> None:
        if part.op == "match" and self.text is None and self.resource.matches == "b.id IN {hits}":
            self.text = str(part.value)
            return
        fields = [(self.resource.fields[str(leaf.field)], leaf) for leaf in predicates.leaves(part)]
        if all(field.of_session for field, _ in fields):
            self.span_conditions.append(self._compiler.sql(part))
            return
        for field, leaf in fields:
            if field.rolled == "bounds" and leaf.op != "contains":
                edges = {edge for range_ in predicates.time_ranges(leaf) for edge in range_}
                self._edges |= edges - {0, END_OF_TIME}
            elif field.extremes:
                self._number_edges |= {(field.extremes, edge) for edge in predicates.number_edges(field, leaf)}
            elif field.rolled != "value" and not (field.rolled in ("bounds", "null") and leaf.op == "exists"):
                self._rolls = False
        field, leaf = fields[0]
        self._row_parts.append(part)
        self._row_conditions.append(self._compiler.sql(part))
        if leaf is part:
            self._narrow(field, leaf)

    def _narrow(self, field: Field, leaf: Predicate) -> None:
        """Add what a leaf implies for the spans."""
        if field.rolled == "bounds" and leaf.op not in ("ne", "not-in", "contains", "exists"):
            lows, highs = zip(*predicates.time_ranges(leaf), strict=True)
            self.after, self.before = max(self.after, min(lows)), min(self.before, max(highs))
        elif field.locates and leaf.op in ("eq", "in"):
            domain, position = field.locates
            ids = [self.snapshot.locate(domain, key) or 0 for key in predicates.values_of(leaf)]
            self.span_conditions.append(f"s.id IN ({', '.join(str(id_ >> POSITION_BITS) for id_ in ids)})")
            positions = ", ".join(str(id_ & POSITION_MASK) for id_ in ids)
            self._row_conditions.insert(0, f"{position} & {POSITION_MASK} IN ({positions})")

    def _hits_for(self, text: str, *spans: str) -> str:
        if (key := (text, *spans)) not in self._hits:
            among = Documents(self.snapshot, spans, self.bindings)
            self._hits[key] = matches.matching_events(self.snapshot, text, among)
        return self._hits[key]


def _listed(columns: list[str]) -> str:
    return ", ".join(f"{column} AS c{n}" for n, column in enumerate(columns))
