"""This module reads from Qwen Code's tool results and notices how a call or a background command ended."""

import re
from typing import TYPE_CHECKING

from ....engine.store.content import follow, literal, text_between
from ....schemas.facts import Completeness, State
from ..base import Record, as_dict
from ..injected import element_text, elements
from ..parts import response_text, shell_ending

if TYPE_CHECKING:
    from ...recording.recorder import Recorder
    from ...recording.state import Call

# A sub-agent's results have no status, so only these words tell.
_NOT_RUN_TO_END = re.compile(r"(?:\[tool_call bridge cancelled] )?\[Operation Cancelled]|Command was cancelled by user")
_BACKGROUNDED = re.compile(
    r'Background shell started\.\nid: ([\w-]+)|Foreground command ".*?" promoted to background as ([\w-]+)', re.DOTALL
)
_OUTPUT_LABEL = re.compile(r"^Directory: .*\nOutput: ", re.MULTILINE)
_CUT = ("Tool output was too large and has been truncated", "<persisted-output>")
_NOTICE_STATES = {"completed": State.COMPLETED, "failed": State.FAILED, "cancelled": State.CANCELLED}


def record_result(out: "Recorder", result: Record, base: str) -> None:
    """Record a `functionResponse`, with what its line's `toolCallResult` adds."""
    detail, response = as_dict(out.record.get("toolCallResult")), as_dict(result.get("response"))
    call_id = result.get("id") or detail.get("callId")
    detail = detail if detail.get("callId", call_id) == call_id else {}
    call, path = out.calls.waiting(call_id), response_text(response, f"{base}/response")
    text = found if type(found := follow(out.record, path)) is str else ""
    state = State.FAILED if response.get("error") or detail.get("status") == "error" else State.COMPLETED
    is_command, exit_code, process = bool(call and call.command is not None), None, None
    if detail.get("status") == "cancelled" or ((is_command or state == State.FAILED) and _NOT_RUN_TO_END.match(text)):
        state = State.CANCELLED
    elif is_command and (started := _BACKGROUNDED.match(text)):
        process = (started[1] or started[2])[:200]
    elif is_command:
        path, exit_code, is_killed = _read_report(path, text, as_dict(detail.get("resultDisplay")))
        # The client does not flag the 1 of grep, diff and test.
        state = State.FAILED if exit_code else State.CANCELLED if is_killed and state == State.COMPLETED else state
    memo = (call and call.memo) or {}
    if call and state == State.COMPLETED:
        _state_diff(out, call, as_dict(detail.get("resultDisplay")))
    completeness = Completeness.TRUNCATED if text.startswith(_CUT) else Completeness.FULL
    duration = detail.get("durationMs", memo.get("duration"))
    out.calls.result(call_id, path, state, exit_code, duration, completeness, leaves_running=process)
    out.calls.skill_of(call, state)


def end_announced_commands(out: "Recorder", text: str) -> None:
    """Give each background command whose end a notice tells its outcome."""
    for start, end in elements(text, "task-notification"):
        notice = text[start:end]
        task, status, code = (element_text(notice, tag) or "" for tag in ("task-id", "status", "exit-code"))
        if (state := _NOTICE_STATES.get(status)) is not None:
            exit_code = int(code) if re.fullmatch(r"-?\d{1,9}", code) else None
            said = element_text(notice, "output-tail") or element_text(notice, "summary") or ""
            state = State.FAILED if exit_code and state == State.COMPLETED else state
            out.calls.end_running(task, literal(said), state, exit_code)


def _read_report(path: str, report: str, display: Record) -> tuple[str, int | None, bool]:
    """Return where a command's own output lies in the shell's report, its exit code, and whether a signal ended it."""
    # Hints for the model may follow the report's last line.
    ending = shell_ending(report.rpartition("\nProcess Group PGID: ")[0] or report)
    exit_code = display["exitCode"] if type(display.get("exitCode")) is int else ending and ending.exit_code
    if ending and (label := _OUTPUT_LABEL.search(report, 0, ending.start)):
        # The labels would pass for errors of the command.
        end = len(report[: ending.start].removesuffix("\n").removesuffix("\nError: (none)"))
        path = text_between(path, label.end(), end)
    return path, exit_code, bool(ending and ending.signal not in (None, "0"))


def _state_diff(out: "Recorder", call: "Call", display: Record) -> None:
    """Prefer an edit's own diff to its input: it has whole lines, and what the user changed before accepting it."""
    diff = display.get("fileDiff")
    is_whole = type(diff) is str and "\n@@" in diff and not display.get("fileDiffTruncated")
    if call.tool == "edit" and call.files and is_whole:
        _, _, path, as_given, _ = call.files[0]
        out.calls.edit(call, as_given or path, diff="toolCallResult/resultDisplay/fileDiff")
