"""This module records Kimi Code's tool calls, their results, and the ends of its background commands."""

import re
from typing import TYPE_CHECKING, Any

from ....engine.store.content import follow, literal, text_between
from ....schemas.facts import Completeness, FileAction, PathRole, Scope, State
from ..base import Record, as_dict

if TYPE_CHECKING:
    from ...recording.recorder import Recorder

_ACTIONS = {
    "Read": FileAction.READ,
    "ReadMediaFile": FileAction.READ,
    "Write": FileAction.WRITE,
    "Edit": FileAction.EDIT,
}
_NOT_RUN_TO_END = re.compile(
    r'Tool "[^"]*" was (?:aborted|not run because the (?:user rejected|approval request was cancelled))'
    r"|The user manually interrupted |Tool execution was interrupted |Tool skipped because "
)
_FEEDBACK = re.compile(r'Tool "[^"]*" was not run because the user rejected the approval request\. Reason: (?=\S)')
# The client's own last line. Only a pointer to the whole output may follow it.
_ENDING = re.compile(r"Command failed with exit code: (?P<code>-?\d{1,10})\.$|Interrupted by user$", re.MULTILINE)
_ENDING_CHARACTERS = 2000
_BACKGROUNDED = re.compile(r"task_id: (\S{1,200})\npid: ")
_SAVED = re.compile(r"^output_path: .*[/\\]agents[/\\]([^/\\\n]+)[/\\]tool-results[/\\]([^/\\\n]+)$", re.MULTILINE)
_TASK_STATES = {"completed": State.COMPLETED, "failed": State.FAILED, "timed_out": State.FAILED}


def record_call(out: "Recorder", call_id: Any, name: Any, arguments: str, display: Record) -> None:
    """Record a call whose input lies at the path `arguments`. `display` has its file's absolute path."""
    if (action := _ACTIONS.get(str(name))) is None:
        out.calls.invoke(call_id, name, arguments)
        return
    given = follow(out.record, arguments)
    path = display.get("path") or as_dict(out.load(arguments, tool=True).value).get("path")
    call = out.calls.invoke(call_id, name, arguments, files=[(action, PathRole.TARGET, path)])
    if action == FileAction.EDIT and type(given) is dict:
        out.calls.edit(call, path, old=f"{arguments}/old_string", new=f"{arguments}/new_string")
    elif action == FileAction.WRITE and type(given) is dict:
        # What is appended leaves the rest of the file as it was.
        out.calls.edit(
            call, path, old=literal("") if given.get("mode") == "append" else None, new=f"{arguments}/content"
        )


def record_result(out: "Recorder", call_id: Any, result: Record, path: str) -> None:
    """Record a result whose text lies at `path`. Only its flag makes it a failure."""
    call, text = out.calls.waiting(call_id), found if type(found := follow(out.record, path)) is str else ""
    is_command, exit_code, process = bool(call and call.command is not None), None, None
    state = State.FAILED if result.get("isError") is True else State.COMPLETED
    if state == State.FAILED:
        endings = list(_ENDING.finditer(text, max(0, len(text) - _ENDING_CHARACTERS))) if is_command else []
        if endings and endings[-1]["code"]:
            exit_code = int(endings[-1]["code"])
        elif endings or _NOT_RUN_TO_END.match(text):
            state = State.CANCELLED
    elif is_command and (started := _BACKGROUNDED.match(text)):
        process = started[1]
    elif call and is_command and not call.in_background:
        exit_code = 0
    output, completeness = path, Completeness.FULL
    if text.startswith("Tool output exceeded "):
        saved = (named := _SAVED.search(text)) and out.attachment(f"agents/{named[1]}/tool-results/{named[2]}")
        output, completeness = (saved, completeness) if saved else (path, Completeness.TRUNCATED)
    out.calls.result(call_id, output, state, exit_code, result.get("durationMs"), completeness, leaves_running=process)
    if state == State.CANCELLED and out.scope == Scope.MAIN and (feedback := _FEEDBACK.match(text)):
        out.prompt(text_between(path, feedback.end(), len(text)))


def record_task_end(out: "Recorder", task: Record) -> None:
    """Give a command that ran in the background its outcome."""
    state = _TASK_STATES.get(
        str(task.get("status")), State.UNKNOWN if task.get("status") == "lost" else State.CANCELLED
    )
    out.calls.end_running(str(task.get("taskId")), "outputTail", state, task.get("exitCode"))
