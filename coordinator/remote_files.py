"""What fetching from hosts leaves beside the store, and how it is cleared away."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from ..engine.fragments import remove_fragments, rewrite_fragments
from ..schemas.places import Places, private_folder
from ..schemas.remotes import host_states_folder


@contextmanager
def room_for_copies(places: Places) -> Iterator[Path]:
    """This process's folder for fetched bytes that wait for their job."""
    private_folder(places.state)
    _remove_abandoned_copies(places)
    folder = private_folder(_copies_folder(places)) / str(os.getpid())
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield private_folder(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def rewrite_remote_files(places: Places) -> None:
    """After a purge. A fetch that still runs removes its own copies."""
    _remove_abandoned_copies(places)
    rewrite_fragments(places)


def remove_remote_files(places: Places) -> None:
    _remove_abandoned_copies(places)
    remove_fragments(places)
    shutil.rmtree(host_states_folder(places), ignore_errors=True)


def _copies_folder(places: Places) -> Path:
    return places.state / "fetched"


def _remove_abandoned_copies(places: Places) -> None:
    for folder in _copies_folder(places).glob("*"):
        if folder.name.isdigit() and not psutil.pid_exists(int(folder.name)):
            shutil.rmtree(folder, ignore_errors=True)
