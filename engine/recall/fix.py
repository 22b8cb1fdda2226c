"""`fix` finds earlier failures like a given one, and what followed each. It claims no cause."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...schemas.facts import POSITION_MASK, State
from ...schemas.text import excerpt
from ..model.attempts import Attempt, Passes, attempt_at, error_line, log_end, output_lines, turn_end, turn_text
from ..model.diffs import CHANGES_A_FILE
from ..model.error_lines import key_lines
from ..model.filters import Results, Subset, Tally
from ..search.hits import searched_text
from ..store.snapshot import Snapshot
from .alike import Clues, Failure

_MOST_STEPS = 10
_ANSWER_CHARACTERS = 400
_LOOKS_ONLY = re.compile(r"(?:cat|ls|rg|grep|head|tail|find|nl|wc|pwd|sed -n|git (?:status|diff|log|show))\b[^>]*$")
# For so many cases that did not pass in their own session, the rest of the project is looked through.
_FOLLOWED_FURTHER = 50


class Case(NamedTuple):
    """A case is one call of one session that failed with such an error, and what followed."""

    # The last time before the pass, or the last of all.
    failure: Attempt
    error_line: str | None
    # How often it failed so in this session.
    times: int
    # Edits and commands up to the pass, or to the end of the turn if the pass lies elsewhere or there is none.
    steps: list[Attempt]
    omitted_steps: int
    passed: Attempt | None
    # The start of the answer that ended the turn of the last step.
    answer: str | None

    @property
    def cure(self) -> list[Attempt] | None:
        """Return the steps, if the call then passed in the same session."""
        return self.steps if self.passed and self.passed.session == self.failure.session else None


def fix(subset: Subset, text: str, limit: int) -> Results[Case]:
    """Return first the cases that ended in a pass, then the most alike, then the newest."""
    snapshot, clues, passes = subset.snapshot, Clues(text), Passes(subset.snapshot)
    by_call = defaultdict[tuple[int, object], list[Failure]](list)
    for failure in clues.failures(subset):
        by_call[log_end(failure.id), failure.call or failure.id].append(failure)
    passed: dict[int, int] = {}
    repeats: dict[int, int] = {}
    for failures in sorted(by_call.values(), key=max, reverse=True):
        ids = sorted((failure.id for failure in failures), reverse=True)
        chosen, use = next(((id_, use) for id_ in ids if (use := passes.in_own_log(id_))), (ids[0], None))
        repeats[chosen] = len(ids)
        if use:
            passed[chosen] = use
        if len(passed) == limit:
            break
    else:
        further = [id_ for id_ in repeats if id_ not in passed][:_FOLLOWED_FURTHER]
        elsewhere = passes.after(further)
        passed |= {id_: elsewhere[id_] for id_ in further if id_ in elsewhere}
    best = list(dict.fromkeys([*passed, *repeats]))[:limit]
    cases = [_case(snapshot, id_, passed.get(id_), _line_like(snapshot, clues, id_), repeats[id_]) for id_ in best]
    tally = Tally.of((1, not one.dated, one.completeness) for failures in by_call.values() for one in failures)
    sought = "".join(f"\n  {line.text}" for line in clues.leading)
    searched = "" if cases else f"No earlier failure is like:{sought}\n{searched_text(subset, 'the failed calls')}"
    return Results(cases, len(by_call), tally, searched)


def case_of(snapshot: Snapshot, failure: int) -> Case:
    """Return what followed one failure, which is given as the id of its result."""
    return _case(snapshot, failure, Passes(snapshot).after([failure]).get(failure), error_line(snapshot, failure), 1)


def _case(snapshot: Snapshot, failure: int, passed: int | None, line: str | None, times: int) -> Case:
    nearby = passed if passed and log_end(passed) == log_end(failure) else None
    shown, count = _steps(snapshot, failure, nearby or turn_end(snapshot, failure) + 1)
    answer = turn_text(snapshot, nearby or failure, "final_answer")
    return Case(
        failure=attempt_at(snapshot, failure)._replace(outcome="failed", result=failure & POSITION_MASK),
        error_line=line,
        times=times,
        steps=[attempt_at(snapshot, use) for use in shown],
        omitted_steps=count - len(shown),
        passed=attempt_at(snapshot, passed)._replace(outcome="passed") if passed else None,
        answer=answer and excerpt(answer, _ANSWER_CHARACTERS),
    )


def _line_like(snapshot: Snapshot, clues: Clues, failure: int) -> str | None:
    """Return the line that made a failure alike, or else its most telling one."""
    first = error_line(snapshot, failure)
    alike = not clues.line_among(key_lines([first or ""])) and clues.line_among(output_lines(snapshot, failure))
    return alike.text if alike else first


def _steps(snapshot: Snapshot, after: int, before: int) -> tuple[list[int], int]:
    """Return the edits and commands to show, and how many there are.

    Edits are preferred, and commands that only look come last.
    """
    count = 0

    def ranked() -> Iterator[tuple[int, int, int]]:
        nonlocal count
        for use, command in snapshot.db.execute(
            f"""SELECT id, command FROM uses u WHERE id > ? AND id < ? AND NOT copied AND (command IS NOT NULL
                OR state != {State.FAILED} AND EXISTS (SELECT 1 FROM files WHERE id = u.id AND {CHANGES_A_FILE}))""",
            (after, before),
        ):
            count += 1
            # Among many calls, what came right after the failure and right before the pass tells most.
            yield command is not None and 1 + bool(_LOOKS_ONLY.match(command)), min(use - after, before - use), use

    return sorted(use for *_, use in heapq.nsmallest(_MOST_STEPS, ranked())), count
