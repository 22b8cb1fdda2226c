"""This module shows what a call did to a file as a unified diff: as its adapter states it, or from its input."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from ...schemas import tool_inputs
from ...schemas.errors import BytesLost
from ...schemas.facts import FileAction, Kind
from ...schemas.patterns import regex
from ...schemas.tool_inputs import argument
from ..store import events, records
from ..store.snapshot import Snapshot

# Over a row of files.
CHANGES_A_FILE = f"action IN ({FileAction.EDIT}, {FileAction.WRITE}, {FileAction.DELETE}, {FileAction.MOVE})"
# difflib's time grows with the product of the two lengths. Past this, one block replaces the other.
_MOST_COMPARED = 250_000
_CONTEXT, _MOST_READ = 3, 1 << 20
_PATCH_HEADER = regex(r"^\*\*\* (Update|Add|Delete) File: (.+)\n?(?:\*\*\* Move to: (.+)\n?)?", re.MULTILINE)
_ACTIONS = {"update": "edit", "add": "write", "delete": "delete"}


class FileDiff(NamedTuple):
    # As the call gave it.
    path: str
    # edit, write, delete or move.
    action: str
    # Each starts with "@@", " ", "+" or "-". A call seldom says where in the file it applies, so "@@" may stand alone.
    lines: list[str]
    moved_to: str | None = None

    @property
    def added(self) -> int:
        return sum(line.startswith("+") for line in self.lines)

    @property
    def removed(self) -> int:
        return sum(line.startswith("-") for line in self.lines)

    def text(self, characters: int) -> tuple[str, bool]:
        """Return the lines that fit in so many characters, and whether any is left out."""
        whole = "\n".join(self.lines)
        if len(whole) <= characters:
            return whole, False
        cut = whole.rfind("\n", characters // 2, characters + 1)
        return whole[: characters if cut < 0 else cut], True


def diffs_at(snapshot: Snapshot, invocation: int) -> list[FileDiff]:
    """Return the diffs of the call with this id, or none if it changes no file."""
    changes = snapshot.value(f"SELECT 1 FROM files WHERE id = ? AND {CHANGES_A_FILE} LIMIT 1", (invocation,))
    event = events.event_at(snapshot, invocation) if changes else None
    return (_stated_diffs(snapshot, event) or diffs_of(events.content_of(snapshot, event).value)) if event else []


def _stated_diffs(snapshot: Snapshot, call: events.Event) -> list[FileDiff]:
    def text(locator: str | None) -> str:
        return events.content_of(snapshot, call._replace(content=locator, kind=Kind.CONTEXT_MESSAGE)).head(_MOST_READ)[
            0
        ]

    diffs: dict[str, FileDiff] = {}
    for path, action, old, new, diff in snapshot.rows(
        "SELECT path, action, old, new, diff FROM edits WHERE id = ? ORDER BY ordinal", (call.id,)
    ):
        lines = _unified(text(diff)) if diff else _compared(text(old), text(new))
        diffs.setdefault(path, FileDiff(path, FileAction.names[action], [])).lines.extend(lines)
    return list(diffs.values())


def applied_lines(snapshot: Snapshot, result: int) -> list[str]:
    """Return the diff of whole lines that a result's record holds in jsdiff's form, or nothing if it has none."""

    def hunks_in(value: Any, depth: int) -> Iterator[str]:
        if type(value) is dict and "newStart" in value and type(value.get("lines")) is list:
            yield from ("@@", *(line for line in value["lines"] if type(line) is str and line[:1] in " +-"))
        elif depth and type(value) in (dict, list):
            for inner in value.values() if type(value) is dict else value:
                yield from hunks_in(inner, depth - 1)

    if not (event := events.event_at(snapshot, result)) or event.length > records.LIFT_ABOVE:
        return []
    with suppress(BytesLost):
        record = snapshot.content(event.session).resolve("/", event.source, event.offset, event.length, tool=False)
        return list(hunks_in(record.value, 3))
    return []


def diffs_of(arguments: Any) -> list[FileDiff]:
    """Return one diff for each file that a call's input names."""
    if in_command := tool_inputs.shell_patch(arguments):
        return list(_patch_diffs(in_command.text))
    if (patch := arguments if type(arguments) is str else argument(arguments, tool_inputs.PATCH)) is not None:
        return list(_patch_diffs(patch))
    if type(arguments) is not dict:
        return []
    if (path := argument(arguments, tool_inputs.PATH)) is None:
        return list(_listed_changes(arguments.get("changes", arguments)))
    edits = arguments["edits"] if type(arguments.get("edits")) is list else [arguments]
    pairs = [(argument(edit, tool_inputs.OLD_TEXT), argument(edit, tool_inputs.NEW_TEXT)) for edit in edits]
    if pairs := [pair for pair in pairs if pair != (None, None)]:
        return [FileDiff(path, "edit", [line for old, new in pairs for line in _compared(old or "", new or "")])]
    whole = argument(arguments, tool_inputs.WHOLE_TEXT)
    return [] if whole is None else [FileDiff(path, "write", _compared("", whole))]


def _patch_diffs(patch: str) -> Iterator[FileDiff]:
    _, *parts = _PATCH_HEADER.split(patch.replace("\r\n", "\n"))
    for kind, path, moved_to, body in zip(*(parts[n::4] for n in range(4)), strict=True):
        lines = [line or " " for line in _lines(body.partition("\n*** End Patch")[0]) if not line.startswith("*** ")]
        action = "move" if moved_to else _ACTIONS[kind.lower()]
        yield FileDiff(path.strip(), action, _under_header(lines), moved_to and moved_to.strip())


def _listed_changes(changes: Any) -> Iterator[FileDiff]:
    """Yield diffs from a map of paths to what was done to each."""
    for path, change in changes.items() if type(changes) is dict else ():
        if not (action := _ACTIONS.get(argument(change, ("type",)) or "")):
            continue
        whole, moved_to = argument(change, tool_inputs.WHOLE_TEXT) or "", argument(change, ("move_path",))
        if action == "edit":
            lines = _unified(argument(change, ("unified_diff",)) or "")
        else:
            lines = _compared("", whole) if action == "write" else _compared(whole, "")
        yield FileDiff(path, "move" if moved_to else action, lines, moved_to)


def _unified(diff: str) -> list[str]:
    """Return the hunks of a unified diff of one file."""
    lines = _lines(diff)
    start = next((n for n, line in enumerate(lines) if line.startswith("@@")), 0)
    return _under_header([line for line in lines[start:] if line.startswith(("@@", " ", "+", "-"))])


def _compared(old: str, new: str) -> list[str]:
    before, after = _lines(old), _lines(new)
    start = _common(before, after)
    end = _common(reversed(before[start:]), reversed(after[start:]))
    start, end = max(0, start - _CONTEXT), max(0, end - _CONTEXT)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if len(before) * len(after) > _MOST_COMPARED:
        return ["@@", *(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    hunks = list(difflib.unified_diff(before, after, n=_CONTEXT, lineterm=""))[2:]
    # difflib numbers the lines of the excerpt, which are not those of the file.
    return ["@@" if line.startswith("@@") else line for line in hunks]


def _common(one: Iterable[str], other: Iterable[str]) -> int:
    """Count the lines with which both begin."""
    return sum(1 for _ in takewhile(bool, map(eq, one, other)))


def _lines(text: str) -> list[str]:
    text = records.MARKER.sub("[text too long to compare]", text)
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _under_header(lines: list[str]) -> list[str]:
    return ["@@", *lines] if lines and not lines[0].startswith("@@") else lines
