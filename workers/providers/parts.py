"""This module reads messages that are lists of parts, and the shell report of Gemini CLI and its kin."""

import re
from typing import Any, NamedTuple

from ...engine.store.content import literal
from .base import Record, as_dict, dicts

# Texts by their paths in a record.
Texts = dict[str, str]

# The client's last lines below a command's output.
_SHELL_ENDING = re.compile(
    r"^(?=Exit Code: |Signal: )(?:Exit Code: (?:(?P<code>-?\d{1,10})|\(none\))\s*)?"
    r"(?:Signal: (?:\(none\)|(?P<signal>\d+|SIG\w+))\s*)?(?:Background PIDs: .*\s*)?(?:Process Group PGID: .*\s*)?"
    r"(?:</untrusted_context>\s*)?\Z",
    re.MULTILINE,
)
_ENDING_CHARACTERS = 1000


class ShellEnding(NamedTuple):
    exit_code: int | None
    signal: str | None
    # Where these lines start in the report.
    start: int


def texts_of(content: Any, path: str, *, thoughts: bool = False) -> Texts:
    """Return the texts of a string or a list of parts."""
    parts = {f"{path}/{n}": part for n, part in enumerate(content)} if type(content) is list else {path: content}
    texts = {}
    for place, part in parts.items():
        place, text = (f"{place}/text", part.get("text")) if type(part) is dict else (place, part)
        if type(text) is str and text.strip() and bool(as_dict(part).get("thought")) == thoughts:
            texts[place] = text
    return texts


def joined(texts: Texts) -> str:
    """Return one locator for all of the texts."""
    return next(iter(texts)) if len(texts) == 1 else literal("\n\n".join(texts.values()))


def has_media(content: Any) -> bool:
    return any("inlineData" in part or "fileData" in part for _, part in dicts(content))


def function_responses(content: Any) -> list[tuple[int, Any]]:
    """Return the tool results among the parts, with their indexes."""
    return [(n, part["functionResponse"]) for n, part in dicts(content) if "functionResponse" in part]


def response_text(response: Record, path: str) -> str:
    """Return the path of a tool result's error or output, given that of its `response`."""
    return path + ("/error" if response.get("error") else "/output" if "output" in response else "")


def shell_ending(report: str) -> ShellEnding | None:
    """Read the lines that end a shell tool's report. The same words within the command's output do not count."""
    if not (found := _SHELL_ENDING.search(report, max(0, len(report) - _ENDING_CHARACTERS))):
        return None
    return ShellEnding(int(found["code"]) if found["code"] else None, found["signal"], found.start())
