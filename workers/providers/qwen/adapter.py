"""This module reads Qwen Code's lines. Its telemetry repeats most of them, and a fork's copies keep their ids."""

from typing import Any

from msgspec import Struct

from ....engine.store.content import follow, text_between
from ....engine.store.keys import short_hash
from ....schemas.facts import FileAction, Lifecycle, Milestone, PathRole, Role, Scope
from ....schemas.times import recorded_time
from ...recording.recorder import Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts
from ..injected import preamble_length, record_prompt
from ..parts import Texts, function_responses, has_media, joined, texts_of
from ..tools import images_among
from .results import end_announced_commands, record_result

_HOOK_CONTEXT, _REFERENCED_FILES = "<qwen:user-prompt-submit-context>", "--- Content from referenced files ---"
_AFTER_SUMMARY = "\n\nResume the prior task using the summary above."
_MID_TURN = "mid_turn_user_message"
_KNOWN_PARTS = frozenset(("text", "functionCall", "functionResponse", "inlineData", "fileData", "thoughtSignature"))
_TOKENS_OF_MESSAGE = ("promptTokenCount", "cachedContentTokenCount", "candidatesTokenCount", "thoughtsTokenCount")
_TOKENS_OF_EVENT = ("input_token_count", "cached_content_token_count", "output_token_count", "thoughts_token_count")
# System lines that repeat others, or hold the client's state.
_BOOKKEEPING = frozenset(
    """
    agent_bootstrap agent_retry agent_session_ready at_command attribution_snapshot background_task_completed
    branch_checkpoint file_history_snapshot goal_state goal_turn_end managed_session_commit_v1 managed_session_event_v1
    managed_session_header_v1 omni_recall parent_session session_artifact_event session_artifact_snapshot session_model
    session_source session_sources_snapshot slash_command user_text_elements
    """.split()  # noqa: SIM905
)


class QwenState(Struct, array_like=True):
    # The branch that the lines last named.
    branch: str | None = None


class QwenAdapter(Adapter):
    State = QwenState
    state: QwenState

    @classmethod
    def premises_in(cls, name: str, note: Record) -> Record:
        """Return a sub-agent's model, which its own lines do not name."""
        return {"model": text_or_none(note.get("model") or follow(note, "persistedCliFlags/model"), 200)}

    def read_note(self, name: str, record: Record) -> str | None:
        return text_or_none(record.get("description"))

    def begin_log(self, name: str) -> None:
        if name == "agent":
            self.out.facts.scope, self.out.facts.model = Scope.SUBAGENT, self.premises.get("model")

    def read(self, record: Record) -> None:
        out, kind = self.out, record.get("type")
        self._read_envelope(record)
        if uuid := text_or_none(follow(record, "forkedFrom/messageUuid") or record.get("uuid")):
            out.identity = short_hash(uuid)
            # Lines of one message may share their id, so only an equal line is a duplicate.
            if out.seen.get(line := short_hash(f"{uuid} {out.crc}")) is not None:
                return out.count("ignored-duplicate-uuid")
            out.seen.put(line, 0)
        if kind == "system":
            self._read_system(record, as_dict(record.get("systemPayload")))
        elif kind in ("user", "assistant", "tool_result"):
            self._read_message(record, uuid)
        else:
            out.unknown(self.kind_of(record), record)
        return None

    def _read_envelope(self, record: Record) -> None:
        out, facts = self.out, self.out.facts
        out.at = recorded_time(record.get("timestamp"))
        facts.cwd = facts.cwd or text_or_none(record.get("cwd"))
        facts.client_version = text_or_none(record.get("version"), 40) or facts.client_version
        source = text_or_none(follow(record, "forkedFrom/sessionId"))
        if facts.scope == Scope.SUBAGENT:
            facts.parent = facts.parent or text_or_none(record.get("sessionId"))
        elif record.get("isSidechain") is True:
            out.scope = Scope.SUBAGENT
        elif source:
            facts.parent = source
        if not source:
            facts.born_at = facts.born_at or out.at
        if out.scope == facts.scope and (branch := text_or_none(record.get("gitBranch"))):
            # The client asks git once in a run, so the output of git still tells of a switch.
            facts.branch = facts.branch or branch
            if branch != self.state.branch:
                self.state.branch = branch
                out.milestone(Milestone.BRANCH, branch)

    def _read_message(self, record: Record, uuid: str | None) -> None:
        out, kind, parts = self.out, record["type"], follow(record, "message/parts")
        if type(parts) is not list and (kind != "assistant" or "message" in record):
            out.unknown(f"{kind} in a new shape", record.get("message"))
        for _, part in dicts(parts):
            if not part.keys() & _KNOWN_PARTS:
                out.unknown(f"{kind}/{next(iter(part), '')}", part)
        if kind == "assistant":
            self._read_response(record, parts, uuid)
            return
        results, texts = function_responses(parts), texts_of(parts, "message/parts")
        for n, result in results:
            record_result(out, as_dict(result), f"message/parts/{n}/functionResponse")
        is_typed = record.get("subtype") in (None, _MID_TURN) and record.get("provenance") in (None, "real_user")
        if kind == "user" and is_typed and not results:
            self._read_prompt(record, texts)
        else:
            self._read_notice(texts)

    def _read_prompt(self, record: Record, sent: Texts) -> None:
        out = self.out
        displayed = texts_of(follow(record, "systemPayload/displayText"), "systemPayload/displayText")
        typed, is_mid_turn = displayed or _typed_parts(sent), record.get("subtype") == _MID_TURN
        if typed and out.scope != out.facts.scope:
            out.aside(joined(typed))
        elif typed or has_media(record["message"]["parts"]):
            out.images = images_among(record["message"]["parts"])
            record_prompt(out, joined(typed) if typed else IMAGE_PROMPT)
            if out.state.turn and not is_mid_turn:
                out.seen.put(_prompt_after(record), out.state.turn.mark)
        # During a turn the client sends the person's words behind a label.
        words = tuple(typed.values())
        self._read_notice({p: t for p, t in sent.items() if not (t.endswith(words) if is_mid_turn else t in words)})

    def _read_notice(self, texts: Texts) -> None:
        """Read text that the client sent in the user's role, which may tell the end of a background command."""
        for path, text in texts.items():
            self.out.context(Role.USER, path)
            if self.out.state.running:
                end_announced_commands(self.out, text)

    def _read_response(self, record: Record, parts: Any, uuid: str | None) -> None:
        out, model = self.out, text_or_none(record.get("model"), 200) or self.out.facts.model
        if thoughts := texts_of(parts, "message/parts", thoughts=True):
            out.context(Role.ANALYSIS, joined(thoughts))
        if texts := texts_of(parts, "message/parts"):
            out.answer(joined(texts))
        for n, part in dicts(parts):
            if type(call := part.get("functionCall")) is dict:
                self._read_call(call, f"message/parts/{n}/functionCall/args")
        is_own = out.scope == out.facts.scope
        out.facts.model = model if is_own else out.facts.model
        if counts := as_dict(record.get("usageMetadata")):
            usage = _usage(counts, _TOKENS_OF_MESSAGE, "totalTokenCount")
            out.usage(uuid, model, usage, auxiliary=not is_own)

    def _read_call(self, call: Record, path: str) -> None:
        name, given = call.get("name"), as_dict(call.get("args"))
        if name == "tool_call" and type(given.get("name")) is str:
            # Through this tool the model reaches those that are loaded on demand, such as an MCP server's.
            name, path = given["name"], f"{path}/arguments"
            given = as_dict(given.get("arguments"))
        files = [(FileAction.EDIT, PathRole.TARGET, given.get("notebook_path"))] if name == "notebook_edit" else None
        self.out.calls.invoke(call.get("id"), name, path, files=files)

    def _read_system(self, record: Record, payload: Record) -> None:
        out, subtype = self.out, record.get("subtype")
        if subtype == "ui_telemetry":
            self._read_telemetry(as_dict(payload.get("uiEvent")))
        elif subtype == "chat_compression":
            path = "systemPayload/compressedHistory/0/parts/*/text"
            end = str(follow(record, path)).rfind(_AFTER_SUMMARY)
            out.compaction(path if end < 0 else text_between(path, 0, end))
        elif subtype == "custom_title":
            out.facts.title = text_or_none(payload.get("customTitle"))
        elif subtype == "rewind":
            # It continues from the line that the first undone prompt continued from.
            if (mark := out.seen.get(_prompt_after(record))) is not None:
                out.undo_from(mark)
        elif subtype == "turn_result":
            if payload.get("state") != "completed":
                out.end_open_turn(Lifecycle.ABORTED)
        elif subtype == "agent_launch_prompt":
            if out.facts.scope == Scope.SUBAGENT and not out.state.prompts:
                out.prompt("systemPayload/displayText")
        elif subtype not in _BOOKKEEPING:
            out.unknown(f"system/{subtype}", payload)

    def _read_telemetry(self, event: Record) -> None:
        """Take from an event what no other line has: an API error, a call's duration, or a compaction's usage."""
        out, name = self.out, event.get("event.name")
        if name == "qwen-code.api_error":
            out.api_error(f"systemPayload/uiEvent/{'error_message' if 'error_message' in event else 'error'}")
        elif name == "qwen-code.tool_call" and (call := out.calls.waiting(event.get("call_id"))):
            call.memo = (call.memo or {}) | {"duration": count_or_none(event.get("duration_ms"))}
        elif name == "qwen-code.api_response" and str(event.get("prompt_id")).startswith("compress-"):
            out.usage(None, event.get("model"), _usage(event, _TOKENS_OF_EVENT, "total_token_count"), auxiliary=True)


def _prompt_after(record: Record) -> int:
    """Return the key in `seen` of the prompt that continues from the same line as this record."""
    return short_hash(f"prompt after {record.get('parentUuid')}")


def _typed_parts(sent: Texts) -> Texts:
    """Return the parts of a prompt but for a hook's context, and for the files that an @ names, which come last."""
    typed = {}
    for path, text in sent.items():
        if text.lstrip().startswith(_REFERENCED_FILES):
            break
        if not (text.lstrip().startswith(_HOOK_CONTEXT) or preamble_length(text) == len(text)):
            typed[path] = text
    return typed


def _usage(counts: Record, keys: tuple[str, ...], total_key: str) -> Usage:
    """Return a response's usage. Whether its output includes reasoning depends on the API, and the total tells."""
    given, cached, output, thoughts, total = (count_or_none(counts.get(key)) for key in (*keys, total_key))
    if given is not None and total:
        output = max(total - given, output or 0)
    return Usage(given, cached, None, output, thoughts, total, True)


ADAPTER = QwenAdapter
