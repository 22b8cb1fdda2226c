"""This module defines `backlore sync`, and the options that other commands share with it."""

from typing import Annotated

import typer

from ...schemas.errors import UsageError
from .syncing import run_sync

app = typer.Typer()
FORMATS = ("text", "json", "jsonl")
Format = Annotated[str, typer.Option("--format", metavar="FORMAT", help="text, json, or jsonl with progress.")]
Memory = Annotated[
    int | None,
    typer.Option(
        min=96, metavar="MIB", help="The memory ceiling, which also sets how many workers fit.  [default: 128]"
    ),
]


@app.command(epilog="Example: backlore sync --memory 256")
def sync(
    format_: Format = "text",
    memory: Memory = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=64, metavar="N", help="Worker processes.  [default: what fits]")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="End with status 1 if a log was not read in full.")] = False,
) -> None:
    """Read what is new in your agents' logs into the store."""
    outcome = run_sync(checked_format(format_, FORMATS), memory=memory, workers=workers)
    if strict and outcome.failures:
        raise typer.Exit(1)


def checked_format(format_: str, allowed: tuple[str, ...]) -> str:
    if format_.lower() not in allowed:
        raise UsageError(f"--format takes {', '.join(allowed)}, not {format_!r}.")
    return format_.lower()
