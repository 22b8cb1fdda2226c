"""This package serves the page at /, and its JSON routes under /api/."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from . import board, cost, home, insights, session, state, transcript

STATIC = Path(__file__).parent.parent / "static"
_SHEETS = ("theme", "base", "controls", "frame", "lists", "prose", "session", "transcript", "board", "insights")
# With Trusted Types required and no policy allowed, the browser itself refuses to parse a string as markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)


async def _index(request: Request) -> Response:
    return FileResponse(STATIC / "index.html", headers={"content-security-policy": POLICY})


def _styles(request: Request) -> Response:
    """Send all style sheets in one reply, since each request holds the first screen up."""
    sheets = ((STATIC / "css" / f"{name}.css").read_bytes() for name in _SHEETS)
    return Response(b"".join(sheets), media_type="text/css")


ROUTES: list[BaseRoute] = [
    Route("/", _index),
    Route("/static/panel.css", _styles),
    Mount("/static", StaticFiles(directory=STATIC)),
    *(route for module in (home, session, transcript, board, cost, insights) for route in module.ROUTES),
    *state.ROUTES,
]
