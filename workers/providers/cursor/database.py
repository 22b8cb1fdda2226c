"""This module reads the editor's database, and writes the log that a chat's rows become.

Rows are read by the keys named here, and so never the sign-in tokens. Of a chat's own row only a few fields are kept,
since it holds keys too.
"""

import codecs
import heapq
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from ....engine.store.content import follow
from ....engine.store.foreign import ForeignDatabase, read_database
from ....schemas.disk import FileInfo, note_unreachable
from ....schemas.sources import Source
from ....schemas.times import recorded_time
from ...json_ranges import JsonRange
from ..base import Record, Search, as_dict, batched, parsed_dict
from ..editors import path_of_uri
from ..memos import Memo, database_stamp

# The database wins over the transcript of the same chat.
RANK = 1
_ROWS, _SETTINGS = "cursorDiskKV", "ItemTable"
_CHAT, _BUBBLE, _CONTENT = "composerData:", "bubbleId:", "composer.content."
_NO_CONTENT = f"{_CONTENT}e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
_FIELDS = ("name", "createdAt", "lastUpdatedAt", "status", "modelConfig", "workspaceIdentifier", "subagentInfo")
# The index shows a row that was added or replaced, but not one that was updated. So the latest chats are looked into.
_RECENT_CHATS = 16
# In JSON a raw line break can only be white space.
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


class About(Struct, array_like=True):
    """This is what a chat's own row or its header says about it."""

    name: str | None
    created_at: int | None
    updated_at: int | None
    model: str | None
    folder: str | None
    workspace: str | None
    parent: str | None


class Chat(Struct, array_like=True):
    # It changes with the chat's entries in the index, and with the size of its own row.
    mark: str
    # Of its messages; 0 if it has none.
    size: int
    crc: int
    own: About
    # Its header's word comes before its own.
    about: About

    @property
    def updated_at(self) -> int:
        return max(self.own.updated_at or 0, self.about.updated_at or self.about.created_at or 0)


def chats_in(search: Search, info: FileInfo) -> dict[str, Chat]:
    """Return the chats by their ids. The database is opened only if it has changed."""
    memo = Memo(search.memos, f"cursor {info.path}", dict[str, Chat], *database_stamp(search, info))
    if memo.is_current and memo.found is not None:
        return memo.found
    try:
        with read_database(info.path) as db:
            chats = _chats(db, memo.found or {})
    except OSError as error:
        note_unreachable(search.disk, info.path, error)
        return {}
    memo.save(chats)
    return chats


def source_of(info: FileInfo, id_: str, chat: Chat) -> Source:
    """Return the source for a chat's log. Its first line has what seldom changes, so that the log can grow."""
    about = chat.about
    header = msgspec.json.encode(
        {"chat": {"createdAt": about.created_at, "model": about.model, "parent": about.parent}}
    )
    stamp = f":{chat.size}.{crc32(header, chat.crc)}"
    return Source(id_, "log", info.path, stamp, chat.size, info.modified_at, "log", "extract", RANK, data=header)


def log_of(source: Source) -> Generator[bytes]:
    with read_database(source.path) as db, _value(db, _ROWS, _CHAT + source.session) as row:
        if row.size < 0:
            raise FileNotFoundError(source.session)
        yield from batched(_log(db, source, dict(row.members())))


def listed_chats(db: ForeignDatabase, key: str) -> Iterator[tuple[str, Record]]:
    """Yield the ids and headers in one of the lists that the editor keeps among its settings."""
    with _value(db, _SETTINGS, key) as value:
        for _, item in listed.members() if (listed := dict(value.members()).get("allComposers")) else ():
            if id_ := _text(as_dict(header := item.parsed()).get("composerId")):
                yield id_, header


@contextmanager
def _value(db: ForeignDatabase, table: str, key: str) -> Iterator[JsonRange]:
    with db.value(table, key) as (read, size):
        yield JsonRange(read, 0, size)


def _chats(db: ForeignDatabase, earlier: dict[str, Chat]) -> dict[str, Chat]:
    chats, recent = dict[str, Chat](), heapq.nlargest(_RECENT_CHATS, earlier, key=lambda id_: earlier[id_].updated_at)
    for key, size in db.keys(_ROWS, _CHAT):
        if size and (id_ := key.removeprefix(_CHAT)):
            mark = f"{size} {db.key_mark(_ROWS, key)} {db.key_mark(_ROWS, f'{_BUBBLE}{id_}:')}"
            is_same = id_ in earlier and earlier[id_].mark == mark and id_ not in recent
            chats[id_] = earlier[id_] if is_same else _chat(db, id_, mark, earlier.get(id_))
            chats[id_].about = chats[id_].own
    for id_, header in _headers(db):
        if chat := chats.get(id_):
            pairs = zip(msgspec.structs.astuple(_about(header)), msgspec.structs.astuple(chat.about), strict=True)
            chat.about = About(*(stated or own for stated, own in pairs))
    return chats


def _chat(db: ForeignDatabase, id_: str, mark: str, earlier: Chat | None) -> Chat:
    size, crc = 0, crc32(mark.encode())
    for _, length in db.keys(_ROWS, f"{_BUBBLE}{id_}:"):
        size, crc = size + length, crc32(length.to_bytes(8), crc)
    with _value(db, _ROWS, _CHAT + id_) as row:
        for chunk in row.chunks():
            crc = crc32(chunk, crc)
        if earlier and earlier.crc == crc:
            return earlier
        fields = dict(row.members())
        if not _has_items(fields.get("fullConversationHeadersOnly")):
            size = 0
        if not size and _has_items(fields.get("conversation")):
            size = fields["conversation"].size
        about = _about({name: fields[name].parsed() for name in _FIELDS if name in fields})
    return Chat(mark, size, crc, about, about)


def _headers(db: ForeignDatabase) -> Iterator[tuple[str, Record]]:
    yield from listed_chats(db, "composer.composerHeaders")
    for row in db.rows("composerHeaders"):
        yield str(row.get("composerId")), parsed_dict(str(row.get("value")).encode())


def _about(fields: Record) -> About:
    return About(
        _text(fields.get("name")),
        recorded_time(fields.get("createdAt")),
        recorded_time(fields.get("lastUpdatedAt")),
        _text(follow(fields, "modelConfig/modelName")),
        _text(path_of_uri(follow(fields, "workspaceIdentifier/uri"))),
        _text(follow(fields, "workspaceIdentifier/id")),
        _text(follow(fields, "subagentInfo/parentComposerId")),
    )


def _text(value: Any) -> str | None:
    return value[:4096] if type(value) is str and value else None


def _has_items(listed: JsonRange | None) -> bool:
    return listed is not None and next(listed.members(), None) is not None


def _log(db: ForeignDatabase, source: Source, fields: dict[Any, JsonRange]) -> Iterator[bytes]:
    yield (source.data or b"") + b"\n"
    is_dated = False
    for bubble in _bubbles(db, source.session, fields):
        parsed = as_dict(bubble.parsed())
        is_dated = "createdAt" in parsed
        yield b'{"bubble":'
        yield from (chunk.translate(_ONE_LINE) for chunk in bubble.chunks())
        yield from _contents(db, as_dict(follow(parsed, "toolFormerData/result/!")))
        yield b"}\n"
    ending = {name: fields[name].parsed() for name in ("status", "lastUpdatedAt") if name in fields}
    # A last line keeps the log from simply growing, so it is written only where it tells something.
    if ending.get("status") == "aborted" or not is_dated:
        yield msgspec.json.encode({"ending": ending}) + b"\n"


def _bubbles(db: ForeignDatabase, chat: str, fields: dict[Any, JsonRange]) -> Iterator[JsonRange]:
    """Yield the messages in the order of the chat's list. A row that it does not name is left from an edited prompt."""
    listed, inline, given = fields.get("fullConversationHeadersOnly"), fields.get("conversation"), set[Any]()
    for _, header in listed.members() if listed else ():
        with _value(db, _ROWS, key := f"{_BUBBLE}{chat}:{follow(header.parsed(), 'bubbleId')}") as bubble:
            if bubble.size > 0 and hash(key) not in given:
                given.add(hash(key))
                yield bubble
    yield from (bubble for _, bubble in inline.members()) if inline and not given else ()


def _contents(db: ForeignDatabase, result: Record) -> Iterator[bytes]:
    """Yield further fields of an edit's line: the file before and after, which lie in rows of their own."""
    for name in ("before", "after"):
        if not (named := _text(result.get(f"{name}ContentId"))):
            continue
        with _value(db, _ROWS, key := _CONTENT + named.removeprefix(_CONTENT)) as content:
            if content.size >= 0 or key == _NO_CONTENT:
                yield f',"{name}":"'.encode()
                texts = codecs.iterdecode(content.chunks(), "utf-8", "replace")
                yield from (msgspec.json.encode(text)[1:-1] for text in texts)
                yield b'"'
