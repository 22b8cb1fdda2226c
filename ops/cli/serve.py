"""`backlore serve`."""

from typing import Annotated

import typer

from ...schemas.places import Places

app = typer.Typer()


@app.command(epilog="Example: backlore serve --open")
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 picks a free one.")] = 56842,
    open_: Annotated[bool, typer.Option("--open", help="Open the page in the browser.")] = False,
    no_watch: Annotated[bool, typer.Option("--no-watch", help="Do not sync as the logs change.")] = False,
) -> None:
    """Serve the web page and the hub's HTTP routes on this machine."""
    import secrets

    from ..web import server

    token = secrets.token_urlsafe(24)
    with server.listen(port) as listener:
        address = f"http://{server.LOOPBACK}:{listener.getsockname()[1]}/"
        print(f"Serving on {address}?token={token}", flush=True)
        server.serve(server.build_app(Places.from_environment(), token), listener)
