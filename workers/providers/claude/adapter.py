"""Claude Code's rows. One response is several rows, and most `user` rows are not prompts."""

import re
from typing import Any

from msgspec import Struct

from ....engine.store.content import follow, literal
from ....engine.store.keys import short_hash
from ....schemas.facts import Completeness, Role, Scope, State, Strength
from ....schemas.times import recorded_time
from ...recording.recorder import Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, dicts
from ..injected import is_injected

_COMMAND_PART = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)
# Older releases announce a skill that the model chose as if it were a command.
_SKILL_NOTICE = re.compile(r'<command-message>The "[^"]*" skill is ')
_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (-?\d{1,9})\b")
_SAVED_TO = re.compile(r"saved to: (.+)")
_TRUNCATED = re.compile(r"\n\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.")
_NOT_RUN_TO_END = ("[Request interrupted by user", "The user doesn't want to proceed with this tool use")
_NO_TURN = -1


class ClaudeState(Struct, array_like=True):
    has_custom_title: bool = False
    # Of the side log: the model that the last request was sent to.
    side_model: str | None = None


class ClaudeAdapter(Adapter):
    State = ClaudeState
    state: ClaudeState

    def begin_log(self, name: str) -> None:
        if name == "agent":
            self.out.facts.scope = Scope.SUBAGENT

    def read(self, record: Record) -> None:
        out, facts = self.out, self.out.facts
        if "timestamp" in record:
            out.at = recorded_time(record["timestamp"])
            if facts.born_at is None:
                facts.born_at = out.at
        kind, uuid = record.get("type"), record.get("uuid")
        if facts.cwd is None and "cwd" in record:
            self._read_first_row(record)
        if record.get("isSidechain") is True and facts.scope == Scope.MAIN:
            out.scope = Scope.SUBAGENT
            out.count("sidechain-record")
        if type(uuid) is str:
            out.identity = short_hash(uuid)
            if out.seen.get(out.identity) is not None:
                return out.count("ignored-duplicate-uuid")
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
        """A compaction's request has no row in the transcript, and its usage is only here."""
        self.out.at = recorded_time(record.get("timestamp"))
        call = as_dict(record.get("attachment"))
        self.state.side_model = text_or_none(follow(call, "sent/model")) or self.state.side_model
        if type(usage := follow(call, "came/usage")) is dict:
            response = follow(call, "came/requestId") or record.get("uuid")
            self.out.usage(response, self.state.side_model, _usage(usage))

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
            out.context(Role.SYSTEM, _text_path("message/content", content))
            return
        if type(content) is str:
            out.answer("message/content")
        for n, block in dicts(content):
            kind = block.get("type")
            if kind == "text":
                out.answer(f"message/content/{n}/text")
            elif kind == "thinking":
                out.context(Role.ANALYSIS, f"message/content/{n}/thinking")
            elif kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
                call = out.calls.invoke(block.get("id"), block.get("name"), f"message/content/{n}/input")
                if call.tool == "Skill":
                    given = as_dict(block.get("input"))
                    call.memo = {"skill": text_or_none(given.get("skill") or given.get("name") or given.get("command"))}
            elif "tool_use_id" in block:
                self._read_server_result(block, f"message/content/{n}/content")
        if type(usage := message.get("usage")) is dict:
            out.usage(message.get("id") or record.get("requestId"), model, _usage(usage))

    def _read_server_result(self, block: Record, base: str) -> None:
        """Of a search's results only the titles are readable. The rest is encrypted."""
        content = block.get("content")
        failed = block.get("is_error") or str(follow(content, "type")).endswith("_error")
        path = f"{base}/*/title" if follow(content, "0/type") == "web_search_result" else _text_path(base, content)
        self.out.calls.result(block["tool_use_id"], path, State.FAILED if failed else State.COMPLETED)

    def _read_user(self, record: Record) -> None:
        out, content = self.out, record["message"].get("content")
        blocks = dicts(content)
        results = [(n, block) for n, block in blocks if block.get("type") == "tool_result"]
        for n, block in results:
            self._read_result(record, block, f"message/content/{n}/content")
        path = _text_path("message/content", content)
        if results:
            if len(results) < len(content):
                out.context(Role.USER, path)
        elif record.get("isCompactSummary"):
            out.compaction(path)
        elif record.get("isMeta") or self._is_notice(record):
            out.context(Role.USER, path)
        elif out.scope != out.facts.scope:
            out.aside(path)
        else:
            self._read_typed(record, "message/content", content)

    def _is_notice(self, record: Record) -> bool:
        """Whether the client says that the row's turn did not begin with a person."""
        origin = text_or_none(record.get("turnOrigin")) if self.out.scope == Scope.MAIN else None
        return origin not in (None, "human", "sdk") or follow(record, "origin/kind") == "task-notification"

    def _read_typed(self, record: Record, base: str, content: Any) -> None:
        """A row that may hold what a person sent, perhaps beside text that the client added."""
        out = self.out
        texts = [content] if type(content) is str else [block.get("text") for _, block in dicts(content)]
        texts = [text for text in texts if type(text) is str and text.strip()]
        typed = [text for text in texts if not is_injected(text)]
        path = _text_path(base, content)
        if texts and (command := _custom_command(record, texts[0])):
            self._prompt(record, literal(command))
        elif not typed or record.get("rowSource") == "harness":
            out.context(Role.USER, path)
            if not texts and any(block.get("type") in ("image", "document") for _, block in dicts(content)):
                self._prompt(record, IMAGE_PROMPT)
        elif len(typed) == len(texts):
            self._prompt(record, path)
        else:
            self._prompt(record, literal("\n\n".join(typed)))
            out.context(Role.USER, literal("\n\n".join(text for text in texts if text not in typed)))

    def _prompt(self, record: Record, locator: str) -> None:
        """A prompt that continues from an earlier turn's row is a rewind: the turns between were undone."""
        out, parent = self.out, record.get("parentUuid")
        continued = out.seen.get(short_hash(parent)) if type(parent) is str else None
        if continued is not None and out.state.turn and continued < out.state.turn.position:
            out.undo_from(continued + 1)
        out.prompt(locator)

    def _read_result(self, record: Record, block: Record, base: str) -> None:
        out, path = self.out, _text_path(base, block.get("content"))
        text = follow(record, path)
        text = text if type(text) is str else ""
        detail = as_dict(record.get("toolUseResult"))
        state, exit_code, completeness = State.COMPLETED, None, Completeness.FULL
        if block.get("is_error"):
            denial = record.get("toolDenialKind")
            cut_off = denial in ("user-rejected", "interrupted") if denial else text.startswith(_NOT_RUN_TO_END)
            state = State.CANCELLED if cut_off or detail.get("interrupted") is True else State.FAILED
            exit_code = int(code[1]) if (code := _EXIT_CODE.match(text)) else None
        if text.startswith("<persisted-output>"):
            saved = detail.get("persistedOutputPath") or ((match := _SAVED_TO.search(text)) and match[1])
            side_file = out.attachment("tool-results/" + re.split(r"[/\\]", str(saved).strip())[-1])
            path, completeness = (side_file, completeness) if side_file else (path, Completeness.TRUNCATED)
        elif len(text) > 9000 and _TRUNCATED.search(text):
            completeness = Completeness.TRUNCATED
        duration = detail.get("durationMs", detail.get("totalDurationMs"))
        call = out.calls.result(block.get("tool_use_id", ""), path, state, exit_code, duration, completeness)
        if call and call.memo and call.memo["skill"] and state == State.COMPLETED:
            out.calls.skill(call.memo["skill"], Strength.CONFIRMED, "claude-skill-tool-success")

    def _read_other(self, kind: Any, record: Record) -> None:
        out = self.out
        if kind == "attachment":
            attachment = record["attachment"]
            if attachment.get("type") == "queued_command":
                prompt = attachment.get("prompt")
                if attachment.get("commandMode", "prompt") == "prompt" and out.scope == out.facts.scope:
                    self._read_typed(record, "attachment/prompt", prompt)
                else:
                    out.context(Role.USER, _text_path("attachment/prompt", prompt))
        elif kind == "system":
            paths = ("content", "error/formatted", "error/message")
            if path := next((path for path in paths if type(follow(record, path)) is str), None):
                out.context(Role.SYSTEM, path)
        elif kind == "custom-title" and (title := text_or_none(record.get("customTitle"))):
            out.facts.title, self.state.has_custom_title = title, True
        elif kind == "ai-title" and not self.state.has_custom_title:
            out.facts.title = text_or_none(record.get("aiTitle")) or out.facts.title
        elif kind == "summary" and (title := text_or_none(record.get("summary"))):
            out.title_for(short_hash(str(record.get("leafUuid"))), title)


def _text_path(base: str, content: Any) -> str:
    return f"{base}/*/text" if type(content) is list else base


def _custom_command(record: Record, text: str) -> str | None:
    """A custom slash command as it was typed. Built-in ones name the command first, and start no turn."""
    text = text.lstrip()
    if not (text.startswith("<command-message>") or (text.startswith("<command-name>") and record.get("turnOrigin"))):
        return None
    if _SKILL_NOTICE.match(text):
        return None
    parts = dict(_COMMAND_PART.findall(text))
    return (
        f"/{parts['name'].strip().removeprefix('/')} {parts.get('args', '').strip()}".strip()
        if "name" in parts
        else None
    )


def _usage(usage: Record) -> Usage:
    return Usage(
        usage.get("input_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("cache_creation_input_tokens"),
        usage.get("output_tokens"),
        as_dict(usage.get("output_tokens_details")).get("thinking_tokens"),
    )
