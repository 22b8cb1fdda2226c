"""This module defines `backlore export`."""

import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ...engine.library import FilterArguments, Library
from ...schemas.errors import UsageError
from ...schemas.everyday import ExportedTables
from ...schemas.places import replacing
from ...schemas.text import clean
from . import options
from .options import require_outside, typed_path
from .terminal import page, print_json, size_text, table_lines

app = typer.Typer()
_EXAMPLES = """\b
Examples:
  backlore export codex:01a2ae3f-2e --out session.html
  backlore export --parquet exports/me --since 2026-01-01
"""


@app.command(epilog=_EXAMPLES)
def export(
    session: options.OptionalSession = None,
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
    parquet: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the history as seven tables instead. It takes filters.")
    ] = None,
    agent: options.Agent = None,
    project: options.Project = None,
    host: options.Host = None,
    branch: options.Branch = None,
    since: options.Since = None,
    until: options.Until = None,
    json: Annotated[bool, typer.Option("--json", help="With --parquet, list the tables as JSON.")] = False,
) -> None:
    """Write a session as Markdown, JSON or HTML, or all history as Parquet.

    Likely secrets are masked. That is a guess by their shape, so read an export before you pass it on.
    """
    filters = FilterArguments(agent=agent, project=project, host=host, branch=branch, since=since, until=until)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if parquet is not None:
        if format_ or out or no_tool_output:
            raise UsageError("--parquet takes none of --format, --out and --no-tool-output.", "Leave them out.")
        _export_tables(typed_path(parquet, "--parquet"), filters | {"session": session}, mask=not no_mask, json=json)
        return
    if session is None or any(filters.values()):
        problem = "export takes either a session, or --parquet DIR with any filters."
        raise UsageError(problem, "Run `backlore export --help`.")
    format_ = format_ or ("json" if json else None)
    target = None if out in (None, "-") else typed_path(out, "--out")
    chosen = format_ or "markdown"
    if target and not format_:
        with suppress(UsageError):
            chosen = Library.export_format(target.suffix).suffix
    Library.export_format(chosen)
    with Library.open() as library:
        if target and target.exists():
            require_outside(library.places, target, "Give --out another file.")
        content = map(str.encode, library.export(session, chosen, tool_output=not no_tool_output, mask=not no_mask))
        _deliver(content, target)


def _export_tables(folder: Path, filters: FilterArguments, *, mask: bool, json: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Give --parquet a folder; it is made if it does not exist.")
    with Library.open() as library:
        require_outside(library.places, folder, "Give --parquet another folder.")
        tables = library.export_tables(folder, mask=mask, **filters)
    if json:
        print_json(ExportedTables(tables))
    else:
        rows = [(table.file, table.rows, size_text(Path(table.file).stat().st_size)) for table in tables]
        page(table_lines(("file", "rows", "size"), rows, cut=False))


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
