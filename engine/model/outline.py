"""An outline lists a session's prompts, calls or failed calls, a stretch at a time."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import Literal, NamedTuple

from ...schemas.text import as_typed, excerpt
from .sessions import prompt_positions
from .transcript import Transcript
from .work import failed_calls, own_calls

Subject = Literal["prompts", "calls", "failures"]
_CHARACTERS = 140


class Entry(NamedTuple):
    # From 1.
    number: int
    position: int
    text: str
    undone: bool
    # Of a prompt, the failed calls in its turn. A call has one if it failed.
    failures: int
    tool: str | None = None
    error_line: str | None = None


class Outline:
    """An outline has as many entries as the session's figures count."""

    def __init__(self, transcript: Transcript, subject: Subject) -> None:
        self._transcript, self._snapshot, self._subject = transcript, transcript.snapshot, subject
        list_ = {"prompts": prompt_positions, "calls": own_calls}.get(subject)
        self._positions = list_(self._snapshot, transcript.session) if list_ else self._failed

    def __len__(self) -> int:
        return len(self._positions)

    def entries(self, skipped: int, limit: int) -> list[Entry]:
        entry = self._prompt if self._subject == "prompts" else self._call
        return [entry(number, at) for number, at in enumerate(self._positions[skipped:][:limit], skipped + 1)]

    def around(self, position: int, limit: int) -> list[Entry]:
        """Return entries in a row, among them the last one before a position."""
        before = bisect_left(self._positions, position)
        return self.entries(max(0, min(before - limit // 2, len(self) - limit)), limit)

    @cached_property
    def _failed(self) -> list[int]:
        return failed_calls(self._snapshot, self._transcript.first, self._transcript.last)

    def _failures_between(self, first: int, last: int) -> int:
        return bisect_right(self._failed, last) - bisect_left(self._failed, first)

    def _prompt(self, number: int, position: int) -> Entry:
        base = self._transcript.first
        text, undone, last_id = self._snapshot.value(
            """SELECT (SELECT substr(problem, 1, 1000) FROM turn_texts WHERE id = t.id), rolled_back, last_id
               FROM turns t WHERE id = ?1 + (SELECT turn FROM events WHERE id = ?1 + ?2)""",
            (base, position),
        )
        failures = self._failures_between(position, last_id - base)
        return Entry(number, position, excerpt(as_typed(text or ""), _CHARACTERS), bool(undone), failures)

    def _call(self, number: int, position: int) -> Entry:
        call, failures = self._transcript.at(position), self._failures_between(position, position)
        error_line = call.error_line if failures else None
        text = excerpt(call.gist, _CHARACTERS)
        return Entry(number, position, text, "undone" in call.flags, failures, call.tool, error_line)
