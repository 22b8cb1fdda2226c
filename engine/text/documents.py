"""The part of the text index that holds the events of some spans."""

from collections.abc import Sequence
from typing import Any

from ...schemas.facts import SPAN_BITS
from ..store.snapshot import SPANS, Snapshot, through_spans

# Over the text table `t` and its span `p`.
SPAN_OF_DOCUMENT = f"p.slot = t.rowid >> {SPAN_BITS}"
EVENT_OF_DOCUMENT = f"p.id + (t.rowid & {(1 << SPAN_BITS) - 1})"


class Documents:
    """The rowids from `first` to `last` for which `chosen` holds.

    They are those of the spans `p` that satisfy the conditions or, with a `table`, of its rows `b` that do. It is one
    range, however far apart they lie: FTS5 looks for a phrase's next match beyond a range's end, so each further range
    could cost a pass over the whole index.
    """

    def __init__(
        self, snapshot: Snapshot, conditions: Sequence[str], bindings: dict[str, Any], table: str | None = None
    ) -> None:
        self.first, self.last, self.chosen = 0, 1 << 62, "1"
        if not conditions:
            return
        key, shift = (f"(p.slot << {SPAN_BITS}) + b.id - p.id", 0) if table else ("p.slot", SPAN_BITS)
        source, keys = through_spans(table) if table else SPANS, snapshot.temporary_table()
        snapshot.rows(f"CREATE TABLE {keys} (key INTEGER PRIMARY KEY)")
        selected = f"SELECT {key} FROM {source} WHERE {' AND '.join(conditions)}"
        snapshot.rows(f"INSERT OR IGNORE INTO {keys} {selected}", bindings)
        count, first, last = snapshot.value(f"SELECT count(*), ifnull(min(key), 0), ifnull(max(key), -1) FROM {keys}")
        self.first, self.last = first << shift, (last + 1 << shift) - 1
        if table or count < snapshot.value("SELECT count(*) FROM spans WHERE slot BETWEEN ? AND ?", (first, last)):
            self.chosen = f"t.rowid >> {shift} IN {keys}"

    def __bool__(self) -> bool:
        return self.first <= self.last

    @property
    def condition(self) -> str:
        return f"t.rowid BETWEEN {self.first} AND {self.last} AND {self.chosen}"
