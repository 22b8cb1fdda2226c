"""This module reads Claude Code's rows. One response is several rows, and most `user` rows are not prompts."""

import re
from typing import Any

from ....engine.store.content import follow, literal, text_between
from ....engine.store.keys import short_hash
from ....schemas.facts import Completeness, Form, Milestone, Role, Scope, State, Strength
from ....schemas.times import recorded_time
from ...recording.recorder import Recorder, text_or_none
from ..base import COPIED_FROM, IMAGE_PROMPT, Adapter, Record, as_dict, dicts, text_path
from ..injected import element_text, elements, is_injected, preamble_length, record_prompt
from ..tools import images_among
from . import outcomes
from .queue import MessageQueue, digest_of, is_built_in_command
from .state import ClaudeState
from .usage import record_usage, response_name

# Older releases announce a skill that the model chose as if it were a command.
_SKILL_NOTICE = re.compile(r'<command-message>The "[^"]*" skill is ')
# The start of a skill's text. A command that is no skill has no folder.
_SKILL_FOLDER = re.compile(r"Base directory for this skill: (?:.*plugins[/\\]cache[/\\][^/\\\n]+[/\\]([^/\\\n]+))?")
_SAVED_TO = re.compile(r"saved to: (.+)")
_TRUNCATED = re.compile(r"\n\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.")
_SHELL_OUTPUT = re.compile(r"</?bash-std(?:out|err)>")
_POLLING_TOOLS = ("TaskOutput", "BashOutput")
_SUGGESTING_AGENT = "aprompt_suggestion-"
_NO_TURN = -1
# Rows that repeat others, or hold the client's state.
_BOOKKEEPING = frozenset(
    """
    agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route api-request-shape
    atis-latch attribution-snapshot call-started content-replacement cost-state custom-title file-history-delta
    file-history-snapshot last-prompt mode permission-mode pr-link progress result saved_hook_context summary tag
    task-summary tools-used worktree-state
    """.split()  # noqa: SIM905
)
_SILENT_SYSTEM_ROWS = ("api_error", "api_retry", "stop_hook_summary", "turn_duration")
_BLOCKS_WITHOUT_TEXT = ("image", "document", "tool_result", "redacted_thinking")


class ClaudeAdapter(Adapter):
    State = ClaudeState
    state: ClaudeState

    def __init__(self, out: Recorder, state: ClaudeState, native_id: str) -> None:
        super().__init__(out, state, native_id)
        self._queue = MessageQueue(state)
        # Each row of a response repeats its usage, most often unchanged.
        self._counted: tuple[str | None, Record] | None = None

    def begin_log(self, name: str) -> None:
        if name == "agent":
            self.out.facts.scope = Scope.SUBAGENT
            self._mark_housekeeping(False)

    def read(self, record: Record) -> None:
        out, facts = self.out, self.out.facts
        if "timestamp" in record:
            out.at = recorded_time(record["timestamp"])
            if facts.born_at is None:
                facts.born_at = out.at
        kind, uuid = record.get("type"), record.get("uuid")
        if facts.cwd is None and "cwd" in record:
            self._read_first_row(record)
        if COPIED_FROM in record:
            self.note_copy(record)
        if record.get("slug", facts.alias) != facts.alias and facts.scope == Scope.MAIN:
            facts.alias = text_or_none(record["slug"], 200)
        if record.get("version", facts.client_version) != facts.client_version:
            facts.client_version = text_or_none(record["version"], 40)
        if record.get("isSidechain") is True and facts.scope == Scope.MAIN:
            out.scope = Scope.SUBAGENT
            out.count("sidechain-record")
        elif facts.scope == Scope.MAIN and kind in ("user", "assistant"):
            self._mark_housekeeping(False)
        if type(uuid) is str:
            out.identity = short_hash(uuid)
            if out.seen.get(out.identity) is not None:
                return out.count("ignored-duplicate-uuid")
        if out.scope == facts.scope and (branch := text_or_none(record.get("gitBranch"))):
            out.state.logs_its_branch = True
            out.milestone(Milestone.BRANCH, branch)
        if kind == "assistant":
            self._read_assistant(record)
        elif kind == "user":
            self._read_user(record)
        else:
            self._read_other(kind, record)
        if out.identity is not None:
            turn = out.state.turn
            out.seen.put(out.identity, turn.position if turn else _NO_TURN)
        return None

    def read_side_log(self, record: Record) -> None:
        """Record the usage of a compaction's request, which has no row in the transcript."""
        self.out.at = recorded_time(record.get("timestamp"))
        call = as_dict(record.get("attachment"))
        self.state.side_model = text_or_none(follow(call, "sent/model")) or self.state.side_model
        if type(usage := follow(call, "came/usage")) is dict:
            response = follow(call, "came/requestId") or record.get("uuid")
            record_usage(self.out, response, self.state.side_model, usage)

    def read_note(self, name: str, record: Record) -> str | None:
        return text_or_none(record.get("customTitle" if name == "title" else "description"))

    def _read_first_row(self, record: Record) -> None:
        facts = self.out.facts
        facts.cwd, facts.branch = text_or_none(record["cwd"]), text_or_none(record.get("gitBranch"))
        facts.originator = text_or_none(record.get("entrypoint"))
        # A sub-agent's rows carry its parent's id, and so may rows that were copied.
        self._note_parent(record.get("sessionId"))

    def _note_parent(self, session: Any) -> None:
        if (parent := text_or_none(session)) and parent.lower() != self.native_id.lower():
            self.out.facts.parent = parent

    def _read_assistant(self, record: Record) -> None:
        out, message = self.out, record["message"]
        content, model = message.get("content"), message.get("model")
        if "requestSessionId" in record and out.facts.scope == Scope.MAIN:
            self._note_parent(record["requestSessionId"])
        if model == "<synthetic>" or record.get("isApiErrorMessage"):
            form = Form.API_ERROR if record.get("isApiErrorMessage") else None
            out.context(Role.SYSTEM, text_path("message/content", content), form=form)
            return
        if (response := text_or_none(response_name(record, message), 400)) != self.state.last_response:
            self.state.last_response, self.state.feedback, self.state.command = response, None, None
            self._queue.note_new_response()
        if out.facts.scope == Scope.SUBAGENT and not out.state.prompts:
            self._note_missing_task(record, content)
        if type(content) is str:
            out.answer("message/content")
        elif type(content) is not list:
            out.unknown("assistant in a new shape", message)
        for n, block in dicts(content):
            kind = block.get("type")
            if kind == "text" and "text" in block:
                out.answer(f"message/content/{n}/text")
            elif kind == "thinking":
                out.context(Role.ANALYSIS, f"message/content/{n}/thinking")
            elif kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
                call = out.calls.invoke(block.get("id"), block.get("name"), f"message/content/{n}/input")
                call.memo = _memo(call.tool, as_dict(block.get("input")), response)
            elif "tool_use_id" in block:
                self._read_server_result(block, f"message/content/{n}/content")
            elif kind == "compaction":
                out.compaction(f"message/content/{n}/content")
            elif kind not in _BLOCKS_WITHOUT_TEXT:
                out.unknown(f"assistant/{kind}", block)
        if type(usage := message.get("usage")) is dict and (response is None or (response, usage) != self._counted):
            self._counted = (response, usage) if "output_tokens" in usage else None
            record_usage(out, response, model, usage)

    def _note_missing_task(self, record: Record, content: Any) -> None:
        """Mark a sub-agent whose task was not logged, as in some releases.

        One that only answers, and calls nothing, was a warm-up.
        """
        if any(block.get("type") == "tool_use" for _, block in dicts(content)):
            self._mark_housekeeping(False)
        elif not self.out.state.has_conversation and record.get("parentUuid") is None:
            self._mark_housekeeping(True)

    def _mark_housekeeping(self, is_warm_up: bool) -> None:
        """Mark a session that the client ran for itself. A row of real work takes a warm-up's mark away."""
        self.out.facts.housekeeping = is_warm_up or self.native_id.startswith(_SUGGESTING_AGENT)

    def _read_server_result(self, block: Record, base: str) -> None:
        """Record a server tool's result. Of a search's results only the titles are readable. The rest is encrypted."""
        content = block.get("content")
        failed = block.get("is_error") or str(follow(content, "type")).endswith("_error")
        path = f"{base}/*/title" if follow(content, "0/type") == "web_search_result" else text_path(base, content)
        self.out.calls.result(block["tool_use_id"], path, State.FAILED if failed else State.COMPLETED)

    def _read_user(self, record: Record) -> None:
        out, content = self.out, record["message"].get("content")
        path, has_results = text_path("message/content", content), False
        if type(content) not in (str, list):
            out.unknown("user in a new shape", record["message"])
        for n, block in dicts(content):
            if block.get("type") == "tool_result":
                has_results = True
                self._read_result(record, block, f"message/content/{n}/content")
            elif "text" not in block and block.get("type") not in _BLOCKS_WITHOUT_TEXT:
                out.unknown(f"user/{block.get('type')}", block)
        if has_results:
            self._queue.note_result()
            if any(block.get("type") == "text" for _, block in dicts(content)):
                self._read_mid_turn(record, "message/content", content, is_typed=not record.get("isMeta"))
            return
        if record.get("isCompactSummary"):
            out.compaction(path)
            return
        text = _text_at(record, path)
        if record.get("isSidechain") is True and not record.get("isMeta") and not is_injected(text):
            self._mark_housekeeping(text.strip() == "Warmup" and not out.state.has_conversation)
        is_new = self._queue.note_row(_custom_command(record, [text]) or text)
        is_first_task = out.scope == Scope.SUBAGENT and not out.state.prompts
        if record.get("isMeta") or self._is_notice(record):
            self._read_notice(path)
            self._note_typed_skill(text)
        elif out.scope != out.facts.scope:
            out.aside(path)
        elif is_first_task and is_injected(text) and (task := element_text(text, "teammate-message")):
            out.prompt(text_between(path, start := text.index(task), start + len(task)))
        elif is_new:
            self._read_typed(record, "message/content", content, branches=True)

    def _note_typed_skill(self, text: str) -> None:
        """Record the skill behind a slash command, under the name that the Skill tool knows it by."""
        if (command := self.state.command) and (folder := _SKILL_FOLDER.match(text)):
            name = f"{folder[1]}:{command}" if folder[1] and ":" not in command else command
            self.out.calls.skill(name, Strength.CONFIRMED, "structured-skill-injection")
            self.state.command = None

    def _is_notice(self, record: Record) -> bool:
        """Return whether the client says that the row's turn did not begin with a person."""
        origin = text_or_none(record.get("turnOrigin")) if self.out.scope == Scope.MAIN else None
        return origin not in (None, "human", "sdk") or follow(record, "origin/kind") == "task-notification"

    def _read_mid_turn(self, record: Record, base: str, content: Any, *, is_typed: bool) -> None:
        """Read a message that reached the model during a turn. The queue's rows may tell of it too."""
        path = text_path(base, content)
        if not self._queue.is_new(text := _text_at(record, path)):
            return
        if is_typed and not is_built_in_command(text) and self.out.scope == self.out.facts.scope:
            self._read_typed(record, base, content, branches=False)
        else:
            self._read_notice(path)

    def _read_typed(self, record: Record, base: str, content: Any, *, branches: bool) -> None:
        """Read a row that may hold what a person sent, perhaps beside text that the client added."""
        out, path = self.out, text_path(base, content)
        texts = [content] if type(content) is str else [block.get("text") for _, block in dicts(content)]
        texts = [text for text in texts if type(text) is str and text.strip()]
        typed = [text for text in texts if not is_injected(text)]
        added = [text for text in texts if text not in typed]
        has_image = any(block.get("type") in ("image", "document") for _, block in dicts(content))
        if command := _custom_command(record, texts):
            prompt, self.state.command = literal(command), command.split()[0][1:200]
            added = [text[:length] for text in texts if (length := preamble_length(text))]
        elif typed and record.get("rowSource") != "harness":
            # The first text's preamble is cut off below.
            added += [text[:length] for text in typed[1:] if (length := preamble_length(text))]
            words = [typed[0], *(text[preamble_length(text) :] for text in typed[1:])]
            prompt = literal("\n\n".join(words)) if added else path
        elif has_image and all(preamble_length(text) == len(text) for text in texts):
            prompt = IMAGE_PROMPT
        else:
            self._read_notice(path)
            return
        if branches:
            self._note_rewind(record)
        out.images = images_among(content)
        record_prompt(out, prompt)
        if branches and out.state.turn:
            self.state.last_branch = out.state.turn.position
        if added:
            self._read_notice(literal("\n\n".join(added)))

    def _note_rewind(self, record: Record) -> None:
        """Mark the turns that a rewind undid.

        A prompt that continues from a row before the last prompt is a rewind: the turns between were undone.
        """
        out, parent = self.out, record.get("parentUuid")
        continued = out.seen.get(short_hash(parent)) if type(parent) is str else None
        if continued is not None and continued < self.state.last_branch:
            out.undo_from(continued + 1)

    def _read_notice(self, locator: str) -> None:
        """Read text that the client sent in the user's role, which may tell the end of a background command."""
        out = self.out
        text = value if type(value := out.load(locator).value) is str else ""
        if text.startswith("<bash-input>") and (command := next(elements(text, "bash-input"), None)):
            out.shell(text_between(locator, *command))
            if output := _SHELL_OUTPUT.search(text, command[1]):
                out.shell_output(text_between(locator, output.start(), len(text)))
        elif _SHELL_OUTPUT.match(text) and _SHELL_OUTPUT.sub("", text).strip():
            out.shell_output(locator)
        else:
            out.context(Role.USER, locator)
            if out.state.running:
                self._end_announced_commands(text)

    def _end_announced_commands(self, text: str) -> None:
        for task, ending, summary in outcomes.endings_in_notices(text):
            self.out.calls.end_running(task, literal(summary), *ending)

    def _read_result(self, record: Record, block: Record, base: str) -> None:
        out, path, call_id = self.out, text_path(base, block.get("content")), block.get("tool_use_id", "")
        if follow(block, "content/0/type") == "tool_reference":
            path = f"{base}/*/tool_name"
        text, detail = _text_at(record, path), as_dict(record.get("toolUseResult"))
        call = out.calls.waiting(call_id)
        memo = (call and call.memo) or {}
        ending, task, polled, header = outcomes.ending_of_call(record, block, text), None, None, None
        if ending.state == State.FAILED and out.facts.housekeeping:
            # The client refuses every call of its own housekeeping sessions.
            ending = outcomes.Ending(State.CANCELLED)
        elif ending.state == State.COMPLETED and call and call.command is not None:
            task = outcomes.background_task(detail, text)
        elif ending.state == State.COMPLETED and memo.get("polls"):
            told, header = outcomes.ending_in_poll(text)
            if told and out.calls.is_running(memo["polls"]):
                ending, polled = told, memo["polls"]
            else:
                out.calls.note_output(memo["polls"], path)
        output, completeness = self._whole_output(path, text, detail)
        duration = detail.get("durationMs", detail.get("totalDurationMs"))
        out.calls.result(
            call_id, output, *ending, duration, completeness, header=header, leaves_running=task, reports_on=polled
        )
        out.calls.skill_of(call, ending.state, "claude-skill-tool-success")
        if memo.get("response"):
            out.tool_searches(memo["response"], detail.get("searchCount"))
        if block.get("is_error") and (span := outcomes.feedback_span(text)):
            self._read_feedback(text_between(path, *span), text[slice(*span)])

    def _whole_output(self, path: str, text: str, detail: Record) -> tuple[str, int]:
        """Return where the most of a result's text is, and whether that is all of it."""
        if text.startswith("<persisted-output>"):
            saved = detail.get("persistedOutputPath") or ((match := _SAVED_TO.search(text)) and match[1])
            side_file = self.out.attachment("tool-results/" + re.split(r"[/\\]", str(saved).strip())[-1])
            return (side_file, Completeness.FULL) if side_file else (path, Completeness.TRUNCATED)
        is_cut = len(text) > 9000 and _TRUNCATED.search(text)
        return path, Completeness.TRUNCATED if is_cut else Completeness.FULL

    def _read_feedback(self, locator: str, text: str) -> None:
        if (digest := digest_of(text)) != self.state.feedback and self.out.scope == self.out.facts.scope:
            self.state.feedback = digest
            self.out.prompt(locator)

    def _read_queue_operation(self, record: Record) -> None:
        out, operation = self.out, record.get("operation")
        path = text_path("content", record.get("content"))
        text = _text_at(record, path)
        if operation == "enqueue":
            self._queue.enqueue(text, out.from_later_record(path), out.at)
            self._end_announced_commands(text)
        elif operation == "dequeue":
            self._queue.dequeue(text)
        elif operation == "popAll":
            self._queue.take_back(text)
        elif operation != "remove":
            out.unknown(f"queue-operation/{operation}", record)
        elif (message := self._queue.remove(text)) and message.locator:
            out.identity = message.identity
            if message.is_prompt:
                record_prompt(out, message.locator)
            else:
                self._read_notice(message.locator)

    def _read_other(self, kind: Any, record: Record) -> None:
        out = self.out
        if kind == "attachment":
            attachment = record["attachment"]
            if attachment.get("type") == "queued_command":
                is_typed = attachment.get("commandMode", "prompt") == "prompt" and not attachment.get("isMeta")
                self._read_mid_turn(record, "attachment/prompt", attachment["prompt"], is_typed=is_typed)
        elif kind == "queue-operation":
            self._read_queue_operation(record)
        elif kind == "system":
            paths = ("content", "error/formatted", "error/message")
            if path := next((path for path in paths if type(follow(record, path)) is str), None):
                is_error = record.get("subtype") in ("api_error", "api_retry")
                out.context(Role.SYSTEM, path, form=Form.API_ERROR if is_error else None)
            elif record.get("subtype") not in _SILENT_SYSTEM_ROWS:
                out.unknown(f"system/{record.get('subtype')}", record)
        elif kind == "custom-title" and (title := text_or_none(record.get("customTitle"))):
            out.facts.title, self.state.has_custom_title = title, True
        elif kind == "ai-title" and not self.state.has_custom_title:
            out.facts.title = text_or_none(record.get("aiTitle")) or out.facts.title
        elif kind == "summary" and (title := text_or_none(record.get("summary"))):
            out.title_for(short_hash(str(record.get("leafUuid"))), title)
        elif kind == "pr-link" and (address := text_or_none(record.get("prUrl"))):
            out.milestone(Milestone.PULL_REQUEST, address)
        elif kind not in _BOOKKEEPING:
            out.unknown(self.kind_of(record), record)


def _memo(tool: str, given: Record, response: str | None) -> Record | None:
    """Return what must be known of a call when its result comes."""
    if tool in _POLLING_TOOLS:
        return {"polls": text_or_none(given.get("task_id") or given.get("bash_id"), 200)}
    return {"response": response} if tool == "WebSearch" else None


def _text_at(record: Record, path: str) -> str:
    text = follow(record, path)
    return text if type(text) is str else ""


def _custom_command(record: Record, texts: list[str]) -> str | None:
    """Return a custom slash command as it was typed. Built-in ones name the command first, and start no turn."""
    text = next(filter(None, (text[preamble_length(text) :].lstrip() for text in texts)), "")
    if not (text.startswith("<command-message>") or (text.startswith("<command-name>") and record.get("turnOrigin"))):
        return None
    if _SKILL_NOTICE.match(text):
        return None
    name, arguments = element_text(text, "command-name"), element_text(text, "command-args")
    return None if name is None else f"/{name.removeprefix('/')} {arguments or ''}".strip()


ADAPTER = ClaudeAdapter
