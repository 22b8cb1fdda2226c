"""What discovery finds, what the archive holds of it, and the job that brings the two together."""

from typing import Literal

from msgspec import Struct

# log: JSON lines, read in the order of their names. side-log: the same, but growing beside the logs.
# document: one JSON value. attachment: text that a record refers to. note: a few facts about the session.
SourceRole = Literal["log", "side-log", "document", "attachment", "note"]
LOG_ROLES = ("log", "document")
# plain and zstd: the file at the path. extract: what the provider draws from it for this session.
SourceForm = Literal["plain", "zstd", "extract"]
LOCAL = ""
# Of a remote file that is longer than both, these two windows are read unless all of it is asked for.
HEAD_BYTES, TAIL_BYTES = 256 << 10, 64 << 10
WINDOW_BYTES = HEAD_BYTES + TAIL_BYTES
# Ends the stamp of such a file, so that asking for all of it later counts as a change.
WINDOWED = " windowed"
# From an offset up to another.
Span = tuple[int, int]


class Fetched(Struct):
    """The parts of a remote file that lie in a sparse local file, each at its own offset."""

    path: str
    size: int
    spans: list[Span] = []

    def lacking(self, start: int, end: int) -> list[Span]:
        end, lacking = min(end, self.size), []
        for first, last in [*sorted(self.spans), (end, end)]:
            if start < min(first, end):
                lacking.append((start, min(first, end)))
            start = max(start, last)
        return lacking

    def holds(self, spans: list[Span]) -> bool:
        return not any(self.lacking(*span) for span in spans)


class Source(Struct, omit_defaults=True):
    """One session's share of one file."""

    session: str
    # Sources of one session with one name are copies of each other.
    name: str
    path: str
    # Differs whenever the content may differ.
    stamp: str
    size: int
    modified_at: int
    role: SourceRole = "log"
    form: SourceForm = "plain"
    # Of whole copies the highest rank is read, and then the one of which most bytes are held.
    rank: int = 0
    host: str = LOCAL
    # A small extract that discovery already has in hand.
    data: bytes | None = None
    # Of a remote file: as much as its job will read.
    fetched: Fetched | None = None

    @property
    def windowed(self) -> bool:
        return self.stamp.endswith(WINDOWED)


class Version(Struct, array_like=True):
    """A source as the archive holds it. It only grows; a cut or rewritten source gets a new version."""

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
        """Of the source as it lay on its disk, compressed or not, when it was last read."""
        if self.form == "zstd" or self.gap_at is not None:
            return int(self.stamp.partition(":")[2].partition(".")[0])
        return self.size


class Job(Struct):
    """Bring one session up to date: archive what is new in its sources, then derive what is new in the archive."""

    session: int
    provider: str
    native_id: str
    sources: list[Source] = []
    # Hosts that were listed in full: a source of theirs that is not among `sources` is gone.
    hosts: list[str] = []
    bytes: int = 0


def winners(versions: list[Version]) -> list[Version]:
    """The version that is read for each name, in the order of names."""
    current = sorted((v for v in versions if not v.superseded), key=lambda v: (v.host, v.path), reverse=True)
    best = {v.name: v for v in sorted(current, key=lambda v: (v.gap_at is None, v.rank, v.size, v.present))}
    return [best[name] for name in sorted(best)]
