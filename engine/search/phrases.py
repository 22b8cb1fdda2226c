"""This module parses what a person types into search.

Nothing is a syntax error: only "quotes" and a leading hyphen mean anything.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..store import terms
from .matches import require_short

_PART = re.compile(r'(-?)["“]([^"“”]*\S[^"“”]*)["”](?!\S)|(\S+)')
_SNIPPET_BEFORE, _SNIPPET_LENGTH = 60, 200


class Part(NamedTuple):
    """A part is a word or a quoted phrase."""

    # For the index; empty if the part is all punctuation.
    expression: str
    pattern: re.Pattern[str]
    # The index cannot tell alone: the stored text must confirm it.
    literal: bool


class Snippet(NamedTuple):
    text: str
    # The (start, end) of each part of `text` that the search matched.
    marks: list[tuple[int, int]]


class SearchText:
    """A search text holds the wanted and the unwanted parts. With `as_typed`, the last word may be unfinished."""

    def __init__(self, text: str, *, as_typed: bool = False) -> None:
        require_short(text)
        self.wanted: list[Part] = []
        self.unwanted: list[Part] = []
        for found in _PART.finditer(text.encode(errors="replace").decode()):
            hyphen, words = found[1], found[2] or found[3]
            if found[3] and words[0] == "-" and words[1:2] != "-" and terms.tokens(words):
                hyphen, words = "-", words[1:]
            unfinished = as_typed and bool(found[3]) and found.end() == len(text) and not hyphen
            (self.unwanted if hyphen else self.wanted).append(_part(words, unfinished=unfinished))
        patterns = sorted((part.pattern.pattern for part in self.wanted), key=len, reverse=True)
        self._any_wanted = re.compile("|".join(patterns) or "$^", re.IGNORECASE)

    def confirm(self, texts: Iterable[str]) -> Snippet | None:
        """Return a snippet if a proposed text holds what must occur literally, and nothing unwanted."""
        missing = [part for part in self.wanted if part.literal]
        unwanted = [part for part in self.unwanted if part.literal]
        overlap = max(len(part.pattern.pattern) for part in (*self.wanted, *self.unwanted))
        snippet, first_text, window = None, None, ""
        for text in texts:
            window = window[-overlap:] + text
            folded = terms.fold(window)
            if any(part.pattern.search(folded) for part in unwanted):
                return None
            missing = [part for part in missing if not part.pattern.search(folded)]
            first_text = first_text or window[:_SNIPPET_LENGTH]
            if not missing:
                snippet = snippet or self._snippet(window, folded)
                if snippet and not unwanted:
                    break
        return None if missing else snippet or Snippet(" ".join((first_text or "").split()), [])

    def _snippet(self, text: str, folded: str) -> Snippet | None:
        """Cut a snippet around the longest part. If folding changes the text's length, the folded form is shown."""
        text = text if len(text) == len(folded) else folded
        longest_first = sorted(self.wanted, key=lambda part: -len(part.pattern.pattern))
        first = next(filter(None, (part.pattern.search(folded) for part in longest_first)), None)
        if first is None:
            return None
        start = max(0, first.start() - _SNIPPET_BEFORE)
        start = max(start, text.rfind("\n", start, first.start()) + 1) if start else 0
        end = max(first.end(), start + _SNIPPET_LENGTH)
        before, after = "…" if start > 0 else "", "…" if end < len(text.rstrip()) else ""
        shown = before + " ".join(text[start:end].split()) + after
        return Snippet(shown, [match.span() for match in self._any_wanted.finditer(shown)])


def _part(words: str, *, unfinished: bool) -> Part:
    tokens, folded = terms.tokens(words), terms.fold(words)
    expression = terms.phrase(" ".join(tokens)) if tokens else ""
    # One letter would bring in a large part of the index.
    if unfinished and tokens and len(tokens[-1]) > 1 and folded.endswith(tokens[-1]):
        expression += "*"
    return Part(expression, re.compile(r"\s+".join(map(re.escape, folded.split()))), tokens != [folded])
