"""`backlore list` and `backlore show`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.errors import UsageError
from ...schemas.facts import Scope
from ...schemas.places import Places
from . import options
from .terminal import cells, columns, fit, pad, page, paint, print_json, when

if TYPE_CHECKING:
    from ...engine.sessions import Session
    from ...engine.store.snapshot import Snapshot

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
    from ...engine.hub.sessions import hub_session, list_sessions
    from ...engine.store.snapshot import open_snapshot
    from ...schemas.hub import SessionList

    filters = options.filters(agent=agent, project=project, host=host, since=since, until=until)
    with open_snapshot(Places.from_environment()) as snapshot:
        total, sessions = list_sessions(
            snapshot, filters, limit, containing=q, remote=None if local == remote else remote
        )
        if json:
            print_json(SessionList(total, [hub_session(snapshot, session) for session in sessions]))
        elif sessions:
            page(_listing(snapshot, total, sessions))
        else:
            print(f"No session fits. The store was last synced {when(snapshot.synced_at, snapshot.clock)}.")
    if not total:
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
    from ...engine.hub.transcripts import hub_transcript
    from ...engine.sessions import find_session
    from ...engine.store.snapshot import open_snapshot
    from .transcript import transcript_lines

    if not (name := session or id_):
        raise UsageError("Which session? None was named.", "Run `backlore list`, then `backlore show SESSION`.")
    limit = min(max_messages or (_MESSAGES if around is None else _MESSAGES_AROUND), 1 << 32)
    with open_snapshot(Places.from_environment()) as snapshot:
        found = find_session(snapshot, name)
        if json:
            return print_json(hub_transcript(snapshot, found, limit, start=start, around=around))
        lines = list(transcript_lines(snapshot, found, limit, start=start, around=around, full=full))
    return page(lines)


def _listing(snapshot: "Snapshot", total: int, sessions: "list[Session]") -> Iterator[str]:
    from ...engine.sessions import short_names
    from ...schemas.paths import last_segment

    names, width = short_names(snapshot, sessions), columns()
    rows = [
        (
            fit(names[session.id], None),
            when(session.ended_at, snapshot.clock),
            fit(":".join(filter(None, (session.host, session.cwd and last_segment(session.cwd)))) or "-", width and 24),
        )
        for session in sessions
    ]
    widths = [max(cells(row[n]) for row in rows) for n in range(3)]
    for session, row in zip(sessions, rows, strict=True):
        title = fit(
            "↳ " * (session.scope == Scope.SUBAGENT) + session.title, width and max(20, width - sum(widths) - 7)
        )
        yield "  ".join([*map(paint, map(pad, row, widths), ("cyan", "dim", "magenta")), paint(title)])
    if total > len(sessions):
        yield paint(f"{len(sessions):,} of {total:,} sessions; --limit shows more.", "dim")
