"""This module writes an export as Markdown, HTML or JSON.

A log's text is quoted, fenced or escaped, so that it cannot reach out of its place.
"""

import re
from collections.abc import Callable, Iterator
from html import escape
from typing import NamedTuple

import msgspec

from ...schemas.errors import UsageError
from ...schemas.facts import Place
from ...schemas.prose import LONGEST_PARSED, is_harmless, rendered
from .document import Document, Part

_MARKUP = re.compile(r"[\\`*\[\]<>&#~|$]|(?<![^\W_])_|_(?![^\W_])")
_BACKTICKS = re.compile(r"`{3,}")
_HEAD = """<!doctype html>
<html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --line: #8884; --fill: #8881; --soft: #5b6470; --you: #116329; --agent: #0b57c2;
  --bad: #c21f2b }
@media (prefers-color-scheme: dark) { :root { --soft: #a3adb8; --you: #62d37a; --agent: #7ab7ff; --bad: #ff8a84 } }
body { font: 15px/1.55 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { font-size: 1.4rem } section :is(h1, h2, h3) { font-size: 1rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem } dd { margin: 0 }
dt, small, summary, .notes { color: var(--soft) }
pre, code, dd, summary { font: 13px/1.5 ui-monospace, monospace }
pre { white-space: pre-wrap; background: var(--fill); padding: .5rem .75rem; border-radius: 4px; margin: .4rem 0 }
section { margin: 1rem 0; padding-left: .9rem; border-left: 3px solid var(--agent) }
section p { margin: .3rem 0 } section > b { color: var(--agent) }
section.prompt { margin-top: 2rem; border-color: var(--you) } .prompt > b, ins { color: var(--you) }
.prompt > pre { font: inherit; background: none; padding: 0 }
details { margin-left: 1.1rem } details.output, details.error { margin-left: 2.2rem }
summary { cursor: pointer; white-space: nowrap; overflow: hidden; text-overflow: ellipsis }
.input b { color: CanvasText } .error b, .api-error b, del { color: var(--bad) } ins, del { text-decoration: none }
table { border-collapse: collapse } td, th { border: 1px solid var(--line); padding: .2rem .5rem }
</style>
"""
_DIFF_TAGS = {"+": "ins", "-": "del"}


def as_markdown(document: Document) -> Iterator[str]:
    heading = document.heading()
    yield f"# {_plain(heading.title)}\n\n"
    yield from (f"- {name}: {_plain(value)}\n" for name, value in heading.facts())
    if heading.notes:
        yield f"\n{' '.join(heading.notes)}\n"
    for part in document.parts():
        if part.text or part.label != "Output":
            yield from _markdown_part(part)


def _markdown_part(part: Part) -> Iterator[str]:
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


def as_html(document: Document) -> Iterator[str]:
    heading = document.heading()
    yield f"{_HEAD}<title>{escape(heading.title)}</title>\n<h1>{escape(heading.title)}</h1>\n<dl>"
    yield from (f"<dt>{name}</dt><dd>{escape(value)}</dd>" for name, value in heading.facts())
    yield f'</dl>\n<p class="notes">{" ".join(heading.notes)}</p>\n'
    for part in document.parts():
        if part.text or part.label != "Output":
            yield from _html_part(part)
    yield "</html>\n"


def _html_part(part: Part) -> Iterator[str]:
    attributes = f'id="at-{part.position}" class="{part.kind}"'
    title = f"<b>{escape(part.label)}</b> {escape(part.summary)} <small>{part.remarks}</small>"
    is_speech = part.place in (Place.PROMPT, Place.ANSWER)
    yield f"<section {attributes}>{title}" if is_speech else f"<details {attributes}><summary>{title}</summary>"
    if part.text:
        yield from _body(part)
    yield "</section>\n" if is_speech else "</details>\n"


def _body(part: Part) -> Iterator[str]:
    if isinstance(part.text, str) and part.place == Place.ANSWER and len(part.text) <= LONGEST_PARSED:
        yield rendered(part.text)
    elif part.diff:
        yield "<pre>" + "\n".join(map(_diff_line, part.diff.rstrip().split("\n"))) + "</pre>"
    else:
        yield "<pre>"
        yield from map(escape, part.pieces())
        yield "</pre>"


def _diff_line(line: str) -> str:
    tag = _DIFF_TAGS.get(line[:1])
    return f"<{tag}>{escape(line)}</{tag}>" if tag else escape(line)


def as_json(document: Document) -> Iterator[str]:
    yield '{"format":"backlore-export@v1",' + _encoded(document.heading())[1:-1] + ',"messages":['
    for n, part in enumerate(document.parts(in_log_order=True)):
        message = {
            "position": part.position,
            "at": part.at,
            "in": Place.names[part.place],
            "kind": part.kind,
            "tool": part.tool,
            "call": part.call,
            "exitCode": part.exit_code,
            "label": part.label,
            "flags": part.flags,
            "diff": part.diff,
        }
        yield ("," if n else "") + "\n" + _encoded(message)[:-1] + ',"text":"'
        yield from (_encoded(piece)[1:-1] for piece in part.pieces())
        yield '"}'
    yield "\n]}\n"


def _encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()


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
    """Find a format by its name or its suffix."""
    wanted = name.strip().lower().removeprefix(".")
    for known, format_ in FORMATS.items():
        if wanted in (known, format_.suffix[1:]):
            return format_
    raise UsageError(f"{name!r} is no format of an export.", f"Use one of {', '.join(FORMATS)}.")
