"""This module lets in this user's programs and whoever has the token, but no other user and no other web site."""

import contextlib
import hmac
import os
import re
import socket
import sys
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .replies import error_reply

Address = tuple[str, int]
# Any port, since a tunnel may lead here from another one.
_LOOPBACK_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?")
_HEADERS = {
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class Access:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        # Browsers share cookies between ports.
        cookie = f"backlore-{scope['server'][1]}"
        has_token = self._is_token(request.query_params.get("token"))
        refusal = _foreign_site(request)
        if not (
            refusal
            or has_token
            or self._is_token(request.cookies.get(cookie))
            or await run_in_threadpool(_is_own_socket, scope["client"], scope["server"])
        ):
            refusal = "Open the address that `backlore serve` printed: without its token, only its own user gets in."

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if has_token and not refusal:
                    headers.append("set-cookie", f"{cookie}={self._token}; Path=/; HttpOnly; SameSite=Strict")
            await send(message)

        await (error_reply(403, refusal) if refusal else self._app)(scope, receive, send_with_headers)

    def _is_token(self, text: str | None) -> bool:
        return hmac.compare_digest((text or "").encode(), self._token.encode())


def _foreign_site(request: Request) -> str | None:
    """Return why the request is taken for another web site's, if it is. It then comes from the user's own browser."""
    headers = request.headers
    host = headers.get("host", "").lower()
    if not _LOOPBACK_HOST.fullmatch(host):
        return "The Host header must name 127.0.0.1 or localhost."
    # Images and scripts are fetched without an Origin. Only a link to the page may come from elsewhere.
    is_link = request.method == "GET" and request["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    is_from_here = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    if headers.get("origin", f"http://{host}").lower() != f"http://{host}" or not (is_from_here or is_link):
        return "Requests from other web sites are refused."
    return None


def _is_own_socket(client: Address, server: Address) -> bool:
    """Tell whether the other end of this connection belongs to the user who runs the server."""
    if sys.platform == "win32":
        return _own_account_holds(client, server)
    return (_kernel_lists_as_own if sys.platform == "linux" else _own_process_holds)(client, server)


def _kernel_lists_as_own(client: Address, server: Address) -> bool:
    # A client with an IPv6 socket, as Java's are, reaches 127.0.0.1 through a mapped address.
    for table, prefix in (("/proc/net/tcp", b""), ("/proc/net/tcp6", bytes(10) + b"\xff\xff")):
        ends = " ".join(_kernel_form(prefix + socket.inet_aton(host), port) for host, port in (client, server))
        with contextlib.suppress(OSError), open(table) as rows:
            for columns in (row.split() for row in rows if ends in row):
                # A socket that its process has closed has no inode, and may be listed as root's.
                if columns[9] != "0":
                    return int(columns[7]) == os.geteuid()
    return False


def _kernel_form(address: bytes, port: int) -> str:
    return "".join(f"{word:08X}" for word in memoryview(address).cast("I")) + f":{port:04X}"


def _ends_of(connection: Any) -> list[Address]:
    return [(end[0].removeprefix("::ffff:"), end[1]) for end in (connection.laddr, connection.raddr) if end]


def _own_account_holds(client: Address, server: Address) -> bool:
    import psutil

    # Windows tells anyone which process holds a connection.
    for held in psutil.net_connections("tcp"):
        if held.pid and _ends_of(held) == [client, server]:
            with contextlib.suppress(psutil.Error):
                return psutil.Process(held.pid).username() == psutil.Process().username()
    return False


def _own_process_holds(client: Address, server: Address) -> bool:
    import psutil

    # The client is most often among the latest processes.
    for pid in reversed(psutil.pids()):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            for held in process.net_connections("tcp") if process.uids().effective == os.geteuid() else ():
                if _ends_of(held) == [client, server]:
                    return True
    return False
