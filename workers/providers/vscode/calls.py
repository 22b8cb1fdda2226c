"""This module records a call of Copilot Chat from its part of the response, its arguments and its result."""

import re
from typing import Any

from ....engine.store import records
from ....engine.store.content import follow, literal
from ....schemas import tool_inputs
from ....schemas.facts import FileAction, PathRole, State
from ....schemas.text import clean
from ...recording.recorder import Recorder
from ...recording.state import Call
from .. import tools
from ..base import Record, as_dict, dicts
from .request import CANCELLED, COMPLETE, EDIT, EDITORS, RUNNING, ToolCall

_ACTIONS = {"read_file": FileAction.READ, "create_file": FileAction.WRITE, "list_dir": FileAction.LIST}
_COMMANDS = ("commandLine/userEdited", "commandLine/original", "command")
_NEW_TEXT = "edits/*/*/text"
# Where a part has its input and its output, for a request whose rounds were not saved.
_INPUTS = (
    *(f"toolSpecificData/{path}" for path in (*_COMMANDS, "prompt", "rawInput")),
    *("resultDetails/input", "invocationMessage/value", "invocationMessage", _NEW_TEXT),
)
_OUTPUTS = (
    *("toolSpecificData/result", "resultError", "resultDetails/output/*/value"),
    *("pastTenseMessage/value", "pastTenseMessage"),
)
_SCREEN = "toolSpecificData/terminalCommandOutput/text"
_RESULT_TEXT = "content/*/value/~text~lineBreakBefore"
_DENIED, _SKIPPED = 0, 5
_TOOL_ERROR = "ERROR while calling tool:"
_EDIT_ERRORS = ("String replacement failed", "Applying patch failed")
_EXIT_LINE = re.compile(r"(?:^|\n)Command exited with code (\d{1,10})\s*\Z")


def record_call(out: Recorder, call: ToolCall, part: Record, id_: str, parent: int | None) -> Call:
    shown = _first(call, part, _INPUTS) or literal("")
    locator = call.asked.arguments if call.asked else shown
    arguments = out.load(locator, tool=True).value
    command = None
    if call.name == "run_in_terminal":
        lines = (*(follow(part, f"toolSpecificData/{path}") for path in _COMMANDS), follow(arguments, "command"))
        command = next((line for line in lines if type(line) is str and line), None)
    files = _files(call, arguments)
    recorded = out.calls.invoke(id_, call.tool, locator, parent=parent, command=command, files=files)
    for n, one in dicts(follow(arguments, "replacements")):
        old, new = (f"{locator}/!/replacements/{n}/{key}" for key in ("oldString", "newString"))
        out.calls.edit(recorded, one.get("filePath"), old=old, new=new)
    tells_change = tool_inputs.argument(arguments, ("newString", "content", *tool_inputs.PATCH)) is not None
    for path, group in () if recorded.edits or tells_change else call.edits:
        # An applied edit has the new text, but not the old.
        old = None if call.name == "create_file" else literal("")
        out.calls.edit(recorded, path, old=old, new=group.locator(_NEW_TEXT))
    if not recorded.edits and (key := next((key for key in ("code", "newCode") if follow(arguments, key)), None)):
        path = follow(arguments, "filePath") if call.name in EDITORS else None
        out.calls.edit(recorded, path, old=literal(""), new=f"{locator}/!/{key}")
    return recorded


def record_result(out: Recorder, call: ToolCall, part: Record, id_: str, request_state: int) -> None:
    """End a call, unless it still runs."""
    result = call.asked and call.asked.result
    locator = result.locator(_RESULT_TEXT) if result else literal("")
    if not (text := str(out.load(locator).value)):
        locator = _screen(out, call, part) or _first(call, part, _OUTPUTS) or literal("")
    run, is_command = as_dict(follow(part, "toolSpecificData/terminalCommandState")), call.name == "run_in_terminal"
    exit_code = run.get("exitCode")
    if is_command and exit_code is None and (ending := _EXIT_LINE.search(text[-100:])):
        exit_code = int(ending[1])
    confirmation = part.get("isConfirmed")
    has_ended = result or call.edits or exit_code is not None or follow(part, "toolSpecificData/result")
    if confirmation is False or follow(confirmation, "type") in (_DENIED, _SKIPPED):
        state, exit_code = State.CANCELLED, None
    elif exit_code or _is_flagged(call, part, text):
        state = State.FAILED
    elif not (has_ended or call.is_followed or request_state == COMPLETE or part.get("pastTenseMessage")):
        if request_state == RUNNING:
            return
        state = State.CANCELLED if request_state == CANCELLED else State.UNKNOWN
    elif (is_command and exit_code is None) or (call.name in EDITORS and not has_ended):
        state = State.UNKNOWN
    else:
        state = State.COMPLETED
    out.calls.result(id_, locator, state, exit_code, run.get("duration"))


def _first(call: ToolCall, part: Record, paths: tuple[str, ...]) -> str | None:
    found = (path for path in paths if (value := follow(part, path)) and value is not True)
    return call.part.locator(path) if call.part and (path := next(found, None)) else None


def _screen(out: Recorder, call: ToolCall, part: Record) -> str | None:
    """Return the locator of what the terminal showed. Escapes would run into the words, so they are removed."""
    if not (locator := _first(call, part, (_SCREEN,))):
        return None
    text = str(out.load(locator).value)
    return literal(clean(text)) if "\x1b" in text and records.MARKER_START not in text else locator


def _is_flagged(call: ToolCall, part: Record, text: str) -> bool:
    errors = (_TOOL_ERROR, *_EDIT_ERRORS) if call.name in EDITORS else _TOOL_ERROR
    return bool(follow(part, "resultDetails/isError") or part.get("resultError") or text.lstrip().startswith(errors))


def _files(call: ToolCall, arguments: Any) -> tools.Files:
    if call.name == "apply_patch" and (patch := tool_inputs.argument(arguments, tool_inputs.PATCH)):
        return tools.patched(patch)
    edited = [path for path, _ in call.edits]
    action = _ACTIONS.get(call.name, FileAction.EDIT if call.name in (*EDITORS, EDIT) else None)
    if action is None:
        return [(FileAction.EDIT, PathRole.TARGET, path) for path in edited]
    given = (arguments, *(one for _, one in dicts(follow(arguments, "replacements"))))
    named = [path for one in given if (path := tool_inputs.argument(one, tool_inputs.PATH))]
    return [(action, PathRole.TARGET, path) for path in named or edited or call.paths]
