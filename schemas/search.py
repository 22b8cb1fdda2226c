"""What `backlore search --json` prints."""

from msgspec import Struct, field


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


class SearchPage(Struct):
    hits: list[Hit]
    more: bool
