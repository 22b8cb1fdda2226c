"""This module reads Cursor's tool calls. Each tool has other names in the editor's releases and in transcripts."""

from itertools import takewhile
from typing import Any

from ....engine.store.content import follow, literal, text_between
from ....schemas import tool_inputs
from ....schemas.facts import FileAction, PathRole, State
from ...recording.recorder import Recorder
from ...recording.state import Call
from .. import tools
from ..base import Record, as_dict, dicts

_SHELLS = ("run_terminal_command", "run_terminal_cmd", "shell")
_PATCHERS = ("apply_patch", "applypatch")
_ACTIONS = {
    name: action
    for action, names in {
        FileAction.READ: "read read_file readfile",
        FileAction.WRITE: "write",
        FileAction.EDIT: "edit_file search_replace strreplace multiedit edit_notebook editnotebook",
        FileAction.DELETE: "delete delete_file",
        FileAction.SEARCH: "grep grep_search ripgrep_raw_search rg glob glob_file_search",
        FileAction.LIST: "ls list_dir",
    }.items()
    for name in names.split()
}
_PATHS = (
    *("targetFile", "relativeWorkspacePath", "target_file", "target_notebook", *tool_inputs.PATH),
    *("targetDirectory", "target_directory", "directoryPath", "relative_workspace_path"),
)
_CALL = "bubble/toolFormerData"
_OUTPUTS = (
    "result/!/output",
    "error/!/modelVisibleErrorMessage",
    "error/!/clientVisibleErrorMessage",
    "error",
    "result/!/contents",
)
_REFUSED = ("cancelled", "rejected")


def record_call(out: Recorder, call_id: Any, name: Any, inputs: list[str], *, creates: bool = False) -> Call:
    """Record a call. `inputs` are the paths to the forms in which the record has its input, the fullest first."""
    tool, forms = str(name).lower().removesuffix("_v2"), {path: _parsed(out.record, path) for path in inputs}

    def given(*keys: str) -> str | None:
        return next(filter(None, (tool_inputs.argument(form, keys) for form in forms.values())), None)

    files, action = None, FileAction.WRITE if creates else _ACTIONS.get(tool)
    if tool in _PATCHERS:
        texts = (form for form in forms.values() if type(form) is str)
        files = tools.patched(given(*tool_inputs.PATCH) or next(texts, ""))
    elif action is not None:
        files = [(action, PathRole.TARGET, given(*_PATHS))]
    shown = next((path for path, form in forms.items() if form), inputs[0])
    call = out.calls.invoke(call_id, name, shown, command=given("command") if tool in _SHELLS else None, files=files)
    if action in (FileAction.EDIT, FileAction.WRITE):
        for change in _changes(out.record, forms, is_whole=action == FileAction.WRITE):
            out.calls.edit(call, given(*_PATHS), **change)
    return call


def record_bubble_call(out: Recorder) -> None:
    line, inputs = out.record, [f"{_CALL}/rawArgs", f"{_CALL}/params"]
    names_before = follow(line, f"{_CALL}/result/!/beforeContentId")
    creates = line.get("before") == "" or ("after" in line and not names_before)
    record_call(out, None, follow(line, f"{_CALL}/name"), inputs, creates=creates)


def record_bubble_result(out: Recorder, call: Record) -> None:
    """End the call that was just recorded, unless it still runs."""
    result, detail = as_dict(follow(call, "result/!")), as_dict(call.get("additionalData"))
    statuses = (call.get("status"), detail.get("status"))
    exit_code = result.get("exitCodeV2", result.get("exitCode"))
    is_stopped = str(result.get("endedReason")).endswith("_ABORTED")
    if is_stopped or result.get("rejected") or any(word in _REFUSED for word in (*statuses, call.get("userDecision"))):
        state, exit_code = State.CANCELLED, None
    elif "error" in statuses or exit_code:
        state = State.FAILED
    elif call.get("status") != "completed" and not result:
        return
    elif exit_code is None and (result.get("isRunningInBackground") or follow(call, "params/!/isBackground")):
        state = State.UNKNOWN
    else:
        state = State.COMPLETED
    out.calls.result(None, _output(out.record, call, result), state, exit_code)


def _parsed(line: Record, path: str) -> Any:
    parsed = follow(line, f"{path}/!")
    return follow(line, path) if parsed is None else parsed


def _changes(line: Record, forms: dict[str, Any], *, is_whole: bool) -> list[dict[str, str]]:
    """Return the locators of an edit's changes, from the most exact form that the record has."""
    if "after" in line and (is_whole or "before" in line):
        return [{"new": "after"} if is_whole else {"old": "before", "new": "after"}]
    forms = {f"{path}/!": form for path, form in forms.items() if type(form) is dict}
    for path, form in forms.items():
        edits = [(path, form), *((f"{path}/edits/{n}", edit) for n, edit in dicts(form.get("edits")))]
        if pairs := [
            {"old": f"{place}/{old}", "new": f"{place}/{new}"}
            for place, edit in edits
            for old, new in (("old_string", "new_string"), ("oldString", "newString"))
            if new in edit
        ]:
            return pairs
    new = [
        f"{path}/{key}" for key in ("contents", "code_edit", "streamingContent") for path in forms if key in forms[path]
    ]
    if is_whole and new:
        return [{"new": new[0]}]
    hunks = f"{_CALL}/result/!/diff/chunks"
    applied = [{"diff": f"{hunks}/{n}/diffString"} for n, _ in dicts(follow(line, hunks))]
    return applied or [{"old": literal(""), "new": path} for path in new[:1]]


def _output(line: Record, call: Record, result: Record) -> str:
    if type(after := line.get("after")) is str and not call.get("error"):
        # The result names only rows. The lines that it wrote say more, and can be searched.
        return text_between("after", *_changed_lines(str(line.get("before", "")), after))
    if path := next((path for path in _OUTPUTS if follow(call, path)), None):
        return f"{_CALL}/{path}"
    return literal("") if "output" in result or "rejected" in result else f"{_CALL}/result"


def _changed_lines(before: str, after: str) -> tuple[int, int]:
    """Return where the lines of the later text start and end that lie between those which both have."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    head = _same_start(old, new)
    tail = _same_start(old[len(head) :][::-1], new[len(head) :][::-1])
    return sum(map(len, head)), len(after) - sum(map(len, tail))


def _same_start(old: list[str], new: list[str]) -> list[str]:
    return [line for line, _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))]
