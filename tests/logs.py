"""Small logs in the agents' formats. Every method appends to the file at once, and returns the log."""

import io
import json
import re
import uuid
from datetime import datetime, timedelta

import zstandard


def log_content(path):
    data = path.read_bytes()
    if path.suffix in (".zst", ".zstd"):
        return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read()
    return data


class Log:
    def __init__(self, path, id, cwd, start):
        self.path, self.id, self.cwd = path, id, cwd
        self.clock = datetime.fromisoformat(start)
        self.count = 0
        path.parent.mkdir(parents=True, exist_ok=True)

    def raw(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def write(self, record):
        self.count += 1
        return self.raw(json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n")

    def now(self):
        self.clock += timedelta(seconds=1)
        return self.clock.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def wait(self, **duration):
        self.clock += timedelta(**duration)
        return self

    def unique(self, kind):
        return f"{kind}-{self.id}-{self.count}"


class CodexLog(Log):
    def __init__(self, home, id=None, cwd="/home/dev/shop", start="2026-03-02T09:00:00Z", **header):
        id = id or str(uuid.uuid4())
        super().__init__(home / f".codex/sessions/2026/03/02/rollout-2026-03-02T09-00-00-{id}.jsonl", id, cwd, start)
        self.turn = None
        self.record("session_meta", id=id, cwd=cwd, timestamp=self.now(), originator="codex-tui", **header)

    def record(self, kind, /, **payload):
        return self.write({"timestamp": self.now(), "ordinal": self.count, "type": kind, "payload": payload})

    def event(self, kind, /, **payload):
        return self.record("event_msg", type=kind, **payload)

    def item(self, kind, /, **payload):
        return self.record("response_item", type=kind, **payload)

    def prompt(self, text, model="gpt-5.5"):
        self.turn = self.unique("turn")
        self.event("task_started", turn_id=self.turn).record("turn_context", turn_id=self.turn, model=model)
        self.item("message", role="user", content=[{"type": "input_text", "text": text}])
        return self.event("user_message", message=text)

    def call(self, command, output="", exit_code=0):
        call = self.unique("call")
        self.item("function_call", name="exec_command", arguments=json.dumps({"cmd": command}), call_id=call)
        if exit_code is None:
            return self
        header = f"Wall time: 0.2 seconds\nProcess exited with code {exit_code}\nOutput:\n"
        return self.item("function_call_output", call_id=call, output=header + output)

    def edit(self, path, old, new):
        call = self.unique("call")
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        self.item("custom_tool_call", name="apply_patch", input=patch, call_id=call)
        return self.item("custom_tool_call_output", call_id=call, output="Exit code: 0\nOutput:\nSuccess.")

    def usage(self, input=100, cached=40, output=10, model="gpt-5.5"):
        usage = {
            "input_tokens": input,
            "cached_input_tokens": cached,
            "output_tokens": output,
            "total_tokens": input + output,
        }
        return self.record(
            "token_usage_record", thread_id=self.id, response_id=self.unique("resp"), model=model, usage=usage
        )

    def answer(self, text):
        self.item("message", role="assistant", content=[{"type": "output_text", "text": text}]).usage()
        return self.event("task_complete", turn_id=self.turn)


class ClaudeLog(Log):
    def __init__(self, home, id=None, cwd="/home/dev/shop", start="2026-03-02T09:00:00Z"):
        id = id or str(uuid.uuid4())
        super().__init__(home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", cwd) / f"{id}.jsonl", id, cwd, start)
        self.last = None

    def row(self, kind, /, **more):
        parent, self.last = self.last, self.unique("row")
        row = {"parentUuid": parent, "type": kind, "uuid": self.last, "timestamp": self.now()}
        return self.write(row | {"cwd": self.cwd, "sessionId": self.id} | more)

    def prompt(self, content, **more):
        return self.row("user", message={"role": "user", "content": content}, **more)

    def respond(self, *blocks, id=None, output=10, model="claude-sonnet-4-5"):
        usage = {
            "input_tokens": 5,
            "cache_read_input_tokens": 100,
            "cache_creation_input_tokens": 20,
            "output_tokens": output,
        }
        message = {
            "id": id or self.unique("msg"),
            "role": "assistant",
            "model": model,
            "content": blocks,
            "usage": usage,
        }
        return self.row("assistant", message=message)

    def tool(self, name, input, output="", failed=False, **more):
        call = self.unique("toolu")
        self.respond({"type": "tool_use", "id": call, "name": name, "input": input})
        if output is None:
            return self
        return self.prompt(
            [{"type": "tool_result", "tool_use_id": call, "content": output, "is_error": failed}], **more
        )

    def call(self, command, output="", exit_code=0):
        output = None if exit_code is None else f"Exit code {exit_code}\n{output}" if exit_code else output
        return self.tool("Bash", {"command": command}, output, failed=bool(exit_code))

    def edit(self, path, old, new):
        return self.tool(
            "Edit", {"file_path": path, "old_string": old, "new_string": new}, "The file has been updated."
        )

    def answer(self, text):
        return self.respond({"type": "text", "text": text})
