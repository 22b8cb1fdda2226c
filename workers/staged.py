"""A staging file that is ready for the committer."""

from msgspec import Struct

from ..schemas.sync import Drift


class Staged(Struct):
    session: int
    # None if the session's files went before they could be read.
    path: str | None
    facts_at: int = 0
    size: int = 0
    canonical_bytes: int = 0
    counters: dict[str, int] = {}
    warnings: list[str] = []
    drift: list[Drift] = []
    # Set, with no path, if the session turned out to lie in a project that the config excludes.
    excluded_project: str | None = None
