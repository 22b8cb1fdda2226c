"""An attempt is a call with its outcome.

A pipe can hide a command's exit status, as in `pytest 2>&1 | tail`. Only its output then tells how it ended.
"""

from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from ...schemas import paths, tool_inputs
from ...schemas.facts import POSITION_BITS, POSITION_MASK, SIDE_LOG_POSITION, Harmless, Milestone, State
from ...schemas.patterns import regex
from ..store import events
from ..store.snapshot import VISIBLE, Snapshot
from .diffs import FileDiff, diffs_at
from .error_lines import OTHER, TEST
from .failures import Output, hides_status, jobs_of, says_tests_passed
from .sessions import Session, session_at
from .toolbox import LOSSY_FILTERS

# Joins the use `u` to the row `b` of failures.
USE_OF_FAILURE = f"LEFT JOIN uses u ON u.id = (b.id & ~{POSITION_MASK}) + b.call"
_NONE_FAILED = regex(r"\b(?:0|no) (?:fail|error)\w*|\b(?:fail|error)\w*[:=]? ?0\b")
_FAILED = regex(r"\b(?:fail(?:ed|ures?|ing)?|errors?|err!|fatal|denied|refused|not found)\b|错误|失败")
_NOISE: "WeakKeyDictionary[Snapshot, frozenset[str]]" = WeakKeyDictionary()
_NOISY_RUNS, _INPUT_CHARACTERS = 5000, 300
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
    # Why a failure leaves no work open, such as `no-match` or `probe`; else None.
    harmless: str | None = None
    # The start of the input of a call that is neither a command nor an edit.
    input: str | None = None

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
    kind = result and snapshot.value("SELECT harmless FROM failures WHERE id = ?", (base + result,))
    harmless = Harmless.names[kind] if kind and outcome == "failed" else None
    event = events.event_at(snapshot, base + position) if use and not command and not diffs else None
    given = event and events.content_of(snapshot, event).head(_INPUT_CHARACTERS)[0]
    return Attempt(session, position, at, tool, command, outcome, state, exit_code, result, diffs, harmless, given)


def outcome_of(
    snapshot: Snapshot, state: int | None, command: str | None, result: int | None, *, trusts_filter: bool = False
) -> CallOutcome:
    """Say how a call ended. `trusts_filter` says that its pipe is known to let an error through."""
    if state != State.COMPLETED:
        return "failed" if state == State.FAILED else "cancelled" if state == State.CANCELLED else "unknown"
    row = snapshot.value("SELECT harmless, gists FROM failures WHERE id = ?", (result,)) if command else None
    if row and (row[0] == Harmless.NOISE or not is_noise(snapshot, row[1])):
        return "passed" if row[0] == Harmless.NOISE else "failed"
    if not hides_status(command):
        return "passed"
    if not result:
        return "unknown"
    output = output_at(snapshot, result)
    if says_tests_passed(output.tail) and not output.shows_an_error:
        return "passed"
    # An output that only mentions a failure shows neither that nor a pass.
    mentions = (_NONE_FAILED.sub("", line.text.lower()) for line in output.lines if line.rank != OTHER)
    hidden = [job for job in jobs_of(command) if job.is_work and job.step.is_unseen]
    is_unprinted = any(
        (job.step.writes_a_file and "tee" not in job.step.filters) or job.step.pipe == " &" for job in hidden
    )
    # A test run that ended has printed its totals.
    is_cut = loses_lines(command) or any(job.purpose == "test" for job in hidden)
    is_doubtful = output.shows_an_error or any(map(_FAILED.search, mentions)) or is_unprinted
    return "unknown" if is_doubtful or (is_cut and not trusts_filter) else "passed"


def loses_lines(command: str | None) -> bool:
    """Tell whether a pipe may have dropped the line that tells of a failure."""
    return any(job.is_work and LOSSY_FILTERS.intersection(job.step.filters) for job in jobs_of(command))


def noise_of(snapshot: Snapshot) -> frozenset[str]:
    """Return the gists of the errors that passing test runs log."""
    if snapshot not in _NOISE:
        rows = snapshot.db.execute(
            f"""SELECT DISTINCT gists FROM (
                    SELECT gists FROM failures b CROSS JOIN sessions s ON s.id = b.id >> {POSITION_BITS}
                    WHERE harmless = {Harmless.NOISE} AND {VISIBLE} ORDER BY b.at DESC LIMIT {_NOISY_RUNS})"""
        )
        _NOISE[snapshot] = frozenset(one for (gists,) in rows for one in split_gists(gists))
    return _NOISE[snapshot]


def split_gists(gists: str | None) -> list[str]:
    return [line.strip() for line in (gists or "").splitlines()]


def is_noise(snapshot: Snapshot, gists: str | None) -> bool:
    return bool(gists) and noise_of(snapshot).issuperset(split_gists(gists))


def error_line(snapshot: Snapshot, result: int) -> str | None:
    """Return the most telling line of a failure."""
    line, gists = snapshot.value("SELECT line, gists FROM failures WHERE id = ?", (result,)) or (None, None)
    if gists and split_gists(gists)[0] in (noise := noise_of(snapshot)):
        telling = (one for one in output_at(snapshot, result).lines if one.gist not in noise and one.rank <= TEST)
        return next((one.text for one in telling), line)
    return line


def output_at(snapshot: Snapshot, result: int) -> Output:
    event = events.event_at(snapshot, result)
    return Output(events.content_of(snapshot, event).texts() if event else ())


def call_folder(snapshot: Snapshot, use: int, cwd: str | None) -> str:
    """Return the folder that a call names for its command, else its session's."""
    event = events.event_at(snapshot, use)
    named = event and tool_inputs.argument(events.content_of(snapshot, event).value, tool_inputs.DIRECTORY)
    return paths.located(paths.normalize((named or ".").removeprefix("file://")), cwd)


def branch_at(snapshot: Snapshot, id_: int) -> str | None:
    """Return the branch that was checked out at an event, as far as its log tells."""
    return snapshot.value(
        f"""SELECT ifnull((SELECT name FROM milestones WHERE id BETWEEN ?1 & ~{POSITION_MASK} AND ?1
                           AND kind = {Milestone.BRANCH} ORDER BY id DESC LIMIT 1),
                          (SELECT nullif(branch, 'HEAD') FROM session_details WHERE id = ?1 >> {POSITION_BITS}))""",
        (id_,),
    )


def log_end(id_: int) -> int:
    """Return the last id of an event's log. A side log's events do not follow the main one's in time."""
    return id_ | SIDE_LOG_POSITION - 1


def turn_end(snapshot: Snapshot, id_: int) -> int:
    """Return the last id of an event's turn, or the event's own id if it has no turn."""
    turn = f"SELECT t.last_id FROM events b CROSS JOIN turns t ON t.id = (b.id & ~{POSITION_MASK}) + b.turn"
    return snapshot.value(f"{turn} WHERE b.id = ?", (id_,)) or id_


def turn_text(snapshot: Snapshot, id_: int, column: str) -> str | None:
    """Return the `problem` or the `final_answer` of this event's turn."""
    return snapshot.value(
        f"""SELECT unpacked(x.{column})
            FROM events e CROSS JOIN turn_texts x ON x.id = (e.id & ~{POSITION_MASK}) + e.turn WHERE e.id = ?""",
        (id_,),
    )
