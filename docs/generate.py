"""Writes the reference pages from the commands' help and the field registry. `--check` only says if they are stale."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from backlore.engine.query.registry import RESOURCES, Field
from backlore.ops.cli.commands import build

USES = {"S": "select", "F": "filter", "G": "group", "O": "sort"}


def commands() -> Iterator[str]:
    yield "# Commands\n\nGenerated from `--help` by `docs/generate.py`.\n"
    yield from help_of(get_command(build()), "backlore", None)


def help_of(command: Any, name: str, parent: Any) -> Iterator[str]:
    settings = command.context_settings | {"terminal_width": 100}
    context = command.context_class(command, info_name=name, parent=parent, **settings)
    yield f"## {context.command_path}\n\n```\n{command.get_help(context)}\n```\n"
    for child_name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from help_of(child, child_name, context)


def fields() -> Iterator[str]:
    yield "# Fields\n\nGenerated from the field registry by `docs/generate.py`."
    yield "[Insights](insights.md) explains the requests that use them. A type with `?` may be null.\n"
    public = {name: [field for field in it.fields.values() if field.uses] for name, it in RESOURCES.items()}
    shared = [field for field in public["event"] if all(field in others for others in public.values())]
    yield "## Every resource\n"
    yield from table(shared)
    for name, own in public.items():
        key = ", ".join(f"`{field}`" for field in RESOURCES[name].key)
        yield f"## {name}\n\n{RESOURCES[name].note} Key: {key}.\n"
        yield from table([field for field in own if field not in shared])
    yield "## Operators\n\n| Type | Operators |\n| --- | --- |"
    operators = {field.type: field.operators for own in public.values() for field in own if field.operators}
    yield from (f"| {type_} | {', '.join(f'`{op}`' for op in ops)} |" for type_, ops in sorted(operators.items()))


def table(listed: list[Field]) -> Iterator[str]:
    yield "| Field | Type | Use | Meaning |\n| --- | --- | --- | --- |"
    for field in listed:
        meaning = field.note
        if field.names:
            meaning += f" Values: {', '.join(f'`{name}`' for name in field.names.values())}."
        if field.method:
            meaning += f" Derived by `{field.method}`."
        uses = ", ".join(USES[use] for use in field.uses)
        yield f"| `{field.name}` | {field.type}{'?' if field.nullable else ''} | {uses} | {meaning} |"
    yield ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is stale")
    parser.add_argument("--into", type=Path, default=Path(__file__).parent, help="the folder of the pages")
    options, stale = parser.parse_args(), []
    for name, lines in (("commands.md", commands()), ("fields.md", fields())):
        page, text = options.into / name, "\n".join(lines).rstrip() + "\n"
        if not options.check:
            page.write_text(text, "utf-8")
        elif not page.exists() or page.read_text("utf-8") != text:
            stale.append(name)
    if stale:
        sys.exit(f"Stale: {', '.join(stale)}. Run `python docs/generate.py`.")


if __name__ == "__main__":
    main()
