"""This module reads and writes the staging file, which a worker hands to the committer.

Its frames are these types, in this order.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from . import system
from .facts import Completeness, Eligibility, Scope, SourceState
from .sources import Version
from .sync import Drift

Row = tuple[Any, ...]


class Extent(Struct, tag=True):
    """An extent is a range of a source's bytes. `data` is None if the archive already has the block."""

    source: int
    offset: int
    length: int
    block: int
    digest: bytes
    data: bytes | None


class Captured(Struct, tag=True):
    """This frame ends the archive's part. `versions` are the new and the changed ones."""

    session: int
    provider: str
    native_id: str
    serial: int
    versions: list[Version]


class Begin(Struct, tag=True):
    """This frame begins the index's part.

    It adds to the facts of serial `extends`, or replaces them all if that is None.
    """

    session: int
    extends: int | None


class Rows(Struct, tag=True):
    """This frame holds rows to add or replace, with columns as in engine/store/index.sql."""

    # (first event id, last event id, UTC day or None)
    spans: list[Row] = []
    events: list[Row] = []
    locators: list[Row] = []
    turns: list[Row] = []
    turn_texts: list[Row] = []
    uses: list[Row] = []
    files: list[Row] = []
    edits: list[Row] = []
    tokens: list[Row] = []
    # (id of a row of tokens, how many more web searches its response's calls made)
    tool_searches: list[Row] = []
    errors: list[Row] = []
    failures: list[Row] = []
    # (id of a row of failures, line, gists, topics), for one whose output came after its end was told
    failure_lines: list[Row] = []
    milestones: list[Row] = []
    limits: list[Row] = []
    seen: list[Row] = []
    anchors: list[Row] = []
    leaf_titles: list[Row] = []
    # (mark, event id): turns from that mark on, opened before that event, were undone.
    undone: list[Row] = []
    # (span id, text table, [(event's offset in the span, terms)])
    documents: list[Row] = []
    # (event id, terms) for each piece of a text that is too long for one document.
    long_documents: list[Row] = []


class SessionFacts(Struct):
    """These facts are what a session's records say about the session as a whole."""

    cwd: str | None = None
    title: str | None = None
    prompt_title: str | None = None
    parent: str | None = None
    # Only if the parent is another agent's session.
    parent_provider: str | None = None
    # The client ran it for its own purposes, such as warming a cache.
    housekeeping: bool = False
    client_version: str | None = None
    # A name beside its id, after which some of its files are called.
    alias: str | None = None
    scope: int = Scope.MAIN
    # The header's time, which in a fork is later than the events that it copied.
    born_at: int | None = None
    originator: str | None = None
    model: str | None = None
    repository: str | None = None
    branch: str | None = None
    # Set where the provider records lineage: the session that this one was forked from, else itself.
    lineage: str | None = None
    has_header: bool = True
    extra: dict[str, Any] = {}
    counters: dict[str, int] = {}


class End(Struct, tag=True):
    """This frame ends the index's part, and describes the session as a whole."""

    provider: str
    native_id: str
    serial: int
    facts: SessionFacts
    checkpoint: bytes
    digest: bytes
    host: str | None
    file: str | None
    duplicate_files: list[str]
    size: int
    modified_at: int
    drift: list[Drift]
    # Some of what was read is in no file any more.
    is_cut: bool
    # The versions that hold text which an edit has taken out of the log, and so out of the facts.
    edited_versions: list[int]
    source_state: int = SourceState.COMPLETE
    eligibility: int = Eligibility.ELIGIBLE
    completeness: int = Completeness.FULL


Frame = Extent | Captured | Begin | Rows | End
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Frame).decode


def write_frame(file: BinaryIO, frame: Frame) -> None:
    data = _encode(frame)
    file.write(len(data).to_bytes(4))
    file.write(data)


def read_frames(file: BinaryIO) -> Iterator[Frame]:
    while size := file.read(4):
        yield _decode(file.read(int.from_bytes(size)))


def frame_at(file: BinaryIO, offset: int) -> Frame:
    """Read a frame back from a file that is still being written."""
    file.flush()
    size = int.from_bytes(system.read_at(file.fileno(), 4, offset))
    return _decode(system.read_at(file.fileno(), size, offset + 4))
