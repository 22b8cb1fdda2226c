"""This module finds the stored failures that are like an error, although paths, numbers and noise differ."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, Place
from ..model.attempts import split_gists
from ..model.error_lines import MESSAGE, OTHER, TEST, KeyLine, gist, is_assertion, key_lines
from ..model.filters import Subset
from ..search.matches import events_sql
from ..store import terms
from ..store.rollups import time_of

_MOST_CLUES = 12
# A line of fewer words says too little to be told from others by itself.
_TELLING_WORDS = 3
_FILE_NAME = re.compile(r"[\w-]+\.[a-z]{1,5}\b")
_NEAR_TERMS = 20


class Failure(NamedTuple):
    likeness: int
    at: int
    id: int
    gists: str | None
    harmless: int
    dated: bool
    completeness: int


class Clues:
    """Clues are an error's most telling lines. A failure is alike if it has one, and more so if it has more."""

    def __init__(self, text: str) -> None:
        lines = key_lines([text])
        if not lines:
            raise UsageError("The error text has no words to look for.", "Give the error's message.")
        leading = [line for line in lines if line.rank == lines[0].rank]
        self.leading = ([line for line in leading if line.words > 1] or leading)[:_MOST_CLUES]
        self._tests = [_test_name(line) for line in lines if line.rank == TEST and lines[0].rank == MESSAGE]
        self._files = _file_names(" ".join(line.text for line in self.leading))
        # A few typed words may come from any line of an output, which only the text index knows.
        is_fragment = lines[0].rank > TEST and len(text.strip().splitlines()) == 1
        self._words = text.split() if is_fragment else []

    def without(self, noise: frozenset[str]) -> None:
        """Drop the clues that passing runs print too, unless no other is left."""
        self.leading = [line for line in self.leading if line.gist not in noise] or self.leading

    def gists_in(self, gists: str | None) -> list[str]:
        """Return those of a failure's gists that made it alike."""
        return [one for one in split_gists(gists) if any(f" {clue.gist} " in f" {one} " for clue in self.leading)]

    def failures(self, subset: Subset) -> Iterator[Failure]:
        bindings = {f"gist{n}": f" {line.gist} " for n, line in enumerate(self.leading)}
        tests = [f"instr(b.gists, :{name})" for name in bindings]
        # The text may also say more than a stored line does, as when its line breaks were lost.
        bindings["all"] = "\n".join(bindings.values())
        tests.append("instr(:all, substr(b.gists, 1, instr(b.gists, char(10)) - 1))")
        hits, indexed = "", "0"
        if expression := _expression(self._words):
            hits, indexed = f"WITH hits AS MATERIALIZED ({events_sql(':match')})", "b.id IN hits"
            bindings["match"] = expression
        likeness_of = lru_cache(4096)(self._likeness)
        at = time_of("b")
        for line, gists, is_indexed, *facts in subset.snapshot.db.execute(
            f"""{hits}
                SELECT b.line, b.gists, {indexed}, {at}, b.id, b.gists, b.harmless,
                       b.at IS NOT NULL, b.completeness
                FROM failures b CROSS JOIN sessions s ON s.id = b.id >> {POSITION_BITS}
                WHERE ({" OR ".join([*tests, indexed])}) AND NOT b.copied
                  AND {subset.during(at)} AND {subset.sessions}""",
            bindings,
        ):
            if likeness := likeness_of(line, gists or "") or is_indexed:
                yield Failure(likeness, *facts)

    def line_among(self, lines: list[KeyLine]) -> KeyLine | None:
        """Return the first of a failure's key lines that made it alike."""
        return next((line for line in lines for clue in self.leading if f" {clue.gist} " in f" {line.gist} "), None)

    def _likeness(self, line: str | None, gists: str) -> int:
        first = gists.partition("\n")[0]
        shared_tests = sum(test in gists for test in self._tests)
        likeness = 0
        # Where only the last lines are known, the earlier ones may be what the command prints in any run.
        if self.leading[0].rank == OTHER and not (
            f" {self.leading[0].gist} " in gists or any(first in f" {clue.gist} " for clue in self.leading)
        ):
            return 0
        for clue in self.leading:
            spaced = f" {clue.gist} "
            if spaced not in gists and not (first.count(" ") > _TELLING_WORDS and first in spaced):
                continue
            if self._tests and not shared_tests and not _stands_alone(clue, verbatim=line == clue.text):
                continue
            likeness += 2 + (first == spaced)
            likeness += (2 if f"\n{spaced}\n" in f"\n{gists}" else 0) + (2 if line == clue.text else 0)
        return likeness and likeness + 3 * shared_tests + bool(self._files & _file_names(line or ""))


def _file_names(text: str) -> set[str]:
    return set(_FILE_NAME.findall(text))


def _stands_alone(clue: KeyLine, *, verbatim: bool) -> bool:
    """Tell whether the line means the same failure also in another test."""
    return not is_assertion(clue.gist) and (verbatim or clue.words >= _TELLING_WORDS)


def _test_name(line: KeyLine) -> str:
    """Return a test's name between spaces. Where the name ends the line, it is the same under every runner."""
    last = line.gist.rpartition(" ")[2]
    return f" {last if last.startswith('test') else line.gist} "


def _expression(words: list[str]) -> str | None:
    """Return the FTS5 expression for a failed result that has these words close together."""
    stable = [terms.tokens(word) for word in words if gist(word).strip("# ")]
    # Without its paths and numbers, too little may be left of a short text.
    stable = stable if len(stable) > 1 else [terms.tokens(word) for word in words]
    phrases = [terms.phrase(" ".join(tokens)) for tokens in stable if tokens][:_NEAR_TERMS]
    if not phrases:
        return None
    return f"{terms.PLACE_TERMS[Place.ERROR]} AND NEAR({' '.join(phrases)}, {_NEAR_TERMS + len(phrases)})"
