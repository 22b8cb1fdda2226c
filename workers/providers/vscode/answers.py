"""This module joins the parts of a response that are one text."""

import posixpath
from typing import NamedTuple

from ....engine.store.content import follow, literal, text_between
from ..base import Record
from ..editors import path_of_uri
from .changes import Node

_FENCE = "```"
# A text that is joined from several parts is copied into the index, so a longer one is recorded in pieces.
_MOST_JOINED = 128 << 10


class _Piece(NamedTuple):
    text: str
    locator: str
    part: Node


class Answer:
    """An answer gathers neighbouring texts, and leaves out the code fences that only frame an edit."""

    def __init__(self) -> None:
        self._pieces: list[_Piece] = []
        self._size = 0
        self._follows_edit = False

    def has_room_for(self, node: Node) -> bool:
        return self._size + node.stored.size <= _MOST_JOINED

    def add(self, node: Node, part: Record) -> None:
        if part.get("kind") == "inlineReference":
            text = f"`{_name_of(part)}`"
            piece = _Piece(text, literal(text), node)
        else:
            path = "content/value" if "content" in part else "value"
            piece = _Piece(text if type(text := follow(part, path)) is str else "", node.locator(path), node)
        self._pieces.append(piece)
        self._size += node.stored.size

    def take(self, *, before_edit: bool = False) -> tuple[Node, str] | None:
        """Return the first part of the text so far and the text's locator, and begin the next."""
        pieces, self._pieces, self._size = self._pieces, [], 0
        text = "".join(piece.text for piece in pieces).strip()
        if self._follows_edit and text.partition("\n")[0].strip() == _FENCE:
            text, self._follows_edit = text.partition("\n")[2].strip(), False
        above, _, last = text.rpartition("\n")
        if before_edit and last.startswith(_FENCE) and text.count(_FENCE) % 2:
            text = above.strip()
        self._follows_edit = before_edit or (self._follows_edit and not text)
        if not text:
            return None
        for piece in pieces:
            if (start := piece.text.find(text)) >= 0:
                return piece.part, text_between(piece.locator, start, start + len(text))
        return pieces[0].part, literal(text)


def _name_of(part: Record) -> str:
    """Return the name of the symbol or the file that a part refers to."""
    target = part.get("inlineReference")
    path = path_of_uri(follow(target, "uri") or target) or ""
    return str(part.get("name") or follow(target, "name") or posixpath.basename(path.replace("\\", "/")))
