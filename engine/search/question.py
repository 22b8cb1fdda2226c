"""This module parses what a person types into search.

Nothing is a syntax error: only "quotes" and a leading hyphen mean anything.
"""

import re
from typing import NamedTuple

from ...schemas import times
from ...schemas.errors import TooLong
from ...schemas.periods import Period, period_in
from ..store import terms
from .matches import require_short

# Chinese has no spaces around its quotes, and a sentence may end right after them.
_PART = re.compile(
    r'(-?)["“]([^"“”]*\S[^"“”]*)["”](?:[?!.,;？！。，；]*(?!\S)|(?=[^\x00-\x7f]))'
    r'|(\S*?[^\x00-\x7f\s](?=["“][^"“”]+["”](?![!-~]))|\S+)'
)
_MOST_STRICT_PARTS, _MOST_SIGNED = 100, 2
_QUESTION_WORDS = frozenset({"why", "how", "what", "when", "where", "which", "who"})
_SENTENCE_MARKS = "?!.,;:()'\"“”‘’？！。，；：、"


class Part(NamedTuple):
    """A part is what stands between spaces, or a quoted phrase."""

    text: str
    # For the index; empty if the part is all punctuation.
    expression: str
    pattern: re.Pattern[str]
    # The index cannot tell alone: the stored text must confirm it.
    literal: bool
    is_quoted: bool
    # The person is still typing it.
    is_unfinished: bool

    @property
    def as_it_stands(self) -> str:
        """This is the expression for the texts that may hold the part literally."""
        signed = [f"{terms.phrase(term)}*" for term in terms.signed_terms(self.text)[:_MOST_SIGNED]]
        return f"({' AND '.join([self.expression, *signed])})" if signed else self.expression

    @property
    def bare(self) -> str:
        """This is the text without the punctuation of the sentence around it."""
        return self.text.strip(_SENTENCE_MARKS)

    @property
    def is_code(self) -> bool:
        """Tell whether this is a path, a flag, an identifier or a run of Chinese, which people mean as it stands."""
        return terms.tokens(self.bare) != [terms.fold(self.bare)] or bool(terms.camel_parts(self.bare))


class Question:
    """A question holds the wanted and the unwanted parts. With `as_typed`, the last word may be unfinished."""

    def __init__(self, text: str, *, as_typed: bool = False) -> None:
        require_short(text)
        self.wanted: list[Part] = []
        self.unwanted: list[Part] = []
        for found in _PART.finditer(text.encode(errors="replace").decode()):
            hyphen, words = found[1], found[2] or found[3]
            if found[3] and words[0] == "-" and words[1:2] != "-" and terms.tokens(words):
                hyphen, words = "-", words[1:]
            unfinished = as_typed and bool(found[3]) and found.end() == len(text) and not hyphen
            (self.unwanted if hyphen else self.wanted).append(_part(words, bool(found[2]), unfinished=unfinished))
        self.quoted = [part for part in self.wanted if part.is_quoted]
        if len({part.text for part in (*self.quoted, *self.unwanted)}) > _MOST_STRICT_PARTS:
            raise TooLong(f"The search has more than {_MOST_STRICT_PARTS} quoted or excluded parts.", "Shorten it.")
        self.text = text

    @property
    def unfinished(self) -> Part | None:
        return next((part for part in self.wanted if part.is_unfinished), None)

    @property
    def period(self) -> Period | None:
        """This is the time that the question names beside other words, such as "last week"."""
        text = " ".join(part.text for part in self.wanted if not part.is_quoted)
        period = period_in(text, times.now())
        return period if period and (self.quoted or terms.tokens(text.replace(period.words, " "))) else None

    @property
    def is_asking(self) -> bool:
        """Tell whether this is a person's own question, and so no pasted message."""
        return bool(self.wanted) and self.wanted[0].text.lower() in _QUESTION_WORDS

    @property
    def is_pasted(self) -> bool:
        """Tell whether this looks like a program's message, whose paths, numbers and ids differ each time."""
        return not self.is_asking and (len(self.wanted) > 8 or bool(re.search(r":[\s\d]|\n|(?<!\S)/", self.text)))

    @property
    def wants_literal_first(self) -> bool:
        """Tell whether the question is little more than code, so that its literal occurrences come first."""
        code = sum(part.is_code for part in self.wanted)
        return code > 0 and len(self.wanted) - code <= 1


def _part(text: str, is_quoted: bool, *, unfinished: bool) -> Part:
    tokens, folded = terms.tokens(text), terms.fold(text)
    # One letter would bring in a large part of the index.
    unfinished = unfinished and bool(tokens) and len(tokens[-1]) > 1 and folded.endswith(tokens[-1])
    expression = phrase_expression(text, "*" if unfinished else "") if tokens else ""
    pattern = re.compile(r"\s+".join(map(re.escape, folded.split())))
    return Part(text, expression, pattern, tokens != [folded], is_quoted, unfinished)


def phrase_expression(text: str, star: str = "") -> str:
    """Return FTS5 syntax for a text's terms in a row. The first of several may be the end of a camel-case word."""
    first, *rest = tokens = terms.tokens(text)
    whole = terms.phrase(" ".join(tokens)) + star
    if not rest or not (text[0].isascii() and text[0].isalpha()):
        return whole
    ending = terms.camel_parts(re.split(r"[^A-Za-z0-9]", text)[0]) or [first]
    start, end = terms.phrase(" ".join([*ending, terms.WORD_END])), terms.phrase(" ".join(rest)) + star
    return f"({whole} OR ({start} AND {end}))"
