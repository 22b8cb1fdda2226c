"""`match`: the events in which any term of a text occurs."""

from ...schemas.errors import TooBroad, TooLong
from ..store.snapshot import Snapshot
from ..store.text_writer import TEXT_TABLES
from . import terms
from .documents import EVENT_OF_DOCUMENT, SPAN_OF_DOCUMENT, Documents

QUERY_BYTES = 8 << 10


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
    """The FTS5 expression."""
    return " OR ".join(map(terms.phrase, query_terms(text)))


def events_sql(expression: str) -> str:
    """SQL for the ids of the events that match the FTS5 expression in this binding. A long text may repeat its id."""
    return " UNION ALL ".join([*(_short_sql(table, expression) for table in TEXT_TABLES), _long_sql(expression)])


def matching_events(snapshot: Snapshot, text: str, among: Documents) -> str:
    """The name of a temporary table of their ids. It has the long texts that match wherever they lie."""
    expression, hits = any_term(text), snapshot.temporary_table()
    snapshot.rows(f"CREATE TABLE {hits} (id INTEGER PRIMARY KEY)")
    snapshot.rows(f"INSERT OR IGNORE INTO {hits} {_long_sql('?1')}", (expression,))
    for table in TEXT_TABLES if among else ():
        snapshot.rows(f"INSERT OR IGNORE INTO {hits} {_short_sql(table, '?1')} WHERE {among.condition}", (expression,))
    return hits


def count_short_matches(snapshot: Snapshot, text: str, among: Documents, wanted: set[int], others: set[int]) -> int:
    """Of the texts that are one document, those in the `wanted` places. `others` are the other places that occur."""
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
