"""The events that the text index proposes for a search, newest first, with their relevance."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apsw
import msgspec

from ...schemas import paths
from ...schemas.facts import POSITION_BITS, Kind, Place, place_of
from ..sessions import Filters, session_conditions
from ..store.rollups import SPAN_NAMES_FILE
from ..store.snapshot import LISTED, Snapshot
from ..store.text_writer import TEXT_TABLES
from . import terms
from .documents import EVENT_OF_DOCUMENT, SPAN_OF_DOCUMENT, Documents
from .phrases import SearchText

# How many of the newest matches are ranked against each other.
RANKED = 500
_USUAL_TERMS = {"prose_text": 60, "other_text": 200}


class Where(msgspec.Struct, frozen=True):
    """Which events of a session are searched."""

    places: tuple[int, ...] = ()
    tool: str | None = None
    file: str | None = None


class Candidate(NamedTuple):
    relevance: float
    at: int
    id: int


class Candidates:
    def __init__(self, snapshot: Snapshot, text: SearchText, filters: Filters, where: Where) -> None:
        self._snapshot, self._text, self._where = snapshot, text, where
        self._bindings: dict[str, Any] = {}
        self._of_session = session_conditions(snapshot, filters, self._bindings)
        self._of_span: list[str] = []
        self._of_event = ["NOT e.copied"]
        self._add_times(filters)
        self._add_calls(where)
        table = None if where.file is None else "files"
        self._among = Documents(snapshot, [*self._of_session, *self._of_span], self._bindings, table)
        snapshot.db.register_fts5_function("relevance", _relevance)

    def batches(self, table: str, passed_over: set[int]) -> Iterator[list[Candidate]]:
        """Each batch is ranked, and is older than the one before. Sessions in `passed_over` are left out of it."""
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
        """Their words may lie in different pieces, so each word is looked up alone."""
        if not self._snapshot.value("SELECT 1 FROM long_pieces LIMIT 1"):
            return []
        events, bindings = "SELECT event FROM long_pieces", dict(self._bindings)
        parts = [("INTERSECT", part) for part in self._text.wanted if part.expression]
        for n, (operator, part) in enumerate(
            parts + [("EXCEPT", part) for part in self._text.unwanted if not part.literal]
        ):
            events += f" {operator} SELECT event FROM long_text(:part{n}) t CROSS JOIN long_pieces l ON l.id = t.rowid"
            bindings[f"part{n}"] = part.expression
        rows = self._snapshot.rows(
            f"""SELECT coalesce(e.at, e.near, 0), e.id, e.kind, e.role, e.state
                FROM events e CROSS JOIN sessions s ON s.id = e.id >> {POSITION_BITS}
                WHERE e.id IN ({events}) AND {" AND ".join([LISTED, *self._of_session, *self._of_event])}""",
            bindings,
        )
        return [Candidate(0, at, id_) for at, id_, *what in rows if place_of(*what) in places]

    def _add_times(self, filters: Filters) -> None:
        if filters.since is not None:
            self._of_span.append(f"p.last_at >= {filters.since}")
            self._of_event.append(f"ifnull(e.at, e.near) >= {filters.since}")
        if filters.until is not None:
            self._of_span.append(f"p.first_at < {filters.until}")
            self._of_event.append(f"ifnull(e.at, e.near) < {filters.until}")

    def _add_calls(self, where: Where) -> None:
        if where.tool is not None:
            self._bindings["tool"] = where.tool.strip()
            named = f"kind IN ({Kind.CAPABILITY_INVOCATION}, {Kind.CAPABILITY_RESULT}) AND tool = :tool COLLATE NOCASE"
            in_span = "id BETWEEN p.id AND p.last_id"
            self._of_span.append(f"EXISTS (SELECT 1 FROM event_counts WHERE {in_span} AND {named})")
            self._of_event.append("e.tool = :tool COLLATE NOCASE")
        if where.file is not None:
            # A relative path fits the end of a full one, at a folder's edge.
            self._bindings["file"] = path = paths.normalize(where.file.strip())
            self._bindings["file_end"] = path if paths.is_absolute(path) else f"/{path}"
            named = "(path = :file OR substr(path, -length(:file_end)) = :file_end)"
            if paths.is_absolute(path):
                named = "(path = :file OR relative_path = path AND s.cwd || '/' || path = :file)"
            self._bindings["name"] = paths.last_segment(path)
            self._of_span += [SPAN_NAMES_FILE, named]
            self._of_event.append(f"EXISTS (SELECT 1 FROM files WHERE id = e.id AND {named})")


def _relevance(api: apsw.FTS5ExtensionApi, *arguments: Any) -> float:
    """BM25's term frequency and length. Its weight by rarity is left out: every hit has every word, and finding
    that weight would read all of a common word's matches. Rounding lets recency settle near ties."""
    parts, usual_terms = arguments
    if not parts:
        return 0
    frequency = max(1, api.inst_count / parts)
    return round(frequency * 2.2 / (frequency + 0.3 + 0.9 * api.column_size(0) / usual_terms), 1)
