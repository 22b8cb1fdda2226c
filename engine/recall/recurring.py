"""Recurring failures are the commands and the errors that keep failing."""

from typing import Any, NamedTuple, cast, get_args

import msgspec

from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, POSITION_MASK
from ...schemas.recall import FailureGrouping
from ..model.attempts import USE_OF_ERROR, Attempt, Passes, attempt_at, error_line
from ..model.filters import Results, Subset, Tally
from ..model.projects import Project, projects_of
from ..model.sessions import OF_SESSION
from ..store.rollups import time_of
from ..store.snapshot import Snapshot

_PROJECTS = 5


class FailureGroup(NamedTuple):
    """A group holds the failures of one command line, or those with one error line."""

    kind: FailureGrouping
    last: Attempt
    error_line: str | None
    failures: int
    sessions: int
    providers: list[str]
    # At most five, the most recent first.
    projects: list[Project]
    first_at: int
    last_at: int
    # The latest pass of the last failure's call, also after the times that were asked for.
    passed: Attempt | None


def recurring_failures(subset: Subset, by: str | None, limit: int) -> Results[FailureGroup]:
    """Return the groups of failures, the most frequent first. Without `by`, they are grouped both ways."""
    snapshot, table, groups, total = subset.snapshot, _failure_table(subset), [], 0
    for kind in [failure_grouping(by)] if by else get_args(FailureGrouping):
        rows = snapshot.rows(f"""
            SELECT count(*) OVER (), count(*) AS n, max(at) AS last, {kind},
                   json_group_array(json_array(at, id, provider, project_key))
            FROM {table} WHERE {kind} IS NOT NULL GROUP BY {kind} HAVING n > 1
            ORDER BY n DESC, last DESC, {kind} LIMIT {limit}""")
        groups += [(-count, -last, kind, key, members) for _, count, last, key, members in rows]
        total += rows[0][0] if rows else 0
    frequent = sorted(groups)[:limit]
    chosen = [(kind, sorted(msgspec.json.decode(members), reverse=True)) for *_, kind, _, members in frequent]
    passes = Passes(snapshot).after({members[0][1] for _, members in chosen}, latest=True)
    tally = Tally.of(snapshot.rows(f"SELECT count(*), sum(undated), completeness FROM {table} GROUP BY completeness"))
    return Results((_group(snapshot, kind, members, passes) for kind, members in chosen), total, tally)


def failures_like(subset: Subset, by: str, failure: int, limit: int) -> Results[int]:
    """Return the ids of the newest failures that have this one's command or error."""
    table, kind = _failure_table(subset), failure_grouping(by)
    rows = subset.snapshot.rows(f"""
        SELECT count(*) OVER (), id FROM {table} WHERE {kind} = (SELECT {kind} FROM {table} WHERE id = {failure})
        ORDER BY at DESC, id DESC LIMIT {limit}""")
    return Results((id_ for _, id_ in rows), rows[0][0] if rows else 0)


def failure_grouping(by: str) -> FailureGrouping:
    if (name := by.strip().lower()) not in get_args(FailureGrouping):
        raise UsageError(f"Failures are grouped by command or by error, not by {by!r}.")
    return cast(FailureGrouping, name)


def _failure_table(subset: Subset) -> str:
    """Make a temporary table of the subset's failures, with a column for each way to group them."""
    table = subset.snapshot.temporary_table()
    subset.snapshot.rows(f"""
        CREATE TABLE {table} AS
        SELECT b.id, {time_of("b")} AS at, b.at IS NULL AS undated, b.completeness, s.provider, s.project_key,
               u.command, substr(b.gists, 1, instr(b.gists, char(10))) AS error
        FROM sessions s CROSS JOIN errors b ON b.id {OF_SESSION}
        {USE_OF_ERROR} WHERE {subset.sessions} AND NOT b.copied AND {subset.during(time_of("b"))}""")
    return table


def _group(snapshot: Snapshot, kind: FailureGrouping, members: list[Any], passes: dict[int, int]) -> FailureGroup:
    at, ids, providers, keys = zip(*members, strict=True)
    projects = filter(None, map(projects_of(snapshot).by_key.get, keys))
    return FailureGroup(
        kind=kind,
        last=attempt_at(snapshot, ids[0])._replace(result=ids[0] & POSITION_MASK),
        error_line=error_line(snapshot, ids[0]),
        failures=len(ids),
        sessions=len({id_ >> POSITION_BITS for id_ in ids}),
        providers=sorted(set(providers)),
        projects=list(dict.fromkeys(projects))[:_PROJECTS],
        first_at=at[-1],
        last_at=at[0],
        passed=attempt_at(snapshot, passes[ids[0]])._replace(outcome="passed") if ids[0] in passes else None,
    )
