"""This module carries JSON-RPC lines on standard input and output.

The SDK's own transport reads a line of any length, leaves one that is not JSON unanswered, and drops the replies that
are due when the input ends. This one bounds, answers and finishes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

import anyio
import mcp_types as types
import msgspec
from anyio import to_thread
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from ...schemas import system

LINE_BYTES = 4 << 20
# What a handler gives the SDK once it has sent its result itself.
ALREADY_SENT = types.CallToolResult(content=[])
_PIECE_BYTES = 256 << 10


class Lines:
    def __init__(self, source: BinaryIO, sink: BinaryIO) -> None:
        self._source, self._sink = source, sink
        self._unanswered: Counter[str] = Counter()
        self._answered = anyio.Event()
        self._writing = anyio.Lock()

    async def read(self, messages: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        async with messages:
            while line := await to_thread.run_sync(self._next_line, abandon_on_cancel=True):
                if line.isspace():
                    continue
                message, refused = _parsed(line)
                if refused:
                    await self._send(message)
                    continue
                if isinstance(message, types.JSONRPCRequest):
                    self._unanswered[str(message.id)] += 1
                elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
                    self._settle((message.params or {}).get("requestId"))
                await messages.send(SessionMessage(message))
            while self._unanswered:
                self._answered = anyio.Event()
                await self._answered.wait()

    async def write(self, replies: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async with replies:
            async for reply in replies:
                if getattr(reply.message, "result", {}).get("content") != ALREADY_SENT.content:
                    await self._send(reply.message)
                self._settle(getattr(reply.message, "id", None))

    async def send_result(self, id_: object, value: bytes, *, failed: bool, is_modern: bool) -> None:
        """Send a tool's JSON as text and as structure. The SDK's copies of a page would pass the memory ceiling."""
        await self._write(_result_pieces(id_, value, failed, is_modern))

    def _settle(self, id_: object) -> None:
        self._unanswered -= Counter([str(id_)])
        self._answered.set()

    def _next_line(self) -> bytes:
        """Read the next line. Of one that is too long, only the start is kept."""
        rest = line = self._source.readline(LINE_BYTES + 1)
        while rest and not rest.endswith(b"\n"):
            rest = self._source.readline(1 << 20)
        return line

    async def _send(self, message: types.JSONRPCMessage) -> None:
        await self._write([types.jsonrpc_message_adapter.dump_json(message, by_alias=True, exclude_unset=True)])

    async def _write(self, pieces: Iterable[bytes]) -> None:
        async with self._writing:
            await to_thread.run_sync(self._put, pieces)

    def _put(self, pieces: Iterable[bytes]) -> None:
        # A client that has gone closes our input too, which ends the server.
        with suppress(system.PIPE_CLOSED):
            self._sink.writelines(pieces)
            self._sink.write(b"\n")
            self._sink.flush()


def _result_pieces(id_: object, value: bytes, failed: bool, is_modern: bool) -> Iterator[bytes]:
    encode = msgspec.json.encode
    yield b'{"jsonrpc":"2.0","id":%s,"result":{"isError":%s,"structuredContent":' % (encode(id_), encode(failed))
    yield value
    # The revisions from 2026-07-28 on require a result to say that it is whole.
    yield b',"resultType":"complete"' if is_modern else b""
    yield b',"content":[{"type":"text","text":"'
    # JSON has no raw control characters, so these two are all that a string of it must escape.
    for start in range(0, len(value), _PIECE_BYTES):
        yield value[start : start + _PIECE_BYTES].replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    yield b'"}]}}'


def _parsed(line: bytes) -> tuple[types.JSONRPCMessage, bool]:
    """Return the line's message and False, or the error that answers it and True."""
    if len(line.removesuffix(b"\n")) > LINE_BYTES:
        return _error(None, types.INVALID_REQUEST, "The line is longer than 4 MiB."), True
    try:
        value = msgspec.json.decode(line.decode("utf-8-sig"))
    except (UnicodeDecodeError, msgspec.DecodeError, RecursionError):
        return _error(None, types.PARSE_ERROR, "The line is not JSON."), True
    fields = value if isinstance(value, dict) else {}
    id_ = fields["id"] if type(fields.get("id")) in (int, str) else None
    try:
        # Left to choose, the SDK would take a request with a bad id for a notification.
        if "method" in fields and "id" in fields:
            return types.JSONRPCRequest.model_validate(value), False
        return types.jsonrpc_message_adapter.validate_python(value), False
    except ValidationError as error:
        if id_ is not None and all(fault["loc"][:1] == ("params",) for fault in error.errors()):
            return _error(id_, types.INVALID_PARAMS, "`params` is not an object."), True
        return _error(id_, types.INVALID_REQUEST, "The line is not a JSON-RPC 2.0 request."), True


def _error(id_: int | str | None, code: int, message: str) -> types.JSONRPCError:
    return types.JSONRPCError(jsonrpc="2.0", id=id_, error=types.ErrorData(code=code, message=message))
