"""This module defines what `blame`, `recap`, `quota` and the marking commands print as JSON."""

from typing import Literal

from msgspec import Struct

from .insights import Timestamp


class Answer(Struct, rename="camel"):
    """These answers have camel-case keys, and numbers as numbers."""


class Marked(Answer):
    session: str
    title: str
    starred: bool
    tags: list[str]


class Origin(Answer):
    """An origin is a call that wrote lines or made a commit. `backlore show SESSION --around POSITION` opens it."""

    session: str
    position: int
    at: Timestamp | None
    title: str
    tool: str | None
    # The file that the call wrote, which differs from the one asked about if the lines have moved since.
    path: str | None
    # The last request before it that is more than a "yes".
    prompt: str | None
    prompt_position: int | None
    # What the agent said or thought just before it.
    reason: str | None
    # For a sub-agent, the session in which a person started it.
    parent: str | None


class BlamedLine(Answer):
    number: int
    text: str
    # An index into `edits`; null if no log shows who wrote the line.
    edit: int | None


class FileBlame(Answer, tag_field="kind", tag="file"):
    path: str
    lines: list[BlamedLine]
    edits: list[Origin]


class CommitBlame(Answer, tag_field="kind", tag="commit"):
    commit: str
    subject: str | None
    # The call that made the commit or opened its pull request; null if no log has one.
    made_by: Origin | None
    matched_by: Literal["hash", "subject", "pull-request"] | None
    edits: list[Origin]
    # They wrote its lines; or, without git, they are the session's in that checkout since its last commit there.
    edits_from: Literal["lines", "session"]


class RecapItem(Answer):
    kind: Literal["asked", "commit", "pull-request", "task", "failing"]
    text: str
    # A commit's hash, or a pull request's address.
    reference: str | None
    session: str
    position: int


class ProjectRecap(Answer):
    project: str | None
    name: str
    sessions: int
    active_minutes: int
    total_tokens: int
    usd: float | None
    unpriced_tokens: int
    changed_files: int
    asked: list[RecapItem]
    done: list[RecapItem]
    open: list[RecapItem]


class Recap(Answer):
    started_at: Timestamp
    ended_at: Timestamp
    # Work in several projects at once counts once.
    active_minutes: int
    usd: float | None
    projects: list[ProjectRecap]
    markdown: str


class Window(Answer):
    """A window is a stretch of time to which an agent's provider applies a limit."""

    agent: str
    minutes: int
    # Empty for the account's general limit.
    limit: str
    # The agent stated it; or it is taken to start at the hour of a first response; or it is just the last seven days.
    source: Literal["stated", "inferred", "rolling"]
    started_at: Timestamp
    resets_at: Timestamp | None
    responses: int
    total_tokens: int
    usd: float | None
    unpriced_tokens: int
    # The latest that the agent stated, or of a past window the greatest, and when; null if it stated none.
    used_percent: float | None = None
    stated_at: Timestamp | None = None
    # The pace of a current window, since its start.
    tokens_per_hour: int | None = None
    usd_per_hour: float | None = None
    # At that pace: the percentage at the reset, and when the limit is reached if that is earlier.
    projected_percent: float | None = None
    full_at: Timestamp | None = None


class Quota(Answer):
    at: Timestamp
    current: list[Window]
    # The newest first.
    past: list[Window]
    # Before the limit.
    past_count: int


class ExportedTable(Answer):
    resource: str
    file: str
    rows: int


class ExportedTables(Answer):
    tables: list[ExportedTable]
