"""Recurring failures are the errors that come back in session after session, each with its usual cure."""

from collections import Counter
from hashlib import sha256
from typing import Any, NamedTuple, cast, get_args

import msgspec

from ...schemas.errors import NotFound, UsageError
from ...schemas.facts import POSITION_MASK, Scope
from ...schemas.recall import FailureGrouping
from ..model.attempts import USE_OF_FAILURE, Attempt, attempt_at, error_line, noise_of, output_at, split_gists
from ..model.cures import Cure, cure_of
from ..model.episodes import Episode, Episodes
from ..model.failures import lint_rule
from ..model.filters import Results, Subset, Tally, listed
from ..model.projects import Project, projects_of
from ..model.sessions import OF_SESSION
from ..store.rollups import time_of
from ..store.snapshot import Snapshot
from .fix import Case, case_from

# The usual cure is sought in the last failure of so many of a group's newest sessions.
_PROJECTS, _SESSIONS_FOLLOWED = 5, 12
_MEMBERS = "json_group_array(DISTINCT json_array(at, id, main, provider, project_key))"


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
    # It names the group under any filters.
    key: str


class GroupCases(NamedTuple):
    """These cases follow the very error that makes the group, although their failures may show others too."""

    last: Case
    # The newest with the usual cure, if that is not the last. Its `same_cures` counts sessions.
    usual: Case | None
    # How many sessions were looked at for the usual cure.
    sessions_followed: int


class _Followed(NamedTuple):
    episode: Episode
    line: str | None
    cure: Cure | None


def recurring_failures(subset: Subset, by: str | None, limit: int, offset: int = 0) -> Results[FailureGroup]:
    """Return the groups that came up in most sessions. Without `by`, the commands follow the errors."""
    snapshot, table, groups, total = subset.snapshot, _failure_table(subset), [], 0
    for kind in [failure_grouping(by)] if by else reversed(get_args(FailureGrouping)):
        # Errors that always come together are one trouble.
        rows = snapshot.rows(f"""
            SELECT count(*) OVER (), min(topic) AS first, members FROM (
                SELECT count(DISTINCT main) AS sessions, count(DISTINCT id) AS n, max(at) AS last, {kind} AS topic,
                       {_MEMBERS} AS members
                FROM {table} WHERE {kind} IS NOT NULL GROUP BY {kind} HAVING n > 1)
            GROUP BY members ORDER BY sessions DESC, n DESC, last DESC, first LIMIT {offset + limit}""")
        groups += [(kind, topic, members) for _, topic, members in rows]
        total += rows[0][0] if rows else 0
    episodes = Episodes(snapshot)
    chosen = [_group(snapshot, episodes, *group) for group in groups[offset : offset + limit]]
    once = f"SELECT DISTINCT id, undated, completeness FROM {table}"
    tally = Tally.of(snapshot.rows(f"SELECT count(*), sum(undated), completeness FROM ({once}) GROUP BY completeness"))
    return Results(chosen, total, tally)


def cases_of_group(subset: Subset, key: str) -> GroupCases:
    """Return how a group's last failure ended, and a case of its usual cure."""
    snapshot, (kind, topic, members) = subset.snapshot, _group_named(subset, key)
    followed = _follow(snapshot, Episodes(snapshot), kind, topic, _newest_first(members))
    last, (usual, count) = case_from(snapshot, *followed[0]), _usual(followed)
    if usual is None or usual is followed[0]:
        return GroupCases(last._replace(same_cures=max(count, 1)), None, len(followed))
    return GroupCases(last, case_from(snapshot, *usual)._replace(same_cures=count), len(followed))


def failures_of_group(subset: Subset, key: str, limit: int, offset: int) -> Results[int]:
    """Return the ids of a group's failures, newest first."""
    members = _newest_first(_group_named(subset, key)[2])
    return Results((member[1] for member in members[offset : offset + limit]), len(members))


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


def _key(kind: str, topic: str) -> str:
    return f"{kind}-{sha256(topic.encode()).hexdigest()[:12]}"


def _group_named(subset: Subset, key: str) -> tuple[FailureGrouping, str, str]:
    """Return the kind, the topic and the members of the group that has a key."""
    snapshot, kind, table = subset.snapshot, failure_grouping(key.partition("-")[0][:40]), _failure_table(subset)
    for (topic,) in snapshot.rows(f"SELECT DISTINCT {kind} FROM {table} WHERE {kind} IS NOT NULL"):
        if _key(kind, topic) == key:
            return kind, topic, snapshot.value(f"SELECT {_MEMBERS} FROM {table} WHERE {kind} = ?", (topic,))
    raise NotFound(f"No failure of the group {key[:40]!r} fits the filters.", "Widen them, or choose another group.")


def _newest_first(members: str) -> list[Any]:
    return sorted(msgspec.json.decode(members), reverse=True)


def _group(snapshot: Snapshot, episodes: Episodes, kind: FailureGrouping, topic: str, members: str) -> FailureGroup:
    at, ids, mains, providers, keys = zip(*(newest := _newest_first(members)), strict=True)
    followed = _follow(snapshot, episodes, kind, topic, newest)
    (usual, count), passed = _usual(followed), episodes.latest_pass(followed[0].episode)
    return FailureGroup(
        kind=kind,
        last=attempt_at(snapshot, ids[0])._replace(result=ids[0] & POSITION_MASK),
        error_line=followed[0].line,
        failures=len(ids),
        sessions=len(set(mains)),
        providers=sorted(set(providers)),
        projects=list(dict.fromkeys(filter(None, map(projects_of(snapshot).by_key.get, keys))))[:_PROJECTS],
        first_at=at[-1],
        last_at=at[0],
        passed=attempt_at(snapshot, passed)._replace(outcome="passed") if passed else None,
        rule=_rule(kind, topic),
        cure=usual and usual.cure,
        cured_sessions=count,
        key=_key(kind, topic),
    )


def _rule(kind: FailureGrouping, topic: str) -> str | None:
    return topic.removeprefix("rule ") if kind == "error" and topic.startswith("rule ") else None


def _follow(
    snapshot: Snapshot, episodes: Episodes, kind: FailureGrouping, topic: str, members: list[Any]
) -> list[_Followed]:
    """Follow the last failure of each of the newest sessions. Only the very last is followed beyond its log."""
    last_of_each: dict[str, int] = {}
    for _, id_, main, *_ in members:
        last_of_each.setdefault(main, id_)
    followed: list[_Followed] = []
    for failure in list(last_of_each.values())[:_SESSIONS_FOLLOWED]:
        line, gists = _about(snapshot, failure, topic if kind == "error" else None, _rule(kind, topic))
        episode = episodes.of(failure, gists, elsewhere=not followed)
        followed.append(_Followed(episode, line, cure_of(snapshot, episode, line)))
    return followed


def _usual(followed: list[_Followed]) -> tuple[_Followed | None, int]:
    """Return the newest with the most frequent cure, and how many have that."""
    counts = Counter(one.cure.key for one in followed if one.cure)
    ranked = [(one.cure.is_shown, counts[one.cure.key], one) for one in followed if one.cure]
    _, count, usual = max(ranked, key=lambda rank: rank[:2], default=(False, 0, None))
    return usual, count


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
