"""The page at /, and its JSON routes under /api/."""

from starlette.routing import BaseRoute

from . import board, contract, cost, files, home, insights, session, transcript

ROUTES: list[BaseRoute] = [
    route for module in (files, home, session, transcript, board, cost, insights, contract) for route in module.ROUTES
]
