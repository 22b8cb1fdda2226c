"""This module defines `backlore blame`, `recap`, `quota` and `statusline`."""

import sys
from typing import Annotated

import typer

from ...engine.library import FilterArguments, Library
from ...schemas.text import clean, counted
from . import options
from .terminal import page, paint, print_json, table_lines

app = typer.Typer()
_BLAME_EXAMPLES = """\b
Examples:
  backlore blame src/cart.py:42
  backlore blame src/cart.py:10-30
  backlore blame HEAD~2
"""


@app.command(epilog=_BLAME_EXAMPLES)
def blame(
    target: Annotated[str, typer.Argument(metavar="FILE[:LINE[-LINE]] | COMMIT", show_default=False)],
    json: options.Json = False,
) -> None:
    """Show the session, the prompt and the edit behind lines or a commit.

    Lines may have moved or been reformatted since. The exit status is 3 if no log explains any of it.
    """
    from ..blame_text import blame_lines, is_known

    with Library.open() as library:
        found = library.blame(target)
        if json:
            print_json(found)
        else:
            hint = "Open one: backlore show SESSION --around N" if is_known(found) else library.sync_age
            page([*blame_lines(library, found, paint, with_text=True), paint(hint, "dim")])
    if not is_known(found):
        raise typer.Exit(3)


@app.command(epilog='Example: backlore recap --since "last week" --until "last week"')
def recap(
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="[default: the last day of work before today]")
    ] = None,
    until: options.Until = None,
    agent: options.Agent = None,
    project: options.Project = None,
    host: options.Host = None,
    branch: options.Branch = None,
    json: options.Json = False,
) -> None:
    """Print a stand-up in Markdown: what was asked, done and left open, by project.

    It only quotes the logs, with likely secrets masked.
    """
    filters = FilterArguments(agent=agent, project=project, host=host, branch=branch, since=since, until=until)
    with Library.open() as library:
        found = library.recap(**filters)
        if json:
            print_json(found)
        elif found.projects:
            sys.stdout.write(clean(found.markdown))
        else:
            print(f"No session was active then. {library.sync_age}", file=sys.stderr)
            print("Widen --since, or run `backlore sync`.", file=sys.stderr)
    if not found.projects:
        raise typer.Exit(3)


@app.command(epilog="Example: backlore quota --agent codex --since 7d")
def quota(
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Past windows to show.  [default: 10, or all with --json]")
    ] = None,
    json: options.Json = False,
) -> None:
    """Show how much of each agent's five-hour and weekly windows is used, and past windows.

    A percentage is shown only where the agent stated one. Claude Code does so only to `backlore statusline`.
    """
    from ..quota_text import current_lines, past_table

    with Library.open() as library:
        most = limit if limit is not None else sys.maxsize if json else 10
        found = library.quota(agent=agent, since=since, until=until, limit=most)
        synced = library.sync_age
    if json:
        print_json(found)
        return
    lines = [paint(line) if line.startswith(" ") else paint(line, "bold") for line in current_lines(found)]
    table, more = past_table(found), found.past_count - len(found.past)
    past = ["", *table_lines(table.columns, table.rows)] if found.past else []
    notes = [more and f"{counted(more, 'earlier window')}: add --limit {found.past_count}.", table.note, synced]
    page([*(lines or ["No window is running."]), *past, "", *(paint(note, "dim") for note in notes if note)])


@app.command(epilog='In settings.json: "statusLine": {"type": "command", "command": "backlore statusline"}')
def statusline() -> None:
    """Print one line for Claude Code's status line, and keep its limits for `quota`.

    The line has the model, the context used, the session's cost and each limit with its reset.
    """
    from ..hooks.statusline import print_status_line

    print_status_line()
