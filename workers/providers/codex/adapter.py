"""This module reads the headers, messages, turns and tokens of Codex's rollouts. Calls are in calls.py."""

import re
from typing import Any

from ....engine.store.content import follow, literal, text_between
from ....engine.store.records import MARKER_START
from ....schemas.facts import Form, Lifecycle, Role, Scope, billing_terms
from ....schemas.times import recorded_time
from ...recording.recorder import UNDO_DEPTH, Recorder, Usage, text_or_none
from ..base import COPIED_FROM, IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts, hosting
from ..injected import is_injected, record_prompt
from ..tools import images_among
from .calls import CodexCalls
from .skills import CodexSkills
from .state import CodexState

_IMAGE_TAG = re.compile(r"</image>|<image(?: [^>]*)?>")
_ONE_ELEMENT = re.compile(r"\s*<([a-z_ -]+)>.*</\1>\s*", re.DOTALL)
_SKILL = re.compile(r"\s*<skill>\s*<name>(.+?)</name>")
_CWD = re.compile(r"<cwd>(.+?)</cwd>|Current working directory: (.+)")
_HEARTBEAT = re.compile(r"\s*<heartbeat[\s>].*</heartbeat>\s*", re.DOTALL)
# Of a command that passed, the result is only its output.
_USER_SHELL = re.compile(
    r"<user_shell_command>\n<command>\n(?>(?P<command>.*?)\n</command>\n<result>\n)"
    r"(?:Exit code: 0\nDuration: [^\n]*\nOutput:\n)?(?P<result>.*)</result>",
    re.DOTALL,
)
_CIPHERTEXT = re.compile(r"[A-Za-z0-9_+/=-]{40,}")
_IMPORTED_TURN, _IMPORT_MARK = "external-import-turn-", "<EXTERNAL SESSION IMPORTED>"
# Kinds of records, events and items that repeat others, or hold the client's state.
_BOOKKEEPING = re.compile(
    r"world_state|additional_tools|configuration_update|ghost_snapshot|compaction(?:_summary)?|context_compacted"
    r"|agent_reasoning\w*|web_search_end|\w+_begin|\w+_delta|item_started|turn_diff|plan_update|view_image_tool_call"
    r"|(?:entered|exited)_review_mode|collab_\w+|dynamic_tool_call_\w+|thread_(?:name|goal)_updated|undo_\w+"
    r"|guardian_assessment|Reasoning|ContextCompaction|WebSearch|CollabAgentToolCall|DynamicToolCall|Plan"
    r"|(?:Entered|Exited)ReviewMode|HookPrompt|background_event|deprecation_notice|image_generation_\w+|ImageGeneration"
)
_USAGE_KEYS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
    "total_tokens",
)


class CodexAdapter(Adapter):
    State = CodexState
    state: CodexState

    def __init__(self, out: Recorder, state: CodexState, native_id: str) -> None:
        super().__init__(out, state, native_id)
        self._calls, self._skills = CodexCalls(out, state), CodexSkills(out, state)

    @classmethod
    def record_name(cls, record: Record) -> str | None:
        if "timestamp" in record:
            return str([follow(record, path) for path in ("timestamp", "type", "payload/type", "payload/call_id")])
        # Before September 2025 records had no time.
        return str(record) if "type" in record else None

    def begin_log(self, name: str) -> None:
        if not self.state.log:
            self.out.facts.has_header, self.out.facts.lineage = False, self.native_id
        self.state.log, self.state.awaits_header, self.state.inherited_below = name, True, 0

    def read(self, record: Record) -> None:
        out, kind, payload = self.out, record.get("type"), record.get("payload")
        out.at = recorded_time(record.get("timestamp"))
        if self.state.inherited_below and type(ordinal := record.get("ordinal")) is int:
            out.inherited = int(ordinal < self.state.inherited_below)
        out.inherited |= self.state.in_imported_turn
        if COPIED_FROM in record:
            self.note_copy(record)
        if type(payload) is not dict:
            # Before September 2025 there was no envelope.
            if kind is None and "id" in record:
                self._read_header(record)
            else:
                self._read_item(record, record, "")
        elif kind == "event_msg":
            self._read_event(record, payload)
        elif kind == "response_item":
            self._read_item(record, payload, "payload/")
        elif kind == "token_usage_record":
            self._read_usage_record(payload)
        elif kind == "turn_context":
            self.state.model = out.facts.model = text_or_none(payload.get("model")) or self.state.model
            out.facts.cwd = out.facts.cwd or text_or_none(payload.get("cwd"))
        elif kind == "session_meta":
            self._read_header(payload)
        elif kind == "compacted":
            out.compaction("payload/message")
        elif kind == "inter_agent_communication_metadata":
            out.status("inter-agent-communication")
        else:
            self._skip(kind, record)

    def kind_of(self, record: Record) -> str:
        kinds = (follow(record, path) for path in ("type", "payload/type", "payload/item/type"))
        return "/".join(kind for kind in kinds if type(kind) is str) or "record"

    def skip_gap(self) -> None:
        self.state.unpaired_prompts = self.state.unpaired_answers = 0
        self.state.in_imported_turn = False
        self.state.scripts.clear()

    def read_note(self, name: str, record: Record) -> str | None:
        return text_or_none(record.get("thread_name"))

    def _skip(self, kind: Any, value: Record) -> None:
        if not _BOOKKEEPING.fullmatch(str(kind)):
            self.out.unknown(self.kind_of(self.out.record), value)

    def _read_header(self, header: Record) -> None:
        out, facts = self.out, self.out.facts
        first, self.state.awaits_header = self.state.awaits_header, False
        if str(header.get("id")).lower() != self.native_id.lower():
            return
        facts.client_version = text_or_none(header.get("cli_version"), 40)
        self.state.hosting = hosting(header.get("model_provider"))
        if facts.has_header:
            out.session_event(Lifecycle.RESUMED)
            # A revert to before the first turn keeps nothing, and so has no base.
            kept = (
                count_or_none(follow(header, "history_base/end_ordinal_exclusive")) if header.get("history_base") else 0
            )
            if first and kept is not None:
                out.undo_from(kept)
            return
        source, git = as_dict(header.get("source")), as_dict(header.get("git"))
        forked_from = text_or_none(header.get("forked_from_id"))
        spawned_by = text_or_none(
            header.get("parent_thread_id") or follow(source, "subagent/thread_spawn/parent_thread_id")
        )
        facts.has_header, facts.born_at = True, recorded_time(header.get("timestamp")) or out.at
        facts.cwd, facts.originator = text_or_none(header.get("cwd")), text_or_none(header.get("originator"))
        facts.repository, facts.branch = text_or_none(git.get("repository_url")), text_or_none(git.get("branch"))
        facts.parent, facts.lineage = spawned_by or forked_from, forked_from or self.native_id
        if spawned_by or "subagent" in source or header.get("thread_source") == "subagent":
            facts.scope = out.scope = Scope.SUBAGENT
            self.state.agent_path = facts.title = text_or_none(header.get("agent_path"))
        self.state.inherited_below = count_or_none(header.get("subagent_history_start_ordinal")) or 0
        if forked_from:
            kept = count_or_none(follow(header, "history_base/end_ordinal_exclusive"))
            out.session_event(Lifecycle.FORKED, forked_before=kept)

    def _read_event(self, record: Record, event: Record) -> None:
        out, state, kind = self.out, self.state, event.get("type")
        if kind == "item_completed":
            item = event["item"]
            kind = item.get("type")
            if kind == "UserMessage":
                self._read_prompt_event(record, "payload/item/content/*/text")
            elif kind == "AgentMessage":
                self._read_answer("payload/item/content/*/text", 1)
            elif kind == "SubAgentActivity":
                out.status("inline-subagent-activity")
            elif not self._calls.read_completed(kind, item, "payload/item/"):
                self._skip(kind, item)
        elif kind == "token_count":
            self._read_limits(as_dict(event.get("rate_limits")))
            if not state.has_usage_records:
                self._read_token_count(as_dict(event.get("info")))
        elif kind in ("task_started", "turn_started"):
            state.unpaired_prompts = state.unpaired_answers = 0
            state.scripts.clear()
            self._note_import(str(event.get("turn_id")))
            out.start_turn(event.get("turn_id"), record.get("ordinal"))
        elif kind == "thread_settings_applied":
            state.service_tier = text_or_none(follow(event, "thread_settings/service_tier"), 40)
        elif kind in ("task_complete", "turn_complete"):
            out.end_turn(Lifecycle.COMPLETED, event.get("turn_id"))
            out.api_error("payload/error/message")
            state.in_imported_turn = False
        elif kind == "turn_aborted":
            out.end_turn(Lifecycle.ABORTED, event.get("turn_id"))
        elif kind == "user_message":
            self._read_prompt_event(record, "payload/message")
        elif kind == "agent_message" and event["message"] != _IMPORT_MARK:
            self._read_answer("payload/message", 1)
        elif kind in ("error", "stream_error"):
            out.api_error("payload/message")
        elif kind in ("warning", "agent_message"):
            out.context(Role.SYSTEM, "payload/message")
        elif kind == "thread_rolled_back":
            self._roll_back(event.get("num_turns"))
        elif kind == "sub_agent_activity":
            out.status("inline-subagent-activity")
        elif not self._calls.read_legacy_end(kind, event):
            self._skip(kind, event)

    def _note_import(self, turn_id: str) -> None:
        """Mark turns that were imported from Claude Code. They are copies, if the store has that session."""
        out = self.out
        was_imported, self.state.in_imported_turn = self.state.in_imported_turn, turn_id.startswith(_IMPORTED_TURN)
        if self.state.in_imported_turn:
            out.inherited = 1
            if not out.facts.parent and (original := out.attached_text("imported from")):
                out.facts.parent, out.facts.parent_provider = original, "claude"
        elif was_imported:
            out.inherited = 0

    def _read_item(self, record: Record, item: Record, base: str) -> None:
        out, kind, role = self.out, item.get("type"), item.get("role")
        if kind in ("message", "agent_message"):
            path = f"{base}content" if type(item.get("content")) is str else f"{base}content/*/text"
            if not follow(record, path) and not any(_is_opaque(part) for _, part in dicts(item.get("content"))):
                out.unknown(f"{self.kind_of(record)} in a new shape", item)
            if kind == "agent_message":
                self._read_mail(record, item, path)
            elif role == "user":
                self._read_user_message(record, item, path)
            elif role != "assistant":
                out.context(Role.DEVELOPER if role == "developer" else Role.SYSTEM, path)
                self._skills.read_catalog(str(follow(record, path)))
            # The summary is in the `compacted` record that follows.
            elif not follow(record, "metadata/compaction_output"):
                self._read_answer(path, -1)
        elif kind == "reasoning":
            self.state.model_has_spoken = True
            out.context(Role.ANALYSIS, f"{base}summary/*/text")
            if item.get("content"):
                out.context(Role.ANALYSIS, f"{base}content/*/text")
        elif not self._calls.read_item(kind, item, base):
            self._skip(kind, item)

    def _read_user_message(self, record: Record, item: Record, path: str) -> None:
        out, state, content = self.out, self.state, item.get("content")
        labels = follow(item, "internal_chat_message_metadata_passthrough/content_item_kinds")
        parts = [(0, content)] if type(content) is str else [(n, part.get("text")) for n, part in dicts(content)]
        typed, injected = [], []
        for n, text in parts:
            if type(text) is str and text.strip() and not _IMAGE_TAG.fullmatch(text):
                label = str(follow(labels, str(n)))
                human = label.startswith("user.") if "." in label else not _ONE_ELEMENT.fullmatch(text)
                if label == "user.heartbeat" or ("." not in label and _HEARTBEAT.fullmatch(text)):
                    # Its event, which has no label, is to be skipped too.
                    human, state.unpaired_prompts = False, -1
                (typed if human and not is_injected(text) else injected).append(text)
        if injected:
            self._read_injected(injected, literal("\n\n".join(injected)) if typed else path)
        if not typed:
            return
        if state.unpaired_prompts > 0:
            state.unpaired_prompts -= 1
        # Unlabelled text could be the client's own, so in a log that has prompt events it waits for its event.
        elif labels or not state.has_prompt_events:
            state.unpaired_prompts, state.unpaired_answers = -1, 0
            whole = len(typed) == sum(type(text) is str and text != "" for _, text in parts)
            out.images = images_among(content)
            record_prompt(out, path if whole else literal("\n\n".join(typed)), record.get("ordinal"))

    def _read_prompt_event(self, record: Record, path: str) -> None:
        state, text = self.state, follow(record, path)
        state.has_prompt_events = True
        if state.unpaired_prompts < 0:
            state.unpaired_prompts = 0
        elif type(text) is not str:
            self.out.unknown(f"{self.kind_of(record)} in a new shape", record)
        elif not is_injected(text) and not _HEARTBEAT.fullmatch(text):
            state.unpaired_prompts, state.unpaired_answers = 1, 0
            attached = (follow(record, f"payload/{key}") for key in ("images", "local_images"))
            listed = sum(len(images) for images in attached if type(images) is list)
            self.out.images = listed or images_among(follow(record, "payload/item/content"))
            record_prompt(self.out, path if text.strip() else IMAGE_PROMPT, record.get("ordinal"))

    def _read_injected(self, texts: list[str], locator: str) -> None:
        out = self.out
        if len(texts) == 1 and (shell := _USER_SHELL.match(texts[0])):
            out.shell(text_between(locator, *shell.span("command")))
            out.shell_output(text_between(locator, *shell.span("result")))
        else:
            out.context(Role.USER, locator)
        for text in texts:
            if skill := _SKILL.match(text):
                self._skills.note_injection(skill[1].strip()[:512])
            elif out.facts.cwd is None and "<environment_context>" in text and (cwd := _CWD.search(text)):
                out.facts.cwd = text_or_none((cwd[1] or cwd[2]).strip())

    def _read_answer(self, path: str, side: int) -> None:
        state = self.state
        if state.unpaired_answers * side >= 0:
            self.out.answer(path)
        state.unpaired_answers, state.model_has_spoken = state.unpaired_answers + side, True

    def _read_mail(self, record: Record, mail: Record, path: str) -> None:
        is_task = str(follow(record, path)).startswith("Message Type: NEW_TASK")
        if is_task and self.out.scope == Scope.SUBAGENT and self.state.agent_path in (None, mail.get("recipient")):
            self._read_task(record, path)
        else:
            self.out.context(Role.USER, path)

    def _read_task(self, record: Record, heading: str) -> None:
        """Record a sub-agent's task. Its words may stand in an encrypted part, which some servers leave readable."""
        payload = heading.replace("/*/text", "/*/encrypted_content")
        text = follow(record, payload) if payload != heading else None
        if not text:
            self.out.prompt(heading, record.get("ordinal"))
        elif _CIPHERTEXT.fullmatch(text) or MARKER_START in text:
            self.out.prompt(heading, record.get("ordinal"), form=Form.ENCRYPTED)
        else:
            self.out.prompt(payload, record.get("ordinal"))

    def _read_usage_record(self, record: Record) -> None:
        out, state, numbers = self.out, self.state, _numbers(record["usage"])
        counted, state.last_counted, state.has_usage_records = state.last_counted, None, True
        if numbers == counted:
            return
        if str(record.get("thread_id", self.native_id)).lower() != self.native_id.lower():
            out.inherited = 1
        out.usage(record.get("response_id"), record.get("model") or state.model, self._usage(numbers))

    def _read_token_count(self, info: Record) -> None:
        """Record usage from a token count, the only source in older logs.

        It repeats, so each running total counts once.
        """
        out, state, last = self.out, self.state, info.get("last_token_usage")
        # A fork opens with its parent's count.
        if type(last) is not dict or (out.facts.parent and not state.model_has_spoken):
            return
        # With nothing but a total it is Codex's note of the context's size, and no response.
        if not any((numbers := _numbers(last))[:-1]):
            return
        total, state.last_counted = info.get("total_token_usage"), numbers
        snapshot = _numbers(total) if type(total) is dict else (state.last_counted, out.lane.position)
        out.usage(snapshot, state.model, self._usage(numbers), unique=False, revisable=False)

    def _read_limits(self, limits: Record) -> None:
        out, name = self.out, limits.get("limit_id")
        # A fork opens with what its parent was told, under a new time.
        if out.inherited or (out.facts.parent and not self.state.model_has_spoken):
            return
        windows = []
        for window in (as_dict(limits.get(slot)) for slot in ("primary", "secondary")):
            # Earlier clients gave the seconds that were left.
            at, left = count_or_none(window.get("resets_at")), count_or_none(window.get("resets_in_seconds"))
            resets_at = recorded_time(at * 1000 if at else None if left is None else (out.at or 0) + left * 1000)
            windows.append((window.get("window_minutes"), window.get("used_percent"), resets_at))
        out.limits(None if name == "codex" else limits.get("limit_name") or name, windows)

    def _usage(self, numbers: list[int | None]) -> Usage:
        given, cached, written, output, reasoning, total = numbers
        billing = billing_terms(service_tier=self.state.service_tier, hosting=self.state.hosting)
        return Usage(given, cached, written, output, reasoning, total, input_includes_cache=True, billing=billing)

    def _roll_back(self, count: Any) -> None:
        out, marks = self.out, self.out.state.active_marks
        turn = out.state.turn
        unsealed = bool(turn and turn.prompt is not None and turn.terminal is None and turn.provider_id)
        damaged = any(name.endswith("json-record") for name in out.facts.counters)
        if type(count) is int and 1 <= count <= min(UNDO_DEPTH, len(marks)) and not unsealed and not damaged:
            out.undo_from(marks[-count])
            out.status("thread-rolled-back", rolledBackTurnCount=str(count))
        else:
            out.count("unresolved-rollback")
            out.status("thread-rolled-back", valid=False)


def _is_opaque(part: Record) -> bool:
    """Tell whether a part of a message is known to hold nothing readable."""
    return part.get("type") in ("input_image", "encrypted_content")


def _numbers(usage: Record) -> list[int | None]:
    return [count_or_none(usage.get(key)) for key in _USAGE_KEYS]


ADAPTER = CodexAdapter
