"""This module parses Markdown into a tree for the page. A node is a string, or [tag, attributes, *children]."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from ....schemas.prose import LONGEST_PARSED
from ....schemas.text import as_typed, clean

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

Node = str | list[Any]
_FOLLOWABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)


def tree(text: str) -> list[Node]:
    if len(text := as_typed(text)) > LONGEST_PARSED:
        return [["pre", {}, text]]
    open_nodes: list[list[Any]] = [[]]
    for token in _flattened(_parser().parse(text)):
        if token.nesting == 1:
            open_nodes.append(_opened(token))
        elif token.nesting == -1:
            closed = open_nodes.pop()
            open_nodes[-1].append(closed)
        else:
            open_nodes[-1].append(_leaf(token))
    return open_nodes[0]


def _flattened(blocks: Iterable["Token"]) -> Iterator["Token"]:
    """Yield the tokens, without the paragraphs of tight lists and the deepest emphasis, which nests without bound."""
    for block in blocks:
        tokens = (block.children or ()) if block.type == "inline" else (block,)
        yield from (token for token in tokens if not token.hidden and not (token.nesting and token.level > 30))


def _opened(token: "Token") -> list[Any]:
    if token.tag == "a":
        return _link(str(token.attrs["href"]))
    if token.tag in ("th", "td"):
        return [token.tag, {"align": str(token.attrs.get("style", "")).removeprefix("text-align:")}]
    return [token.tag, {"start": token.attrs.get("start")} if token.tag == "ol" else {}]


def _leaf(token: "Token") -> Node:
    if token.type in ("fence", "code_block"):
        return ["pre", {"language": token.info.strip().partition(" ")[0]}, token.content.removesuffix("\n")]
    if token.type == "image":
        return [*_link(str(token.attrs["src"])), f"Image: {token.content}" if token.content else "Image"]
    if token.type == "code_inline":
        return ["code", {}, token.content]
    # A character reference can spell what was cleaned out.
    return [token.tag, {}] if token.tag in ("br", "hr") else clean(token.content)


def _link(target: str) -> list[Any]:
    """Return a link, or a tooltip for a target that a page cannot open, such as a file."""
    return ["a", {"href": target}] if _FOLLOWABLE.match(target) else ["abbr", {"title": target[:400]}]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A reference is left as text: one long target, used again and again, would blow the tree up.
    return MarkdownIt("js-default", {"html": False, "maxNesting": 30}).disable("reference")
