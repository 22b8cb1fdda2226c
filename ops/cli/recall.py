"""This module defines `backlore fix`, `lessons` and `handoff`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.compat.insights.requests import Insights
from ...engine.library import FilterArguments, Library
from ...schemas.agents import Caller
from ...schemas.errors import UsageError
from ...schemas.text import clean, counted
from ..fix_text import case_lines
from . import completion, options
from .terminal import page, paint, print_json

if TYPE_CHECKING:
    from ...engine.library import Case, Results


app = typer.Typer()
_DIFF_LINES = 14
_FIX_EXAMPLES = """\b
Examples:
  backlore fix "ModuleNotFoundError: No module named 'yaml'"
  pytest 2>&1 | backlore fix
"""


@app.command(epilog=_FIX_EXAMPLES)
def fix(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[ERROR TEXT]", help="[default: standard input]", show_default=False)
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=50, metavar="N", help="Cases to show.")] = 3,
    agent: options.Agent = None,
    project: options.Project = None,
    host: options.Host = None,
    branch: options.Branch = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Find earlier failures like this one, and what cured them.

    Paths, numbers, colours and surrounding output may differ. Cures come first, and equal ones once. The exit status is
    3 if no failure is alike.
    """
    filters = FilterArguments(agent=agent, project=project, host=host, branch=branch, since=since, until=until)
    error = [" ".join(words)] if words and words != ["-"] else _piped_text()
    with Library.open() as library:
        if json:
            print_json(response := Insights(library).fix(error, limit, **filters))
            cases = response.items
        else:
            cases = library.fix(error, limit=limit, **filters)
            page(_fix_lines(library, cases) if cases else [clean(cases.searched)])
    if not cases:
        raise typer.Exit(3)


@app.command(epilog="Example: backlore lessons >> AGENTS.md")
def lessons(
    project: Annotated[str, typer.Option(metavar="DIR", help="A project's folder or name.")] = ".",
    branch: options.Branch = None,
    since: options.Since = None,
    json: options.Json = False,
) -> None:
    """Print this project's real commands and repeated cures, for AGENTS.md.

    Each line is borne out by at least two sessions, and cites one. No file is written.
    """
    with Library.open() as library:
        found = library.lessons(project=project, branch=branch, since=since)
    if json:
        print_json(found)
    elif found.markdown:
        sys.stdout.write(clean(found.markdown))
    else:
        print(f"No two sessions of {clean(found.project)} share a check or a cure yet.", file=sys.stderr)
        print("Name another project with --project, or run `backlore sync`.", file=sys.stderr)
    if not found.markdown:
        raise typer.Exit(3)


@app.command(epilog='Example: codex "$(backlore handoff --budget 1500)"')
def handoff(
    session: Annotated[
        str | None,
        typer.Argument(
            metavar="[SESSION]",
            help="[default: this folder's latest]",
            show_default=False,
            autocompletion=completion.sessions,
        ),
    ] = None,
    budget: Annotated[int, typer.Option(metavar="TOKENS", help="The most that the brief may take.")] = 2000,
    share: Annotated[bool, typer.Option("--share", help="Also put it on the board.")] = False,
    json: options.Json = False,
) -> None:
    """Print a Markdown brief from which another agent can carry on a session.

    It holds the goal, the latest request, open tasks, commits, what still fails, the main files and the last answer.
    """
    with Library.open() as library:
        brief = library.handoff(session or library.latest_sessions(caller=Caller.from_environment().session)[0], budget)
    if share:
        shared = library.share_handoff(brief)
        print(*shared.warnings, f"Shared as hand-off {shared.entry.id}.", sep="\n", file=sys.stderr)
    if json:
        print_json(brief)
    else:
        sys.stdout.write(clean(brief.markdown))


def _piped_text() -> Iterator[str]:
    import codecs

    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("There is no error text.", "Give it in quotes, or pipe it in: pytest 2>&1 | backlore fix")
    return codecs.iterdecode(iter(lambda: sys.stdin.buffer.read(1 << 16), b""), "utf-8-sig", "replace")


def _fix_lines(library: Library, cases: "Results[Case]") -> Iterator[str]:
    for case in cases:
        yield from (*case_lines(library, case, paint, _DIFF_LINES), "")
    shown, first = counted(cases.total, "case"), cases[0].failure
    shown = f"{len(cases)} of {shown}; --limit shows more" if cases.more else shown
    yield paint(f"{shown}.", "dim")
    yield paint(f"Open one: backlore show {library.short_name(first.session)} --around {first.result}", "dim")
