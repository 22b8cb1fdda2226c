"""This module reads the events of an agent that joined through the inbox. A session's share of each file is one log."""

from zlib import crc32

from msgspec import Struct

from ....engine.store.content import flatten
from ....engine.store.keys import short_hash
from ....schemas.times import recorded_time
from ...recording.recorder import text_or_none
from ..base import Adapter, Record
from .line import Line


class InboxState(Struct, array_like=True):
    log: str = ""
    # Stands for all the lines of this log so far.
    prefix: int = 0
    # The file's time, once a line has needed it.
    file_time: int | None = None


class InboxAdapter(Adapter):
    State = InboxState
    state: InboxState

    @classmethod
    def record_name(cls, record: Record) -> str | None:
        line = Line(record)
        return flatten(record) if line.at is None else f"{line.at} {line.role}"

    @classmethod
    def record_time(cls, record: Record) -> int | None:
        return Line(record).at

    def begin_log(self, name: str) -> None:
        self.state.log, self.state.prefix, self.state.file_time = name, 0, None
        self.out.facts.extra = {"agent": self.native_id.partition("/")[0], "events": 0} | self.out.facts.extra

    def read(self, record: Record) -> None:
        out, facts, line = self.out, self.out.facts, Line(record)
        if self._repeats_another_file(record):
            return
        out.at, out.state.has_conversation = self._file_time() if line.at is None else line.at, True
        facts.extra["events"] += 1
        facts.originator = facts.extra["agent"] = facts.originator or line.agent or facts.extra["agent"]
        facts.cwd = facts.cwd or text_or_none(line.fields.get("cwd"))
        facts.model = text_or_none(line.fields.get("model"), 200) or facts.model
        facts.title = text_or_none(line.fields.get("title")) or facts.title
        text = line.fields.get("text")
        if text is None or not flatten(text).strip():
            return
        if line.role == "assistant":
            out.answer(line.text_key)
        elif line.role == "tool":
            out.calls.output(line.text_key)
        else:
            out.prompt(line.text_key)

    def _repeats_another_file(self, record: Record) -> bool:
        """Return whether another file begins with the same lines, as one that was renamed or copied does."""
        state, seen = self.state, self.out.seen
        state.prefix = short_hash(f"{state.prefix} {crc32(flatten(record).encode())}")
        repeats = seen.get(state.prefix) is not None
        seen.put(state.prefix, 1)
        return repeats

    def _file_time(self) -> int | None:
        state = self.state
        if state.file_time is None and (text := self.out.attached_text(f"time of {state.log}")):
            state.file_time = recorded_time(int(text))
        return state.file_time


ADAPTER = InboxAdapter
