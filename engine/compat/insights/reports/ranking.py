"""This module finds which turns a search text matches, and how well: it chooses terms, applies BM25 and scores."""

import math
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator
from operator import add
from typing import NamedTuple

from .....schemas.errors import TooBroad
from ....search.matches import require_short
from ....store import terms
from ....store.snapshot import Snapshot
from .turns import DATED_TURN, REPORTED_SESSION, SESSION_OF_TURN, USE_OF_TURN

# A turn's fields, in the order that settles ties.
CODE, NATURAL, CAPABILITY = 0, 1, 2
_WEIGHTS = {NATURAL: 8, CODE: 4, CAPABILITY: 2}
_K1, _B = 1.2, 0.75
_COMMON_SHARE = 0.2
_MOST_TERMS = 32
_REMEMBERED_BYTES = 16 << 20
_CODE_SHIFT = 24
_CJK_RUN = re.compile(f"([{terms.CJK}]+)")
_WORD = re.compile("[a-z0-9]+")
_CANDIDATE = re.compile(r"[A-Za-z0-9./\\_:#@-]+")
_PART = re.compile(r"[A-Z]+(?![a-z])[a-z0-9]*|[A-Z]?[a-z0-9]+")
# A code span, or a fenced block, which may lack its end. The search is quick because a literal leads each branch.
_MARKDOWN_CODE = re.compile(
    r"(?P<run>`(?<!``)`*+|~~~~*+)(?P<fence>(?<=```|~~~)[^`\n]*+\n)?+"
    r"(?P<code>.+?)(?:(?<!`)(?P=run)(?!`)|(?(fence)\Z|(?!)))",
    re.DOTALL,
)


class Term(NamedTuple):
    field: int
    text: str


def query_terms(query: str) -> list[Term]:
    require_short(query)
    parts = list(stretches(plain(query)))
    natural = [Term(NATURAL, term) for text, _ in parts for term in natural_terms(text)]
    code = [Term(CODE, term) for text, in_code in parts for term in code_terms(text, in_code=in_code)]
    if sum(len(term.text) for term in natural) < 2:
        raise TooBroad("The search text has no term, or fewer than two searchable characters.", "Use a longer word.")
    found = list(dict.fromkeys(natural + code))
    found = found if len(found) <= 256 else found[:192] + found[-64:]
    return found + list(dict.fromkeys(Term(CAPABILITY, term.text) for term in found))


class _Words(dict[str, int]):
    """This cache analyses each word once. No term crosses a space, so a text's terms are those of its words.

    A word's value counts its natural terms and, from `_CODE_SHIFT` up, its code terms, so that one sum gives both.
    """

    def __init__(self, query: list[Term], field: int, *, in_code: bool) -> None:
        self._field, self._in_code = field, in_code
        self._natural, self._code = (
            {term.text: n for n, term in enumerate(query) if term.field == of} for of in (NATURAL, field)
        )
        # Of the words that have any of the query's terms, the numbers of those.
        self._found: dict[str, list[int]] = {}
        self._bytes = 0

    def measure(self, words: list[str], found: list[int]) -> int:
        """Return the sum of the words' values, and add the query's terms among them to `found`."""
        if self._bytes > _REMEMBERED_BYTES:
            self.clear()
            self._found, self._bytes = {}, 0
        counts = sum(map(self.__getitem__, words))
        for word in filter(self._found.__contains__, words):
            found += self._found[word]
        return counts

    def __missing__(self, word: str) -> int:
        natural = [] if self._field == CAPABILITY else natural_terms(word)
        code = code_terms(word, in_code=self._in_code)
        for of_word, numbers in ((natural, self._natural), (code, self._code)):
            if not numbers.keys().isdisjoint(of_word):
                self._found.setdefault(word, []).extend(numbers[term] for term in of_word if term in numbers)
        self._bytes += 200 + 4 * len(word)
        self[word] = counts = len(natural) + (len(code) << _CODE_SHIFT)
        return counts


class Ranking:
    """A ranking reads every turn once, since the scores rest on how many turns have each field and on their mean
    length.

    Turns with any of the terms go to the temporary table `hits (id, length, terms)`.
    """

    def __init__(self, snapshot: Snapshot, query: str) -> None:
        self._terms, self._phrase = query_terms(query), plain(query).lower().strip()
        self._turns = self._length = 0
        self._with_field = dict.fromkeys(_WEIGHTS, 0)
        self._with_term: Counter[int] = Counter()
        self.hits = snapshot.temporary_table()
        snapshot.rows(f"CREATE TABLE {self.hits} (id INTEGER PRIMARY KEY, length INTEGER, terms BLOB)")
        snapshot.db.executemany(f"INSERT INTO {self.hits} VALUES (?, ?, ?)", self._read(snapshot))
        # Of each term that is kept, by its number: its weight in BM25, and in the share of terms matched.
        self._kept = {n: (self._bm25_idf(n), self._idf(n)) for n in self._chosen()}

    def matched(self, terms: bytes) -> Counter[int]:
        """Count how often each kept term occurs in a row of `hits`. The count is empty if the turn is no match."""
        return Counter(filter(self._kept.__contains__, array("H", terms)))

    def bm25(self, matched: Counter[int], length: int) -> float:
        damping = _K1 * (1 - _B + _B * length * self._turns / self._length)
        weighted = ((self._kept[n][0], count * _WEIGHTS[self._terms[n].field]) for n, count in matched.items())
        return math.fsum(idf * frequency * (_K1 + 1) / (frequency + damping) for idf, frequency in weighted)

    def relevance_ppm(self, rank: int, matched: Counter[int], problem: str) -> int:
        share = math.fsum(self._kept[n][1] for n in matched) / math.fsum(idf for _, idf in self._kept.values())
        exact = self._phrase in plain(problem).lower()
        return round(1_000_000 * (0.45 * 61 / (60 + rank) + 0.40 * share + 0.15 * exact))

    def _read(self, snapshot: Snapshot) -> Iterator[tuple[int, int, bytes]]:
        words = {in_code: _Words(self._terms, CODE, in_code=in_code) for in_code in (False, True)}
        names = _Words(self._terms, CAPABILITY, in_code=True)
        for turn, problem, tools in snapshot.db.execute(f"""
            SELECT t.id, x.problem, (SELECT group_concat(DISTINCT u.tool) FROM uses u WHERE {USE_OF_TURN})
            FROM turns t CROSS JOIN {SESSION_OF_TURN} CROSS JOIN turn_texts x ON x.id = t.id
            WHERE {DATED_TURN} AND {REPORTED_SESSION}"""):
            counts, found = 0, []
            for text, in_code in stretches(plain(problem)):
                counts += words[in_code].measure(text.split(), found)
            code, natural = divmod(counts, 1 << _CODE_SHIFT)
            capability = names.measure(tools.split(","), found) >> _CODE_SHIFT if tools else 0
            self._turns += 1
            self._length += natural + code + capability
            self._with_field[NATURAL] += natural > 0
            self._with_field[CODE] += code > 0
            self._with_field[CAPABILITY] += capability > 0
            if found:
                self._with_term.update(set(found))
                yield turn, natural + code + capability, array("H", found).tobytes()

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


def plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def stretches(text: str) -> Iterator[tuple[str, bool]]:
    """Yield a text's parts in order, and whether each is Markdown code. No term crosses from one into the next."""
    start = 0
    if "`" in text or "~~~" in text:
        for code in _MARKDOWN_CODE.finditer(text):
            first, end = code.span("code")
            yield text[start:first], False
            yield text[first:end], True
            start = end
    yield text[start:], False


def natural_terms(text: str) -> list[str]:
    """Return the words of a `plain` text, and the 2-grams and 3-grams of its CJK."""
    if text.isascii():
        return _WORD.findall(text.lower())
    found: list[str] = []
    for n, run in enumerate(_CJK_RUN.split(text)):
        found += _grams(run) if n % 2 else [word for word in terms.tokens(run) if word[0].isalnum()]
    return found


def _grams(run: str) -> list[str]:
    """Return the 2-grams and 3-grams of a run, in the order of their first characters."""
    pairs = list(map(add, run, run[1:]))
    grams = pairs + pairs[1:]
    grams[::2], grams[1::2] = pairs, map(add, pairs, run[2:])
    return grams


def code_terms(text: str, *, in_code: bool) -> list[str]:
    """Return identifiers and their parts. Outside code, a mere word is no identifier."""
    found: list[str] = []
    for candidate in _CANDIDATE.findall(text):
        parts = _PART.findall(candidate)
        if parts and (in_code or len(parts) > 1 or not candidate.isalpha()):
            found += [term.lower() for term in (parts if parts == [candidate] else [candidate, *parts])]
    return found
