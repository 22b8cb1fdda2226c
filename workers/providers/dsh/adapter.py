"""This module reads the records of DeepSeek Harness, in every generation.

Stream deltas and other repeats stay bookkeeping.
"""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ....engine.store.content import follow, literal
from ....engine.store.keys import short_hash
from ....schemas.facts import Lifecycle, Role, Scope, State, billing_terms
from ....schemas.times import recorded_time
from ...recording.recorder import UNIQUE_ID_LENGTH, Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts, hosting
from ..injected import record_prompt

# The client's last line below a command's output.
_SHELL_ENDING = re.compile(
    r"^\[(?:exit code: (?P<code>-?\d{1,10})|killed by signal: .*|timed out after .*)\]\s*\Z", re.M
)
_NOT_RUN_TO_END = re.compile("abort|interrupt|cancel|not_started|outcome_unknown", re.IGNORECASE)
# The client adds them to a sub-agent's task.
_REPORTING_ORDERS = "Your parent agent id is "
_JOB_EXIT = re.compile(r"exit code: (-?\d{1,10})")
# Records that repeat others, or hold the client's state.
_BOOKKEEPING = re.compile(
    r"(?:agent|approval|command|compaction|goal|hook|job|llm|model|permission|plan|request|sandbox|session|step|subagent"
    r"|team|todo|working-directory|session-log-[\w-]+)/.*|assistant/(?:chunk|attempt)|[\w-]+-chunks|tool/[\w-]+-start"
)
_ID_PATHS = ("id", "message/id", "subCallId", "callId", "compactionId", "turn")
_HEADER_EXTRAS = ("origin", "parentSession", "delegationDepth", "agentPreset")


class DshState(Struct, array_like=True):
    # A fork opens with a seed: a copy of its parent's records. Up to generation 1 the header gives its length.
    seeded: bool = False
    seed_length: int = 0
    in_seed: bool = False
    next_seq: int = 0
    has_label: bool = False


class DshAdapter(Adapter):
    State = DshState
    state: DshState

    def begin_log(self, name: str) -> None:
        facts = self.out.facts
        facts.has_header = False
        facts.extra = dict.fromkeys(("workspace", "provider", "frames", *_HEADER_EXTRAS))
        facts.extra |= {"records": 0, "compactions": 0, "images": 0}

    def read(self, record: Record) -> None:
        out, kind = self.out, record.get("type")
        out.facts.extra["records"] += 1
        out.at = recorded_time(record.get("time", record.get("time0")))
        if kind == "session":
            return self._read_header(record)
        if self.state.seeded:
            out.inherited = int(self._is_inherited(record))
        if reader := _READERS.get(str(kind)):
            out.identity = self._identity(str(kind), record["data"])
            reader(self, record["data"])
        elif not _BOOKKEEPING.fullmatch(str(kind)):
            out.unknown(str(kind), record)
        return None

    def skip_gap(self) -> None:
        self.state.in_seed = False

    def _read_header(self, header: Record) -> None:
        out, facts, state = self.out, self.out.facts, self.state
        if facts.has_header:
            return
        facts.has_header, facts.cwd = True, text_or_none(header.get("cwd"))
        out.at = facts.born_at = recorded_time(header.get("createdAt")) or None
        facts.client_version = f"log generation {count_or_none(header.get('version')) or 0}"
        facts.parent = text_or_none(header.get("parentSession"))
        facts.lineage = facts.parent or self.native_id
        facts.extra["workspace"] = _workspace(facts.cwd)
        for key in _HEADER_EXTRAS:
            facts.extra[key] = (
                count_or_none(header.get(key)) if key == "delegationDepth" else text_or_none(header.get(key))
            )
        state.seed_length = count_or_none(header.get("seedLength")) or 0
        state.seeded = state.in_seed = bool(facts.parent and (state.seed_length or header.get("isSeeded") is True))
        if header.get("origin") == "subagent":
            facts.scope = out.scope = Scope.SUBAGENT
        elif facts.parent:
            out.session_event(Lifecycle.FORKED)

    def _is_inherited(self, record: Record) -> bool:
        out, state, seq = self.out, self.state, count_or_none(record.get("seq", record.get("seq0")))
        if seq is not None:
            if state.seed_length:
                return seq < state.seed_length
            # The seed's end may have been among records that are lost.
            state.in_seed, state.next_seq = state.in_seed and seq == state.next_seq, seq + 1
        if record.get("type") == "session/end-seed" and (state.seed_length or follow(record, "data/inherited") is True):
            state.in_seed = False
        # In a fork of a fork the first seed's end is itself a copy. Copies keep their times.
        return state.in_seed or (out.at is not None and out.at < (out.facts.born_at or 0))

    def _identity(self, kind: str, data: Record) -> int:
        """Return a hash that a record shares with its copies.

        It ignores `seq`, since an upgrade renumbers a parent's records and leaves its forks as they are.
        """
        out = self.out
        own_id = next((found for path in _ID_PATHS if (found := follow(data, path)) is not None), None)
        if type(own_id) is str and len(own_id) >= UNIQUE_ID_LENGTH:
            return short_hash(f"{kind} {own_id} {out.at}")
        writer = out.facts.parent if out.inherited else self.native_id
        return short_hash(f"{kind} {own_id} {out.at} {writer}")

    def _read_user_message(self, data: Record) -> None:
        out, path = self.out, "data/content/*/text"
        images = sum(block.get("type") == "image" for _, block in dicts(data.get("content")))
        out.facts.extra["images"] += images
        out.images = images
        if follow(data, "source/kind") == "user":
            if out.scope == Scope.SUBAGENT and str(follow(data, "content/1/text")).startswith(_REPORTING_ORDERS):
                out.prompt("data/content/0/text")
                out.context(Role.USER, "data/content/1/text")
            elif str(follow(out.record, path) or "").strip():
                record_prompt(out, path)
            elif images:
                out.prompt(IMAGE_PROMPT)
            else:
                out.unknown("user/message in a new shape", data)
        # The message that replaces compacted history repeats the summary.
        elif follow(data, "source/compactionId") is None and follow(data, "source/kind") != "compact-checkpoint":
            out.context(Role.USER, path)

    def _read_response(self, data: Record) -> None:
        out, (base, message) = self.out, _message_in(data)
        for n, block in dicts(message.get("content")):
            if block.get("type") == "text":
                out.answer(f"{base}/content/{n}/text")
            elif block.get("type") == "reasoning":
                out.context(Role.ANALYSIS, f"{base}/content/{n}/text")
            elif block.get("type") != "tool-call":
                out.unknown(f"assistant/message/{block.get('type')}", block)
        self._read_usage(data, as_dict(message.get("source") or message.get("provenance")))

    def _read_summary(self, data: Record) -> None:
        self.out.facts.extra["compactions"] += 1
        self.out.compaction("data/summary/*/text")
        self._read_usage(data, data)

    def _read_usage(self, data: Record, route: Record) -> None:
        self._note_route(route)
        if type(usage := data.get("usage")) is dict:
            keys = ("input", "cacheRead", "cacheWrite", "output", "reasoning", "total")
            billing = billing_terms(hosting=hosting(self.out.facts.extra["provider"]))
            numbers = Usage(*(usage.get(f"{key}Tokens") for key in keys))  # pyright: ignore[reportArgumentType]
            self.out.usage(None, self.out.facts.model, numbers._replace(billing=billing))

    def _note_route(self, route: Record) -> None:
        facts = self.out.facts
        facts.model = text_or_none(route.get("model"), 200) or facts.model
        facts.extra["provider"] = text_or_none(route.get("provider"), 200) or facts.extra["provider"]

    def _read_request(self, data: Record) -> None:
        self._note_route(as_dict(follow(data, "header/config")))

    def _read_call(self, data: Record) -> None:
        self.out.calls.invoke(data.get("callId"), data.get("name"), "data/arguments")

    def _read_result(self, data: Record) -> None:
        if follow(self.out.record, "surfaceOp/op") == "replace":
            return
        base, result = _message_in(data)
        call_id = follow(result, "source/callId") or result.get("callId") or result.get("toolCallId")
        if follow(result, "content/0/type") == "tool-result":
            base, result = f"{base}/content/0", result["content"][0]
        self._end_call(call_id, f"{base}/content/*/text", result.get("isError") is True, data.get("error"))

    def _read_nested_call(self, data: Record) -> None:
        calls, call_id = self.out.calls, data.get("subCallId")
        script = calls.waiting(data.get("parentCallId")) or calls.waiting(data.get("rootCallId"))
        calls.invoke(call_id, data.get("name"), "data/arguments", parent=script and script.position)
        self._end_call(call_id, "data/content/*/text", data.get("isError") is True, data.get("error"))

    def _end_call(self, call_id: Any, path: str, flagged: bool, error: Any) -> None:
        out, state, exit_code = self.out, State.COMPLETED, None
        call = out.calls.waiting(call_id)
        is_command = call and call.command is not None
        if flagged or error:
            cause = f"{follow(error, 'name')} {follow(error, 'code')}"
            state = State.CANCELLED if _NOT_RUN_TO_END.search(cause) else State.FAILED
        elif is_command and (ending := _SHELL_ENDING.search(str(follow(out.record, path))[-200:])):
            exit_code = int(ending["code"]) if ending["code"] else None
            state = State.CANCELLED if exit_code is None else State.FAILED if exit_code else State.COMPLETED
        out.calls.result(call_id, path, state, exit_code)
        out.calls.skill_of(call, state)

    def _read_job_end(self, data: Record) -> None:
        """Record the end of a job that was sent to the background. No other job ends after its call."""
        detail = str(data.get("detail"))
        code = int(found[1]) if (found := _JOB_EXIT.fullmatch(detail)) else None
        if code is not None or data.get("status") == "killed":
            state = State.CANCELLED if code is None else State.FAILED if code else State.COMPLETED
            self.out.calls.end_running(str(follow(data, "toolCall/callId")), literal(detail), state, code)

    def _read_turn_start(self, data: Record) -> None:
        self.out.start_turn(str(data.get("turn")))

    def _read_turn_end(self, data: Record) -> None:
        finished = follow(data, "reason/kind") in ("completed", "max-tokens")
        self.out.end_turn(Lifecycle.COMPLETED if finished else Lifecycle.ABORTED, str(data.get("turn")))
        self.out.api_error("data/reason/error/message")

    def _read_seed_end(self, data: Record) -> None:
        ends_old_seed = self.state.seed_length and self.out.record.get("seq") in (None, self.state.seed_length)
        if data.get("inherited") is not True and not ends_old_seed:
            self.out.session_event(Lifecycle.RESUMED)

    def _read_title(self, data: Record) -> None:
        if not self.state.has_label or follow(data, "source/kind") == "user":
            self.out.facts.title = text_or_none(data.get("title")) or self.out.facts.title

    def _read_label(self, data: Record) -> None:
        if self.out.scope == Scope.SUBAGENT and (label := text_or_none(data.get("label"))):
            self.out.facts.title, self.state.has_label = label, True

    def _read_command(self, data: Record) -> None:
        self.out.context(Role.USER, literal(f"/{data['name']} {text_or_none(data.get('args')) or ''}".strip()))


def _context(role: int, path: str) -> Callable[[DshAdapter, Record], None]:
    return lambda adapter, data: adapter.out.context(role, path)


_READERS: dict[str, Callable[[DshAdapter, Record], None]] = {
    "user/message": DshAdapter._read_user_message,
    "assistant/message": DshAdapter._read_response,
    "system/message": _context(Role.SYSTEM, "data/message/content/*/text"),
    "developer/message": _context(Role.DEVELOPER, "data/message/content/*/text"),
    "llm/retry": lambda adapter, data: adapter.out.api_error("data/failure/message"),
    "request/header": DshAdapter._read_request,
    "tool/call": DshAdapter._read_call,
    "tool/result": DshAdapter._read_result,
    "tool/code-dispatch": DshAdapter._read_nested_call,
    "tool/ptc-dispatch": DshAdapter._read_nested_call,
    "job/settled": DshAdapter._read_job_end,
    "turn/start": DshAdapter._read_turn_start,
    "turn/end": DshAdapter._read_turn_end,
    "compaction/summary": DshAdapter._read_summary,
    "command/run": DshAdapter._read_command,
    "session/end-seed": DshAdapter._read_seed_end,
    "session/title": DshAdapter._read_title,
    "subagent/descriptor": DshAdapter._read_label,
}


def _message_in(data: Record) -> tuple[str, Record]:
    """Return the path of a record's message, and the message. The earliest logs have its fields directly in `data`."""
    return ("data/message", data["message"]) if type(data.get("message")) is dict else ("data", data)


def _workspace(cwd: str | None) -> str:
    """Return the name of the folder in which DSH keeps a project's sessions."""
    if cwd is None:
        return "_no-cwd"
    dashed = re.sub(r"[/\\:]+", "-", cwd).lstrip("-")
    escaped = re.sub(r"[^A-Za-z0-9._-]", lambda found: "~" + found[0].encode("utf-16-be").hex("~", 2).upper(), dashed)
    return f"--{escaped}--"


ADAPTER = DshAdapter
