"""This module reads Copilot CLI's events. A sub-agent's are read for its own session, and skipped in its parent's."""

import re
from collections.abc import Callable

import msgspec
from msgspec import Struct

from ....engine.store.content import follow, text_between
from ....engine.store.keys import short_hash
from ....schemas.facts import Lifecycle, Milestone, Role, Scope, State, Strength
from ....schemas.times import recorded_time
from ...recording.recorder import text_or_none
from ..base import IMAGE_PROMPT, NOTE_TEXT, UUID, Adapter, Record, as_dict, dicts
from ..injected import record_prompt
from ..tools import images_among
from . import calls, usage, workspace
from .subagents import LOG_NAME, SETTINGS, marks_of

_FORKED_FROM = re.compile(r'Forked from (?:".*?" \((?=[\w-]+\)(?: as |\.?$)))?([\w-]+)', re.DOTALL)
_CLOCK = re.compile(r"\s*(?:<current_datetime>[^<]*</current_datetime>\s*)?")
# Events that repeat others, or hold the client's state.
_BOOKKEEPING = re.compile(
    r"(?:permission|hook|model|subagent|external_tool|mcp|tool_search|human_response|workflow|session\.canvas)\..+"
    r"|assistant\.(?:turn_\w+|fusion_\w+|intent|usage)|skill\.context_delivered(?:_ref)?"
    r"|session\.(?:(?:fusion|auto|autopilot|schedule|usage|mode|model|request_body)_\w+|\w+_changed|binary_asset"
    r"|compaction_start|completion_receipt|context_cleared|idle|permission_recovery|truncation)"
)


class CopilotState(Struct, array_like=True):
    tally: usage.Tally = msgspec.field(default_factory=usage.Tally)
    # A hash of the latest thinking.
    last_thought: int | None = None


class CopilotAdapter(Adapter):
    State = CopilotState
    state: CopilotState

    def begin_log(self, name: str) -> None:
        if name == LOG_NAME:
            self.out.facts.scope = Scope.SUBAGENT

    def read(self, record: Record) -> None:
        out, kind = self.out, self.kind_of(record)
        is_of_subagent = any(marks_of(record))
        if out.scope == Scope.SUBAGENT and not is_of_subagent:
            return self._read_parents_setting(kind, as_dict(record.get("data")))
        out.at = recorded_time(record.get("timestamp"))
        self.state.tally.run.has_records |= kind == "session.usage_record"
        if out.scope == Scope.SUBAGENT:
            out.facts.born_at = out.facts.born_at or out.at
        elif is_of_subagent:
            if kind == "assistant.message":
                usage.note_response(out, self.state.tally.run, as_dict(record.get("data")), is_own=False)
            return None
        # A fork's copies keep their ids and their times.
        out.identity = short_hash(f"{record['id']} {out.at}") if "id" in record else None
        if reader := _READERS.get(kind):
            reader(self, record["data"])
        elif not _BOOKKEEPING.fullmatch(kind):
            out.unknown(kind, record)
        return None

    def read_note(self, name: str, record: Record) -> str | None:
        fields, facts = workspace.fields_of(record.get(NOTE_TEXT, "")), self.out.facts
        facts.cwd = facts.cwd or text_or_none(fields.get("cwd"))
        facts.originator = text_or_none(fields.get("client_name"), 200)
        return text_or_none(fields.get("name") or fields.get("summary"))

    def _read_parents_setting(self, kind: str, data: Record) -> None:
        facts = self.out.facts
        if kind in SETTINGS and facts.born_at is None:
            facts.parent = text_or_none(data.get("sessionId"), 200) or facts.parent
            facts.client_version = text_or_none(data.get("copilotVersion"), 40) or facts.client_version
            facts.model = text_or_none(data.get("selectedModel"), 200) or facts.model
            context = as_dict(data.get("context", data))
            facts.cwd = text_or_none(context.get("cwd")) or facts.cwd
            facts.branch, facts.repository = text_or_none(context.get("branch")), _repository(context)

    def _read_start(self, data: Record) -> None:
        facts = self.out.facts
        facts.born_at = facts.born_at or recorded_time(data.get("startTime")) or self.out.at
        facts.client_version = text_or_none(data.get("copilotVersion"), 40)
        facts.lineage = facts.lineage or self.native_id
        self._begin_run(data)

    def _read_resume(self, data: Record) -> None:
        self._begin_run(data)
        self.out.session_event(Lifecycle.RESUMED)

    def _begin_run(self, data: Record) -> None:
        self.state.tally.run = usage.Run()
        self._note_model(data.get("selectedModel"))
        self._read_context(as_dict(data.get("context")))

    def _read_context(self, context: Record) -> None:
        out, facts, branch = self.out, self.out.facts, text_or_none(context.get("branch"))
        facts.cwd = facts.cwd or text_or_none(context.get("cwd"))
        if facts.cwd == context.get("cwd"):
            facts.branch, facts.repository = facts.branch or branch, facts.repository or _repository(context)
        if branch:
            out.milestone(Milestone.BRANCH, branch)

    def _note_model(self, model: object) -> None:
        self.out.facts.model = text_or_none(model, 200) or self.out.facts.model

    def _read_info(self, data: Record) -> None:
        out = self.out
        # In a fork of a fork the earlier notice is a copy, and the later one holds.
        if data.get("infoType") == "fork" and (source := _FORKED_FROM.match(str(data.get("message")))):
            out.facts.parent = out.facts.lineage = source[1][:200]
            out.session_event(Lifecycle.FORKED)
        else:
            out.context(Role.SYSTEM, "data/message")

    def _read_subagent_start(self, data: Record) -> None:
        facts = self.out.facts
        if facts.scope == Scope.SUBAGENT and not self.out.state.has_conversation:
            # Releases that log no `agentType` describe the kind of agent here, and not its task.
            facts.title = text_or_none(data.get("agentDescription"), 200) if data.get("agentType") else None
            self._note_model(data.get("model"))
            if re.fullmatch(UUID, spawner := str(data.get("parentId"))):
                facts.parent = spawner

    def _read_user_message(self, data: Record) -> None:
        out, typed, source = self.out, data["content"], str(data.get("source") or "user")
        is_task = out.scope == Scope.SUBAGENT and source.startswith("agent-")
        out.images = images_among(data.get("attachments"))
        if data.get("isAutopilotContinuation") or not (source == "user" or is_task):
            out.context(Role.USER, "data/content")
        elif typed.strip():
            record_prompt(out, "data/content")
        elif data.get("attachments"):
            out.prompt(IMAGE_PROMPT)
        if type(sent := data.get("transformedContent")) is str:
            self._read_additions(typed, sent)

    def _read_additions(self, typed: str, sent: str) -> None:
        """Record what the client sent around the typed text, or in its place, except the time of day."""
        start = clock.end() if (clock := _CLOCK.match(sent)) else 0
        at = sent.find(typed.strip(), start)
        for begin, end in [(start, len(sent))] if at < 0 else [(start, at), (at + len(typed.strip()), len(sent))]:
            if sent[begin:end].strip():
                self.out.context(Role.USER, text_between("data/transformedContent", begin, end))

    def _read_system_message(self, data: Record) -> None:
        """Record the system prompt, which is logged again for most turns, only when it is new."""
        if self.out.seen.get(key := short_hash(f"system {data['content']}")) is None:
            self.out.seen.put(key, 0)
            self.out.context(Role.DEVELOPER if data.get("role") == "developer" else Role.SYSTEM, "data/content")

    def _read_response(self, data: Record) -> None:
        out = self.out
        self._note_model(data.get("model"))
        self._read_thinking("data/reasoningText")
        if type(content := data.get("content")) is str and content.strip():
            out.answer("data/content")
        elif type(content) is not str:
            out.unknown("assistant.message in a new shape", content if "content" in data else data.get("message"))
        for n, request in dicts(data.get("toolRequests")):
            calls.invoke(out, request.get("toolCallId"), request.get("name"), f"data/toolRequests/{n}/arguments")
        usage.note_response(out, self.state.tally.run, data, is_own=True)

    def _read_thinking(self, path: str) -> None:
        """Record thinking, which may be logged both by itself and with its message."""
        out = self.out
        if text := follow(out.record, path):
            if (key := short_hash(f"{out.turn_position} {text}")) != self.state.last_thought:
                out.context(Role.ANALYSIS, path)
            self.state.last_thought = key

    def _read_call_start(self, data: Record) -> None:
        if not calls.note_start(self.out, data["toolCallId"]):
            calls.invoke(self.out, data["toolCallId"], data.get("toolName"), "data/arguments")

    def _read_result(self, data: Record) -> None:
        if data.get("isUserRequested"):
            self.out.shell_output(calls.result_path(data))
        else:
            calls.complete(self.out, data)
        usage.count(self.out, as_dict(data.get("toolUsage")), auxiliary=True)

    def _read_notification(self, data: Record) -> None:
        self.out.context(Role.SYSTEM, "data/content")
        if follow(data, "kind/type") == "shell_completed" and type(code := follow(data, "kind/exitCode")) is int:
            state = State.FAILED if code else State.COMPLETED
            self.out.calls.end_running(str(follow(data, "kind/shellId")), "data/content", state, code)

    def _read_skill(self, data: Record) -> None:
        self.out.calls.skill(data["name"], Strength.CONFIRMED, "structured-skill-injection")
        self.out.context(Role.USER, "data/content")

    def _read_compaction(self, data: Record) -> None:
        if data.get("success") is False:
            self.out.context(Role.SYSTEM, "data/error")
        else:
            self.out.compaction("data/summaryContent")
        usage.count(self.out, as_dict(data.get("compactionTokensUsed")), auxiliary=True)

    def _read_abort(self, data: Record) -> None:
        self.out.end_open_turn(Lifecycle.ABORTED)

    def _read_shutdown(self, data: Record) -> None:
        self.out.context(Role.SYSTEM, "data/errorReason")
        if self.out.scope == Scope.MAIN:
            usage.end_run(self.out, self.state.tally, data)


def _context(role: int, path: str) -> Callable[[CopilotAdapter, Record], None]:
    return lambda adapter, data: adapter.out.context(role, path)


_READERS: dict[str, Callable[[CopilotAdapter, Record], object]] = {
    "session.start": CopilotAdapter._read_start,
    "session.resume": CopilotAdapter._read_resume,
    "session.context_changed": CopilotAdapter._read_context,
    "session.model_change": lambda adapter, data: adapter._note_model(data.get("newModel")),
    "session.info": CopilotAdapter._read_info,
    "session.warning": _context(Role.SYSTEM, "data/message"),
    "session.error": lambda adapter, data: adapter.out.api_error("data/message"),
    "session.handoff": _context(Role.SYSTEM, "data/summary"),
    "session.task_complete": lambda adapter, data: adapter.out.answer("data/summary"),
    "session.usage_record": lambda adapter, data: usage.count(adapter.out, data["usage"]),
    "session.compaction_complete": CopilotAdapter._read_compaction,
    "session.shutdown": CopilotAdapter._read_shutdown,
    "user.message": CopilotAdapter._read_user_message,
    "system.message": CopilotAdapter._read_system_message,
    "system.notification": CopilotAdapter._read_notification,
    "assistant.message": CopilotAdapter._read_response,
    "assistant.reasoning": lambda adapter, data: adapter._read_thinking("data/content"),
    "tool.user_requested": lambda adapter, data: adapter.out.shell("data/arguments/command"),
    "tool.execution_start": CopilotAdapter._read_call_start,
    "permission.completed": lambda adapter, data: calls.note_start(adapter.out, data.get("toolCallId")),
    "tool.execution_complete": CopilotAdapter._read_result,
    "skill.invoked": CopilotAdapter._read_skill,
    "skill.invoked_ref": CopilotAdapter._read_skill,
    "subagent.started": CopilotAdapter._read_subagent_start,
    "subagent.failed": _context(Role.SYSTEM, "data/error"),
    "abort": CopilotAdapter._read_abort,
}


def _repository(context: Record) -> str | None:
    """Return the address of the remote, of which the log has only the host and the name."""
    if not (name := text_or_none(context.get("repository"), 400)):
        return None
    if context.get("hostType") == "ado":
        name = "/_git/".join(name.rsplit("/", 1))
    return f"https://{text_or_none(context.get('repositoryHost'), 200) or 'github.com'}/{name}"


ADAPTER = CopilotAdapter
