"""This module defines `backlore serve`."""

import sys
from typing import Annotated

import typer

from ...schemas.config import load_config
from ...schemas.places import Places
from .terminal import paint

app = typer.Typer()


@app.command(epilog="Example: backlore serve --open")
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 picks a free one.")] = 56842,
    open_: Annotated[bool, typer.Option("--open", help="Open the page in the browser.")] = False,
    no_watch: Annotated[bool, typer.Option("--no-watch", help="Do not sync as the logs change.")] = False,
) -> None:
    """Serve the web page and the hub's HTTP routes on this machine."""
    import contextlib
    import secrets
    import signal

    from ..web import children, server

    places, token = Places.from_environment(), secrets.token_urlsafe(24)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as running:
        listener = running.enter_context(server.listen(port))
        if not no_watch:
            # A mistake in it would end the watcher at once.
            load_config(places)
            running.enter_context(children.watching())
        address = f"http://{server.LOOPBACK}:{listener.getsockname()[1]}/"
        print(f"Serving on {address}?token={token}", flush=True)
        if sys.stdout.isatty():
            hint = "Run `backlore sync` to read new logs." if no_watch else "New logs are synced as they are written."
            print(paint(f"{hint} Ctrl-C stops the server.", "dim"))
        if open_:
            _open_browser(address)
        server.serve(server.build_app(places, token, is_watching=not no_watch), listener)


def _open_browser(address: str) -> None:
    """Open the page without the token: every user can read a command line, and this user's browser needs none."""
    import threading
    import webbrowser

    def open_() -> None:
        if not webbrowser.open(address):
            print("No browser could be started; open the address by hand.", file=sys.stderr)

    # Some browsers do not return until they are closed.
    threading.Thread(target=open_, daemon=True).start()
