"""A case of `fix-recall@1` as lines of text, for a terminal and for an agent alike."""

from collections.abc import Callable, Iterator

from ..engine.recipes.own.piped import hides_status
from ..engine.recipes.tables import Names
from ..schemas import paths, times
from ..schemas.recall import Diff, FixCase, Step
from ..schemas.text import excerpt

# Takes text and the names of styles.
Paint = Callable[..., str]
_DIFF_STYLES = {"+": ("green",), "-": ("red",), "@": ("dim",)}
_HIDDEN = "exit status hidden"
_COMMAND_LINES, _LINE_CHARACTERS = 8, 240


def case_lines(names: Names, case: FixCase, paint: Paint, diff_lines: int) -> Iterator[str]:
    failure, at = case.failure, times.recorded_time(case.failure.source.observed_at)
    about = [case.project and paths.last_segment(case.project), at and times.age_text(at, names.snapshot.clock)]
    outcome = paint("passed later", "bold", "green") if case.resolved else paint("unresolved", "bold", "yellow")
    place = paint(names.place(failure.source.evidence.event_key), "cyan")
    yield f"{outcome}  {place}  {paint(excerpt(case.title, 60), 'bold')}  {paint(_joined(about), 'dim')}"
    often = f"failed {case.failure_count} times" * (case.failure_count != "1")
    yield from _call_lines("✗", failure, paint, _joined([_status(failure) or _HIDDEN, often]), "red")
    if case.error_line:
        yield f"      {paint(case.error_line, 'red')}"
    for step in case.steps:
        if not step.diffs:
            yield from _call_lines("·", step, paint, _joined([_status(step), f"#{step.source.position}"]))
        for diff in step.diffs:
            yield from _diff_lines(diff, step, case.project, paint, diff_lines)
    if case.omitted_step_count != "0":
        yield paint(f"  … {case.omitted_step_count} more edits or commands in between", "dim")
    if case.passed:
        verdict = f"showed no error, {_HIDDEN}" if hides_status(case.passed.command) else "passed"
        yield from _call_lines("✓", case.passed, paint, f"{verdict} · #{case.passed.source.position}", "green")
    if case.answer:
        yield paint(f"  The agent then said: {case.answer}", "dim")


def _call_lines(mark: str, step: Step, paint: Paint, notes: str, *styles: str) -> Iterator[str]:
    first, *rest = (f"$ {step.command.strip()}" if step.command else step.tool or "a call").split("\n")
    yield f"  {paint(mark, *styles)} {paint(_cut(first))}  {paint(notes, 'dim')}".rstrip()
    yield from (f"      {paint(_cut(line))}" for line in rest[:_COMMAND_LINES])
    if len(rest) > _COMMAND_LINES:
        yield paint("      …", "dim")


def _diff_lines(diff: Diff, step: Step, project: str | None, paint: Paint, most: int) -> Iterator[str]:
    path = paths.relative_to(paths.normalize(diff.path), project and paths.normalize(project)) or diff.path
    named = excerpt(" → ".join(filter(None, (path, diff.moved_to))), _LINE_CHARACTERS)
    notes = [f"+{diff.added_line_count} -{diff.removed_line_count}", _status(step), f"#{step.source.position}"]
    yield f"  · {diff.action} {paint(named, 'bold')}  {paint(_joined(notes), 'dim')}"
    lines = diff.text.removeprefix("@@\n").split("\n") if diff.text else []
    yield from (f"      {paint(_cut(line), *_DIFF_STYLES.get(line[:1], ()))}" for line in lines[:most])
    if len(lines) > most or diff.truncated:
        yield paint(f"      … the rest is at #{step.source.position}", "dim")


def _status(step: Step) -> str:
    if step.state == "completed":
        return ""
    return f"exit {step.exit_code}" if step.exit_code else "outcome unknown" if step.state == "unknown" else step.state


def _cut(line: str) -> str:
    return line[:_LINE_CHARACTERS] + "…" * (len(line) > _LINE_CHARACTERS)


def _joined(parts: list[str] | list[str | int | None]) -> str:
    return " · ".join(str(part) for part in parts if part)
