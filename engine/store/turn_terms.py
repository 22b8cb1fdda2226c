"""This analyzer gives a prompt's terms for `insights search`, in the two streams that its contract describes.

A sync only counts them. The text index has terms of its own (terms.py).
"""

import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from operator import add
from zlib import crc32

from . import terms

CJK_RUN = re.compile(f"([{terms.CJK}]+)")
_PART = re.compile(r"[A-Z]+(?![a-z])[a-z0-9]*|[A-Z]?[a-z0-9]+")
_UNLIKE_A_WORD = re.compile(r" ([A-Z]?+[a-z]*+[^ ]+)")
# A code span, or a fenced block, which may lack its end. The search is quick because a literal leads each branch.
_MARKDOWN_CODE = re.compile(
    r"(?P<run>`(?<!``)`*+|~~~~*+)(?P<fence>(?<=```|~~~)[^`\n]*+\n)?+"
    r"(?P<code>.+?)(?:(?<!`)(?P=run)(?!`)|(?(fence)\Z|(?!)))",
    re.DOTALL,
)
# These tables blank out what parts words or identifiers. Splitting at blanks is far quicker than a pattern.
_BYTES = [bytes([code]) for code in range(256)]
_WORDS = b"".join(byte.lower() if byte.isalnum() else b" " for byte in _BYTES)
_PIECES = b"".join(byte if byte.isalnum() or not byte.isascii() else b" " for byte in _BYTES)
_CANDIDATES = b"".join(byte if byte.isalnum() or byte in b"./\\_:#@-" else b" " for byte in _BYTES)


def plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def sizes(prompt: str) -> tuple[int, int, bytes]:
    """Return how many natural terms and how many code terms a prompt has, and the hashes of the latter."""
    text, prose, in_markup = plain(prompt), list[str](), list[str]()
    # Order does not matter to a count, so each kind of stretch is analysed at once.
    for stretch, in_code in stretches(text):
        (in_markup if in_code else prose).append(stretch)
    code = identifier_terms(" ".join(prose), in_code=False) + identifier_terms(" ".join(in_markup), in_code=True)
    return _natural_size(text), len(code), array("H", sorted(hashes(set(code)))).tobytes()


def _natural_size(text: str) -> int:
    pieces = _pieces(text)
    if text.isascii():
        return len(pieces)
    foreign = list(filterfalse(str.isascii, pieces))
    rest = " ".join(foreign)
    gram_count = sum(max(0, 2 * len(run) - 3) for run in CJK_RUN.findall(rest))
    return len(pieces) - len(foreign) + len(words(rest)) + gram_count


def hashes(found: Iterable[str]) -> set[int]:
    return {crc32(term.encode()) & 0xFFFF for term in found}


def natural_terms(text: str) -> list[str]:
    """Return the words of a `plain` text, and the 2-grams and 3-grams of its CJK."""
    return [term for n, run in enumerate(CJK_RUN.split(text)) for term in (grams if n % 2 else words)(run)]


def words(text: str) -> list[str]:
    """Return the natural terms that are no CJK."""
    if text.isascii():
        return spaced(text).split()
    found: list[str] = []
    # Most words of such a text are ASCII all the same.
    for piece in _pieces(text):
        if piece.isascii():
            found.append(piece.lower())
        else:
            found += [word for word in terms.tokens(CJK_RUN.sub(" ", piece)) if word[0].isalnum()]
    return found


def _pieces(text: str) -> list[str]:
    """Split a text at each ASCII character that is no letter or digit."""
    return text.encode(errors="replace").translate(_PIECES).decode().split()


def spaced(text: str) -> str:
    """Return an ASCII text's words, with blanks around each."""
    return f" {text} ".encode().translate(_WORDS).decode()


def grams(run: str) -> list[str]:
    """Return the 2-grams and 3-grams of a run, in the order of their first characters."""
    pairs = list(map(add, run, run[1:]))
    found = pairs + pairs[1:]
    found[::2], found[1::2] = pairs, map(add, pairs, run[2:])
    return found


def code_terms(text: str) -> list[str]:
    """Return the identifiers of a `plain` text, and their parts."""
    found: list[str] = []
    for stretch, in_code in stretches(text):
        found += identifier_terms(stretch, in_code=in_code)
    return found


def identifier_terms(text: str, *, in_code: bool) -> list[str]:
    """Return the code terms of one stretch. Outside code, a mere word is no identifier."""
    found: list[str] = []
    candidates = f" {text}".encode("ascii", "replace").translate(_CANDIDATES).decode()
    for candidate in candidates.split() if in_code else _UNLIKE_A_WORD.findall(candidates):
        if len(parts := _PART.findall(candidate)) > (not in_code and candidate.isalpha()):
            found += parts if parts[0] == candidate else (candidate, *parts)
    return list(map(str.lower, found))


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
