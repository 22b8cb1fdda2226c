"""Markdown. A log's text stands in a quote or a code block, out of which it cannot reach."""

import re
from collections.abc import Iterator

from ...schemas.facts import Place
from .document import Document, Part
from .prose import LONGEST_PARSED, is_harmless

_MARKUP = re.compile(r"[\\`*\[\]<>&#~|$]|(?<![^\W_])_|_(?![^\W_])")
_BACKTICKS = re.compile(r"`{3,}")


def as_markdown(document: Document) -> Iterator[str]:
    heading = document.heading()
    yield f"# {_plain(heading.title)}\n\n"
    yield from (f"- {name}: {_plain(value)}\n" for name, value in heading.facts())
    if heading.notes:
        yield f"\n{' '.join(heading.notes)}\n"
    for part in document.parts():
        if part.text or part.label != "Output":
            yield from _part(part)


def _part(part: Part) -> Iterator[str]:
    label, remarks = _plain(part.label), f" · {part.remarks}" if part.remarks else ""
    level = {Place.PROMPT: "##", Place.ANSWER: "###"}.get(part.place)
    yield f"\n{level} {label}{remarks}\n" if level else f"\n**{label}**{remarks}\n"
    if part.diff:
        yield f"\n{_fenced(part.diff.rstrip(), 'diff')}\n"
    elif not isinstance(part.text, str):
        # A fence would have to be longer than any in the text, which is not known ahead of a stream.
        yield "\n    "
        yield from (piece.replace("\n", "\n    ") for piece in part.text)
        yield "\n"
    elif text := part.text.strip("\n"):
        is_prose = part.place in (Place.PROMPT, Place.ANSWER, Place.THINKING, Place.SUMMARY)
        yield f"\n{(is_prose and _quoted(text)) or _fenced(text, 'text')}\n"


def _quoted(text: str) -> str | None:
    quote = "\n".join(f"> {line}" if line else ">" for line in text.split("\n"))
    return quote if len(text) <= LONGEST_PARSED and is_harmless(quote) else None


def _fenced(text: str, language: str) -> str:
    fence = max(_BACKTICKS.findall(text), key=len, default="``") + "`"
    return f"{fence}{language}\n{text}\n{fence}"


def _plain(line: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", line)
