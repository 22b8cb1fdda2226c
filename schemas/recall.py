"""This module defines the requests and the items of Backlore's own recipes."""

from typing import Annotated, Literal, get_args

from msgspec import UNSET, Meta, Struct, UnsetType, field

from .insights import Decimal, EventTarget, Timestamp, Wire
from .recipes import RecipeFilters, RecipeRequest

MOST_HITS = 1000
# What the history of a continued session may take, unless a budget is given.
CONTINUED_TOKENS = 60_000
Period = Literal["day", "week", "month"]
CostGrouping = Literal[Period, "project", "model", "agent", "session", "branch", "pr", "subagent", "skill", "host"]
_ONE_GROUPING = f"(?:{'|'.join(get_args(CostGrouping))})"
CostGroupings = Annotated[str, Meta(pattern=f"^{_ONE_GROUPING}(?:,{_ONE_GROUPING})*$")]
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


class FailureFilters(RecipeFilters):
    by: FailureGrouping | None = None


class FailureRequest(RecipeRequest):
    filters: FailureFilters = field(default_factory=FailureFilters)  # pyright: ignore[reportIncompatibleVariableOverride]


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


class FileFilters(RecipeFilters):
    path: Annotated[str, Meta(min_length=1, max_length=4096)] | None = None
    actions: list[TouchAction] = field(default_factory=list)


class FileRequest(RecipeRequest):
    filters: FileFilters = field(default_factory=FileFilters)  # pyright: ignore[reportIncompatibleVariableOverride]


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


class CostFilters(RecipeFilters):
    by: CostGroupings | None = None


class CostRequest(RecipeRequest):
    filters: CostFilters = field(default_factory=CostFilters)  # pyright: ignore[reportIncompatibleVariableOverride]


class Tokens(Wire):
    """The four kinds do not overlap, and output includes reasoning. A kind is null if no response states it."""

    uncached_input: Decimal | None
    cache_read: Decimal | None
    cache_write: Decimal | None
    output: Decimal | None
    total: Decimal


class CostRow(Wire):
    session: str | None
    responses: int
    total_tokens: int
    usd: float | None
    # A day, a week's Monday, a project's folder, a session and so on. Several have a comma between them.
    key: str
    # The same by the name of each grouping; empty in the total.
    keys: dict[str, str]
    title: str | None
    response_count: Decimal
    tokens: Tokens
    # US dollars for the responses that have a price; null if none has.
    estimated_usd: Annotated[str, Meta(pattern=r"^[0-9]+\.[0-9]{6}$")] | None
    unpriced_response_count: Decimal
    unpriced_token_count: Decimal
    unpriced_models: list[str]


class CostReport(Wire):
    """`backlore cost --json` prints this report."""

    by: CostGroupings
    rows: list[CostRow]
    # Of all rows, before the limit.
    row_count: Decimal
    total: CostRow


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


class HitJson(Struct, rename="camel"):
    session: str
    event_key: str
    position: int
    at: str | None
    project: str | None
    title: str
    place: str = field(name="in")
    tool: str | None
    snippet: str
    # exact, close or partial.
    match: str
    # The question's words that the hit lacks.
    missing: list[str]
    # Of a sub-agent's hit, the session that started it; else left out.
    parent: str | UnsetType = UNSET
    # True if no log has this text any more; else left out.
    only_in_archive: bool | UnsetType = UNSET


class SearchPage(Struct):
    hits: list[HitJson]
    more: bool
    # For each word that was taken as misspelt, the word that was searched for too; left out if there is none.
    corrections: dict[str, str] | UnsetType = UNSET
