"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.places import from_here

if TYPE_CHECKING:
    from ...engine.sessions import Filters

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Agent = Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent: codex, claude-code, dsh, …")]
Project = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Only this folder and those below it (. for here), or a project's name."),
]
Host = Annotated[str | None, typer.Option(metavar="NAME", help="Only this SSH host, or `local`.")]
SessionName = Annotated[str | None, typer.Option("--session", metavar="ID", help="Only this session.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="From this time on: 7d, 12h, yesterday, 2026-10-30.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to this time; a date includes its day.")]


def filters(
    *,
    agent: str | None = None,
    project: str | None = None,
    host: str | None = None,
    session: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> "Filters":
    from ...engine.sessions import Filters

    project = project and from_here(project)
    return Filters.typed(agent=agent, project=project, host=host, session=session, since=since, until=until)
