"""A case of `fix` is shown as lines of text, for a terminal and for an agent alike."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ..schemas import paths, times
from ..schemas.facts import State
from ..schemas.text import excerpt, joined

if TYPE_CHECKING:
    from ..engine.library import Attempt, Case, FileDiff, Library

# Takes text and the names of styles.
Paint = Callable[..., str]
_DIFF_STYLES = {"+": ("green",), "-": ("red",), "@": ("dim",)}
_HIDDEN = "exit status hidden"
_COMMAND_LINES, _LINE_CHARACTERS, _FILES = 8, 240, 20


def case_lines(library: "Library", case: "Case", paint: Paint, diff_lines: int) -> Iterator[str]:
    failure, session, passed = case.failure, case.failure.session, case.passed
    project = library.project_name(session)
    about = joined(project, failure.at and times.age_text(failure.at, times.now()))
    outcome = paint("passed later", "bold", "green") if passed else paint("unresolved", "bold", "yellow")
    place = paint(f"{library.short_name(session)} #{failure.result}", "cyan")
    yield f"{outcome}  {place}  {paint(excerpt(session.title, 60), 'bold')}  {paint(about, 'dim')}"
    often = case.times > 1 and f"failed {case.times} times"
    yield from _call_lines("✗", failure, paint, joined(_status(failure) or _HIDDEN, often), "red")
    if case.error_line:
        yield f"      {paint(case.error_line, 'red')}"
    for step in case.steps:
        if not step.diffs:
            yield from _call_lines("·", step, paint, joined(_status(step), f"#{step.position}"))
        for diff in step.diffs[:_FILES]:
            yield from _diff_lines(diff, step, paint, diff_lines)
    if case.omitted_steps:
        yield paint(f"  … {case.omitted_steps} more edits or commands in between", "dim")
    if passed:
        verdict = f"showed no error, {_HIDDEN}" if passed.hides_status else "passed"
        elsewhere = "" if passed.session == session else f"in another session, {library.short_name(passed.session)} "
        yield from _call_lines("✓", passed, paint, f"{verdict} · {elsewhere}#{passed.position}", "green")
    if case.answer:
        yield paint(f"  The agent then said: {case.answer}", "dim")


def _call_lines(mark: str, step: "Attempt", paint: Paint, notes: str, *styles: str) -> Iterator[str]:
    first, *rest = (f"$ {step.command.strip()}" if step.command else step.tool or "a call").split("\n")
    yield f"  {paint(mark, *styles)} {paint(_cut(first))}  {paint(notes, 'dim')}".rstrip()
    yield from (f"      {paint(_cut(line))}" for line in rest[:_COMMAND_LINES])
    if len(rest) > _COMMAND_LINES:
        yield paint("      …", "dim")


def _diff_lines(diff: "FileDiff", step: "Attempt", paint: Paint, most: int) -> Iterator[str]:
    root = step.session.cwd and paths.normalize(step.session.cwd)
    path = paths.relative_to(paths.normalize(diff.path), root) or diff.path
    named = excerpt(" → ".join(filter(None, (path, diff.moved_to))), _LINE_CHARACTERS)
    notes = joined(f"+{diff.added} -{diff.removed}", _status(step), f"#{step.position}")
    yield f"  · {diff.action} {paint(named, 'bold')}  {paint(notes, 'dim')}"
    lines = diff.lines[1:] if diff.lines[:1] == ["@@"] else diff.lines
    yield from (f"      {paint(_cut(line), *_DIFF_STYLES.get(line[:1], ()))}" for line in lines[:most])
    if len(lines) > most:
        yield paint(f"      … the rest is at #{step.position}", "dim")


def _status(step: "Attempt") -> str:
    if step.state == State.COMPLETED:
        return ""
    return f"exit {step.exit_code}" if step.exit_code else step.outcome.replace("unknown", "outcome unknown")


def _cut(line: str) -> str:
    return f"{line[:_LINE_CHARACTERS]}…" if len(line) > _LINE_CHARACTERS else line
