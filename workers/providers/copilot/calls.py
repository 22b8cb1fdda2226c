"""This module records tool calls, and reads from a result how its call or a command in the background ended."""

import re

from ....engine.store.content import follow, text_between
from ....schemas.facts import Completeness, FileAction, Lifecycle, PathRole, State
from ...recording.recorder import Recorder, text_or_none
from ...recording.state import Call
from ..base import Record, as_dict

_FILE_TOOLS = {
    "view": FileAction.READ,
    "create": FileAction.WRITE,
    "str_replace": FileAction.EDIT,
    "insert": FileAction.EDIT,
    "rg": FileAction.SEARCH,
}
# These tools ask after a command that outlasted its call.
_SHELL_VISITS = re.compile(r"(?:read|write|stop)_(?:bash|powershell)")
# The client's line below a command's output.
_SHELL_ENDING = re.compile(
    r"(?:^|(?=<[^<>\n]*>\s*\Z))"
    r"<(?:(?:[\w ]*(?:shellId|sessionId|id): \S+ )?(?:exited|completed) with exit code (?P<code>-?\d{1,10})>"
    r"|command started in [\w ]*with (?:shell|session)Id: (?P<started>[^\s>]*[^\s>.])"
    r"|command with (?:shell|session)Id: (?P<running>\S+) is still running"
    r"|[\w ]*(?:shellId|id): \S+ (?P<stopped>stopped|was cancelled)>)",
    re.MULTILINE,
)
_ENDING_CHARACTERS = 2000
_REJECTION = re.compile(r"The user rejected this tool call\.(?P<feedback> User feedback: (?=\S))?")
_NOT_RUN_TO_END = ("rejected", "cancelled", "aborted")


def invoke(out: Recorder, call_id: object, name: object, path: str) -> Call:
    """Record a call whose input lies at a path."""
    given, files = as_dict(out.load(path, tool=True).value), None
    if (action := _FILE_TOOLS.get(str(name))) is not None:
        files = [(action, PathRole.TARGET, given.get("path"))]
    call = out.calls.invoke(call_id, name, path, files=files)
    visited = given.get("shellId", given.get("sessionId")) if _SHELL_VISITS.fullmatch(call.tool) else None
    call.memo = {"started": out.at, "visits": None if visited is None else str(visited)[:200]}
    return call


def note_start(out: Recorder, call_id: object) -> bool:
    """Start a call's clock anew, so that a wait for permission is not counted. Return whether the call is known."""
    if (call := out.calls.waiting(call_id)) and call.memo:
        call.memo["started"] = out.at
    return call is not None


def complete(out: Recorder, data: Record) -> None:
    """Record a call's result, and what the user said if they rejected it."""
    call_id, path = data.get("toolCallId", ""), result_path(data)
    call, text = out.calls.waiting(call_id), str(follow(out.record, path) or "")
    memo, rejection = (call and call.memo) or {}, None
    state, exit_code, leaves_running, reports_on = State.COMPLETED, None, None, None
    is_command, visited = bool(call and call.command is not None), memo.get("visits")
    ending = _ending_of(text) if is_command or visited else {}
    if data.get("success") is False:
        rejection = _REJECTION.match(text)
        was_aborted = out.state.turn and out.state.turn.terminal == Lifecycle.ABORTED
        is_cancelled = rejection or was_aborted or follow(data, "error/code") in _NOT_RUN_TO_END
        state = State.CANCELLED if is_cancelled else State.FAILED
    if (is_command or out.calls.is_running(visited)) and state != State.CANCELLED:
        stated = follow(data, "shellExecution/exitCode")
        exit_code = stated if type(stated) is int else ending.get("code") and int(ending["code"])
        if exit_code is not None or ending.get("stopped"):
            state = State.CANCELLED if exit_code is None else State.FAILED if exit_code else state
            reports_on = visited
        elif is_command:
            leaves_running = text_or_none(ending.get("started") or ending.get("running"), 200)
    if visited and not reports_on:
        out.calls.note_output(visited, path)
    if call and state == State.COMPLETED:
        _state_diff(out, call, data)
    duration = memo.get("started") and out.at and out.at - memo["started"]
    completeness = Completeness.TRUNCATED if text.startswith("Output too large to read at once") else Completeness.FULL
    out.calls.result(
        call_id, path, state, exit_code, duration, completeness, leaves_running=leaves_running, reports_on=reports_on
    )
    if rejection and rejection["feedback"]:
        out.prompt(text_between(path, rejection.end(), len(text)))


def result_path(data: Record) -> str:
    return "data/error/message" if follow(data, "error/message") else "data/result/content"


def _ending_of(text: str) -> Record:
    """Return the last ending in a result. The command's own output stands above the client's."""
    endings = list(_SHELL_ENDING.finditer(text, max(0, len(text) - _ENDING_CHARACTERS)))
    return endings[-1].groupdict() if endings else {}


def _state_diff(out: Recorder, call: Call, data: Record) -> None:
    """State an edit by the client's diff, which has whole lines where the input may have parts of them."""
    is_one_edit = [file[0] for file in call.files] == [FileAction.EDIT] and call.tool != "apply_patch"
    if is_one_edit and call.command is None and "\n@@ " in str(follow(data, "result/detailedContent")):
        out.calls.edit(call, call.files[0][2], diff="data/result/detailedContent")
