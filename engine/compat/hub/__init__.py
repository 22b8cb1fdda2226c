"""The agent context hub's views of the store, and its board."""

from ...store import records


def parse_body(data: bytes) -> object:
    """Parses a request's JSON as leniently as a log's, since the hub's clients may cut a character in half."""
    return records.parse(data)
