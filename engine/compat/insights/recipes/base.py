"""This module defines what a recipe is, what it is given, and what it hands back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from apsw import format_sql_value as quoted

from .....schemas.agents import provider_named
from .....schemas.errors import UsageError
from .....schemas.facts import POSITION_BITS, Kind, State
from .....schemas.insights import EventTarget, ProvenanceField
from .....schemas.recipes import RecipeRequest
from .....schemas.text import Table
from .....schemas.times import END_OF_TIME, utc_text
from ....model.filters import Filters, Subset, Tally, listed
from ....model.sessions import with_subagents
from ....query.registry import KIND_ALIASES
from ....store import events, keys
from ....store.events import PROVIDER_PAYLOAD, Event
from ....store.keys import capability_key
from ....store.snapshot import Snapshot
from ..evidence import turn_revision
from .tables import Names


class RecipeScope(Subset):
    """A scope is the subset that a request's window and keys leave.

    `narrowed` adds people's filters, less the times.
    """

    def __init__(self, snapshot: Snapshot, request: Any, narrowed: Filters, *, subagents: bool = False) -> None:
        self.request, given = request, request.filters
        providers = [provider_named(name) or name for name in given.providers]
        lists = {"provider": providers, "project_key": given.project_keys, "key": given.session_keys}
        chosen = {column: f"s.{column} IN ({listed(values)})" for column, values in lists.items() if values}
        if subagents and "key" in chosen:
            chosen["key"] = with_subagents(chosen["key"])
        after, before = request.window.bounds
        super().__init__(snapshot, narrowed._replace(since=after, until=before), *chosen.values())
        self.after, self.before = after, before

    def between(self, after: int, before: int) -> "RecipeScope":
        """Return the same sessions in another window."""
        other = copy(self)
        other.after, other.before = after, before
        return other

    def kinds(self, among: Iterable[int] = Kind.names) -> list[int]:
        """Return those of these event kinds that `filters.eventKinds` lets through."""
        wanted = {KIND_ALIASES.get(name, name) for name in self.request.filters.event_kinds}
        return [kind for kind in among if not wanted or Kind.names[kind] in wanted]

    def tally(self, kinds: Iterable[int] = Kind.names, condition: str = "1", *, copies: bool = False) -> Tally:
        """Count the events of these kinds, for the coverage."""
        return self.tally_events(f"+b.kind IN ({listed(self.kinds(kinds))}) AND {condition}", copies=copies)

    def capabilities(self, kind: str = "b.kind") -> str:
        """Return the condition for `filters.capabilityKeys` to let the tool of the row `b` through."""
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


class Details(NamedTuple):
    """Details are an item's list of entries, which is filled only as far as the response has room."""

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
    """This is what a person gave to `backlore recipe NAME`.

    The window and the filters on sessions apply to any recipe.
    """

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
    run: Callable[[RecipeScope], Answer]
    # The items as people read them.
    table: Callable[[Names, list[Any]], Table]
    # What it takes beyond `providers` and `projectKeys`: keys of `filters`, and `comparisonWindow`.
    filters: tuple[str, ...] = ()
    request: type[RecipeRequest] = RecipeRequest
    provenance: tuple[ProvenanceField, ...] = ()
    # Which of `text` and `by` it takes, and what puts the fields of `Asked` into the request's JSON.
    asks: tuple[str, ...] = ()
    ask: Callable[[Asked, dict[str, Any]], None] = lambda asked, request: None
    # Whether a session in `sessionKeys` brings its sub-agents.
    subagents: bool = False
    # What follows its name in a working command line.
    example: str = ""


def needing_text(key: str, problem: str, next_step: str) -> Callable[[Asked, dict[str, Any]], None]:
    """Return an `ask` that requires a text, and puts it under this key of the request's filters."""

    def ask(asked: Asked, request: dict[str, Any]) -> None:
        if not asked.text:
            raise UsageError(problem, next_step)
        request["filters"][key] = asked.text

    return ask


def derived(path: str, method: str) -> ProvenanceField:
    return ProvenanceField(f"items.*.{path}", "derived", method)


def timestamp(at: int | None) -> str | None:
    return None if at is None else utc_text(at)


def decimal(number: int | None) -> str | None:
    return None if number is None else str(number)


def events_at(snapshot: Snapshot, ids: list[int]) -> list[Event]:
    """Return the events with these ids, in the same order."""
    found = {event.id: event for event in events.select_events(snapshot, f"e.id IN ({', '.join(map(str, ids))})")}
    return [found[id_] for id_ in ids]


def id_beside(event: Event, position: int) -> int:
    return event.session << POSITION_BITS | position


def evidence_of(event: Event) -> EventTarget:
    """Return a target for an event's content, else for its record, else for the bare event."""
    return event.target(event.content_kind or (PROVIDER_PAYLOAD if event.lead else None))


def call_entry(snapshot: Snapshot, event: Event) -> dict[str, Any]:
    """Return the fields of a CallEntry."""
    content = events.reference_to(snapshot, event, event.content_kind) if event.content_kind else None
    is_result = event.kind == Kind.CAPABILITY_RESULT
    return {
        "event_key": event.key,
        "revision": event.revision,
        "event_kind": Kind.names[event.kind],
        "observed_at": timestamp(event.at),
        "input": None if is_result else content,
        "output": content if is_result else None,
        "error": content if event.state == State.FAILED else None,
        "evidence": content.reference if content else event.target(),
    }


class Turns:
    """This class names the turns of a page's events. A revision reads the whole turn, so each is computed once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._revisions: dict[int, str | None] = {}

    def of(self, event: Event) -> dict[str, Any]:
        """Return the fields `turn_key` and `turn_revision`."""
        if event.turn is None:
            return {"turn_key": None, "turn_revision": None}
        if (turn := id_beside(event, event.turn)) not in self._revisions:
            self._revisions[turn] = turn_revision(self._snapshot, turn)
        return {"turn_key": keys.row_key("turn", event.session_key, turn), "turn_revision": self._revisions[turn]}
