"""This module reads Gemini CLI's list of changes.

A message is written again as it grows, and each line adds what is new in it.
"""

from typing import Any
from zlib import crc32

from msgspec import Struct

from ....engine.store.content import flatten, follow, literal
from ....engine.store.keys import short_hash
from ....schemas.facts import Form, Role, Scope, State
from ....schemas.times import recorded_time
from ...recording.recorder import Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts
from ..injected import record_prompt
from ..parts import Texts, function_responses, has_media, joined, response_text, shell_ending, texts_of
from ..tools import images_among

_INJECTED = ("<session_context>", "<hook_context>", "<loaded_context>", "System: ")
_KNOWN_MESSAGES = ("user", "gemini", "info", "warning", "error")
_STATES = {"success": State.COMPLETED, "error": State.FAILED, "cancelled": State.CANCELLED}
# In `seen`, for a message that is no new activity. Any other message has its first position there.
_COPY = -1


class GeminiState(Struct, array_like=True):
    is_document: bool = False
    # After a compaction's summary, the messages that it keeps are written again under new ids.
    in_copies: bool = False
    has_main_log: bool = False
    # An archive of release 1.0 may hold a sub-agent's chat as a further log of its parent.
    in_subagent_log: bool = False


class GeminiAdapter(Adapter):
    State = GeminiState
    state: GeminiState

    def begin_log(self, name: str) -> None:
        out, folders = self.out, name.split("/")[:-1]
        out.facts.cwd, self.state.in_copies = out.attached_text("folder") or out.facts.cwd, False
        self.state.in_subagent_log = False
        if folders:
            out.facts.parent, out.facts.scope = folders[-1], Scope.SUBAGENT

    def read(self, record: Record) -> None:
        if self.state.in_subagent_log:
            self.out.scope = Scope.SUBAGENT
        if "$set" in record:
            self._read_header(record["$set"], "$set/")
        elif "$patch" in record:
            self.state.in_copies &= "removeIds" not in record["$patch"]
        elif "$rewindTo" in record:
            if (position := self.out.seen.get(_key(record["$rewindTo"]))) not in (None, _COPY):
                self.out.undo_from(position)
        elif "type" in record:
            self._read_message(record, "")
        elif "sessionId" in record:
            self.state.is_document = "messages" in record
            self._read_header(record, "")
        else:
            self.out.unknown(next(iter(record), "record"), record)

    def _read_header(self, header: Record, base: str) -> None:
        out, facts = self.out, self.out.facts
        out.at = recorded_time(header.get("startTime"))
        facts.born_at = facts.born_at or out.at
        facts.cwd = facts.cwd or text_or_none(follow(header, "directories/0"))
        if header.get("kind") != "subagent":
            self.state.has_main_log |= "sessionId" in header and facts.scope == Scope.MAIN
        elif self.state.has_main_log:
            self.state.in_subagent_log, out.scope = True, Scope.SUBAGENT
        else:
            facts.scope = out.scope = Scope.SUBAGENT
            if (named := text_or_none(header.get("sessionId"))) != self.native_id:
                facts.parent = facts.parent or named
        if out.scope == Scope.MAIN:
            facts.title = text_or_none(header.get("summary")) or facts.title
        for n, message in dicts(header.get("messages")):
            self._read_message(message, f"{base}messages/{n}/")
        if "messages" in header or "sessionId" in header:
            self.state.in_copies = False

    def _read_message(self, message: Record, base: str) -> None:
        out, state, kind = self.out, self.state, message.get("type")
        out.at = recorded_time(message.get("timestamp"))
        key = _key(message.get("id") or f"#{out.lane.position}")
        state.in_copies &= not message.get("tokens")
        if (first := out.seen.get(key)) is None:
            out.seen.put(key, _COPY if state.in_copies else out.lane.position)
        if first == _COPY or (first is None and state.in_copies):
            return
        if kind == "user":
            self._read_user_message(message, base, key, is_new=first is None)
        elif kind == "gemini" and (message.get("model") or message.get("tokens") or message.get("toolCalls")):
            self._read_response(message, base, key)
        elif self._is_new(key, "text", texts := texts_of(message.get("content"), f"{base}content")):
            out.context(Role.SYSTEM, joined(texts), form=Form.API_ERROR if kind == "error" else None)
        if kind not in _KNOWN_MESSAGES or not (message.keys() & {"content", "toolCalls", "thoughts"}):
            out.unknown(f"{kind} in a new shape" if kind in _KNOWN_MESSAGES else str(kind), message)

    def _is_new(self, message: int, part: str, texts: Texts | None = None) -> bool:
        """Return whether no earlier line had this part of the message, with these texts."""
        key = _key(f"{message} {part} {texts and crc32(''.join(texts.values()).encode())}")
        if texts == {} or self.out.seen.get(key) is not None:
            return False
        self.out.seen.put(key, 0)
        return True

    def _read_user_message(self, message: Record, base: str, key: int, *, is_new: bool) -> None:
        out, results = self.out, function_responses(message.get("content"))
        for n, result in results:
            if out.calls.waiting(follow(result, "id")):
                self._end_call(result["id"], f"{base}content/{n}/functionResponse/response", None)
        texts = texts_of(message.get("content"), f"{base}content")
        out.images = 0 if results else images_among(message.get("content"))
        if not self._is_new(key, "text", texts):
            if is_new and not results and has_media(message.get("content")):
                out.prompt(IMAGE_PROMPT)
        elif results or not is_new:
            out.context(Role.USER, joined(texts))
        elif next(iter(texts.values())).lstrip().startswith("<state_snapshot>"):
            out.compaction(joined(texts))
            self.state.in_copies = not self.state.is_document
        else:
            self._read_prompt(texts, texts_of(message.get("displayContent"), f"{base}displayContent"))

    def _read_prompt(self, sent: Texts, displayed: Texts) -> None:
        typed = displayed or {path: text for path, text in sent.items() if not text.lstrip().startswith(_INJECTED)}
        if typed and self.state.in_subagent_log:
            self.out.aside(joined(typed))
        elif typed:
            record_prompt(self.out, joined(typed))
        if added := {path: text for path, text in sent.items() if text not in typed.values()}:
            self.out.context(Role.USER, joined(added))

    def _read_response(self, message: Record, base: str, key: int) -> None:
        out, content = self.out, message.get("content")
        for n, thought in dicts(message.get("thoughts")):
            text = ": ".join(flatten(thought[field]) for field in ("subject", "description") if thought.get(field))
            if self._is_new(key, f"thought {n}"):
                out.context(Role.ANALYSIS, literal(text))
        thoughts = {} if message.get("thoughts") else texts_of(content, f"{base}content", thoughts=True)
        if self._is_new(key, "thoughts", thoughts):
            out.context(Role.ANALYSIS, joined(thoughts))
        if self._is_new(key, "text", texts := texts_of(content, f"{base}content")):
            out.answer(joined(texts))
        out.facts.model = text_or_none(message.get("model"), 200) or out.facts.model
        if type(tokens := message.get("tokens")) is dict:
            out.usage(key, out.facts.model, _usage(tokens), unique=False)
        sent_at = out.at
        for n, call in dicts(message.get("toolCalls")):
            out.at = sent_at
            self._read_call(call, f"{base}toolCalls/{n}/", key, str(call.get("id") or f"{key}.{n}"))

    def _read_call(self, call: Record, base: str, message: int, call_id: str) -> None:
        out = self.out
        if self._is_new(message, f"call {call_id}"):
            out.calls.invoke(call_id, call.get("name"), f"{base}args")
        if (state := _STATES.get(str(call.get("status")))) is None or not out.calls.waiting(call_id):
            return
        out.at = recorded_time(call.get("timestamp")) or out.at
        # The results of parallel calls may all lie under each of them.
        results = function_responses(call.get("result"))
        own = [n for n, result in results if follow(result, "id") == call_id] or [n for n, _ in results]
        path = f"result/{own[0]}/functionResponse/response" if own else "resultDisplay"
        self._end_call(call_id, base + path, state)

    def _end_call(self, call_id: str, path: str, state: int | None) -> None:
        out, exit_code = self.out, None
        response, call = as_dict(follow(out.record, path)), out.calls.waiting(call_id)
        path = response_text(response, path)
        if state is None:
            state = State.FAILED if response.get("error") else State.COMPLETED
        is_command = call and call.command is not None and state != State.CANCELLED
        if is_command and (ending := shell_ending(str(follow(out.record, path)))):
            exit_code = ending.exit_code
            state = State.FAILED if exit_code else State.CANCELLED if ending.signal else state
        out.calls.result(call_id, path, state, exit_code)
        out.calls.skill_of(call, state)


def _key(name: Any) -> int:
    return short_hash(f"message {name}")


def _usage(tokens: Record) -> Usage:
    output, thoughts = count_or_none(tokens.get("output")), count_or_none(tokens.get("thoughts"))
    output = output if thoughts is None else (output or 0) + thoughts
    given, for_tools = count_or_none(tokens.get("input")), count_or_none(tokens.get("tool"))
    given = (given or 0) + for_tools if for_tools else given
    return Usage(given, tokens.get("cached"), None, output, thoughts, tokens.get("total"), True)


ADAPTER = GeminiAdapter
