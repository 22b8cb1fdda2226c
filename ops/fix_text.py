"""A case of `fix` is shown as lines of text, for a terminal and for an agent alike."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ..schemas import paths, times
from ..schemas.facts import State
from ..schemas.text import counted, excerpt, joined

if TYPE_CHECKING:
    from ..engine.library import Attempt, Case, FileDiff, Library

# Takes text and the names of styles.
Paint = Callable[..., str]
_DIFF_STYLES = {"+": ("green",), "-": ("red",), "@": ("dim",)}
_HIDDEN = "exit status hidden"
_KINDS = {"edit": "an edit", "corrected": "a corrected call", "setup": "a step of set-up", "retry": "a retry"}
_HARMLESS = {
    "rejected": "The call was not allowed.",
    "no-match": "A search found nothing.",
    "probe": "The command only looked.",
    "noise": "Test runs that pass print this line too, so it is no cause of a failure.",
    "status": "It tells of a check that ran elsewhere.",
    "intended": "The test was meant to fail.",
}
_CHARACTERS, _FILES = 150, 5


def case_lines(library: "Library", case: "Case", paint: Paint, diff_lines: int) -> Iterator[str]:
    """Yield a case's lines, in which all diffs together take about `diff_lines`."""
    failure, session, cure = case.failure, case.failure.session, case.cure
    about = joined(library.project_name(session), failure.at and times.age_text(failure.at, times.now()))
    place = paint(f"{library.short_name(session)} #{failure.result}", "cyan")
    yield f"{_verdict(case, paint)}  {place}  {paint(excerpt(session.title, 50), 'bold')}  {paint(about, 'dim')}"
    if cure:
        often = case.same_cures > 1 and f"the same in {case.same_cures} cases"
        how = f"Cured by {_KINDS[cure.kind]}" if cure.is_shown else cure.summary.capitalize()
        yield f"  {paint(how, 'bold')}  {paint(joined(f'{cure.confidence} confidence', often), 'dim')}"
    elif why := _HARMLESS.get(failure.harmless or ""):
        yield f"  {why}"
    often = case.times > 1 and f"{'printed' if failure.harmless == 'noise' else 'failed'} {case.times} times"
    status = _status(failure) or (failure.hides_status and _HIDDEN)
    yield _call_line(paint("✗", "red"), failure, paint, joined(status, often), cure and cure.before)
    if case.error_line:
        yield f"      {paint(_cut(case.error_line), 'red')}"
    if failure.harmless != "noise":
        yield from _step_lines(case, paint, diff_lines)
    yield from _ending_lines(library, case, paint)


def _verdict(case: "Case", paint: Paint) -> str:
    if case.cure:
        return paint("passed later" if case.passed else "error gone", "bold", "green")
    return paint("harmless", "bold") if case.failure.harmless else paint("unresolved", "bold", "yellow")


def _step_lines(case: "Case", paint: Paint, diff_lines: int) -> Iterator[str]:
    steps = [step for step in case.steps if not case.cure or step.position != case.cure.proof.position or step.diffs]
    diffs = [(step, diff) for step in steps for diff in step.diffs][:_FILES]
    for step in steps:
        if not step.diffs:
            yield _call_line("·", step, paint, joined(_status(step), f"#{step.position}"))
        for _, diff in (one for one in diffs if one[0] is step):
            yield from _diff_lines(diff, step, paint, max(0, (diff_lines - len(steps)) // len(diffs)))
    if case.omitted_steps:
        yield paint(f"  … and {counted(case.omitted_steps, 'other step')} in between", "dim")


def _ending_lines(library: "Library", case: "Case", paint: Paint) -> Iterator[str]:
    cure, passed = case.cure, case.passed
    if cure and cure.proof.outcome != "passed":
        yield _call_line("→", cure.proof, paint, f"no longer has this error · #{cure.proof.position}", cure.after)
    if passed:
        verdict = f"showed no error, {_HIDDEN}" if passed.hides_status else "passed"
        elsewhere = "" if passed.session == case.failure.session else f"in {library.short_name(passed.session)} "
        after = cure.after if cure and cure.proof.position == passed.position else None
        yield _call_line(paint("✓", "green"), passed, paint, f"{verdict} · {elsewhere}#{passed.position}", after)
    if case.answer and not cure and not case.failure.harmless:
        yield paint(f"  The agent then said: {case.answer}", "dim")


def _call_line(mark: str, call: "Attempt", paint: Paint, notes: str, step: str | None = None) -> str:
    """Show a call on one line. Of a long command line only the `step` is shown, if one is given."""
    command = step if step and len(call.command or "") > _CHARACTERS else call.command
    text = f"$ {command}" if command else f"{call.tool or 'a call'} {call.input or ''}"
    return f"  {mark} {paint(excerpt(text, _CHARACTERS))}  {paint(notes, 'dim')}".rstrip()


def _diff_lines(diff: "FileDiff", step: "Attempt", paint: Paint, most: int) -> Iterator[str]:
    root = step.session.cwd and paths.normalize(step.session.cwd)
    path = paths.relative_to(paths.normalize(diff.path), root) or diff.path
    named = excerpt(" → ".join(filter(None, (path, diff.moved_to))), _CHARACTERS)
    lines = diff.lines[1:] if diff.lines[:1] == ["@@"] else diff.lines
    if len(lines) > most:
        lines = [line for line in lines if line[:1] in "+-" and line[1:].strip()]
    notes = joined(f"+{diff.added} -{diff.removed}", _status(step), len(lines) > most and "cut", f"#{step.position}")
    yield f"  · {diff.action} {paint(named, 'bold')}  {paint(notes, 'dim')}"
    if len(lines) > most:
        # What was added tells more than what it replaced.
        lines = [line for line in lines if line[0] == "+"] or lines
    yield from (f"      {paint(_cut(line), *_DIFF_STYLES.get(line[:1], ()))}" for line in lines[:most])


def _status(step: "Attempt") -> str:
    if step.state == State.COMPLETED:
        return ""
    return f"exit {step.exit_code}" if step.exit_code else step.outcome.replace("unknown", "outcome unknown")


def _cut(line: str) -> str:
    return f"{line[:_CHARACTERS]}…" if len(line) > _CHARACTERS else line
