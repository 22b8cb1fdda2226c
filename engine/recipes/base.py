"""What a recipe is, what it is given, and what it hands back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from ...schemas.agents import provider_named
from ...schemas.facts import POSITION_BITS, Kind
from ...schemas.insights import ProvenanceField
from ...schemas.query import Predicate, leaf
from ...schemas.recipes import RecipeRequest, Window
from ..query.coverage import Tally, tally
from ..query.registry import EFFECTIVE_TIME, KIND_ALIASES, RESOURCES
from ..query.selection import Selection
from ..sessions import Filters, session_conditions
from ..store.snapshot import VISIBLE, Snapshot
from .tables import Names, Table


class Scope:
    """A request's window and its filters on sessions, as SQL that needs no bindings.

    `narrowed` adds what people filter by: a folder, a host, a session's name. Its times are ignored.
    """

    def __init__(self, snapshot: Snapshot, request: Any, narrowed: Filters, window: Window | None = None) -> None:
        self.snapshot, self.request, self.narrowed = snapshot, request, narrowed
        self.window: Window = window or request.window
        self.after, self.before = self.window.bounds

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
            return VISIBLE
        table = self.snapshot.temporary_table()
        self.snapshot.rows(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY)")
        self.snapshot.rows(
            f"INSERT INTO {table} SELECT id FROM sessions s WHERE {' AND '.join([VISIBLE, *conditions])}", bindings
        )
        return f"+s.id IN {table}"

    @property
    def spans(self) -> str:
        """The condition for the span `p` of the session `s` to reach into the scope."""
        return f"p.last_at >= {self.after} AND p.first_at < {self.before} AND {self.sessions}"

    def during(self, time: str) -> str:
        return f"{time} >= {self.after} AND {time} < {self.before}"

    def time_of(self, row: str) -> str:
        """The time of a fact for the window test. An undated one takes that of the nearest earlier event."""
        return f"ifnull({row}.at, (SELECT near FROM events WHERE id = {row}.id))"

    def rows(self, table: str) -> str:
        """FROM and WHERE for the rows `b` of a table of facts that are timed in the window, copies among them."""
        return f"""FROM spans p CROSS JOIN sessions s ON s.id = p.id >> {POSITION_BITS}
                   CROSS JOIN {table} b ON b.id BETWEEN p.id AND p.last_id
                   WHERE {self.spans} AND {self.during(self.time_of("b"))}"""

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

    def tally(self, kinds: Iterable[int] = Kind.names) -> Tally:
        """Coverage of the events of these kinds in scope. Copied history counts once."""
        names = [Kind.names[kind] for kind in self.kinds(kinds)]
        return tally(self.events(leaf("event.kind", "in", names), leaf("event.copied", "eq", "false")))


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
    """What a person gave to `backlore recipe NAME`, beside the window, the limit and the filters on sessions."""

    text: str | None = None
    by: str | None = None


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
    # The fields of `Asked` that it takes, and what puts them into the request's JSON.
    asks: tuple[str, ...] = ()
    ask: Callable[[Asked, dict[str, Any]], None] = lambda asked, request: None
    # What follows its name in a working command line.
    example: str = ""


def derived(path: str, method: str) -> ProvenanceField:
    return ProvenanceField(f"items.*.{path}", "derived", method)
