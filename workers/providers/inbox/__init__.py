"""This package reads the inbox.

Any agent joins by appending JSON lines to a file in it, or to one that sources.json names.
"""

import os
import posixpath
import re
import reprlib
from collections.abc import Generator, Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from ....schemas import system
from ....schemas.disk import Disk, FileInfo
from ....schemas.sources import Source
from ..base import Home, Provider, Search, batched
from ..shares import lines_of
from .line import DEFAULT_AGENT, folded, name_of
from .shares import sources_in


class Inbox(Provider):
    def roots(self, home: Home) -> list[str]:
        return [home.hub] if home.hub else []

    def discover(self, search: Search) -> Iterator[Source]:
        for agent, info in _files(search):
            yield from sources_in(search, info, agent)

    def extract(self, source: Source, disk: Disk) -> Generator[bytes]:
        return batched(lines_of(source, disk)) if source.role == "log" else super().extract(source, disk)


def _files(search: Search) -> Iterator[tuple[str, FileInfo]]:
    """Yield each file once, with the agent of its lines that name none."""
    taken: set[str] = set()
    for hub in search.roots:
        in_inbox = [(DEFAULT_AGENT, path) for path in search.children(f"{hub}/inbox") if path[-6:].lower() == ".jsonl"]
        for agent, path in (*_named_files(search, hub), *in_inbox):
            if (real := os.path.realpath(path)) not in taken and (info := search.disk.info(path)) and info.size:
                taken.add(real)
                yield agent, info


def _named_files(search: Search, hub: str) -> Iterator[tuple[str, str]]:
    path = f"{hub}/sources.json"
    try:
        entries = _entries(search.text(path))
    except ValueError as error:
        search.warn(f"{path} is ignored: {error}")
        return
    for number, entry in enumerate(entries, 1):
        fields = folded(entry) if type(entry) is dict else {}
        agent = name_of(fields.get("id"))
        try:
            patterns = _patterns(fields)
        except ValueError as error:
            search.warn(f"{path}: source {agent or number} is skipped: {error}")
            continue
        for pattern in patterns:
            yield from ((agent or DEFAULT_AGENT, file) for file in _matches(search, hub, pattern))


def _entries(text: str) -> list[Any]:
    if "\0" in text:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8.")
    try:
        document = msgspec.json.decode(text.strip() or "{}")
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{error}.") from None
    entries = folded(document).get("sources", []) if type(document) is dict else None
    if type(entries) is not list:
        raise ValueError('it must have the form {"sources": [{"id": "my-agent", "glob": "~/logs/*.jsonl"}]}.')
    return entries


def _patterns(fields: dict[str, Any]) -> list[str]:
    kind, given = fields.get("kind") or "inbox", fields.get("glob")
    if type(kind) is not str or kind.strip().lower() != "inbox":
        raise ValueError(f'its kind is {reprlib.repr(kind)}, and the only kind is "inbox".')
    patterns: list[Any] = given if type(given) is list else [given]
    if not patterns or not all(type(each) is str and each.strip() and "\0" not in each for each in patterns):
        raise ValueError('its glob must be a path such as "~/logs/*.jsonl", or a list of them.')
    return patterns


def _matches(search: Search, hub: str, pattern: str) -> list[str]:
    """Return the paths that fit a pattern.

    Only `*` and `**` are special. A relative pattern starts at the hub's folder.
    """
    pattern = system.slashed(os.path.join(hub, os.path.expanduser(pattern.strip().replace("\\", "/"))))
    drive, pattern = os.path.splitdrive(pattern)
    steps = re.sub(r"(?<![^/])\*\*(?!/)", "**/*", pattern).split("/")
    found = (path.removeprefix(drive) for path in _below(search, f"{drive}/", [*filter(None, steps)]))
    return sorted({drive + posixpath.normpath("/" + path.lstrip("/")) for path in found})


def _below(search: Search, path: str, steps: list[str]) -> Iterator[str]:
    if not steps:
        yield path
    elif "*" not in steps[0]:
        yield from _below(search, posixpath.join(path, steps[0]), steps[1:])
    elif steps[0] == "**":
        yield from _below(search, path, steps[1:])
        for child in search.children(path):
            if search.disk.names(child) and not os.path.islink(child):
                yield from _below(search, child, steps)
    else:
        wanted = re.sub(r"[?[]", r"[\g<0>]", steps[0])
        for child in search.children(path):
            if fnmatchcase(os.path.basename(child), wanted) and (len(steps) == 1 or search.disk.names(child)):
                yield from _below(search, child, steps[1:])


PROVIDER = Inbox()
