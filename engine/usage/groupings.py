"""This module says which group a response belongs to: its day, model, session, branch, skill and so on."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from functools import cache, cached_property
from typing import NamedTuple, Protocol, get_args

from ...schemas import system
from ...schemas.agents import AGENTS, session_name
from ...schemas.costs import CostGrouping
from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, POSITION_MASK, CapabilityKind, Milestone, Scope
from ..model.projects import projects_of
from ..store.rollups import time_of
from ..store.snapshot import VISIBLE, Snapshot

UNKNOWN, NONE = "unknown", "none"
PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(days=day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}
# Work on these leads to no one pull request.
_TRUNKS = ("main", "master", "develop", "trunk")
_OTHER_NAMES = {"sub-agent": "subagent", "pull-request": "pr", "date": "day"}


class Responses(Protocol):
    """These responses of one session belong to the same group."""

    @property
    def id(self) -> int: ...
    @property
    def first_at(self) -> int: ...
    @property
    def model(self) -> str | None: ...
    @property
    def scope(self) -> int: ...


class Grouping(NamedTuple):
    name: Callable[[Responses], str]
    # For a session, the ascending ids of the events at which the group may change.
    changes: Callable[[int], list[int]] | None = None
    # If the group depends on the time: a value that is equal for two times only if their group is.
    period: Callable[[int], object] | None = None
    # The milliseconds of which each period's start is a multiple. Every zone's midnight lies on a quarter of an hour.
    grain: int = 900_000


class _Session(NamedTuple):
    parent: int | None
    provider: str
    native_id: str
    project_key: str | None
    host: str | None
    branch: str | None
    started_at: int
    scope: int
    housekeeping: bool


class _Change(NamedTuple):
    id: int
    at: int
    name: str


def grouping_names(by: str | Iterable[str]) -> list[str]:
    """Check the groupings that were asked for, as a list or between commas."""
    typed = [part.strip().lower() for part in (by.split(",") if isinstance(by, str) else by)]
    names = [_OTHER_NAMES.get(name, name) for name in typed]
    if unknown := [name for name in names if name not in get_args(CostGrouping)]:
        problem = f"Cost is grouped by {', '.join(get_args(CostGrouping))}, not by {unknown[0][:40]!r}."
        raise UsageError(problem, "Give one of them, or two with a comma: day,model.")
    return list(dict.fromkeys(names))


@cache
def _model_name(model: str | None) -> str:
    """Return one name for a model that some agents spell with a dot, and its maker with a hyphen."""
    return re.sub(r"^(claude-[a-z]+-\d+)\.(?=\d)", r"\1-", model or UNKNOWN)


def _day(at: int) -> date:
    return date.fromtimestamp(system.within_local_time(at // 1000))


class Groupings:
    """A sub-agent's spending is that of the session that started it, on that one's branch and for its skill."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def by(self, name: str) -> Grouping:
        if period := PERIODS.get(name):
            return Grouping(lambda responses: period(_day(responses.first_at)), period=_day)
        if name == "model":
            return Grouping(lambda responses: _model_name(responses.model))
        if name == "subagent":
            return Grouping(self._subagent)
        if name in ("branch", "skill"):
            changes = self._branches if name == "branch" else self._skills
            return Grouping(lambda responses: self._in_force(changes, responses.id).name, _ids_of(changes))
        if name == "pr":
            return Grouping(self._pull_request, _ids_of(self._branches, self._opened))
        names = {id_: self._name_of(name, self._sessions[self._line(id_)[-1]]) for id_ in self._sessions}
        return Grouping(lambda responses: names[responses.id >> POSITION_BITS])

    def branch_at(self, id_: int) -> str | None:
        return None if (name := self._in_force(self._branches, id_).name) == NONE else name

    def _name_of(self, grouping: str, session: _Session) -> str:
        if grouping == "project":
            return projects_of(self._snapshot).by_key[session.project_key].path if session.project_key else UNKNOWN
        if grouping == "host":
            return session.host or "local"
        is_agent = grouping == "agent"
        return AGENTS[session.provider].hub_id if is_agent else session_name(session.provider, session.native_id)

    def _subagent(self, responses: Responses) -> str:
        session = self._sessions[responses.id >> POSITION_BITS]
        if session.housekeeping:
            return "housekeeping"
        if session.scope == Scope.SUBAGENT:
            return self._name_of("session", session)
        return "inline" if responses.scope == Scope.SUBAGENT else "main"

    def _pull_request(self, responses: Responses) -> str:
        """Name the next pull request that was opened from the branch, else the last.

        Where the branch says nothing, it is the next one that the session itself opened.
        """
        line, branch = self._line(responses.id >> POSITION_BITS), self._in_force(self._branches, responses.id)
        project = self._name_of("project", self._sessions[line[-1]])
        at = max(branch.at, self._in_force(self._opened, responses.id).at)
        if opened := self._opened_from.get((project, branch.name)):
            return next((one for one in opened if one.at > at), opened[-1]).name
        own = (one for id_ in line for one in self._opened.get(id_, ()) if one.at > at)
        return next((one.name for one in own if self._in_force(self._branches, one.id).name == branch.name), NONE)

    @cached_property
    def _opened_from(self) -> dict[tuple[str, str], list[_Change]]:
        """These are the pull requests by project and branch, the oldest first."""
        found, seen = defaultdict[tuple[str, str], list[_Change]](list), set[str]()
        for one in sorted((one for of_session in self._opened.values() for one in of_session), key=lambda one: one.at):
            branch, owner = self._in_force(self._branches, one.id).name, self._line(one.id >> POSITION_BITS)[-1]
            if one.name not in seen and branch not in (NONE, *_TRUNKS):
                found[self._name_of("project", self._sessions[owner]), branch].append(one)
                seen.add(one.name)
        return found

    def _in_force(self, changes: dict[int, list[_Change]], id_: int) -> _Change:
        """Return the last change before an event. A sub-agent starts with what held in its parent."""
        own, *ancestors = self._line(id_ >> POSITION_BITS)
        listed, started = changes.get(own, []), self._sessions[own].started_at
        if earlier := bisect_right(listed, id_, key=lambda change: change.id):
            return listed[earlier - 1]
        inherited = (one for up in ancestors for one in reversed(changes.get(up, ())) if one.at <= started)
        return _Change(id_, started, next((one.name for one in inherited), NONE))

    def _line(self, id_: int) -> list[int]:
        """Return a session, and for a sub-agent those above it as far as the store has them."""
        line = [id_]
        while (parent := self._sessions[line[-1]].parent) is not None and parent not in line:
            line.append(parent)
        return line

    @cached_property
    def _sessions(self) -> dict[int, _Session]:
        rows = self._snapshot.rows(f"""
            SELECT own.id,
                (SELECT s.id FROM sessions s
                 WHERE s.key = own.parent_key AND own.scope = {Scope.SUBAGENT} AND {VISIBLE}),
                provider, native_id, project_key, host, nullif(branch, 'HEAD'), ifnull(started_at, modified_at), scope,
                housekeeping
            FROM sessions own LEFT JOIN session_details d ON d.id = own.id
            WHERE own.id IN (SELECT id FROM sessions s WHERE {VISIBLE})""")
        return {id_: _Session(*facts) for id_, *facts in rows}

    @cached_property
    def _branches(self) -> dict[int, list[_Change]]:
        first = [
            (id_ << POSITION_BITS, one.started_at, one.branch) for id_, one in self._sessions.items() if one.branch
        ]
        return self._by_session([*first, *self._milestones(Milestone.BRANCH)])

    @cached_property
    def _opened(self) -> dict[int, list[_Change]]:
        return self._by_session(self._milestones(Milestone.PULL_REQUEST))

    @cached_property
    def _skills(self) -> dict[int, list[_Change]]:
        """A skill is in force from its load to the next one, or to the end of that turn."""
        loads = self._snapshot.rows(f"""
            SELECT b.id, {time_of("b")}, b.tool, t.last_id + 1,
                (SELECT ifnull(at, near) FROM events WHERE id = t.last_id + 1)
            FROM spans p CROSS JOIN uses b ON b.id BETWEEN p.id AND p.last_id
            LEFT JOIN turns t ON t.id = (b.id & ~{POSITION_MASK}) + b.turn
            WHERE b.kind = {CapabilityKind.SKILL} AND EXISTS (
                SELECT 1 FROM use_counts WHERE id BETWEEN p.id AND p.last_id AND kind = {CapabilityKind.SKILL})""")
        ends = [(end, at, NONE) for *_, end, at in loads if end and at]
        return self._by_session([*ends, *(load[:3] for load in loads)])

    def _milestones(self, kind: int) -> list[tuple[int, int | None, str]]:
        return self._snapshot.rows("SELECT id, at, name FROM milestones WHERE kind = ?", (kind,))

    def _by_session(self, rows: Iterable[tuple[int, int | None, str]]) -> dict[int, list[_Change]]:
        """Sort changes by their session and place. Of two in one place, the later in `rows` holds."""
        found = defaultdict[int, list[_Change]](list)
        for id_, at, name in sorted(rows, key=lambda row: row[0]):
            if session := self._sessions.get(id_ >> POSITION_BITS):
                found[id_ >> POSITION_BITS].append(_Change(id_, at or session.started_at, name))
        return dict(found)


def _ids_of(*kinds: dict[int, list[_Change]]) -> Callable[[int], list[int]]:
    return lambda session: sorted(change.id for changes in kinds for change in changes.get(session, ()))
