"""This module writes event rows, their spans and their documents for the text index to the staging file, in batches."""

from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from ...engine.store import terms
from ...engine.store.checkpoints import Seen
from ...engine.store.content import Content, SessionContent, flatten
from ...engine.store.keys import sorted_json
from ...schemas.errors import SessionTooLarge
from ...schemas.facts import POSITION_BITS, SIDE_LOG_POSITION, SPAN_BITS, Completeness, Kind, Milestone, Place, place_of
from ...schemas.quoting import without_own_words
from ...schemas.staging import Row, Rows, write_frame
from ...schemas.times import DAY
from .state import RecordingState

_SPAN_EVENTS = 1 << SPAN_BITS
_BATCH_WEIGHT = 512 << 10
_ROW_WEIGHT = 400
# SQLite stores such a number in one byte.
_MOST_LOCATORS = 127
_DOCUMENT_CHARACTERS = 256 << 10
# Pieces of a long text overlap, so that no term or phrase is lost at an edge.
_OVERLAP = 512


class EventLog:
    """This log collects a session's events.

    Adapters set `at`, `scope`, `identity` and `inherited` for the record that they are reading, and `images` for its
    next prompt or result.
    """

    def __init__(
        self, session: int, state: RecordingState, content: SessionContent, seen: Seen, staging: BinaryIO
    ) -> None:
        self.state, self.facts, self.seen = state, state.facts, seen
        self.base = session << POSITION_BITS
        self.rows = Rows()
        self.lane = state.main
        self._content, self._staging = content, staging
        self._prose: list[Row] = []
        self._other: list[Row] = []
        self._span_grew = False
        self._weight = 0
        self.source = self.offset = self.length = self.crc = self.last_size = 0
        self.record: Any = None
        self.awaits_first_event = 0
        self.at: int | None = None
        self.scope = self.facts.scope
        self.identity: int | None = None
        self.inherited = self.images = 0
        # The next event is a call of Backlore itself or its reply, which is kept but not indexed.
        self.is_own = False

    def begin_source(self, source: int, *, side: bool) -> None:
        self.flush()
        self.source, self.lane = source, self.state.side if side else self.state.main

    def begin_record(self, offset: int, length: int, crc: int, record: Any) -> None:
        if self._weight > _BATCH_WEIGHT:
            self.flush()
        self.offset, self.length, self.crc, self.record = offset, length, crc, record
        self.awaits_first_event, self.at, self.scope, self.identity, self.inherited = 1, None, self.facts.scope, None, 0
        self.images = 0

    @property
    def turn_position(self) -> int | None:
        turn = self.state.turn
        return turn.position if turn and self.lane is self.state.main else None

    def count(self, counter: str) -> None:
        self.facts.counters[counter] = self.facts.counters.get(counter, 0) + 1

    def load(self, locator: str, *, tool: bool = False) -> Content:
        """Return the content that a locator finds from the current record."""
        return self._content.resolve(locator, self.source, self.offset, self.length, tool=tool, record=self.record)

    def from_later_record(self, path: str) -> str:
        """Return a locator for a path in this record, for the event of a later one."""
        return f"@{self.source}:{self.offset}:{self.length}/{path}"

    def emit(
        self,
        kind: int,
        identity: int | None = None,
        role: int | None = None,
        locator: str | None = None,
        content: Content | None = None,
        completeness: int = Completeness.FULL,
        tool: str | None = None,
        state: int | None = None,
        call: int | None = None,
        detail: Mapping[str, object] | None = None,
        header: int | None = None,
    ) -> int:
        """Add an event of the current record, and return its position."""
        lane, at = self.lane, self.at
        position, day = lane.position, lane.day if at is None else at // DAY
        if day != lane.day or position - lane.span == _SPAN_EVENTS:
            self._close_span()
            lane.span, lane.day = position, day
            if position % SIDE_LOG_POSITION > SIDE_LOG_POSITION - 2 * _SPAN_EVENTS:
                raise SessionTooLarge("It has more than two thousand million events.")
        lane.position, self._span_grew = position + 1, True
        near = lane.near if at is None else None
        if at is not None:
            lane.near = at
        turn_position = None
        if (turn := self.state.turn) and position < SIDE_LOG_POSITION:
            turn_position, turn.last = turn.position, position
            if completeness > turn.completeness:
                turn.completeness = completeness
        size = None if content is None else self._index(position, content, place_of(kind, role, state))
        self.last_size = size or 0
        if self.images and place_of(kind, role, state) in (Place.PROMPT, Place.OUTPUT, Place.ERROR):
            detail, self.images = {**(detail or {}), "images": self.images}, 0
        stored = locator and (self.state.locators.get(locator) or self._numbered(locator))
        self.rows.events.append((
            self.base + position, kind, at, near, turn_position, role, self.scope, completeness, tool, state, call,
            self.awaits_first_event, self.source, self.offset, self.length, self.crc, stored, size, header,
            detail and sorted_json(detail).decode(), identity, self.inherited,
        ))  # fmt: skip
        self.awaits_first_event, self.is_own = 0, False
        self._weight += _ROW_WEIGHT
        return position

    def milestone(self, kind: int, name: str, subject: str | None = None, position: int | None = None) -> None:
        """Add a change of branch, a commit or a pull request, at an event or else at the next one."""
        if kind == Milestone.BRANCH:
            if name in (self.state.branch, "HEAD"):
                return
            self.state.branch = name
        id_ = self.base + (self.lane.position if position is None else position)
        self.rows.milestones.append((id_, kind, name, self.at or self.lane.near, subject))
        self._weight += _ROW_WEIGHT

    def placeholder(self, diagnostic: str, completeness: int = Completeness.UNAVAILABLE) -> None:
        """Add an event in place of something that cannot be read."""
        self.count(diagnostic)
        self.emit(Kind.PROVIDER_UNKNOWN, completeness=completeness, detail={"diagnostic": diagnostic})

    def _numbered(self, locator: str) -> int | str:
        """Return the number under which a plain path is stored from now on, or else the locator itself."""
        known = self.state.locators
        if locator[0] in "=@" or "#" in locator or len(known) == _MOST_LOCATORS:
            return locator
        known[locator] = number = len(known) + 1
        self.rows.locators.append((self.base + number, locator))
        return number

    def _index(self, position: int, content: Content, place: int) -> int:
        """Hand a text to the text index, and return the payload's size."""
        value = content.value
        text = value if type(value) is str else flatten(value)
        if not content.streamed and len(text) <= _DOCUMENT_CHARACTERS:
            data = text.encode()
            if not self.is_own and (said := without_own_words(text)) and not said.isspace():
                document = terms.document(said, data if said is text else said.encode(), place)
                (self._prose if place <= Place.ANSWER else self._other).append((position - self.lane.span, document))
                self._weight += len(data)
            return len(data if text is value else sorted_json(value))
        for piece in () if self.is_own else _pieces(content.texts()):
            document = terms.document(piece, piece.encode(), place)
            write_frame(self._staging, Rows(long_documents=[(self.base + position, document)]))
        return sum(map(len, content.chunks()))

    def _close_span(self) -> None:
        if not self._span_grew:
            return
        lane, rows = self.lane, self.rows
        span = self.base + lane.span
        rows.spans.append((span, self.base + lane.position - 1, lane.day))
        rows.documents += [(span, *of) for of in (("prose_text", self._prose), ("other_text", self._other)) if of[1]]
        self._prose, self._other, self._span_grew = [], [], False

    def flush(self, *, last: bool = False) -> None:
        if self._weight or last:
            self._close_span()
            self.rows.seen = self.seen.take(last=last)
            write_frame(self._staging, self.rows)
            self.rows, self._weight = Rows(), 0


def _pieces(texts: Iterator[str]) -> Iterator[str]:
    pending = ""
    for text in texts:
        pending, start = pending + text, 0
        while len(pending) - start > _DOCUMENT_CHARACTERS:
            end = _between_words(pending, start + _DOCUMENT_CHARACTERS)
            yield pending[start:end]
            start = _between_words(pending, end - _OVERLAP)
        pending = pending[start:]
    yield pending


def _between_words(text: str, at: int) -> int:
    """Return a place between words near `at`, so that a cut makes no term that the text lacks."""
    return next((cut for cut in range(at, at - _OVERLAP // 2, -1) if not text[cut].isalnum()), at)
