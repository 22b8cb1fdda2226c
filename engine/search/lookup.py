"""This module asks the text index which documents have a word, within a search's filters and a bound on its work."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import apsw
import msgspec

from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, SPAN_BITS, Kind, Place
from ...schemas.patterns import regex
from ..model.filters import Subset
from ..store import terms
from ..store.text_writer import TEXT_TABLES
from .matches import EVENT_OF_DOCUMENT, SPAN_OF_DOCUMENT, Documents
from .question import Question

_NEWEST = 1 << 62
# Checking each match's event costs about this many times as much as listing it.
_JOIN_COST = 12
# Asking whether one document has a term costs about as much as passing so many of its matches by.
_SEEK_COST = 1000
# The newest so many matches of a term tell how common it is.
_SAMPLE = 2000
# Each match in a file's texts is reached past many in others, so fewer are listed.
_OF_A_FILE = 300
_ONE_TERM = regex(r'\("[^" ]+"\)')
_LONG_PHRASE = regex(r'"(?:\w+ ){5}')
_LONG_TEXTS = f"""
    SELECT DISTINCT (p.slot << {SPAN_BITS}) + l.event - p.id FROM long_pieces l
    CROSS JOIN spans p ON p.id = (SELECT max(id) FROM spans WHERE id <= l.event)"""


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


class Matches(NamedTuple):
    """These are the documents that match an expression. A document is known by its rowid."""

    # One set for the prompts and answers, and one for all other text.
    documents: tuple[set[int], set[int]]
    # For each set, the oldest document that was listed if older ones were left out; else 0.
    cut_at: tuple[int, ...]
    # Estimated, if some were left out.
    total: float


def any_of(choices: Sequence[str]) -> str:
    return choices[0] if len(choices) == 1 else f"({' OR '.join(choices)})"


class Lookup:
    """A lookup reads an index that has one table, `prose_text`. What it lists obeys the quotes and the exclusions."""

    def __init__(self, db: apsw.Connection, question: Question) -> None:
        self.db = db
        self._required = [part.as_it_stands for part in question.quoted if part.expression]
        self._unwanted = [part.expression for part in question.unwanted if not part.literal]
        self.is_strict = bool(question.quoted or question.unwanted)

    @cached_property
    def size(self) -> int:
        """This is the number of documents."""
        return self.db.execute("SELECT count(*) FROM prose_text").get

    def find(self, expressions: Sequence[str], most: int) -> Matches:
        """Return the newest documents that match all the expressions."""
        found = self.db.execute("SELECT rowid FROM prose_text(?)", (self._match(expressions),))
        documents = {document for (document,) in found}
        return Matches((documents, set()), (0, 0), len(documents))

    def find_any(self, choices: Sequence[str], most: int) -> Matches:
        """Return the newest documents that match one of the expressions."""
        return self.find([any_of(choices)], most)

    def existing(self, words: Iterable[str], table: str = "prose_text") -> list[str]:
        """Return those of the words that occur at all, whatever the filters."""
        sql = f"""SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM {table}('"' || value || '"'))"""
        return [word for (word,) in self.db.execute(sql, (msgspec.json.encode(list(words)).decode(),))]

    def _match(self, expressions: Sequence[str]) -> str:
        return " NOT ".join([f"({' AND '.join(dict.fromkeys([*expressions, *self._required]))})", *self._unwanted])


class HistoryLookup(Lookup):
    """This lookup reads the store's index."""

    def __init__(self, subset: Subset, question: Question, where: Where) -> None:
        super().__init__(subset.snapshot.db, question)
        self._snapshot, self._where = subset.snapshot, where
        # Conditions over the span `p` with its session `s`, and over the event `e`.
        self.of_span = [*subset.conditions, *subset.overlap("p.first_at", "p.last_at")]
        self.of_event = subset.overlap("ifnull(e.at, e.near)", "ifnull(e.at, e.near)")
        narrowing = list(self.of_span)
        if where.tool is not None:
            tool = f"tool = {apsw.format_sql_value(where.tool.strip())} COLLATE NOCASE"
            named = f"kind IN ({Kind.CAPABILITY_INVOCATION}, {Kind.CAPABILITY_RESULT}) AND {tool}"
            narrowing.append(f"EXISTS (SELECT 1 FROM event_counts WHERE id BETWEEN p.id AND p.last_id AND {named})")
            self.of_event.append(f"e.{tool}")
        if where.file is not None:
            in_span, named = subset.naming_file(where.file)
            narrowing += [in_span, named]
            self.of_event.append(f"EXISTS (SELECT 1 FROM files b WHERE b.id = e.id AND {named})")
        self._among = Documents(self._snapshot, narrowing, {}, None if where.file is None else "files")
        self._has_long_texts = bool(self._snapshot.value("SELECT 1 FROM long_pieces LIMIT 1"))
        # By its expressions, how many documents a lookup asked for and what it found.
        self._known: dict[tuple[str, ...], tuple[int, Matches]] = {}

    @cached_property
    def size(self) -> int:
        return self._snapshot.value("SELECT ifnull(sum(searchable_events), 0) FROM sessions")

    def find(self, expressions: Sequence[str], most: int) -> Matches:
        where, key = self._where, tuple(expressions)
        most = most // _JOIN_COST if where.tool else min(most, _OF_A_FILE) if where.file else most
        known_most, known = self._known.get(key, (0, None))
        if known and (known_most == most or not any(known.cut_at)):
            return known
        are_few = len(expressions) > 3 or any(map(_LONG_PHRASE.search, expressions))
        listed = [self.newest(table, expressions, most, are_few=are_few) for table in TEXT_TABLES]
        cut_at = tuple(found[-1] if len(found) == most else 0 for found in listed)
        total = sum(len(found) / self._share_since(cut) for found, cut in zip(listed, cut_at, strict=True))
        long_texts = self._long_texts(expressions)
        matches = Matches((set(listed[0]), set(listed[1]) | long_texts), cut_at, total + len(long_texts))
        self._known[key] = most, matches
        return matches

    def find_any(self, choices: Sequence[str], most: int) -> Matches:
        if not self._where.file:
            absent = {key for key, (_, known) in self._known.items() if not known.total}
            return super().find_any([choice for choice in choices if (choice,) not in absent] or choices, most)
        # The spelling that was typed has been looked up already, and each of the others may have a cheaper way.
        each = [self.find([choice], most) for choice in choices]
        documents = set[int]().union(*(one.documents[1] for one in each))
        cut = max(one.cut_at[1] for one in each)
        return Matches((set(), documents), (0, cut), sum(one >= cut for one in documents) / self._share_since(cut))

    def newest(
        self, table: str, expressions: Sequence[str], most: int, before: int = _NEWEST, *, are_few: bool = False
    ) -> list[int]:
        """Return a table's documents that match all the expressions, newest first.

        `are_few` says that fewer than `most` are expected.
        """
        where, among = self._where, self._among
        places = [place for place in where.places or Place.names if place in TEXT_TABLES[table]]
        if not (places and among) or (table == "prose_text" and (where.tool or where.file)):
            return []
        if where.places or not expressions:
            expressions = [*expressions, any_of([terms.PLACE_TERMS[place] for place in places])]
        match, last = self._match(expressions), min(among.last, before - 1)
        source, key, conditions = f"{table}(?) t", "t.rowid", [among.chosen]
        if where.file and self._is_cheaper_one_by_one(table, match):
            source, key, conditions = f"{among.keys} k CROSS JOIN {source}", "k.key", ["t.rowid = k.key"]
        if where.tool:
            source += f" CROSS JOIN spans p ON {SPAN_OF_DOCUMENT} CROSS JOIN events e ON e.id = {EVENT_OF_DOCUMENT}"
            source += f" CROSS JOIN sessions s ON s.id = p.id >> {POSITION_BITS}" if where.file else ""
            conditions += self.of_event

        def listed(order: str) -> list[int]:
            sql = f"""SELECT json_group_array(document) FROM (
                          SELECT {key} AS document FROM {source}
                          WHERE {key} BETWEEN {among.first} AND {last} AND {" AND ".join(conditions)}
                          ORDER BY {key} {order} LIMIT {most})"""
            return msgspec.json.decode(self._snapshot.value(sql, (match,)))

        # FTS5 skips forwards a third faster than backwards, and the order does not matter if all matches are listed.
        return found[::-1] if are_few and len(found := listed("ASC")) < most else listed("DESC")

    def older(self, expressions: Sequence[str], matches: Matches, batch: int) -> Iterator[list[int]]:
        """Yield in batches the documents that `find` left out."""
        for table, before in zip(TEXT_TABLES, matches.cut_at, strict=True):
            while before and (documents := self.newest(table, expressions, batch, before)):
                yield documents
                before = documents[-1]

    def _is_cheaper_one_by_one(self, table: str, match: str) -> bool:
        """Tell whether a term is so common that each of a file's documents should be asked for it."""
        sampled = f"SELECT rowid FROM {table}(?) ORDER BY rowid DESC LIMIT 1 OFFSET {_SAMPLE}"
        # Asked for a phrase, FTS5 would go on to its next match.
        oldest = _ONE_TERM.fullmatch(match) and self._snapshot.value(sampled, (match,))
        return bool(oldest) and self._among.count * _SEEK_COST < _SAMPLE / self._share_since(oldest)

    def _share_since(self, document: int) -> float:
        """Estimate what part of the history is no older than a document."""
        share = "SELECT 1.0 * (SELECT count(*) FROM spans WHERE slot >= ?) / (SELECT count(*) FROM spans)"
        return self._snapshot.value(share, (document >> SPAN_BITS,)) if document else 1

    def _long_texts(self, expressions: Sequence[str]) -> set[int]:
        """Look each expression up alone, since a long text's words may lie in different pieces."""

        def having(expression: str) -> set[int]:
            sql = f"{_LONG_TEXTS} WHERE l.id IN (SELECT rowid FROM long_text(?))"
            return {document for (document,) in self._snapshot.rows(sql, (expression,))}

        if not self._has_long_texts:
            return set()
        wanted = [*expressions, *self._required] or [" OR ".join(terms.PLACE_TERMS.values())]
        return set.intersection(*map(having, wanted)).difference(*map(having, self._unwanted))
