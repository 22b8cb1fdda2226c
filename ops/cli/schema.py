"""`backlore schema`."""

from typing import Annotated

import typer

from .terminal import pad, page, paint

app = typer.Typer()


@app.command(epilog="Example: backlore schema query-request")
def schema(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A format's name or its `format` value.")] = None,
) -> None:
    """Print the JSON Schema of a format, or list the formats."""
    import msgspec

    from ...schemas.json_schema import json_schema
    from ..formats import FORMATS, format_named

    if name is None:
        width = max(map(len, FORMATS)) + 2
        page(paint(pad(name, width), "bold") + format_.note for name, format_ in FORMATS.items())
    else:
        print(msgspec.json.format(msgspec.json.encode(json_schema(format_named(name).shape))).decode())
