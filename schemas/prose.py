"""This module renders the Markdown of prompts and answers. They keep their formatting as far as that is harmless."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Parsing takes many times a text's size in memory, so a longer one is shown as it is.
LONGEST_PARSED = 32_000
_HARMLESS_LINK = re.compile(r"https?://|mailto:|[^:]*$|[^:]*/|[^:]+\.\w+:\d+$", re.IGNORECASE)


def rendered(markdown: str) -> str:
    """Render Markdown as HTML that loads nothing and runs nothing."""
    return _renderer().render(markdown)


def is_harmless(markdown: str) -> bool:
    """Return whether a viewer would find no HTML in it, no image to fetch, no script to link to, and nothing that it
    defines for the rest of the document.
    """
    if not any(mark in markdown for mark in ("<", "](", "]:")):
        return True
    for parser in _detectors():
        defined: dict[str, object] = {}
        tokens = [token for block in parser.parse(markdown, defined) for token in (block, *(block.children or ()))]
        if defined or any(
            token.type in ("html_block", "html_inline", "image")
            or token.level >= parser.options["maxNesting"] - 1
            or (token.type == "link_open" and not _HARMLESS_LINK.match(str(token.attrs["href"])))
            for token in tokens
        ):
            return False
    return True


@cache
def _renderer() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default", {"breaks": True, "maxNesting": 100}).disable(["image", "reference"])


@cache
def _detectors() -> "list[MarkdownIt]":
    """Return parsers with and without tables.

    A table's cells can split a code span, so viewers with and without tables see different things.
    """
    from markdown_it import MarkdownIt

    parsers = [MarkdownIt("commonmark"), MarkdownIt("commonmark").enable("table")]
    for parser in parsers:
        parser.validateLink = lambda url: True
    return parsers
