"""The files beside the store that repeat something of its sessions."""

import shutil

from ..engine.hub.index_file import index_path, write_index
from ..schemas.places import Places
from .remote_files import remove_remote_files, rewrite_remote_files


def rewrite_all(places: Places) -> None:
    """After a purge, so that none of them keeps a title or a prompt of what was erased."""
    places.last_sync.unlink(missing_ok=True)
    shutil.rmtree(places.discovery, ignore_errors=True)
    rewrite_remote_files(places)
    if index_path(places).exists():
        write_index(places)


def remove_all(places: Places) -> None:
    shutil.rmtree(places.discovery, ignore_errors=True)
    remove_remote_files(places)
    index_path(places).unlink(missing_ok=True)
