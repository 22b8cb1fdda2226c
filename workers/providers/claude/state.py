"""This module defines what the Claude Code adapter remembers between rows and between syncs."""

from msgspec import Struct


class Queued(Struct, array_like=True):
    """This is a message that was sent while a turn ran, and that waits in the client's queue."""

    # None if the log does not have its text.
    locator: str | None
    digest: int
    identity: int
    is_prompt: bool
    # Another row has told of it already.
    is_recorded: bool = False
    # The client takes what it can from its queue after a round of calls. These mark a notice that it left there.
    saw_result: bool = False
    passed_over: bool = False


class ClaudeState(Struct, array_like=True):
    has_custom_title: bool = False
    # Of the side log: the model that the last request was sent to.
    side_model: str | None = None
    last_response: str | None = None
    # The position of the last turn whose prompt has a row of its own in the tree of rows.
    last_branch: int = -1
    queue: list[Queued] = []
    # Digests of the messages that were recorded when they left the queue. A row of their own may still follow.
    delivered: list[int] = []
    # Digests of the messages that left the queue last, if the model has not responded since.
    just_delivered: int | None = None
    just_dequeued: int | None = None
    # The digest of what was typed with the last rejection. The client repeats it for each parallel call.
    feedback: int | None = None
    # The name of the slash command that a person typed, until the model responds.
    command: str | None = None
