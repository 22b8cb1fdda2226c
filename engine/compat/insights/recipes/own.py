"""Backlore's own answers are offered as recipes too: `fix`, recurring failures, a file's history, and cost."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from .....schemas import paths, times
from .....schemas.costs import CostRow
from .....schemas.errors import RequestInvalid
from .....schemas.facts import State
from .....schemas.insights import ProvenanceField
from .....schemas.own_recipes import CostRequest, FailureRequest, FileRequest
from .....schemas.recall import (
    CureJson,
    Diff,
    FileTouch,
    FixCase,
    RecurringFailure,
    Source,
    Step,
    TouchAction,
)
from .....schemas.text import Cell, Table
from ....model.attempts import Attempt
from ....model.cures import Cure
from ....model.diffs import FileDiff
from ....model.filters import Results, Tally
from ....model.projects import projects_of
from ....model.transcript import Transcript
from ....recall.file_history import Touch, file_history
from ....recall.fix import Case, fix
from ....recall.recurring import FailureGroup, failure_grouping, recurring_failures
from ....store.snapshot import Snapshot
from ....usage.cost import costs
from ....usage.groupings import grouping_names
from ..costs import cost_table, costs_json
from .base import Answer, Recipe, RecipeScope, derived, needing_text, timestamp
from .tables import Names, moment

_DIFF_CHARACTERS, _COMMAND_CHARACTERS, _FILES_OF_A_STEP = 4000, 2000, 20


def _source(snapshot: Snapshot, attempt: Attempt, position: int | None = None) -> Source:
    event = Transcript(snapshot, attempt.session).at(position or attempt.position).event
    return Source(attempt.session.name, event.position, timestamp(event.at), event.target(event.content_kind))


def _command(attempt: Attempt) -> str | None:
    command = attempt.command
    return f"{command[:_COMMAND_CHARACTERS]}…" if command and len(command) > _COMMAND_CHARACTERS else command


def _diff(diff: FileDiff, characters: int = _DIFF_CHARACTERS) -> Diff:
    return Diff(diff.path, diff.action, diff.moved_to, str(diff.added), str(diff.removed), *diff.text(characters))


def _step(snapshot: Snapshot, attempt: Attempt, position: int | None = None) -> Step:
    diffs = attempt.diffs[:_FILES_OF_A_STEP]
    shown, state = [_diff(diff, _DIFF_CHARACTERS // len(diffs)) for diff in diffs], State.names[attempt.state]
    source = _source(snapshot, attempt, position)
    return Step(source, attempt.tool, _command(attempt), state, attempt.exit_code, shown, attempt.input)


def _cure_json(snapshot: Snapshot, cure: Cure | None, count: int) -> CureJson | None:
    return cure and CureJson(cure.kind, cure.confidence, cure.summary, count, _source(snapshot, cure.proof))


def case_json(snapshot: Snapshot, case: Case) -> FixCase:
    session, failure = case.failure.session, _step(snapshot, case.failure, case.failure.result)
    return FixCase(
        session=session.name,
        at=failure.source.observed_at,
        failures=case.times,
        resolved=case.passed is not None,
        cured=case.cure is not None,
        cure=_cure_json(snapshot, case.cure, case.same_cures),
        harmless=case.failure.harmless,
        title=session.title,
        project=session.cwd,
        error_line=case.error_line,
        failure_count=str(case.times),
        failure=failure,
        steps=[_step(snapshot, step) for step in case.steps],
        omitted_step_count=str(case.omitted_steps),
        passed=case.passed and _step(snapshot, case.passed),
        answer=case.answer,
    )


def group_json(snapshot: Snapshot, group: FailureGroup) -> RecurringFailure:
    return RecurringFailure(
        session=group.last.session.name,
        at=times.utc_text(group.last_at),
        failures=group.failures,
        sessions=group.sessions,
        kind=group.kind,
        tool=group.last.tool,
        command=_command(group.last),
        error_line=group.error_line,
        failure_count=str(group.failures),
        session_count=str(group.sessions),
        providers=group.providers,
        projects=[project.path for project in group.projects],
        first_failed_at=times.utc_text(group.first_at),
        last_failed_at=times.utc_text(group.last_at),
        last_failure=_source(snapshot, group.last, group.last.result),
        passed_since=group.passed is not None,
        last_pass=group.passed and _source(snapshot, group.passed),
        rule=group.rule,
        usual_cure=_cure_json(snapshot, group.cure, group.cured_sessions),
    )


def touch_json(snapshot: Snapshot, touch: Touch) -> FileTouch:
    attempt, session = touch.attempt, touch.attempt.session
    return FileTouch(
        session=session.name,
        at=timestamp(attempt.at),
        source=_source(snapshot, attempt),
        provider=session.provider,
        title=session.title,
        project=session.cwd and projects_of(snapshot).of(session.cwd).path,
        path=touch.path,
        action=cast(TouchAction, touch.action),
        tool=attempt.tool or "",
        state=State.names[attempt.state],
        prompt=touch.prompt,
        diff=touch.diff and _diff(touch.diff),
    )


def _answer(scope: RecipeScope, found: Results[Any], as_json: Callable[[Snapshot, Any], Any]) -> Answer:
    return Answer([as_json(scope.snapshot, one) for one in found], found.total, found.tally)


def _run_fix(scope: RecipeScope) -> Answer:
    if not (text := scope.request.filters.text):
        raise RequestInvalid("The recipe fix-recall@1 needs `filters.text`.")
    return _answer(scope, fix(scope, text, scope.request.limit), case_json)


def _run_recurring(scope: RecipeScope) -> Answer:
    return _answer(scope, recurring_failures(scope, scope.request.filters.by, scope.request.limit), group_json)


def _run_file_history(scope: RecipeScope) -> Answer:
    filters = scope.request.filters
    if not (filters.path or "").strip():
        raise RequestInvalid("The recipe file-history@1 needs `filters.path`.")
    return _answer(scope, file_history(scope, filters.path, filters.actions, scope.request.limit), touch_json)


def _run_cost(scope: RecipeScope) -> Answer:
    found = costs(scope, scope.request.filters.by or "day", scope.request.limit)
    tally = Tally(found.total.responses, found.total.undated, found.total.null_numbers)
    return Answer(costs_json(scope.snapshot, found).rows, found.row_count, tally)


def _fix_table(names: Names, cases: list[FixCase]) -> Table:
    rows = [
        (
            "passed" if case.resolved else "cured" if case.cured else "unresolved",
            moment(case.at),
            names.place(case.failure.source.evidence.event_key),
            ", ".join(dict.fromkeys(paths.last_segment(diff.path) for step in case.steps for diff in step.diffs)),
            case.failure.command or case.failure.tool,
            case.error_line,
        )
        for case in cases
    ]
    return Table(("then", "when", "failure", "changed", "command", "error"), rows, "`backlore fix` shows the diffs.")


def _recurring_table(names: Names, items: list[RecurringFailure]) -> Table:
    def row(item: RecurringFailure) -> tuple[Cell, ...]:
        since, place = "passed" if item.passed_since else "no pass", names.place(item.last_failure.evidence.event_key)
        what = (
            f"$ {item.command}"
            if item.kind == "command"
            else f"lint rule {item.rule}"
            if item.rule
            else item.error_line
        )
        cure = item.usual_cure
        usual = cure and (f"{cure.summary} ({cure.count}×)" if cure.count > 1 else f"last time: {cure.summary}")
        return item.sessions, item.failures, moment(item.at), since, place, what, usual or ""

    columns = ("sessions", "failures", "last", "since", "last failure", "command or error", "usual cure")
    note = 'Harmless failures are left out. See a cure whole: backlore fix "ERROR TEXT"'
    return Table(columns, list(map(row, items)), note)


def _file_table(names: Names, items: list[FileTouch]) -> Table:
    def row(item: FileTouch) -> tuple[Cell, ...]:
        action = item.action if item.state == "completed" else f"{item.action} ({item.state})"
        lines = f"+{item.diff.added_line_count} -{item.diff.removed_line_count}" if item.diff else ""
        return moment(item.at), names.place(item.source.evidence.event_key), action, lines, item.path, item.prompt

    note = "Only file tools are seen, not shell commands. The JSON has each diff."
    table = Table(("when", "session", "action", "lines", "file", "prompt"), list(map(row, items)), note)
    return table if len({item.path for item in items}) > 1 else table.without("file")


_recipe = partial(Recipe, subagents=True)
OWN = (
    _recipe(
        "fix-recall@1",
        "Has this error happened before, and what cured it?",
        FixCase,
        _run_fix,
        _fix_table,
        filters=("sessionKeys", "text"),
        provenance=(derived("errorLine", "error-lines@1"), derived("resolved", "fix-recall@1")),
        asks=("text",),
        ask=needing_text("text", "fix-recall needs the error's text.", "Give it after the recipe's name, in quotes."),
        example='"AssertionError: 47 != 37"',
    ),
    _recipe(
        "recurring-failures@1",
        "Which errors come back in session after session, and what usually cures them?",
        RecurringFailure,
        _run_recurring,
        _recurring_table,
        filters=("sessionKeys", "by"),
        request=FailureRequest,
        provenance=(derived("errorLine", "error-lines@1"), derived("passedSince", "recurring-failures@1")),
        asks=("by",),
        ask=lambda asked, request: request["filters"].update(by=asked.by and failure_grouping(asked.by)),
        example="--by error",
    ),
    _recipe(
        "file-history@1",
        "Who read or changed this file, when, and for which prompt?",
        FileTouch,
        _run_file_history,
        _file_table,
        filters=("sessionKeys", "path", "actions"),
        request=FileRequest,
        provenance=(derived("diff", "input-diff@1"),),
        asks=("text",),
        ask=needing_text("path", "file-history needs a file.", "Give its path, or the end of it: src/cart.py."),
        example="src/cart.py",
    ),
    _recipe(
        "cost@1",
        "How many tokens were used, and what would they cost?",
        CostRow,
        _run_cost,
        lambda names, rows: cost_table(names.snapshot, rows),
        filters=("sessionKeys", "by"),
        request=CostRequest,
        provenance=(ProvenanceField("items.*.estimatedUsd", "estimated", "list-price@1"),),
        asks=("by",),
        ask=lambda asked, request: request["filters"].update(by=",".join(grouping_names(asked.by or "day"))),
        example="--by model",
    ),
)
