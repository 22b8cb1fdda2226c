"""`backlore fix`, `cost` and `handoff`."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.errors import UsageError
from ...schemas.places import Places
from . import options
from .tables import table_lines
from .terminal import clean, counted, page, paint, print_json

if TYPE_CHECKING:
    from ...engine.store.snapshot import Snapshot
    from ...schemas.recall import FixCase
    from ...schemas.recipes import RecipeResponse

app = typer.Typer()
_DIFF_LINES = 30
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
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Find earlier failures like this one, and what was done until the command passed.

    Paths, numbers, colours and surrounding output may differ. Cases that ended in a pass come first. The exit status is
    3 if there is none.
    """
    from ...engine.recipes.asking import ask_recipe
    from ...engine.recipes.own.alike import condensed
    from ...engine.recipes.own.fix import FIX_RECALL, nothing_alike
    from ...engine.store.snapshot import open_snapshot

    filters = options.filters(agent=agent, project=project, host=host, since=since, until=until)
    text = condensed([" ".join(words)] if words and words != ["-"] else _piped_text())
    with open_snapshot(Places.from_environment()) as snapshot:
        response = ask_recipe(snapshot, FIX_RECALL, filters, text, None, limit, details=True)
        if json:
            print_json(response)
        else:
            page(_fix_lines(snapshot, response) if response.items else [clean(nothing_alike(snapshot, text, filters))])
    if not response.items:
        raise typer.Exit(3)


@app.command(epilog="Example: backlore cost --by model --since 30d")
def cost(
    by: Annotated[
        str, typer.Option(metavar="GROUP", help="day, week, month, project, model, agent or session.")
    ] = "day",
    agent: options.Agent = None,
    project: options.Project = None,
    host: options.Host = None,
    session: options.SessionName = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rows to show.  [default: 31, or all with --json]")
    ] = None,
    json: options.Json = False,
) -> None:
    """Show tokens and their estimated price.

    Days are those of your time zone, and a sub-agent counts with the session that started it. A model without a price
    is shown as unpriced; config.toml can price it.
    """
    from ...engine.recipes.own.cost import cost_report, cost_table
    from ...engine.recipes.own.scopes import scope_of
    from ...engine.recipes.tables import Names
    from ...engine.store.snapshot import open_snapshot

    filters = options.filters(agent=agent, project=project, host=host, session=session, since=since, until=until)
    with open_snapshot(Places.from_environment()) as snapshot:
        report = cost_report(scope_of(snapshot, filters), by, limit or (None if json else 31))
        if json:
            print_json(report)
        elif not report.rows:
            print("No response with recorded tokens fits. Widen the filters, or run `backlore sync`.")
        else:
            table = cost_table(Names(snapshot), [*report.rows, report.total], report.by)
            more = int(report.row_count) - len(report.rows)
            left_out = f"The total includes {counted(more, 'more row')}: add --limit {report.row_count}."
            notes = [paint(note, "dim") for note in (*[left_out] * (more > 0), table.note)]
            page([*table_lines(table.columns, table.rows, snapshot.clock), "", *notes])
    if not report.rows:
        raise typer.Exit(3)


@app.command(epilog='Example: codex "$(backlore handoff --budget 1500)"')
def handoff(
    session: Annotated[
        str | None, typer.Argument(metavar="[SESSION]", help="[default: this folder's latest]", show_default=False)
    ] = None,
    budget: Annotated[int, typer.Option(metavar="TOKENS", help="The most that the brief may take.")] = 2000,
    share: Annotated[bool, typer.Option("--share", help="Also put it on the board.")] = False,
    json: options.Json = False,
) -> None:
    """Print a Markdown brief from which another agent can carry on a session.

    It holds the goal, later instructions, the files changed, the commands still failing, the last answer and the
    board's digest.
    """
    from ...engine import handoff as briefs
    from ...engine.sessions import find_session
    from ...engine.store.snapshot import open_snapshot

    places = Places.from_environment()
    with open_snapshot(places) as snapshot:
        chosen = find_session(snapshot, session) if session else briefs.recent_sessions(snapshot, os.getcwd(), 1)[0]
        brief = briefs.handoff(snapshot, chosen, budget)
    if share:
        shared = briefs.share(places, brief)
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


def _fix_lines(snapshot: "Snapshot", response: "RecipeResponse[FixCase]") -> Iterator[str]:
    from ...engine.recipes.tables import Names
    from ..fix_text import case_lines

    names, source = Names(snapshot), response.items[0].failure.source
    for case in response.items:
        yield from case_lines(names, case, paint, _DIFF_LINES)
        yield ""
    shown = f"{len(response.items)} of " * response.truncated + counted(int(response.total_item_count), "case")
    more = "; --limit shows more" * response.truncated
    yield paint(f"{shown}{more}. This is what followed each failure, which need not be what cured it.", "dim")
    yield paint(f"Open one: backlore show {names.session(source.evidence.event_key)} --around {source.position}", "dim")
