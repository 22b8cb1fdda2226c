"""`fix-recall@1`: earlier failures like this one, and what followed each. It claims no cause."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....schemas import paths, tool_inputs
from ....schemas.errors import RequestInvalid, UsageError
from ....schemas.facts import POSITION_BITS, POSITION_MASK, SIDE_LOG_POSITION, Place, State
from ....schemas.paths import located
from ....schemas.recall import FixCase, Step
from ....schemas.text import excerpt
from ...diffs import CHANGES_A_FILE
from ...sessions import Filters, session_at
from ...store import events
from ...store.snapshot import Snapshot
from ...text.candidates import Where
from ...text.error_lines import key_lines
from ...text.search import Results, scope_text
from ..base import Answer, Asked, Recipe, Scope, derived
from ..tables import Names, Table, moment
from . import piped
from .alike import Clues, Failure
from .calls import source_of, step_of, tally_of, turn_text
from .scopes import widened

_MOST_STEPS = 10
_ANSWER_CHARACTERS = 400
_LOOKS_ONLY = re.compile(r"(?:cat|ls|rg|grep|head|tail|find|nl|wc|pwd|sed -n|git (?:status|diff|log|show))\b[^>]*$")


class _Case(NamedTuple):
    failure: Failure
    times: int
    # The use that passed.
    passed: int | None


class _Success(NamedTuple):
    """A use that was recorded as one."""

    use: int
    result: int | None
    command: str | None


def _run(scope: Scope) -> Answer:
    scope, snapshot = widened(scope), scope.snapshot
    if not (text := scope.request.filters.text):
        raise RequestInvalid("The recipe fix-recall@1 needs `filters.text`.")
    clues = Clues(text)
    by_call = defaultdict[tuple[int, object], list[Failure]](list)
    for failure in clues.failures(scope):
        by_call[_log_end(failure.id), failure.call or failure.id].append(failure)
    cases = _best_cases(snapshot, list(by_call.values()), scope.request.limit)
    counted = tally_of((1, not one.dated, one.completeness) for failures in by_call.values() for one in failures)
    return Answer([_item(snapshot, clues, case) for case in cases], len(by_call), counted)


def _log_end(id_: int) -> int:
    """The last id of this event's log. A side log's events do not follow the main one's in time."""
    return id_ | SIDE_LOG_POSITION - 1


def _best_cases(snapshot: Snapshot, calls: list[list[Failure]], limit: int) -> list[_Case]:
    """Those that ended in a pass come first; then the most alike, then the newest."""
    passes = _Passes(snapshot, calls)
    resolved, unresolved = [], []
    for failures in sorted(calls, key=max, reverse=True):
        case = passes.case_of(failures)
        (unresolved if case.passed is None else resolved).append(case)
        if len(resolved) == limit:
            break
    return [*resolved, *unresolved][:limit]


class _Passes:
    """The passing runs of the calls that failed. A session's uses are read once, when the first is asked for."""

    def __init__(self, snapshot: Snapshot, calls: list[list[Failure]]) -> None:
        self._snapshot = snapshot
        self._failed = defaultdict[int, list[Failure]](list)
        for first, *_ in calls:
            if first.call is not None:
                self._failed[_log_end(first.id)].append(first)
        self._passed = defaultdict[tuple[int, object], list[_Success]](list)
        self._clean: dict[int, bool] = {}

    def case_of(self, failures: list[Failure]) -> _Case:
        """The last of these failures that a pass followed, else the last of all."""
        end = _log_end(failures[0].id)
        if failed := self._failed.pop(end, None):
            self._read(failed, end)
        failures = sorted(failures, key=lambda failure: -failure.id)
        for failure in failures:
            for later in self._passed.get((end, failure.call), ()):
                if failure.use and later.use > failure.id and self._is_pass(failure.use, later):
                    return _Case(failure, len(failures), later.use)
        return _Case(failures[0], len(failures), None)

    def _read(self, failed: list[Failure], end: int) -> None:
        calls = {failure.call for failure in failed}
        for use, result, command, fingerprint in self._snapshot.db.execute(
            f"""SELECT id, (id & ~{POSITION_MASK}) + result, command, fingerprint FROM uses u
                WHERE id BETWEEN ? AND ? AND state = {State.COMPLETED} AND NOT copied ORDER BY id""",
            (min(failure.id for failure in failed), end),
        ):
            if (call := fingerprint if command is None else piped.bare(command)) in calls:
                self._passed[end, call].append(_Success(use, result, command))

    def _is_pass(self, failed: int, later: _Success) -> bool:
        if later.command and piped.hides_status(later.command):
            # Filtered as the failure was, an error would have shown again.
            same_filter = later.command == self._snapshot.value("SELECT command FROM uses WHERE id = ?", (failed,))
            if not ((same_filter or piped.keeps_the_end(later.command)) and self._is_clean(later.result)):
                return False
        return _ran_in_one_place(self._snapshot, failed, later.use)

    def _is_clean(self, result: int | None) -> bool:
        if result is not None and result not in self._clean:
            self._clean[result] = piped.shows_no_failure(piped.output_lines(self._snapshot, result))
        return result is not None and self._clean[result]


def _ran_in_one_place(snapshot: Snapshot, one: int, other: int) -> bool:
    """`npm test` in another folder is another command."""
    if snapshot.value("SELECT count(DISTINCT fingerprint) FROM uses WHERE id IN (?, ?)", (one, other)) == 1:
        return True
    cwd = snapshot.value("SELECT cwd FROM sessions WHERE id = ?", (one >> POSITION_BITS,))
    folders = set()
    for event in filter(None, (events.event_at(snapshot, use) for use in (one, other))):
        named = tool_inputs.argument(events.content_of(snapshot, event).value, tool_inputs.DIRECTORY)
        folders.add(located(paths.normalize((named or ".").removeprefix("file://")), cwd))
    return len(folders) == 1


def _item(snapshot: Snapshot, clues: Clues, case: _Case) -> FixCase:
    failure, session = case.failure, session_at(snapshot, case.failure.id >> POSITION_BITS)
    if failure.use:
        failed = step_of(snapshot, failure.use)
        failed.source = source_of(snapshot, failure.id)
    else:
        failed = Step(source_of(snapshot, failure.id), None, None, State.names[State.FAILED], None, [])
    shown, count = _steps(snapshot, failure.id, case.passed or _turn_end(snapshot, failure.id) + 1)
    answer = turn_text(snapshot, case.passed or failure.id, "final_answer")
    return FixCase(
        resolved=case.passed is not None,
        title=session.title,
        project=session.cwd,
        error_line=_error_line(snapshot, clues, failure.id),
        failure_count=str(case.times),
        failure=failed,
        steps=[step_of(snapshot, use) for use in shown],
        omitted_step_count=str(count - len(shown)),
        passed=step_of(snapshot, case.passed) if case.passed else None,
        answer=answer and excerpt(answer, _ANSWER_CHARACTERS),
    )


def _error_line(snapshot: Snapshot, clues: Clues, error: int) -> str | None:
    first = snapshot.value("SELECT line FROM errors WHERE id = ?", (error,))
    if clues.line_among(key_lines([first or ""])) or not (lines := piped.output_lines(snapshot, error)):
        return first
    return (clues.line_among(lines) or lines[0]).text


def _turn_end(snapshot: Snapshot, id_: int) -> int:
    turn = f"SELECT t.last_id FROM events b CROSS JOIN turns t ON t.id = (b.id & ~{POSITION_MASK}) + b.turn"
    return snapshot.value(f"{turn} WHERE b.id = ?", (id_,)) or id_


def _steps(snapshot: Snapshot, after: int, before: int) -> tuple[list[int], int]:
    """The edits and commands to show, and how many there are. Edits go first, and commands that only look go last."""
    count = 0

    def ranked() -> Iterator[tuple[int, int, int]]:
        nonlocal count
        for use, command in snapshot.db.execute(
            f"""SELECT id, command FROM uses u WHERE id > ? AND id < ? AND NOT copied AND (command IS NOT NULL
                OR state != {State.FAILED} AND EXISTS (SELECT 1 FROM files WHERE id = u.id AND {CHANGES_A_FILE}))""",
            (after, before),
        ):
            count += 1
            # Of a long stretch, what came right after the failure and right before the pass tells most.
            yield command is not None and 1 + bool(_LOOKS_ONLY.match(command)), min(use - after, before - use), use

    return sorted(use for *_, use in heapq.nsmallest(_MOST_STEPS, ranked())), count


def nothing_alike(snapshot: Snapshot, text: str, filters: Filters) -> str:
    """What was looked for and where, since "nothing" is easily taken for "never happened"."""
    lines = "".join(f"\n  {line.text}" for line in Clues(text).leading)
    searched = scope_text(snapshot, filters, Where((Place.ERROR,)), Results([], False, False))
    return f"No earlier failure is like:{lines}\n{searched.replace('error of', 'the failed calls of', 1)}"


def _table(names: Names, cases: list[FixCase]) -> Table:
    rows = [
        (
            "passed" if case.resolved else "unresolved",
            moment(case.failure.source.observed_at),
            names.place(case.failure.source.evidence.event_key),
            ", ".join(dict.fromkeys(paths.last_segment(diff.path) for step in case.steps for diff in step.diffs)),
            case.failure.command or case.failure.tool,
            case.error_line,
        )
        for case in cases
    ]
    return Table(("then", "when", "failure", "changed", "command", "error"), rows, "`backlore fix` shows the diffs.")


def _ask(asked: Asked, request: dict[str, Any]) -> None:
    if not asked.text:
        raise UsageError("fix-recall needs the error's text.", "Give it after the recipe's name, in quotes.")
    request.setdefault("filters", {})["text"] = asked.text


FIX_RECALL = Recipe(
    name="fix-recall@1",
    question="Has this error happened before, and what was done until the command passed?",
    item=FixCase,
    run=_run,
    table=_table,
    filters=("sessionKeys", "text"),
    provenance=(derived("errorLine", "error-lines@1"), derived("resolved", "fix-recall@1")),
    asks=("text",),
    ask=_ask,
    example='"AssertionError: 47 != 37"',
)
