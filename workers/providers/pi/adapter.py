"""This module reads Pi's entries. They form a tree, and are read in the order in which they happened."""

import re
from typing import Any

from msgspec import Struct

from ....engine.store.content import follow, literal, text_between
from ....engine.store.keys import short_hash
from ....schemas.facts import Completeness, FileAction, Form, Lifecycle, PathRole, Role, State, Strength, billing_terms
from ....schemas.times import recorded_time
from ...recording.recorder import Usage, text_or_none
from ...recording.state import Call
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts, hosting, text_path
from ..injected import record_prompt
from ..tools import images_among
from . import session_in_name

_SKILL = re.compile(r'<skill name="([^"]+)" location="[^"]+">\n.*?\n</skill>(?:\n\n|\Z)', re.DOTALL)
_FILE_OPENING, _FILE_CLOSING = '<file name="', "</file>\n"
# The client's last line below a command's output.
_EXIT_CODE = re.compile(r"^Command exited with code (-?\d{1,10})\s*\Z", re.MULTILINE)
_NOT_RUN_TO_END = re.compile(
    r"^(?:Command aborted|(?:This o|O)peration (?:was )?aborted|Skipped due to queued user message\.?"
    r"|Tool execution was blocked|Blocked by user)\s*\Z",
    re.MULTILINE,
)
_TOKEN_KINDS = ("input", "cacheRead", "cacheWrite", "output", "reasoning", "totalTokens")
_TERMINALS = {"stop": Lifecycle.COMPLETED, "aborted": Lifecycle.ABORTED}
_BOOKKEEPING = ("thinking_level_change", "context_edit", "custom", "label")
# These parts of the system prompt say the same in every session, or repeat its facts.
_BUILT_IN_SECTIONS = ("tools", "rules", "docs", "model", "cwd")
_NO_TURN = -1


class PiState(Struct, array_like=True):
    # Who serves the current model.
    provider: str | None = None


class PiAdapter(Adapter):
    State = PiState
    state: PiState

    @classmethod
    def record_name(cls, record: Record) -> str | None:
        """Name an entry without its id, since it gains one when the client migrates a log of version 1."""
        if "timestamp" not in record:
            return None
        return f"{record.get('type')} {record['timestamp']} {follow(record, 'message/role')}"

    def read(self, record: Record) -> None:
        out, kind = self.out, record.get("type")
        out.at = recorded_time(record.get("timestamp"))
        if kind == "session":
            return self._read_header(record)
        # A fork's copies keep their ids and their times. An id alone is too short to tell a copy by.
        out.identity = short_hash(f"{record.get('id') or out.crc} {out.at}")
        self._note_return(record)
        if kind == "message":
            self._read_message(record["message"])
        else:
            self._read_entry(kind, record)
        if "id" in record:
            out.seen.put(_key(record["id"]), _NO_TURN if out.turn_position is None else out.turn_position)
        return None

    def _read_header(self, header: Record) -> None:
        out, facts = self.out, self.out.facts
        if facts.lineage:
            return
        facts.cwd, facts.born_at = text_or_none(header.get("cwd")), out.at
        facts.client_version = f"log version {count_or_none(header.get('version')) or 1}"
        facts.parent = session_in_name(text_or_none(header.get("parentSession") or header.get("branchedFrom")) or "")
        facts.lineage = facts.parent or self.native_id
        self._note_model(header.get("provider"), header.get("modelId"))
        if facts.parent:
            out.session_event(Lifecycle.FORKED)

    def _note_return(self, entry: Record) -> None:
        """Mark the turns that were left behind, if an entry goes on from an earlier one."""
        out = self.out
        if "parentId" in entry and out.turn_position is not None:
            continued = _NO_TURN if entry["parentId"] is None else out.seen.get(_key(entry["parentId"]))
            if continued is not None and continued < out.turn_position:
                out.undo_from(continued + 1)

    def _note_model(self, provider: object, model: object) -> None:
        self.state.provider = text_or_none(provider, 200) or self.state.provider
        self.out.facts.model = text_or_none(model, 200) or self.out.facts.model

    def _read_entry(self, kind: Any, entry: Record) -> None:
        out = self.out
        if kind == "model_change":
            self._note_model(entry.get("provider"), entry.get("modelId"))
        elif kind == "session_info":
            out.facts.title = text_or_none(entry.get("name"))
        elif kind == "custom_message":
            out.context(Role.USER, text_path("content", entry["content"]))
        elif kind in ("compaction", "branch_summary", "usage"):
            if kind == "compaction":
                out.compaction("summary")
            else:
                out.context(Role.SYSTEM, "summary")
            model = entry.get("model") or out.facts.model
            self._count(entry.get("usage"), model, entry.get("provider") or self.state.provider)
        elif kind not in _BOOKKEEPING:
            out.unknown(str(kind), entry)

    def _read_message(self, message: Record) -> None:
        out, role, content = self.out, message.get("role"), message.get("content")
        path = text_path("message/content", content)
        if role == "user":
            self._read_prompt(content, path)
        elif role == "assistant":
            self._read_response(message)
        elif role == "toolResult":
            self._read_result(message, path)
        elif role == "system":
            out.context(Role.SYSTEM, path)
            for name in (name for name in as_dict(message.get("sections")) if name not in _BUILT_IN_SECTIONS):
                out.context(Role.SYSTEM, f"message/sections/{name.partition('#')[0]}")
        elif role == "bashExecution":
            out.shell("message/command")
            out.shell_output("message/output")
        elif role in ("custom", "hookMessage"):
            out.context(Role.USER, path)
        elif role in ("branchSummary", "compactionSummary"):
            out.context(Role.SYSTEM, "message/summary")
        else:
            out.unknown(f"message/{role}", message)

    def _read_prompt(self, content: Any, path: str) -> None:
        """Record what was typed, and as context the skill or the files that the client put before it."""
        out, text = self.out, follow(self.out.record, path) or ""
        out.images = images_among(content)
        if skill := _SKILL.match(text):
            out.prompt(literal(f"/skill:{skill[1]} {text[skill.end() :]}".strip()))
            out.calls.skill(skill[1], Strength.CONFIRMED, "structured-skill-injection")
            out.context(Role.USER, text_between(path, 0, skill.end()))
        elif 0 < (start := _files_length(text)) < len(text.rstrip()):
            record_prompt(out, text_between(path, start, len(text)))
            out.context(Role.USER, text_between(path, 0, start))
        elif text.strip():
            record_prompt(out, path)
        elif any(block.get("type") == "image" for _, block in dicts(content)):
            out.prompt(IMAGE_PROMPT)
        for _, block in dicts(content):
            if block.get("type") not in ("text", "image"):
                out.unknown(f"user/{block.get('type')}", block)

    def _read_response(self, message: Record) -> None:
        out, content, ending = self.out, message["content"], str(message.get("stopReason"))
        self._note_model(message.get("provider"), message.get("responseModel") or message.get("model"))
        if type(content) is str:
            out.answer("message/content")
        elif type(content) is not list:
            out.unknown("assistant in a new shape", content)
        for n, block in dicts(content):
            kind, base = block.get("type"), f"message/content/{n}"
            if kind == "text":
                out.answer(f"{base}/text")
            elif kind == "thinking":
                out.context(Role.ANALYSIS, f"{base}/thinking")
            elif kind == "toolCall":
                self._invoke(block, base)
                if ending in ("error", "aborted"):
                    # The client runs no call of a response that broke off.
                    out.calls.result(block.get("id"), literal(""), State.CANCELLED)
            else:
                out.unknown(f"assistant/{kind}", block)
        self._count(message.get("usage"), out.facts.model, self.state.provider)
        out.context(Role.SYSTEM, "message/errorMessage", form=None if ending == "aborted" else Form.API_ERROR)
        if ending in _TERMINALS:
            out.end_open_turn(_TERMINALS[ending])

    def _invoke(self, call: Record, base: str, parent: int | None = None) -> Call:
        name = call.get("name")
        files = [(FileAction.SEARCH, PathRole.TARGET, follow(call, "arguments/path"))] if name == "find" else None
        return self.out.calls.invoke(call.get("id"), name, f"{base}/arguments", parent=parent, files=files)

    def _read_result(self, message: Record, path: str) -> None:
        out, call_id = self.out, message.get("toolCallId", "")
        call, has_failed = out.calls.waiting(call_id), message.get("isError") is True
        self._read_nested_calls(message, call)
        if call and call.files and not has_failed and type(follow(message, "details/patch")) is str:
            out.calls.edit(call, call.files[0][2], diff="message/details/patch")
        is_cut = call and call.command is not None and follow(message, "details/truncation/truncated")
        ending = _ending(call, str(follow(out.record, path)), has_failed=has_failed)
        completeness = Completeness.TRUNCATED if is_cut else Completeness.FULL
        out.calls.result(call_id, path, *ending, message.get("durationMs"), completeness)
        # The log does not say which model a tool asked.
        self._count(message.get("usage"), None, None)

    def _read_nested_calls(self, message: Record, script: Call | None) -> None:
        """Record the calls that a tool made itself. Of their results only errors are logged."""
        for n, nested in dicts(follow(message, "nestedCalls/calls")):
            base, status = f"message/nestedCalls/calls/{n}", nested.get("status")
            call = self._invoke(nested, base, script and script.position)
            ending = _ending(call, str(nested.get("error")), has_failed=status == "error")
            state, exit_code = ending if status in ("ok", "error") else (State.CANCELLED, None)
            self.out.calls.result(nested.get("id"), f"{base}/error", state, exit_code, nested.get("durationMs"))

    def _count(self, usage: Any, model: object, provider: object) -> None:
        """Count a request's tokens. One that failed has zeros."""
        numbers = Usage(*map(as_dict(usage).get, _TOKEN_KINDS))  # pyright: ignore[reportArgumentType]
        if any(numbers[:4]):
            billing = billing_terms(hosting=hosting(provider))
            numbers = numbers._replace(one_hour_write=usage.get("cacheWrite1h"), billing=billing)
            self.out.usage(None, model, numbers, auxiliary=True)


def _key(entry_id: object) -> int:
    return short_hash(f"entry {entry_id}")


def _files_length(text: str) -> int:
    """Return how many characters the files take that `pi @file` puts before a prompt."""
    at = 0
    while text.startswith(_FILE_OPENING, at) and (end := text.find(_FILE_CLOSING, at)) >= 0:
        at = end + len(_FILE_CLOSING)
    return at


def _ending(call: Call | None, text: str, *, has_failed: bool) -> tuple[int, int | None]:
    """Return a call's state and exit code. The flag decides, since a passing command can print the client's words."""
    is_command, tail = call and call.command is not None, max(0, len(text) - 100)
    if not has_failed:
        return State.COMPLETED, 0 if is_command else None
    if _NOT_RUN_TO_END.search(text, tail):
        return State.CANCELLED, None
    code = _EXIT_CODE.search(text, tail) if is_command else None
    return State.FAILED, int(code[1]) if code else None


ADAPTER = PiAdapter
