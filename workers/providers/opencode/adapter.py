"""This module reads OpenCode's messages and their parts."""

import re
from typing import Any
from zlib import crc32

from msgspec import Struct

from ....engine.store.content import follow, text_between
from ....engine.store.keys import short_hash
from ....schemas.facts import Completeness, Form, Lifecycle, Role, Scope, State, Strength, billing_terms
from ....schemas.times import recorded_time
from ...recording.recorder import Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts, hosting
from ..injected import record_prompt
from ..tools import images_among

_NOT_RUN_TO_END = re.compile(
    r"Tool execution (?:aborted|interrupted)\Z|(?:Error: )?The user (?:rejected permission|dismissed this question)"
)
_FEEDBACK = re.compile(r"(?:Error: )?The user rejected permission [^\n]{0,100}? the following feedback:\s*(?=\S)")
_RESPONSES = ("assistant", "compaction")
_SUBAGENT_NOTICE = "You are a subagent spawned by another session.\n"
_PARTS_WITHOUT_TEXT = ("file", "step-start", "step-finish", "patch", "snapshot", "agent", "retry", "compaction")
_V2_CONTEXT = {"system": Role.SYSTEM, "synthetic": Role.USER, "skill": Role.USER}
_V2_SETTINGS = ("agent-switched", "model-switched", "location-switched")
_V2_OUTCOMES = {"succeeded": Lifecycle.COMPLETED, "failed": Lifecycle.ABORTED, "interrupted": Lifecycle.ABORTED}


class OpenCodeState(Struct, array_like=True):
    """The state describes the message whose parts are being read."""

    at: int | None = None
    role: str | None = None
    is_summary: bool = False
    has_prompt: bool = False
    has_compaction: bool = False
    # A checksum of the latest response's error, which the row that ends the turn repeats.
    error: int | None = None


class OpenCodeAdapter(Adapter):
    State = OpenCodeState
    state: OpenCodeState

    def read(self, record: Record) -> None:
        table = record["table"]
        if table == "session":
            self._read_session(record)
        elif table == "part":
            self._read_part(record["data"], "data/")
        elif table == "session_part":
            self._read_part({"type": record.get("type"), "id": record.get("call_id")} | record["data"], "data/")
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
        if is_v2:
            self._read_v2_message(message, has_parts="has_parts" in row)
        elif state.role != "user":
            if state.role not in _RESPONSES:
                out.unknown(f"message/{state.role}", message)
            self._read_response(message, is_v2=False)

    def _read_v2_message(self, message: Record, *, has_parts: bool) -> None:
        out, role = self.out, self.state.role
        for n, item in () if has_parts else dicts(message.get("content")):
            self._read_part(item, f"data/content/{n}/")
        out.at = self.state.at
        if role == "user":
            self._read_v2_prompt(message)
        elif role in _RESPONSES:
            if role == "compaction" and message.get("status") not in ("running", "failed"):
                self._read_text("data/summary", injected=False)
            self._read_response(message, is_v2=True)
        elif role in _V2_CONTEXT:
            self._identify(role, message.get("text"))
            out.context(_V2_CONTEXT[role], "data/text")
            if role == "skill" and (name := message.get("name") or message.get("skill")):
                out.calls.skill(name, Strength.CONFIRMED, "structured-skill-injection")
        elif role == "shell":
            self._identify(role, message.get("command"))
            out.shell("data/command")
            out.shell_output("data/output/output" if follow(message, "output/output") else "data/output")
        elif role == "idle":
            self._read_idle(message)
        elif role in _V2_SETTINGS:
            out.facts.model = text_or_none(follow(message, "model/id"), 200) or out.facts.model
        else:
            out.unknown(f"message/{role}", message)

    def _read_v2_prompt(self, message: Record) -> None:
        out, text = self.out, message.get("text")
        out.images = images_among(message.get("files"))
        if out.scope == Scope.SUBAGENT and type(text) is str and text.startswith(_SUBAGENT_NOTICE):
            self._read_text(text_between("data/text", len(_SUBAGENT_NOTICE), len(text)), injected=False)
            out.context(Role.USER, text_between("data/text", 0, len(_SUBAGENT_NOTICE) - 1))
        else:
            self._read_text("data/text", injected=False)
        if message.get("files"):
            self._read_part({"type": "file"}, "data/files/0/")

    def _read_idle(self, message: Record) -> None:
        self._identify("idle")
        if message.get("error") and _error_checksum(message) != self.state.error:
            self.out.api_error("data/error/message")
        self.state.error = None
        if (terminal := _V2_OUTCOMES.get(str(message.get("outcome")))) is not None:
            self.out.end_open_turn(terminal)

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
            is_aborted = follow(error, "name") == "MessageAbortedError" or follow(error, "type") == "aborted"
            path = "data/error/message" if is_v2 else "data/error/data/message"
            out.context(Role.SYSTEM, path, form=None if is_aborted else Form.API_ERROR)
            self.state.error = _error_checksum(message)
            if is_aborted:
                self.out.end_open_turn(Lifecycle.ABORTED)

    def _read_part(self, part: Record, base: str) -> None:
        out, kind = self.out, part.get("type")
        out.at = recorded_time(follow(part, "time/start") or follow(part, "time/created")) or self.state.at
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
        elif kind == "file" and self.state.role == "user" and images_among([part]):
            self._identify(kind, part.get("filename"))
            out.context(Role.USER, IMAGE_PROMPT, form=Form.IMAGE)
        elif kind not in _PARTS_WITHOUT_TEXT:
            out.unknown(f"part/{kind}", part)

    def _read_text(self, path: str, *, injected: bool) -> None:
        out, state, text = self.out, self.state, follow(self.out.record, path.partition("#")[0])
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
        started = recorded_time(follow(run, "time/start") or follow(part, "time/ran"))
        ended = recorded_time(follow(run, "time/end") or follow(part, "time/completed"))
        out.at = started or out.at
        self._identify("call", call_id)
        call = out.calls.invoke(call_id, part.get("tool") or part.get("name"), f"{base}input")
        if run.get("status") not in ("completed", "error"):
            return
        detail = as_dict(run.get("metadata") or run.get("structured"))
        if run["status"] == "error":
            path = "error/message" if type(run.get("error")) is dict else "error"
            aborted = detail.get("interrupted") is True or follow(run, "error/type") == "aborted"
            aborted = aborted or _NOT_RUN_TO_END.match(str(follow(run, path)))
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
        out.calls.skill_of(call, state)
        if state == State.CANCELLED and (feedback := _FEEDBACK.match(said := str(follow(run, path)))):
            self._identify("feedback", call_id)
            out.prompt(text_between(base + path, feedback.end(), len(said)))


def _error_checksum(message: Record) -> int:
    return crc32(str(follow(message, "error/message")).encode())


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
