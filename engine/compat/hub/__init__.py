"""These modules give the agent context hub's views of the store."""

from ...store import records


def parse_body(data: bytes) -> object:
    """Parse a request's JSON as leniently as a log's, since the hub's clients may cut a character in half."""
    return records.parse(data)
