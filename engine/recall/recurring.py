"""Recurring failures are the errors that come back in session after session, each with its usual cure."""

from collections import Counter
from typing import Any, NamedTuple, cast, get_args

import msgspec

from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_MASK, Scope
from ...schemas.recall import FailureGrouping
from ..model.attempts import USE_OF_FAILURE, Attempt, attempt_at, error_line, noise_of, output_at, split_gists
from ..model.cures import Cure, cure_of
from ..model.episodes import Episodes
from ..model.failures import lint_rule
from ..model.filters import Results, Subset, Tally, listed
from ..model.projects import Project, projects_of
from ..model.sessions import OF_SESSION
from ..store.rollups import time_of
from ..store.snapshot import Snapshot

# The usual cure is sought in the last failure of so many of a group's newest sessions.
_PROJECTS, _SESSIONS_FOLLOWED = 5, 12


class FailureGroup(NamedTuple):
    """A group holds the failures of one command line, or those with one error, lint rule or test."""

    kind: FailureGrouping
    last: Attempt
    error_line: str | None
    failures: int
    # A sub-agent counts with the session that started it.
    sessions: int
    providers: list[str]
    # At most five, the most recent first.
    projects: list[Project]
    first_at: int
    last_at: int
    # The latest pass of the last failure's check, also after the times that were asked for.
    passed: Attempt | None
    # The lint rule that its failures share, although their messages differ.
    rule: str | None
    # The most frequent cure of its newest sessions, and in how many of them it was used.
    cure: Cure | None
    cured_sessions: int


def recurring_failures(subset: Subset, by: str | None, limit: int) -> Results[FailureGroup]:
    """Return the groups that came up in most sessions. Without `by`, the commands follow the errors."""
    snapshot, table, groups, total = subset.snapshot, _failure_table(subset), [], 0
    for kind in [failure_grouping(by)] if by else reversed(get_args(FailureGrouping)):
        rows = snapshot.rows(f"""
            SELECT count(*) OVER (), count(DISTINCT main) AS sessions, count(DISTINCT id) AS n, max(at) AS last, {kind},
                   json_group_array(DISTINCT json_array(at, id, main, provider, project_key))
            FROM {table} WHERE {kind} IS NOT NULL
            GROUP BY {kind} HAVING n > 1 ORDER BY sessions DESC, n DESC, last DESC, {kind} LIMIT {2 * limit}""")
        groups += [(kind, key, members) for *_, key, members in rows]
        total += rows[0][0] if rows else 0
    # Errors that always come together are one trouble.
    distinct = {}
    for kind, key, members in groups:
        distinct.setdefault((kind, members), key)
    episodes = Episodes(snapshot)
    chosen = [
        _group(snapshot, episodes, kind, key, sorted(msgspec.json.decode(members), reverse=True))
        for (kind, members), key in list(distinct.items())[:limit]
    ]
    once = f"SELECT DISTINCT id, undated, completeness FROM {table}"
    tally = Tally.of(snapshot.rows(f"SELECT count(*), sum(undated), completeness FROM ({once}) GROUP BY completeness"))
    return Results(chosen, total - len(groups) + len(distinct), tally)


def failures_like(subset: Subset, by: str, failure: int, limit: int, rule: str | None = None) -> Results[int]:
    """Return the ids of the newest failures that have this one's command, or its first error, or this lint rule."""
    table, kind = _failure_table(subset), failure_grouping(by)
    key = f"(SELECT {kind} FROM {table} WHERE id = {failure} ORDER BY error IS NOT ?, rowid LIMIT 1)"
    sql = f"""SELECT count(*) OVER (), id FROM {table} WHERE {kind} = {key}
              GROUP BY id ORDER BY at DESC, id DESC LIMIT {limit}"""
    rows = subset.snapshot.rows(sql, (f"rule {rule}",))
    return Results((id_ for _, id_ in rows), rows[0][0] if rows else 0)


def failure_grouping(by: str) -> FailureGrouping:
    if (name := by.strip().lower()) not in get_args(FailureGrouping):
        raise UsageError(f"Failures are grouped by command or by error, not by {by!r}.")
    return cast(FailureGrouping, name)


def _failure_table(subset: Subset) -> str:
    """Make a temporary table with a row for each topic of each failure that is not harmless."""
    table = subset.snapshot.temporary_table()
    subset.snapshot.rows(f"""
        CREATE TABLE {table} AS
        SELECT b.id, {time_of("b")} AS at, b.at IS NULL AS undated, b.completeness, s.provider, s.project_key,
               iif(s.scope = {Scope.SUBAGENT}, ifnull(s.parent_key, s.key), s.key) AS main,
               u.command, topic.value AS error
        FROM sessions s CROSS JOIN failures b ON b.id {OF_SESSION} {USE_OF_FAILURE} LEFT JOIN json_each(b.topics) topic
        WHERE {subset.sessions} AND NOT b.copied AND NOT b.harmless AND {subset.during(time_of("b"))}
          AND ifnull(topic.value, '') NOT IN ({listed(noise_of(subset.snapshot))})""")
    return table


def _group(snapshot: Snapshot, episodes: Episodes, kind: FailureGrouping, key: str, members: list[Any]) -> FailureGroup:
    at, ids, mains, providers, keys = zip(*members, strict=True)
    rule = key.removeprefix("rule ") if kind == "error" and key.startswith("rule ") else None
    last_of_each = list(dict(zip(mains[::-1], ids[::-1], strict=True)).values())
    cures = []
    for failure in sorted(last_of_each, key=ids.index)[:_SESSIONS_FOLLOWED]:
        line, gists = _about(snapshot, failure, key if kind == "error" else None, rule)
        if cure := cure_of(snapshot, episodes.of(failure, gists, elsewhere=failure == ids[0]), line):
            cures.append(cure)
    counts = Counter(cure.key for cure in cures)
    usual = max(cures, key=lambda cure: (cure.is_shown, counts[cure.key]), default=None)
    passed = episodes.latest_pass(episodes.of(ids[0]))
    return FailureGroup(
        kind=kind,
        last=attempt_at(snapshot, ids[0])._replace(result=ids[0] & POSITION_MASK),
        error_line=_about(snapshot, ids[0], key if kind == "error" else None, rule)[0],
        failures=len(ids),
        sessions=len(last_of_each),
        providers=sorted(set(providers)),
        projects=list(dict.fromkeys(filter(None, map(projects_of(snapshot).by_key.get, keys))))[:_PROJECTS],
        first_at=at[-1],
        last_at=at[0],
        passed=attempt_at(snapshot, passed)._replace(outcome="passed") if passed else None,
        rule=rule,
        cure=usual,
        cured_sessions=counts[usual.key] if usual else 0,
    )


def _about(snapshot: Snapshot, failure: int, topic: str | None, rule: str | None) -> tuple[str | None, list[str]]:
    """Return a failure's line about a topic, and that line's gist."""
    line, gists = snapshot.value("SELECT line, gists FROM failures WHERE id = ?", (failure,))
    if topic is None:
        return error_line(snapshot, failure), []
    if topic == split_gists(gists)[0] or (rule and lint_rule(line) == rule):
        return line, split_gists(gists)[:1]
    lines = output_at(snapshot, failure).lines
    found = next((one for one in lines if one.gist == topic or (rule and lint_rule(one.text) == rule)), None)
    return (found.text, [found.gist]) if found else (line, [])
