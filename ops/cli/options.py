"""This module defines the options that several commands share, and checks the paths that they are given."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ...schemas.errors import UsageError
from ...schemas.places import Places
from . import completion

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Agent = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Only this agent: codex, claude-code, dsh, …", autocompletion=completion.agents),
]
Project = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="Only this folder and those below it (. for here), or a project's name.",
        autocompletion=completion.projects,
    ),
]
Host = Annotated[str | None, typer.Option(metavar="NAME", help="Only this SSH host, or `local`.")]
SESSION_HELP = "agent:id or the id, or a unique prefix of either."
SessionArgument = Annotated[
    str, typer.Argument(metavar="SESSION", help=SESSION_HELP, autocompletion=completion.sessions)
]
OptionalSession = Annotated[
    str | None, typer.Argument(metavar="[SESSION]", help=SESSION_HELP, autocompletion=completion.sessions)
]
SessionName = Annotated[
    str | None, typer.Option("--session", metavar="ID", help="Only this session.", autocompletion=completion.sessions)
]
Branch = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Only sessions that were on this Git branch, and their cost there.",
        autocompletion=completion.branches,
    ),
]
Tag = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only sessions with this tag.", autocompletion=completion.tags)
]
Starred = Annotated[bool, typer.Option("--starred", help="Only starred sessions.")]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help='From then on: 7d, yesterday, "last month", 2026-10-30.')
]
Until = Annotated[
    str | None, typer.Option(metavar="TIME", help="Up to this time; a day, a week or a month counts whole.")
]


def typed_path(text: str, option: str) -> Path:
    if not text.strip():
        raise UsageError(f"{option} is empty.")
    return Path(os.path.abspath(os.path.expanduser(text)))


def require_outside(places: Places, target: Path, next_step: str) -> None:
    """Refuse a file that is to be replaced, if it may be the archive, the board or a log."""
    from ...coordinator.roots import local_roots
    from ...schemas.config import load_config

    roots = (root for roots in local_roots(places, load_config(places)).values() for root in roots)
    for kept in (*places, *roots):
        if target.resolve().is_relative_to(Path(kept).resolve()):
            raise UsageError(f"{target} belongs to Backlore or to an agent.", next_step)
