"""This module finds which edit wrote each line of a text, although lines have moved or been reformatted since.

Both are read as tokens, without the white space, quotes and punctuation that formatters change. Where the tokens
agree, that punctuation must differ only as a formatter would make it. A line belongs to an edit only if edits explain
every token of it, so a line that merely resembles an agent's belongs to none.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, islice
from typing import NamedTuple

_TOKEN = re.compile(r"\w+|```|\|\||[^\w\s(),;|'\"`\\]")
# What formatters change within a line, each with what stands for it. White space and quotes are uniform by then.
_STYLES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r'\\(?="|$)', ""),
        (r'(?<!");|;(?!")', ","),
        (r",+(?=[)\]}]|$)|^[|)]+|\(+$", ""),
        (r'"(\w+)":', r"\1:"),
        (r"\((\w+)\)=>", r"\1=>"),
        (r"^(return|if|elif|while|assert|[\w.]+=)\(((?:[^()]|\([^()]*\))+)\)(:?)$", r"\1\2\3"),
    )
]
_UNIFORM = str.maketrans("'`", '""', " \t\r\f\u00a0")
_WRAPPING = str.maketrans("", "", "()|")
# Markdown's formatters also change bullets, emphasis and rules.
_MARKDOWN = str.maketrans("*_+-", "    ")
# Evidence is counted in the characters of tokens. So much is no accident; less will do for what occurs once.
_STRONG, _UNIQUE, _WHOLE_HUNK = 60, 20, 4
_MOST_PLACES = 40
# How many lines, and how many tokens, may have been put between two lines of an edit.
_GAP, _GAP_TOKENS = 4, 60


class Edit(NamedTuple):
    """An edit is what one call did to one file."""

    call: int
    at: int
    path: str
    # As in a unified diff.
    lines: list[str]
    # It wrote a whole file, and so also the lines that were there before.
    is_rewrite: bool = False
    # It is of another file, from which the lines would have moved here.
    is_elsewhere: bool = False
    # That file is gone, so this one may be the same under a new name.
    is_gone: bool = False


class _Line(NamedTuple):
    # One character for each token; empty if the text lacks one of them.
    code: str
    weight: int
    is_added: bool
    # The same edit removed it, so it was only moved or indented.
    is_kept: bool
    # The number of the hunk's tokens before it.
    offset: int
    text: str


class _Hunk:
    def __init__(self, edit: Edit, lines: list[_Line]) -> None:
        self.edit, self.lines, self.weight = edit, lines, sum(line.weight for line in lines)
        # For each of its lines that was found, the token at which it starts.
        self.placed: dict[int, int] = {}


class _Run(NamedTuple):
    """A run is some lines of a hunk that follow each other in the text too."""

    hunk: _Hunk
    places: dict[int, int]
    weight: int
    # The weight of all the hunk's lines that stand about here.
    support: int = 0

    @property
    def is_whole(self) -> bool:
        return len(self.places) == len(self.hunk.lines)

    @property
    def origin(self) -> int:
        """This is the token at which the whole hunk would start."""
        n, start = next(iter(self.places.items()))
        return start - self.hunk.lines[n].offset


class Authorship:
    def __init__(self, lines: list[str], *, is_markdown: bool = False) -> None:
        self._plain = (lambda line: line.translate(_MARKDOWN)) if is_markdown else str
        self._lines, self._codes = (lines := list(map(self._plain, lines))), dict[str, str]()
        coded = ["".join(map(self._new_code, _TOKEN.findall(line))) for line in lines]
        self._text, self._starts = "".join(coded), [0, *accumulate(map(len, coded))]
        self._edges = sorted(set(self._starts))
        self._hunks: list[_Hunk] = []
        self._runs: list[_Run] = []
        self._writers: list[Edit | None] = []
        # Tokens that an edit shows as context.
        self._context = bytearray()

    def add(self, edit: Edit) -> None:
        for hunk in self._hunks_of(edit):
            if runs := list(self._runs_of(hunk)):
                self._hunks.append(hunk)
                self._runs += runs

    def authors(self) -> list[Edit | None]:
        """Return for each line the edit that wrote it, or None."""
        self._writers = [None] * len(self._text)
        self._context = bytearray(len(self._text))
        for hunk in self._hunks:
            hunk.placed = {}
        # An edit that still stands whole is the latest word on its lines. Among the others, the longest match wins.
        renamed = {run.hunk.edit.path for run in self._runs if run.hunk.edit.is_gone and run.weight >= _STRONG}
        runs = [
            run
            for run in self._runs
            if run.weight >= _STRONG or not run.hunk.edit.is_elsewhere or run.hunk.edit.path in renamed
        ]
        runs.sort(key=_precedence, reverse=True)
        for run in runs:
            self._take(run)
        for hunk in sorted(self._hunks, key=lambda hunk: -hunk.edit.at):
            self._fill_gaps(hunk)
        for run in runs:
            if run.is_whole:
                # It may have replaced every occurrence.
                self._claim(run.hunk, run.places)
        return self._by_line()

    def _new_code(self, token: str) -> str:
        return self._codes.setdefault(token, chr(len(self._codes)))

    def _hunks_of(self, edit: Edit) -> Iterator[_Hunk]:
        removed = {tuple(_TOKEN.findall(self._plain(line[1:]))) for line in edit.lines if line.startswith("-")}
        lines, offset = list[_Line](), 0
        for line in (*edit.lines, "@@"):
            if line.startswith("@@"):
                yield from [_Hunk(edit, lines)] if any(one.is_added and one.code for one in lines) else []
                lines = []
            elif not line.startswith("-") and (tokens := _TOKEN.findall(text := self._plain(line[1:]))):
                is_known = all(token in self._codes for token in tokens)
                code = "".join(map(self._codes.__getitem__, tokens)) if is_known else ""
                lines.append(_Line(code, sum(map(len, tokens)), line[0] == "+", tuple(tokens) in removed, offset, text))
                offset += len(tokens)

    def _stands_at(self, line: _Line, start: int) -> bool:
        if not (line.code and start >= 0 and self._text.startswith(line.code, start)):
            return False
        first, last = (bisect_right(self._starts, token) - 1 for token in (start, start + len(line.code) - 1))
        if (self._starts[first], self._starts[last + 1]) != (start, start + len(line.code)):
            # It was joined with others, and the punctuation between them is the formatter's.
            return True
        if first == last:
            return _unstyled(line.text) == _unstyled(self._lines[first])
        split = "".join(one.removesuffix("\\") for one in self._lines[first : last + 1])
        return _unstyled(line.text, is_split=True) == _unstyled(split, is_split=True)

    def _runs_of(self, hunk: _Hunk) -> Iterator[_Run]:
        """Yield the runs that are evidence enough."""
        runs, seen = list[_Run](), set[tuple[int, int]]()
        for n, line in enumerate(hunk.lines):
            for start in islice(self._places_of(line), _MOST_PLACES) if line.weight >= _WHOLE_HUNK else ():
                if (n, start) not in seen:
                    places = self._extended(hunk, n, start)
                    seen.update(places.items())
                    runs.append(_Run(hunk, places, sum(hunk.lines[one].weight for one in places)))
        runs.sort(key=lambda run: run.origin)
        origins = [run.origin for run in runs]
        for number, (run, origin) in enumerate(zip(runs, origins, strict=True)):
            near = runs[bisect_left(origins, origin - _GAP_TOKENS) : bisect_right(origins, origin + _GAP_TOKENS)]
            # A line counts once, and only beside the run: a copy of the same block says nothing for it.
            beside = {n for other in near if other.places.keys().isdisjoint(run.places) for n in other.places}
            runs[number] = run._replace(support=run.weight + sum(hunk.lines[n].weight for n in beside))
        best = {n: run.support for run in sorted(runs, key=lambda run: run.support) for n in run.places}
        ties = Counter(n for run in runs for n in run.places if run.support == best[n])
        for run in runs:
            is_unique = all(run.support == best[n] and ties[n] == 1 for n in run.places)
            if run.weight >= _STRONG or run.is_whole or (is_unique and run.weight >= _UNIQUE):
                yield run

    def _places_of(self, line: _Line) -> Iterator[int]:
        """Yield where a line stands in the text, beginning one of the text's lines."""
        start = self._text.find(line.code) if line.code else -1
        while start >= 0:
            yield from [start] if self._is_edge(start) and self._stands_at(line, start) else []
            start = self._text.find(line.code, start + 1)

    def _extended(self, hunk: _Hunk, n: int, start: int) -> dict[int, int]:
        places, end = {n: start}, start + len(hunk.lines[n].code)
        for later in range(n + 1, len(hunk.lines)):
            if not self._stands_at(line := hunk.lines[later], end):
                break
            places[later], end = end, end + len(line.code)
        for earlier in reversed(range(n)):
            if not self._stands_at(line := hunk.lines[earlier], start - len(line.code)):
                break
            places[earlier] = start = start - len(line.code)
        return places

    def _take(self, run: _Run) -> None:
        """Claim a run, unless most of it has a better place or its place has a better claim."""
        hunk, edit = run.hunk, run.hunk.edit
        places = {n: start for n, start in run.places.items() if n not in hunk.placed}
        added = [start for n, start in places.items() if hunk.lines[n].is_added]
        if 2 * len(places) > len(run.places) and (not added or any(self._is_free(at, edit) for at in added)):
            hunk.placed |= places
            self._claim(hunk, places)

    def _is_free(self, token: int, edit: Edit) -> bool:
        writer = self._writers[token]
        return writer is None or (
            writer.is_rewrite and edit.at < writer.at and edit.is_elsewhere <= writer.is_elsewhere
        )

    def _claim(self, hunk: _Hunk, places: dict[int, int]) -> None:
        for n, start in places.items():
            line = hunk.lines[n]
            writer = hunk.edit._replace(is_rewrite=True) if line.is_kept else hunk.edit
            for token in range(start, start + len(line.code)):
                if not line.is_added:
                    self._context[token] = 1
                elif self._is_free(token, hunk.edit):
                    self._writers[token] = writer

    def _fill_gaps(self, hunk: _Hunk) -> None:
        """Place the lines that say too little by themselves, where they stand close to their neighbours."""
        for step in (1, -1):
            anchor = None
            for n in range(len(hunk.lines))[::step]:
                line = hunk.lines[n]
                if n not in hunk.placed and anchor is not None and abs(n - anchor) <= _GAP and line.code:
                    near = self._near(hunk.placed[anchor], len(hunk.lines[anchor].code), line, step)
                    for start in islice(near, 1):
                        hunk.placed[n] = start
                        self._claim(hunk, {n: start})
                anchor = n if n in hunk.placed else anchor

    def _near(self, anchor: int, length: int, line: _Line, step: int) -> Iterator[int]:
        """Yield the unclaimed whole lines that equal this one, just after or before the anchor."""
        if step > 0:
            first = bisect_left(self._edges, anchor + length)
            starts = self._edges[first : first + _GAP]
        else:
            last = bisect_right(self._edges, anchor)
            starts = [end - len(line.code) for end in reversed(self._edges[max(0, last - _GAP) : last])]
        for start in starts:
            is_whole_line = self._is_edge(start) and self._is_edge(start + len(line.code))
            if is_whole_line and self._stands_at(line, start):
                yield from [] if line.is_added and self._writers[start] else [start]

    def _is_edge(self, token: int) -> bool:
        return self._edges[min(bisect_left(self._edges, token), len(self._edges) - 1)] == token

    def _by_line(self) -> list[Edit | None]:
        authors: list[Edit | None] = []
        above = None
        for n, text in enumerate(self._lines):
            if tokens := range(self._starts[n], self._starts[n + 1]):
                is_explained = all(self._writers[token] or self._context[token] for token in tokens)
                writers = filter(None, self._writers[tokens.start : tokens.stop])
                authors.append(above := max(writers, key=lambda edit: edit.at, default=None) if is_explained else None)
            else:
                # A bracket or a quote alone goes with what it closes, or with the edit around it.
                below = self._writers[tokens.start] if tokens.start < len(self._writers) else None
                is_inside = text.strip() and above and below and above.call == below.call
                authors.append(above if is_inside or text.lstrip().startswith(")") else None)
        return authors


@lru_cache(maxsize=4096)
def _unstyled(line: str, *, is_split: bool = False) -> str:
    """Return a line in a form that formatters leave alone. Splitting one adds brackets wherever they are needed."""
    line = line.translate(_UNIFORM)
    for pattern, replacement in _STYLES:
        line = pattern.sub(replacement, line)
    return line.translate(_WRAPPING).strip(',"') if is_split else line


def _precedence(run: _Run) -> tuple[bool, bool, int, int, int]:
    edit = run.hunk.edit
    stands_whole = run.support == run.hunk.weight >= _UNIQUE and not edit.is_rewrite
    return not edit.is_elsewhere, stands_whole, edit.at if stands_whole else run.support, run.weight, edit.at
