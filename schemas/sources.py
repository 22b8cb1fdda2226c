"""This module describes what discovery finds, what the archive holds of it, and the job that joins the two."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from .disk import LOCAL

# log: JSON lines, read in the order of their names. side-log: the same, but growing beside the logs.
# document: one JSON value. attachment: text that a record refers to. note: a few facts about the session.
# extra: a file of the session that is archived but not read. erased: all that is left of a version that was erased.
SourceRole = Literal["log", "side-log", "document", "attachment", "note", "extra", "erased"]
LOG_ROLES = ("log", "document")
# plain and zstd: the file at the path. extract: what the provider draws from it for this session.
# raw: a Zstandard file that cannot be unpacked whole, and is held as it is.
SourceForm = Literal["plain", "zstd", "extract", "raw"]
# Of a remote file that is longer than both when first seen, these two windows are read unless all is asked for.
HEAD_BYTES, TAIL_BYTES = 256 << 10, 64 << 10
WINDOW_BYTES = HEAD_BYTES + TAIL_BYTES
# Ends the stamp of such a file, so that asking for all of it later counts as a change.
WINDOWED = " windowed"
# From an offset up to another.
Span = tuple[int, int]


class Fetched(Struct):
    """This lists the parts of a remote file that lie in a sparse local file, each at its own offset."""

    path: str
    size: int
    spans: list[Span] = []

    def lacking(self, start: int, end: int) -> list[Span]:
        """Return the parts of a range that have not been fetched."""
        end, lacking = min(end, self.size), []
        for first, last in [*sorted(self.spans), (end, end)]:
            if start < min(first, end):
                lacking.append((start, min(first, end)))
            start = max(start, last)
        return lacking

    def holds(self, spans: list[Span]) -> bool:
        return not any(self.lacking(*span) for span in spans)


class Source(Struct, omit_defaults=True):
    """A source is one session's share of one file."""

    # Empty if the file is named after its session's alias, which `alias` then has.
    session: str
    # Sources of one session with one name stand for the same file, in several places or at several times.
    name: str
    path: str
    # Differs whenever the content may differ.
    stamp: str
    size: int
    modified_at: int
    role: SourceRole = "log"
    form: SourceForm = "plain"
    # A higher rank repeats all of a lower one in another form, and is read in its place.
    rank: int = 0
    host: str = LOCAL
    # A small extract that discovery already has in hand.
    data: bytes | None = None
    # Of a remote file: as much as its job will read.
    fetched: Fetched | None = None
    alias: str | None = None

    @property
    def windowed(self) -> bool:
        return self.stamp.endswith(WINDOWED)


class Version(Struct, array_like=True):
    """A version is a source as the archive holds it. It only grows; a cut or rewritten source gets a new version."""

    number: int
    name: str
    role: SourceRole
    form: SourceForm
    rank: int
    host: str
    path: str
    stamp: str = ""
    modified_at: int = 0
    present: bool = True
    superseded: bool = False
    size: int = 0
    digest: bytes = bytes(32)
    # Where reading the file goes on, and a digest of its head and of the bytes before that place.
    resume_at: int = 0
    edges: bytes = b""
    # Of a windowed source: where in the held bytes the gap lies, and how many of the file's it leaves out.
    gap_at: int | None = None
    gap_bytes: int = 0

    @property
    def file_size(self) -> int:
        """Return the size of the source as it lay on its disk, compressed or not, when it was last read."""
        stated = self.stamp.partition(":")[2].partition(".")[0]
        return int(stated) if stated.isdecimal() and (self.form == "zstd" or self.gap_at is not None) else self.size

    @property
    def place(self) -> tuple[str, str, str]:
        return self.host, self.path, self.name

    @property
    def is_live(self) -> bool:
        """Return whether its source still had this content when it was last looked at."""
        return self.present and not self.superseded


class Trouble(Struct, frozen=True):
    """This says why a session's facts lag behind its files."""

    code: str
    problem: str


class Job(Struct):
    """A job archives what is new in one session's sources, and then derives what is new in the archive."""

    session: int
    provider: str
    native_id: str
    sources: list[Source] = []
    # Hosts that were listed in full: a source of theirs that is not among `sources` is gone.
    hosts: list[str] = []
    bytes: int = 0
    # Compare each local file in full, whatever its stamp says.
    thorough: bool = False
    # Only archive the session, since deriving its facts is known to fail for this reason.
    trouble: Trouble | None = None
    # In place of sources: the path of another archive, and the session's id there.
    imported: tuple[str, int] | None = None


def by_preference(versions: list[Version]) -> list[Version]:
    """Order versions of one file: the one that is followed comes first, and what it replaced comes newest first."""

    def preference(v: Version) -> tuple[int, ...]:
        if v.superseded:
            return v.rank == top_rank, False, v.modified_at, v.number
        return v.rank == top_rank, True, v.present, v.gap_at is None, v.size

    held = sorted((v for v in versions if v.role != "erased"), key=lambda v: (v.host, v.path))
    top_rank = max((v.rank for v in held if v.size), default=0)
    return sorted(held, key=preference, reverse=True)


def by_name(versions: list[Version]) -> list[list[Version]]:
    """Group versions by the file that they stand for, in the order of names, and each group by preference."""
    groups = defaultdict[str, list[Version]](list)
    for version in versions:
        groups[version.name].append(version)
    return [group for name in sorted(groups) if (group := by_preference(groups[name]))]
