"""This module records what an adapter tells the store: messages, turns, usage and lifecycle.

Calls go to `Recorder.calls`.
"""

import unicodedata
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple
from zlib import crc32

from ...engine.model import titles
from ...engine.store import records
from ...engine.store.checkpoints import Seen
from ...engine.store.content import Content, SessionContent, literal
from ...engine.store.keys import digest, short_hash
from ...engine.store.packing import packed_text
from ...schemas.facts import Completeness, Form, Kind, Lifecycle, Role, Scope
from ...schemas.sources import Version
from . import drift
from .calls import Calls, canonical_name
from .events import EventLog
from .state import RecordingState, Turn

UNDO_DEPTH = 512
_WANTED_FILES = 1000
# A shorter id is a counter, which unrelated sessions share.
UNIQUE_ID_LENGTH = 16
_COUNT_BITS = 31
# How much of its head and of its tail a long prompt keeps.
_PROBLEM_BYTES = (48 << 10, 16 << 10)


class Usage(NamedTuple):
    """This counts the tokens of one model response, as the provider states it. `output` includes reasoning."""

    input: object = None
    cached_input: object = None
    cache_write_input: object = None
    output: object = None
    reasoning: object = None
    total: object = None
    input_includes_cache: bool = False
    # The part of `cache_write_input` that went to the one-hour cache.
    one_hour_write: object = None
    searches: object = None
    # From schemas.facts.billing_terms.
    billing: str | None = None


def text_or_none(value: object, limit: int = 4096) -> str | None:
    """Return a record's value as a short string, or None if it is empty or no string."""
    return value[:limit].replace("\0", "\ufffd") if type(value) is str and value else None


class Recorder(EventLog):
    def __init__(
        self,
        session: int,
        provider: str,
        secret: bytes,
        state: RecordingState,
        content: SessionContent,
        attachments: dict[str, Version],
        seen: Seen,
        staging: BinaryIO,
    ) -> None:
        super().__init__(session, state, content, seen, staging)
        self.calls = Calls(self, provider, secret)
        self._attachments = attachments
        # Of the file that is being read.
        self.modified_at = 0

    def file_time(self) -> int:
        """Return the log's modification time, for records that have none. When it moves, the session is read again."""
        self.state.file_time = self.modified_at
        return self.modified_at

    def attachment(self, name: str) -> str | None:
        """Return the locator of a side file. If it is missing and turns up later, the session is read again."""
        if version := self._attachments.get(name):
            self.crc = crc32(version.digest, self.crc)
            return f"@{version.number}:{version.size}"
        if len(self.state.wanted) < _WANTED_FILES:
            self.state.wanted.append(name)
        return None

    def attached_text(self, name: str) -> str | None:
        """Return the text of a side file that holds one short fact."""
        locator = self.attachment(name)
        return text_or_none(locator and self.load(locator).head(4096)[0])

    def start_turn(self, provider_id: object = None, mark: object = None) -> None:
        """Record that the provider begins a turn. The next prompt is its prompt; with none it is still a turn."""
        self._open_turn(mark)
        assert self.state.turn
        self.state.turn.provider_id = turn_id = text_or_none(provider_id, 200)
        self.state.context = turn_id or self.state.context
        identity = self.identity or (short_hash(turn_id) if turn_id else None)
        self._lifecycle(Lifecycle.STARTED, identity, turn_id)
        if identity and len(turn_id or "") >= UNIQUE_ID_LENGTH:
            self._anchor(identity)

    def end_turn(self, terminal: int, provider_id: object = None) -> None:
        turn, turn_id = self.state.turn, text_or_none(provider_id, 200)
        if turn and turn.terminal is None and (None in (turn_id, turn.provider_id) or turn_id == turn.provider_id):
            turn.terminal = terminal
        else:
            self.count("ambiguous-turn-terminal")
        self._lifecycle(terminal, self.identity or short_hash(f"{self.state.context} ends"), turn_id)

    def end_open_turn(self, terminal: int) -> None:
        """End the turn unless it has ended, for a provider that also logs ends which are no turn's."""
        if (turn := self.state.turn) and turn.terminal is None:
            self.end_turn(terminal)

    def prompt(
        self, locator: str, mark: object = None, completeness: int = Completeness.FULL, *, form: int | None = None
    ) -> None:
        """Record what a person sent, or a sub-agent's task.

        `mark` is the record's place as `undo_from` will count it.
        """
        state = self.state
        locator, content = self._message(locator)
        turn = state.turn
        if not turn or turn.prompt is not None or turn.answer is not None or turn.terminal is not None:
            running = turn.provider_id if turn and turn.terminal is None else None
            turn = self._open_turn(mark)
            turn.provider_id = running
        turn.problem, turn.at = _excerpt(content, *_PROBLEM_BYTES), self.at
        if not turn.provider_id:
            state.context = str(short_hash(state.context + turn.problem))
        if not state.has_telling_title:
            title = titles.title_from(turn.problem)
            state.has_telling_title = titles.names_a_subject(title)
            self.facts.prompt_title = title if state.has_telling_title else self.facts.prompt_title or title
        identity = self._identity("prompt", turn.problem)
        detail = None if form is None else {"form": form}
        turn.prompt = self.emit(
            Kind.VISIBLE_MESSAGE, identity, Role.USER, locator, content, completeness, detail=detail
        )
        if self.identity:
            self._anchor(self.identity)
        state.prompts, state.has_conversation = state.prompts + 1, True
        state.active_marks.append(turn.mark)
        del state.active_marks[: -UNDO_DEPTH - 1]
        self._sign(turn, turn.problem)

    def add_to_prompt(self, locator: str) -> None:
        """Record a further part of the current prompt, from a record of its own."""
        turn, (locator, content) = self.state.turn, self._message(locator)
        assert turn
        text = _excerpt(content, *_PROBLEM_BYTES)
        turn.problem = _excerpt(Content(f"{turn.problem}\n\n{text}"), *_PROBLEM_BYTES)
        self.emit(Kind.VISIBLE_MESSAGE, self._identity("prompt", text), Role.USER, locator, content)
        self._sign(turn, text)

    def answer(self, locator: str, completeness: int = Completeness.FULL) -> None:
        locator, content = self._message(locator)
        if not content.streamed and not content.value:
            return
        text = _excerpt(content, 6 << 10, 2 << 10)
        identity, detail = self._identity("answer", text), _detail(content)
        position = self.emit(
            Kind.VISIBLE_MESSAGE, identity, Role.ASSISTANT, locator, content, completeness, detail=detail
        )
        self.state.has_conversation = True
        if self.facts.scope == Scope.SUBAGENT and not self.facts.prompt_title:
            self.facts.prompt_title = titles.title_from(text)
        if (turn := self.state.turn) and self.scope == turn.scope:
            turn.answer, turn.final_answer = position, text
            self._sign(turn, text)

    def aside(self, locator: str) -> None:
        """Record a user message that opens no turn: the task of a sub-agent that lives in its parent's log."""
        self._text_event(Kind.VISIBLE_MESSAGE, Role.USER, locator)

    def context(
        self, role: int, locator: str, completeness: int = Completeness.FULL, *, form: int | None = None
    ) -> None:
        """Record thinking (Role.ANALYSIS), or text that the client put before the model."""
        self._text_event(Kind.CONTEXT_MESSAGE, role, locator, completeness, form)

    def api_error(self, locator: str) -> None:
        """Record the client's report that a request to the model failed."""
        self.context(Role.SYSTEM, locator, form=Form.API_ERROR)

    def shell(self, locator: str) -> None:
        """Record a command that the person ran in the client's shell, which is neither a prompt nor a call."""
        self.context(Role.USER, locator, form=Form.SHELL)

    def shell_output(self, locator: str) -> None:
        self.context(Role.USER, locator, form=Form.SHELL_OUTPUT)

    def compaction(self, locator: str) -> None:
        locator, content = self._message(locator)
        identity = self._identity("compaction", content.head(2000)[0])
        self.emit(Kind.COMPACTION, identity, None, locator, content)
        # A copy may begin at a compaction, and hold none of the prompts before it.
        if self.identity:
            self._anchor(self.identity)

    def usage(
        self,
        response: object,
        model: object,
        usage: Usage,
        *,
        unique: bool = True,
        revisable: bool = True,
        auxiliary: bool = False,
        restates: int | None = None,
    ) -> None:
        """Count a response once: if `revisable`, at its largest output.

        `unique` ids recur only in copies. The model of an `auxiliary` request is not the session's. `restates` is
        the position of an earlier count, which these numbers replace.
        """
        given, cached, written, output, reasoning, total, one_hour, searches = [
            n if type(n) is int and 0 <= n < 1 << 40 else None
            for n in (*usage[:6], usage.one_hour_write, usage.searches)
        ]
        key = None if response is None else short_hash(f"={response}")
        one_hour = one_hour and min(one_hour, written or 0)
        # Of two lines with equal output, the one that says more about the price holds.
        rank = min((output or 0) + (searches or 0) + bool(one_hour) + bool(usage.billing), (1 << _COUNT_BITS) - 1)
        if restates is not None:
            position = restates
        elif key is None or (counted := self.seen.get(key)) is None:
            identity = key if unique else short_hash(f"{self.state.context}={response}")
            position = self.emit(Kind.TOKEN_USAGE, identity or self.identity)
        elif revisable and rank > counted & ((1 << _COUNT_BITS) - 1):
            position = counted >> _COUNT_BITS
        else:
            return
        if key is not None:
            self.seen.put(key, position << _COUNT_BITS | rank)
        uncached = max(0, given - (cached or 0) - (written or 0)) if given and usage.input_includes_cache else given
        model = text_or_none(model, 200)
        if not auxiliary:
            self.facts.model = model or self.facts.model
        self.rows.tokens.append((
            self.base + position, self.at, self.turn_position, self.scope, model,
            given, cached, written, output, reasoning, total, uncached, one_hour, searches, usage.billing,
        ))  # fmt: skip

    def tool_searches(self, response: object, count: object) -> None:
        """Add web searches that a call of this response made. They are billed unless its usage states a number."""
        counted = self.seen.get(short_hash(f"={response}"))
        if counted is not None and type(count) is int and 0 < count < 1 << 20:
            self.rows.tool_searches.append((self.base + (counted >> _COUNT_BITS), count))

    def limits(self, name: object, windows: Iterable[tuple[object, object, int | None]]) -> None:
        """Record at the next event each window's minutes, percentage used and reset. The general limit has no name."""
        label, stated = (
            text_or_none(name, 100) or "",
            [
                (minutes, float(used), resets_at)
                for minutes, used, resets_at in windows
                if type(minutes) is int and 0 < minutes < 1 << 24 and resets_at
                if isinstance(used, int | float) and 0 <= used <= 1000
            ],
        )
        # Every response repeats them.
        mark = short_hash(f"{label} {[(*window, resets_at // 60_000) for *window, resets_at in stated]}")
        if stated and self.at is not None and mark != self.state.last_limits:
            id_, self.state.last_limits = self.base + self.lane.position, mark
            self.rows.limits += [(id_, minutes, label, self.at, *rest) for minutes, *rest in stated]

    def unknown(self, kind: str, value: object) -> None:
        """Note a record, or a part of one, that the adapter does not understand, unless it is mere bookkeeping."""
        if drift.holds_content(value):
            drift.count(self.state.drift, self.facts.client_version, kind)

    def session_event(self, lifecycle: int, *, forked_before: int | None = None) -> None:
        """Record a resumption or a fork. A fork that copies nothing may name the parent's first mark that it lacks."""
        detail = None if forked_before is None else {"forkedBefore": forked_before}
        self.emit(Kind.SESSION_LIFECYCLE, state=lifecycle, detail=detail)

    def status(self, kind: str, *, valid: bool = True, **detail: str) -> None:
        state = "observed" if valid else "invalid"
        self.emit(Kind.PROVIDER_STATUS, detail={"statusKind": kind, "providerState": state, **detail})

    def catalog_skill(self, name: str, path: str) -> None:
        self.emit(Kind.SKILL_CATALOG_ENTRY, tool=canonical_name(name), detail={"pathFingerprint": digest("path", path)})

    def undo_from(self, mark: int) -> None:
        """Turn from this mark on were undone. They ran and were billed, so they stay, marked."""
        self._write_turn(followed=False)
        self.rows.undone.append((mark, self.base + self.state.main.position))
        self.state.active_marks = [active for active in self.state.active_marks if active < mark]

    def gap(self) -> None:
        """Record that a part of the log is not held. What follows it belongs to no turn until the next one begins."""
        self.placeholder("window-gap", Completeness.UNLOADED)
        self._write_turn(followed=True)
        self.state.turn = None

    def title_for(self, record: int, title: str) -> None:
        """Title whichever session has put the hash `record` into `seen`."""
        self.rows.leaf_titles.append((self.base + self.emit(Kind.PROVIDER_UNKNOWN), record, title))

    def finish(self, *, more_to_read: bool) -> None:
        self._write_turn(followed=False)
        self.calls.write_waiting(more_to_read=more_to_read)
        self.flush(last=True)

    def _message(self, locator: str) -> tuple[str, Content]:
        content = self.load(locator)
        if self.length > records.LIFT_ABOVE and not content.streamed and len(text := content.value) < 1 << 16:
            # Reading a prompt should not mean reading the image beside it.
            return (literal(text) if type(text) is str else locator), content
        return locator, content

    def _text_event(
        self, kind: int, role: int, locator: str, completeness: int = Completeness.FULL, form: int | None = None
    ) -> None:
        locator, content = self._message(locator)
        if content.streamed or content.value:
            identity = self._identity(str(role), content.head(2000)[0])
            self.emit(kind, identity, role, locator, content, completeness, detail=_detail(content, form))

    def _identity(self, what: str, text: str) -> int:
        return self.identity or short_hash(f"{self.state.context} {what} {crc32(text.encode())}")

    def _anchor(self, identity: int) -> None:
        self.rows.anchors.append((self.base + self.lane.position - 1, identity))

    def _lifecycle(self, lifecycle: int, identity: int | None, turn_id: str | None) -> None:
        detail = {"providerTurnDigest": digest("provider-turn", turn_id)} if turn_id else None
        self.emit(Kind.TURN_LIFECYCLE, identity, state=lifecycle, detail=detail)

    def _sign(self, turn: Turn, text: str) -> None:
        if self.state.prompts <= 2:
            plain = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
            turn.signature = short_hash(f"{turn.signature} {plain}")

    def _open_turn(self, mark: object) -> Turn:
        self._write_turn(followed=True)
        position = self.lane.position
        mark = mark if type(mark) is int and 0 <= mark < 1 << 53 else position
        self.state.turn, self.state.chains = Turn(position, position, self.at, self.scope, mark), {}
        return self.state.turn

    def _write_turn(self, *, followed: bool) -> None:
        if turn := self.state.turn:
            self.rows.turns.append((
                self.base + turn.position, self.base + turn.last, turn.at, turn.scope, turn.completeness,
                turn.terminal, followed, turn.prompt, turn.answer, turn.mark, turn.signature,
            ))  # fmt: skip
            self.rows.turn_texts.append((self.base + turn.position, turn.problem, packed_text(turn.final_answer)))


def _detail(content: Content, form: int | None = None) -> dict[str, int] | None:
    if type(content.value) is str and content.value.isspace():
        form = Form.BLANK
    return None if form is None else {"form": form}


def _excerpt(content: Content, head: int, tail: int) -> str:
    """Return the text, or its first `head` and last `tail` bytes, cut on character boundaries."""
    if not content.streamed and type(text := content.value) is str and len(text) * 4 <= head + tail:
        return text
    return _ends(content.chunks(), head, tail).replace("\0", "\ufffd")


def _ends(chunks: Iterable[bytes], head: int, tail: int) -> str:
    kept, cut = b"", False
    for chunk in chunks:
        kept += chunk
        if len(kept) > head + tail:
            kept, cut = kept[:head] + kept[-tail:], True
    return kept[:head].decode(errors="ignore") + kept[head:].decode(errors="ignore") if cut else kept.decode()
