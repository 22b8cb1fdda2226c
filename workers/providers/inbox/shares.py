"""This module splits an inbox file into its sessions' shares.

A line is parsed for that once, however often the file grows.
"""

import codecs
import re
from collections.abc import Iterator

from msgspec import Struct

from ....schemas.disk import FileInfo, note_unreachable
from ....schemas.sources import Source
from ...lines import LineReader
from ..base import Search
from ..memos import Memo
from ..shares import FileBytes, Share
from .line import Line, name_of

_BAD_LINE = "it is not a JSON object, and is kept as a bad line. Write each event as one object on one line"


class InboxShare(Share, array_like=True):
    has_undated_line: bool = False


class LineWarning(Struct, array_like=True):
    """This records the first line with one kind of problem, and how many have it."""

    line: int
    problem: str
    count: int = 0


class Split(Struct, array_like=True):
    """A split holds the file's first `size` bytes, by session."""

    size: int = 0
    crc: int = 0
    shares: dict[str, InboxShare] = {}
    warnings: dict[str, LineWarning] = {}
    # The session of the latest good line, which a bad line joins.
    latest: str | None = None


def sources_in(search: Search, info: FileInfo, agent: str) -> Iterator[Source]:
    """Yield each session's share of a file, and warn of its bad lines."""
    memo = Memo(search.memos, f"inbox {agent} {info.path}", Split, info.stamp, info.modified_at)
    split = memo.found or Split()
    if not memo.is_current:
        try:
            with search.disk.open(info.path) as file:
                if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                    search.warn(f"{info.path} is skipped: it is UTF-16. Save it as UTF-8.")
                    return
                split = _extended(split, FileBytes(file), info, agent)
        except OSError as error:
            note_unreachable(search.disk, info.path, error)
            return
        memo.save(split)
    for warning in split.warnings.values():
        more = f" and {warning.count - 1:,} more" if warning.count > 1 else ""
        search.warn(f"{info.path}, line {warning.line}{more}: {warning.problem}.")
    for share in split.shares.values():
        yield share.source(info.path, info.path, info.modified_at, search.disk.host)
        if share.has_undated_line:
            yield search.extract(info, share.session, f"time of {info.path}", b"%d" % info.modified_at, "attachment")


def _extended(split: Split, held: FileBytes, info: FileInfo, agent: str) -> Split:
    if split.size > info.size or held.crc(0, split.size) != split.crc:
        split = Split()
    stem = name_of(re.sub(r"(?i)\.jsonl$", "", info.path.rpartition("/")[2]))
    reader = LineReader(held, 0, split.size, info.size, closed=False)
    for offset, length, crc, record in reader:
        line = None if record is None else Line(record)
        if line:
            share = _share_for(split, f"{line.agent or agent}/{line.session or stem}")
            share.has_undated_line |= line.at is None
        else:
            share = split.shares.setdefault(split.latest or "", InboxShare(f"{agent}/{stem}"))
        share.add(offset, length, crc)
        for kind, problem in (line.warnings if line else {"line": _BAD_LINE}).items():
            if kind not in split.warnings:
                split.warnings[kind] = LineWarning(held.line_at(offset), problem)
            split.warnings[kind].count += 1
    split.size, split.crc = reader.offset, held.crc(split.size, reader.offset, split.crc)
    return split


def _share_for(split: Split, session: str) -> InboxShare:
    key = split.latest = session.lower()
    if key not in split.shares:
        # Bad lines at the top of the file join its first session.
        share = split.shares[key] = split.shares.pop("", None) or InboxShare(session)
        share.session = session
    return split.shares[key]
