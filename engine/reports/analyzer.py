"""The analyzer with its two streams kept apart, as the ranking of `insights search` is defined on them.

The text index merges the streams and has no 3-grams. That finds the same texts, but gives other frequencies.
"""

import re
import unicodedata
from collections.abc import Iterator
from operator import add

from ..text import terms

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


def plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def stretches(text: str) -> Iterator[tuple[str, bool]]:
    """The text in order, and whether each stretch is Markdown code. No term crosses from one into the next."""
    start = 0
    if "`" in text or "~~~" in text:
        for code in _MARKDOWN_CODE.finditer(text):
            first, end = code.span("code")
            yield text[start:first], False
            yield text[first:end], True
            start = end
    yield text[start:], False


def natural_terms(text: str) -> list[str]:
    """Words, and the 2-grams and 3-grams of CJK. `text` is `plain`."""
    if text.isascii():
        return _WORD.findall(text.lower())
    found: list[str] = []
    for n, run in enumerate(_CJK_RUN.split(text)):
        found += _grams(run) if n % 2 else [word for word in terms.tokens(run) if word[0].isalnum()]
    return found


def _grams(run: str) -> list[str]:
    """In the order of their first characters."""
    pairs = list(map(add, run, run[1:]))
    grams = pairs + pairs[1:]
    grams[::2], grams[1::2] = pairs, map(add, pairs, run[2:])
    return grams


def code_terms(text: str, *, in_code: bool) -> list[str]:
    """Identifiers and their parts. Outside code, a mere word is no identifier."""
    found: list[str] = []
    for candidate in _CANDIDATE.findall(text):
        parts = _PART.findall(candidate)
        if parts and (in_code or len(parts) > 1 or not candidate.isalpha()):
            found += [term.lower() for term in (parts if parts == [candidate] else [candidate, *parts])]
    return found
