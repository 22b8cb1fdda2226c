"""This module reads Cline's messages. The session's folder, its origin and its compaction lie in files beside them."""

import re
from typing import Any

from msgspec import Struct

from ....engine.store.content import follow, literal, text_between
from ....engine.store.keys import short_hash
from ....schemas.facts import Form, Lifecycle, Role, Scope, billing_terms
from ....schemas.times import recorded_time
from ...recording.recorder import Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts, hosting
from ..injected import record_prompt
from ..parts import Texts, joined, texts_of
from ..tools import images_among
from .calls import record_call, record_result

_MODE_NOTICE = r"(?:\s*<mode_notice>[^<]*</mode_notice>\s*)?"
_USER_INPUT = re.compile(rf"{_MODE_NOTICE}\s*<user_input\b[^<>]*>{_MODE_NOTICE}")
_USER_COMMAND = re.compile(rf'{_MODE_NOTICE}\s*<user_command slash="([^"]*)"[^<>]*>(.*)</user_command>\s*', re.DOTALL)
# The client sends these as if a person had typed them.
_MADE_UP = ("[TASK RESUMPTION]", "The user approved switching to act mode. Continue with the approved plan now.")
_MEDIA = ("image", "media")
_TOKENS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
_OPENING_CHARACTERS = 400


class ClineState(Struct, array_like=True):
    messages: int = 0
    # The number of messages after which the compaction stands.
    compacted_messages: int = 0
    has_compaction: bool = False
    # The start of the first prompt, which is the title until someone gives another.
    opening: str = ""


class ClineAdapter(Adapter):
    State = ClineState
    state: ClineState

    @classmethod
    def record_name(cls, record: Record) -> str | None:
        return f"{record.get('id')} {record.get('ts')}" if record.get("id") or record.get("ts") else None

    @classmethod
    def record_time(cls, record: Record) -> int | None:
        return recorded_time(record.get("ts"))

    @classmethod
    def premises_in(cls, name: str, note: Record) -> Record:
        if name == "manifest":
            return {"cwd": text_or_none(note.get("cwd") or note.get("workspace_root"))}
        if not note:
            return {}
        marks = (as_dict(message.get("metadata")) for _, message in dicts(note.get("messages")))
        # A compaction that only drops messages has no summary.
        mark = next((mark for mark in marks if mark.get("kind") == "compaction_summary"), {})
        return {
            "summary": text_or_none(mark.get("summary"), 1 << 20) or "",
            "compacted_at": recorded_time(mark.get("generatedAt") or note.get("updated_at")),
            "compacted_messages": count_or_none(note.get("source_message_count")) or 1,
        }

    def read_note(self, name: str, record: Record) -> str | None:
        if name != "manifest":
            return None
        facts, about = self.out.facts, as_dict(record.get("metadata"))
        facts.branch, facts.repository = (text_or_none(follow(about, f"git/{key}")) for key in ("branch", "url"))
        facts.parent = facts.parent or text_or_none(follow(about, "fork/forkedFromSessionId"))
        # Resuming a session may renew `started_at`, so only a fork's time is taken from here.
        facts.born_at = recorded_time(follow(about, "fork/forkedAt")) or facts.born_at
        facts.model = facts.model or text_or_none(record.get("model"), 200)
        title = text_or_none(about.get("title"))
        return None if not title or self.state.opening.startswith(_opening(title).rstrip(".…")) else title

    def begin_log(self, name: str) -> None:
        facts = self.out.facts
        facts.cwd = self.premises.get("cwd")
        if parent := name.rpartition("/")[0]:
            facts.scope, facts.parent = Scope.SUBAGENT, parent

    def kind_of(self, record: Record) -> str:
        return str(record.get("role", "document"))

    def read(self, record: Record) -> None:
        out, role = self.out, record.get("role")
        if role is None and "messages" in record:
            out.facts.client_version = text_or_none(follow(record, "origin/version"), 40)
            out.facts.originator = text_or_none(follow(record, "origin/source"), 40)
            # The compaction's file may be ahead of this one.
            total = len(record["messages"])
            self.state.compacted_messages = min(self.premises.get("compacted_messages", 0), total)
            return
        out.at = recorded_time(record.get("ts"))
        out.facts.born_at = out.facts.born_at or out.at
        self._read_compaction(is_due=bool(out.at and out.at > (self.premises.get("compacted_at") or out.at)))
        # A fork's copies keep their ids and times.
        out.identity = short_hash(self.record_name(record) or f"{out.state.context} {out.crc}")
        self.state.messages += 1
        if role in ("user", "assistant") and type(record.get("content")) in (str, list):
            (self._read_user if role == "user" else self._read_assistant)(record, as_dict(record.get("metadata")))
        else:
            out.unknown(f"{role} in a new shape" if role in ("user", "assistant") else self.kind_of(record), record)
        self._read_compaction(is_due=self.state.messages == self.state.compacted_messages)

    def _read_compaction(self, *, is_due: bool) -> None:
        """Record the compaction once: after the messages that it covers, or else before the first later one."""
        out, premises = self.out, self.premises
        if is_due and not self.state.has_compaction:
            at, self.state.has_compaction = out.at, True
            out.at = premises["compacted_at"] or at
            out.identity = short_hash(f"compaction {premises['compacted_at']} {premises['summary']}")
            out.compaction(literal(premises["summary"]))
            out.at = at

    def _read_user(self, message: Record, about: Record) -> None:
        out, content = self.out, message["content"]
        texts = texts_of(content, "content")
        for n, block in dicts(content):
            if block.get("type") == "tool_result":
                record_result(out, block, f"content/{n}")
            elif "text" not in block and block.get("type") not in ("file", *_MEDIA):
                out.unknown(f"user/{block.get('type')}", block)
        if about.get("kind") == "compaction_summary":
            out.compaction("metadata/summary" if about.get("summary") else joined(texts))
            return
        if about.get("displayRole") not in ("system", "status", "error") and about.get("userRunSpan") != 0:
            texts = self._read_prompt(texts, content)
        for path in (*texts, *(f"content/{n}/content" for n, block in dicts(content) if block.get("type") == "file")):
            out.context(Role.USER, path)

    def _read_prompt(self, texts: Texts, content: Any) -> Texts:
        """Record what a person typed, or a sub-agent's task, and return the other texts."""
        out, others, has_prompt = self.out, {}, False
        out.images = images_among(content)
        for path, text in texts.items():
            is_task = out.scope == Scope.SUBAGENT and not out.state.prompts and not text.startswith("[SYSTEM]")
            if not (typed := _typed(path, text) or (is_task and path)):
                others[path] = text
            elif words := out.load(typed).head(_OPENING_CHARACTERS)[0].strip():
                has_prompt |= record_prompt(out, typed, continues=has_prompt)
                self.state.opening = self.state.opening or _opening(words)
        kinds = [block.get("type") for _, block in dicts(content)]
        if not (has_prompt or others or "tool_result" in kinds) and any(kind in _MEDIA for kind in kinds):
            out.prompt(IMAGE_PROMPT)
        return others

    def _read_assistant(self, message: Record, about: Record) -> None:
        out, content = self.out, message["content"]
        if about.get("displayRole") in ("system", "status", "error"):
            form = Form.API_ERROR if about["displayRole"] == "error" else None
            out.context(Role.SYSTEM, joined(texts_of(content, "content")), form=form)
            if about["displayRole"] == "error":
                out.end_open_turn(Lifecycle.ABORTED)
        elif type(content) is str:
            out.answer("content")
        else:
            for n, block in dicts(content):
                self._read_block(block, f"content/{n}")
        out.facts.model = text_or_none(follow(message, "modelInfo/id"), 200) or out.facts.model
        if any(counts := [as_dict(message.get("metrics")).get(key) for key in _TOKENS]):
            billing = billing_terms(hosting=hosting(follow(message, "modelInfo/provider")))
            out.usage(None, out.facts.model, Usage(*counts, input_includes_cache=True, billing=billing))

    def _read_block(self, block: Record, base: str) -> None:
        out, kind = self.out, block.get("type")
        if kind == "text" and "text" in block:
            out.answer(f"{base}/text")
        elif kind == "thinking":
            out.context(Role.ANALYSIS, f"{base}/thinking")
        elif kind == "tool_use":
            record_call(out, block, base)
        elif kind == "tool_result":
            record_result(out, block, base)
        elif kind not in ("redacted_thinking", *_MEDIA):
            out.unknown(f"assistant/{kind}", block)


def _typed(path: str, text: str) -> str | None:
    """Return a locator for what a person typed in a text, or None if the client wrote all of it."""
    start, end = 0, len(text)
    if opened := _USER_INPUT.match(text):
        # The person's words are not escaped, and may hold the closing tag themselves.
        start, end = opened.end(), closed if (closed := text.rfind("</user_input>", opened.end())) >= 0 else end
    if command := _USER_COMMAND.fullmatch(text, start, end):
        return literal(f"/{command[1]} {command[2].strip()}".strip())
    return text_between(path, start, end) if opened and not text.startswith(_MADE_UP, start) else None


def _opening(text: str) -> str:
    return " ".join(text[:_OPENING_CHARACTERS].split())


ADAPTER = ClineAdapter
