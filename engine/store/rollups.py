"""This module keeps exact counts per span, and the attempt chains. Both are recomputed, never adjusted."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import apsw
import msgspec

from ...schemas.facts import (
    PLACE_OF_EVENT,
    POSITION_BITS,
    POSITION_MASK,
    CapabilityKind,
    ChainStatus,
    Kind,
    Place,
    Scope,
    State,
)
from ...schemas.staging import Row
from ...schemas.times import DAY

TOKEN_NUMBERS = ("input", "cached_input", "cache_write_input", "output", "reasoning", "total", "uncached_input")
NULL_NUMBERS = " + ".join(f"({number} IS NULL)" for number in TOKEN_NUMBERS[:6])
EVENT_NULL_NUMBERS = f"iif(b.kind = {Kind.TOKEN_USAGE}, (SELECT {NULL_NUMBERS} FROM tokens WHERE id = b.id), 0)"
WHOLE_INPUT = "ifnull(uncached_input, 0) + ifnull(cached_input, 0) + ifnull(cache_write_input, 0)"
BILLED_SEARCHES = "iif(searches, searches, tool_searches)"
_SHARED = "min(id), count(*), min(at), max(at), min(turn)"
_IN_SPAN = "id BETWEEN ?1 AND ?2"
_NULLS = "(at IS NULL) + 2 * (turn IS NULL)"
_OWN_USES = f"FROM uses u WHERE u.id BETWEEN t.id AND t.last_id AND u.scope = {Scope.MAIN} AND NOT u.copied"
# Small dimensions are packed into one number, which halves the time of the sort.
_COUNTS = {
    "event_counts": f"""
        SELECT {_SHARED}, min(near), max(near), count(content), total(size), sum(lead), sum(lead * length),
               sum({EVENT_NULL_NUMBERS}),
               scope, completeness, kind, role, tool, copied
        FROM events b WHERE {_IN_SPAN}
        GROUP BY {_NULLS} + 4 * copied + 8 * scope + 32 * completeness + 256 * kind + 4096 * ifnull(role, 7), tool""",
    "use_counts": f"""
        SELECT {_SHARED}, min(parent), scope, completeness, kind, tool, state, strength
        FROM uses WHERE {_IN_SPAN} AND NOT copied
        GROUP BY {_NULLS} + 4 * (parent IS NULL) + 8 * scope + 32 * completeness + 256 * kind + 512 * state
                 + 4096 * strength, tool""",
    "token_counts": f"""
        SELECT {_SHARED}, {", ".join(f"sum({number})" for number in TOKEN_NUMBERS)}, max({WHOLE_INPUT}),
               sum(one_hour_write), sum({BILLED_SEARCHES}),
               {", ".join(f"min({number}), max({number})" for number in TOKEN_NUMBERS)}, scope, model, billing
        FROM tokens WHERE {_IN_SPAN} AND NOT copied
        GROUP BY {_NULLS} + 4 * scope
                 + {" + ".join(f"{16 << n} * ({number} IS NULL)" for n, number in enumerate(TOKEN_NUMBERS))},
                 model, billing""",
    "turn_counts": f"""
        SELECT min(id), count(*), min(at), min(prompt),
               sum((SELECT count(*) {_OWN_USES} AND u.kind = {CapabilityKind.TOOL})),
               sum((SELECT count(*) {_OWN_USES} AND u.kind = {CapabilityKind.SKILL})),
               terminal, followed, rolled_back, copied
        FROM turns t WHERE {_IN_SPAN} AND NOT copied
        GROUP BY at / {DAY}, prompt IS NULL, terminal, followed, rolled_back""",
}
_FILE_COUNTS = f"""
    SELECT {_SHARED}, scope, completeness, action, phase, sum(ordinal = 0), json_group_array(path)
    FROM files WHERE {_IN_SPAN} AND NOT copied
    GROUP BY {_NULLS} + 4 * scope + 16 * completeness + 128 * action + 1024 * phase"""
# No UTF-8 text has this byte.
PATH_SEPARATOR = b"\xff"
_OF_SPAN = (*_COUNTS, "file_counts", "tool_sets", "tool_peaks", "turn_sizes", "span_paths", "span_times", "span_texts")
TABLES = (*_OF_SPAN, "chains")


def time_of(row: str) -> str:
    """Return SQL for a fact's time in a window. An undated one takes that of the nearest earlier event."""
    return f"ifnull({row}.at, (SELECT near FROM events WHERE id = {row}.id))"


_FIRST_MARK, _SIZES = 8, 15
# The marks of span_texts, each with its place and a size in bytes. An event with no text of its own has another.
TEXT_MARKS = {
    chr(_FIRST_MARK + place * _SIZES + size): (place, 2 ** ((size + 6.5) / 1.5))
    for place in Place.names
    for size in range(_SIZES)
}
_SPAN_TEXTS = f"""
    INSERT INTO span_texts SELECT ?1, group_concat(char(iif(size AND NOT copied, {_FIRST_MARK}
        + {_SIZES} * {PLACE_OF_EVENT} + min({_SIZES - 1}, max(0, CAST(1.5 * log2(size) AS INTEGER) - 6)), 1)), '')
    FROM events WHERE {_IN_SPAN}"""

_SPAN_BOUNDS = f"""
    UPDATE spans SET (first_at, last_at) = (SELECT min(first), max(last) FROM (
        SELECT ifnull(at, near) AS first, ifnull(last_at, last_near) AS last FROM event_counts WHERE {_IN_SPAN}
        UNION ALL SELECT at, last_at FROM use_counts WHERE {_IN_SPAN}
        UNION ALL SELECT at, at FROM turns WHERE {_IN_SPAN}
        UNION ALL SELECT {time_of("u")}, {time_of("u")} FROM uses u
                  WHERE id > ?2 AND id <= (SELECT max(last_id) FROM turns WHERE {_IN_SPAN})
    )) WHERE id = ?1"""

_CHAINS = f"""
    INSERT INTO chains
    SELECT :base + chain, max(u.id),
        CASE
            WHEN max(u.completeness) OR max(u.state = {State.FAILED} AND fingerprint IS NULL) THEN {ChainStatus.UNKNOWN}
            WHEN max(result) FILTER (WHERE u.state = {State.COMPLETED})
                 > min(result) FILTER (WHERE u.state = {State.FAILED}) THEN {ChainStatus.RESOLVED}
            WHEN max(result) FILTER (WHERE u.state > {State.FAILED})
                 > max(result) FILTER (WHERE u.state = {State.FAILED}) THEN {ChainStatus.UNKNOWN}
            WHEN max(u.state = {State.FAILED}) THEN {ChainStatus.NEVER_SUCCEEDED}
            ELSE {ChainStatus.ABANDONED}
        END,
        u.tool, count(*) + count(result), sum(u.state = {State.FAILED}), sum(u.state = {State.COMPLETED}),
        min(min(ifnull(i.at, i.near), coalesce(r.at, r.near, i.at, i.near))),
        max(max(ifnull(i.at, i.near), coalesce(r.at, r.near, i.at, i.near)))
    FROM uses u CROSS JOIN events i ON i.id = u.id LEFT JOIN events r ON r.id = :base + result
    WHERE u.id BETWEEN :first AND :last AND NOT u.copied AND +chain IN (
        SELECT chain FROM uses
        WHERE id BETWEEN :first AND :last AND NOT copied AND kind = {CapabilityKind.TOOL}
          AND (state = {State.FAILED} OR completeness OR (result IS NULL AND state != {State.PENDING})))
    GROUP BY chain"""
# (kind, name)
Tool = tuple[int, str]
UNDATED = -1


def spans_of(db: apsw.Connection, ids: Iterable[int]) -> set[int]:
    return {db.execute("SELECT max(id) FROM spans WHERE id <= ?", (id_,)).get for id_ in ids}


def recount(db: apsw.Connection, spans: Iterable[int]) -> None:
    for first in sorted(spans):
        span = (first, db.execute("SELECT last_id FROM spans WHERE id = ?", (first,)).get)
        if db.execute("SELECT 1 FROM event_counts WHERE id = ?", (first,)).get:
            for table in _OF_SPAN:
                db.execute(f"DELETE FROM {table} WHERE {_IN_SPAN}", span)
        for table, counts in _COUNTS.items():
            db.execute(f"INSERT INTO {table} {counts}", span)
        roll_up(db, span)
        _count_files(db, span)
        db.execute(_SPAN_TEXTS, span)
        _list_times(db, span)
        db.execute(_SPAN_BOUNDS, span)


def _count_files(db: apsw.Connection, span: tuple[int, int]) -> None:
    paths = db.execute(f"SELECT DISTINCT path FROM files WHERE {_IN_SPAN}", span)
    if not (places := {path: place for place, (path,) in enumerate(paths)}):
        return
    db.execute("INSERT INTO span_paths VALUES (?, ?)", (span[0], PATH_SEPARATOR.join(map(str.encode, places))))
    for *counts, listed in db.execute(_FILE_COUNTS, span).fetchall():
        named = sorted(map(places.__getitem__, msgspec.json.decode(str(listed))))
        repeats = [place for before, place in pairwise(named) if place == before]
        arrays = (array("I", numbers).tobytes() for numbers in (dict.fromkeys(named), repeats))
        db.execute(f"INSERT INTO file_counts VALUES ({'?, ' * 11}?)", (*counts, *arrays))


def _list_times(db: apsw.Connection, span: tuple[int, int]) -> None:
    dated = f"SELECT ifnull(at, near) AS at FROM events WHERE {_IN_SPAN} AND NOT copied AND ifnull(at, near) NOT NULL"
    day, listed = db.execute(f"SELECT at - at % {DAY}, json_group_array(at % {DAY}) FROM ({dated})", span).get
    if day is not None:
        times = array("I", sorted(msgspec.json.decode(listed)))
        db.execute("INSERT INTO span_times VALUES (?, ?, ?)", (span[0], day, times.tobytes()))


def rechain(db: apsw.Connection, changed: int) -> None:
    """Recompute the chains from the turn of a changed id on. A chain lies within one turn, so earlier ones stand."""
    base = changed >> POSITION_BITS << POSITION_BITS
    first = db.execute("SELECT max(id) FROM turns WHERE id BETWEEN ? AND ?", (base, changed)).get or base
    db.execute("DELETE FROM chains WHERE id BETWEEN ? AND ?", (first, base | POSITION_MASK))
    db.execute(_CHAINS, {"base": base, "first": first, "last": base | POSITION_MASK})


class Usage(NamedTuple):
    uses: int
    last_at: int


def by_turn(
    db: apsw.Connection, span: tuple[int, int], condition: str = "1"
) -> Iterator[tuple[int, dict[Tool, Usage]]]:
    """Yield each turn that opens in the span, with its main-scope uses `u` that fit the condition, sorted by tool."""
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
    _size_turns(db, span, {turn: turns[0] & POSITION_MASK for turns in sets.values() for turn in turns})


def _size_turns(db: apsw.Connection, span: tuple[int, int], tool_sets: dict[int, int]) -> None:
    # Every reader imports this module, and none of them needs the analyzer's patterns for it.
    from .turn_terms import sizes

    prompts = db.execute(f"SELECT id, problem FROM turn_texts WHERE {_IN_SPAN}", span)
    rows = [(turn, *sizes(problem), tool_sets.get(turn)) for turn, problem in prompts]
    db.executemany("INSERT INTO turn_sizes VALUES (?, ?, ?, ?, ?)", rows)
