"""This module reads Kimi Code's wire log, which tells most things twice: as a turn's events and as messages."""

from typing import Any
from zlib import crc32

from msgspec import Struct

from ....engine.store.content import follow, literal
from ....engine.store.keys import short_hash
from ....schemas.facts import Lifecycle, Role, Scope, Strength, billing_terms
from ....schemas.times import recorded_time
from ...recording.recorder import UNDO_DEPTH, Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts, hosting, text_path
from ..injected import record_prompt
from ..parts import Texts, joined, texts_of
from ..tools import images_among
from . import MAIN_AGENT, folder_in
from .calls import record_call, record_result, record_task_end

_MOST_MODELS = 32
_MEDIA = ("image_url", "audio_url", "video_url")
_TOKENS = ("inputOther", "inputCacheRead", "inputCacheCreation", "output")
# Records that repeat others or hold the client's state: by their type, or by its first word.
_BOOKKEEPING = frozenset(
    """
    agent config context.clear context.undone context.update_token_count context_size cron file_history full_compaction
    goal human interaction interruptionReminder llm mcp micro_compaction permission plan plan_mode plugin profile prompt
    runtime skill staleGuard subagent swarm_mode task token_counting tools tower_mode turn.cancel turn.step.interrupted
    """.split()  # noqa: SIM905
)


class KimiState(Struct, array_like=True):
    # The models' real names, by the user's aliases for them.
    models: dict[str, str] = {}
    # A checksum of the latest input or notice, since the next record may repeat it.
    last_input: int | None = None
    # The marks of the latest turns that a person began, by which an undo counts.
    undoable: list[int] = []


class KimiAdapter(Adapter):
    State = KimiState
    state: KimiState

    @classmethod
    def premises_in(cls, name: str, note: Record) -> Record:
        return {"cwd": text_or_none(folder_in(note)["cwd"])}

    def read_note(self, name: str, record: Record) -> str | None:
        facts = self.out.facts
        facts.parent = facts.parent or text_or_none(record.get("forkedFrom"))
        # Any other title is the first prompt.
        is_named = record.get("isCustomTitle") is True or record.get("titleKind") in ("custom", "generated")
        return text_or_none(record.get("title") if is_named else record.get("customTitle"))

    def begin_log(self, name: str) -> None:
        facts, agent = self.out.facts, name.split("/")[1]
        facts.cwd = self.premises.get("cwd")
        if agent != MAIN_AGENT:
            facts.scope, facts.parent = Scope.SUBAGENT, self.native_id.removesuffix(f"-{agent}")

    def read(self, record: Record) -> None:
        out, kind = self.out, str(record.get("type"))
        out.at = recorded_time(record.get("time") or record.get("created_at"))
        # A fork's copies are not marked, and most have no id. They keep their times and their content.
        own_id = record.get("promptId") or follow(record, "event/uuid") or follow(record, "event/parentUuid")
        out.identity = short_hash(f"{kind} {follow(record, 'event/type')} {out.at} {own_id or out.crc}")
        match kind:
            case "context.append_loop_event":
                self._read_loop_event(record["event"])
            case "context.append_message":
                self._read_message(record["message"])
            case "turn.prompt" | "turn.steer":
                self._read_input(record, begins_turn=kind == "turn.prompt")
            case "turn.ended":
                out.api_error("error/message")
                terminal = Lifecycle.COMPLETED if record.get("reason") == "completed" else Lifecycle.ABORTED
                out.end_turn(terminal)
            case "turn.step.retrying":
                out.api_error("errorMessage")
            case "llm.request":
                self._note_model(text_or_none(record.get("modelAlias"), 200), text_or_none(record.get("model"), 200))
            case "usage.record":
                self._read_usage(record)
            case "context.apply_compaction":
                paths = ("summary", "summary/content/*/text", "contextSummary")
                out.compaction(next((path for path in paths if type(follow(record, path)) is str), literal("")))
            case "context.undo":
                self._undo(count_or_none(record.get("count")) or 0)
            case "task.terminated":
                record_task_end(out, as_dict(record.get("info")))
            case _:
                self._read_bookkeeping(kind, record)

    def _read_bookkeeping(self, kind: str, record: Record) -> None:
        out, facts = self.out, self.out.facts
        out.identity = None
        if kind in ("metadata", "forked"):
            # A fork's log starts with its source's header, and was born at its last mark.
            facts.born_at = out.at or facts.born_at
        elif kind in ("profile.bind", "config.update"):
            facts.cwd = facts.cwd or text_or_none(follow(record, "environmentDisclosure/cwd") or record.get("cwd"))
        elif kind not in _BOOKKEEPING and kind.partition(".")[0] not in _BOOKKEEPING:
            out.unknown(kind, record)

    def _read_input(self, record: Record, *, begins_turn: bool) -> None:
        out, origin, content = self.out, as_dict(record.get("origin")), record["input"]
        texts, kind = self._texts(content, "input"), origin.get("kind", "user")
        if begins_turn:
            out.start_turn()
        is_task = out.scope == Scope.SUBAGENT and kind == "system_trigger" and origin.get("name") in (None, "subagent")
        if command := _typed_command(origin):
            out.prompt(literal(command))
        if kind == "user" or is_task:
            self._read_prompt(content, texts, dicts(origin.get("skillActivations")))
        else:
            self._read_notice(texts, origin)
        if begins_turn and (command or kind == "user") and out.state.turn:
            self.state.undoable = [*self.state.undoable[-UNDO_DEPTH:], out.state.turn.mark]

    def _read_prompt(self, content: Any, texts: Texts, skills: Any) -> None:
        """Record a prompt. Each skill that the person chose for it puts one block before their words."""
        out, self.state.last_input = self.out, _checksum(texts)
        out.images = images_among(content)
        loaded = [f"input/{n}/text" for n, _ in skills]
        if typed := {path: text for path, text in texts.items() if path not in loaded}:
            record_prompt(out, joined(typed))
        elif any(part.get("type") in _MEDIA for _, part in dicts(content)):
            out.prompt(IMAGE_PROMPT)
        for path, (_, skill) in zip(loaded, skills, strict=True):
            out.context(Role.USER, path)
            out.calls.skill(skill.get("skillName"), Strength.CONFIRMED, "structured-skill-injection")

    def _read_notice(self, texts: Texts, origin: Record) -> None:
        """Record text that the client sent in the user's role, unless the record before has told it."""
        is_repeated = self.state.last_input == _checksum(texts)
        self.state.last_input = None if is_repeated else _checksum(texts)
        if texts and not is_repeated:
            self.out.context(Role.USER, joined(texts))
            if origin.get("kind") == "skill_activation":
                self.out.calls.skill(origin.get("skillName"), Strength.CONFIRMED, "structured-skill-injection")

    def _read_message(self, message: Record) -> None:
        """Read a message of the model's context. Only an imported session has its answers and calls in this form."""
        out, role, origin = self.out, message.get("role"), as_dict(message.get("origin"))
        if out.scope == Scope.SUBAGENT and not out.state.turn:
            # A sub-agent may start with a copy of its parent's context.
            return
        if origin.get("kind", "user") != "user":
            self._read_notice(self._texts(message.get("content"), "message/content"), origin)
        elif role == "assistant":
            for n, part in dicts(message.get("content")):
                self._read_part(part, f"message/content/{n}")
            for n, call in dicts(message.get("toolCalls")):
                base = f"message/toolCalls/{n}" + ("/function" if "function" in call else "")
                record_call(out, call.get("id"), follow(out.record, f"{base}/name"), f"{base}/arguments", {})
        elif role == "tool" and out.calls.waiting(message.get("toolCallId")):
            path = text_path("message/content", message.get("content"))
            record_result(out, message["toolCallId"], message, path)

    def _read_loop_event(self, event: Record) -> None:
        out, kind = self.out, event.get("type")
        if kind == "content.part":
            self._read_part(event["part"], "event/part")
        elif kind == "tool.call":
            record_call(out, event.get("toolCallId"), event.get("name"), "event/args", as_dict(event.get("display")))
        elif kind == "tool.result":
            path = text_path("event/result/output", event["result"].get("output"))
            record_result(out, event.get("toolCallId"), event["result"], path)
        elif kind not in ("step.begin", "step.end"):
            out.unknown(f"context.append_loop_event/{kind}", event)

    def _read_part(self, part: Record, base: str) -> None:
        kind = part.get("type")
        if kind == "text" and "text" in part:
            self.out.answer(f"{base}/text")
        elif kind == "think" and "think" in part:
            self.out.context(Role.ANALYSIS, f"{base}/think")
        elif kind not in _MEDIA:
            self.out.unknown(f"content.part/{kind}", part)

    def _texts(self, content: Any, base: str) -> Texts:
        for _, part in dicts(content):
            if "text" not in part and part.get("type") not in _MEDIA:
                self.out.unknown(f"input/{part.get('type')}", part)
        return texts_of(content, base)

    def _note_model(self, alias: str | None, model: str | None) -> None:
        models = self.state.models
        if model:
            models[alias or ""] = model
        if len(models) > _MOST_MODELS:
            del models[next(iter(models))]

    def _read_usage(self, record: Record) -> None:
        alias, counts, models = text_or_none(record.get("model"), 200) or "", record["usage"], self.state.models
        if not counts.keys() & set(_TOKENS):
            self.out.unknown("usage.record in a new shape", {"tokens": str(counts)} if counts else None)
            return
        # An alias usually starts with the user's name for the provider.
        usage = Usage(
            *(counts.get(key) for key in _TOKENS), billing=billing_terms(hosting=hosting(alias.split("/")[0]))
        )
        model = models.get(alias) or models.get("") or alias
        self.out.usage(None, model, usage, auxiliary=record.get("usageScope") == "session")

    def _undo(self, count: int) -> None:
        if count and (marks := self.state.undoable[-count:]):
            self.out.undo_from(marks[0])
            del self.state.undoable[-count:]


def _typed_command(origin: Record) -> str | None:
    """Return a skill's or a plugin's command as a person typed it. The client sends its expansion instead."""
    if origin.get("trigger") != "user-slash":
        return None
    if origin.get("kind") == "plugin_command":
        return f"/{origin.get('pluginId')}:{origin.get('commandName')} {origin.get('commandArgs') or ''}".strip()
    return f"/skill:{origin.get('skillName')} {origin.get('skillArgs') or ''}".strip()


def _checksum(texts: Texts) -> int:
    return crc32("".join(texts.values()).encode())


ADAPTER = KimiAdapter
