"""This module defines `backlore cost`."""

import sys
from typing import Annotated

import typer

from ...engine.compat.insights.requests import Insights
from ...engine.library import FilterArguments, Library
from ...schemas.errors import UsageError
from ...schemas.text import counted
from . import completion, options
from .terminal import page, paint, print_json, table_lines

app = typer.Typer()
_GROUPINGS = "day, week, month, project, model, agent, session, branch, pr, subagent, skill or host; or two: day,model."
_EXAMPLES = """\b
Examples:
  backlore cost --by model --since 30d
  backlore cost --by project,branch --since "last month" --until "last month" --csv
"""


@app.command(epilog=_EXAMPLES)
def cost(
    by: Annotated[str, typer.Option(metavar="GROUP", help=_GROUPINGS, autocompletion=completion.groupings)] = "day",
    agent: options.Agent = None,
    project: options.Project = None,
    host: options.Host = None,
    session: options.SessionName = None,
    branch: options.Branch = None,
    tag: options.Tag = None,
    starred: options.Starred = False,
    since: options.Since = None,
    until: options.Until = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rows to show.  [default: 31, or all with --json or --csv]")
    ] = None,
    json: options.Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, without a total.")] = False,
) -> None:
    """Show tokens and their estimated price.

    Days are those of your time zone, and a sub-agent counts with the session that started it. A model without a price
    is shown as unpriced; config.toml can price it.
    """
    filters = FilterArguments(agent=agent, project=project, host=host, session=session, since=since, until=until)
    filters |= FilterArguments(branch=branch, tag=tag, starred=starred)
    if json and csv:
        raise UsageError("cost prints either JSON or CSV.", "Give one of --json and --csv.")
    with Library.open() as library:
        found = library.cost(by, limit=limit or (None if json or csv else 31), **filters)
        sheet = Insights(library).costs_csv(found) if csv else ""
        report, table = Insights(library).costs(found)
    if json:
        print_json(report)
    elif csv:
        sys.stdout.buffer.write(sheet.encode())
    elif not found.rows:
        print("No response with recorded tokens fits. Widen the filters, or run `backlore sync`.")
    else:
        more = found.row_count - len(found.rows)
        left_out = more and f"The total includes {counted(more, 'more row')}: add --limit {found.row_count}."
        notes = [paint(note, "dim") for note in (left_out, table.note) if note]
        page([*table_lines(table.columns, table.rows), "", *notes])
    if not found.rows:
        raise typer.Exit(3)
