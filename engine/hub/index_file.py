"""index.json, which other tools read. Backlore itself answers from the store."""

import re
import threading
from pathlib import Path

from ...schemas.hub import HUB_INDEX_VERSION
from ...schemas.places import Places, replacing
from .catalog import open_catalog
from .index import Index

_VERSION = re.compile(rb'"version"\s*:\s*"?([\w.]{1,20})')
_HEAD_BYTES = 64 << 10
_rebuilding = threading.Lock()


def index_path(places: Places) -> Path:
    return places.hub / "index.json"


def write_index(places: Places) -> None:
    with open_catalog(places) as catalog, replacing(index_path(places), durable=False) as file:
        file.writelines(Index(catalog).json())
        file.write(b"\n")


def version_notice(places: Places) -> str | None:
    """What to say of an index.json of any other version; None if there is no such file."""
    try:
        with index_path(places).open("rb") as file:
            stated = _VERSION.search(file.read(_HEAD_BYTES))
    except FileNotFoundError:
        return None
    version = stated[1].decode() if stated else "unknown"
    if version == str(HUB_INDEX_VERSION):
        return None
    return f"disk index version {version} != {HUB_INDEX_VERSION}; rebuilding instead of serving it"


def rebuild_other_version(places: Places) -> str | None:
    """Replaces an index.json of any other version, and returns the notice."""
    with _rebuilding:
        if notice := version_notice(places):
            write_index(places)
    return notice
