"""This module defines `backlore recipe`, `fields` and `schema`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...engine.compat.insights.recipes.run import RECIPES, recipe_named
from ...engine.compat.insights.requests import Insights, resources
from ...engine.library import FilterArguments, Library
from ...schemas.errors import UsageError
from ...schemas.text import counted
from . import options
from .terminal import page, paint, print_json, table_lines

if TYPE_CHECKING:
    from ...schemas.recipes import RecipeResponse

app = typer.Typer()
_RECIPE_EXAMPLES = """\b
Examples:
  backlore recipe
  backlore recipe failure-chains --since 30d --project .
  backlore recipe activity-shifts --by day
  backlore recipe solution-recall connection pool timeout
"""
_USES = {"S": "select", "F": "filter", "G": "group", "O": "sort"}


@app.command(epilog=_RECIPE_EXAMPLES)
def recipe(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Without it, list the recipes.")] = None,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[TEXT]", help="What to look for, in the recipes that search.")
    ] = None,
    agent: options.Agent = None,
    project: options.Project = None,
    host: options.Host = None,
    session: options.SessionName = None,
    branch: options.Branch = None,
    tag: options.Tag = None,
    starred: options.Starred = False,
    since: options.Since = None,
    until: options.Until = None,
    by: Annotated[str | None, typer.Option(metavar="GROUP", help="What a row is, where there is a choice.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=50, help="Rows.")] = 20,
    json: options.Json = False,
) -> None:
    """Answer a standing question about your history, as a table.

    The exit status is 3 if the answer is empty.
    """
    if name is None:
        _list_recipes(json)
        return
    filters = FilterArguments(agent=agent, project=project, host=host, session=session, since=since, until=until)
    filters |= FilterArguments(branch=branch, tag=tag, starred=starred)
    name = recipe_named(name.strip().lower().replace("_", "-")).name
    with Library.open() as library:
        insights = Insights(library)
        response = insights.ask(name, " ".join(words or []), by, limit, details=json, **filters)
        if json:
            print_json(response)
        elif response.items:
            table = insights.table(response)
            notes = [paint(note, "dim") for note in (table.note, *_gaps(response)) if note]
            page([*table_lines(table.columns, table.rows), *(["", *notes] if notes else [])])
        else:
            wider = "Try it with fewer filters. " if any(filters.values()) else ""
            print(paint(f"{name} found nothing.", "bold"))
            print(wider + library.sync_age)
    if not response.items:
        raise typer.Exit(3)


@app.command(epilog="Example: backlore fields capability-use")
def fields(
    resource: Annotated[str | None, typer.Argument(metavar="[RESOURCE]", help="Without it, list them all.")] = None,
    json: options.Json = False,
) -> None:
    """List the resources and fields that `insights query` knows."""

    wanted = resource and resource.strip().lower().replace("_", "-")
    chosen = [found for name, found in resources().items() if wanted in (None, name, f"{name}s")]
    if not chosen:
        raise UsageError(f"{resource!r} is not a resource.", f"Use one of {', '.join(resources())}.")
    described = {found.name: list(map(_described, usable)) for found, usable in chosen}
    if json:
        print_json(described)
        return
    lines = []
    for found, _ in chosen:
        rows = [_field_row(field) for field in described[found.name]]
        lines += [f"{paint(found.name, 'bold', 'cyan')}: {found.note}", ""]
        lines += [*table_lines(("field", "type", "use", "meaning"), rows, cut=False), ""]
    page([*lines, paint("Use: S select, F filter, G group, O sort. A type with ? may be null.", "dim")])


def _described(field: Any) -> dict[str, Any]:
    return {
        "name": field.name,
        "type": field.type,
        "nullable": field.nullable,
        "uses": [_USES[use] for use in field.uses],
        "operators": field.operators,
        "values": field.names and list(field.names.values()),
        "method": field.method,
        "note": field.note,
    }


def _field_row(field: dict[str, Any]) -> tuple[str, ...]:
    values = field["values"] and f"One of {', '.join(field['values'])}."
    meaning = " ".join(filter(None, (field["note"], values, field["method"] and f"Derived by {field['method']}.")))
    uses = "".join(letter for letter, use in _USES.items() if use in field["uses"])
    return field["name"], field["type"] + ("?" if field["nullable"] else ""), uses, meaning


def _list_recipes(json: bool) -> None:

    if json:
        print_json([{"name": recipe.name, "question": recipe.question} for recipe in RECIPES.values()])
        return
    by_name = {recipe.name.removesuffix("@1"): recipe for recipe in RECIPES.values()}
    rows = [(name, recipe.question) for name, recipe in by_name.items()]
    examples = [f"  backlore recipe {name} {recipe.example}" for name, recipe in by_name.items() if recipe.example]
    notes = ["Each takes --since, --until, --project and --agent. Some take more:", *examples]
    page([*table_lines(("recipe", "question"), rows, cut=False), "", *(paint(note, "dim") for note in notes)])


def _gaps(response: "RecipeResponse[Any]") -> list[str]:
    """Return notes on what the table leaves out."""
    notes, matching, history = [], response.coverage.matching, response.coverage.indexed_history
    if response.truncated:
        shown = f"Showing {len(response.items)} of {int(response.total_item_count):,}."
        notes.append(
            f"{shown} Narrow with --since or --project{', or raise --limit' if len(response.items) < 50 else ''}."
        )
    partial = (
        matching.summary_record_count,
        matching.unloaded_record_count,
        matching.truncated_record_count,
        matching.unavailable_record_count,
    )
    if events := sum(map(int, partial)):
        notes.append(f"Not held in full: {counted(events, 'event')} in scope (cut, summarised or unreadable).")
    hidden = (
        history.excluded_session_count,
        history.pending_purge_session_count,
        history.purged_session_count,
        history.unknown_eligibility_session_count,
    )
    if sessions := sum(map(int, hidden)):
        notes.append(f"Left out: {counted(sessions, 'session')} of the store (excluded, or not recognised).")
    return notes


@app.command(epilog="Example: backlore schema query-request")
def schema(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A format's name or its `format` value.")] = None,
) -> None:
    """Print the JSON Schema of a format, or list the formats."""
    import msgspec

    from ...schemas.json_text import json_schema
    from ..formats import FORMATS, format_named

    if name is None:
        page(table_lines((), [(name, format_.note) for name, format_ in FORMATS.items()], cut=False, styles=["bold"]))
    else:
        print(msgspec.json.format(msgspec.json.encode(json_schema(format_named(name).shape))).decode())
