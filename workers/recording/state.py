"""This module defines what recording needs to go on after an append.

It is bounded, whatever the size of the session.
"""

from typing import Any

import msgspec
from msgspec import Struct

from ...schemas.facts import SIDE_LOG_POSITION, Completeness
from ...schemas.staging import SessionFacts


class Lane(Struct, array_like=True):
    """A lane holds the next position in the logs or in the side log, and the span that it would join."""

    position: int
    span: int
    day: int | None = None
    near: int | None = None


class Turn(Struct, array_like=True):
    position: int
    last: int
    at: int | None
    scope: int
    mark: int
    provider_id: str | None = None
    completeness: int = Completeness.FULL
    terminal: int | None = None
    prompt: int | None = None
    answer: int | None = None
    signature: int = 0
    problem: str = ""
    final_answer: str | None = None


class Call(Struct, array_like=True):
    """This describes a call that waits for its result."""

    position: int
    at: int | None
    turn: int | None
    scope: int
    completeness: int
    tool: str
    observed_name: str | None
    parent: int | None
    chain: int
    fingerprint: bytes | None
    command: str | None
    # (action, role, path, raw path, relative path)
    files: list[tuple[int, int, str, str | None, str | None]]
    in_background: bool = False
    # The command does nothing but apply a patch, so it counts as an edit.
    only_patches: bool = False
    # It only asks Backlore.
    is_own: bool = False
    # Of a command that outlasts its call: the telling lines of its output so far.
    earlier_lines: str = ""
    # The position of its failure, if a notice has told that before the output was fetched.
    failed_at: int | None = None
    written_state: int | None = None
    # How many edits its adapter has stated.
    edits: int = 0
    # The adapter's own.
    memo: dict[str, Any] | None = None
    # The skill that it asks for.
    skill: str | None = None


class RecordingState(Struct, array_like=True):
    main: Lane = msgspec.field(default_factory=lambda: Lane(0, 0))
    side: Lane = msgspec.field(default_factory=lambda: Lane(SIDE_LOG_POSITION, SIDE_LOG_POSITION))
    facts: SessionFacts = msgspec.field(default_factory=SessionFacts)
    turn: Turn | None = None
    prompts: int = 0
    has_conversation: bool = False
    # The marks of the latest turns that have a prompt and were not undone.
    active_marks: list[int] = []
    # Makes the identities of events distinct that have no id of their own, such as equal answers in two turns.
    context: str = ""
    calls: dict[str, Call] = {}
    # Commands that outlasted their call, by the name under which their end will be told.
    running: dict[str, Call] = {}
    # Within the current turn: the first use of each fingerprint.
    chains: dict[bytes, int] = {}
    # Side files that records named but the archive lacked.
    wanted: list[str] = []
    has_telling_title: bool = False
    # How many records were not understood, by client version and then by kind.
    drift: dict[str, dict[str, int]] = {}
    branch: str | None = None
    # The log states the branch as it changes, so the output of git is not needed for that.
    logs_its_branch: bool = False
    # A hash of the limits that were last recorded.
    last_limits: int | None = None
    # The log's modification time, if events were dated by it.
    file_time: int | None = None
    # The numbers of the paths in the table `locators`.
    locators: dict[str, int] = {}
