"""This module keeps the little that hooks remember: what each session was told, and the last trouble."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING
from zlib import crc32

from ...schemas.places import Places, private_folder

if TYPE_CHECKING:
    from ...schemas.maintenance import Finding

_KEPT_SECONDS = 14 * 24 * 3600
_TROUBLE = "trouble.txt"


def is_new_for(places: Places, session: str, told: str) -> bool:
    """Note that a session is told something, and tell whether that is the first time."""
    folder = private_folder(private_folder(places.state) / places.hooks.name)
    try:
        (folder / f"told-{crc32(session.encode()):08x}-{crc32(told.encode()):08x}").touch(exist_ok=False)
    except FileExistsError:
        return False
    for old in folder.glob("told-*"):
        with suppress(OSError):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                old.unlink()
    return True


def note_trouble(error: BaseException) -> None:
    """Keep the cause for `doctor`, since a hook itself must say nothing."""
    with suppress(Exception):
        places, cause = Places.from_environment(), getattr(error, "problem", None) or f"{type(error).__name__}: {error}"
        folder = private_folder(private_folder(places.state) / places.hooks.name)
        (folder / _TROUBLE).write_text(f"{cause[:300]}\n{getattr(error, 'next_step', '')}", "utf-8", "replace")


def hook_findings(places: Places) -> "Iterator[Finding]":
    from ...schemas import times
    from ...schemas.maintenance import Finding

    file = places.hooks / _TROUBLE
    if file.exists() and (at := file.stat().st_mtime) > time.time() - _KEPT_SECONDS / 2:
        cause, _, next_step = file.read_text("utf-8", "replace").rpartition("\n")
        text = f"A hook stayed silent {times.age_text(int(at * 1000), times.now())}: {cause}"
        yield Finding("registration", "warning", text, f"{next_step} Deleting {file} clears this.".strip())
