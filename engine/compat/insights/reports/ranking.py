"""This module finds which turns a search text matches, and how well: it chooses terms, applies BM25 and scores."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress, islice, repeat
from operator import add
from typing import NamedTuple

import msgspec

from .....schemas.errors import TooBroad
from .....schemas.facts import POSITION_MASK
from ....search.matches import require_short
from ....store import turn_terms
from ....store.snapshot import Snapshot
from .turns import DATED_TURN, REPORTED_SESSION, TURNS_BY_SPAN

# A turn's fields, in the order that settles ties.
CODE, NATURAL, CAPABILITY = 0, 1, 2
_WEIGHTS = {NATURAL: 8, CODE: 4, CAPABILITY: 2}
_K1, _B = 1.2, 0.75
_COMMON_SHARE = 0.2
_MOST_TERMS = 32
# Looking for more words than this in a text takes longer than splitting it.
_FEW_WORDS = 24
# A prompt is kept up to 64 KiB, which bounds what a batch takes in memory.
_TURNS_AT_ONCE = 100
# Turns, their lengths, and the terms that were found in each.
_Batch = tuple[Sequence[int], Sequence[int], Sequence[str]]


class Term(NamedTuple):
    field: int
    text: str


def query_terms(query: str) -> list[Term]:
    require_short(query)
    text = turn_terms.plain(query)
    natural = [Term(NATURAL, term) for term in turn_terms.natural_terms(text)]
    code = [Term(CODE, term) for term in turn_terms.code_terms(text)]
    if sum(len(term.text) for term in natural) < 2:
        raise TooBroad("The search text has no term, or fewer than two searchable characters.", "Use a longer word.")
    found = list(dict.fromkeys(natural + code))
    found = found if len(found) <= 256 else found[:192] + found[-64:]
    return found + list(dict.fromkeys(Term(CAPABILITY, term.text) for term in found))


class _Finder:
    """A finder gives the query's terms that a text has, as a character for each occurrence.

    The character's code is the term's number. Such a string is counted, filtered and stored without a loop in Python.
    """

    def __init__(self, query: list[Term]) -> None:
        self._natural, self._code, self._capability = (
            {term.text: chr(n) for n, term in enumerate(query) if term.field == field}
            for field in (NATURAL, CODE, CAPABILITY)
        )
        self._hashes = turn_terms.hashes(self._code)
        cjk = [term for term in self._natural if turn_terms.CJK_RUN.match(term)]
        self._words = [term for term in self._natural if term not in cjk]
        # A gram of the query lies in a run of the query's own characters.
        self._runs = re.compile(f"[{''.join(cjk)}]{{2,}}").findall if cjk else None
        self._spaced_words = re.compile(f" ({'|'.join(map(re.escape, self._words))})(?= )").findall

    def in_prompt(self, prompt: str, hashed: bytes) -> str:
        """Analyse only as much of a prompt as may fit. `hashed` are the hashes of its code terms."""
        text = turn_terms.plain(prompt)
        found = _marks(self._natural, self._likely_words(text))
        if self._runs and not text.isascii():
            found += _marks(self._natural, chain.from_iterable(map(turn_terms.grams, self._runs(text))))
        if self._hashes and not self._hashes.isdisjoint(array("H", hashed)):
            found += _marks(self._code, turn_terms.code_terms(text))
        return found

    def in_tools(self, tools: str | None) -> tuple[int, str]:
        """Return how many terms the names in a row of tool_sets have, and the query's among them."""
        names = " ".join({name for _, name in msgspec.json.decode(tools or "[]")})
        terms = turn_terms.identifier_terms(names, in_code=True)
        return len(terms), _marks(self._capability, terms)

    def _likely_words(self, text: str) -> list[str]:
        if len(self._words) > _FEW_WORDS:
            return turn_terms.words(text)
        folded = text.lower() if text.isascii() else text.casefold().lower()
        for word in self._words:
            if word in folded:
                return self._spaced_words(turn_terms.spaced(text)) if text.isascii() else turn_terms.words(text)
        return []


def _marks(marks: dict[str, str], terms: Iterable[str]) -> str:
    return "".join(filter(None, map(marks.get, terms))) if terms else ""


class Ranking:
    """A ranking looks for the terms in every turn, since the scores rest on how many turns have each.

    The turns that match go to the temporary table `hits (id, score, terms)`, with their BM25.
    """

    def __init__(self, snapshot: Snapshot, query: str) -> None:
        self._terms, self._phrase = query_terms(query), turn_terms.plain(query).lower().strip()
        self._turns = self._length = 0
        self._with_field = dict.fromkeys(_WEIGHTS, 0)
        self._with_term: Counter[int] = Counter()
        # Which terms are kept is known only at the end, so what was found waits on disk, a batch to a row.
        batches, self.hits = snapshot.temporary_table(), snapshot.temporary_table()
        snapshot.rows(f"CREATE TABLE {batches} (batch BLOB)")
        snapshot.rows(f"CREATE TABLE {self.hits} (id INTEGER PRIMARY KEY, score REAL, terms TEXT)")
        for batch in self._read(snapshot):
            snapshot.db.execute(f"INSERT INTO {batches} VALUES (?)", (msgspec.msgpack.encode(batch),))
        # Of each term that is kept, by its number: its weight in BM25, and in the share of terms matched.
        self._kept = {n: (self._bm25_idf(n), self._idf(n)) for n in self._chosen()}
        rows = snapshot.db.execute(f"SELECT batch FROM {batches}")
        scored = self._scored(msgspec.msgpack.decode(batch) for (batch,) in rows)
        snapshot.db.executemany(f"INSERT INTO {self.hits} VALUES (?, ?, ?)", scored)

    def relevance_ppm(self, rank: int, terms: str, problem: str) -> int:
        matched = set(map(ord, terms))
        share = math.fsum(self._kept[n][1] for n in matched) / math.fsum(idf for _, idf in self._kept.values())
        exact = self._phrase in turn_terms.plain(problem).lower()
        return round(1_000_000 * (0.45 * 61 / (60 + rank) + 0.40 * share + 0.15 * exact))

    def _scored(self, batches: Iterable[_Batch]) -> Iterator[tuple[int, float, str]]:
        # str.translate drops what stands for None.
        only_kept = [n if n in self._kept else None for n in range(len(self._terms))]
        # Many turns have the same terms and the same length.
        bm25 = lru_cache(16384)(self._bm25)
        for turns, lengths, found in batches:
            kept = list(map(str.translate, found, repeat(only_kept)))
            for turn, length, matched in compress(zip(turns, lengths, kept, strict=True), kept):
                yield turn, bm25(matched, length), matched

    def _bm25(self, matched: str, length: int) -> float:
        damping, parts = _K1 * (1 - _B + _B * length * self._turns / self._length), []
        for mark in set(matched):
            frequency = matched.count(mark) * _WEIGHTS[self._terms[n := ord(mark)].field]
            parts.append(self._kept[n][0] * frequency * (_K1 + 1) / (frequency + damping))
        return math.fsum(parts)

    def _read(self, snapshot: Snapshot) -> Iterator[_Batch]:
        """Yield the batches that have any of the terms, and count what the scores rest on."""
        finder = _Finder(self._terms)
        of_tools = lru_cache(4096)(finder.in_tools)
        rows = snapshot.db.execute(f"""
            SELECT t.id, x.problem, z.code_hashes, z.natural_terms, z.code_terms,
                   (SELECT tools FROM tool_sets WHERE id = (t.id & ~{POSITION_MASK}) + z.tool_set)
            FROM {TURNS_BY_SPAN} CROSS JOIN turn_texts x ON x.id = t.id CROSS JOIN turn_sizes z ON z.id = t.id
            WHERE {DATED_TURN} AND {REPORTED_SESSION}""")
        while batch := list(islice(rows, _TURNS_AT_ONCE)):
            turns, problems, hashed, natural_sizes, code_sizes, tools = zip(*batch, strict=True)
            capability_sizes, in_tools = zip(*map(of_tools, tools), strict=True)
            sizes = {NATURAL: natural_sizes, CODE: code_sizes, CAPABILITY: capability_sizes}
            lengths = list(map(add, map(add, natural_sizes, code_sizes), capability_sizes))
            found = list(map(add, map(finder.in_prompt, problems, hashed), in_tools))
            self._turns += len(turns)
            self._length += sum(lengths)
            for field, of_field in sizes.items():
                self._with_field[field] += len(turns) - of_field.count(0)
            self._with_term.update(map(ord, chain.from_iterable(map(set, filter(None, found)))))
            if any(found):
                yield turns, lengths, found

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
