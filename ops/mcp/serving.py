"""What the MCP servers share: tools as plain functions, on the official SDK."""

import logging
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import anyio
import mcp.types as types
import msgspec
from anyio import to_thread
from mcp.server import Server
from mcp.server.models import InitializationOptions
from mcp.server.runner import serve_loop
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage

from ...schemas.errors import BackloreError
from ..leases import Leases
from .transport import Lines

_log = logging.getLogger(__name__)


class Tool(NamedTuple):
    name: str
    description: str
    # A JSON Schema; see schemas/json_schema.py.
    arguments: dict[str, Any]
    # Takes the arguments unchecked. Returns text, or a value to be sent as JSON; fails with a BackloreError.
    run: Callable[[dict[str, Any]], object]
    read_only: bool = True

    def described(self) -> types.Tool:
        hints = types.ToolAnnotations(
            read_only_hint=self.read_only, idempotent_hint=self.read_only, destructive_hint=False, open_world_hint=False
        )
        return types.Tool(name=self.name, description=self.description, input_schema=self.arguments, annotations=hints)


def serve(name: str, instructions: str, tools: Sequence[Tool], leases: Leases) -> None:
    """Answers on standard output until standard input ends."""
    options = InitializationOptions(
        server_name=name,
        server_version=version("backlore"),
        capabilities=types.ServerCapabilities(tools=types.ToolsCapability(list_changed=False)),
        instructions=instructions,
    )
    try:
        anyio.run(_serve, _Tools(tools, leases), options)
    except* BrokenPipeError:
        pass
    finally:
        leases.close()


class _Tools:
    def __init__(self, tools: Sequence[Tool], leases: Leases) -> None:
        self._tools, self._leases = {tool.name: tool for tool in tools}, leases
        # Calls run one at a time, so that the memory of one is all that they need.
        self._running = anyio.Lock()

    async def list(self, _: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.described() for tool in self._tools.values()])

    async def call(self, _: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if not (tool := self._tools.get(params.name)):
            raise MCPError(types.INVALID_PARAMS, f"The tool is none of {', '.join(self._tools)}.")
        async with self._running:
            try:
                return await to_thread.run_sync(_call, tool, params.arguments or {}, abandon_on_cancel=True)
            except anyio.get_cancelled_exc_class():
                self._leases.interrupt()
                raise


async def _serve(tools: _Tools, options: InitializationOptions) -> None:
    server = Server(options.server_name, on_list_tools=tools.list, on_call_tool=tools.call)
    # The SDK's one default is tracing.
    server.middleware.clear()
    # A thread may be blocked on the input at exit, which Python does not allow of sys.stdin itself.
    lines = Lines(open(sys.stdin.fileno(), "rb", closefd=False), sys.stdout.buffer)  # noqa: SIM115
    to_server, from_client = anyio.create_memory_object_stream[SessionMessage | Exception]()
    to_client, from_server = anyio.create_memory_object_stream[SessionMessage]()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lines.read, to_server)
        tasks.start_soon(lines.write, from_server)
        await serve_loop(server, from_client, to_client, lifespan_state={}, init_options=options)


def _call(tool: Tool, arguments: dict[str, Any]) -> types.CallToolResult:
    try:
        return _result(tool.run(arguments), failed=False)
    except BackloreError as error:
        failure = error
    except OSError as error:
        failure = BackloreError(f"{error.strerror or 'A file cannot be used'}.", "Check the store's permissions.")
    except Exception:
        _log.exception("%s failed", tool.name)
        failure = BackloreError("The request failed unexpectedly; the server's log has the details.")
    problem = " ".join(failure.problem.split())[:400]
    return _result({"code": failure.code, "problem": problem, "next": failure.next_step}, failed=True)


def _result(value: object, *, failed: bool) -> types.CallToolResult:
    if isinstance(value, str):
        return types.CallToolResult(content=[types.TextContent(text=value)], is_error=failed)
    text = types.TextContent(text=msgspec.json.encode(value).decode())
    return types.CallToolResult(content=[text], structured_content=msgspec.to_builtins(value), is_error=failed)
