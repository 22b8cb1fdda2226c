"""This module reads OpenCode's messages and their parts."""

import re
from typing import Any
from zlib import crc32

from msgspec import Struct

from ....engine.store.content import follow, text_between
from ....engine.store.keys import short_hash
from ....schemas.facts import Completeness, Lifecycle, Role, Scope, State, billing_terms
from ....schemas.times import recorded_time
from ...recording.recorder import Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts, hosting
from ..injected import record_prompt

_NOT_RUN_TO_END = re.compile(
    r"Tool execution (?:aborted|interrupted)\Z|(?:Error: )?The user (?:rejected permission|dismissed this question)"
)
_FEEDBACK = re.compile(r"(?:Error: )?The user rejected permission [^\n]{0,100}? the following feedback:\s*(?=\S)")
_ROLES = ("user", "assistant", "compaction", "system", "synthetic")
_PARTS_WITHOUT_TEXT = ("file", "step-start", "step-finish", "patch", "snapshot", "agent", "retry", "compaction")
_V2_CONTEXT = {"system": Role.SYSTEM, "synthetic": Role.USER}


class OpenCodeState(Struct, array_like=True):
    """The state describes the message whose parts are being read."""

    at: int | None = None
    role: str | None = None
    is_summary: bool = False
    has_prompt: bool = False
    has_compaction: bool = False


class OpenCodeAdapter(Adapter):
    State = OpenCodeState
    state: OpenCodeState

    def read(self, record: Record) -> None:
        table = record["table"]
        if table == "session":
            self._read_session(record)
        elif table == "part":
            self._read_part(record["data"], "data/")
        else:
            self._read_message(record, as_dict(record["data"]), is_v2=table == "session_message")

    def kind_of(self, record: Record) -> str:
        return str(record.get("table"))

    def read_note(self, name: str, record: Record) -> str | None:
        self.out.facts.client_version = text_or_none(record.get("version"), 40)
        return text_or_none(record.get("title"))

    def _read_session(self, session: Record) -> None:
        out, facts = self.out, self.out.facts
        out.at = facts.born_at = recorded_time(session["time_created"])
        facts.cwd = text_or_none(session["directory"])
        facts.parent = text_or_none(session["parent_id"] or session["fork_session_id"])
        if session["parent_id"]:
            facts.scope = out.scope = Scope.SUBAGENT

    def _identify(self, *parts: Any) -> None:
        """Set the identity by which copies of the next event are known.

        A fork's copies have new ids, and nothing names their source. They keep their times and their content.
        """
        out, at = self.out, self.state.at
        # Sub-agents are no forks, and several may get one task in the same millisecond.
        owner = self.native_id if at is None or out.scope == Scope.SUBAGENT else ""
        out.identity = short_hash(f"{owner} {at} {crc32(str(parts).encode())}")

    def _read_message(self, row: Record, message: Record, *, is_v2: bool) -> None:
        out, state = self.out, self.state
        out.at = state.at = recorded_time(follow(message, "time/created") or row.get("time_created"))
        state.role = text_or_none(row.get("type") if is_v2 else message.get("role"), 40)
        state.is_summary = message.get("summary") is True or state.role == "compaction"
        state.has_prompt = state.has_compaction = False
        if state.role not in _ROLES:
            out.unknown(f"message/{state.role}", message)
        if is_v2:
            self._read_v2_content(message)
        if state.role != "user":
            self._read_response(message, is_v2=is_v2)

    def _read_v2_content(self, message: Record) -> None:
        role = self.state.role
        for n, item in dicts(message.get("content")):
            self._read_part(item, f"data/content/{n}/")
        self.out.at = self.state.at
        if role == "user":
            self._read_text("data/text", injected=False)
        elif role == "compaction":
            self._read_text("data/summary", injected=False)
        elif role in _V2_CONTEXT:
            self._identify(role, message.get("text"))
            self.out.context(_V2_CONTEXT[role], "data/text")

    def _read_response(self, message: Record, *, is_v2: bool) -> None:
        out, tokens = self.out, as_dict(message.get("tokens"))
        out.facts.cwd = out.facts.cwd or text_or_none(follow(message, "path/cwd"))
        out.facts.model = text_or_none(message.get("modelID") or follow(message, "model/id"), 200) or out.facts.model
        # A response that failed, was cancelled or still runs has zeros.
        if any((usage := _usage(tokens, output_has_reasoning=not is_v2))[:4]):
            self._identify("usage", *usage)
            served_by = message.get("providerID") or follow(message, "model/providerID")
            out.usage(None, out.facts.model, usage._replace(billing=billing_terms(hosting=hosting(served_by))))
        if error := message.get("error"):
            self._identify("error")
            out.context(Role.SYSTEM, "data/error/message" if is_v2 else "data/error/data/message")
            if follow(error, "name") == "MessageAbortedError" and (turn := out.state.turn) and turn.terminal is None:
                out.end_turn(Lifecycle.ABORTED)

    def _read_part(self, part: Record, base: str) -> None:
        out, kind = self.out, part.get("type")
        out.at = recorded_time(follow(part, "time/start")) or self.state.at
        if kind == "text":
            self._read_text(f"{base}text", injected=bool(part.get("synthetic") or part.get("ignored")))
        elif kind == "tool":
            self._read_tool(part, as_dict(part.get("state")), f"{base}state/")
        elif kind in ("reasoning", "subtask"):
            key, role = ("text", Role.ANALYSIS) if kind == "reasoning" else ("prompt", Role.USER)
            self._identify(kind, part.get(key))
            out.context(role, base + key)
        elif kind == "file" and self.state.role == "user" and not self.state.has_prompt:
            self._identify(kind)
            out.prompt(IMAGE_PROMPT)
            self.state.has_prompt = True
        elif kind not in _PARTS_WITHOUT_TEXT:
            out.unknown(f"part/{kind}", part)

    def _read_text(self, path: str, *, injected: bool) -> None:
        out, state, text = self.out, self.state, follow(self.out.record, path)
        if type(text) is not str or not text.strip():
            return
        self._identify(state.role, text[:1000])
        if injected:
            out.context(Role.USER if state.role == "user" else Role.SYSTEM, path)
        elif state.role == "user":
            state.has_prompt |= record_prompt(out, path, continues=state.has_prompt)
        elif not state.is_summary:
            out.answer(path)
        elif state.has_compaction:
            out.context(Role.SYSTEM, path)
        else:
            out.compaction(path)
            state.has_compaction = True

    def _read_tool(self, part: Record, run: Record, base: str) -> None:
        """Record a call and its result, which one part holds together."""
        out, call_id = self.out, part.get("callID") or part.get("id") or f"at {self.out.lane.position}"
        started, ended = recorded_time(follow(run, "time/start")), recorded_time(follow(run, "time/end"))
        out.at = started or out.at
        self._identify("call", call_id)
        call = out.calls.invoke(call_id, part.get("tool") or part.get("name"), f"{base}input")
        if run.get("status") not in ("completed", "error"):
            return
        detail = as_dict(run.get("metadata") or run.get("structured"))
        if run["status"] == "error":
            path = "error/message" if type(run.get("error")) is dict else "error"
            aborted = detail.get("interrupted") is True or _NOT_RUN_TO_END.match(str(follow(run, path)))
            state, exit_code = State.CANCELLED if aborted else State.FAILED, None
        else:
            path = "output" if "output" in run else "content/*/text"
            # A command that was stopped has null for its exit code.
            exit_code = detail.get("exit") if call.command is not None else None
            stopped = call.command is not None and detail.get("exit", 0) is None
            # `invalid` stands in for a call to an unknown tool, or with bad arguments.
            failed = exit_code or call.tool == "invalid"
            state = State.CANCELLED if stopped else State.FAILED if failed else State.COMPLETED
        out.at = ended or out.at
        self._identify("result", call_id)
        completeness = Completeness.TRUNCATED if detail.get("outputPath") else Completeness.FULL
        out.calls.result(call_id, base + path, state, exit_code, started and ended and ended - started, completeness)
        if state == State.CANCELLED and (feedback := _FEEDBACK.match(said := str(follow(run, path)))):
            self._identify("feedback", call_id)
            out.prompt(text_between(base + path, feedback.end(), len(said)))


def _usage(tokens: Record, *, output_has_reasoning: bool) -> Usage:
    """Return a response's usage.

    Whether `output` includes reasoning depends on the release. `total` tells, where there is one.
    """
    paths = ("input", "cache/read", "cache/write", "output", "reasoning", "total")
    given, cached, written, output, reasoning, total = [count_or_none(follow(tokens, path)) for path in paths]
    rest = (total or 0) - (given or 0) - (cached or 0) - (written or 0)
    if output is not None and total and rest >= output:
        output = rest
    elif output is not None and reasoning and (reasoning > output or not output_has_reasoning):
        output += reasoning
    return Usage(given, cached, written, output, reasoning, total)


ADAPTER = OpenCodeAdapter
