"""A hint is a cure that is sure enough to be told to an agent that did not ask. It must be right or absent."""

from collections import Counter
from typing import NamedTuple

from ...schemas.facts import POSITION_BITS, Harmless
from ...schemas.patterns import regex
from ..model.attempts import noise_of
from ..model.cures import Cure, cure_of
from ..model.episodes import Episodes
from ..model.error_lines import MESSAGE, TEST, KeyLine, is_assertion
from ..model.failures import Output, fault_of, file_at_fault, is_hidden_failure, judge_failed
from ..model.filters import Subset
from ..model.reruns import FailedCommand

# A refused push must give its reason, and how one conflict was settled says nothing of the next.
_ANY_CAUSE = regex(r"failed to push some refs(?!.* rejected because)|^CONFLICT")
_LINES, _FOLLOWED, _LEAST_WORDS = 3, 6, 3


class Hint(NamedTuple):
    # The line of the new output that the earlier failures had too, and its gist.
    line: str
    gist: str
    cure: Cure
    # In how many of the latest such sessions it was the cure.
    sessions: int


def hint_for(subset: Subset, command: str, text: str, exit_code: int | None, caller: str | None) -> Hint | None:
    """Return the cure for a command's output. An `exit_code` of 0 leaves it to the output to show a failure."""
    output = Output([text])
    if not output.shows_an_error:
        return None
    if (
        judge_failed(command, exit_code, [text], names_files=False).harmless
        if exit_code
        else not is_hidden_failure(command, text)
    ):
        return None
    noise = noise_of(subset.snapshot)
    # A test fails for a new reason each time, so neither its name nor an assertion tells the cure.
    lines = [line for line in output.lines if line.gist not in noise and _names_a_cause(line)]
    # Errors in files stand each for itself. Any other that follows the first is likely its consequence.
    causes = [line for n, line in enumerate(lines[:_LINES]) if not n or file_at_fault(line.text)]
    return next(filter(None, (_hint(subset, command, line, caller) for line in causes)), None)


def _names_a_cause(line: KeyLine) -> bool:
    if _ANY_CAUSE.search(line.text):
        return False
    is_telling = line.rank == MESSAGE or (line.rank == TEST and fault_of(line.text) == "setup")
    return is_telling and line.words >= _LEAST_WORDS and not is_assertion(line.gist)


def _hint(subset: Subset, command: str, line: KeyLine, caller: str | None) -> Hint | None:
    snapshot, episodes, cures = subset.snapshot, Episodes(subset.snapshot), list[Cure]()
    failed = FailedCommand(command, line.text, None)
    for failure, earlier_line in snapshot.rows(
        f"""SELECT max(b.id), b.line FROM failures b CROSS JOIN sessions s ON s.id = b.id >> {POSITION_BITS}
            WHERE instr(char(10) || b.gists, ?) AND b.harmless = {Harmless.NO} AND NOT b.copied AND {subset.sessions}
              AND s.native_id IS NOT ? GROUP BY s.id ORDER BY s.ended_at DESC LIMIT {_FOLLOWED}""",
        (f"\n {line.gist} \n", caller),
    ):
        episode = episodes.of(failure, [line.gist], elsewhere=False)
        if not (episode.failed and episode.failed.command and episode.passed):
            continue
        earlier = FailedCommand(episode.failed.command, line.text, None)
        if (cure := cure_of(snapshot, episode, line.text)) and _carries_over(cure, failed, earlier, earlier_line):
            cures.append(cure)
    counts = Counter(cure.key for cure in cures)
    sure = [
        cure for cure in cures if cure.confidence == "high" or (cure.confidence == "medium" and counts[cure.key] > 1)
    ]
    best = max(sure, key=lambda cure: counts[cure.key], default=None)
    return best and Hint(line.text, line.gist, best, counts[best.key])


def _carries_over(cure: Cure, failed: FailedCommand, earlier: FailedCommand, earlier_line: str | None) -> bool:
    """Tell whether what cured the earlier failure says something about this one."""
    if cure.is_drastic:
        return False
    if cure.kind == "edit":
        # An edit belongs to its file, unless the error is about the project's set-up.
        return failed.fault == "setup" or file_at_fault(failed.line) == (file_at_fault(earlier_line) or "")
    if cure.kind == "setup" and failed.fault in ("setup", "usage", "lint"):
        return True
    return bool({job.program for job in failed.suspects} & {job.program for job in earlier.suspects})
