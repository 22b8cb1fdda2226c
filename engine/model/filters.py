"""Filters narrow a question to a part of the history. They are parsed here, and become SQL here."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, TypedDict, TypeVar

from apsw import format_sql_value as quoted

from ...schemas import paths, system, times
from ...schemas.agents import INBOX, provider_named, required_provider
from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, Milestone
from ...schemas.places import from_here
from ..store.rollups import EVENT_NULL_NUMBERS, time_of
from ..store.snapshot import LISTED, VISIBLE, Snapshot, through_spans
from .marking import tag_names
from .projects import NO_PROJECT, Project, projects_of
from .sessions import Session, find_session, with_subagents

Row = TypeVar("Row")
Time = str | datetime | int | None


class FilterArguments(TypedDict, total=False):
    """These are the filters as people give them. None and an empty text are no filter."""

    agent: str | None
    # A `Project` means just that one. A folder means its project and those below it, and a name those of that name.
    project: str | Project | None
    # An SSH host, or `local`.
    host: str | None
    # With its sub-agents.
    session: str | Session | None
    # The sessions that were on it at some time. Cost counts only what was spent while they were.
    branch: str | None
    # Several tags, in a list or between commas, must all be there.
    tag: str | list[str] | None
    starred: bool | None
    # An age such as `7d`, a period such as `last month`, a date, a datetime, or epoch milliseconds.
    since: Time
    until: Time


class Filters(NamedTuple):
    agent: str | None = None
    project: str | Project | None = None
    host: str | None = None
    session: str | None = None
    branch: str | None = None
    since: int | None = None
    until: int | None = None
    tag: str | None = None
    starred: bool | None = None

    @classmethod
    def parse(cls, arguments: FilterArguments) -> "Filters":
        if unknown := arguments.keys() - cls._fields:
            raise TypeError(f"{min(unknown)!r} is no filter; they are {', '.join(cls._fields)}.")
        given: dict[str, Any] = {
            name: value
            for name, value in arguments.items()
            if value is not None and value is not False and str(value).strip()
        }
        if isinstance(project := given.get("project"), str | os.PathLike):
            given["project"] = from_here(project)
        if "tag" in given:
            given["tag"] = ",".join(tag_names(given["tag"])) or None
        if isinstance(session := given.get("session"), Session):
            given["session"] = session.name
        for name in {"since", "until"} & given.keys():
            if isinstance(time := given[name], str):
                given[name] = times.typed_time(time, times.now(), end=name == "until")
            elif isinstance(time, datetime):
                given[name] = round(time.timestamp() * 1000)
        if {"since", "until"} <= given.keys() and given["since"] >= given["until"]:
            raise UsageError(
                f"No time lies between {arguments.get('since')} and {arguments.get('until')}.", "Swap the two."
            )
        return cls(**given)


class Tally(NamedTuple):
    """A tally says how many events an answer rests on, and what they lack."""

    rows: int = 0
    undated: int = 0
    null_numbers: int = 0
    # By Completeness; the rows that are not here are full.
    incomplete: Mapping[int, int] = {}

    @classmethod
    def of(cls, counts: Iterable[tuple[int, int, int]]) -> "Tally":
        """Add up triples of rows, undated rows and their completeness."""
        rows, undated, incomplete = 0, 0, Counter[int]()
        for count, without_time, completeness in counts:
            rows, undated = rows + count, undated + without_time
            if completeness:
                incomplete[completeness] += count
        return cls(rows, undated, 0, dict(incomplete))


class Results(list[Row]):
    """Results are the first rows of an answer. `total` counts all; a search knows only whether there are more."""

    def __init__(self, rows: Iterable[Row], total: int, tally: Tally | None = None, searched: str = "") -> None:
        super().__init__(rows)
        self.total, self.tally = total, tally or Tally()
        # What was looked through and how fresh it is, since "nothing" is easily taken for "never happened".
        self.searched = searched
        # Time ran out before all was read.
        self.is_incomplete = False

    @property
    def more(self) -> bool:
        return self.total > len(self)


class Subset:
    """A subset is the part of the history that filters leave, as SQL that needs no bindings.

    `conditions` are over the session `s`, and leave the times aside.
    """

    def __init__(self, snapshot: Snapshot, filters: Filters, *more: str) -> None:
        self.snapshot, self.filters = snapshot, filters
        self.conditions = [*_session_conditions(snapshot, filters), *more]
        self.after = min(max(filters.since or 0, 0), times.END_OF_TIME - 1)
        until = times.END_OF_TIME if filters.until is None else filters.until
        self.before = min(max(until, self.after + 1), times.END_OF_TIME)

    @cached_property
    def sessions(self) -> str:
        """Return the condition for the session `s` to be visible and chosen."""
        if not self.conditions:
            return f"+{VISIBLE}"
        table, chosen = self.snapshot.temporary_table(), " AND ".join([VISIBLE, *self.conditions])
        self.snapshot.rows(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY)")
        self.snapshot.rows(f"INSERT INTO {table} SELECT id FROM sessions s WHERE {chosen}")
        return f"+s.id IN {table}"

    @property
    def spans(self) -> str:
        """Return the condition for the span `p` of the session `s` to reach into the subset."""
        # The plus keeps spans in the order of their ids, which is the order of every other table.
        return f"+p.last_at >= {self.after} AND p.first_at < {self.before} AND {self.sessions}"

    @property
    def whole(self) -> str:
        """Return the condition for the span `p` to lie between the times with all that its rollups count."""
        return f"(p.first_at >= {self.after} AND +p.last_at < {self.before})"

    def during(self, time: str) -> str:
        return f"{time} >= {self.after} AND {time} < {self.before}"

    def overlap(self, first: str, last: str) -> list[str]:
        """Return the conditions for what lasts from `first` to `last` to meet the times, if any are given."""
        bounds = {f"{last} >= {self.after}": self.filters.since, f"{first} < {self.before}": self.filters.until}
        return [condition for condition, time in bounds.items() if time is not None]

    def newest_sessions(self, *conditions: str) -> list[tuple[int, int, str | None]]:
        """Return when each listed session that fits was last active, its id and its folder's key, newest first."""
        first, last = (f"ifnull(s.{column}, s.modified_at)" for column in ("started_at", "ended_at"))
        marked = _marked(self.snapshot, self.filters) or "1"
        chosen = " AND ".join([LISTED, *self.conditions, marked, *self.overlap(first, last), *conditions])
        return self.snapshot.rows(f"SELECT {last}, id, project_key FROM sessions s WHERE {chosen} ORDER BY 1 DESC, key")

    def rows(self, table: str) -> str:
        """Return FROM and WHERE for the rows `b` of a table of facts that lie in the subset, copies among them."""
        return f"FROM {through_spans(table)} WHERE {self.spans} AND {self.during(time_of('b'))}"

    def weighted(
        self, table: str, rollup: str, columns: Callable[[bool], str], condition: str = "1", *, copies: bool = False
    ) -> str:
        """Return a query over the subset's facts, as a rule less copies, in which a rollup's row stands for many.

        Only a span that the times cut is read from the table. `columns` is told whether `b` is of the rollup.
        """
        not_copied = "1" if copies else "NOT b.copied"
        return f"""SELECT {columns(True)} FROM {through_spans(rollup)}
                   WHERE {self.whole} AND {self.sessions} AND {not_copied if table == "events" else 1} AND {condition}
                   UNION ALL SELECT {columns(False)} {self.rows(table)}
                   AND NOT {self.whole} AND {not_copied} AND {condition}"""

    def tally_events(self, condition: str = "1", *, copies: bool = False) -> Tally:
        def columns(rolled: bool) -> str:
            return "b.completeness, b.at, " + ("b.n, b.null_numbers" if rolled else f"1, {EVENT_NULL_NUMBERS}")

        return tally_rows(self.snapshot, self.weighted("events", "event_counts", columns, condition, copies=copies))

    def naming_file(self, typed: str) -> tuple[str, str]:
        """Return conditions for the span `p`, and for the row `b` of files, to name a file.

        A full path means that file in every checkout of its project. So does `./path` in a project's folder. Any
        other path fits the end of a full one, at a folder's edge.
        """
        projects, typed = projects_of(self.snapshot), system.slashed(typed).strip()
        is_elsewhere = typed.startswith("./") and not projects.has_sessions_around(os.getcwd())
        path = paths.normalize(typed if is_elsewhere else from_here(typed))
        self.snapshot.db.create_scalar_function("located", lambda *given: paths.located(*map(str, given)), 2)
        full = "iif(b.path GLOB '/*' OR s.cwd IS NULL, b.path, located(b.path, s.cwd))"
        name = quoted(paths.last_segment(path))
        if paths.is_absolute(path):
            named = f"{full} IN ({listed(projects.in_every_checkout(path))})"
        else:
            named = f"substr('/' || {full}, -{len(path) + 1}) = {quoted(f'/{path}')}"
        spans = f"p.id IN (SELECT id FROM span_paths WHERE instr(paths, CAST({name} AS BLOB)))"
        return spans, f"instr(b.path, {name}) AND {named}"


def listed(values: Iterable[int | str]) -> str:
    """Spell values for SQL's IN."""
    return ", ".join(map(quoted, values))


def tally_rows(snapshot: Snapshot, rows: str) -> Tally:
    """Count a query whose rows have a completeness, a time, a number of events, and their missing token numbers."""
    counted = f"WITH counted (completeness, at, n, nulls) AS ({rows})"
    *sums, flawed = snapshot.value(
        f"{counted} SELECT sum(n), sum(n) FILTER (WHERE at IS NULL), sum(nulls), max(completeness) FROM counted"
    )
    incomplete = f"{counted} SELECT completeness, sum(n) FROM counted WHERE completeness AND n GROUP BY 1"
    events, undated, null_numbers = (total or 0 for total in sums)
    return Tally(events, undated, null_numbers, dict(snapshot.rows(incomplete)) if flawed else {})


def _session_conditions(snapshot: Snapshot, filters: Filters) -> Iterator[str]:
    if filters.agent is not None:
        # Any other name may be that of an agent which joined through the inbox.
        prefix = quoted(filters.agent.strip().lower() + "/")
        joined = f"s.provider = '{INBOX}' AND instr(lower(s.native_id), {prefix}) = 1"
        if provider_named(filters.agent) or not snapshot.value(f"SELECT 1 FROM sessions s WHERE {joined} LIMIT 1"):
            joined += f" OR s.provider = '{required_provider(filters.agent)}'"
        yield f"({joined})"
    if filters.project == NO_PROJECT:
        yield "s.project_key IS NULL"
    elif filters.project is not None:
        yield f"s.project_key IN ({listed(projects_of(snapshot).keys(filters.project))})"
    if filters.host is not None:
        yield f"ifnull(lower(s.host), 'local') = lower({quoted(filters.host.strip())})"
    if filters.session is not None:
        yield with_subagents(f"id = {find_session(snapshot, filters.session).id}")
    if filters.branch is not None:
        name = quoted(filters.branch.strip())
        switched = f"SELECT id >> {POSITION_BITS} FROM milestones WHERE kind = {Milestone.BRANCH} AND name = {name}"
        yield with_subagents(f"s.id IN (SELECT id FROM session_details WHERE branch = {name} UNION {switched})")
    if marked := _marked(snapshot, filters):
        yield with_subagents(marked)


def _marked(snapshot: Snapshot, filters: Filters) -> str | None:
    """Return the condition for the session `s` itself to have the wanted star and tags, if any are wanted."""
    if not (filters.tag or filters.starred):
        return None
    wanted = {tag.casefold() for tag in tag_names(filters.tag or "")}
    keys = (
        key
        for key, marks in snapshot.marks.items()
        if (marks.starred or not filters.starred) and wanted <= {tag.casefold() for tag in marks.tags}
    )
    return f"s.key IN ({listed(keys)})"
