"""The analyzer (`mixed-cjk-code@1`) turns documents and queries alike into the text index's terms.

FTS5's ascii tokenizer splits and lower-cases ASCII in C, so most text passes through as it is. What is added here:
other scripts are normalised, each CJK character becomes a term (a run is found as a phrase), and the parts of
camel-case words follow the text, as do the words that stand behind `--` or `__`.
"""

import re
import unicodedata
from functools import lru_cache

from ...schemas.facts import Place

CJK = (
    "\u1100-\u11ff\u2e80-\u2fdf\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3105-\u312f"
    "\u3131-\u318e\u31a0-\u31bf\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff"
)
_EMOJI = "\u2600-\u27bf\U0001f000-\U0001faff"
# The analyzer drops "§" from text, so no text can forge one of these.
PLACE_TERMS = {place: f"§{name}" for place, name in Place.names.items()}
# It follows the parts of each camel-case word, so that a phrase can start in the last of them.
WORD_END = "§"
_PLACE_SUFFIXES = {place: f" {term}".encode() for place, term in PLACE_TERMS.items()}

_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_ASCII = bytes(range(128))
_ONLY_ASCII = _ASCII.ljust(256)
_FEW_CHARACTERS = 24
# Digits, small letters and all that is not ASCII. Listing the rest compiles twenty times as fast.
_TOKEN = re.compile(r"[^\x00-/:-`{-\x7f]+")
_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{256,}")
# Text is scanned as its shape (U for upper case, l for lower, 0 for digits), where one letter leads the search.
_SHAPES = bytes(
    ord("U" if 65 <= c <= 90 else "l" if 97 <= c <= 122 else "0" if 48 <= c <= 57 else " ") for c in range(256)
)
_CAMEL_TAIL = re.compile(rb"U(?<=[Ul0]U)(?:l|(?<!UU))[^ ]*")
# Flags and special names are common words behind signs. A term of their own spares a search reading each text.
_SIGNED = (re.compile(rb"--([0-9A-Za-z]+)"), re.compile(rb"__([0-9A-Za-z]+)"))
_SIGN = f" {WORD_END * 2}".encode()
_CAMEL_BOUNDARY = re.compile(rb"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@lru_cache(maxsize=1)
def _single_characters() -> re.Pattern[str]:
    """Compile the pattern on first use, since that takes longer than most commands' searches."""
    return re.compile(f"([{CJK}])|[{_EMOJI}]")


def is_cjk(term: str) -> bool:
    return len(term) == 1 and term > "\x7f" and bool((match := _single_characters().match(term)) and match[1])


class _Spellings(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        if _single_characters().match(character):
            spelling = f" {character} "
        elif unicodedata.category(character)[0] in "LNM" and not 0xFE00 <= code <= 0xFE0F:
            spelling = character.casefold()
        else:
            spelling = " "
        if len(self) < 20_000:
            self[code] = spelling
        return spelling


_SPELLINGS = _Spellings()


def _spelled(text: str) -> str:
    return _NON_ASCII.sub(lambda run: run[0].translate(_SPELLINGS), unicodedata.normalize("NFKC", text))


@lru_cache(maxsize=4096)
def _spelled_alone(character: str) -> bytes | None:
    """Return a character's spelling, or None for one that may join its neighbour, such as an accent."""
    first = unicodedata.normalize("NFKD", character)[0]
    joins = (unicodedata.category(first)[0] == "M" and first != "\ufe0f") or "\u1160" <= first <= "\u11ff"
    return None if joins else _spelled(character).encode()


def beyond_ascii(data: bytes) -> set[str]:
    """Return the characters of a UTF-8 text that are not ASCII."""
    return set(data.translate(None, _ASCII).decode())


def only_ascii(data: bytes) -> bytes:
    """Put blanks in place of all that is not ASCII."""
    return data.translate(_ONLY_ASCII)


def _spelled_quickly(text: str, data: bytes) -> bytes:
    """Spell a text whose UTF-8 is `data`. Most have only a few kinds of arrows, dashes and lines, many times over."""
    characters = beyond_ascii(data)
    if len(characters) > _FEW_CHARACTERS or None in (spellings := {c: _spelled_alone(c) for c in characters}).values():
        return _spelled(text).encode()
    if all(spelling == b" " for spelling in spellings.values()):
        return only_ascii(data)
    for character, spelling in spellings.items():
        data = data.replace(character.encode(), spelling or b"")
    return data


@lru_cache(maxsize=8192)
def _parts(word: bytes) -> bytes:
    return b"%s %s" % (_CAMEL_BOUNDARY.sub(b" ", word), WORD_END.encode())


def _camel_parts(data: bytes) -> bytes:
    shape = data.translate(_SHAPES)
    word_start = shape.rfind
    words = [data[word_start(b" ", 0, tail.start()) + 1 : tail.end()] for tail in _CAMEL_TAIL.finditer(shape)]
    return b" ".join(map(_parts, dict.fromkeys(words))) if words else b""


def camel_parts(text: str) -> list[str]:
    """Return the parts of a text's camel-case words, in lower case."""
    return _camel_parts(_spelled(text).encode()).decode().lower().replace(WORD_END, "").split()


def _signed_words(data: bytes) -> bytes:
    words = _SIGNED[0].findall(data) + _SIGNED[1].findall(data)
    return _SIGN + _SIGN.join(dict.fromkeys(words)) if words else b""


def signed_terms(text: str) -> list[str]:
    """Return the terms of a text's words behind `--` or `__`. A text that holds it has terms that begin with these."""
    return _signed_words(_spelled(text).encode()).decode().lower().split()


def split_camel_case(text: str) -> str:
    return _CAMEL_BOUNDARY.sub(b" ", text.encode()).decode()


def document(text: str, data: bytes, place: int) -> bytes:
    """Return what the text index is given for a text. `data` is its UTF-8, which the caller needs as well."""
    if len(data) != len(text):
        data = _spelled_quickly(text, data)
    if len(data) > 512:
        middle = len(data) >> 1
        if data.find(b" ", middle - 100, middle + 100) < 0 or b";base64," in data:
            data = _BASE64.sub(b" ", data)
    return b"%s%s %s%s" % (data, _PLACE_SUFFIXES[place], _camel_parts(data), _signed_words(data))


def tokens(text: str) -> list[str]:
    """Return a text's terms in order, as the index has them."""
    return _TOKEN.findall(_spelled(text).lower())


def fold(text: str) -> str:
    """Return the form in which texts are compared literally."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def match_terms(text: str) -> list[str]:
    """Return the distinct terms of a `match` query. A pair of CJK characters is one term, written as a phrase."""
    terms = []
    for word in re.split(r"[\W_]+(?<![^\x00-\x7f])|[\u3000-\u3004\u3008-\u303f\uff0c\uff1a\uff1b\uff01\uff1f]", text):
        found = tokens(word)
        paired = [is_cjk(term) for term in found] + [False]
        for n, term in enumerate(found):
            if paired[n] and paired[n + 1]:
                terms.append(f"{term} {found[n + 1]}")
            elif not (paired[n] and paired[n - 1]):
                terms.append(term)
    terms += camel_parts(text)
    distinct = list(dict.fromkeys(terms))
    return distinct if len(distinct) <= 256 else distinct[:192] + distinct[-64:]


def phrase(terms: str) -> str:
    """Return FTS5 syntax for terms that follow each other. Terms hold no quote, so users' text stays text."""
    return f'"{terms}"'
