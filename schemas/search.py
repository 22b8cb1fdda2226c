"""This module defines what `backlore search --json` prints."""

from msgspec import UNSET, Struct, UnsetType, field

MOST_HITS = 1000


class HitJson(Struct, rename="camel"):
    session: str
    event_key: str
    position: int
    at: str | None
    project: str | None
    title: str
    place: str = field(name="in")
    tool: str | None
    snippet: str
    # exact, close or partial.
    match: str
    # The question's words that the hit lacks.
    missing: list[str]
    # Of a sub-agent's hit, the session that started it; else left out.
    parent: str | UnsetType = UNSET
    # True if no log has this text any more; else left out.
    only_in_archive: bool | UnsetType = UNSET


class SearchPage(Struct):
    hits: list[HitJson]
    more: bool
    # For each word that was taken as misspelt, the word that was searched for too; left out if there is none.
    corrections: dict[str, str] | UnsetType = UNSET
