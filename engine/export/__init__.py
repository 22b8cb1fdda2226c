"""A whole session as one document to keep or pass on. Every format is a stream of text."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...schemas.errors import UsageError
from ..sessions import Session
from ..store.snapshot import Snapshot
from .as_html import as_html
from .as_json import as_json
from .as_markdown import as_markdown
from .document import Document


class Format(NamedTuple):
    suffix: str
    media_type: str
    write: Callable[[Document], Iterator[str]]


FORMATS = {
    "markdown": Format(".md", "text/markdown", as_markdown),
    "json": Format(".json", "application/json", as_json),
    "html": Format(".html", "text/html", as_html),
}


def format_named(name: str) -> Format:
    """By its name or its suffix."""
    wanted = name.strip().lower().removeprefix(".")
    for known, format_ in FORMATS.items():
        if wanted in (known, format_.suffix[1:]):
            return format_
    raise UsageError(f"{name!r} is no format of an export.", f"Use one of {', '.join(FORMATS)}.")


def export(
    snapshot: Snapshot, session: Session, format_: Format, *, tool_output: bool = True, mask: bool = True
) -> Iterator[str]:
    """The snapshot must stay open until the last piece is taken."""
    return format_.write(Document(snapshot, session, tool_output=tool_output, mask=mask))
