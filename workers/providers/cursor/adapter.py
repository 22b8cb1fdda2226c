"""This module reads a chat of Cursor, from the log that its rows became or else from its transcript."""

import re
from typing import Any
from zlib import crc32

from msgspec import Struct

from ....engine.store.content import follow, literal
from ....engine.store.keys import short_hash
from ....schemas.facts import Form, Lifecycle, Role, Scope
from ....schemas.times import recorded_time
from ...recording.recorder import UNIQUE_ID_LENGTH, Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, parsed_dict
from ..injected import record_prompt
from . import calls, transcripts

_USER, _ASSISTANT, _COMPACTION = 1, 2, 22
_ATTACHED = ("context/selections/*/text", "context/terminalSelections/*/text")
_EFFORT = re.compile(r"(?:-(?:thinking|minimal|low|medium|high|xhigh))+$")
_VERSION_FIRST = re.compile(r"^claude-([4-9](?:\.\d)?)-(opus|sonnet|haiku)$")


class CursorState(Struct, array_like=True):
    # The latest time that the log has told.
    at: int | None = None
    # The one that is chosen for the chat, which stands in where a prompt names none.
    chat_model: str | None = None
    model: str | None = None


class CursorAdapter(Adapter):
    State = CursorState
    state: CursorState

    def begin_log(self, name: str) -> None:
        out = self.out
        trusted = parsed_dict((out.attached_text("trusted") or "").encode())
        stated = out.attached_text("folder") or text_or_none(trusted.get("workspacePath"))
        out.facts.cwd = stated or out.attached_text("likely folder")
        self._link(out.attached_text("parent"))

    def read(self, record: Record) -> None:
        if "bubble" in record:
            self._read_bubble(record["bubble"])
        elif "chat" in record:
            self._read_chat(record["chat"])
        elif "ending" in record:
            self.out.at = recorded_time(record["ending"].get("lastUpdatedAt"))
            if record["ending"].get("status") == "aborted":
                self.out.end_open_turn(Lifecycle.ABORTED)
        else:
            self._read_line(record)

    def kind_of(self, record: Record) -> str:
        return "bubble" if "bubble" in record else str(record.get("role") or record.get("type", "record"))

    def read_note(self, name: str, record: Record) -> str | None:
        return text_or_none(record.get("name"))

    def _link(self, parent: str | None) -> None:
        if parent:
            self.out.facts.parent = parent
            self.out.facts.scope = self.out.scope = Scope.SUBAGENT

    def _read_line(self, line: Record) -> None:
        out, role = self.out, line.get("role")
        self.state.at = (role == "user" and transcripts.time_of(line)) or self.state.at
        out.at = self.state.at or out.file_time()
        if role == "user":
            transcripts.record_user_message(out, line)
        elif role == "assistant":
            transcripts.record_response(out, line)
        elif line.get("type") == "turn_ended":
            out.context(Role.SYSTEM, "error", form=Form.API_ERROR if line.get("status") == "error" else None)
            self.out.end_open_turn(Lifecycle.COMPLETED if line.get("status") == "success" else Lifecycle.ABORTED)
        else:
            out.unknown(self.kind_of(line), line)

    def _read_chat(self, chat: Record) -> None:
        out, state = self.out, self.state
        state.at = out.facts.born_at = recorded_time(chat["createdAt"])
        out.facts.model = state.model = state.chat_model = _model(chat["model"])
        self._link(chat["parent"])

    def _read_bubble(self, bubble: Record) -> None:
        out, state, kind = self.out, self.state, bubble.get("type")
        sent_at = recorded_time(bubble.get("createdAt") or follow(bubble, "timingInfo/clientRpcSendTime"))
        state.at = sent_at or state.at
        out.at = state.at or out.file_time()
        if named := follow(bubble, "modelInfo/modelName"):
            state.model = _model(named)
        elif kind == _USER:
            state.model = state.chat_model
        out.facts.model = state.model or out.facts.model
        if kind == _USER:
            self._read_prompt(bubble)
        elif kind == _ASSISTANT:
            self._read_response(bubble)
        else:
            out.unknown(f"bubble/{kind}", bubble)
        given, output = (follow(bubble, f"tokenCount/{name}Tokens") for name in ("input", "output"))
        # Zeros mean that the tokens were not counted.
        if given or output:
            self._identify(bubble, "usage")
            out.usage(None, state.model, Usage(given, output=output))

    def _identify(self, bubble: Record, part: str) -> None:
        """Set the identity by which a duplicated chat's copy of the next event is known. It keeps time and content."""
        out, id_ = self.out, str(bubble.get("bubbleId"))
        mark = bubble.get("createdAt") or (id_ if len(id_) >= UNIQUE_ID_LENGTH else None)
        # Sub-agents are no copies, and several may get one task in the same millisecond.
        owner = f"{self.native_id} {out.offset}" if not mark or out.scope == Scope.SUBAGENT else ""
        content = [bubble.get("text"), bubble.get("thinking"), follow(bubble, "toolFormerData/toolCallId")]
        out.identity = short_hash(f"{owner} {mark} {part} {crc32(str(content).encode())}")

    def _read_prompt(self, bubble: Record) -> None:
        out, text = self.out, bubble.get("text")
        self._identify(bubble, "prompt")
        images = bubble.get("images") or follow(bubble, "context/selectedImages")
        out.images = len(images) if type(images) is list else 0
        if bubble.get("isSimulatedMsg"):
            out.context(Role.USER, "bubble/text")
        elif type(text) is str and text.strip():
            record_prompt(out, "bubble/text")
        elif images:
            out.prompt(IMAGE_PROMPT)
        for path in _ATTACHED:
            self._identify(bubble, path)
            out.context(Role.USER, f"bubble/{path}")

    def _read_response(self, bubble: Record) -> None:
        out = self.out
        self._identify(bubble, "thinking")
        out.context(Role.ANALYSIS, "bubble/thinking/!/text" if follow(bubble, "thinking/!") else "bubble/thinking")
        self._identify(bubble, "text")
        if bubble.get("capabilityType") == _COMPACTION:
            out.compaction("bubble/text" if bubble.get("text") else literal(""))
        elif str(bubble.get("text")).strip():
            out.answer("bubble/text")
        # A bubble that is no call may hold an empty stub of one.
        if (call := as_dict(bubble.get("toolFormerData"))).get("name"):
            self._identify(bubble, "call")
            calls.record_bubble_call(out)
            self._identify(bubble, "result")
            calls.record_bubble_result(out, call)
        if follow(bubble, "errorDetails/message"):
            self._identify(bubble, "error")
            out.api_error("bubble/errorDetails/message")


def _model(name: Any) -> str | None:
    """Return a model's name as its maker spells it: claude-4.5-sonnet-thinking is claude-sonnet-4.5."""
    if not (name := text_or_none(name, 200)) or name in ("default", "auto"):
        return None
    return _VERSION_FIRST.sub(r"claude-\2-\1", _EFFORT.sub("", name))


ADAPTER = CursorAdapter
