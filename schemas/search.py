"""What `backlore search --json` prints."""

from msgspec import UNSET, Struct, UnsetType, field


class Hit(Struct, rename="camel"):
    session: str
    event_key: str
    position: int
    at: str | None
    project: str | None
    title: str
    place: str = field(name="in")
    tool: str | None
    snippet: str
    # True if no log has this text any more; else left out.
    only_in_archive: bool | UnsetType = UNSET


class SearchPage(Struct):
    hits: list[Hit]
    more: bool
