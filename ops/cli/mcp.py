"""This module defines `backlore mcp` and `backlore setup`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ...schemas.places import Places
from .terminal import paint

app = typer.Typer()
_SKILL = Path(__file__).parent.parent / "mcp" / "SKILL.md"


@app.command(epilog="Example: claude mcp add --scope user backlore -- backlore mcp")
def mcp() -> None:
    """Give an agent search, fix, hand-off, recipes and the board, as an MCP server.

    It speaks on standard input and output.
    """
    from ..mcp.everyday import serve_everyday

    if sys.stdin.isatty():
        print("Waiting for an MCP client; `backlore setup` shows how to connect one. Ctrl-D ends.", file=sys.stderr)
    serve_everyday(Places.from_environment())


@app.command(epilog="Example: backlore setup codex")
def setup(
    agent: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help="claude-code, codex, gemini or opencode.  [default: all]")
    ] = None,
    skill: Annotated[bool, typer.Option("--skill", help="Print SKILL.md instead.")] = False,
) -> None:
    """Print how to register `backlore mcp` and its skill in your agents. Nothing is changed."""
    if skill:
        sys.stdout.write(_SKILL.read_text("utf-8"))
        return
    from ...coordinator.agents import setup_steps

    # An agent that a desktop starts may have another PATH than the shell's.
    for label, lines in setup_steps(agent, os.path.abspath(sys.argv[0])).items():
        print(paint(f"# {label}", "bold"), *lines, "", sep="\n")
    print(paint("# The server only reads the store. `backlore service install` keeps that up to date.", "dim"))
