"""`backlore restore`, `backlore resume` and `backlore export`."""

import os
import shlex
import signal
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas import times
from ...schemas.errors import BackloreError, NotFound, UsageError
from ...schemas.facts import SourceState
from ...schemas.places import Places, replacing
from .terminal import clean, counted, paint, size_text

if TYPE_CHECKING:
    from ...engine.restore import File, Member
    from ...engine.store.snapshot import Snapshot
    from ...schemas.sources import Version

app = typer.Typer()
SessionArgument = Annotated[
    str, typer.Argument(metavar="SESSION", help="agent:id or the id, or a unique prefix of either.")
]
_RESULTS = {"restored": ("Restored", "green"), "present": ("In place", "dim"), "differs": ("Differs ", "yellow")}


@app.command(epilog="Example: backlore restore claude-code:6661d505")
def restore(
    session: SessionArgument,
    to: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write below this folder, laid out like the agent's own.")
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="Only list the versions that the archive holds.")] = False,
    version: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Take this version of a file that was cut or rewritten.")
    ] = None,
) -> None:
    """Write a deleted log back from the archive.

    Its side files and sub-agents come with it. No file is ever overwritten.
    """
    from ...coordinator.plan import local_roots
    from ...engine.restore import files_to_restore, find_member
    from ...engine.store.snapshot import open_snapshot
    from ...schemas.config import load_config

    places, folder = Places.from_environment(), None if to is None else _typed_path(to, "--to")
    if folder and os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Give --to a folder; it is made if it does not exist.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_snapshot(places) as snapshot:
        member = find_member(snapshot, session)
        if list_:
            return _list_versions(snapshot.archive.versions(member.id))
        roots = local_roots(places, load_config(places))[member.provider]
        files = files_to_restore(snapshot, member, roots, to=folder, number=version)
        results = _write_back(snapshot, files)
        if results["restored"]:
            print(f"Restored {counted(results['restored'], 'file')} of {clean(member.name)}.")
        elif not results["differs"]:
            print(f"Nothing to restore: the files of {clean(member.name)} are in place.")
        if version is None and any(v.superseded and v.form != "extract" for v in snapshot.archive.versions(member.id)):
            print(paint("The archive also holds earlier versions; --list shows them.", "dim"))
        if results["differs"]:
            raise BackloreError(
                f"{counted(results['differs'], 'file')} in the way differ{'s' * (results['differs'] == 1)} from the "
                "archive's copy, and nothing is overwritten.",
                "Restore into another folder with --to, or move what is there away.",
            )
        if folder is None:
            _offer_resume(snapshot, member)
    return None


@app.command(epilog='Example: eval "$(backlore resume codex:01a2ae3f-2e)"')
def resume(session: SessionArgument) -> None:
    """Print the command that resumes a session in its agent."""
    from ...engine.resume import main_session, resume_command
    from ...engine.sessions import find_session
    from ...engine.store.snapshot import open_snapshot

    with open_snapshot(Places.from_environment()) as snapshot:
        named = find_session(snapshot, session)
        found = main_session(snapshot, named)
        print(resume_command(snapshot, found), flush=True)
        logs = [v.path for v in snapshot.archive.versions(found.id) if v.role in ("log", "document") and not v.host]
    is_gone = not any(map(os.path.exists, logs)) if logs else found.source_state == SourceState.MISSING
    notes = {
        f"{named.name} is a sub-agent; this resumes the session that ran it.": found != named,
        f"Its log is gone. First run: backlore restore {shlex.quote(found.name)}": is_gone,
        "This needs DSH's terminal profile. Without it, open the session in `dsh web`.": found.provider == "dsh",
    }
    for note in (note for note, holds in notes.items() if holds):
        print(clean(note), file=sys.stderr)


@app.command(epilog="Example: backlore export codex:01a2ae3f-2e --out session.html")
def export(
    session: SessionArgument,
    format_: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="FORMAT", help="markdown, json or html.  [default: by the suffix of --out, or markdown]"
        ),
    ] = None,
    out: Annotated[
        str | None, typer.Option("--out", "--output", "-o", metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    no_tool_output: Annotated[bool, typer.Option("--no-tool-output", help="Keep the calls, not their output.")] = False,
    no_mask: Annotated[bool, typer.Option("--no-mask", help="Leave likely secrets as they are.")] = False,
) -> None:
    """Write a session as Markdown, JSON or one HTML file.

    Likely secrets are masked. That is a guess by their shape, so read an export before you pass it on.
    """
    from ...engine.export import FORMATS, export, format_named
    from ...engine.sessions import find_session
    from ...engine.store.snapshot import open_snapshot

    target = None if out in (None, "-") else _typed_path(out, "--out")
    by_suffix = next((name for name, f in FORMATS.items() if target and target.suffix.lower() == f.suffix), "markdown")
    chosen = format_named(format_ or by_suffix)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    places = Places.from_environment()
    if target and target.exists():
        _require_outside(places, target)
    with open_snapshot(places) as snapshot:
        found = find_session(snapshot, session)
        text = export(snapshot, found, chosen, tool_output=not no_tool_output, mask=not no_mask)
        _deliver(map(str.encode, text), target)


def _typed_path(text: str, option: str) -> Path:
    if not text.strip():
        raise UsageError(f"{option} is empty.")
    return Path(os.path.abspath(os.path.expanduser(text)))


def _list_versions(versions: "list[Version]") -> None:
    print(paint(f"{'Version':>7}  {'Written':<16}  {'Size':>9}  {'State':<8}  File", "dim"))
    for version in versions:
        states = {
            "extract": version.form == "extract",
            "windows": version.gap_at is not None,
            "earlier": version.superseded,
            "gone": not version.present,
        }
        state = next((state for state, holds in states.items() if holds), "current")
        written = times.local_text(version.modified_at)[:16].replace("T", " ")
        place = ":".join(filter(None, (version.host, version.path)))
        print(clean(f"{version.number:>7}  {written}  {size_text(version.size):>9}  {state:<8}  {place}"))


def _write_back(snapshot: "Snapshot", files: "list[File]") -> Counter[str]:
    from ...engine.restore import restore

    results: Counter[str] = Counter()
    for file, result in restore(snapshot, files):
        results[result] += 1
        print(paint(*_RESULTS[result]), clean(str(file.target)), flush=True)
    return results


def _offer_resume(snapshot: "Snapshot", member: "Member") -> None:
    from ...engine.resume import NotResumable, resume_command
    from ...engine.sessions import find_session

    try:
        print(f"Resume it with: {resume_command(snapshot, find_session(snapshot, member.key))}")
    except (NotFound, NotResumable):
        return


def _require_outside(places: Places, target: Path) -> None:
    """An export replaces its target, which must not be the archive, the board or a log."""
    from ...coordinator.plan import local_roots
    from ...schemas.config import load_config

    roots = (root for roots in local_roots(places, load_config(places)).values() for root in roots)
    for kept in (*places, *roots):
        if target.resolve().is_relative_to(Path(kept).resolve()):
            raise UsageError(f"{target} belongs to Backlore or to an agent.", "Give --out another file.")


def _deliver(content: Iterable[bytes], target: Path | None) -> None:
    if target is None:
        sys.stdout.buffer.writelines(content)
    elif target.is_dir():
        raise UsageError(f"{target} is a folder.", "Give --out the name of a file.")
    elif target.exists() and not target.is_file():
        # A pipe or a device must not be replaced by a file.
        with target.open("wb") as file:
            file.writelines(content)
    else:
        with replacing(target.resolve(), durable=False) as file:
            file.writelines(content)
        print(clean(f"Wrote {target} ({size_text(target.stat().st_size)})."))
