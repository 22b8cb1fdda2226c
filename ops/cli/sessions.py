"""This module defines `backlore list` and `backlore show`."""

import sys
from typing import Annotated

import typer

from ...engine.compat.hub.index import rebuild_other_version
from ...engine.library import FilterArguments, Library
from ...schemas.errors import RemoteReadFailed, UsageError
from ...schemas.hub import SessionList
from ...schemas.json_text import encoded, object_with_list
from ...schemas.places import Places
from ...schemas.text import clean
from . import options
from .terminal import page, paint, print_json_pieces, table_lines, when

app = typer.Typer()
_MESSAGES, _MESSAGES_AROUND = 200, 20


@app.command("list", epilog="Example: backlore list --project . --since 7d")
def list_(
    q: Annotated[
        str | None, typer.Option("--q", metavar="TEXT", help="Only if in the title, folder, id, agent or prompts.")
    ] = None,
    agent: options.Agent = None,
    project: options.Project = None,
    host: options.Host = None,
    branch: options.Branch = None,
    tag: options.Tag = None,
    starred: options.Starred = False,
    since: options.Since = None,
    until: options.Until = None,
    local: Annotated[bool, typer.Option("--local", help="Only this machine's.")] = False,
    remote: Annotated[bool, typer.Option("--remote", help="Only those on SSH hosts.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Sessions to list.")] = 50,
    json: options.Json = False,
) -> None:
    """List sessions, newest first."""
    from ...engine.compat.hub.catalog import Catalog

    filters = FilterArguments(agent=agent, project=project, host=host, since=since, until=until)
    filters |= FilterArguments(branch=branch, tag=tag, starred=starred)
    with Library.open() as library:
        guard_version(library.places)
        catalog, lines = Catalog(library), []
        found = catalog.fitting(filters, q, remote=None if local == remote else remote)
        if json:
            sessions = encoded(map(catalog.listed_session, found[:limit]))
            print_json_pieces(object_with_list(SessionList(len(found), []), "sessions", sessions))
        elif not found:
            synced = f" The store was last synced {when(catalog.synced_at)}." if catalog.synced_at else ""
            lines.append(f"No session fits.{synced}")
        else:
            lines += table_lines((), list(map(catalog.row, found[:limit])), styles=("cyan", "dim", "magenta"))
            if len(found) > limit:
                lines.append(paint(f"{limit:,} of {len(found):,} sessions; --limit shows more.", "dim"))
    page(lines)
    if not found:
        raise typer.Exit(3)


@app.command(epilog="Example: backlore show codex:01a2ae3f-2e --around 31")
def show(
    session: options.OptionalSession = None,
    id_: Annotated[str | None, typer.Option("--id", metavar="SESSION", help="The same as the argument.")] = None,
    around: Annotated[int | None, typer.Option(min=0, metavar="POSITION", help="Open at a search hit.")] = None,
    start: Annotated[
        int, typer.Option("--from", min=0, metavar="POSITION", help="Begin here.", show_default=False)
    ] = 0,
    max_messages: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"[default: {_MESSAGES}, or {_MESSAGES_AROUND} around a hit]")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Unfold tool calls, thinking and injected context.")] = False,
    json: options.Json = False,
) -> None:
    """Read a session's transcript."""
    from ...engine.compat.hub.transcripts import transcript_json
    from .transcript import transcript_lines

    if not (name := session or id_):
        raise UsageError("Which session? None was named.", "Run `backlore list`, then `backlore show SESSION`.")
    limit = min(max_messages or (_MESSAGES if around is None else _MESSAGES_AROUND), 1 << 32)
    with Library.open() as library:
        # A position counts within the windows that were searched, and means another event once the gap is filled.
        fetch_ms = _fetch(library.places, name) if around is None and not start else None
        if json:
            pieces = transcript_json(
                library, name, limit, start=start, around=around, fetch_ms=fetch_ms, with_common_keys=True
            )
            return print_json_pieces(pieces)
        lines = list(transcript_lines(library, name, limit, start=start, around=around, full=full))
    return page(lines)


def _fetch(places: Places, name: str) -> int | None:
    """Fetch a remote session's text. If the host fails, only warn as long as the store holds a part of it."""
    from ..remote_text import fetch_text

    try:
        return fetch_text(places, name)
    except RemoteReadFailed as error:
        if not error.stale:
            raise
        print(clean(f"backlore: {error.problem}"), file=sys.stderr)
        return None


def guard_version(places: Places) -> None:
    """Rebuild the hub's index.json if it is of another version, and say so."""
    if notice := rebuild_other_version(places):
        print(notice, file=sys.stderr)
