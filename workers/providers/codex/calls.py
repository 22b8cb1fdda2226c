"""This module reads Codex's tool calls: direct ones, those nested in a code-mode script, and the items that say more
about either.
"""

import re
from typing import Any

from ....engine.store.content import follow, literal
from ....engine.store.keys import sorted_json
from ....schemas import tool_inputs
from ....schemas.facts import Completeness, FileAction, PathRole, Role, State, Strength
from ...recording.recorder import Recorder
from .. import tools
from ..base import Record, as_dict, path_of_url
from .skills import READ_EVIDENCE, CodexSkills
from .state import CodexState

# Item type: the tool's name, if it has none of its own, and the key of its input.
_CALLS = {
    "function_call": (None, "arguments"),
    "custom_tool_call": (None, "input"),
    "local_shell_call": ("local_shell", "action"),
    "tool_search_call": ("tool_search", "arguments"),
    "web_search_call": ("web_search", "action"),
}
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output", "tool_search_output")
_STATES = {
    "completed": State.COMPLETED,
    "success": State.COMPLETED,
    "failed": State.FAILED,
    "declined": State.CANCELLED,
}
_CHANGES = {"add": FileAction.WRITE, "delete": FileAction.DELETE}
# The client's header above a command's output. Words in the output itself prove nothing.
_HEADER = re.compile(
    r"(?:(?:Chunk ID|Original token count|Total output lines): .*\n"
    r"|Wall time:? (?P<seconds>\d{1,9}(?:\.\d+)?) seconds\n"
    r"|(?:Process exited with code|Exit code:) (?P<code>-?\d{1,10})(?:\n|$)"
    r"|(?P<running>Process running with session ID (?P<process>\d{1,20})|Script running).*\n"
    r"|Script (?P<script>completed|failed|terminated).*\n)*"
    r"(?:Output:\n?(?:Total output lines: \d+\n+)?"
    r"|(?P<aborted>aborted(?: by user.*)?$)|(?P<refused>apply_patch verification failed))?"
)
# The client's words in place of an output, for a call that the user declined or that could not start.
_DECLINED = re.compile(
    r"(?:patch|exec command) rejected by user|exec_command failed.{0,2000}?Rejected\(\W*rejected by user"
)
_NOT_STARTED = (
    "failed to parse function arguments",
    "exec_command failed",
    "write_stdin failed",
    "unsupported call",
    "unsupported custom tool call",
    "execution error:",
    "patch rejected:",
)
_CTRL_C, _INTERRUPTED_EXIT = "\x03", 130
_TRUNCATED = re.compile(r"…\d+ (?:tokens|chars) truncated…|\[\.\.\. omitted \d+ of \d+ lines \.\.\.\]")
_ENDED_CALLS = 256


class CodexCalls:
    def __init__(self, out: Recorder, state: CodexState) -> None:
        self._out, self._state, self._skills = out, state, CodexSkills(out, state)

    def read_item(self, kind: Any, item: Record, base: str) -> bool:
        """Read a call as the model made it, or its output as the model saw it. Return False for any other item."""
        if kind in _OUTPUTS:
            self._read_output(item, base)
        elif type(kind) is str and kind in _CALLS:
            self._read_call(kind, item, base)
        else:
            return False
        return True

    def read_completed(self, kind: Any, item: Record, base: str) -> bool:
        """Read a completed item, if it is a call's: that of a waiting call, or else of one that a script made."""
        state = _STATES.get(str(item.get("status")), State.UNKNOWN)
        if kind == "CommandExecution":
            if item.get("source") != "user_shell":
                self._read_command(item.get("id"), item, base)
        elif kind == "FileChange":
            self._read_patch(item.get("id"), item, base, state)
        elif kind == "McpToolCall":
            failed = state == State.FAILED or follow(item, "result/isError") is True
            output = "error/message" if item.get("error") else "result/content/*/text"
            self._read_mcp(item.get("id"), item, base, base + output, State.FAILED if failed else state, item)
        elif kind != "ImageView":
            return False
        elif not self._joins(item.get("id"), State.COMPLETED):
            given = literal(sorted_json({"path": _path_of(item.get("path"))}).decode())
            self._out.images = 1
            self._nested(item.get("id"), "view_image", given, literal(""), State.COMPLETED)
        return True

    def read_legacy_end(self, kind: Any, event: Record) -> bool:
        """Read an event of the older mode, if it tells the end of a call."""
        call_id = event.get("call_id")
        if kind == "exec_command_end":
            if event.get("source") != "user_shell":
                self._read_command(call_id, event, "payload/")
        elif kind == "patch_apply_end":
            state = State.COMPLETED if event.get("success") else State.FAILED
            self._read_patch(call_id, event, "payload/", _STATES.get(str(event.get("status")), state))
        elif kind == "mcp_tool_call_end":
            refused = follow(event, "result/Err") is not None
            state = State.FAILED if refused or follow(event, "result/Ok/isError") is True else State.COMPLETED
            output = "payload/result/Err" if refused else "payload/result/Ok/content/*/text"
            self._read_mcp(call_id, as_dict(event.get("invocation")), "payload/invocation/", output, state, event)
        else:
            return False
        return True

    def _read_call(self, kind: str, item: Record, base: str) -> None:
        out, state = self._out, self._state
        name, given = _CALLS[kind]
        name, namespace = name or item.get("name"), item.get("namespace")
        if type(namespace) is str and namespace.startswith("mcp__"):
            name = f"{namespace.removesuffix('__')}__{name}"
        call_id = item.get("call_id") or item.get("id")
        call = out.calls.invoke(call_id, name, base + given)
        state.has_calls = state.model_has_spoken = True
        if kind == "web_search_call":
            out.calls.result(call_id, literal(""), _STATES.get(str(item.get("status")), State.UNKNOWN))
        elif name == "exec":
            state.scripts[str(call_id)] = state.last_script = call.position
            _trim(state.scripts)
        elif name == "write_stdin":
            arguments = as_dict(out.load(base + given, tool=True).value)
            process, keys = str(arguments.get("session_id"))[:20], str(arguments.get("chars"))
            call.memo, state.interrupted = {"polls": process}, process if _CTRL_C in keys else None
        elif state.skills_by_path and call.tool.lower() == "read" and call.files:
            arguments = as_dict(out.load(base + given, tool=True).value)
            if arguments.get("offset") is None and arguments.get("limit") is None:
                call.memo = {"skill": state.skills_by_path.get(call.files[0][2])}

    def _read_output(self, item: Record, base: str) -> None:
        out, call_id = self._out, str(item.get("call_id"))
        key = "error" if item.get("error") else "tools" if "tools" in item else "output"
        locator = f"{base}{key}/*/text" if key == "output" and type(item.get(key)) is list else base + key
        text = follow(out.record, locator)
        text = text if type(text) is str else ""
        call = out.calls.waiting(call_id)
        memo = (call and call.memo) or {}
        header = _HEADER.match(text)
        assert header
        exit_code = int(header["code"]) if header["code"] else None
        seconds = float(header["seconds"]) if header["seconds"] else None
        header_length = 0 if header["aborted"] or header["refused"] else header.end()
        if type(item.get(key)) is dict or (text.startswith("{") and '"exit_code"' in text[-200:] + text[:200]):
            exit_code, seconds = _wrapped(out.load(locator, tool=True).value)
            header_length = len("output: ") if text.startswith('{"output"') else 0
        if not header["running"]:
            exit_code = memo.get("exit_code") if exit_code is None else exit_code
        state = _state_of(item, header, exit_code, memo.get("state"))
        cut, polled = _is_cut(text), None
        if cut and memo.get("whole_output"):
            locator, cut, header_length = memo["whole_output"], False, 0
        if exit_code is not None and "polls" in memo:
            polled, state, exit_code = self._poll_ending(memo["polls"], state, exit_code)
        elif "polls" in memo:
            out.calls.note_output(memo["polls"], locator)
        process = header["process"] if call and call.command is not None else None
        if process:
            self._state.processes[call_id] = process
            _trim(self._state.processes)
        out.calls.result(
            call_id, locator, state, exit_code, None if seconds is None else round(seconds * 1000),
            Completeness.TRUNCATED if cut else Completeness.FULL,
            header=header_length or None, leaves_running=process, reports_on=polled,
        )  # fmt: skip
        self._state.scripts.pop(call_id, None)
        self._ended(call_id, bool(header["running"] or header["aborted"]) or cut)
        if memo.get("skill") and state != State.FAILED:
            out.calls.skill(memo["skill"], Strength.INFERRED, READ_EVIDENCE)
        self._skills.note_command(call and call.command, text, state)

    def _poll_ending(self, process: str, state: int, exit_code: int) -> tuple[str | None, int, int | None]:
        """Return the process whose end a `write_stdin` has collected, with the state and the exit code to record."""
        if not self._out.calls.is_running(process):
            # If the command's own item has told its end, a failure has counted already.
            has_counted = process in self._state.processes.values()
            return (None, State.COMPLETED, None) if has_counted else (None, state, exit_code)
        return process, self._unless_interrupted(process, state, exit_code), exit_code

    def _unless_interrupted(self, process: str, state: int, exit_code: int | None) -> int:
        return State.CANCELLED if (process, exit_code) == (self._state.interrupted, _INTERRUPTED_EXIT) else state

    def _read_command(self, call_id: Any, item: Record, base: str) -> None:
        out, exit_code, output = self._out, item.get("exit_code"), item.get("aggregated_output")
        exit_code = exit_code if type(exit_code) is int and abs(exit_code) < 1 << 53 else None
        path, process = f"{base}aggregated_output", self._state.processes.get(str(call_id))
        state = _STATES.get(str(item.get("status")), State.UNKNOWN)
        if exit_code is not None and state != State.CANCELLED:
            state = State.FAILED if exit_code else State.COMPLETED
        if call := out.calls.waiting(call_id):
            # The call's own output may be cut in the middle, where this one is whole.
            whole = type(output) is str and output and not _is_cut(output)
            call.memo = {"exit_code": exit_code, "whole_output": whole and out.from_later_record(path)}
            if state == State.CANCELLED:
                call.memo["state"] = state
        elif process and out.calls.is_running(process):
            out.calls.end_running(process, path, self._unless_interrupted(process, state, exit_code), exit_code)
        elif str(call_id) in self._state.ended or (self._state.has_calls and self._state.last_script is None):
            # Its end has been told. This has its whole output.
            if self._state.ended.get(str(call_id), True):
                out.context(Role.SYSTEM, path)
        else:
            given = {"cmd": tool_inputs.command_line(item.get("command"))}
            if (directory := _path_of(item.get("cwd"))) and directory != out.facts.cwd:
                given["workdir"] = directory
            self._nested(call_id, "exec_command", literal(sorted_json(given).decode()), path, state, exit_code, item)
            self._skills.note_command(given["cmd"], output, state)

    def _read_patch(self, call_id: Any, item: Record, base: str, state: int) -> None:
        if self._joins(call_id, state):
            return
        files: tools.Files = []
        for path, change in as_dict(item.get("changes")).items():
            change = as_dict(change)
            action = _CHANGES.get(str(change.get("type")), FileAction.EDIT)
            files += (
                tools.moved(path, change["move_path"]) if change.get("move_path") else [(action, PathRole.TARGET, path)]
            )
        output = "stderr" if state == State.FAILED and item.get("stderr") else "stdout"
        self._nested(call_id, "apply_patch", f"{base}changes", base + output, state, files=files)

    def _read_mcp(self, call_id: Any, call: Record, base: str, output: str, state: int, timed: Record) -> None:
        if not self._joins(call_id, state):
            name = f"mcp__{call.get('server')}__{call.get('tool')}"
            self._nested(call_id, name, f"{base}arguments", output, state, timed=timed)

    def _joins(self, call_id: Any, state: int) -> bool:
        """Return whether the item is the twin of a direct call. That call's output may not say how it ended."""
        if call := self._out.calls.waiting(call_id):
            call.memo = {"state": state}
        return bool(call) or str(call_id) in self._state.ended

    def _nested(
        self,
        call_id: Any,
        name: str,
        given: str,
        output: str,
        state: int,
        exit_code: int | None = None,
        timed: Record | None = None,
        files: tools.Files | None = None,
    ) -> None:
        calls, scripts = self._out.calls, self._state.scripts
        script = next(reversed(scripts.values()), self._state.last_script)
        seconds, nanos = follow(timed, "duration/secs"), follow(timed, "duration/nanos")
        duration = seconds * 1000 + nanos // 1_000_000 if type(seconds) is type(nanos) is int else None
        calls.invoke(call_id, name, given, parent=script, files=files)
        calls.result(call_id, output, state, exit_code, duration)
        self._ended(str(call_id), False)

    def _ended(self, call_id: str, may_say_more: bool) -> None:
        ended = self._state.ended
        ended[call_id] = may_say_more
        if len(ended) > _ENDED_CALLS:
            # A server started long ago reports when it ends, so running commands are forgotten last.
            del ended[next((key for key, running in ended.items() if not running), None) or next(iter(ended))]


def _state_of(item: Record, header: re.Match[str], exit_code: int | None, of_item: int | None) -> int:
    output = header.string
    if header["aborted"] or header["script"] == "terminated" or of_item == State.CANCELLED or _DECLINED.match(output):
        return State.CANCELLED
    if output.startswith(_NOT_STARTED):
        return State.FAILED
    succeeded = (item["output"] if type(item.get("output")) is dict else item).get("success")
    if item.get("error") or item.get("is_error") is True or succeeded is False or header["refused"]:
        return State.FAILED
    if header["script"]:
        return _STATES[header["script"]]
    if item.get("status") == "failed" or exit_code is not None:
        return State.FAILED if exit_code or item.get("status") == "failed" else State.COMPLETED
    if of_item is not None:
        return of_item
    return State.COMPLETED if item.get("is_error") is False else _STATES.get(str(item.get("status")), State.UNKNOWN)


def _is_cut(output: str) -> bool:
    return ("…" in output or "[... omitted" in output) and _TRUNCATED.search(output) is not None


def _wrapped(output: Any) -> tuple[int | None, float | None]:
    """Return the exit code and seconds of the older form, `{"output": …, "metadata": {…}}`."""
    metadata = as_dict(follow(output, "metadata"))
    exit_code, seconds = metadata.get("exit_code"), metadata.get("duration_seconds")
    return exit_code if type(exit_code) is int else None, seconds if type(seconds) in (int, float) else None


def _path_of(place: Any) -> str | None:
    if type(place) is not str:
        return None
    return path_of_url(place) if place.startswith("file://") else place


def _trim(latest: dict[str, Any]) -> None:
    if len(latest) > _ENDED_CALLS:
        del latest[next(iter(latest))]
