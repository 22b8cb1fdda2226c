"""This module writes for people: colour at a terminal, plain text in a pipe, and never a log's control characters."""

import os
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from ...schemas.patterns import regex
from ...schemas.system import find_program
from ...schemas.text import UNSAFE, Cell, clean, counted

_STYLES = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "blue": "34",
    "magenta": "35",
    "cyan": "36",
}


def one_line(text: str) -> str:
    return " ".join(clean(text).split())


def is_terminal() -> bool:
    return sys.stdout.isatty()


def paint(text: str, *styles: str) -> str:
    """Clean the text, and style it where that can be seen."""
    text = clean(text)
    if not text or not styles or not is_terminal() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{';'.join(_STYLES[style] for style in styles)}m{text}\x1b[0m"


def columns() -> int | None:
    """Return the terminal's width, or None in a pipe, where nothing is cut to fit."""
    return shutil.get_terminal_size().columns if is_terminal() else None


def cells(text: str) -> int:
    """Return how many cells of a terminal the text takes."""
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(character: str) -> int:
    return 0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1


def fit(text: str, width: int | None) -> str:
    """Return the text as one line of at most `width` cells."""
    text = one_line(text)
    if width is None or cells(text) <= width:
        return text
    used = 0
    return "".join(character for character in text[:width] if (used := used + _cells(character)) < width) + "…"


def _pad(text: str, width: int) -> str:
    return text + " " * (width - cells(text))


def size_text(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def up_to_date_text(sessions: int, milliseconds: int) -> str:
    return f"Up to date: {counted(sessions, 'session')}, checked in {milliseconds / 1000:.1f} s."


def when(at: int) -> str:
    """Return an age at a terminal, and a local time in a pipe, where it may be read later."""
    from ...schemas import times

    return times.age_text(at, times.now()) if is_terminal() else times.local_text(at)[:16].replace("T", " ")


def print_json(value: object) -> None:
    """Print one line of JSON. It escapes the C0 controls itself; at a terminal the others are escaped too."""
    import msgspec

    data = msgspec.json.encode(value)
    if is_terminal():
        data = UNSAFE.sub(lambda unsafe: f"\\u{ord(unsafe[0]):04x}", data.decode()).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(data + b"\n")
    sys.stdout.flush()


def page(lines: Iterable[str]) -> None:
    """Print the lines, through $PAGER if they overflow a terminal."""
    text = "".join(f"{line}\n" for line in lines)
    pager = os.environ.get("PAGER", [less] if (less := find_program("less")) else "")
    if not (pager and is_terminal() and sys.stdin.isatty() and text.count("\n") >= shutil.get_terminal_size().lines):
        sys.stdout.write(text)
        return
    import signal
    import subprocess

    # Ctrl-C belongs to the pager while it runs.
    handler = signal.signal(signal.SIGINT, lambda *_: None)
    # The second variable keeps cmd.exe from looking for $PAGER in the current folder.
    env = {"LESS": "FRX", "NoDefaultCurrentDirectoryInExePath": "1", **os.environ}
    shown = subprocess.run(pager, shell=isinstance(pager, str), input=text.encode(), env=env, check=False)
    signal.signal(signal.SIGINT, handler)
    if shown.returncode == 127:
        sys.stdout.write(text)


_GAP = "  "
_LONGEST = 200
# Room for a session's name with a position, which is of no use when cut.
_NEVER_CUT = 30
_LEAST = 12
_AMOUNT = regex(r"\$[0-9][0-9,.]*\S?|[0-9.]+ [kMG]?B")


def table_lines(
    names: Sequence[str], rows: Sequence[Sequence[Cell]], *, cut: bool = True, styles: Sequence[str] = ()
) -> Iterator[str]:
    """Lay rows out in columns, under their names if there are any. At a terminal the widest texts give way."""
    numeric = [any(map(_is_number, column)) for column in zip(*rows, strict=True)] or [False] * len(names)
    texts = [list(map(_text, row)) for row in ((names, *rows) if names else rows)]
    widths = [max(map(cells, column)) for column in zip(*texts, strict=True)]
    widths = _fitted(widths) if cut else widths
    for n, row in enumerate(texts):
        laid = [
            text.rjust(width) if right else _pad(fit(text, width), width)
            for text, width, right in zip(row, widths, numeric, strict=True)
        ]
        if names and not n:
            yield paint(_GAP.join(laid).rstrip(), "bold")
        else:
            yield _GAP.join([*map(paint, laid, styles), *laid[len(styles) :]]).rstrip()


def _is_number(cell: Cell) -> bool:
    return isinstance(cell, int) or (isinstance(cell, str) and bool(_AMOUNT.fullmatch(cell)))


def _text(cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return one_line(cell)
    return f"{cell:,}" if isinstance(cell, int) else when(cell.at)


def _fitted(widths: list[int]) -> list[int]:
    widths, room = [min(width, _LONGEST) for width in widths], columns()
    long = [n for n, width in enumerate(widths) if width > _NEVER_CUT]
    while room and long and sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        widest = max(long, key=widths.__getitem__)
        if widths[widest] <= _LEAST:
            break
        widths[widest] -= 1
    return widths


def print_json_pieces(pieces: Iterable[bytes]) -> None:
    """Print one line of JSON, each piece as it comes."""
    sys.stdout.flush()
    sys.stdout.buffer.writelines((clean(piece.decode()).encode() for piece in pieces) if is_terminal() else pieces)
    sys.stdout.buffer.write(b"\n")
