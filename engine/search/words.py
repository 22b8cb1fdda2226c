"""This module turns a question into the words that rank texts, each with its spellings and a weight for its rarity."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import groupby, pairwise, product

import apsw

from ...schemas.patterns import regex
from ..store import terms
from .language import CHINESE_PARTICLES, CHINESE_STOP_WORDS, STOP_WORDS, one_edit_away, other_forms, synonyms
from .lookup import Lookup, Matches, any_of
from .question import Part, Question

# Of a long paste, so many words at each end count. An error's message stands first or last.
_WORDS_AT_AN_END = 14
# A longer text is pasted and not remembered, so its words are taken as they are.
_MOST_WITH_FORMS, _MOST_CORRECTED = 14, 2
# A word in so few documents may be misspelt or unfinished.
_RARE = 3
# The documents that are listed for all words together, and at most for one.
_DOCUMENTS, _DOCUMENTS_OF_A_WORD = 32_000, 8000
# The part of the question's weight that a close text has. Less will do in a message if the question is long, since some
# of its words are then mere wording, and less again if the session's other messages make up for it.
_CLOSE, _CLOSE_SENTENCE, _CLOSE_WITH_SESSION = 0.7, 0.6, 0.45
_SHORTEST_HASH, _HASH_FACTOR = 7, 4
_HASH = regex(r"(?=.*\d)[0-9a-f]{4,64}")
_CONTRACTION = regex(r"^\w+n['’]t$|['’](?:s|re|ll|ve|d|m)$", re.IGNORECASE)
# What differs between two occurrences of an error: a path, a number, or an id of letters and digits.
_CHANGING = regex(r"[/\\]|(?<![a-z\d])\d|\d[a-z]+\d", re.IGNORECASE)
_ERROR_CODE = regex(r"[A-Z]+(?:-?\d+)+|0x[89a-fA-F][\da-fA-F]{7}")
# The index knows only the letter of these names.
_WITH_SYMBOLS = regex(r"[a-z]+(?:\+\+|#)", re.IGNORECASE)
_BETWEEN_TERMS = r"[\W_]*"


class Word:
    """A word of a question stands for all its spellings. One that is not `needed` only adds to a text's rank."""

    def __init__(self, typed: str, spellings: list[str], expression: str, matches: Matches, size: int) -> None:
        self.typed, self.spellings, self.expression, self.matches = typed, spellings, expression, matches
        # BM25's inverse document frequency.
        self.weight = math.log(1 + (max(size - matches.total, 0) + 0.5) / (matches.total + 0.5))
        self.needed = True
        self.is_confirmed_by_text = False
        self.correction: str | None = None
        # Of a word's synonyms, that word.
        self.stands_for: Word | None = None

    def optional(self, factor: float) -> "Word":
        self.needed, self.weight = False, self.weight * factor
        return self

    @property
    def is_beginning(self) -> bool:
        return "*" in self.expression

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """This finds the word in a folded text, also inside other words."""
        longest_first = sorted(self.spellings, key=len, reverse=True)
        return re.compile("|".join(_BETWEEN_TERMS.join(spelling.split()) for spelling in longest_first))


class Words:
    """These are a question's words. A set of them is a number, with one bit for each."""

    def __init__(self, question: Question, lookup: Lookup, *, only_exact: bool = False) -> None:
        self._lookup, self._corrections = lookup, 0
        self.period = question.period
        parts = _telling_parts(question, self.period.words if self.period else "")
        self._is_typed, self._is_lone = len(parts) <= _MOST_WITH_FORMS and not only_exact, len(parts) == 1
        self._is_pasted = question.is_pasted and sum(not _CHANGING.search(part.bare) for part in parts) >= 2
        self._text = question.text
        self.most_documents = min(_DOCUMENTS // (len(parts) + 1), _DOCUMENTS_OF_A_WORD)
        found = [word for part in parts for word in self._words_of(part)]
        self.runs = list(self._runs(question))
        for run, word in product(self.runs, found):
            if word.typed in run.typed and f" {word.spellings[0]} " in f" {run.spellings[0]} ":
                for own, of_run in zip(word.matches.documents, run.matches.documents, strict=True):
                    own.update(of_run)
        found += self.runs
        distinct = {word.expression: word for word in sorted(found, key=lambda word: word.needed)}
        self.all = [word for word in found if distinct[word.expression] is word and (word.needed or word.matches.total)]
        self._is_sentence = sum(word.needed for word in self.all) >= 4
        self.is_asked = self._is_sentence and question.is_asking
        self._sets: dict[int, tuple[list[Word], float]] = {}
        self._needed_weight = sum(word.weight for word in self.all if word.needed)
        self.to_confirm = sum(1 << n for n, word in enumerate(self.all) if word.is_confirmed_by_text)

    def names(self, words: Iterable[Word]) -> list[str]:
        """Return the needed ones as they were typed. Pieces of Chinese that stood together are joined again."""
        names: list[str] = []
        for name in dict.fromkeys(word.typed for word in words if word.needed):
            if names and terms.is_cjk(name[0]) and names[-1] + name in self._text:
                names[-1] += name
            else:
                names.append(name)
        return names

    def among(self, bits: int) -> list[Word]:
        return self._set(bits)[0]

    def worth(self, bits: int) -> float:
        """Return the weight of a set of words, which is never 0."""
        return self._set(bits)[1]

    def _set(self, bits: int) -> tuple[list[Word], float]:
        if bits not in self._sets:
            words = [word for n, word in enumerate(self.all) if bits >> n & 1]
            self._sets[bits] = words, sum(word.weight for word in words) or 1
        return self._sets[bits]

    def share(self, bits: int) -> float:
        """Return what part of the needed words' weight a set of words has."""
        weight = sum(word.weight for word in {word.stands_for or word for word in self.among(bits)} if word.needed)
        return weight / self._needed_weight if self._needed_weight else 0

    def are_close(self, bits: int, in_session: int | None = None) -> bool:
        """Tell whether a text with these words is about the question. For a message, give its session's words too."""
        # No other word can bear out the correction of a lone one.
        if self._is_lone and any(word.correction for word in self.all):
            return False
        if in_session is None or not self._is_sentence:
            share, wider = self.share(bits), self.share(bits | (in_session or 0))
            return share >= _CLOSE or (share >= _CLOSE_WITH_SESSION and wider > 0.999)
        return self.share(bits) >= (_CLOSE_WITH_SESSION if self.share(bits | in_session) >= _CLOSE else _CLOSE_SENTENCE)

    def _words_of(self, part: Part) -> Iterator[Word]:
        text = shortened if terms.tokens(shortened := _CONTRACTION.sub("", part.bare)) else part.bare
        tokens = terms.tokens(text)
        if part.is_quoted:
            yield self._word(part.text, [" ".join(terms.tokens(part.text))], expression=part.expression)
        elif any(map(terms.is_cjk, tokens)):
            yield from self._mixed(text)
        elif self._is_pasted and _CHANGING.search(text) and not _ERROR_CODE.fullmatch(text):
            yield from (word.optional(1) for word in self._code(text, part))
        elif _WITH_SYMBOLS.fullmatch(text):
            word = self._word(text, tokens)
            word.pattern, word.is_confirmed_by_text = re.compile(re.escape(text.lower())), True
            yield word
        elif len(tokens) > 1 or terms.camel_parts(text) or _HASH.fullmatch(tokens[0]):
            yield from self._code(text, part)
        else:
            yield (word := self._plain(text, is_unfinished=part.is_unfinished))
            if self._is_typed and not self._is_lone and (others := synonyms(word.spellings)):
                other = self._word(text, [form for one in others for form in self._with_forms(one)])
                other.stands_for = word
                yield other.optional(0.7 * min(1, word.weight / other.weight))
            if self._is_typed and self._is_lone and (derived := other_forms(self._lookup.db, tokens[0])[1]):
                yield self._word(text, derived).optional(0.3)

    def _word(self, typed: str, spellings: list[str], beginnings: int = 0, expression: str = "") -> Word:
        """Look a word up. The first so many of its spellings may be the beginning of a longer word."""
        choices = [terms.phrase(spelling) + ("*" if n < beginnings else "") for n, spelling in enumerate(spellings)]
        choices = [expression] if expression else choices
        matches = self._lookup.find_any(choices, self.most_documents)
        return Word(typed, spellings, any_of(choices), matches, self._lookup.size)

    def _with_forms(self, token: str) -> list[str]:
        inflected, derived = other_forms(self._lookup.db, token) if self._is_typed else ([], [])
        # A word of the same stem may mean something else, and a lone word has no other to settle that.
        existing = self._lookup.existing(inflected if self._is_lone else [*inflected, *derived])
        # In a small history a form may stand in tool text alone, and looking it up costs little.
        return list(dict.fromkeys([token, *existing, *(inflected if len(existing) < 2 else ())]))

    def _plain(self, typed: str, *, is_unfinished: bool = False) -> Word:
        """Return a word with its forms. A rare one is also tried as a beginning, and then as a misspelling."""
        [token] = terms.tokens(typed)
        forms = self._with_forms(token)
        word = self._word(typed, forms, is_unfinished)
        if word.matches.total <= _RARE and len(token) > 2 and not token.isdigit() and not is_unfinished:
            word = self._word(typed, forms, 1)
        if word.matches.total > _RARE or not self._is_typed or self._corrections == _MOST_CORRECTED:
            return word
        if (self._is_lone and word.matches.total) or not (correction := self._correction(token, word.matches.total)):
            return word
        word = self._word(typed, [*forms, *self._with_forms(correction)], 1)
        word.correction, word.weight = correction, word.weight * 0.8
        return word

    def _correction(self, token: str, count: float) -> str | None:
        """Return the most frequent word of the prompts and answers that is one edit away, and far more frequent."""
        self._corrections += 1
        near = self._lookup.existing(dict.fromkeys(one_edit_away(token)))
        counts = {
            word: self._lookup.find([terms.phrase(word)], 500).total
            for word in near
            if word not in (token, *STOP_WORDS)
        }
        best = max(counts, key=counts.__getitem__, default=None)
        return best if best and counts[best] > 10 * count else None

    def _code(self, typed: str, part: Part) -> Iterator[Word]:
        """Yield a path, an identifier or a hash as one word, and then its pieces."""
        tokens = terms.tokens(typed)
        if len(tokens) == 1 and _HASH.fullmatch(hash_ := tokens[0]):
            word = self._word(typed, [hash_[:n] for n in (len(hash_), *range(_SHORTEST_HASH, len(hash_)))])
            if not hash_.isdigit() or len(hash_) >= _SHORTEST_HASH or not word.matches.total:
                word = self._word(typed, word.spellings, 1)
            # It stands in tool output, which counts little, yet it is what the question is about.
            word.weight *= _HASH_FACTOR if len(hash_) >= _SHORTEST_HASH and not self._is_pasted else 1
            yield word
            return
        pieces = terms.tokens(terms.split_camel_case(typed))
        spellings = list(dict.fromkeys([" ".join(tokens), " ".join(pieces), "".join(tokens)]))
        whole = self._word(typed, spellings, len(spellings) if part.is_unfinished else 0)
        if whole.matches.total <= _RARE and len(pieces[-1]) > 2 and not self._is_pasted:
            whole = self._word(typed, spellings, len(spellings))
        if len(segments := re.split(r"[/\\]", typed.rstrip("/\\"))) > 1:
            name = terms.tokens(re.sub(r"(?::\d+)+$", "", segments[-1]))
            yield from [whole, self._word(typed, [" ".join(name)]).optional(0.5)] if name else [whole]
            return
        telling = [
            piece for piece in (tokens if len(tokens) > 1 else pieces) if len(piece) > 2 and piece not in STOP_WORDS
        ]
        if not whole.matches.total and len(tokens) > 1 and telling and not self._is_lone:
            yield from map(self._plain, telling[:4])
        elif whole.matches.total <= _RARE:
            yield from (whole, *(self._word(piece, [piece]).optional(0.3) for piece in telling[:4]))
        else:
            yield whole

    def _mixed(self, typed: str) -> Iterator[Word]:
        """Yield the words of a text that has Chinese, Japanese or Korean in it, and so no spaces between them."""
        text = re.sub(f"{CHINESE_STOP_WORDS}|[，。？！、；：]", " ", typed).strip() or typed
        for is_cjk, tokens in (run for piece in text.split() for run in groupby(terms.tokens(piece), terms.is_cjk)):
            if is_cjk:
                yield from self._pairs(list(tokens)[: 4 * _WORDS_AT_AN_END])
            else:
                yield from (self._plain(token) for token in tokens if token not in STOP_WORDS)

    def _pairs(self, characters: list[str]) -> Iterator[Word]:
        """Split a run into the pairs of characters that the history uses most, since most words are such pairs."""
        pairs = [self._word(a + b, [f"{a} {b}"]) for a, b in pairwise(characters)]
        paired = {n + step for n, pair in enumerate(pairs) if pair.matches.total for step in (0, 1)}
        particles = {n for n, character in enumerate(characters) if character in CHINESE_PARTICLES}
        # The best split of the first n characters: its worth, and where its pairs start.
        best: list[tuple[float, list[int]]] = [(0, []), (0, [])]
        for n, pair in enumerate(pairs):
            if pair.matches.total:
                worth = math.log(1 + pair.matches.total) * (0.4 if {n, n + 1} & particles else 1)
            else:
                # Two characters that nothing else explains are a word that the history lacks.
                worth = -1 if {n, n + 1} & (paired | particles) else 0.1
            best.append(max(best[-1], (best[-2][0] + worth, [*best[-2][1], n])))
        starts = best[-1][1]
        for n in starts:
            yield pairs[n].optional(0.5) if len(starts) > 1 and {n, n + 1} & particles else pairs[n]
        for n, character in enumerate(characters):
            if n not in starts and n - 1 not in starts and (n not in particles or len(characters) == 1):
                word = self._word(character, [character])
                yield word if n in paired or not starts else word.optional(0.5)
        if len(characters) > 2:
            yield self._word("".join(characters), [" ".join(characters)]).optional(1)

    def _runs(self, question: Question) -> Iterator[Word]:
        """Yield as phrases what stands between paths and numbers. A pasted message has these words in this order."""
        if question.is_asking:
            return
        runs = groupby(question.wanted, lambda part: part.is_quoted or bool(_CHANGING.search(part.text)))
        texts = [" ".join(part.text for part in parts) for changes, parts in runs if not changes]
        for text in sorted(texts, key=len, reverse=True)[:2]:
            tokens = terms.tokens(text)
            if " " in text and 2 <= len(tokens) <= 40 and not STOP_WORDS.issuperset(tokens):
                yield self._word(text, [" ".join(tokens)]).optional(len(tokens) / 4)


def word_patterns(text: str) -> list[re.Pattern[str]]:
    """Return what finds a question's telling words and their inflections in a folded text, the longest first."""
    question, patterns = Question(text), []
    with closing(apsw.Connection(":memory:")) as db:
        for part in _telling_parts(question, "") or question.wanted:
            forms = [] if part.is_quoted else other_forms(db, part.bare.lower())[0]
            whole = part.pattern.pattern if part.is_quoted or not part.bare else re.escape(terms.fold(part.bare))
            patterns.append((len(part.text), "|".join(sorted([whole, *forms], key=len, reverse=True))))
    return [re.compile(pattern) for _, pattern in sorted(patterns, reverse=True)]


def _telling_parts(question: Question, period: str) -> list[Part]:
    """Return the parts without those that only make a sentence or name a time, unless only a sentence is there."""
    parts = {part.text.lower(): part for part in question.wanted if part.expression}
    of_period = {word for word in period.lower().split() if word.isascii()}
    telling = [
        part if part.is_quoted or period.isascii() else part._replace(text=part.text.replace(period, "，"))
        for part in parts.values()
        if part.is_quoted
        or not {_CONTRACTION.sub("", part.bare).lower(), part.text.lower()} & {"", *STOP_WORDS, *of_period}
    ]
    telling = [part for part in telling if terms.tokens(part.text)] or ([] if period else list(parts.values()))
    return telling if len(telling) <= 2 * _WORDS_AT_AN_END else telling[:_WORDS_AT_AN_END] + telling[-_WORDS_AT_AN_END:]
