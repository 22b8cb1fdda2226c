"""This module checks and makes changes to a session's star, tags and title."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from ...schemas.errors import UsageError
from ...schemas.text import clean
from ..store import marks
from ..store.snapshot import LISTED, Snapshot
from .sessions import Session, session_at

_TAG_CHARACTERS, _TITLE_CHARACTERS, _MOST_TAGS = 40, 200, 20


def tag_names(typed: str | Iterable[str]) -> list[str]:
    """Return tags as they are stored. Commas part them, and a leading # is no part of one."""
    given = [typed] if isinstance(typed, str) else typed
    parts = (part for text in given for part in unicodedata.normalize("NFKC", clean(text)).split(","))
    return [name for part in parts if (name := " ".join(part.strip().lstrip("#").split()))]


def mark(
    snapshot: Snapshot,
    session: Session,
    starred: bool | None,
    add_tags: str | Iterable[str],
    remove_tags: str | Iterable[str],
    title: str | None,
) -> Session:
    """Change a session's marks, and return it as it is then."""
    added, title = tag_names(add_tags), title and " ".join(clean(title).split())
    if any(len(tag) > _TAG_CHARACTERS for tag in added):
        raise UsageError(f"A tag may have {_TAG_CHARACTERS} characters at most.", "Give a shorter one.")
    if added and len({tag.casefold() for tag in (*session.tags, *added)}) > _MOST_TAGS:
        raise UsageError(f"A session may have {_MOST_TAGS} tags at most.", "Remove some first.")
    if len(title or "") > _TITLE_CHARACTERS:
        raise UsageError(f"A title may have {_TITLE_CHARACTERS} characters at most.", "Give a shorter one.")
    change = marks.Change(
        session.name, starred=starred, add_tags=added, remove_tags=tag_names(remove_tags), title=title
    )
    marks.add_change(snapshot.places, change)
    snapshot.load_marks()
    return session_at(snapshot, session.id)


def tag_counts(snapshot: Snapshot) -> dict[str, int]:
    """Count the listed sessions that have each tag, under the first spelling of it."""
    stored = {key for (key,) in snapshot.db.execute(f"SELECT key FROM sessions s WHERE {LISTED}")}
    tags = [tag for key, marked in snapshot.marks.items() if key in stored for tag in marked.tags]
    spellings = {tag.casefold(): tag for tag in reversed(tags)}
    return {spellings[name]: count for name, count in Counter(sorted(map(str.casefold, tags))).most_common()}
