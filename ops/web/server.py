"""This module builds the web application, and serves it on loopback."""

import errno
import os
import socket

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect

from ...schemas.errors import BackloreError
from ...schemas.places import Places
from . import page
from .access import Access
from .hub import Hub
from .replies import failure_reply

LOOPBACK = "127.0.0.1"
# Any other failure is answered too, and its traceback printed.
_EXPECTED = (HTTPException, BackloreError, OSError, ClientDisconnect)


def build_app(places: Places, token: str, *, is_watching: bool) -> Starlette:
    app = Starlette(
        routes=[Hub(places).route, *page.ROUTES],
        middleware=[Middleware(Access, token=token)],
        exception_handlers=dict.fromkeys([*_EXPECTED, Exception], failure_reply),
    )
    app.state.places, app.state.is_watching = places, is_watching
    return app


def listen(port: int) -> socket.socket:
    """Return a socket that listens on loopback. Port 0 takes a free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        taken = "is taken by another program, perhaps another `backlore serve`"
        cause = taken if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise BackloreError(f"Port {port} {cause}.", "Choose another with --port; --port 0 picks a free one.") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for the acknowledgement of its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def serve(app: Starlette, listener: socket.socket) -> None:
    """Answer requests until Ctrl-C or SIGTERM, or until the process ends that BACKLORE_SERVE_PARENT names."""
    if (parent := os.environ.get("BACKLORE_SERVE_PARENT", "")).isdecimal():
        from ...coordinator.watch.lifetime import end_with

        end_with(int(parent))
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="warning",
        # Access goes by the client's address, which no header may replace.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener])
