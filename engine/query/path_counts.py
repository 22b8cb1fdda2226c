"""This module counts file activity by path from the rollup's lists. SQLite can group rows only by sorting them."""

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import repeat
from operator import add, itemgetter
from typing import Any

from ..store.rollups import PATH_SEPARATOR
from .selection import Selection

# About what the groups may take in memory, and what each takes beside its path.
_MOST_BYTES, _GROUP_BYTES = 24 << 20, 160
# So many rows' paths wait to be counted together.
_BATCH = 2000
# A session, the values of the other fields that rows are grouped by, distinct paths, and a path for each further row.
_Listed = tuple[int, tuple[Any, ...], list[bytes], list[bytes]]


class _Counts:
    """These are the counts of the rows that agree in all other fields. Sessions must arrive one after the other."""

    def __init__(self) -> None:
        # A path's first row in a session counts under `sessions`, and every other under `repeats`.
        self.sessions, self.repeats = Counter[bytes](), Counter[bytes]()
        self._new_sessions: list[bytes] = []
        self._new_repeats: list[bytes] = []
        self._session = 0
        self._seen: Collection[bytes] = ()

    def add(self, session: int, paths: list[bytes], repeats: list[bytes]) -> None:
        self._new_repeats += repeats
        if session != self._session:
            self._session, self._seen = session, paths
            self._new_sessions += paths
            return
        seen = self._seen = self._seen if isinstance(self._seen, set) else set(self._seen)
        self._new_repeats += seen.intersection(paths)
        self._new_sessions += set(paths) - seen
        seen.update(paths)

    def settle(self) -> int:
        """Count what waits, and return about how many bytes the new groups take."""
        known, waiting = len(self.sessions), self._new_sessions
        self.sessions.update(waiting)
        self.repeats.update(self._new_repeats)
        self._new_sessions, self._new_repeats = [], []
        return (len(self.sessions) - known) * (_GROUP_BYTES + len(waiting[-1])) if waiting else 0


def count_paths(selection: Selection, others: list[str]) -> list[tuple[Any, ...]] | None:
    """Return for each group its path as UTF-8, its rows, its sessions and its values of the SQL in `others`.

    Return None if the groups would take too much memory.
    """
    by_values, touched = defaultdict[tuple[Any, ...], _Counts](_Counts), set[_Counts]()
    size = waiting = 0
    for session, values, paths, repeats in _listed(selection, others):
        touched.add(counts := by_values[values])
        counts.add(session, paths, repeats)
        if (waiting := waiting + len(paths) + len(repeats)) > _BATCH:
            size, waiting = size + sum(map(_Counts.settle, touched)), 0
            touched.clear()
            if size + 4 * _GROUP_BYTES * len(by_values) > _MOST_BYTES:
                return None
    groups = []
    for values, counts in by_values.items():
        counts.settle()
        sessions = counts.sessions
        rows = map(add, sessions.values(), map(counts.repeats.get, sessions, repeat(0)))
        groups += zip(sessions, rows, sessions.values(), *map(repeat, values), strict=False)
    return groups


def _listed(selection: Selection, others: list[str]) -> Iterator[_Listed]:
    """Yield the selection's paths in the order of the sessions."""
    db, columns = selection.snapshot.db, "".join(f", {sql}" for sql in others)

    def rolled() -> Iterator[_Listed]:
        of_span = "(SELECT paths FROM span_paths WHERE id = p.id)"
        sql = f"SELECT s.id, p.id, {of_span}, b.paths, b.repeats{columns} {selection.rolled_rows()} ORDER BY p.id"
        span, paths = None, []
        for row in db.execute(sql, selection.bindings):
            if row[1] != span:
                span, paths = row[1], row[2].split(PATH_SEPARATOR)
            yield row[0], row[5:], [paths[n] for n in array("I", row[3])], [paths[n] for n in array("I", row[4])]

    def read(rows: str) -> Iterator[_Listed]:
        for row in db.execute(f"SELECT s.id, CAST(b.path AS BLOB){columns} {rows} ORDER BY p.id", selection.bindings):
            yield row[0], row[2:], [row[1]], []

    return heapq.merge(rolled(), read(cut), key=itemgetter(0)) if (cut := selection.cut_rows()) else rolled()
