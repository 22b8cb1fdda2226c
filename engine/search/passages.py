"""This module reads a proposed text: it confirms what must occur literally, and finds the best passage."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ..store import terms
from .question import Part, Question
from .words import Word, Words

_SNIPPET_BEFORE, _SNIPPET_LENGTH = 60, 200
# In a tool's output, words that lie further apart have nothing to do with each other.
_REACH = 400
_PASSAGES_TRIED = 12


class Snippet(NamedTuple):
    text: str
    # The (start, end) of each part of `text` that the search matched.
    marks: list[tuple[int, int]]


class Passage(NamedTuple):
    snippet: Snippet
    # The words that lie near each other there.
    bits: int
    # The whole text has all the parts that must occur literally for an exact hit.
    has_literals: bool


class Text:
    """A text is searched in its folded form, and shown as it is."""

    def __init__(self, text: str) -> None:
        self.text, self.folded = text, terms.fold(text)
        # From these places in the folded form on, the text's places differ by so much.
        self._places, self._shifts = [0], [0]
        for found in re.finditer(r"[^\x00-\x7f]", text) if len(text) != len(self.folded) else ():
            if longer := len(terms.fold(found[0])) - 1:
                self._shifts.append(self._shifts[-1] - longer)
                self._places.append(found.end() - self._shifts[-1])

    def place(self, folded: int) -> int:
        return min(folded + self._shifts[bisect_right(self._places, folded) - 1], len(self.text))

    def find(self, word: Word, start: int = 0, end: int = 1 << 62) -> Iterator[re.Match[str]]:
        """Yield a word's occurrences as a whole word, or as a part of an identifier."""
        for found in word.pattern.finditer(self.folded, start, end):
            if self._is_edge(found.start()) and (word.is_beginning or self._is_edge(found.end())):
                yield found

    def words(self, words: Words, bits: int = -1, start: int = 0, end: int = 1 << 62) -> int:
        """Return which of a set of words occur between two places."""
        return sum(1 << n for n, word in enumerate(words.all) if bits >> n & 1 and any(self.find(word, start, end)))

    def snippet(self, start: int, end: int, words: list[Word], parts: list[Part]) -> Snippet:
        """Cut a snippet around a stretch of the folded form, and mark the words in it."""
        text, start, end = self.text, self.place(start), self.place(end)
        first = max(0, start - _SNIPPET_BEFORE)
        first = max(first, text.rfind("\n", first, start) + 1) if first else 0
        if first and text[first - 1].isascii() and not text[first - 1].isspace():
            first = max(first, text.find(" ", first, min(start, first + 20)) + 1)
        last = max(end, first + _SNIPPET_LENGTH)
        before, after = "…" if first > 0 else "", "…" if last < len(text.rstrip()) else ""
        shown = Text(before + " ".join(text[first:last].split()) + after)
        found = [match for word in words for match in shown.find(word)]
        found += [match for part in parts for match in part.pattern.finditer(shown.folded)]
        marks: list[tuple[int, int]] = []
        for mark in sorted((shown.place(match.start()), shown.place(match.end())) for match in found):
            if marks and mark[0] <= marks[-1][1]:
                marks[-1] = (marks[-1][0], max(marks[-1][1], mark[1]))
            else:
                marks.append(mark)
        return Snippet(shown.text, marks)

    def _is_edge(self, folded: int) -> bool:
        pair = self.text[max(0, (place := self.place(folded)) - 1) : place + 1]
        return len(pair) < 2 or not (pair.isascii() and pair.isalnum()) or pair[1].isupper()


def lacks_one_of(text: str, parts: list[Part]) -> bool:
    """Tell whether a text surely lacks one of the parts. Folding it is spared unless that could give their letters."""
    if not text.isascii() and (letters := "".join(part.text for part in parts)).isascii():
        data = text.encode()
        others = "".join(map(terms.fold, terms.beyond_ascii(data)))
        if set(others).isdisjoint(letters.lower()):
            text = terms.only_ascii(data).decode()
    folded = terms.fold(text)
    return not all(part.pattern.search(folded) for part in parts)


def read_passage(pieces: Iterable[str], question: Question, words: Words, bits: int, *, exact: bool) -> Passage | None:
    """Return a text's best passage, or None if it lacks a quoted phrase or has an unwanted one.

    `bits` are the words that the index found in it, and `exact` says that it may be an exact hit.
    """
    literals = [part for part in question.wanted if part.literal and (exact or part.is_quoted)]
    missing, unwanted = literals, [part for part in question.unwanted if part.literal]
    overlap = max(len(part.pattern.pattern) for part in (*question.wanted, *question.unwanted))
    best, opening, text = None, None, Text("")
    for piece in pieces:
        text = Text(text.text[-overlap:] + piece)
        if any(part.pattern.search(text.folded) for part in unwanted):
            return None
        still_missing = [part for part in missing if not part.pattern.search(text.folded)]
        opening = opening or text
        if not best or len(still_missing) < len(missing):
            shown = question.wanted if exact and not words.all else literals
            best = _best_passage(text, [part for part in shown if part not in still_missing], words, bits) or best
        missing = still_missing
        if best and not (missing or unwanted):
            break
    if any(part.is_quoted for part in missing):
        return None
    return Passage(*(best or ((opening or text).snippet(0, 0, [], []), 0)), not missing)


def _best_passage(text: Text, parts: list[Part], words: Words, bits: int) -> tuple[Snippet, int] | None:
    """Try the places of the longest literal part, else of the rarest word, and take the one with most words near."""
    present = sorted(words.among(bits), key=lambda word: -word.weight)
    searches = [part.pattern.finditer(text.folded) for part in sorted(parts, key=lambda part: -len(part.text))]
    best, best_bits, best_weight = None, 0, -1.0
    for search in (*searches, *map(text.find, present)):
        for found in islice(search, _PASSAGES_TRIED):
            near = text.words(words, bits, max(0, found.start() - _REACH), found.end() + _REACH)
            if (weight := sum(word.weight for word in words.among(near))) > best_weight:
                best, best_bits, best_weight = found, near, weight
            if near == bits:
                break
        if best:
            return text.snippet(*best.span(), present, parts), best_bits
    return None
