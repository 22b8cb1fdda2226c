"""A log's text, made fit to show."""

import re

# Whole escape sequences first, so that coloured tool output does not leave "[31m" behind. Then every other control
# character, and the marks that reorder text.
UNSAFE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


def clean(text: str) -> str:
    return UNSAFE.sub("", text)


def excerpt(text: str, characters: int) -> str:
    """Returns the text on one line, cut to so many characters."""
    line = " ".join(text.split())
    return line if len(line) <= characters else line[:characters] + "…"
