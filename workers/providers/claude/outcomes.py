"""This module reads from Claude Code's tool results and notices how a call or a background command ended."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ....schemas.facts import State
from ..base import Record, as_dict
from ..injected import element_text, elements

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (-?\d{1,9})\b")
_NOT_RUN_TO_END = re.compile(
    r"(?:Exit code -?\d+\n)?\[Request interrupted by user|The user doesn't want to (?:proceed|take this action)"
    r"|<tool_use_error>(?:Sibling tool call errored|Cancelled: parallel tool call)"
)
_REJECTION = re.compile(
    r"The user doesn't want to proceed.{0,400}?(?:the user said:\r?\n|the following reason for the rejection:)\s*",
    re.DOTALL,
)
# The client writes this in the user's name when they choose to talk a question over.
_CLARIFICATION = "The user wants to clarify these questions."
_BACKGROUNDED = re.compile(r"Command (?:running in background|was manually backgrounded by user) with ID: ([\w-]+)")
# The client appends these to the person's words.
_AFTER_FEEDBACK = ("\n\nNote: The user's next message may contain a correction", "\n<system-reminder>")
_CODE_IN_SUMMARY = re.compile(r"exit code (-?\d{1,9})")
_OUTPUT_START = re.compile(r"<(?:output|stdout|stderr)>\n?")
_STOPPED = ("killed", "stopped", "cancelled")


class Ending(NamedTuple):
    state: int
    exit_code: int | None = None


def ending_of_call(record: Record, block: Record, text: str) -> Ending:
    """Tell how a call ended from its result. `is_error` also marks calls that never ran to their end."""
    if not block.get("is_error"):
        return Ending(State.COMPLETED)
    stopped = record.get("toolDenialKind") in ("user-rejected", "interrupted") or _NOT_RUN_TO_END.match(text)
    denied = record.get("toolDenialKind") == "permission-rule"
    cancelled = (stopped and not denied) or as_dict(record.get("toolUseResult")).get("interrupted") is True
    code = _EXIT_CODE.match(text)
    return Ending(State.CANCELLED if cancelled else State.FAILED, int(code[1]) if code else None)


def feedback_span(text: str) -> tuple[int, int] | None:
    """Return where the words lie that a person typed when rejecting a call."""
    rejection = _REJECTION.match(text)
    if not rejection or text.startswith(_CLARIFICATION, rejection.end()):
        return None
    end = min((at for added in _AFTER_FEEDBACK if (at := text.find(added)) >= 0), default=len(text))
    end = len(text[:end].rstrip())
    return (rejection.end(), end) if rejection.end() < end else None


def background_task(detail: Record, text: str) -> str | None:
    """Return the id under which a command goes on after its call. A sub-agent's rows often lack the detail."""
    task = detail.get("backgroundTaskId") or ((said := _BACKGROUNDED.match(text)) and said[1])
    return task[:200] if type(task) is str else None


def ending_in_poll(text: str) -> tuple[Ending | None, int | None]:
    """Return how a background command ended, if a look at its output tells that, and where the output starts."""
    output = _OUTPUT_START.search(text)
    head = text[: output.start() if output else 2000]
    return _ending(element_text(head, "status"), element_text(head, "exit_code")), output and output.end()


def endings_in_notices(text: str) -> Iterator[tuple[str, Ending, str]]:
    """Yield the id, the ending and the client's summary of each background task whose end a text announces."""
    for tag, id_tag in (("task-notification", "task-id"), ("bash-notification", "shell-id")):
        for start, end in elements(text, tag):
            task, status, summary = (element_text(text[start:end], name) for name in (id_tag, "status", "summary"))
            # The command's description stands before the code, in quotes, and may say anything.
            code = _CODE_IN_SUMMARY.search((summary or "").rpartition('"')[2])
            if task and (ending := _ending(status, code and code[1])):
                yield task, ending, summary or ""


def _ending(status: str | None, exit_code: str | None) -> Ending | None:
    if status in _STOPPED:
        return Ending(State.CANCELLED)
    if exit_code and re.fullmatch(r"-?\d{1,9}", exit_code):
        return Ending(State.FAILED if int(exit_code) else State.COMPLETED, int(exit_code))
    return Ending(State.FAILED) if status == "failed" else None
