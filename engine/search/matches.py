"""This module serves the `match` operator: it finds the events in which any term of a text occurs."""

from collections.abc import Sequence
from typing import Any

from ...schemas.errors import TooBroad, TooLong
from ...schemas.facts import SPAN_BITS
from ..store import terms
from ..store.snapshot import SPANS, Snapshot, through_spans
from ..store.text_writer import TEXT_TABLES

QUERY_BYTES = 8 << 10
# Over the text table `t` and its span `p`.
SPAN_OF_DOCUMENT = f"p.slot = t.rowid >> {SPAN_BITS}"
EVENT_OF_DOCUMENT = f"p.id + (t.rowid & {(1 << SPAN_BITS) - 1})"


class Documents:
    """Documents are the text index's rowids from `first` to `last` for which `chosen` holds.

    They are those of the spans `p` that satisfy the conditions or, with a `table`, of its rows `b` that do. It is one
    range, however far apart they lie: FTS5 looks for a phrase's next match beyond a range's end, so each further range
    could cost a pass over the whole index.
    """

    def __init__(
        self, snapshot: Snapshot, conditions: Sequence[str], bindings: dict[str, Any], table: str | None = None
    ) -> None:
        self.first, self.last, self.chosen = 0, 1 << 62, "1"
        # If there are conditions, the temporary table of the chosen slots or documents, and their number.
        self.keys, self.count = "", 0
        if not conditions:
            return
        key, shift = (f"(p.slot << {SPAN_BITS}) + b.id - p.id", 0) if table else ("p.slot", SPAN_BITS)
        source, keys = through_spans(table) if table else SPANS, snapshot.temporary_table()
        snapshot.rows(f"CREATE TABLE {keys} (key INTEGER PRIMARY KEY)")
        selected = f"SELECT {key} FROM {source} WHERE {' AND '.join(conditions)}"
        snapshot.rows(f"INSERT OR IGNORE INTO {keys} {selected}", bindings)
        count, first, last = snapshot.value(f"SELECT count(*), ifnull(min(key), 0), ifnull(max(key), -1) FROM {keys}")
        self.first, self.last, self.keys, self.count = first << shift, (last + 1 << shift) - 1, keys, count
        if table or count < snapshot.value("SELECT count(*) FROM spans WHERE slot BETWEEN ? AND ?", (first, last)):
            self.chosen = f"t.rowid >> {shift} IN {keys}"

    def __bool__(self) -> bool:
        return self.first <= self.last

    @property
    def condition(self) -> str:
        return f"t.rowid BETWEEN {self.first} AND {self.last} AND {self.chosen}"


def require_short(text: str) -> None:
    if len(text.encode(errors="replace")) > QUERY_BYTES:
        raise TooLong("The search text is longer than 8 KiB.")


def query_terms(text: str) -> list[str]:
    require_short(text)
    found = terms.match_terms(text)
    if sum(map(len, found)) < 2 and not any(map(terms.is_cjk, found)):
        raise TooBroad("The search text has fewer than two searchable characters.", "Search for a longer word.")
    return found


def any_term(text: str) -> str:
    """Return the FTS5 expression that matches any term of a text."""
    return " OR ".join(map(terms.phrase, query_terms(text)))


def events_sql(expression: str) -> str:
    """Return SQL for the ids of the events that match a bound FTS5 expression. A long text may repeat its id."""
    return " UNION ALL ".join([*(_short_sql(table, expression) for table in TEXT_TABLES), _long_sql(expression)])


def matching_events(snapshot: Snapshot, text: str, among: Documents) -> str:
    """Fill a temporary table with the ids of matching events, and return its name.

    Long texts that match are in it wherever they lie.
    """
    expression, hits = any_term(text), snapshot.temporary_table()
    snapshot.rows(f"CREATE TABLE {hits} (id INTEGER PRIMARY KEY)")
    snapshot.rows(f"INSERT OR IGNORE INTO {hits} {_long_sql('?1')}", (expression,))
    for table in TEXT_TABLES if among else ():
        snapshot.rows(f"INSERT OR IGNORE INTO {hits} {_short_sql(table, '?1')} WHERE {among.condition}", (expression,))
    return hits


def count_short_matches(snapshot: Snapshot, text: str, among: Documents, wanted: set[int], others: set[int]) -> int:
    """Count the matching one-document texts in the `wanted` places. `others` are the other places that occur."""
    count = 0
    for table, places in TEXT_TABLES.items():
        if among and places & wanted:
            expression = " NOT ".join([f"({any_term(text)})", *(terms.PLACE_TERMS[place] for place in places & others)])
            count += snapshot.value(f"SELECT count(*) FROM {table}(?) t WHERE {among.condition}", (expression,))
    return count


def _short_sql(table: str, expression: str) -> str:
    return f"SELECT {EVENT_OF_DOCUMENT} AS id FROM {table}({expression}) t CROSS JOIN spans p ON {SPAN_OF_DOCUMENT}"


def _long_sql(expression: str) -> str:
    return f"SELECT event FROM long_text({expression}) t CROSS JOIN long_pieces ON long_pieces.id = t.rowid"
