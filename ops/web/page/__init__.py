"""The page at /, and its JSON routes under /api/."""

from starlette.routing import BaseRoute

ROUTES: list[BaseRoute] = []
