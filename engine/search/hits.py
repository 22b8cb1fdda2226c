"""A search lets the text index propose events, and confirms each in the stored text."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apsw
import msgspec

from ...schemas import times
from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, Kind, Place, SourceState, place_of
from ...schemas.recall import MOST_HITS
from ...schemas.text import counted
from ..model.filters import Results, Subset
from ..model.sessions import Session, session_at
from ..store import events, terms
from ..store.events import Event
from ..store.snapshot import LISTED, Snapshot
from ..store.text_writer import TEXT_TABLES
from .matches import EVENT_OF_DOCUMENT, SPAN_OF_DOCUMENT, Documents
from .phrases import SearchText, Snippet

# The index cannot propose for bare punctuation, so such a search reads the newest texts for this long.
_SECONDS = 10
# How many of the newest matches are ranked against each other.
RANKED = 500
_USUAL_TERMS = {"prose_text": 60, "other_text": 200}


class Hit(NamedTuple):
    session: Session
    event: Event
    snippet: Snippet
    # No log has this text any more.
    only_in_archive: bool

    @property
    def position(self) -> int:
        return self.event.position

    @property
    def at(self) -> int | None:
        return self.event.at

    @property
    def place(self) -> str:
        return Place.names[self.event.place]

    @property
    def tool(self) -> str | None:
        return self.event.tool


def search(subset: Subset, text: str, where: "Where", limit: int, *, as_typed: bool = False) -> Results[Hit]:
    """Rank prompts and answers before other text, then by relevance, then by recency."""
    snapshot, parsed = subset.snapshot, SearchText(text, as_typed=as_typed)
    if not parsed.wanted and not parsed.unwanted:
        raise UsageError("There is nothing to search for.", "Give one or more words.")
    if not 1 <= limit <= MOST_HITS:
        raise UsageError(f"The limit must be from 1 to {MOST_HITS}.")
    page = _Page(snapshot, parsed, limit, limit + 1 if subset.filters.session else max(2, limit // 5))
    gave_up = page.fill(Candidates(subset, parsed, where))
    chosen = sorted(page.chosen[:limit], key=lambda hit: hit[0])
    sessions = {id_: session_at(snapshot, id_) for id_ in {event.session for _, event, _ in chosen}}
    hits = [
        Hit(sessions[event.session], event, snippet, snapshot.is_only_in_archive(event.session, event.source))
        for _, event, snippet in chosen
    ]
    named = ", ".join(Place.names[place] for place in where.places)
    places = named or "prompts, answers, thinking, tool input and output"
    searched = searched_text(subset, places, tool=where.tool, file=where.file)
    results = Results(hits, len(page.chosen) + gave_up, searched=searched)
    if gave_up:
        results.is_incomplete, results.searched = True, f"{searched} Time ran out before the oldest texts were read."
    return results


def searched_text(subset: Subset, what: str, **further: str | None) -> str:
    """Say what was searched, and how fresh it is."""
    snapshot, filters = subset.snapshot, subset.filters
    chosen = " AND ".join([LISTED, *subset.conditions])
    sessions, windowed = snapshot.value(
        f"SELECT count(*), sum(source_state = {SourceState.WINDOWED}) FROM sessions s WHERE {chosen}"
    )
    project = getattr(filters.project, "path", filters.project)
    limits: dict[str, Any] = filters._asdict() | further | {"project": project}
    limits |= {name: limits[name] and times.local_text(limits[name])[:16] for name in ("since", "until")}
    only = ", ".join(f"{name} {value}" for name, value in limits.items() if value)
    text = f"Searched {what} of {counted(sessions, 'session')}{f' ({only})' if only else ''}."
    if windowed:
        text += f" Of {windowed:,} remote ones only the start and the end are held."
    return f"{text} The store was last synced {times.age_text(snapshot.synced_at, snapshot.clock)}."


class _Page:
    """A page of hits takes each session's fair share first, and more only if other sessions leave room."""

    def __init__(self, snapshot: Snapshot, text: SearchText, limit: int, share: int) -> None:
        self._snapshot, self._text, self._size, self._share = snapshot, text, limit + 1, share
        self._deadline = time.monotonic() + _SECONDS
        self._taken: Counter[int] = Counter()
        self._full: set[int] = set()
        self._tried: set[int] = set()
        # (rank, event, snippet)
        self.chosen: list[tuple[tuple[int, int], Event, Snippet]] = []

    def fill(self, candidates: "Candidates") -> bool:
        """Choose hits until the page is full, and return whether time ran out."""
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

    def _try(self, rank: tuple[int, int], candidate: "Candidate") -> None:
        if candidate.id in self._tried:
            return
        self._tried.add(candidate.id)
        event = events.event_at(self._snapshot, candidate.id)
        if event and (snippet := self._text.confirm(events.content_of(self._snapshot, event).texts())):
            self.chosen.append((rank, event, snippet))
            self._taken[event.session] += 1
            if self._taken[event.session] == self._share:
                self._full.add(event.session)


class Where(msgspec.Struct, frozen=True):
    """This says which events of a session are searched."""

    places: tuple[int, ...] = ()
    tool: str | None = None
    file: str | None = None

    @classmethod
    def parse(cls, places: Iterable[str], tool: str | None, file: str | None) -> "Where":
        names = [name.strip().lower() for given in places for name in given.replace("|", ",").split(",")]
        if unknown := [name for name in names if name not in Place.codes]:
            raise UsageError(f"--in takes {', '.join(Place.codes)}, not {unknown[0]!r}.")
        return cls(tuple(Place.codes[name] for name in names), tool or None, file or None)


class Candidate(NamedTuple):
    relevance: float
    at: int
    id: int


class Candidates:
    """Candidates are the events that the text index proposes, newest first, with their relevance."""

    def __init__(self, subset: Subset, text: SearchText, where: Where) -> None:
        self._snapshot, self._text, self._where = (snapshot := subset.snapshot), text, where
        self._bindings: dict[str, Any] = {}
        self._of_session, self._of_span = subset.conditions, subset.overlap("p.first_at", "p.last_at")
        self._of_event = ["NOT e.copied", *subset.overlap("ifnull(e.at, e.near)", "ifnull(e.at, e.near)")]
        self._add_calls(subset, where)
        table = None if where.file is None else "files"
        self._among = Documents(snapshot, [*self._of_session, *self._of_span], self._bindings, table)
        snapshot.db.register_fts5_function("relevance", _relevance)

    def batches(self, table: str, passed_over: set[int]) -> Iterator[list[Candidate]]:
        """Yield ranked batches, each older than the one before, without the sessions in `passed_over`."""
        places = [place for place in self._where.places or Place.names if place in TEXT_TABLES[table]]
        if not places or (table == "prose_text" and (self._where.tool or self._where.file)):
            return
        wanted = [part.expression for part in self._text.wanted if part.expression]
        counted = len(wanted)
        if self._where.places or not wanted:
            wanted.append(f"({' OR '.join(terms.PLACE_TERMS[place] for place in places)})")
        unwanted = [part.expression for part in self._text.unwanted if not part.literal]
        bindings = self._bindings | {"match": " NOT ".join([f"({' AND '.join(wanted)})", *unwanted])}
        batch, last = self._long_texts(places), self._among.last
        while last >= self._among.first:
            bindings |= {"last": last, "passed": msgspec.json.encode(sorted(passed_over)).decode()}
            rows = self._snapshot.rows(self._documents_sql(table, counted), bindings)
            yield sorted([*batch, *(Candidate._make(row[1:]) for row in rows)], reverse=True)
            batch, last = [], rows[-1][0] - 1 if len(rows) == RANKED else -1

    def _documents_sql(self, table: str, parts: int) -> str:
        return f"""
            SELECT t.rowid, relevance(t.{table}, {parts}, {_USUAL_TERMS[table]}), coalesce(e.at, e.near, 0), e.id
            FROM {table}(:match) t CROSS JOIN spans p ON {SPAN_OF_DOCUMENT}
            CROSS JOIN sessions s ON s.id = p.id >> {POSITION_BITS} CROSS JOIN events e ON e.id = {EVENT_OF_DOCUMENT}
            WHERE t.rowid BETWEEN {self._among.first} AND :last AND +s.id NOT IN (SELECT value FROM json_each(:passed))
              AND {" AND ".join([self._among.chosen, LISTED, *self._of_event])}
            ORDER BY t.rowid DESC LIMIT {RANKED}"""

    def _long_texts(self, places: list[int]) -> list[Candidate]:
        """Return the long texts that match. Their words may lie in different pieces, so each is looked up alone."""
        if not self._snapshot.value("SELECT 1 FROM long_pieces LIMIT 1"):
            return []
        events, bindings = "SELECT event FROM long_pieces", dict(self._bindings)
        parts = [("INTERSECT", part) for part in self._text.wanted if part.expression]
        parts += [("EXCEPT", part) for part in self._text.unwanted if not part.literal]
        for n, (operator, part) in enumerate(parts):
            events += f" {operator} SELECT event FROM long_text(:part{n}) t CROSS JOIN long_pieces l ON l.id = t.rowid"
            bindings[f"part{n}"] = part.expression
        rows = self._snapshot.rows(
            f"""SELECT coalesce(e.at, e.near, 0), e.id, e.kind, e.role, e.state
                FROM events e CROSS JOIN sessions s ON s.id = e.id >> {POSITION_BITS}
                WHERE e.id IN ({events}) AND {" AND ".join([LISTED, *self._of_session, *self._of_event])}""",
            bindings,
        )
        return [Candidate(0, at, id_) for at, id_, *what in rows if place_of(*what) in places]

    def _add_calls(self, subset: Subset, where: Where) -> None:
        if where.tool is not None:
            self._bindings["tool"] = where.tool.strip()
            named = f"kind IN ({Kind.CAPABILITY_INVOCATION}, {Kind.CAPABILITY_RESULT}) AND tool = :tool COLLATE NOCASE"
            in_span = "id BETWEEN p.id AND p.last_id"
            self._of_span.append(f"EXISTS (SELECT 1 FROM event_counts WHERE {in_span} AND {named})")
            self._of_event.append("e.tool = :tool COLLATE NOCASE")
        if where.file is not None:
            in_span, named = subset.naming_file(where.file)
            self._of_span += [in_span, named]
            self._of_event.append(f"EXISTS (SELECT 1 FROM files b WHERE b.id = e.id AND {named})")


def _relevance(api: apsw.FTS5ExtensionApi, *arguments: Any) -> float:
    """Score a match by BM25's term frequency and length.

    The weight by rarity is left out: every hit has every word, and finding that weight would read all of a common
    word's matches. Rounding lets recency settle near ties.
    """
    parts, usual_terms = arguments
    if not parts:
        return 0
    frequency = max(1, api.inst_count / parts)
    return round(frequency * 2.2 / (frequency + 0.3 + 0.9 * api.column_size(0) / usual_terms), 1)
