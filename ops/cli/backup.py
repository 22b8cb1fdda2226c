"""This module defines `backlore backup` and `backlore import`."""

import signal
from typing import Annotated

import typer

from ...schemas.errors import UsageError
from ...schemas.places import Places
from ...schemas.text import clean, counted
from . import options, syncing
from .terminal import paint, size_text

app = typer.Typer()


@app.command(epilog="Example: backlore backup /media/usb/laptop.backlore")
def backup(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Where to write. An earlier backup is replaced.")],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE even if it has what the store lacks.")] = False,
) -> None:
    """Write the archive, the board, your marks and the config into one file that only you can read.

    A sync or a watcher may run meanwhile. The file is not encrypted.
    """
    from ...coordinator.backup import back_up

    places, target = Places.from_environment(), options.typed_path(file, "FILE")
    if target.is_dir():
        raise UsageError(f"{target} is a folder.", f"Name a file, such as {target / 'history.backlore'}.")
    if not target.parent.is_dir():
        raise UsageError(f"The folder {target.parent} does not exist.", "Make it, or mount its disk.")
    if target.exists() and force:
        options.require_outside(places, target, "Name another file.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    done = back_up(places, target.resolve(), force=force)
    print(clean(f"Backed up {counted(done.sessions, 'session')} to {target} ({size_text(done.bytes)})."))
    if done.damaged_sessions:
        damaged = counted(done.damaged_sessions, "session")
        print(paint(f"A part of {damaged} was already damaged; `backlore status --verify` names them.", "red"))
        raise typer.Exit(1)
    print(paint("`backlore import FILE` merges it into any store.", "dim"))


@app.command("import", epilog="Example: backlore import /media/usb/laptop.backlore")
def import_(file: Annotated[str, typer.Argument(metavar="FILE", help="What `backlore backup` wrote.")]) -> None:
    """Merge a backup into the store. What the store already has stays, and so do its config and exclusions."""
    from ...coordinator.backup import import_backup

    with syncing.progress_shown("text") as listener:
        outcome, entries, notes = import_backup(Places.from_environment(), options.typed_path(file, "FILE"), listener)
    progress = outcome.progress
    known = f"; {progress.unchanged:,} had nothing new" if progress.unchanged else ""
    board = f" and {entries:,} of the board's entries" if entries else ""
    headline = f"Imported {counted(progress.committed, 'session')}{board}{known}."
    print(headline, *map(clean, notes), *syncing.remarks(outcome), sep="\n")
    if outcome.interrupted:
        print("The import was interrupted. Run it again to go on.")
        raise KeyboardInterrupt
    if any(not failure.archived for failure in outcome.failures):
        raise typer.Exit(1)
