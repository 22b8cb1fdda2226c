"""`backlore resume` and `backlore export`."""

import os
import shlex
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from ...schemas.errors import UsageError
from ...schemas.facts import SourceState
from ...schemas.places import Places, replacing
from .options import SessionArgument, require_outside, typed_path
from .terminal import clean, size_text

app = typer.Typer()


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

    target = None if out in (None, "-") else typed_path(out, "--out")
    by_suffix = next((name for name, f in FORMATS.items() if target and target.suffix.lower() == f.suffix), "markdown")
    chosen = format_named(format_ or by_suffix)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    places = Places.from_environment()
    if target and target.exists():
        require_outside(places, target, "Give --out another file.")
    with open_snapshot(places) as snapshot:
        found = find_session(snapshot, session)
        text = export(snapshot, found, chosen, tool_output=not no_tool_output, mask=not no_mask)
        _deliver(map(str.encode, text), target)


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
