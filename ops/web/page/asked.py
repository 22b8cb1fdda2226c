"""This module reads a request's parameters in the engine's terms, and makes the route that most answers need."""

from collections.abc import Callable
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.library import NO_PROJECT, FilterArguments, Library, Session
from ....schemas.errors import UsageError
from ..replies import json_reply, number, reading

_FILTERS = ("agent", "project", "host", "session", "branch", "tag", "starred", "since", "until")
_COMMITS_NAMED = 5
# As `project`, this means the sessions that have none.
WITHOUT_PROJECT = "-"


class Asked:
    """This class holds a request and the library that answers it."""

    def __init__(self, request: Request, library: Library) -> None:
        self.request, self.library = request, library

    def text(self, name: str) -> str | None:
        """Return a parameter, or None if it is missing or blank."""
        value = self.request.query_params.get(name, "")
        return value if value.strip() else None

    def number(self, name: str, default: int = 0) -> int:
        return number(self.request, name, default)

    def limit(self, default: int, most: int) -> int:
        return min(max(self.number("limit", default), 1), most)

    def choice(self, name: str, options: tuple[str, ...]) -> str:
        """Return a parameter that must be one of the options. The first is the default."""
        if (value := self.text(name) or options[0]) not in options:
            raise UsageError(f"{name} cannot be {value[:40]!r}.", f"Use one of {', '.join(options)}.")
        return value

    @property
    def filters(self) -> FilterArguments:
        """Return the filters. With `only`, the project is meant without those below it."""
        filters: dict[str, Any] = {name: self.text(name) for name in _FILTERS}
        filters["starred"] = bool(filters["starred"])
        if filters["project"] == WITHOUT_PROJECT:
            filters["project"] = NO_PROJECT
        elif self.text("only") and filters["project"]:
            filters["project"] = self.library.project(filters["project"])
        return cast(FilterArguments, filters)

    @property
    def session(self) -> Session:
        if not (name := self.text("id")):
            raise UsageError("The address names no session.", "Choose one on the home page.")
        return self.library.session(name)

    def row(self, session: Session) -> dict[str, Any]:
        """Return a session as the page names it."""
        project = self.library.project_of(session)
        return {
            "name": session.name,
            "title": session.title,
            "agent": session.agent,
            "host": session.host,
            "project": project and project.path,
            "projectName": project and self.library.project_name(project),
            "at": session.ended_at,
            "starred": session.starred,
            "tags": session.tags,
        }

    def listed(self, session: Session) -> dict[str, Any]:
        """Return a session as a list shows it, with what came of it."""
        outcome = self.library.outcome(session)
        return self.row(session) | {
            "prompts": outcome.prompts,
            "branch": outcome.branch,
            "commits": len(outcome.commits),
            "latestCommits": [commit.subject or commit.name for commit in outcome.commits[:_COMMITS_NAMED]],
            "pullRequests": [{"address": one.name, "title": one.subject} for one in outcome.pull_requests],
        }


def json_route(path: str, answer: Callable[[Asked], object], method: str = "GET") -> Route:
    """Return a route that answers from one snapshot of the store."""

    async def endpoint(request: Request) -> Response:
        return await reading(request, lambda library: json_reply(answer(Asked(request, library))))

    return Route(path, endpoint, methods=[method])
