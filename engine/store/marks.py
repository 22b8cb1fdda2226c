"""Marks are the stars, tags and titles that the user gives to sessions.

They lie in a journal of their own and name a session by its agent and id, so they outlast the index and the archive.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ...schemas import times
from ...schemas.agents import provider_named
from ...schemas.places import Places
from . import journal, keys


class Marks(NamedTuple):
    starred: bool = False
    tags: tuple[str, ...] = ()
    title: str | None = None


class Change(msgspec.Struct, omit_defaults=True):
    """A change is one line of the journal. What it leaves out stays as it was, and an empty title takes one back."""

    session: str
    at: int = 0
    id: str = ""
    starred: bool | None = None
    add_tags: list[str] = []
    remove_tags: list[str] = []
    title: str | None = None


def read_marks(places: Places) -> dict[str, Marks]:
    """Return the marks by their session's key. The latest change holds, whichever machine it was made on."""
    marks: dict[str, Marks] = {}
    for change in sorted(_changes(places), key=lambda change: change.at):
        agent, _, native_id = change.session.partition(":")
        key = keys.session_key(provider_named(agent) or agent, native_id)
        starred, tags, title = marks.get(key, Marks())
        by_name = {tag.casefold(): tag for tag in (*change.add_tags, *tags)}
        kept = sorted(by_name.keys() - {tag.casefold() for tag in change.remove_tags})
        marks[key] = Marks(
            starred if change.starred is None else change.starred,
            tuple(by_name[name] for name in kept),
            title if change.title is None else change.title or None,
        )
    return marks


def add_change(places: Places, change: Change) -> None:
    # A clock that is behind another machine's must not make a new change the older one.
    change.at = max([times.now(), *(earlier.at + 1 for earlier in _changes(places))])
    change.id = os.urandom(16).hex()
    journal.append_line(places.marks, msgspec.json.encode(change))


def _changes(places: Places) -> Iterator[Change]:
    for line in journal.read_lines(places.marks):
        with suppress(msgspec.ValidationError):
            yield msgspec.convert(line.content, Change)
