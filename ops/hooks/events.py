"""This module reads a hook's event and prints the answer.

It runs after every command of an agent, so it imports nothing more until an event needs the store.
"""

import json
import os
import sys

_FAILURE_EVENTS = ("PostToolUse", "PostToolUseFailure", "AfterTool")
_END_EVENTS = ("Stop", "SessionEnd", "AfterAgent")
# The output of a command whose exit status is 0 or unknown is looked at only if it has one of these.
_CUES = ("rror", "ERROR", "FAIL", "fatal", "not found", "o such file", ".go:", ".py:", "×", "错误", "失败")
_INPUT_BYTES, _OUTPUT_CHARACTERS, _LOG_BYTES = 8 << 20, 200_000, 1 << 20


def answer_event() -> None:
    try:
        if sys.stdin.isatty():
            print("This reads an agent's event as JSON. `backlore setup --apply` registers it.", file=sys.stderr)
            return
        event = json.loads(sys.stdin.buffer.read(_INPUT_BYTES).decode("utf-8-sig", "replace"))
        if text := context_for(event):
            answer = {"hookEventName": event["hook_event_name"], "additionalContext": text}
            os.write(sys.stdout.fileno(), json.dumps({"hookSpecificOutput": answer}).encode() + b"\n")
    except Exception as error:
        from .journal import note_trouble

        note_trouble(error)


def context_for(event: dict) -> str | None:
    """Do what an event calls for, and return the text to add for the model, if any."""
    name, session, cwd = event["hook_event_name"], str(event.get("session_id") or ""), event.get("cwd") or os.getcwd()
    if name in _END_EVENTS:
        from ..freshness import sync_after_turn

        sync_after_turn(event.get("transcript_path"))
    elif name == "SessionStart":
        from .context import at_start

        return at_start(session, cwd, event.get("source"), event.get("transcript_path"))
    elif name in _FAILURE_EVENTS and (failure := _failure_in(event)):
        from .context import after_failure

        return after_failure(session, cwd, *failure)
    return None


def _failure_in(event: dict) -> tuple[str, str, int] | None:
    """Return the command, its output and its exit code, unless it is plain at once that nothing failed."""
    given, response = event.get("tool_input"), event.get("error") or event.get("tool_response") or ""
    command = given.get("command") if type(given) is dict else None
    if type(command) is not str or event.get("is_interrupt"):
        return None
    if type(response) is dict:
        response = "\n".join(str(response.get(key) or "") for key in ("stdout", "stderr", "llmContent"))
    output = str(response).replace("\nError: (none)\nExit Code: ", "\nExit Code: ")
    # Some clients repeat the command and its folder above what it printed.
    output = output.removeprefix(f"Command: {command}\n")
    if output.startswith("Directory: ") and "\nOutput: " in output:
        output = output.partition("\nOutput: ")[2]
    if len(output) > _OUTPUT_CHARACTERS:
        output = f"{output[: _OUTPUT_CHARACTERS // 2]}\n{output[-_OUTPUT_CHARACTERS // 2 :]}"
    if event["hook_event_name"] == "PostToolUseFailure":
        code = output.partition("\n")[0].removeprefix("Exit code ")
        return command, output, int(code) if code.isdecimal() else 1
    code = _exit_code(event, output)
    may_hide_it = any(sign in command for sign in "|;\n") and any(cue in output for cue in _CUES)
    return (command, output, code) if code or may_hide_it else None


def _exit_code(event: dict, output: str) -> int:
    """Return the code that the output states or, where the event has none, the log."""
    if (stated := output.rpartition("\nExit Code: ")[2].partition("\n")[0]).isdecimal() and "\nExit Code: " in output:
        return int(stated)
    if type(event.get("tool_response")) is not str:
        return 0
    try:
        with open(event["transcript_path"], "rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _LOG_BYTES))
            tail = log.read()
    except (OSError, KeyError, TypeError):
        tail = b""
    call = str(event.get("tool_use_id")).encode()
    line = tail[tail.rfind(b"\n", 0, max(0, tail.rfind(call))) + 1 :].partition(b"\n")[0] if call in tail else b""
    code = line.rpartition(b'"exit_code":')[2].lstrip()[:4].split(b",")[0].split(b"}")[0]
    # Without a code, the output alone must tell.
    return int(code) if code.isdigit() else int(any(cue in output for cue in _CUES))
