"""This module defines `backlore restore`."""

import os
import signal
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.library import FilterArguments, Library
from ...schemas import times
from ...schemas.errors import BackloreError, ConfigError, NotFound, UsageError
from ...schemas.places import Places
from ...schemas.text import clean, counted
from . import options
from .terminal import page, paint, size_text, table_lines

if TYPE_CHECKING:
    from ...coordinator.restore import Restorer
    from ...coordinator.write_back import File, Result
    from ...schemas.sources import Version

app = typer.Typer()
_RESULTS = {
    "restored": ("Restored", "green"),
    "present": ("In place", "dim"),
    "shorter": ("Shorter ", "yellow"),
    "differs": ("Differs ", "yellow"),
    "damaged": ("Damaged ", "red"),
    "windows": ("In part ", "yellow"),
}
_EXAMPLES = """\b
Examples:
  backlore restore claude-code:6661d505
  backlore restore --project shop-api
  backlore restore --all --to ~/old-laptop
"""


@app.command(epilog=_EXAMPLES)
def restore(
    session: options.OptionalSession = None,
    all_: Annotated[bool, typer.Option("--all", help="Every session of the archive.")] = False,
    project: options.Project = None,
    agent: options.Agent = None,
    branch: options.Branch = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="Write below this folder: one session as in its agent's folder, several as in a home."
        ),
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="Only list the versions that the archive holds.")] = False,
    version: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Take this version of a file that was cut or rewritten.")
    ] = None,
) -> None:
    """Write deleted logs back from the archive.

    A session's side files and sub-agents come with it. No file is ever overwritten.
    """
    from ...coordinator.restore import Restorer

    is_bulk = all_ or project is not None or agent is not None or branch is not None
    if is_bulk == (session is not None):
        raise UsageError("restore takes either a session, or --all, --project or --agent.")
    if is_bulk and (list_ or version is not None):
        raise UsageError("--list and --version need one session.")
    places, folder = Places.from_environment(), None if to is None else options.typed_path(to, "--to")
    if folder and os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Give --to a folder; it is made if it does not exist.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Restorer(places, agent_folders(places), folder) as restorer:
        if session is None:
            _restore_many(restorer, {"agent": agent, "project": project, "branch": branch}, folder)
        elif list_:
            _list_versions(restorer.versions(restorer.find(session)))
        else:
            _restore_one(restorer, session, version, folder)


def agent_folders(places: Places) -> dict[str, list[str]]:
    """Return the agents' folders. A mistake in the config only warns, so that it keeps no user from a log."""
    from ...coordinator.roots import local_roots
    from ...schemas.config import Config, load_config

    try:
        return local_roots(places, load_config(places))
    except ConfigError as error:
        print(paint(f"Warning: {error.problem} Its [roots] are not used.", "yellow"))
        return local_roots(places, Config())


def _restore_one(restorer: "Restorer", name: str, version: int | None, folder: Path | None) -> None:
    session = restorer.find(name)
    results = _tally(restorer.write(restorer.files_of_family(session, version)), quiet=())
    if results["restored"]:
        print(f"Restored {counted(results['restored'], 'file')} of {clean(session.name)}.")
    elif set(results) == {"present"}:
        print(f"Nothing to restore: the files of {clean(session.name)} are in place.")
    versions = restorer.versions(session)
    if version is None and any(v.superseded and v.form != "extract" and v.role != "erased" for v in versions):
        print(paint("The archive also holds earlier versions; --list shows them.", "dim"))
    _explain(results, folder)
    if folder is None:
        _offer_resume(session.name)


def _restore_many(restorer: "Restorer", filters: FilterArguments, folder: Path | None) -> None:
    results, sessions, left_out = Counter[str](), 0, Counter[str]()
    rewritten: list[str] = []
    for session in restorer.sessions(filters):
        if files := restorer.files_in_home(session):
            own = _tally(restorer.write(files), quiet=("restored", "present"))
            results, sessions = results + own, sessions + bool(own["restored"])
            if any(version.superseded and version.role == "log" for version in restorer.versions(session)):
                rewritten.append(session.name)
        else:
            left_out["remote" if any(version.host for version in restorer.versions(session)) else "no file"] += 1
    if not (results or left_out):
        raise NotFound("The archive has no such session.", "`backlore list` shows what it has.")
    in_place = f"; {results['present']:,} were in place" if results["present"] else ""
    where = f" below {folder}" if folder else ""
    print(clean(f"Restored {counted(results['restored'], 'file')} of {counted(sessions, 'session')}{where}{in_place}."))
    if rewritten:
        print(f"Of {counted(len(rewritten), 'log')} the archive has further versions, which may have other lines.")
        print(clean(f"`backlore restore {rewritten[0]} --list` shows the first."))
    if left_out["remote"] and not folder:
        print(f"Left out {counted(left_out['remote'], 'session')} of other machines; --to DIR writes them too.")
    if without_file := left_out["no file"] + (left_out["remote"] if folder else 0):
        print(
            f"Left out {counted(without_file, 'session')} with no file of their own; `backlore export` writes one out."
        )
    _explain(results, folder)


def _tally(written: "Iterable[tuple[File, Result]]", quiet: tuple[str, ...]) -> Counter[str]:
    results = Counter[str]()
    for file, result in written:
        results[result] += 1
        if result not in quiet:
            print(paint(*_RESULTS[result]), clean(str(file.target)), flush=True)
    return results


def _explain(results: Counter[str], folder: Path | None) -> None:
    """Explain the files that were not restored, and raise if one is damaged, partial or in conflict."""
    if count := results["shorter"]:
        print(f"The archive has lines that {counted(count, 'log')} in place lost; --to DIR writes them out.")
    if count := results["damaged"]:
        rest = "What is left is in each `.partial` file." if folder else "--to DIR writes what is left."
        problem = f"The archive's copy of {counted(count, 'file')} is damaged."
        raise BackloreError(problem, f"{rest} `backlore import FILE` mends it from a backup.")
    if count := results["windows"]:
        problem = f"Of {counted(count, 'remote file')} only the start and the end are held, and written as `.partial`."
        raise BackloreError(problem, "If the host still has it, `backlore remote sync --full` fetches the rest.")
    if count := results["differs"]:
        verb = "differs" if count == 1 else "differ"
        problem = f"{counted(count, 'file')} in the way {verb} from the archive's copy, and nothing is overwritten."
        raise BackloreError(problem, "Restore into another folder with --to, or move what is there away.")


def _list_versions(versions: "list[Version]") -> None:
    rows = []
    for version in versions:
        states = {
            "erased": version.role == "erased",
            "extract": version.form == "extract",
            "windows": version.gap_at is not None,
            "earlier": version.superseded,
            "gone": not version.present,
        }
        state = next((state for state, holds in states.items() if holds), "current")
        written = times.local_text(version.modified_at)[:16].replace("T", " ")
        place = ":".join(filter(None, (version.host, version.path)))
        rows.append((version.number, written, size_text(version.size), state, place))
    page(table_lines(("Version", "Written", "Size", "State", "File"), rows, cut=False))


def _offer_resume(name: str) -> None:
    from ...coordinator.agents import resume_command

    with suppress(BackloreError), Library.open() as library:
        print(f"Resume it with: {resume_command(library, library.session(name))}")
