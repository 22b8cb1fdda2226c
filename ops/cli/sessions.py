"""`backlore list` and `backlore show`."""

import sys
from typing import Annotated

import typer

from ...schemas.errors import RemoteReadFailed, UsageError
from ...schemas.places import Places
from . import options
from .terminal import clean, page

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
    since: options.Since = None,
    until: options.Until = None,
    local: Annotated[bool, typer.Option("--local", help="Only this machine's.")] = False,
    remote: Annotated[bool, typer.Option("--remote", help="Only those on SSH hosts.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Sessions to list.")] = 50,
    json: options.Json = False,
) -> None:
    """List sessions, newest first."""
    from .listing import print_sessions

    filters = options.filters(agent=agent, project=project, host=host, since=since, until=until)
    if not print_sessions(filters, limit, containing=q, remote=None if local == remote else remote, json=json):
        raise typer.Exit(3)


@app.command(epilog="Example: backlore show codex:01a2ae3f-2e --around 31")
def show(
    session: Annotated[
        str | None, typer.Argument(metavar="SESSION", help="agent:id or the id, or a unique prefix of either.")
    ] = None,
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
    from ...engine.hub.transcripts import transcript_json
    from ...engine.sessions import find_session
    from ...engine.store.snapshot import open_snapshot
    from .listing import print_json_pieces
    from .transcript import transcript_lines

    if not (name := session or id_):
        raise UsageError("Which session? None was named.", "Run `backlore list`, then `backlore show SESSION`.")
    limit = min(max_messages or (_MESSAGES if around is None else _MESSAGES_AROUND), 1 << 32)
    places = Places.from_environment()
    # A position counts within the windows that were searched, and means another event once the gap is filled.
    fetch_ms = _fetch(places, name) if around is None and not start else None
    with open_snapshot(places) as snapshot:
        found = find_session(snapshot, name)
        if json:
            pieces = transcript_json(snapshot, found, limit, start=start, around=around, fetch_ms=fetch_ms)
            return print_json_pieces(pieces)
        lines = list(transcript_lines(snapshot, found, limit, start=start, around=around, full=full))
    return page(lines)


def _fetch(places: Places, name: str) -> int | None:
    """If the host fails, what the store holds is shown all the same."""
    from ..remote_text import fetch_text

    try:
        return fetch_text(places, name)
    except RemoteReadFailed as error:
        if not error.stale:
            raise
        print(clean(f"backlore: {error.problem}"), file=sys.stderr)
        return None
