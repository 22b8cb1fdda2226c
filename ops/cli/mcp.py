"""`backlore mcp` and `backlore setup`."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ...schemas.agents import AGENTS, provider_named
from ...schemas.errors import UsageError
from ...schemas.places import Places
from .terminal import paint

app = typer.Typer()
_SKILL = Path(__file__).parent.parent / "mcp" / "SKILL.md"
# Where each agent looks for its user's skills.
_SKILL_FOLDERS = {
    "claude": "~/.claude/skills",
    "codex": "~/.agents/skills",
    "gemini": "~/.gemini/skills",
    "opencode": "~/.config/opencode/skills",
}


@app.command(epilog="Example: claude mcp add --scope user backlore -- backlore mcp")
def mcp() -> None:
    """Give an agent search, fix, hand-off, recipes and the board, as an MCP server on standard input and output."""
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
    if agent and provider_named(agent) not in _SKILL_FOLDERS:
        known = ", ".join(AGENTS[provider].hub_id for provider in _SKILL_FOLDERS)
        raise UsageError(
            f"There are no steps for {agent!r}.", f"Use one of {known}; any MCP client can run the server."
        )
    # An agent that a desktop starts may have another PATH than the shell's.
    program = os.path.abspath(sys.argv[0])
    for provider, folder in _SKILL_FOLDERS.items():
        if not agent or provider == provider_named(agent):
            print(paint(f"# {AGENTS[provider].label}", "bold"), *_registration(provider, program), sep="\n")
            print(f"mkdir -p {folder}/backlore && {shlex.quote(program)} setup --skill > {folder}/backlore/SKILL.md\n")
    print(paint("# The server only reads the store. `backlore service install` keeps that up to date.", "dim"))


def _registration(provider: str, program: str) -> Iterator[str]:
    import json

    home = os.environ.get("BACKLORE_HOME")
    variables = {"BACKLORE_HOME": os.path.abspath(os.path.expanduser(home))} if home else {}
    passed = [word for name, value in variables.items() for word in ("--env", f"{name}={value}")]
    if provider == "opencode":
        server = {"type": "local", "command": [program, "mcp"]} | ({"environment": variables} if variables else {})
        yield "# Add to ~/.config/opencode/opencode.json:"
        yield f"#   {json.dumps({'mcp': {'backlore': server}}, ensure_ascii=False)}"
    elif provider == "gemini":
        yield shlex.join(["gemini", "mcp", "add", *passed, "--scope", "user", "backlore", program, "mcp"])
    else:
        scope = ["--scope", "user"] * (provider == "claude")
        yield shlex.join([provider, "mcp", "add", *scope, "backlore", *passed, "--", program, "mcp"])
