"""The files outside the store that are made from it."""

from ..schemas.config import Config
from ..schemas.places import Places


def write_index(places: Places) -> None:
    pass


def rewrite_all(places: Places, config: Config) -> None:
    """After a purge, so that none of them keeps a title or a prompt of what was erased."""
    places.last_sync.unlink(missing_ok=True)
    write_index(places)


def remove_all(places: Places) -> None:
    (places.hub / "index.json").unlink(missing_ok=True)
