"""Recurring failures are the errors that come back in session after session, each with its usual cure."""

from collections import Counter
from hashlib import sha256
from typing import Any, NamedTuple, cast, get_args

from ...schemas.errors import NotFound, UsageError
from ...schemas.facts import POSITION_BITS, POSITION_MASK, Scope
from ...schemas.recall import FailureGrouping
from ..model.attempts import USE_OF_FAILURE, Attempt, attempt_at, error_line, noise_of, output_at, split_gists
from ..model.cures import UNSEEN, Cure, cure_key, cure_of
from ..model.episodes import Episode, Episodes
from ..model.failures import lint_rule
from ..model.filters import Results, Subset, listed, tally_rows
from ..model.projects import Project, projects_of
from ..model.sessions import OF_SESSION
from ..store.rollups import time_of
from ..store.snapshot import Snapshot
from .fix import Case, case_from

# The usual cure is sought in the last failure of so many of a group's newest sessions.
_PROJECTS, _SESSIONS_FOLLOWED = 5, 12
# A sub-agent counts with the session that started it, which the store may lack. An id is cheaper than a key.
_MAIN = f"""iif(s.scope = {Scope.SUBAGENT} AND s.parent_key NOT NULL,
                ifnull((SELECT id FROM sessions WHERE key = s.parent_key), s.parent_key), s.id)"""
_FAILURES = f"sessions s CROSS JOIN failures b ON b.id {OF_SESSION}"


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
    cure_key: object | None

    def cure(self, snapshot: Snapshot) -> Cure | None:
        return cure_of(snapshot, self.episode, self.line)

    def case(self, snapshot: Snapshot) -> Case:
        return case_from(snapshot, self.episode, self.line, self.cure(snapshot))


def recurring_failures(subset: Subset, by: str | None, limit: int, offset: int = 0) -> Results[FailureGroup]:
    """Return the groups that came up in most sessions. Without `by`, the commands follow the errors."""
    snapshot, groups, total = subset.snapshot, [], 0
    for kind in map(failure_grouping, [by] if by else reversed(get_args(FailureGrouping))):
        recurring = f"FROM ({_topics(subset, kind)}) GROUP BY topic HAVING count(*) > 1"
        if len(groups) == offset + limit:
            total += snapshot.value(f"SELECT count(*) FROM (SELECT 1 {recurring})")
            continue
        # Errors that always come together are one trouble.
        rows = snapshot.rows(f"""
            SELECT count(*) OVER (), min(topic) AS first, ids FROM (
                SELECT count(DISTINCT main) AS sessions, count(*) AS n, max(at) AS last, topic,
                       json_group_array(id) AS ids {recurring})
            GROUP BY ids ORDER BY sessions DESC, n DESC, last DESC, first LIMIT {offset + limit}""")
        groups += [(kind, topic, ids) for _, topic, ids in rows]
        total += rows[0][0] if rows else 0
    episodes = Episodes(snapshot)
    chosen = [_group(snapshot, episodes, *group) for group in groups[offset : offset + limit]]
    counted = f"SELECT b.completeness, b.at, 1, 0 FROM {_FAILURES} WHERE {_counted(subset)}"
    return Results(chosen, total, tally_rows(snapshot, counted))


def cases_of_group(subset: Subset, key: str) -> GroupCases:
    """Return how a group's last failure ended, and a case of its usual cure."""
    snapshot, (kind, topic, ids) = subset.snapshot, _group_named(subset, key)
    followed = _follow(snapshot, Episodes(snapshot), kind, topic, _newest_first(snapshot, ids))
    last, (usual, count) = followed[0].case(snapshot), _usual(followed)
    if usual is None or usual is followed[0]:
        return GroupCases(last._replace(same_cures=max(count, 1)), None, len(followed))
    return GroupCases(last, usual.case(snapshot)._replace(same_cures=count), len(followed))


def failures_of_group(subset: Subset, key: str, limit: int, offset: int) -> Results[int]:
    """Return the ids of a group's failures, newest first."""
    members = _newest_first(subset.snapshot, _group_named(subset, key)[2])
    return Results((member[1] for member in members[offset : offset + limit]), len(members))


def failures_like(subset: Subset, by: str, failure: int, limit: int, rule: str | None = None) -> Results[int]:
    """Return the ids of the newest failures that have this one's command, or its first error, or this lint rule."""
    topics = _topics(subset, failure_grouping(by))
    own = f"SELECT topic FROM ({topics}) WHERE id = {failure}"
    found = [topic for (topic,) in subset.snapshot.rows(own)]
    sql = f"SELECT count(*) OVER (), id FROM ({topics}) WHERE topic = ? ORDER BY at DESC, id DESC LIMIT {limit}"
    rows = subset.snapshot.rows(sql, (f"rule {rule}" if f"rule {rule}" in found else found[0],)) if found else []
    return Results((id_ for _, id_ in rows), rows[0][0] if rows else 0)


def failure_grouping(by: str) -> FailureGrouping:
    if (name := by.strip().lower()) not in get_args(FailureGrouping):
        raise UsageError(f"Failures are grouped by command or by error, not by {by!r}.")
    return cast(FailureGrouping, name)


def _counted(subset: Subset, topic: str | None = None) -> str:
    """Return the condition for the failure `b` to lie in the subset and to be neither harmless nor mere noise.

    With SQL for one of its topics, that one must be no noise.
    """
    conditions = f"{subset.sessions} AND NOT b.copied AND NOT b.harmless AND {subset.during(time_of('b'))}"
    if not (noise := listed(noise_of(subset.snapshot))):
        return conditions
    if topic:
        return f"{conditions} AND {topic} NOT IN ({noise})"
    any_topic = f"EXISTS (SELECT 1 FROM json_each(b.topics) WHERE value NOT IN ({noise}))"
    return f"{conditions} AND (ifnull(b.topics ->> 0, '') NOT IN ({noise}) OR {any_topic})"


def _topics(subset: Subset, kind: FailureGrouping) -> str:
    """Return a query with a row for each failure's command, or for each of its errors."""
    if kind == "command":
        topic, source, counted = "u.command", USE_OF_FAILURE, _counted(subset)
    else:
        topic, source, counted = "topic.value", "CROSS JOIN json_each(b.topics) topic", _counted(subset, "topic.value")
    return f"""SELECT b.id, {time_of("b")} AS at, {_MAIN} AS main, {topic} AS topic FROM {_FAILURES} {source}
               WHERE {counted} AND {topic} NOT NULL"""


def _key(kind: str, topic: str) -> str:
    return f"{kind}-{sha256(topic.encode()).hexdigest()[:12]}"


def _group_named(subset: Subset, key: str) -> tuple[FailureGrouping, str, str]:
    """Return the kind and the topic of the group that has a key, and the ids of its failures as JSON."""
    kind = failure_grouping(key.partition("-")[0][:40])
    groups = f"SELECT topic, json_group_array(id) FROM ({_topics(subset, kind)}) GROUP BY topic"
    for topic, ids in subset.snapshot.db.execute(groups):
        if _key(kind, topic) == key:
            return kind, topic, ids
    raise NotFound(f"No failure of the group {key[:40]!r} fits the filters.", "Widen them, or choose another group.")


def _newest_first(snapshot: Snapshot, ids: str) -> list[Any]:
    """Return the time, the id, the main session, the provider and the folder's key of the failures with these ids."""
    return snapshot.rows(
        f"""SELECT {time_of("b")}, b.id, {_MAIN}, s.provider, s.project_key
            FROM json_each(?) member CROSS JOIN failures b ON b.id = member.value
            CROSS JOIN sessions s ON s.id = b.id >> {POSITION_BITS} ORDER BY 1 DESC, 2 DESC""",
        (ids,),
    )


def _group(snapshot: Snapshot, episodes: Episodes, kind: FailureGrouping, topic: str, listed_ids: str) -> FailureGroup:
    at, ids, mains, providers, keys = zip(*(newest := _newest_first(snapshot, listed_ids)), strict=True)
    followed = _follow(snapshot, episodes, kind, topic, newest)
    usual, count = _usual(followed)
    last, cure = attempt_at(snapshot, ids[0]), usual and usual.cure(snapshot)
    passed = episodes.latest_pass(followed[0].episode)
    return FailureGroup(
        kind=kind,
        last=last._replace(result=ids[0] & POSITION_MASK),
        error_line=followed[0].line,
        failures=len(ids),
        sessions=len(set(mains)),
        providers=sorted(set(providers)),
        projects=list(dict.fromkeys(filter(None, map(projects_of(snapshot).by_key.get, keys))))[:_PROJECTS],
        first_at=at[-1],
        last_at=at[0],
        passed=attempt_at(snapshot, passed)._replace(outcome="passed") if passed else None,
        rule=_rule(kind, topic),
        cure=cure,
        cured_sessions=count,
        key=_key(kind, topic),
    )


def _rule(kind: FailureGrouping, topic: str) -> str | None:
    return topic.removeprefix("rule ") if kind == "error" and topic.startswith("rule ") else None


def _follow(
    snapshot: Snapshot, episodes: Episodes, kind: FailureGrouping, topic: str, members: list[Any]
) -> list[_Followed]:
    """Follow the last failure of each of the newest sessions. Only the very last is followed beyond its log."""
    last_of_each: dict[object, int] = {}
    for _, id_, main, *_ in members:
        last_of_each.setdefault(main, id_)
    followed: list[_Followed] = []
    newest = list(last_of_each.values())[:_SESSIONS_FOLLOWED]
    # The newest is shown as a rule. It comes last, so that its block of the archive is then still at hand.
    for failure in reversed(newest):
        line, gists = _about(snapshot, failure, topic if kind == "error" else None, _rule(kind, topic))
        episode = episodes.of(failure, gists, elsewhere=failure == newest[0])
        followed.append(_Followed(episode, line, cure_key(snapshot, episode, line)))
    return followed[::-1]


def _usual(followed: list[_Followed]) -> tuple[_Followed | None, int]:
    """Return the newest with the most frequent cure, and how many have that."""
    counts = Counter(one.cure_key for one in followed)
    ranked = [(one.cure_key != UNSEEN, counts[one.cure_key], one) for one in followed if one.cure_key]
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
