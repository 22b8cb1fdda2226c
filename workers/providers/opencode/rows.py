"""This module writes the log that a session's rows become: the session, then each message followed by its parts."""

from collections.abc import Iterable, Iterator

import msgspec

from ..base import Record

# In JSON a raw line break can only be white space.
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")
# The columns of a session that stay the same while it grows, so that its log need not be rewritten.
_LASTING = ("id", "parent_id", "directory", "time_created", "fork_session_id")


def header(session: Record) -> bytes:
    return msgspec.json.encode({"table": "session"} | {key: session.get(key) for key in _LASTING}) + b"\n"


def line(table: str, columns: Record, data: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the line for a row, with its `data` as stored."""
    yield msgspec.json.encode({"table": table} | columns)[:-1] + b',"data":'
    yield from (chunk.translate(_ONE_LINE) for chunk in data)
    yield b"}\n"
