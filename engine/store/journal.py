"""A journal is a file of JSON lines that only grows, and that any process may add to: the board, marks and limits."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from ...schemas import system
from ...schemas.errors import BackloreError
from ...schemas.patterns import regex
from ...schemas.places import private_folder
from . import records

_LINE_LIMIT = 1 << 20
_OBJECT_START = regex(rb'\{\s*"')
_OBJECTS_IN_A_LINE = 16


class Line(NamedTuple):
    number: int
    # The object that it holds, or why it holds none.
    content: dict[str, Any] | str


def append_line(path: Path, line: bytes) -> None:
    """Append a line in one O_APPEND write, which first ends a line that another writer left open."""
    private_folder(path.parent)
    file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | system.BINARY, 0o600)
    try:
        # Without the lock, another's write in progress would look like a torn line.
        with system.locked(file):
            size = os.fstat(file).st_size
            is_open = size > 0 and system.read_at(file, 1, size - 1) != b"\n"
            data = (b"\n" if is_open else b"") + line + b"\n"
            if os.write(file, data) < len(data):
                raise BackloreError("The disk took only a part of the entry.", "Free some space and try again.")
        os.fsync(file)
    finally:
        os.close(file)


@contextmanager
def locked_folder(path: Path) -> Iterator[None]:
    """Make writers take turns who read a journal to decide what they append. The file's own lock is for one write."""
    private_folder(path.parent)
    folder = system.open_folder_for_lock(path.parent)
    try:
        with system.locked(folder):
            yield
    finally:
        os.close(folder)


def merge(path: Path, other: bytes) -> int:
    """Append the lines of another journal that this one lacks, and return how many entries they hold."""
    known = {_identity(line.content) for line in read_lines(path) if isinstance(line.content, dict)}
    new = {
        identity: msgspec.json.encode(content)
        for line in other.splitlines()
        for content in _contents(line)
        if isinstance(content, dict) and (identity := _identity(content)) not in known
    }
    if new:
        append_line(path, b"\n".join(new.values()))
    return len(new)


def _identity(entry: dict[str, Any]) -> bytes:
    """Hash an entry's id, or the whole entry if it was written by hand and has none."""
    return sha256(msgspec.json.encode(entry.get("id") or entry, order="sorted")).digest()


def read_lines(path: Path) -> Iterator[Line]:
    """Yield every line but the blank ones. One in which several writes ran together is yielded once for each."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        for number, line in enumerate(iter(lambda: file.readline(_LINE_LIMIT), b""), 1):
            if len(line) == _LINE_LIMIT and not line.endswith(b"\n"):
                _skip_line(file)
                yield Line(number, "is longer than 1 MiB")
            else:
                yield from (Line(number, content) for content in _contents(line))


def _skip_line(file: BinaryIO) -> None:
    while (rest := file.readline(_LINE_LIMIT)) and not rest.endswith(b"\n"):
        pass


def _contents(line: bytes) -> Iterator[dict[str, Any] | str]:
    if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
        return
    if isinstance(content := _object(line), str):
        # Other tools append straight after a torn line, or after a last line that an editor did not end.
        for start in islice(_OBJECT_START.finditer(line, 1), _OBJECTS_IN_A_LINE):
            if isinstance(last := _object(line[start.start() :]), dict):
                yield from _contents(line[: start.start()])
                content = last
                break
    yield content


def _object(data: bytes) -> dict[str, Any] | str:
    try:
        data.decode()
        value = records.parse(data)
    except UnicodeDecodeError:
        return "is not UTF-8 text"
    except ValueError:
        return "is not valid JSON"
    return value if isinstance(value, dict) else "is not a JSON object"
