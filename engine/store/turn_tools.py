"""Which capabilities each turn used, and the two rollups of that: `tool_sets` and `tool_peaks`."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import apsw
import msgspec

from ...schemas.facts import Scope
from ...schemas.staging import Row

# (kind, name)
Tool = tuple[int, str]
UNDATED = -1


class Usage(NamedTuple):
    uses: int
    last_at: int


def time_of(row: str) -> str:
    """The time of a fact for a window. An undated one takes that of the nearest earlier event."""
    return f"ifnull({row}.at, (SELECT near FROM events WHERE id = {row}.id))"


def by_turn(
    db: apsw.Connection, span: tuple[int, int], condition: str = "1"
) -> Iterator[tuple[int, dict[Tool, Usage]]]:
    """Each turn that opens in the span and has main-scope uses `u` that satisfy the condition. Tools are sorted."""
    rows: list[Row] = db.execute(
        f"""SELECT t.id, u.kind, u.tool, count(*), ifnull(max(u.at), {UNDATED})
            FROM turns t CROSS JOIN uses u ON u.id BETWEEN t.id AND t.last_id
            WHERE t.id BETWEEN ? AND ? AND +u.scope = {Scope.MAIN} AND NOT u.copied AND {condition}
            GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
        span,
    ).fetchall()
    for turn, of_turn in groupby(rows, lambda row: row[0]):
        yield turn, {(kind, tool): Usage(uses, at) for _, kind, tool, uses, at in of_turn}


def roll_up(db: apsw.Connection, span: tuple[int, int]) -> None:
    sets: dict[tuple[Tool, ...], list[int]] = {}
    peaks: dict[Tool, Usage] = {}
    for turn, used in by_turn(db, span):
        sets.setdefault(tuple(used), []).append(turn)
        for tool, usage in used.items():
            peaks[tool] = max(usage, peaks.get(tool, usage))
    db.executemany(
        "INSERT INTO tool_sets VALUES (?, ?, ?)",
        [(turns[0], len(turns), msgspec.json.encode(tools).decode()) for tools, turns in sets.items()],
    )
    db.executemany(
        "INSERT INTO tool_peaks VALUES (?, ?, ?, ?, ?)", [(span[0], *tool, *peak) for tool, peak in peaks.items()]
    )
