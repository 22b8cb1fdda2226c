"""An attempt is a call with its outcome. This module also holds the one definition of "it passed later".

A pipe can hide a command's exit status, as in `pytest 2>&1 | tail`. Only its output then tells how it ended.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from typing import Any, Literal, NamedTuple

from apsw import format_sql_value as quoted

from ...schemas import paths, tool_inputs
from ...schemas.facts import POSITION_BITS, POSITION_MASK, SIDE_LOG_POSITION, State
from ..store import events
from ..store.snapshot import SPANS, VISIBLE, Snapshot
from .diffs import FileDiff, diffs_at
from .error_lines import OTHER, TEST, KeyLine, key_lines
from .projects import Project, projects_of
from .sessions import Session, main_session, session_at

_FILTER = r"""\|&? *(?:tail|head|tee|cat|e?grep|rg|sed|cut)\b(?:"[^"]*"|'[^']*'|[^;&|\n"'])*+"""
_HIDING = re.compile(rf"{_FILTER}|\|\| *true\b|; *echo\b[^;&|\n]*+$")
# These may drop the line that tells of a failure.
_LOSSY = re.compile(r"\|&? *(?:head|e?grep|rg|sed|cut)\b")
# What these print is stored text, and an error in it is not theirs.
_QUOTES_TEXT = re.compile(
    r"(?:^|[;&|(\n]) *+(?:sudo )?(?:z?cat|e?grep|rg|sed|awk|head|tail|nl|jq|diff|find|strings|journalctl|dmesg|gh"
    r"|backlore|git (?:-C \S+ )?(?:diff|log|show|grep|blame))\b| logs\b"
)
_NONE_FAILED = re.compile(r"\b(?:0|no) (?:fail|error)\w*|\b(?:fail|error)\w*[:=]? ?0\b")
_FAILED = re.compile(r"\b(?:fail(?:ed|ures?|ing)?|errors?|err!|fatal|denied|refused|not found)|错误|失败")
_LONGEST = 10_000
CallOutcome = Literal["passed", "failed", "cancelled", "unknown"]


class Attempt(NamedTuple):
    session: Session
    # Of the call, or of its result if the log lacks the call.
    position: int
    at: int | None
    tool: str | None
    command: str | None
    outcome: CallOutcome
    # What the log itself says, as a State. A failure behind a pipe is `completed` there.
    state: int
    exit_code: int | None
    # The position of its result.
    result: int | None
    diffs: list[FileDiff]

    @property
    def hides_status(self) -> bool:
        return hides_status(self.command)


def attempt_at(snapshot: Snapshot, id_: int) -> Attempt:
    """Return the attempt that an event belongs to, which is a call or a result."""
    session, base = session_at(snapshot, id_ >> POSITION_BITS), id_ & ~POSITION_MASK
    call, *from_event = snapshot.value("SELECT call, at, tool, NULL, state, NULL FROM events WHERE id = ?", (id_,))
    use = snapshot.value("SELECT at, tool, command, state, exit_code, result FROM uses WHERE id = ? + ?", (base, call))
    at, tool, command, state, exit_code, result = use or (*from_event, id_ - base)
    outcome = outcome_of(snapshot, state, command, result and base + result)
    position = call if use else id_ - base
    diffs = diffs_at(snapshot, base + position)
    return Attempt(session, position, at, tool, command, outcome, state, exit_code, result, diffs)


def outcome_of(
    snapshot: Snapshot, state: int | None, command: str | None, result: int | None, *, trusts_filter: bool = False
) -> CallOutcome:
    """Say how a call ended. `trusts_filter` says that its pipe is known to let an error through."""
    if state != State.COMPLETED:
        return "failed" if state == State.FAILED else "cancelled" if state == State.CANCELLED else "unknown"
    if not command or not hides_status(command):
        return "passed"
    lines = output_lines(snapshot, result) if result else []
    if shows_a_failure(lines):
        return "failed"
    # An output that only mentions a failure shows neither that nor a pass.
    mentions = (_NONE_FAILED.sub("", line.text.lower()) for line in lines if line.rank != OTHER)
    is_doubtful = not result or any(map(_FAILED.search, mentions)) or (_LOSSY.search(command) and not trusts_filter)
    return "unknown" if is_doubtful else "passed"


def error_line(snapshot: Snapshot, result: int) -> str | None:
    """Return the most telling line of a failure."""
    recorded = snapshot.value("SELECT line FROM errors WHERE id = ?", (result,))
    return recorded or next((line.text for line in output_lines(snapshot, result)), None)


class _Run(NamedTuple):
    at: int
    use: int
    result: int | None
    command: str | None
    fingerprint: bytes | None

    @property
    def call(self) -> object:
        """Return a value that is equal for two runs of one command line, or of another tool with one input."""
        return self.fingerprint if self.command is None else bare(self.command)


_RUN = f"ifnull(u.at, 0), u.id, (u.id & ~{POSITION_MASK}) + u.result, u.command, u.fingerprint"


class Passes:
    """This class finds out whether failed calls passed later. A failure is given as the id of its result.

    A pass is a later run of the same call, in the same folder of any checkout of the project, that passed. It may be in
    the same session or its sub-agents, or in another once the failure's turn has ended: a session that runs beside it
    has other code.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._successes_in = lru_cache(16)(self._read_log)
        self._session, self._folder_of = cache(partial(session_at, snapshot)), cache(self._read_folder)
        self._main = cache(lambda id_: main_session(snapshot, self._session(id_ >> POSITION_BITS)))

    def check_of(self, failure: int) -> object:
        """Return what two failures have in common if one pass would settle both."""
        failed = self._failed(failure)
        return (failed.call, self._folder_of(failed.use)) if failed else failure

    def in_own_log(self, failure: int) -> int | None:
        """Return the first pass in the failure's own log, which is much cheaper to find than one elsewhere."""
        failed = self._failed(failure)
        runs = self._successes_in(log_end(failure)).get(failed.call, ()) if failed else ()
        return next((run.use for run in runs if failed and run.use > failure and self._is_pass(failed, run)), None)

    def after(self, failures: Iterable[int], *, latest: bool = False) -> dict[int, int]:
        """Return the id of a pass for each failure that has one: the nearest, or else the latest."""
        found: dict[int, int] = {}
        waiting = defaultdict[Project, defaultdict[object, list[tuple[int, _Run]]]](lambda: defaultdict(list))
        for failure in failures:
            if passed := self.in_own_log(failure):
                found[failure] = passed
            cwd, failed = self._session(failure >> POSITION_BITS).cwd, self._failed(failure)
            if cwd and failed and (latest or not passed):
                waiting[projects_of(self._snapshot).of(cwd)][failed.call].append((failure, failed))
        for project, calls in waiting.items():
            since = min(failed.at for group in calls.values() for _, failed in group)
            for run in sorted(self._successes_since(project, list(calls), since), reverse=latest):
                for failure, failed in list(calls.get(run.call, ())):
                    if self._follows(failure, failed, run) and self._is_pass(failed, run):
                        found[failure] = run.use
                        calls[run.call].remove((failure, failed))
        return found

    def _failed(self, failure: int) -> _Run | None:
        use = f"uses u ON u.id = (e.id & ~{POSITION_MASK}) + e.call"
        row = self._snapshot.value(f"SELECT {_RUN} FROM events e CROSS JOIN {use} WHERE e.id = ?", (failure,))
        return row and _Run._make(row)

    def _read_log(self, end: int) -> dict[object, list[_Run]]:
        runs = defaultdict[object, list[_Run]](list)
        sql = f"SELECT {_RUN} FROM uses u WHERE id BETWEEN ? AND ? AND state = {State.COMPLETED} ORDER BY id"
        for run in map(_Run._make, self._snapshot.db.execute(sql, (end + 1 - SIDE_LOG_POSITION, end))):
            runs[run.call].append(run)
        return runs

    def _successes_since(self, project: Project, calls: list[Any], since: int) -> Iterator[_Run]:
        keys, wanted = ", ".join(map(quoted, projects_of(self._snapshot).keys(project))), set(calls)
        rows = self._snapshot.db.execute(
            f"""SELECT {_RUN} FROM {SPANS} CROSS JOIN uses u ON u.id BETWEEN p.id AND p.last_id
                WHERE p.last_at >= {since} AND {VISIBLE} AND s.project_key IN ({keys})
                  AND u.state = {State.COMPLETED} AND u.at >= {since} AND NOT u.copied
                  AND (ifnull(u.command, u.fingerprint) IN ({", ".join("?" * len(calls))})
                       OR u.command GLOB '*[|;&]*')""",
            calls,
        )
        return (run for run in map(_Run._make, rows) if run.call in wanted)

    def _follows(self, failure: int, failed: _Run, run: _Run) -> bool:
        if log_end(run.use) == log_end(failure):
            return run.use > failure
        same_main_session = self._main(run.use & ~POSITION_MASK) == self._main(failure & ~POSITION_MASK)
        until = failure if same_main_session else turn_end(self._snapshot, failure)
        last_at = self._snapshot.value("SELECT max(at) FROM events WHERE id IN (?, ?)", (failure, until))
        return run.at > (last_at or failed.at)

    def _is_pass(self, failed: _Run, run: _Run) -> bool:
        is_same_input = run.fingerprint == failed.fingerprint and log_end(run.use) == log_end(failed.use)
        if not is_same_input and self._folder_of(run.use) != self._folder_of(failed.use):
            return False
        # Filtered as the failure was, an error would have shown again.
        same_filter = run.command == failed.command
        outcome = outcome_of(self._snapshot, State.COMPLETED, run.command, run.result, trusts_filter=same_filter)
        return outcome == "passed"

    def _read_folder(self, use: int) -> str:
        """Return where a call ran, from the top of its checkout. `npm test` in another folder is another command."""
        cwd, event = self._session(use >> POSITION_BITS).cwd, events.event_at(self._snapshot, use)
        named = event and tool_inputs.argument(events.content_of(self._snapshot, event).value, tool_inputs.DIRECTORY)
        folder = paths.located(paths.normalize((named or ".").removeprefix("file://")), cwd)
        return paths.relative_to(folder, cwd and projects_of(self._snapshot).checkout_of(cwd)) or folder


def log_end(id_: int) -> int:
    """Return the last id of an event's log. A side log's events do not follow the main one's in time."""
    return id_ | SIDE_LOG_POSITION - 1


def turn_end(snapshot: Snapshot, id_: int) -> int:
    """Return the last id of an event's turn, or the event's own id if it has no turn."""
    turn = f"SELECT t.last_id FROM events b CROSS JOIN turns t ON t.id = (b.id & ~{POSITION_MASK}) + b.turn"
    return snapshot.value(f"{turn} WHERE b.id = ?", (id_,)) or id_


# Joins the use `u` to the row `b` of errors.
USE_OF_ERROR = f"LEFT JOIN uses u ON u.id = (b.id & ~{POSITION_MASK}) + b.call"


@lru_cache(1024)
def bare(command: str) -> str:
    """Strip what only filters a command's output, so that `pytest` and `pytest 2>&1 | tail -5` are one command."""
    if not hides_status(command):
        return command.removesuffix(" 2>&1")
    return " ".join(_HIDING.sub(" ", command).replace(" 2>&1", "").split())


def hides_status(command: str | None) -> bool:
    """Tell whether a pipe or a suffix hides a command's exit status, so that only its output shows a failure."""
    if not command or len(command) > _LONGEST:
        return False
    rest, count = _HIDING.subn("", command)
    return count > 0 and not _QUOTES_TEXT.search(rest)


def output_lines(snapshot: Snapshot, result: int) -> list[KeyLine]:
    event = events.event_at(snapshot, result)
    return key_lines(events.content_of(snapshot, event).texts()) if event else []


def shows_a_failure(lines: list[KeyLine]) -> bool:
    return bool(lines) and lines[0].rank <= TEST


def turn_text(snapshot: Snapshot, id_: int, column: str) -> str | None:
    """Return the `problem` or the `final_answer` of this event's turn."""
    return snapshot.value(
        f"""SELECT x.{column} FROM events e CROSS JOIN turn_texts x ON x.id = (e.id & ~{POSITION_MASK}) + e.turn
            WHERE e.id = ?""",
        (id_,),
    )
