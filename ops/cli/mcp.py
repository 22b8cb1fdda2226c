"""This module defines `backlore mcp`, `setup` and `hook`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.errors import ConfigError, NotFound
from ...schemas.places import Places
from ...schemas.text import clean
from ..mcp import spare_unused_sdk
from .terminal import paint

if TYPE_CHECKING:
    from ...coordinator.installing import Change
    from ...coordinator.registration import Launch

app = typer.Typer()
_SKILL = Path(__file__).parent.parent / "mcp" / "SKILL.md"


@app.command(epilog="Example: claude mcp add --scope user backlore -- backlore mcp")
def mcp() -> None:
    """Give an agent search, fix, hand-off, recipes and the board, as an MCP server.

    It speaks on standard input and output.
    """
    spare_unused_sdk()
    from ..mcp.everyday import serve_everyday

    if sys.stdin.isatty():
        print("Waiting for an MCP client; `backlore setup` shows how to connect one. Ctrl-D ends.", file=sys.stderr)
    serve_everyday(Places.from_environment())


@app.command(epilog="Example: backlore setup --apply")
def setup(
    agent: Annotated[
        str | None,
        typer.Argument(metavar="[AGENT]", help="Such as claude-code or codex.  [default: all that are used here]"),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Register the server, the skill and the hooks.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Undo --apply.")] = False,
    skill: Annotated[bool, typer.Option("--skill", help="Print SKILL.md instead.")] = False,
) -> None:
    """Register Backlore in your agents, or print how.

    Without --apply or --remove nothing is changed. A file of an agent's own is copied before it is changed.
    """
    from ...coordinator.registration import setup_steps

    if skill:
        sys.stdout.write(this_launch().skill)
    elif apply or remove:
        _install(agent, remove=remove)
    else:
        for label, lines in setup_steps(agent, this_launch()).items():
            print(paint(f"# {label}", "bold"), *lines, "", sep="\n")
        print(
            paint("# `backlore setup --apply` does this for you, and gives some agents hooks that help unasked.", "dim")
        )


@app.command(epilog="Example: backlore hook < event.json")
def hook() -> None:
    """Answer an agent's hook event, which comes as JSON on standard input.

    It adds a known cure after a failure and open work at a session's start, and syncs after a turn. It always exits
    with 0; `backlore doctor` shows its troubles.
    """
    from ..hooks.events import answer_event

    answer_event()


def this_launch() -> "Launch":
    from ...coordinator.registration import launch_of

    return launch_of(sys.argv[0], _SKILL.read_text("utf-8"))


def _install(agent: str | None, *, remove: bool) -> None:
    from ...coordinator.installing import carry_out, changes, remove_empty_folders
    from ...coordinator.registration import registrations

    if not (found := registrations(agent, this_launch())):
        raise NotFound("No agent's folder or command was found here.", "Name one: backlore setup --apply codex")
    troubles = list[ConfigError]()
    for one in found:
        try:
            needed = list(changes(one.installation, remove=remove))
        except ConfigError as error:
            troubles.append(error)
            continue
        done = "removed" if remove else "registered"
        print(paint(f"{one.label}: {done if needed else 'nothing to remove' if remove else f'already {done}'}", "bold"))
        for change in needed:
            carry_out(change, remove=remove)
            print(*map(clean, _change_lines(change)), sep="\n")
        if remove:
            remove_empty_folders(one.installation, one.folder)
        elif one.installation.note:
            print(paint(f"  {one.installation.note}", "yellow"))
    if troubles:
        raise ConfigError(" ".join(error.problem for error in troubles), troubles[0].next_step)
    if not remove:
        print("Start a new session of each agent. `backlore setup --remove` undoes this; run it before you uninstall.")


def _change_lines(change: "Change") -> Iterator[str]:
    from difflib import unified_diff

    verb = "wrote" if change.before is None else "deleted" if change.after is None else "changed"
    kept = f" (its earlier text is in {change.copy.name})" if change.before is not None and change.copy.exists() else ""
    yield f"  {verb} {change.path}{kept}"
    if change.is_shared:
        diff = unified_diff((change.before or "").splitlines(), (change.after or "").splitlines(), n=0, lineterm="")
        yield from (f"    {line}" for line in list(diff)[2:] if not line.startswith("@@"))
