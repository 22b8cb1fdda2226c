"""This module makes a log's text fit to show, and defines the tables that commands print."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, SupportsFloat

# Whole escape sequences first, so that coloured tool output does not leave "[31m" behind. Then every other control
# character, and the marks that reorder text.
UNSAFE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-9A-B]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_LONGEST_LINE = 1 << 18


def clean(text: str) -> str:
    """Remove escape sequences, control characters and the marks that reorder text."""
    return UNSAFE.sub("", text)


def as_typed(text: str) -> str:
    """Clean a message or a call's input. A carriage return ends a line there, so that it can hide nothing."""
    return clean(text.replace("\r\n", "\n").replace("\r", "\n"))


def as_printed(text: str) -> str:
    """Clean a program's output, and leave of each line what a terminal would show in the end."""
    if "\r" not in text and "\b" not in text:
        return clean(text)
    return "\n".join(map(_last_state, text.split("\n")))


def _last_state(line: str) -> str:
    states = (_without_erased(state) if "\b" in state else clean(state) for state in reversed(line.split("\r")))
    return next((state for state in states if state.strip()), "")


def _without_erased(text: str) -> str:
    """Apply backspaces. They only move the cursor, so a character stays until another takes its place."""
    kept, cursor = list[str](), -1
    for run in map(clean, text.split("\b")):
        cursor = max(0, cursor - 1)
        kept[cursor : cursor + len(run)] = run
        cursor += len(run)
    return "".join(kept)


def in_whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Cut a stream anew between lines, so that no escape sequence is split. Only a huge line is cut within."""
    rest = ""
    for piece in pieces:
        text = rest + piece
        end = text.rfind("\n") + 1
        end = len(text) if len(text) - end > _LONGEST_LINE else end
        yield text[:end]
        rest = text[end:]
    yield rest


def excerpt(text: str, characters: int) -> str:
    """Return the text on one line, cut to so many characters."""
    line = " ".join(text.split())
    return line if len(line) <= characters else line[:characters] + "…"


def code_span(text: str, characters: int = 100) -> str:
    """Return the text as one line of Markdown code, cut to so many characters."""
    text = excerpt(text, characters)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "2 sessions"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def price_text(dollars: SupportsFloat | None, *, is_partial: bool = False) -> str:
    """Return an estimated price for people. `is_partial` says that some of the responses have none."""
    if dollars is None:
        return "unpriced"
    price = "<$0.01" if 0 < float(dollars) < 0.005 else f"${float(dollars):,.2f}"
    return f"{price} + unpriced" if is_partial else price


def duration_text(milliseconds: int) -> str:
    """Return a length of time in its two largest units, such as "2 h 5 min"."""
    hours, minutes = divmod(round(milliseconds / 60_000), 60)
    parts = [(hours // 24, "d"), (hours % 24, "h")] if hours >= 48 else [(hours, "h"), (minutes, "min")]
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 min"


class Moment(NamedTuple):
    """This marks a number as a time in a table."""

    at: int


# A number is set flush right, and None is unknown. Long text is cut to fit a terminal.


Cell = str | int | Moment | None


class Table(NamedTuple):
    columns: tuple[str, ...]
    rows: Sequence[tuple[Cell, ...]]
    # Printed below it: how to read it, or what to run next.
    note: str = ""

    def without(self, column: str) -> "Table":
        n = self.columns.index(column)
        return Table(self.columns[:n] + self.columns[n + 1 :], [row[:n] + row[n + 1 :] for row in self.rows], self.note)

    def as_csv(self) -> str:
        """Return the table for a spreadsheet. An apostrophe stands before each text that it would run as a formula."""
        import csv
        import io

        def inert(cell: Cell) -> Cell:
            if not isinstance(cell, str):
                return cell
            return f"'{text}" if (text := clean(cell)).lstrip().startswith(tuple("=+-@＝＋－＠")) else text

        csv.writer(file := io.StringIO()).writerows([self.columns, *(map(inert, row) for row in self.rows)])
        # Without the mark, Excel reads anything but ASCII in a legacy encoding.
        return file.getvalue() if file.getvalue().isascii() else f"\ufeff{file.getvalue()}"


def joined(*parts: object) -> str:
    """Return the parts that are not empty, with dots between them."""
    return " · ".join(str(part) for part in parts if part)
