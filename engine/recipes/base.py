"""What a recipe is, what it is given, and what it hands back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from apsw import format_sql_value as quoted

from ...schemas.agents import provider_named
from ...schemas.facts import Kind
from ...schemas.insights import ProvenanceField
from ...schemas.query import Predicate, leaf
from ...schemas.recipes import RecipeRequest, Window
from ...schemas.times import END_OF_TIME, utc_text
from ..query.coverage import Tally
from ..query.registry import EFFECTIVE_TIME, KIND_ALIASES, RESOURCES
from ..query.selection import Selection
from ..sessions import Filters, session_conditions
from ..store.keys import capability_key
from ..store.rollups import EVENT_NULL_NUMBERS
from ..store.snapshot import VISIBLE, Snapshot, through_spans
from ..store.turn_tools import time_of
from .tables import Names, Table


class Scope:
    """A request's window and its filters on sessions, as SQL that needs no bindings.

    `narrowed` adds what people filter by: a folder, a host, a session's name. Its times are ignored.
    """

    def __init__(self, snapshot: Snapshot, request: Any, narrowed: Filters) -> None:
        self.snapshot, self.request, self.narrowed = snapshot, request, narrowed
        self.window: Window = request.window
        self.after, self.before = self.window.bounds

    def between(self, after: int, before: int) -> "Scope":
        """The same sessions in another window."""
        other = copy(self)
        other.window, other.after, other.before = Window(utc_text(after), utc_text(before)), after, before
        return other

    @cached_property
    def sessions(self) -> str:
        """The condition for the session `s` to be visible and chosen."""
        filters, bindings = self.request.filters, {}
        conditions = session_conditions(self.snapshot, self.narrowed, bindings)
        providers = [provider_named(name) or name for name in filters.providers]
        lists = {"provider": providers, "project_key": filters.project_keys, "key": filters.session_keys}
        for column, values in lists.items():
            if values:
                conditions.append(f"s.{column} IN (SELECT value FROM json_each(:{column}))")
                bindings[column] = msgspec.json.encode(values).decode()
        if not conditions:
            return f"+{VISIBLE}"
        table = self.snapshot.temporary_table()
        self.snapshot.rows(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY)")
        self.snapshot.rows(
            f"INSERT INTO {table} SELECT id FROM sessions s WHERE {' AND '.join([VISIBLE, *conditions])}", bindings
        )
        return f"+s.id IN {table}"

    @property
    def spans(self) -> str:
        """The condition for the span `p` of the session `s` to reach into the scope."""
        # The plus keeps spans in the order of their ids, which is the order of every other table.
        return f"+p.last_at >= {self.after} AND p.first_at < {self.before} AND {self.sessions}"

    def during(self, time: str) -> str:
        return f"{time} >= {self.after} AND {time} < {self.before}"

    @property
    def whole(self) -> str:
        """The condition for the span `p` to lie in the window with all that its rollups count."""
        return f"(p.first_at >= {self.after} AND +p.last_at < {self.before})"

    def rows(self, table: str) -> str:
        """FROM and WHERE for the rows `b` of a table of facts that are timed in the window, copies among them."""
        return f"FROM {through_spans(table)} WHERE {self.spans} AND {self.during(time_of('b'))}"

    def weighted(
        self, table: str, rollup: str, columns: Callable[[bool], str], condition: str = "1", *, copies: bool = False
    ) -> str:
        """A query over the facts in scope, as a rule less copies, in which a row of the rollup stands for many.

        Only a span that the window cuts is read from the table. `columns` is told whether `b` is of the rollup.
        """
        own = "1" if copies else "NOT b.copied"
        return f"""SELECT {columns(True)} FROM {through_spans(rollup)}
                   WHERE {self.whole} AND {self.sessions} AND {own if table == "events" else 1} AND {condition}
                   UNION ALL SELECT {columns(False)} {self.rows(table)}
                   AND NOT {self.whole} AND {own} AND {condition}"""

    def kinds(self, among: Iterable[int] = Kind.names) -> list[int]:
        """Those of these event kinds that `filters.eventKinds` lets through."""
        wanted = {KIND_ALIASES.get(name, name) for name in self.request.filters.event_kinds}
        return [kind for kind in among if not wanted or Kind.names[kind] in wanted]

    def events(self, *where: Predicate) -> Selection:
        """The events in scope that also satisfy these predicates."""
        window = leaf(EFFECTIVE_TIME, "between", [self.window.after, self.window.before])
        selection = Selection(self.snapshot, RESOURCES["event"], Predicate(all_of=[window, *where]))
        selection.span_conditions.append(self.sessions)
        return selection

    def tally(self, kinds: Iterable[int] = Kind.names, condition: str = "1", *, copies: bool = False) -> Tally:
        """Coverage of the events of these kinds in scope."""

        def columns(rolled: bool) -> str:
            return "b.completeness, b.at, " + ("b.n, b.null_numbers" if rolled else f"1, {EVENT_NULL_NUMBERS}")

        chosen = f"+b.kind IN ({listed(self.kinds(kinds))}) AND {condition}"
        return tally_rows(self.snapshot, self.weighted("events", "event_counts", columns, chosen, copies=copies))

    def capabilities(self, kind: str = "b.kind") -> str:
        """The condition for `filters.capabilityKeys` to let the tool of the row `b` through."""
        if not (wanted := self.request.filters.capability_keys):
            return "1"
        providers = self.snapshot.rows("SELECT DISTINCT provider FROM sessions")
        chosen = [
            f"+b.tool = {quoted(tool)} AND +{kind} = {code} AND +s.provider = {quoted(provider)}"
            for code, tool in self.snapshot.rows("SELECT DISTINCT kind, tool FROM use_counts")
            for (provider,) in providers
            if capability_key(provider, code, tool) in wanted
        ]
        return f"({' OR '.join(chosen) or 0})"


def listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


def tally_rows(snapshot: Snapshot, rows: str) -> Tally:
    """`rows` gives a completeness, a time, how many events the row stands for, and their missing token numbers."""
    counted = f"WITH counted (completeness, at, n, nulls) AS ({rows})"
    *sums, flawed = snapshot.value(
        f"{counted} SELECT sum(n), sum(n) FILTER (WHERE at IS NULL), sum(nulls), max(completeness) FROM counted"
    )
    incomplete = f"{counted} SELECT completeness, sum(n) FROM counted WHERE completeness AND n GROUP BY 1"
    events, undated, null_numbers = (total or 0 for total in sums)
    return Tally(events, undated, null_numbers, dict(snapshot.rows(incomplete)) if flawed else {})


class Details(NamedTuple):
    """An item's list of entries, which is filled only as far as the response has room."""

    entries: list[Any]
    size: int
    load: Iterator[Any]


class Answer(NamedTuple):
    items: list[Any]
    # Of all items, before the limit.
    total: int
    # The events in scope, for coverage.
    counted: Tally
    details: Sequence[Details] = ()


class Asked(NamedTuple):
    """What a person gave to `backlore recipe NAME`. The window and the filters on sessions apply to any recipe."""

    text: str | None = None
    by: str | None = None
    since: int = 0
    until: int = END_OF_TIME
    session_key: str | None = None


@dataclass(frozen=True, slots=True)
class Recipe:
    # With its version: `failure-chains@1`.
    name: str
    question: str
    item: type
    run: Callable[[Scope], Answer]
    # The items as people read them.
    table: Callable[[Names, list[Any]], Table]
    # What it takes beyond `providers` and `projectKeys`: keys of `filters`, and `comparisonWindow`.
    filters: tuple[str, ...] = ()
    request: type[RecipeRequest] = RecipeRequest
    provenance: tuple[ProvenanceField, ...] = ()
    # Which of `text` and `by` it takes, and what puts the fields of `Asked` into the request's JSON.
    asks: tuple[str, ...] = ()
    ask: Callable[[Asked, dict[str, Any]], None] = lambda asked, request: None
    # What follows its name in a working command line.
    example: str = ""


def derived(path: str, method: str) -> ProvenanceField:
    return ProvenanceField(f"items.*.{path}", "derived", method)
