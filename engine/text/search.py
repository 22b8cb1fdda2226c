"""`backlore search`: the index proposes, the stored text confirms."""

import time
from collections import Counter
from typing import NamedTuple

from msgspec import UNSET

from ...schemas import times
from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, Place, SourceState
from ...schemas.search import Hit
from ..sessions import Filters, Session, session_at, session_conditions
from ..store import events
from ..store.events import Event
from ..store.snapshot import LISTED, Snapshot
from ..store.text_writer import TEXT_TABLES
from .candidates import Candidate, Candidates, Where
from .phrases import SearchText, Snippet

MOST_HITS = 1000
# The index cannot propose for bare punctuation, so such a search reads the newest texts for this long.
_SECONDS = 10


class Found(NamedTuple):
    session: Session
    event: Event
    snippet: Snippet
    only_in_archive: bool

    def as_hit(self) -> Hit:
        event, session = self.event, self.session
        at = None if event.at is None else times.utc_text(event.at)
        place = Place.names[event.place]
        return Hit(
            session.name,
            event.key,
            event.position,
            at,
            session.cwd,
            session.title,
            place,
            event.tool,
            self.snippet.text,
            self.only_in_archive or UNSET,
        )


class Results(NamedTuple):
    found: list[Found]
    more: bool
    # Time ran out before the oldest texts were read.
    gave_up: bool


def search(
    snapshot: Snapshot, text: str, filters: Filters, where: Where, limit: int, *, as_typed: bool = False
) -> Results:
    """Prompts and answers come before other text, then relevance, then recency."""
    parsed = SearchText(text, as_typed=as_typed)
    if not parsed.wanted and not parsed.unwanted:
        raise UsageError("There is nothing to search for.", "Give one or more words.")
    if not 1 <= limit <= MOST_HITS:
        raise UsageError(f"The limit must be from 1 to {MOST_HITS}.")
    page = _Page(snapshot, parsed, limit, limit + 1 if filters.session else max(2, limit // 5))
    gave_up = page.fill(Candidates(snapshot, parsed, filters, where))
    chosen = sorted(page.chosen[:limit], key=lambda hit: hit[0])
    sessions = {id_: session_at(snapshot, id_) for id_ in {event.session for _, event, _ in chosen}}
    found = [
        Found(sessions[event.session], event, snippet, snapshot.is_only_in_archive(event.session, event.source))
        for _, event, snippet in chosen
    ]
    return Results(found, len(page.chosen) > limit or gave_up, gave_up)


def scope_text(snapshot: Snapshot, filters: Filters, where: Where, results: Results) -> str:
    """What was searched and how fresh it is, since "no match" is easily taken for "never happened"."""
    bindings: dict[str, object] = {}
    chosen = " AND ".join([LISTED, *session_conditions(snapshot, filters, bindings)])
    sessions, windowed = snapshot.value(
        f"SELECT count(*), total(source_state = {SourceState.WINDOWED}) FROM sessions s WHERE {chosen}", bindings
    )
    places = (
        ", ".join(Place.names[place] for place in where.places) or "prompts, answers, thinking, tool input and output"
    )
    limits = {
        "agent": filters.agent,
        "project": filters.project,
        "host": filters.host,
        "session": filters.session,
        "tool": where.tool,
        "file": where.file,
    }
    limits |= {
        name: at and times.local_text(at)[:16] for name, at in (("since", filters.since), ("until", filters.until))
    }
    only = ", ".join(f"{name} {value}" for name, value in limits.items() if value)
    text = f"Searched {places} of {sessions:,} session{'s' * (sessions != 1)}{f' ({only})' * bool(only)}."
    if windowed:
        text += f" Of {round(windowed):,} remote ones only the start and the end are held."
    if results.gave_up:
        text += " Time ran out before the oldest texts were read."
    return f"{text} The store was last synced {times.age_text(snapshot.synced_at, snapshot.clock)}."


class _Page:
    """Takes each session's fair share first, and more of it only if other sessions leave room."""

    def __init__(self, snapshot: Snapshot, text: SearchText, limit: int, share: int) -> None:
        self._snapshot, self._text, self._size, self._share = snapshot, text, limit + 1, share
        self._deadline = time.monotonic() + _SECONDS
        self._taken: Counter[int] = Counter()
        self._full: set[int] = set()
        self._tried: set[int] = set()
        # (rank, event, snippet)
        self.chosen: list[tuple[tuple[int, int], Event, Snippet]] = []

    def fill(self, candidates: Candidates) -> bool:
        """Whether time ran out."""
        for fair in (True, False):
            for tier, table in enumerate(TEXT_TABLES):
                ranked = (c for batch in candidates.batches(table, self._full if fair else set()) for c in batch)
                for place, candidate in enumerate(ranked):
                    if not (fair and candidate.id >> POSITION_BITS in self._full):
                        self._try((tier, place), candidate)
                    if len(self.chosen) == self._size:
                        return False
                    if time.monotonic() > self._deadline:
                        return True
            if not self._full:
                break
        return False

    def _try(self, rank: tuple[int, int], candidate: Candidate) -> None:
        if candidate.id in self._tried:
            return
        self._tried.add(candidate.id)
        event = events.event_at(self._snapshot, candidate.id)
        if event and (snippet := self._text.confirm(events.content_of(self._snapshot, event).texts())):
            self.chosen.append((rank, event, snippet))
            self._taken[event.session] += 1
            if self._taken[event.session] == self._share:
                self._full.add(event.session)
