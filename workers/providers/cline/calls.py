"""This module records Cline's tool calls and their results. One call can hold several commands or files."""

import re
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ....engine.store import records
from ....engine.store.content import literal
from ....schemas.facts import FileAction, PathRole, State
from ....schemas.tool_inputs import PATH, argument
from ..base import Record, as_dict

if TYPE_CHECKING:
    from ...recording.recorder import Recorder

_EXIT_CODE = re.compile(r"Command exited with code (-?\d{1,10})")
_NOT_RUN_TO_END = re.compile(
    r"NOT a tool or system failure|rejected by the user and not executed|Tool execution was interrupted"
    r"|(?:Command|File read|Run|This operation) was aborted"
)


def record_call(out: "Recorder", block: Record, base: str) -> None:
    call_id, name, given, path = block.get("id"), block.get("name"), block.get("input"), f"{base}/input"
    if name == "run_commands":
        call = out.calls.invoke(call_id, name, path, command=_one_line(commands := _commands(given)))
        call.memo = {"commands": commands} if call.command == _one_line(commands) else None
    elif name == "read_files":
        named = (
            one if type(one) is str else argument(one, PATH) for one in _listed(given, "files", "file_paths", "paths")
        )
        out.calls.invoke(call_id, name, path, files=[(FileAction.READ, PathRole.TARGET, file) for file in named])
    elif name == "editor" and type(given) is dict:
        old = f"{path}/old_text" if given.get("old_text") else None if given.get("insert_line") is None else literal("")
        action = FileAction.WRITE if old is None else FileAction.EDIT
        call = out.calls.invoke(call_id, name, path, files=[(action, PathRole.TARGET, given.get("path"))])
        out.calls.edit(call, given.get("path"), old=old, new=f"{path}/new_text")
    else:
        out.calls.invoke(call_id, name, path)


def record_result(out: "Recorder", block: Record, base: str) -> None:
    """Record a result. The call failed if any of its items did, and has the exit code of the first that failed."""
    call_id, content = block.get("tool_use_id", ""), block.get("content")
    call, items = out.calls.waiting(call_id), _items(content)
    errors = [str(item.get("error") or "") for item in items if item.get("success") is False]
    if not errors and block.get("is_error"):
        errors = [str(content)]
    failures = [error for error in errors if not _NOT_RUN_TO_END.search(error)]
    is_stopped = errors or any(item.get("finishReason") == "aborted" for item in items)
    state = State.FAILED if failures else State.CANCELLED if is_stopped else State.COMPLETED
    exit_code, memo = None, (call and call.memo) or {}
    if call and call.command is not None and failures:
        if len(commands := memo.get("commands", ())) == len(items):
            # Those that passed beside them need no cure.
            failed = [command for command, item in zip(commands, items, strict=True) if item.get("success") is False]
            call.command = _one_line(failed) or call.command
        exit_code = next((int(found[1]) for found in map(_EXIT_CODE.match, failures) if found), None)
    elif call and call.command is not None and state == State.COMPLETED:
        exit_code = 0
    out.calls.result(call_id, _output(f"{base}/content", content, items), state, exit_code)
    out.calls.skill_of(call, state)


def _listed(given: Any, *keys: str) -> list[Any]:
    """Return a call's items. The client takes a list or one item, by itself or under any of several keys."""
    value = next((given[key] for key in keys if key in given), given) if type(given) is dict else given
    return value if type(value) is list else [value]


def _commands(given: Any) -> list[str]:
    commands = []
    for one in _listed(given, "commands"):
        command, words = one if type(one) is str else argument(one, ("command", "cmd")), as_dict(one).get("args")
        if command and command.strip():
            commands.append(
                shlex.join([command, *map(str, words)]) if type(words) is list and words else command.strip()
            )
    return commands


def _one_line(commands: list[str]) -> str | None:
    """Return commands as one line which, like their call, passes only if each of them does."""
    # A here-document or a comment would take in what follows it on its line.
    needs_lines = any(sign in command for command in commands[:-1] for sign in ("<<", " #"))
    return ("\n" if needs_lines else " && ").join(commands) or None


def _items(content: Any) -> list[Record]:
    """Return the objects of a result, which may be one or a list, and either as a JSON string."""
    if type(content) is str and content.startswith(("{", "[")):
        with suppress(ValueError):
            content = records.parse(content.encode())
    return [item for item in _listed(content) if type(item) is dict]


def _output(path: str, content: Any, items: list[Record]) -> str:
    """Return a locator for what the tool said, without the keys around it where that is possible."""
    is_itemised = bool(items) and all("success" in item and item.keys() & {"result", "error"} for item in items)
    if is_itemised and any(item.get("error") and not item.get("result") for item in items):
        said = (item.get("result") or item.get("error") for item in items)
        return literal("\n\n".join(text for text in said if type(text) is str))
    if type(content) is not list:
        return path
    if is_itemised:
        return f"{path}/*/result"
    return f"{path}/*/text" if all(item.get("type") in ("text", "image") for item in items) else path
