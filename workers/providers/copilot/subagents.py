"""This module finds the lines of each sub-agent in a log. A line is parsed for that once, however the log grows."""

import re

from msgspec import Struct

from ....schemas.disk import FileInfo, note_unreachable
from ....schemas.sources import LOCAL, WINDOWED, Source
from ....schemas.times import recorded_time
from ...lines import LineReader
from ...reading import COMPARED_BYTES, edge_spans
from ..base import UUID, Record, Search, as_dict
from ..memos import Memo
from ..shares import FileBytes, Share

LOG_NAME = "agent"
# The events that say where the work takes place.
SETTINGS = ("session.start", "session.resume", "session.context_changed")
# A fork's copy of a sub-agent is the same session, and is read only if the original is not held.
_COPY_RANK, _OWN_RANK = 0, 1
_UNIQUE_ID = re.compile(rf"{UUID}|(?:call|toolu|tooluse)_[\w-]{{8,100}}")
_NOT_IN_ID = re.compile(r"[^\w.-]")

# A line's offset, length and checksum.
_Line = tuple[int, int, int]


class Subagent(Share, array_like=True):
    rank: int = _OWN_RANK
    last_at: int = 0


class Split(Struct, array_like=True):
    """A split holds the sub-agents in a log's first `size` bytes."""

    size: int = 0
    stamp: str = ""
    crc: int = 0
    started_at: int | None = None
    # The first and the latest of the `SETTINGS`. A sub-agent's share begins with them.
    settings: list[_Line] = []
    subagents: dict[str, Subagent] = {}
    # The id of the sub-agent that each call started.
    started_by: dict[str, str] = {}


def marks_of(event: Record) -> tuple[str | None, str | None]:
    """Return the id of the sub-agent that an event belongs to, and of the call that started it, as far as it says."""
    data = as_dict(event.get("data"))
    call = data.get("parentToolCallId") or as_dict(data.get("usage")).get("parentToolCallId")
    if event.get("type") in ("subagent.started", "subagent.completed", "subagent.failed"):
        call = data.get("toolCallId")
    agent, call = (mark[:200] if type(mark) is str and mark else None for mark in (event.get("agentId"), call))
    return agent, call


def sources_in(search: Search, log: FileInfo) -> list[Source]:
    """Return a source for each sub-agent in a log."""
    host, stamp = search.disk.host, log.stamp.removesuffix(WINDOWED)
    memo = Memo(search.memos, f"copilot {host} {log.path}", Split, stamp, log.modified_at)
    if memo.found is None and stamp != log.stamp:
        # Only the start and the end of this remote log are to be fetched.
        return []
    split = memo.found or Split()
    if not memo.is_current:
        try:
            with search.disk.open(log.path) as file:
                split = _extended(split, FileBytes(file), log.size, stamp, host)
        except OSError as error:
            note_unreachable(search.disk, log.path, error)
            return []
        memo.save(split)
    return [one.source(LOG_NAME, log.path, one.last_at, host, one.rank) for one in split.subagents.values()]


def _extended(split: Split, held: FileBytes, size: int, stamp: str, host: str) -> Split:
    is_same_file = stamp.partition(":")[0] == split.stamp.partition(":")[0]
    may_have_grown = stamp == split.stamp or (is_same_file and size > split.size)
    if not may_have_grown or _checksum(held, split.size, host) != split.crc:
        split = Split()
    reader = LineReader(held, 0, split.size, size, closed=False)
    for offset, length, crc, event in reader:
        if event is not None:
            _assign(split, event, (offset, length, crc))
    split.size, split.stamp, split.crc = reader.offset, stamp, _checksum(held, reader.offset, host)
    return split


def _checksum(held: FileBytes, end: int, host: str) -> int:
    """Return a checksum of as much of a log's start as the archive compares to tell that it has only grown."""
    crc = 0
    for span in [(0, end)] if host == LOCAL and end <= COMPARED_BYTES else edge_spans(end):
        crc = held.crc(*span, crc)
    return crc


def _assign(split: Split, event: Record, line: _Line) -> None:
    agent, call = marks_of(event)
    if agent and call:
        split.started_by[call] = agent
    if not (name := agent or (call and split.started_by.get(call, call))):
        if event.get("type") in SETTINGS:
            split.settings[1:] = [line]
            split.started_at = split.started_at or recorded_time(as_dict(event.get("data")).get("startTime"))
        return
    at = recorded_time(event.get("timestamp"))
    rank = _COPY_RANK if at and split.started_at and at < split.started_at else _OWN_RANK
    if not (subagent := split.subagents.get(key := f"{rank} {name}")):
        is_unique = _UNIQUE_ID.fullmatch(name) and f"{_COPY_RANK} {name}" not in split.subagents
        # A name such as `explore-1` recurs in other logs. The id of its first event recurs only in copies.
        parts = [name] if is_unique else [name, str(event.get("id"))[:8]]
        session = "~".join(_NOT_IN_ID.sub("-", part) for part in parts)
        subagent = split.subagents[key] = Subagent(session, rank=rank)
        for setting in split.settings:
            subagent.add(*setting)
    subagent.add(*line)
    subagent.last_at = at or subagent.last_at
