"""This module defines what recall answers with: cases, recurring failures, touches, hand-offs and lessons."""

from typing import Literal

from msgspec import Struct

from .insights import Decimal, EventTarget, Timestamp, Wire

# What the history of a continued session may take, unless a budget is given.
CONTINUED_TOKENS = 60_000
FailureGrouping = Literal["command", "error"]
TouchAction = Literal["read", "edit", "write", "delete", "move"]


class Source(Wire):
    """A source is an event: `backlore show SESSION --around POSITION` opens it, and `evidence` reads it whole."""

    session: str
    position: int
    observed_at: Timestamp | None
    evidence: EventTarget


class Diff(Wire):
    """A diff shows what a call asked for. The counts are of the whole diff, also if `text` is cut."""

    path: str
    action: str
    moved_to: str | None
    added_line_count: Decimal
    removed_line_count: Decimal
    text: str
    truncated: bool


class Step(Wire):
    """A step is one tool call."""

    source: Source
    tool: str | None
    command: str | None
    state: str
    exit_code: int | None
    diffs: list[Diff]
    # The start of the input of a call that is neither a command nor an edit.
    input: str | None = None


class CureJson(Wire):
    """A cure says in one line what was done until the error was gone."""

    kind: Literal["edit", "corrected", "setup", "retry"]
    confidence: Literal["high", "medium", "low"]
    summary: str
    # In how many cases, or for a recurring failure in how many of its newest sessions, the same was done.
    count: int
    # The later call whose output lacks the error.
    proof: Source


class FixCase(Wire):
    """A case is one command of one session that failed with such an error, and what followed."""

    session: str
    at: Timestamp | None
    failures: int
    # A later run of this check, or of a wider or a corrected one, was seen to pass.
    resolved: bool
    # A later run's output lacks the error, even if it has another.
    cured: bool
    cure: CureJson | None
    # Why the failure left no work open, such as `probe` or `noise`.
    harmless: str | None
    title: str
    project: str | None
    error_line: str | None
    # How often it failed so in this session. `failure` is the last time before the pass, or the last of all.
    failure_count: Decimal
    # Its `state` is `completed` if a pipe hid the exit status, and only the output shows the failure.
    failure: Step
    # Those of the cure, else what was tried.
    steps: list[Step]
    omitted_step_count: Decimal
    passed: Step | None
    # The start of the answer that ended the turn of the pass, else of the failure.
    answer: str | None


class RecurringFailure(Wire):
    """`tool`, `command` and `errorLine` are those of the last failure."""

    session: str
    at: Timestamp
    failures: int
    sessions: int
    kind: FailureGrouping
    tool: str | None
    command: str | None
    error_line: str | None
    failure_count: Decimal
    session_count: Decimal
    providers: list[str]
    # At most five, the most recent first.
    projects: list[str]
    first_failed_at: Timestamp
    last_failed_at: Timestamp
    last_failure: Source
    passed_since: bool
    # The latest pass of that call in that project, if it came after the last failure.
    last_pass: Source | None
    # The lint rule that the failures share, if that is what groups them.
    rule: str | None
    usual_cure: CureJson | None


class FileTouch(Wire):
    session: str
    at: Timestamp | None
    source: Source
    provider: str
    title: str
    project: str | None
    path: str
    action: TouchAction
    tool: str
    # Only `completed` says that it happened.
    state: str
    prompt: str | None
    diff: Diff | None


class Handoff(Wire):
    session: str
    title: str
    project: str | None
    markdown: str
    estimated_tokens: int
    open_tasks: list[str]
    # The last one that the session was on.
    branch: str | None


class Continuation(Struct):
    """A continuation is a session's conversation as plain text, for a new session of another agent."""

    # The new session's.
    id: str
    at: int
    source: str
    title: str
    cwd: str
    # Each is a prompt and what the agent did and said.
    turns: list[tuple[str, str]]
    left_out_turns: int


class Continued(Wire):
    """`backlore continue --json` prints this."""

    session: str
    source: str
    file: str
    cwd: str
    command: str
    left_out_turns: int


class Lesson(Wire):
    # The purpose of a command, or the kind of a cure.
    kind: str
    text: str
    sessions: int
    evidence: str


class Lessons(Wire):
    """`backlore lessons --json` prints this."""

    project: str
    commands: list[Lesson]
    failures: list[Lesson]
    markdown: str
