"""This module gives every route a bounded way to the store, its parameters, and JSON replies and errors."""

import asyncio
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from ...engine.compat.hub import parse_body
from ...engine.library import Library
from ...schemas.errors import BackloreError, NotFound, RequestInvalid, TooBroad, TooLong, UsageError
from ...schemas.places import Places

T = TypeVar("T")
JSON = "application/json; charset=utf-8"
_CHUNK_BYTES, _BODY_BYTES = 64 << 10, 256 << 10
# Each open snapshot has a page cache and the records that it reads, so requests take turns on two threads.
_readers = ThreadPoolExecutor(2, "reader")


def places_of(request: Request) -> Places:
    return request.app.state.places


async def on_reader(work: Callable[[], T]) -> T:
    """Run blocking or memory-hungry work on one of the reader threads."""
    return await asyncio.wrap_future(_readers.submit(work))


async def reading(request: Request, work: Callable[[Library], T]) -> T:
    """Run `work` on a reader thread, with a library that closes when it returns."""

    def run() -> T:
        with Library(places_of(request)) as library:
            return work(library)

    return await on_reader(run)


def json_reply(value: object, status: int = 200) -> Response:
    """Return a JSON reply. A large one waits for its client on disk, so call this on the reader thread."""
    data = msgspec.json.encode(value)
    return Response(data, status, media_type=JSON) if len(data) <= _CHUNK_BYTES else spooled_reply([data], status)


def spooled_reply(pieces: Iterable[bytes], status: int = 200) -> Response:
    """Write JSON to a file and reply from that, so that a slow client holds neither memory nor a snapshot."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    spool.writelines(pieces)
    return StreamingResponse(_chunks(spool), status, {"content-length": str(spool.tell())}, JSON)


def _chunks(spool: IO[bytes]) -> Iterator[bytes]:
    with spool:
        spool.seek(0)
        yield from iter(lambda: spool.read(_CHUNK_BYTES), b"")


def error_reply(status: int, message: str, **more: Any) -> Response:
    return json_reply({"error": {"status": status, "message": message, **more}}, status)


def number(request: Request, name: str, default: int) -> int:
    """Return a whole number from the query string."""
    text = request.query_params.get(name, "").strip()
    try:
        return int(text or default)
    except ValueError:
        raise HTTPException(400, f"{name} must be a whole number, not {text[:40]!r}") from None


async def json_body(request: Request, too_large: str, not_json: str) -> dict[str, Any]:
    """Return the request's JSON object, or an empty one for JSON that is no object. Else refuse with these words."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _BODY_BYTES:
            raise HTTPException(413, too_large)
    try:
        value = parse_body(body.decode("utf-8-sig").encode())
    except ValueError:
        raise HTTPException(400, not_json) from None
    return value if isinstance(value, dict) else {}


async def failure_reply(request: Request, error: Exception) -> Response:
    """Turn any error into a reply. This is the server's one error boundary."""
    if isinstance(error, HTTPException):
        reply = error_reply(error.status_code, error.detail)
        reply.headers.update(error.headers or {})
        return reply
    if isinstance(error, BackloreError):
        is_request = isinstance(error, UsageError | RequestInvalid | TooLong | TooBroad)
        status = 404 if isinstance(error, NotFound) else 400 if is_request else 503
        return error_reply(status, error.problem, code=error.code, nextStep=error.next_step)
    if isinstance(error, OSError):
        return error_reply(500, ": ".join(map(str, filter(None, (error.filename, error.strerror or error)))))
    return error_reply(500, "The server failed; its terminal shows the cause.")
