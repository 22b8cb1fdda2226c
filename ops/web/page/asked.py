"""A request's parameters in the engine's terms, and the route that most answers need."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.recipes.base import Scope
from ....engine.recipes.own.scopes import scope_of, widened
from ....engine.sessions import Filters, Session, find_session
from ....engine.store.snapshot import Snapshot
from ....schemas.errors import UsageError
from ..replies import json_reply, number, reading

_FILTERS = ("agent", "project", "host", "session", "since", "until")


class Asked:
    def __init__(self, request: Request, snapshot: Snapshot) -> None:
        self.request, self.snapshot = request, snapshot

    def text(self, name: str) -> str | None:
        """None if it is missing or blank."""
        value = self.request.query_params.get(name, "")
        return value if value.strip() else None

    def number(self, name: str, default: int = 0) -> int:
        return number(self.request, name, default)

    def limit(self, default: int, most: int) -> int:
        return min(max(self.number("limit", default), 1), most)

    def choice(self, name: str, options: tuple[str, ...]) -> str:
        """The first option is the default."""
        if (value := self.text(name) or options[0]) not in options:
            raise UsageError(f"{name} cannot be {value[:40]!r}.", f"Use one of {', '.join(options)}.")
        return value

    @property
    def filters(self) -> Filters:
        return Filters.typed(**{name: self.text(name) for name in _FILTERS})

    @property
    def scope(self) -> Scope:
        """A project has its worktrees, and a session its sub-agents."""
        return widened(scope_of(self.snapshot, self.filters))

    @property
    def session(self) -> Session:
        if not (name := self.text("id")):
            raise UsageError("The address names no session.", "Choose one on the home page.")
        return find_session(self.snapshot, name)


def json_route(path: str, answer: Callable[[Asked], object], method: str = "GET") -> Route:
    """Answers from one snapshot of the store."""

    async def endpoint(request: Request) -> Response:
        return await reading(request, lambda snapshot: json_reply(answer(Asked(request, snapshot))))

    return Route(path, endpoint, methods=[method])
