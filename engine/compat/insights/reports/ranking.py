"""This module finds which turns a search text matches, and how well: it chooses terms, applies BM25 and scores."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from .....schemas.errors import TooBroad
from .....schemas.facts import POSITION_MASK
from ....search.matches import require_short
from ....store.snapshot import Snapshot
from ....store.turn_terms import code_terms, hashes, identifier_terms, natural_terms, plain
from .turns import DATED_TURN, REPORTED_SESSION, TURNS_BY_SPAN

# A turn's fields, in the order that settles ties.
CODE, NATURAL, CAPABILITY = 0, 1, 2
_WEIGHTS = {NATURAL: 8, CODE: 4, CAPABILITY: 2}
_K1, _B = 1.2, 0.75
_COMMON_SHARE = 0.2
_MOST_TERMS = 32
# Looking for more terms than this in a text takes longer than analysing it.
_FEW_TERMS = 24


class Term(NamedTuple):
    field: int
    text: str


def query_terms(query: str) -> list[Term]:
    require_short(query)
    natural = [Term(NATURAL, term) for term in natural_terms(plain(query))]
    code = [Term(CODE, term) for term in code_terms(plain(query))]
    if sum(len(term.text) for term in natural) < 2:
        raise TooBroad("The search text has no term, or fewer than two searchable characters.", "Use a longer word.")
    found = list(dict.fromkeys(natural + code))
    found = found if len(found) <= 256 else found[:192] + found[-64:]
    return found + list(dict.fromkeys(Term(CAPABILITY, term.text) for term in found))


class _Finder:
    """A finder gives the query's terms of one field that a text has: their numbers, once for each occurrence."""

    def __init__(self, query: list[Term], field: int, analyse: Callable[[str], list[str]]) -> None:
        self._analyse = analyse
        self._spelled = {term.text: array("H", [n]).tobytes() for n, term in enumerate(query) if term.field == field}
        self._in_ascii = list(filter(str.isascii, self._spelled))

    def find(self, text: str, folded: str) -> bytes:
        """Return an array of 16-bit numbers. A term can occur only where it is part of the `folded` text."""
        possible = self._in_ascii if text.isascii() else self._spelled
        if len(possible) <= _FEW_TERMS and not any(map(folded.__contains__, possible)):
            return b""
        return b"".join(filter(None, map(self._spelled.get, self._analyse(text))))


class Ranking:
    """A ranking looks for the terms in every turn, since the scores rest on how many turns have each.

    Turns with any of the terms go to the temporary table `hits (id, length, terms)`. The SQL functions
    `is_match(terms)` and `bm25_of(terms, length)` then judge its rows.
    """

    def __init__(self, snapshot: Snapshot, query: str) -> None:
        self._terms, self._phrase = query_terms(query), plain(query).lower().strip()
        self._turns = self._length = 0
        self._with_field = dict.fromkeys(_WEIGHTS, 0)
        self._with_term: Counter[int] = Counter()
        self.hits = snapshot.temporary_table()
        snapshot.rows(f"CREATE TABLE {self.hits} (id INTEGER PRIMARY KEY, length INTEGER, terms BLOB)")
        snapshot.db.executemany(f"INSERT INTO {self.hits} VALUES (?, ?, ?)", self._read(snapshot))
        for found, turns in snapshot.db.execute(f"SELECT terms, count(*) FROM {self.hits} GROUP BY 1"):
            self._with_term.update(dict.fromkeys(array("H", found), turns))
        # Of each term that is kept, by its number: its weight in BM25, and in the share of terms matched.
        self._kept = {n: (self._bm25_idf(n), self._idf(n)) for n in self._chosen()}
        # Many turns have the same terms.
        self._matched = lru_cache(4096)(self._kept_in)
        snapshot.db.create_scalar_function("is_match", lambda terms: bool(self._matched(terms)), 1)  # pyright: ignore
        snapshot.db.create_scalar_function("bm25_of", lru_cache(16384)(self._bm25), 2)  # pyright: ignore

    def _kept_in(self, terms: bytes) -> Counter[int]:
        """Count how often each kept term occurs in a row of `hits`. The count is empty if the turn is no match."""
        return Counter(filter(self._kept.__contains__, array("H", terms)))

    def _bm25(self, terms: bytes, length: int) -> float:
        matched = self._matched(terms)
        damping = _K1 * (1 - _B + _B * length * self._turns / self._length)
        weighted = ((self._kept[n][0], count * _WEIGHTS[self._terms[n].field]) for n, count in matched.items())
        return math.fsum(idf * frequency * (_K1 + 1) / (frequency + damping) for idf, frequency in weighted)

    def relevance_ppm(self, rank: int, terms: bytes, problem: str) -> int:
        matched = self._matched(terms)
        share = math.fsum(self._kept[n][1] for n in matched) / math.fsum(idf for _, idf in self._kept.values())
        exact = self._phrase in plain(problem).lower()
        return round(1_000_000 * (0.45 * 61 / (60 + rank) + 0.40 * share + 0.15 * exact))

    def _read(self, snapshot: Snapshot) -> Iterator[tuple[int, int, bytes]]:
        natural, code = _Finder(self._terms, NATURAL, natural_terms), _Finder(self._terms, CODE, code_terms)
        wanted = hashes(term.text for term in self._terms if term.field == CODE)
        of_tools = lru_cache(4096)(self._of_tools)
        turns = length = with_natural = with_code = with_capability = 0
        for turn, problem, natural_size, code_size, hashed, tools in snapshot.db.execute(f"""
            SELECT t.id, x.problem, z.natural_terms, z.code_terms, z.code_hashes,
                   (SELECT tools FROM tool_sets WHERE id = (t.id & ~{POSITION_MASK}) + z.tool_set)
            FROM {TURNS_BY_SPAN} CROSS JOIN turn_texts x ON x.id = t.id CROSS JOIN turn_sizes z ON z.id = t.id
            WHERE {DATED_TURN} AND {REPORTED_SESSION}"""):
            text = plain(problem)
            folded = text.casefold().lower()
            capability_size, found = of_tools(tools)
            found += natural.find(text, folded)
            if wanted and not wanted.isdisjoint(array("H", hashed)):
                found += code.find(text, folded)
            size = natural_size + code_size + capability_size
            turns, length = turns + 1, length + size
            with_natural += natural_size > 0
            with_code += code_size > 0
            with_capability += capability_size > 0
            if found:
                yield turn, size, found
        self._turns, self._length = turns, length
        self._with_field = {NATURAL: with_natural, CODE: with_code, CAPABILITY: with_capability}

    def _of_tools(self, tools: str | None) -> tuple[int, bytes]:
        """Return how many terms the names in a row of tool_sets have, and the query's among them."""
        names = " ".join({name for _, name in msgspec.json.decode(tools or "[]")})
        analyse = partial(identifier_terms, in_code=True)
        return len(analyse(names)), _Finder(self._terms, CAPABILITY, analyse).find(names, names.lower())

    def _chosen(self) -> list[int]:
        """Return the rarest terms that occur at all. A common one stays only if its field has no other."""
        rarest = sorted(self._with_term, key=lambda n: (self._with_term[n], self._terms[n].field, n))
        dropped: set[int] = set()
        for field in (NATURAL, CODE):
            of_field = [n for n in rarest if self._terms[n].field == field]
            common = [n for n in of_field if self._with_term[n] / self._with_field[field] > _COMMON_SHARE]
            dropped.update(of_field[2:] if common == of_field else common)
        return [n for n in rarest if n not in dropped][:_MOST_TERMS]

    def _idf(self, n: int) -> float:
        return math.log((self._with_field[self._terms[n].field] + 1) / (self._with_term[n] + 1)) + 1

    def _bm25_idf(self, n: int) -> float:
        """Return a term's weight as FTS5 has it, with its floor for a term that half of all turns have."""
        return max(math.log((self._turns - self._with_term[n] + 0.5) / (self._with_term[n] + 0.5)), 1e-6)
