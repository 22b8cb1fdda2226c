"""`match`: the events in which any term of a text occurs."""

from ...schemas.errors import TooBroad, TooLong
from ...schemas.facts import SPAN_BITS
from ..store.snapshot import Snapshot
from ..store.text_writer import TEXT_TABLES
from . import terms

QUERY_BYTES = 8 << 10
# Over the text table `t` and its span `p`.
SPAN_OF_DOCUMENT = f"p.slot = t.rowid >> {SPAN_BITS}"
EVENT_OF_DOCUMENT = f"p.id + (t.rowid & {(1 << SPAN_BITS) - 1})"


def require_short(text: str) -> None:
    if len(text.encode(errors="replace")) > QUERY_BYTES:
        raise TooLong("The search text is longer than 8 KiB.")


def query_terms(text: str) -> list[str]:
    require_short(text)
    found = terms.match_terms(text)
    if sum(map(len, found)) < 2 and not any(map(terms.is_cjk, found)):
        raise TooBroad("The search text has fewer than two searchable characters.", "Search for a longer word.")
    return found


def events_sql(expression: str) -> str:
    """SQL for the ids of the events that match the FTS5 expression in this binding. A long text may repeat its id."""
    documents = [
        f"SELECT {EVENT_OF_DOCUMENT} AS id FROM {table}({expression}) t CROSS JOIN spans p ON {SPAN_OF_DOCUMENT}"
        for table in TEXT_TABLES
    ]
    pieces = f"SELECT event FROM long_text({expression}) t CROSS JOIN long_pieces ON long_pieces.id = t.rowid"
    return " UNION ALL ".join([*documents, pieces])


def matching_events(snapshot: Snapshot, text: str) -> str:
    """The name of a temporary table of their ids."""
    expression, table = " OR ".join(map(terms.phrase, query_terms(text))), snapshot.temporary_table()
    snapshot.rows(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY)")
    snapshot.rows(f"INSERT OR IGNORE INTO {table} {events_sql('?1')}", (expression,))
    return table
