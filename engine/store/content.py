"""An event's content is not stored twice: a provider-neutral locator finds it in the archive.

payload/output          a path into the event's own record; `*` takes every item of a list and joins the texts
call/result/!/output    `!` enters the JSON that a text holds
value/~text~newLine     the texts under `text` anywhere in a tree, run together; `newLine` beside one starts a line
@3:1200:540/item/text   a path into the record at offset 1200 of source 3, which is 540 bytes long
@5:61894                the first 61,894 bytes of source 5, as text
message/content#40:95   characters 40 to 95 of the text that the path leads to
=/triage SHOP-118       the text itself, where no record holds it in this form
"""

import codecs
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256
from typing import Any

from . import records
from .archive import SessionBytes
from .keys import canonical_json, sorted_json

_JSON_STARTS = ("{", "[")
# JSON that nests deeper counts as plain text, so that no reader of it runs out of stack.
_DEEPEST = 128


def literal(text: str) -> str:
    return "=" + text


def text_between(locator: str, start: int, end: int) -> str:
    """Return a locator for a range of characters in the text that another locator finds."""
    if locator[0] == "=":
        return literal(locator[1:][start:end])
    path, _, outer = locator.partition("#")
    offset = int(outer.partition(":")[0] or 0)
    return f"{path}#{offset + start}:{offset + end}"


@lru_cache(maxsize=512)
def _steps(path: str) -> tuple[str | int, ...]:
    return tuple(int(step) if step.isdigit() else step for step in path.split("/") if step)


def follow(value: Any, path: str) -> Any:
    """Return what a path leads to, or None."""
    steps = _steps(path)
    try:
        for step in steps:
            if step == "*":
                rest = path.partition("*")[2]
                found = [item if type(item) is str else follow(item, rest) for item in value]
                return "\n\n".join([text for text in found if type(text) is str and text])
            if step == "!":
                value = records.parse(value.encode()) if type(value) is str else value
            elif type(step) is str and step[0] == "~":
                value = value if type(value) is str else _text_of_tree(value, *step[1:].split("~"))
            else:
                value = value[step]
    except (KeyError, IndexError, TypeError, ValueError):
        return None
    return value


def _text_of_tree(tree: Any, text_key: str, line_key: str) -> str:
    texts, pending = list[str](), [tree]
    while pending:
        if type(node := pending.pop()) is list:
            pending += reversed(node)
        elif type(node) is dict and type(text := node.get(text_key)) is str:
            starts_line = node.get(line_key) and texts and (texts[-1] == "\n" or not texts[-1].endswith("\n"))
            texts.append(f"\n{text}" if starts_line else text)
        elif type(node) is dict:
            pending += reversed(node.values())
    return "".join(texts)


def flatten(value: Any) -> str:
    """Return a JSON value as people read and search it, without quotes and escapes."""
    if type(value) is dict:
        return "\n".join([f"{key}: {item if type(item) is str else flatten(item)}" for key, item in value.items()])
    if type(value) is list:
        return "\n".join([flatten(item) for item in value])
    return value if type(value) is str else sorted_json(value).decode()


def _nests_too_deep(value: Any, room: int = _DEEPEST) -> bool:
    if type(value) is dict:
        value = value.values()
    elif type(value) is not list:
        return False
    for item in value:
        if (type(item) is dict or type(item) is list) and (not room or _nests_too_deep(item, room - 1)):
            return True
    return False


class Content:
    """Content is a payload that is in memory whole."""

    __slots__ = ("value",)
    streamed = False

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def encoding(self) -> str:
        return "utf-8" if type(self.value) is str else "canonical-json"

    def chunks(self) -> Iterator[bytes]:
        """Yield the payload's bytes, cut on character boundaries."""
        yield self.value.encode() if type(self.value) is str else canonical_json(self.value)

    def texts(self) -> Iterator[str]:
        """Yield the text that is searched and shown."""
        yield flatten(self.value)

    def measure(self) -> tuple[int, str]:
        """Return the payload's length and SHA-256."""
        size, digest = 0, sha256()
        for chunk in self.chunks():
            size += len(chunk)
            digest.update(chunk)
        return size, digest.hexdigest()

    def head(self, limit: int) -> tuple[str, bool]:
        """Return at most `limit` characters of the text, and whether there is more."""
        text = ""
        for piece in self.texts():
            text += piece
            if len(text) > limit:
                return text[:limit], True
        return text, False


class LiftedContent(Content):
    """This is a payload of an oversized record, parts of which are read from the archive as they are needed."""

    __slots__ = ("end", "held", "source", "start")
    streamed = True

    def __init__(self, value: Any, held: SessionBytes, source: int, start: int, end: int) -> None:
        super().__init__(value)
        self.held, self.source, self.start, self.end = held, source, start, end

    def chunks(self) -> Iterator[bytes]:
        is_text = type(self.value) is str
        for text, lifted in self._spliced(self.value if is_text else canonical_json(self.value).decode()):
            yield sorted_json(text)[1:-1] if lifted and not is_text else text.encode()

    def texts(self) -> Iterator[str]:
        return (text for text, _ in self._spliced(flatten(self.value)))

    def parts(self, text: str) -> Iterator[str | range]:
        """Split a text at its markers, and yield in place of each the range of the source that it stands for."""
        done = 0
        for marker in records.MARKER.finditer(text):
            start, end = int(marker[1]), int(marker[2])
            if self.start <= start <= end <= self.end:
                yield from (text[done : marker.start()], range(start, end))
                done = marker.end()
        yield text[done:]

    def _spliced(self, text: str) -> Iterator[tuple[str, bool]]:
        for part in self.parts(text):
            if isinstance(part, str):
                yield part, False
            else:
                chunks = self.held.chunks(self.source, part.start, part.stop)
                yield from ((piece, True) for piece in records.unescape(chunks))


class RawContent(Content):
    """This is a range of a source, read as text: a side file, or a line that is no record."""

    __slots__ = ("end", "held", "source", "start")
    streamed = True

    def __init__(self, held: SessionBytes, source: int, start: int, end: int) -> None:
        super().__init__("")
        self.held, self.source, self.start, self.end = held, source, start, end

    def chunks(self) -> Iterator[bytes]:
        return (text.encode() for text in self.texts())

    def texts(self) -> Iterator[str]:
        return codecs.iterdecode(self.held.chunks(self.source, self.start, self.end), "utf-8", "replace")


class SessionContent:
    """This class resolves locators within one session. It keeps the last record, which often holds several events."""

    def __init__(self, held: SessionBytes) -> None:
        self.held = held
        self._at: tuple[int, int] | None = None
        self._record: Any = None

    def record(self, source: int, offset: int, length: int) -> Any:
        """Return the parsed record at an offset, or None for a line that is no record."""
        if self._at != (source, offset):
            chunks = self.held.chunks(source, offset, offset + length)
            data = records.lift(chunks, offset) if length > records.LIFT_ABOVE else b"".join(chunks)
            try:
                self._record = None if data is None else records.parse(data)
            except ValueError:
                self._record = None
            self._at = (source, offset)
        return self._record

    def provider_payload(self, source: int, offset: int, length: int) -> Content:
        record = self.record(source, offset, length)
        if type(record) is not dict or _nests_too_deep(record):
            return RawContent(self.held, source, offset, offset + length)
        if length > records.LIFT_ABOVE:
            return LiftedContent(record, self.held, source, offset, offset + length)
        return Content(record)

    def resolve(
        self, locator: str, source: int, offset: int, length: int, *, tool: bool, record: Any = None
    ) -> Content:
        """Return the content that a locator finds.

        With `tool`, it is a call's input or output, which counts as JSON if it parses as such.
        """
        if locator[0] == "=":
            value = locator[1:]
        else:
            if locator[0] == "@":
                where, _, locator = locator[1:].partition("/")
                source, *numbers = map(int, where.split(":"))
                if len(numbers) == 1:
                    return RawContent(self.held, source, 0, numbers[0])
                (offset, length), record = numbers, None
            locator, _, characters = locator.partition("#")
            value = follow(record or self.record(source, offset, length), locator)
            if characters and type(value) is str:
                value = value[slice(*map(int, characters.split(":")))]
            if type(value) is not str and _nests_too_deep(value):
                return RawContent(self.held, source, offset, offset + length)
            if length > records.LIFT_ABOVE and records.MARKER_START in flatten(value):
                return LiftedContent(value, self.held, source, offset, offset + length)
        if type(value) is not str:
            return Content("" if value is None else value)
        if tool and value.startswith(_JSON_STARTS):
            try:
                if not _nests_too_deep(parsed := records.parse(value.encode())):
                    return Content(parsed)
            except ValueError:
                pass
        # SQLite's string functions stop at a NUL.
        return Content(value.replace("\0", "\ufffd") if "\0" in value else value)
