"""This module defines what an agent's module provides: where its sessions lie, and what their records mean."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from urllib.parse import unquote
from zlib import crc32

import zstandard
from msgspec import Struct

from ...engine.store.content import literal
from ...engine.store.records import parse
from ...schemas.agents import provider_named
from ...schemas.disk import Disk, FileInfo, note_unreachable
from ...schemas.sources import Source, SourceRole, Span, Version
from ...schemas.times import recorded_time
from ..streams import first_line

if TYPE_CHECKING:
    from ...schemas.recall import Continuation
    from ..history import Part
    from ..lines import Bytes, Line, LineReader
    from ..recording.recorder import Recorder
    from .setup import Installation, Launch

Record = dict[str, Any]
# Stands for a prompt that holds no text.
IMAGE_PROMPT = literal("[image]")
# Where desktop programs keep their data, below a home. A home can come from another system.
APP_DATA_FOLDERS = (".config", "Library/Application Support", "AppData/Roaming")
# A record that `backlore continue` copied has the name of its source under this key.
COPIED_FROM = "backloreCopiedFrom"
# An adapter is given a note that is no JSON object as a record that has its text under this key.
NOTE_TEXT = "backloreText"
# Files with these endings come and go while an agent runs, and are no part of a session.
TRANSIENT = (".lock", ".tmp")
XCODE_FOLDER = "Library/Developer/Xcode/CodingAssistant"
_LOCAL_SERVERS = ("ollama", "lmstudio", "lm-studio", "llama.cpp", "llamacpp", "oss")
UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_SESSION_ID = re.compile(UUID)
_ID_KEYS, _TIME_KEYS = ("uuid", "id", "seq"), ("timestamp", "time", "message_summary_time", "topic_summary_time")
_BATCH_BYTES = 64 << 10
_ZSTD_SUFFIXES = (".zst", ".zstd")


class Home(NamedTuple):
    """A home describes a machine's places, from which a provider works out its roots."""

    folder: str
    environment: Mapping[str, str]
    # The names in a folder of that machine; none if it cannot be listed.
    names_in: Callable[[str], list[str]]
    hub: str | None = None

    def matching(self, below: str, pattern: str) -> list[str]:
        """Return the paths that exist below a folder of the home and fit a pattern, such as `*/projects`."""
        found = [f"{self.folder}/{below}".rstrip("/")]
        for step in pattern.split("/"):
            found = [f"{path}/{name}" for path in found for name in self.names_in(path) if fnmatchcase(name, step)]
        return found


class Search(NamedTuple):
    """A search is one discovery on one disk."""

    disk: Disk
    roots: list[str]
    # The session that the archive has for this file, if the file is the same and has not been rewritten in place.
    known_session: Callable[[FileInfo], str | None]
    warn: Callable[[str], None]
    # A folder in which discovery remembers what it found in large shared files. It may be deleted at any time.
    memos: Path | None = None

    def file(self, info: FileInfo, session: str, name: str, role: SourceRole = "log", rank: int = 0) -> Source:
        """Return the source for a whole file of a session."""
        form = "zstd" if info.path.endswith(_ZSTD_SUFFIXES) else "plain"
        return Source(
            session, name, info.path, info.stamp, info.size, info.modified_at, role, form, rank, self.disk.host
        )

    def children(self, folder: str) -> list[str]:
        """Return the paths directly in a folder, for agents whose folders hold much that is no log."""
        # A watcher learns from the disk which places matter.
        self.disk.info(folder)
        return [f"{folder}/{name}" for name in self.disk.names(folder)]

    def named_after_sessions(self, folder: str, logs: str, skipped: tuple[str, ...]) -> Iterator[Source]:
        """Yield the files that have a session's id at the start of their name, or of their folder's.

        They lie one folder below an agent's own, such as `todos/ID-agent.json` or `file-history/ID/…`. A folder
        that lacks the folder `logs` is no agent's own.
        """
        names = self.disk.names(folder)
        for name in names if logs in names else ():
            below = f"{folder}/{name}"
            if name in skipped or name.startswith(".") or not any(map(_SESSION_ID.match, self.disk.names(below))):
                continue
            for info in self.disk.walk(below):
                if (session := _SESSION_ID.match(info.path, len(below) + 1)) and not info.path.endswith(".lock"):
                    yield self.file(info, session[0], f"../{info.path[len(folder) + 1 :]}", "extra")

    def text(self, path: str, limit: int = 4 << 20) -> str:
        """Return the text of a small side file, or "" if it cannot be read."""
        try:
            if self.disk.info(path):
                with self.disk.open(path) as file:
                    return file.read(limit).decode("utf-8-sig", "replace")
        except OSError as error:
            note_unreachable(self.disk, path, error)
        return ""

    def header(self, info: FileInfo) -> Record:
        """Return a log's first record, or {} if there is none."""
        try:
            with self.disk.open(info.path) as file:
                return as_dict(parse(first_line(file, compressed=info.path.endswith(_ZSTD_SUFFIXES)).rstrip(b"\0")))
        except (OSError, ValueError):
            # The job reports a file that cannot be read, and keeps a line that cannot be parsed.
            return {}

    def extract(self, info: FileInfo, session: str, name: str, data: bytes, role: SourceRole = "log") -> Source:
        """Return the source for a session's few bytes of a file that many sessions share."""
        stamp = f":{len(data)}.{crc32(data)}"
        return Source(
            session, name, info.path, stamp, len(data), info.modified_at, role, "extract", 0, self.disk.host, data
        )


class Adapter:
    """An adapter reads one session's records in order, and tells the recorder what they mean.

    Reading stops after any record and goes on in a later sync, so all that the adapter remembers lives in `state`,
    and is bounded. A record that yields no event, or whose odd shape raises, is kept as `provider-unknown`.
    What the adapter does not know it tells to `out.unknown`, so that users are warned of a format that has changed.
    """

    State: ClassVar[type[Struct]] = Struct
    # True if a log's later lines change its earlier ones. `replay` then reads it, from its start after each change.
    is_replayed: ClassVar[bool] = False

    def __init__(self, out: "Recorder", state: Any, native_id: str) -> None:
        self.out, self.state, self.native_id = out, state, native_id
        # What `premises_in` found in the session's notes. It is filled before the first record.
        self.premises: Record = {}

    @classmethod
    def record_name(cls, record: Record) -> str | None:
        """Return what a record keeps when its text is edited, and what another is unlikely to have.

        By this the versions of a log are compared. None is for a record that says nothing by itself.
        """
        marks = [record.get(key) for key in (*_ID_KEYS, *_TIME_KEYS)]
        return f"{record.get('type')} {marks}" if any(mark is not None for mark in marks) else None

    @classmethod
    def record_time(cls, record: Record) -> int | None:
        return next((recorded_time(record[key]) for key in _TIME_KEYS if key in record), None)

    @classmethod
    def premises_in(cls, name: str, note: Record) -> Record:
        """Return those facts of a note without which the logs cannot be read, such as their folder.

        The logs are read again from their start when these change, but not when the rest of the note does.
        """
        return {}

    def begin_log(self, name: str) -> None:
        """Prepare for a log's first record."""

    def replay(self, held: "Bytes", version: Version, part: "Part") -> tuple["LineReader", Iterator["Line"]]:
        """Return a reader of a part's lines, and the records for `read` that those add up to.

        Each record is given with the range of the log that it stands for. Its locators must name their own ranges.
        """
        raise NotImplementedError

    def read(self, record: Record) -> None:
        """Tell the recorder what one record means."""
        raise NotImplementedError

    def note_copy(self, record: Record) -> None:
        """Link a record that `backlore continue` wrote to its source, so that it is not counted twice."""
        agent, _, session = str(record.get(COPIED_FROM, "")).partition(":")
        if session and (provider := provider_named(agent)):
            self.out.inherited, self.out.facts.parent, self.out.facts.parent_provider = 1, session, provider

    def kind_of(self, record: Record) -> str:
        """Name a record's kind, for a warning that it was not understood."""
        return str(record.get("type", "record"))

    def skip_gap(self) -> None:
        """Note that records were left out before the next one."""

    def read_side_log(self, record: Record) -> None:
        """Read a record of a side log. The result must not depend on how far the logs have been read."""

    def read_note(self, name: str, record: Record) -> str | None:
        """Return a title that takes precedence over the records', if the note gives one."""
        return None


class Settings(NamedTuple):
    """These settings say where an agent keeps its user's MCP servers and skills."""

    # It exists if the agent is used here.
    folder: str
    file: str
    key: str
    skills: str


class Provider:
    """A provider knows all that is particular to one agent. Its package offers it as `PROVIDER`."""

    # The command that resumes a session, before the id.
    resume: ClassVar[tuple[str, ...]] = ()
    # The variables of the environment that `roots` reads. A service or an agent that starts a sync is given them.
    folder_variables: ClassVar[tuple[str, ...]] = ()
    # What users are told when they resume a session or cannot, and in `status`.
    resume_note: ClassVar[str] = ""
    status_note: ClassVar[str] = ""
    is_read_over_ssh: ClassVar[bool] = False
    # A pattern for the folder of its logs. The agent's own folder is the one above it.
    log_folder: ClassVar[str] = "sessions"
    # True if a fork only points to the history that it shares, so that its base is restored with it.
    forks_need_base: ClassVar[bool] = False
    # False if the agent itself deletes records to undo them.
    keeps_cut_history: ClassVar[bool] = True

    def roots(self, home: Home) -> list[str]:
        """Return the default folders. They need not exist."""
        raise NotImplementedError

    def discover(self, search: Search) -> Iterator[Source]:
        """Yield every source below the roots. It runs in each sync, so it reads no more than it must."""
        raise NotImplementedError

    def extract(self, source: Source, disk: Disk) -> Generator[bytes]:
        """Yield the content of a source whose form is `extract`."""
        yield source.data or b""

    def spans_to_fetch(self, extract: Source) -> list[Span]:
        """Return the ranges of a remote file that `extract` reads. They are then in the source's `fetched`."""
        return []

    def shares_of(self, search: Search, log: FileInfo) -> Iterable[Source]:
        """Return the extracts of other sessions that lie within a log. A watcher asks this when the log has grown."""
        return ()

    def resume_arguments(self, native_id: str) -> list[str]:
        return [*self.resume, native_id]

    def can_resume(self, log: str) -> bool:
        """Tell whether `resume` takes the session whose log has this path."""
        return bool(self.resume)

    def parent_in_path(self, path: str) -> str | None:
        """Return the session in whose folder a file lies, if a sub-agent's id is unique only within that."""
        return None

    def remote_extra(self, path: str) -> dict[str, Any]:
        """Return what the hub says of a log's place on an SSH host."""
        return {}

    def packed(self, content: Iterator[bytes], version: Version) -> Iterator[bytes]:
        """Compress a log that is restored, as the agent itself does."""
        frame = zstandard.ZstdCompressor(write_checksum=True).compressobj(version.size)
        yield from map(frame.compress, content)
        yield frame.flush()

    def settings(self, home: Home) -> Settings | None:
        """Return where the agent keeps its settings, or None if Backlore cannot be registered in it."""
        return None

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        """Return the lines for a shell that register an MCP server under the name `backlore`."""
        raise NotImplementedError

    def installation(self, home: Home, launch: "Launch") -> "Installation | None":
        """Return what `setup --apply` writes, or None if Backlore cannot be registered in the agent."""
        return None

    def new_log(self, home: Home, copy: "Continuation") -> tuple[str, list[Record]] | None:
        """Return the path and the records of a session that the agent resumes, or None if none can be written."""
        return None

    def adapter(self) -> type[Adapter]:
        """Return `ADAPTER` from the package's `adapter.py`. It is imported late, since discovery does not need it."""
        return import_module(".adapter", type(self).__module__).ADAPTER


def env_options(variables: dict[str, str]) -> list[str]:
    return [word for name, value in variables.items() for word in ("--env", f"{name}={value}")]


def batched(pieces: Iterable[bytes]) -> Generator[bytes]:
    """Join many small pieces of an extract into few chunks."""
    pending = bytearray()
    for piece in pieces:
        pending += piece
        if len(pending) > _BATCH_BYTES:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending)


def path_of_url(url: str) -> str:
    """Return a file:// URL's path, in the form of the system that it comes from."""
    path = unquote(url.removeprefix("file://"))
    if path[2:3] == ":":
        return path[1].upper() + path[2:].replace("/", "\\")
    return path if path.startswith("/") else "\\\\" + path.replace("/", "\\")


def hosting(model_provider: Any) -> str | None:
    """Return `local` if a log's name for the model's provider is that of a server on the user's own machine."""
    return "local" if str(model_provider).lower() in _LOCAL_SERVERS else None


def count_or_none(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 53 else None


def as_dict(value: Any) -> Record:
    return value if type(value) is dict else {}


def parsed_dict(data: bytes) -> Record:
    """Return the JSON object in the data, or {} if there is none."""
    try:
        return as_dict(parse(data))
    except ValueError:
        return {}


def dicts(value: Any) -> Iterable[tuple[int, Record]]:
    """Return the objects in a list, with their indexes."""
    return [(n, item) for n, item in enumerate(value) if type(item) is dict] if type(value) is list else ()


def text_path(base: str, content: Any) -> str:
    """Return the locator of a content's text, whether it is a text or a list of blocks."""
    return f"{base}/*/text" if type(content) is list else base
