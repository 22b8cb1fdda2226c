"""This module rewrites and removes the files beside the store that repeat something of its sessions."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..engine.compat.hub.fragments import remove_fragments, rewrite_fragments
from ..engine.compat.hub.index import index_path, write_index
from ..schemas import system
from ..schemas.places import Places, private_folder
from ..schemas.remotes import host_states_folder


def rewrite_all(places: Places) -> None:
    """Rewrite the files after a purge, so that none keeps a title or a prompt of what was erased."""
    places.last_sync.unlink(missing_ok=True)
    shutil.rmtree(places.discovery, ignore_errors=True)
    _remove_abandoned_copies(places)
    rewrite_fragments(places)
    if index_path(places).exists():
        write_index(places)


def remove_all(places: Places) -> None:
    shutil.rmtree(places.discovery, ignore_errors=True)
    _remove_abandoned_copies(places)
    remove_fragments(places)
    shutil.rmtree(host_states_folder(places), ignore_errors=True)
    index_path(places).unlink(missing_ok=True)


@contextmanager
def room_for_copies(places: Places) -> Iterator[Path]:
    """Yield this process's folder for fetched bytes that wait for their job, and remove it afterwards."""
    private_folder(places.state)
    _remove_abandoned_copies(places)
    folder = private_folder(_copies_folder(places)) / str(os.getpid())
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield private_folder(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _copies_folder(places: Places) -> Path:
    return places.state / "fetched"


def _remove_abandoned_copies(places: Places) -> None:
    """Remove the copies of processes that have ended. A fetch that still runs removes its own."""
    for folder in _copies_folder(places).glob("*"):
        if folder.name.isdigit() and not system.is_running(int(folder.name)):
            shutil.rmtree(folder, ignore_errors=True)
