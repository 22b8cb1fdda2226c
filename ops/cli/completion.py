"""This module defines `backlore completion`, and what the shell offers for the commands' arguments."""

import os
import re
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from ...schemas.agents import AGENTS
from ...schemas.errors import BackloreError
from ...schemas.patterns import regex

if TYPE_CHECKING:
    from ...engine.library import Library

app = typer.Typer()
_VARIABLE = "_BACKLORE_COMPLETE"
_OFFERED, _SESSIONS = 40, 2000
# A shell inserts an offer as it is, and zsh evaluates the list, so a log's text must hold nothing that they act on.
_PLAIN_WORD = regex(r"\w[\w./@+-]*")


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"
    POWERSHELL = "powershell"


@app.command(epilog='Example, in ~/.bashrc: eval "$(backlore completion bash)"')
def completion(shell: Annotated[Shell, typer.Argument(case_sensitive=False, show_default=False)]) -> None:
    """Print the script that completes commands, options, sessions and tags in a shell."""
    os.environ[_VARIABLE] = f"source_{shell.value}"
    complete()


def complete() -> None:
    """Answer the shell's request, which stands in the environment, and exit."""
    from typer.completion import get_completion_inspect_parameters

    from .commands import build

    # Asking for typer's own options is what makes it register the shells.
    get_completion_inspect_parameters()
    build()([], prog_name="backlore", complete_var=_VARIABLE)


def agents() -> list[str]:
    return [agent.hub_id for agent in AGENTS.values()]


def groupings(incomplete: str) -> list[str]:
    from ...schemas.costs import CostGrouping

    first, comma, _ = incomplete.rpartition(",")
    return [f"{first}{comma}{name}" for name in get_args(CostGrouping)]


def sessions(incomplete: str) -> list[tuple[str, str]]:
    """Offer the newest sessions by the start of their ids, since bash would split a name at its colon."""

    def offers(library: "Library") -> Iterable[tuple[str, str]]:
        for session in library.sessions(limit=_SESSIONS if incomplete else _OFFERED):
            name = library.short_name(session)
            title = " ".join(re.findall(r"[\w.,/-]+", session.title))[:60]
            yield name if ":" in incomplete else name.partition(":")[2], f"{session.agent} {title}"

    return _from_store(offers, incomplete)


def projects(incomplete: str) -> list[tuple[str, str]]:
    return _from_store(lambda library: ((project.name, "") for project in library.projects()), incomplete)


def branches(incomplete: str) -> list[tuple[str, str]]:
    return _from_store(lambda library: ((name, "") for name in library.branches()), incomplete)


def tags(incomplete: str) -> list[tuple[str, str]]:
    return _from_store(lambda library: ((name, "") for name in library.tags()), incomplete)


def _from_store(offers: "Callable[[Library], Iterable[tuple[str, str]]]", incomplete: str) -> list[tuple[str, str]]:
    from ...engine.library import Library

    try:
        with Library.open() as library:
            found = dict(offer for offer in offers(library) if offer[0].startswith(incomplete))
    except (BackloreError, OSError):
        return []
    return [offer for offer in found.items() if _PLAIN_WORD.fullmatch(offer[0].replace(":", "", 1))][:_OFFERED]
