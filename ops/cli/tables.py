"""Tables for people. At a terminal the widest texts give way; in a pipe only very long ones are cut."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .terminal import cells, columns, fit, one_line, pad, paint, when

if TYPE_CHECKING:
    from ...engine.recipes.tables import Cell

_GAP = "  "
_LONGEST = 200
# Room for a session's name with a position, which is of no use when cut.
_NEVER_CUT = 30
_LEAST = 12
_PRICE = re.compile(r"\$[0-9][0-9,.]*\S?")


def table_lines(
    names: Sequence[str], rows: "Sequence[Sequence[Cell]]", clock: int, *, cut: bool = True
) -> Iterator[str]:
    numeric = [any(_is_number(row[n]) for row in rows) for n in range(len(names))]
    texts = [[_text(cell, clock) for cell in row] for row in (names, *rows)]
    widths = [max(map(cells, column)) for column in zip(*texts, strict=True)]
    widths = _fitted(widths) if cut else widths
    for n, row in enumerate(texts):
        line = _GAP.join(
            text.rjust(width) if right else pad(fit(text, width), width)
            for text, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        yield line if n else paint(line, "bold")


def _is_number(cell: "Cell") -> bool:
    return isinstance(cell, int) or (isinstance(cell, str) and bool(_PRICE.fullmatch(cell)))


def _text(cell: "Cell", clock: int) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return one_line(cell)
    return f"{cell:,}" if isinstance(cell, int) else when(cell.at, clock)


def _fitted(widths: list[int]) -> list[int]:
    widths, room = [min(width, _LONGEST) for width in widths], columns()
    long = [n for n, width in enumerate(widths) if width > _NEVER_CUT]
    while room and long and sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        widest = max(long, key=widths.__getitem__)
        if widths[widest] <= _LEAST:
            break
        widths[widest] -= 1
    return widths
