"""This module reads the flat YAML of `workspace.yaml`, which alone has a session's title."""

import json
import re
from contextlib import suppress

# A long value goes on in indented lines.
_FIELD = re.compile(r"^(\w+):(.*(?:\n(?:[ \t].*)?$)*)", re.MULTILINE)
_BLOCK_MARK = re.compile(r"[|>][-+\d]*\n")


def fields_of(text: str) -> dict[str, str]:
    """Return the values by their keys, each as one line."""
    return {key: _scalar(value.strip()) for key, value in _FIELD.findall(text.replace("\r\n", "\n"))}


def _scalar(value: str) -> str:
    if block := _BLOCK_MARK.match(value):
        return " ".join(value[block.end() :].split())
    if value.startswith('"'):
        value = re.sub(r"\\\n\s*", "", value).replace("\\ ", " ") if "\n" in value else value
    value = re.sub(r"\s*\n\s*", " ", value)
    if value.startswith("'"):
        return value[1:].removesuffix("'").replace("''", "'")
    if value.startswith('"'):
        # YAML has escapes that JSON lacks, and a value with one of those stays as it is written.
        with suppress(ValueError):
            return json.loads(value).encode(errors="replace").decode().replace("\n", " ")
        return value[1:].removesuffix('"')
    return "" if value in ("null", "~") else value
