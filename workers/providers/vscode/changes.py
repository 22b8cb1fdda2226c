"""This module replays VS Code's list of changes to one object. The object's values stay in the archive."""

from typing import Any
from zlib import crc32

import msgspec

from ....engine.store import records
from ....engine.store.content import follow, literal
from ...json_ranges import JsonRange, Key
from ...lines import Line
from ..base import Record, count_or_none

_WHOLE, _SET, _APPEND, _DELETE = range(4)
# The rest is drafts and the state of the view.
_FIELDS_READ = ("requests", "customTitle", "creationDate", "repoData")
_LONGEST_PATH = 32


class Node:
    """A node is a value of the object: a range of the log, and its members once a change has reached into it."""

    __slots__ = ("changed", "source", "stored")

    def __init__(self, source: int, stored: JsonRange, changed: dict[Key, "Node"] | None = None) -> None:
        self.source, self.stored, self.changed = source, stored, changed

    def members(self) -> dict[Key, "Node"]:
        if self.changed is not None:
            return self.changed
        return {key: Node(self.source, stored) for key, stored in self.stored.members()}

    def items(self) -> list["Node"]:
        """Return the items of a list."""
        members = self.members()
        return [members[key] for key in sorted(key for key in members if isinstance(key, int))]

    def value(self) -> Any:
        if self.changed is None:
            return self.stored.parsed()
        if any(isinstance(key, int) for key in self.changed):
            return [item.value() for item in self.items()]
        return {key: member.value() for key, member in self.changed.items()}

    def locator(self, path: str = "") -> str:
        """Return the locator of what a path leads to from this value."""
        if self.changed is None:
            return f"@{self.source}:{self.stored.start}:{self.stored.size}/{path}"
        step, _, rest = path.partition("/")
        if member := self.changed.get(int(step) if step.isdecimal() else step):
            return member.locator(rest)
        # No one range holds this value any more.
        found = follow(self.value(), path) or ""
        return literal(found if type(found) is str else msgspec.json.encode(found).decode())

    def line(self, record: Record | None) -> Line:
        """Return a record as one that stands for this value."""
        crc = 0
        for chunk in self.stored.chunks():
            crc = crc32(chunk, crc)
        return self.stored.start, self.stored.size, crc, record

    def opened(self) -> dict[Key, "Node"]:
        self.changed = self.members()
        return self.changed


class Chat:
    """A chat is the object, as far as changes have been applied."""

    def __init__(self, source: int, whole: JsonRange) -> None:
        self._source, self._read = source, whole.read
        self.root = Node(source, whole)

    def apply(self, line: Line) -> bool:
        """Apply a line, and return whether it was a sound change."""
        offset, length, _, change = line
        if change and type(change.get("k")) is list and follow(change, "k/0") not in (*_FIELDS_READ, None):
            return True
        members = dict(JsonRange(self._read, offset, offset + length).members())
        value = Node(self._source, members["v"]) if "v" in members else None
        if change is not None:
            return self._changed(change, value)
        change = {key: members[key].parsed() for key in ("kind", "k", "i") if key in members}
        if length > records.LIFT_ABOVE:
            return self._changed(change, value)
        # A first line may hold the whole chat, so what precedes its damage is kept.
        if change.get("kind") == _WHOLE and not (self.root.changed or self.root.stored.size):
            self._changed(change, value)
        return False

    def _changed(self, change: Record, value: Node | None) -> bool:
        """Apply a change, and return whether it was one."""
        kind, path = change.get("kind"), change.get("k", [])
        if type(path) is not list or len(path) > _LONGEST_PATH or any(type(key) not in (str, int) for key in path):
            return False
        if kind in (_WHOLE, _SET) and not path and value:
            self.root = value
        elif kind == _SET and path and value:
            self._members_at(path[:-1])[path[-1]] = value
        elif kind in (_SET, _DELETE) and path:
            # A value that became undefined is written as a change without one.
            self._members_at(path[:-1]).pop(path[-1], None)
        elif kind == _APPEND and path:
            _append(self._members_at(path), count_or_none(change.get("i")), value.items() if value else [])
        else:
            return False
        return True

    def _members_at(self, path: list[Key]) -> dict[Key, Node]:
        """Return the members of a value. One whose line was lost begins empty, so that later lines are not lost too."""
        members = self.root.opened()
        for key in path:
            members = members.setdefault(key, Node(self._source, JsonRange(self._read, 0, 0))).opened()
        return members


def _append(members: dict[Key, Node], length: int | None, items: list[Node]) -> None:
    indexes = [key for key in members if isinstance(key, int)]
    start = max(indexes, default=-1) + 1 if length is None else length
    for index in indexes:
        if index >= start:
            del members[index]
    members.update(enumerate(items, start))
