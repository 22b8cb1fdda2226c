"""This module defines `backlore star`, `tag` and `rename`."""

from typing import Annotated

import typer

from ...engine.library import Library, Session
from ...schemas.errors import UsageError
from ...schemas.everyday import Marked
from ...schemas.text import counted
from . import completion, options
from .terminal import page, paint, print_json, table_lines

app = typer.Typer()


@app.command(epilog="Example: backlore star codex:01a2ae3f-2e && backlore list --starred")
def star(
    session: options.SessionArgument,
    remove: Annotated[bool, typer.Option("--remove", help="Take the star away.")] = False,
    json: options.Json = False,
) -> None:
    """Star a session."""
    with Library.open() as library:
        _show(library, library.mark(session, starred=not remove), json=json)


@app.command(epilog="Example: backlore tag codex:01a2ae3f-2e billing incident && backlore list --tag billing")
def tag(
    session: options.OptionalSession = None,
    tags: Annotated[list[str] | None, typer.Argument(metavar="[TAG]...", autocompletion=completion.tags)] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take these tags away.")] = False,
    json: options.Json = False,
) -> None:
    """Tag a session, or list the tags."""
    if (remove and not tags) or (tags and not "".join(tags).strip(" ,#")):
        raise UsageError("Which tag? None was named.", "Give it after the session: backlore tag SESSION TAG")
    with Library.open() as library:
        if session is None:
            return _list_tags(library.tags(), json=json)
        if not tags:
            return _show(library, library.session(session), json=json)
        marked = library.mark(session, remove_tags=tags) if remove else library.mark(session, add_tags=tags)
        return _show(library, marked, json=json)


@app.command(epilog="Example: backlore rename codex:01a2ae3f-2e Why the discount was added twice")
def rename(
    session: options.SessionArgument,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TITLE]")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Bring its own title back.")] = False,
    json: options.Json = False,
) -> None:
    """Give a session a title of your own. Its log is not changed."""
    if remove == bool(title := " ".join(words or []).strip()):
        raise UsageError("rename takes either a title or --remove.", "Run `backlore rename --help`.")
    with Library.open() as library:
        _show(library, library.mark(session, title=title), json=json)


def _show(library: Library, session: Session, *, json: bool) -> None:
    if json:
        print_json(Marked(session.name, session.title, session.starred, list(session.tags)))
    else:
        parts = (paint(library.short_name(session), "cyan"), paint(session.marks_text, "yellow"), paint(session.title))
        print("  ".join(filter(None, parts)))


def _list_tags(counts: dict[str, int], *, json: bool) -> None:
    if json:
        print_json({"tags": [{"tag": name, "sessions": count} for name, count in counts.items()]})
    elif counts:
        page(table_lines((), [(f"#{name}", counted(count, "session")) for name, count in counts.items()], cut=False))
    else:
        print("No session has a tag. Add one with `backlore tag SESSION TAG`.")
