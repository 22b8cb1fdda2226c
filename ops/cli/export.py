"""This module defines `backlore resume`, `continue` and `backlore export`."""

import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ...engine.library import Library
from ...schemas.errors import UsageError
from ...schemas.places import replacing
from ...schemas.text import clean, counted
from .options import Json, SessionArgument, require_outside, typed_path
from .terminal import print_json, size_text

app = typer.Typer()


@app.command(epilog='Example: eval "$(backlore resume codex:01a2ae3f-2e)"')
def resume(session: SessionArgument) -> None:
    """Print the command that resumes a session in its agent."""
    from ...coordinator.agents import resume_command, resume_notes

    with Library.open() as library:
        found = library.session(session)
        print(resume_command(library, found), flush=True)
        for note in resume_notes(library, found):
            print(clean(note), file=sys.stderr)


@app.command("continue", epilog='Example: eval "$(backlore continue claude-code:06d2b2bb --in codex)"')
def continue_(
    session: SessionArgument,
    agent: Annotated[str, typer.Option("--in", metavar="AGENT", help="codex or claude-code.")],
    budget: Annotated[int, typer.Option(metavar="TOKENS", help="The most that the history may take.")] = 60_000,
    json: Json = False,
) -> None:
    """Write a session as a new one of another agent, and print the command that resumes it.

    It holds the conversation and what the tools did, with likely secrets masked. No file is overwritten.
    """
    from ...coordinator.agents import continue_session
    from .syncing import sync_if_stale

    sync_if_stale(session)
    with Library.open() as library:
        done = continue_session(library, library.session(session), agent, budget)
    if json:
        print_json(done)
        return
    print(done.command, flush=True)
    cut = f" A hand-off stands in for {counted(done.left_out_turns, 'earlier turn')}." if done.left_out_turns else ""
    print(clean(f"Wrote {done.file}.{cut}"), file=sys.stderr)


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
    target = None if out in (None, "-") else typed_path(out, "--out")
    chosen = format_ or "markdown"
    if target and not format_:
        with suppress(UsageError):
            chosen = Library.export_format(target.suffix).suffix
    Library.export_format(chosen)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Library.open() as library:
        if target and target.exists():
            require_outside(library.places, target, "Give --out another file.")
        content = map(str.encode, library.export(session, chosen, tool_output=not no_tool_output, mask=not no_mask))
        _deliver(content, target)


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
