"""This module says where a session's work stands: what was asked, committed and changed, and what still fails."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ...schemas.errors import NotFound, UsageError
from ...schemas.facts import POSITION_MASK, FilePhase, Kind, Milestone, Role, State
from ...schemas.paths import located
from ...schemas.patterns import regex
from ...schemas.quoting import source_of_brief, source_of_copy
from ..store import events
from ..store.archive import id_range
from ..store.snapshot import VISIBLE, Snapshot
from .attempts import USE_OF_FAILURE, attempt_at, branch_at, error_line, is_noise
from .diffs import CHANGES_A_FILE
from .episodes import Episodes
from .reruns import FailedCommand
from .sessions import OF_SESSION, Session, find_session, with_subagents
from .tasks import Plan, plan_of
from .toolbox import CHECKS

_BARE_REPLY = regex(
    r"(?:(?:y|yes|yep|yeah|yup|ok|okay|sure|no|nope|please|pls|thanks|thank you|go|go ahead|go on|do it|do that"
    r"|continue|proceed|sounds good|lgtm|both|option|[a-d]|\d{1,2}|好的?|是的?|可以|继续|对|行)(?![a-z\d])\W*)+",
    re.IGNORECASE,
)
_NO_GOAL = regex(r"\W*(?:hi|hello|hey|test|你好)\W*|/[\w:-]+|\$[\w:-]+|\W*", re.IGNORECASE)
_ANSWER = f"e.kind = {Kind.VISIBLE_MESSAGE} AND e.role = {Role.ASSISTANT}"
_PROMPT_CHARACTERS, _BRIEF_CHARACTERS, _CHECKS_FOLLOWED = 80, 4000, 60
# A command that is no check still matters if it failed within so many commands of the end.
_LAST_COMMANDS = 3


class Request(NamedTuple):
    # The id of a prompt.
    prompt: int
    # It is a mere "yes" or "2", which says nothing without the question.
    is_bare: bool
    is_goal: bool


class FileChange(NamedTuple):
    path: str
    changes: int
    # Of the last one.
    use: int
    action: int
    role: int


class Achieved(NamedTuple):
    """This is a commit or a pull request."""

    id: int
    kind: int
    name: str
    subject: str | None


class FailingCheck(NamedTuple):
    # The id of its last failure's result.
    result: int
    # The step of the command line that failed.
    step: str
    line: str | None


def achieved_by(snapshot: Snapshot, condition: str) -> list[Achieved]:
    """Return the commits and pull requests `m` of the sessions `s` that fit, each once, the latest first."""
    found: dict[tuple[int, str], Achieved] = {}
    for row in snapshot.rows(f"""
        SELECT m.id, m.kind, m.name, m.subject FROM sessions s CROSS JOIN milestones m ON m.id {OF_SESSION}
        WHERE {condition} AND m.kind IN ({Milestone.COMMIT}, {Milestone.PULL_REQUEST}) ORDER BY m.at, m.id"""):
        one = Achieved._make(row)
        # An amended commit has a new hash and its old subject. A pull request is named again without its title.
        key = one.kind, (one.kind == Milestone.COMMIT and one.subject) or one.name
        found[key] = one if one.subject and one.name else found.get(key, one)
    return list(found.values())[::-1]


def is_bare_reply(text: str) -> bool:
    """Tell whether a prompt is a mere "yes" or "2", which says nothing without the question."""
    return len(text) <= _PROMPT_CHARACTERS and bool(_BARE_REPLY.fullmatch(text.strip()))


class Standing:
    """It includes copied history, since a continued session has its goal there, and leaves out undone prompts."""

    def __init__(self, snapshot: Snapshot, session: Session) -> None:
        self._snapshot, self.session = snapshot, session

    @cached_property
    def family(self) -> str:
        """This is SQL for the sessions `s` that did the work."""
        ids = ", ".join(str(one.id) for one in (self.session, self.retold) if one)
        return f"{VISIBLE} AND {with_subagents(f'id IN ({ids})')}"

    @cached_property
    def requests(self) -> list[Request]:
        """These are the prompts. The goal is the first that is no greeting and no bare command."""
        found = []
        for id_ in self.events(f"e.kind = {Kind.VISIBLE_MESSAGE} AND e.role = {Role.USER}"):
            event = events.event_at(self._snapshot, id_)
            text, is_long = events.content_of(self._snapshot, event).head(_PROMPT_CHARACTERS) if event else ("", False)
            is_bare = not is_long and is_bare_reply(text)
            found.append(Request(id_, is_bare, is_long or not (is_bare or _NO_GOAL.fullmatch(text.strip()))))
        goal = next((one for one in found if one.is_goal), found[0] if found else None)
        return [one._replace(is_goal=one is goal) for one in found]

    @cached_property
    def origin(self) -> "Standing":
        """This is the standing of the session that set the goal. One that began with a pasted hand-off did not."""
        seen, standing = {self.session.id}, self
        while (source := standing.source) and source.id not in seen:
            seen.add(source.id)
            standing = Standing(self._snapshot, source)
        return standing

    @cached_property
    def source(self) -> Session | None:
        """This is the session that this one retells, or whose hand-off stands in its first prompt."""
        return self.retold or self._named_in(self.goal, source_of_brief)

    @cached_property
    def retold(self) -> Session | None:
        """This is the session from which `backlore continue` made this one."""
        first = self.events(f"{_ANSWER} AND e.inherited")[:1] if self.session.parent_key else []
        return self._named_in(first[0], source_of_copy) if first else None

    @property
    def is_mere_copy(self) -> bool:
        return bool(self.retold) and not self.events(f"e.kind = {Kind.VISIBLE_MESSAGE} AND NOT e.inherited")

    def _named_in(self, id_: int | None, name_in: Callable[[str], str | None]) -> Session | None:
        event = id_ and events.event_at(self._snapshot, id_)
        if name := event and name_in(events.content_of(self._snapshot, event).head(_BRIEF_CHARACTERS)[0]):
            with suppress(NotFound, UsageError):
                return find_session(self._snapshot, name)
        return None

    @property
    def goal(self) -> int | None:
        return next((one.prompt for one in self.requests if one.is_goal), None)

    @cached_property
    def answers(self) -> list[int]:
        return self.events(f"{_ANSWER} AND NOT e.inherited" if self.retold else _ANSWER)

    @cached_property
    def plan(self) -> Plan:
        own = plan_of(self._snapshot, self.session)
        return plan_of(self._snapshot, self.retold) if self.retold and not any(own) else own

    @property
    def branch(self) -> str | None:
        return branch_at(self._snapshot, id_range(self.session.id)[1])

    def events(self, condition: str) -> list[int]:
        rows = self._snapshot.rows(
            f"""SELECT e.id FROM events e LEFT JOIN turns t ON t.id = ?1 + e.turn
                WHERE e.id BETWEEN ?1 AND ?2 AND e.scope = ?3 AND t.rolled_back IS NOT 1 AND {condition}
                ORDER BY e.id""",
            (*id_range(self.session.id), self.session.scope),
        )
        return [id_ for (id_,) in rows]

    def achieved(self) -> list[Achieved]:
        """Return the commits and the pull requests, each once, the latest first."""
        return achieved_by(self._snapshot, self.family)

    @cached_property
    def _delivered(self) -> list[int]:
        return [one.id for one in self.achieved()]

    def is_settled(self, id_: int) -> bool:
        """Tell whether a commit or a pull request followed an event. What was open then is settled, or given up."""
        return any(id_ < later <= id_ | POSITION_MASK for later in self._delivered)

    def files(self) -> list[FileChange]:
        """Return the changed files, the latest first."""
        changes: dict[str, FileChange] = {}
        for path, cwd, *last in self._snapshot.db.execute(
            f"""SELECT path, s.cwd, (b.id & ~{POSITION_MASK}) + e.call, action, b.role
                FROM sessions s CROSS JOIN files b ON b.id {OF_SESSION} CROSS JOIN events e ON e.id = b.id
                WHERE {self.family} AND phase = {FilePhase.CONFIRMED} AND {CHANGES_A_FILE}
                ORDER BY ifnull(e.at, e.near), b.id"""
        ):
            earlier = changes.pop(path := located(path, cwd), None)
            changes[path] = FileChange(path, earlier.changes + 1 if earlier else 1, *last)
        return list(changes.values())[::-1]

    def changed_code_after(self, id_: int) -> bool:
        """Tell whether a file was changed after an event, apart from documents such as the plan itself."""
        return any(file.use > id_ and not file.path.endswith(".md") for file in self.files())

    def still_failing(self) -> Iterator[int]:
        """Yield the result of the last failure of each check that is still open, the latest first."""
        snapshot, episodes, seen = self._snapshot, Episodes(self._snapshot), set[object]()
        listed: list[str] = []
        for failure, gists, state in snapshot.rows(f"""
            SELECT b.id, b.gists, u.state FROM sessions s CROSS JOIN failures b ON b.id {OF_SESSION} {USE_OF_FAILURE}
            WHERE {self.family} AND u.command NOT NULL AND NOT b.harmless ORDER BY b.at DESC, b.id DESC"""):
            failed = episodes.failed_run(failure)
            if not (failed and failed.command) or (state == State.COMPLETED and is_noise(snapshot, gists)):
                continue
            if (check := episodes.check_of(failed)) in seen or failed.line in listed:
                continue
            seen.add(check)
            if len(seen) > _CHECKS_FOLLOWED:
                return
            command = FailedCommand(failed.command, failed.line, failed.gists)
            if any(job.leaves_work_undone for job in command.suspects) and episodes.was_given_up(failed):
                continue
            if self._may_be_open(command, failed.id) and not episodes.of(failure).ending:
                listed += [failed.line] if failed.line else []
                yield failure

    def failing_checks(self) -> Iterator[FailingCheck]:
        """Yield what still fails and is not settled, the latest first. An experiment that failed is left out."""
        for result in self.still_failing():
            if self.is_settled(result):
                continue
            line, command = error_line(self._snapshot, result), attempt_at(self._snapshot, result).command or ""
            suspects = FailedCommand(command, line, None).suspects
            for job in islice((job for job in suspects if job.purpose in CHECKS or job.leaves_work_undone), 1):
                yield FailingCheck(result, job.step.text, line)

    def _may_be_open(self, command: FailedCommand, use: int) -> bool:
        """A mistyped command is never open work, and any other that is no check is dropped once the work goes on."""
        if command.fault == "usage" or not any(job.is_work for job in command.suspects):
            return False
        if command.is_finding or any(job.purpose in CHECKS or job.leaves_work_undone for job in command.suspects):
            return True
        later = f"SELECT count(*) FROM uses WHERE id > ?1 AND id <= ?1 | {POSITION_MASK} AND command NOT NULL"
        return self._snapshot.value(later, (use,)) < _LAST_COMMANDS
