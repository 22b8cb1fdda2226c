"""This module reads a chat of Copilot Chat, once its log has been replayed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from zlib import crc32

from ....engine.store.content import follow, text_between
from ....engine.store.keys import short_hash
from ....schemas.facts import Lifecycle, Role, Scope, billing_terms
from ....schemas.sources import Version
from ....schemas.times import recorded_time
from ...history import Part
from ...json_ranges import JsonRange
from ...lines import Bytes, Line, LineReader
from ...recording.recorder import UNIQUE_ID_LENGTH, Usage, text_or_none
from ..base import IMAGE_PROMPT, Adapter, Record, as_dict, count_or_none, dicts, hosting
from ..editors import workspace_folder
from ..injected import record_prompt
from ..tools import images_among
from . import CHANGES, calls
from .answers import Answer
from .changes import Chat, Node
from .request import COMPLETE, EDIT, RUNNING, Request, ToolCall

_TEXTS = (None, "markdownContent", "markdownVuln", "inlineReference")
_EDITS = (EDIT, "notebookEditGroup")
# What the client tells or asks the person.
_NOTICES = {"warning": "content/value", "info": "content/value", "confirmation": "message", "hook": "systemMessage"}
_OF_THE_VIEW = frozenset(
    """
    clearToPreviousToolInvocation codeblockUri command disabledClaudeHooks elicitation elicitation2
    elicitationSerialized extensions mcpServersStarting multiDiffData planReview prepareToolInvocation progressMessage
    progressTask progressTaskSerialized pullRequest questionCarousel treeData undoStop workspaceEdit
    """.split()  # noqa: SIM905
)


class VsCodeAdapter(Adapter):
    """This adapter reads every log from its start, so what it remembers need not be saved."""

    is_replayed = True

    def begin_log(self, name: str) -> None:
        self.out.facts.cwd = workspace_folder(self.out.attached_text("workspace"))
        self._at: int | None = None
        # The same in a fork's copy of the current request.
        self._mark = ""
        # Within the current request: the positions of calls, and the results that wait for a sub-agent's own calls.
        self._positions: dict[str, int] = {}
        self._delegations: list[Line] = []

    def replay(self, held: Bytes, version: Version, part: Part) -> tuple[LineReader, Iterator[Line]]:
        has_lines = version.rank == CHANGES
        reader = LineReader(
            held, version.number, part.start if has_lines else part.end, part.end, closed=part.ends_at_gap
        )
        # Of one object, only a part that has its start can be read.
        whole = JsonRange(partial(held.chunks, version.number), 0, 0 if has_lines or part.start else part.end)
        return reader, self._records(Chat(version.number, whole), reader, part)

    def read(self, record: Record) -> None:
        if callable(step := record.get("step")):
            self.out.at = self._at
            step()
        else:
            self.out.unknown(f"change/{record.get('kind')}", record)

    def _records(self, chat: Chat, reader: LineReader, part: Part) -> Iterator[Line]:
        for line in reader:
            is_cut_off = part.ends_at_gap and line[0] + line[1] == part.end
            if not chat.apply(line) and not is_cut_off:
                yield line
        fields = chat.root.members()
        for name in ("creationDate", "customTitle", "repoData"):
            if name in fields:
                yield _step(fields[name], name, self._read_field, name, fields[name])
        for node in fields["requests"].items() if "requests" in fields else ():
            request = Request(node)
            # An event's own record is shown as evidence, so it should be a small one.
            message = request.fields.get("message", node)
            yield _step(message, "request", self._begin_turn, request, message)
            yield from self._response(request)
            ending = request.result.get("errorDetails") or request.fields.get("modelState") or message
            yield _step(ending, "result", self._end_turn, request)

    def _response(self, request: Request) -> Iterator[Line]:
        answer, self._positions = Answer(), {}
        for step in request.steps():
            if isinstance(step, ToolCall):
                yield from self._said(answer.take(before_edit=step.tool == EDIT))
                yield from self._call(step, request)
            elif (part := step.value()) is None:
                yield step.line(None)
            elif (kind := str(as_dict(part).get("kind") or "") or None) in _TEXTS:
                yield from self._said(None if answer.has_room_for(step) else answer.take())
                answer.add(step, as_dict(part))
            elif kind in _EDITS:
                yield from self._said(answer.take(before_edit=True))
            elif kind not in _OF_THE_VIEW:
                yield from self._said(answer.take() if kind != "thinking" or part.get("value") else None)
                yield _step(step, str(kind), self._read_part, step, part)
        yield from self._said(answer.take())
        yield from self._delegated()

    def _said(self, text: tuple[Node, str] | None) -> Iterator[Line]:
        if text:
            yield from self._delegated()
            yield _step(text[0], "answer", self._read_answer, text[1])

    def _call(self, call: ToolCall, request: Request) -> Iterator[Line]:
        node, part = call.part or (call.asked and call.asked.round), as_dict(call.part and call.part.value())
        assert node
        delegates = call.tool == "runSubagent" or follow(part, "toolSpecificData/kind") == "subagent"
        if not (delegates or call.parent):
            yield from self._delegated()
        yield _step(node, "call", self._read_call, call, part)
        result = _step((call.asked and call.asked.result) or node, "call", self._read_result, call, part, request.state)
        if delegates:
            self._delegations.append(result)
        else:
            yield result

    def _delegated(self) -> Iterator[Line]:
        while self._delegations:
            yield self._delegations.pop(0)

    def _identify(self, what: object) -> None:
        self.out.identity = short_hash(f"{self._mark} {what}")

    def _advance_to(self, at: int | None) -> None:
        if at is not None:
            self.out.at = self._at = max(at, self._at or 0)

    def _read_field(self, name: str, node: Node) -> None:
        facts = self.out.facts
        if name == "creationDate":
            self._at = facts.born_at = recorded_time(node.value())
        elif name == "customTitle":
            facts.title = text_or_none(node.value())
        else:
            members = node.members()
            facts.repository, facts.branch = (
                text_or_none(members[key].value()) if key in members else None for key in ("remoteUrl", "localBranch")
            )

    def _begin_turn(self, request: Request, message: Node) -> None:
        out, turn = self.out, self.out.state.turn
        out.at = self._at = recorded_time(request.get("timestamp")) or self._at or out.file_time()
        out.facts.model = _model(request) or out.facts.model
        out.facts.client_version = text_or_none(request.get("agent/extensionVersion"), 40) or out.facts.client_version
        locator = message.locator("text" if "text" in message.members() else "")
        text = str(out.load(locator).value) if "message" in request.fields else None
        # A fork gives its copies new ids and times, but keeps what the model's responses are called.
        first_round = str(follow(request.rounds[0].value(), "id")) if request.rounds else ""
        own = self._mark or f"{self.native_id if 'requestId' not in request.fields else request.get('requestId')}"
        self._mark = str(short_hash(f"{first_round if len(first_round) >= UNIQUE_ID_LENGTH else own} {text}"))
        if text is None and turn and turn.terminal is None:
            return
        self._identify("start")
        out.start_turn()
        self._identify("prompt")
        if text is None:
            return
        out.images = images_among(request.get("variableData/variables"))
        if request.get("isSystemInitiated") or request.get("confirmation"):
            out.context(Role.USER, locator)
        elif text.strip():
            record_prompt(out, locator)
        elif out.images:
            out.prompt(IMAGE_PROMPT)
        self._read_attached(request, text)

    def _read_attached(self, request: Request, prompt: str) -> None:
        out, rendered = self.out, ""
        if node := request.metadata.get("renderedUserMessage"):
            rendered = str(out.load(locator := node.locator("*/text")).value)
            # The prompt stands at its end.
            before = rendered.rfind("<userRequest>")
            self._identify("rendered")
            if rendered.strip() != prompt.strip():
                out.context(Role.USER, text_between(locator, 0, before) if before >= 0 else locator)
        for n, one in dicts(request.get("variableData/variables")):
            key = "code" if "code" in one else "value"
            if type(one.get(key)) is str and one.get("kind") != "image" and one[key] not in rendered:
                self._identify(f"variable {n}")
                out.context(Role.USER, request.fields["variableData"].locator(f"variables/{n}/{key}"))

    def _read_answer(self, locator: str) -> None:
        self._identify(crc32(self.out.load(locator).head(2000)[0].encode()))
        self.out.answer(locator)

    def _read_part(self, node: Node, part: Record) -> None:
        out, kind = self.out, str(part["kind"])
        self._identify(f"{kind} {crc32(str(part.get('value')).encode())}")
        if kind == "thinking":
            out.context(Role.ANALYSIS, node.locator("value/*" if type(part.get("value")) is list else "value"))
        elif path := _NOTICES.get(kind):
            out.context(Role.SYSTEM, node.locator(f"{path}/value" if follow(part, f"{path}/value") else path))
        else:
            out.unknown(f"response/{kind}", part)

    def _read_call(self, call: ToolCall, part: Record) -> None:
        out = self.out
        self._advance_to(call.asked and call.asked.at)
        self._advance_to(recorded_time(follow(part, "toolSpecificData/terminalCommandState/timestamp")))
        out.scope = Scope.SUBAGENT if call.parent else out.scope
        self._identify(f"call {call.id}")
        parent = self._positions.get(call.parent or "")
        self._positions[call.id] = calls.record_call(out, call, part, f"{self._mark} {call.id}", parent).position

    def _read_result(self, call: ToolCall, part: Record, request_state: int) -> None:
        self.out.scope = Scope.SUBAGENT if call.parent else self.out.scope
        self._identify(f"result {call.id}")
        calls.record_result(self.out, call, part, f"{self._mark} {call.id}", request_state)

    def _end_turn(self, request: Request) -> None:
        out, started_at = self.out, recorded_time(request.get("timestamp"))
        elapsed = count_or_none(request.get("result/timings/totalElapsed"))
        ended_at = request.get("modelState/completedAt") or (started_at and elapsed and started_at + elapsed)
        self._advance_to(recorded_time(ended_at))
        self._read_summaries(request)
        if error := request.result.get("errorDetails"):
            self._identify("error")
            out.api_error(error.locator("message"))
        for n, (model, usage) in enumerate(_usages(request)):
            self._identify(f"usage {n}")
            out.usage(None, model, usage, auxiliary=n > 0)
        if (turn := out.state.turn) and request.state != RUNNING:
            self._identify("end")
            out.end_turn(Lifecycle.COMPLETED if request.state == COMPLETE else Lifecycle.ABORTED)
        # It was undone, and goes when the next prompt is sent. A request that is undone in part names where.
        if turn and request.get("shouldBeRemovedOnSend") and not request.get("shouldBeRemovedOnSend/afterUndoStop"):
            out.undo_from(turn.mark)

    def _read_summaries(self, request: Request) -> None:
        listed, single = request.metadata.get("summaries"), request.metadata.get("summary")
        for n, node in enumerate((listed.items() if listed else []) or ([single] if single else [])):
            if follow(node.value(), "text"):
                self._identify(f"summary {n}")
                self.out.compaction(node.locator("text"))


def _step(node: Node, kind: str, read: Callable[..., None], *arguments: Any) -> Line:
    """Return a record that is read by one call. Its text tells that something is lost if that call fails."""
    return node.line({"type": kind, "step": partial(read, *arguments), "text": kind})


def _model(request: Request) -> str | None:
    vendor, _, chosen = (text_or_none(request.get("modelId"), 200) or "").partition("/")
    if (chosen or vendor) not in ("", "auto"):
        return chosen or vendor
    return text_or_none(request.get("result/metadata/resolvedModel"), 200)


def _usages(request: Request) -> Iterator[tuple[Any, Usage]]:
    """Yield a turn's tokens by model. Without totals, the input is only that of the turn's last response."""
    billing = billing_terms(hosting=hosting(str(request.get("modelId")).partition("/")[0]))
    if totals := dicts(request.get("modelTotals")):
        for _, one in totals:
            given, cached, output = (count_or_none(one.get(f"{kind}Tokens")) for kind in ("input", "cached", "output"))
            has_cache = (given or 0) >= (cached or 0)
            usage = Usage(given, cached, None, output, input_includes_cache=has_cache, billing=billing)
            yield one.get("model") or _model(request), usage
        return
    given, output = (
        next((count for path in paths if (count := count_or_none(request.get(path))) is not None), None)
        for paths in (
            ("promptTokens", "result/metadata/promptTokens", "result/usage/promptTokens"),
            ("completionTokens", "result/metadata/outputTokens", "result/usage/completionTokens"),
        )
    )
    if given or output:
        yield _model(request), Usage(given, output=output, billing=billing)


ADAPTER = VsCodeAdapter
