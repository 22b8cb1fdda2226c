"""This module serves plain functions as MCP tools, on the official SDK."""

import logging
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any, NamedTuple

import anyio
import mcp_types as types
import msgspec
from anyio import to_thread
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.server.models import InitializationOptions
from mcp.server.runner import serve_dual_era_loop
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage

from ...engine.leases import Leases
from ...engine.library import Library
from ...schemas.agents import Caller
from ...schemas.errors import BackloreError
from .transport import ALREADY_SENT, Lines

_log = logging.getLogger(__name__)
# Who makes the call that is running.
caller: ContextVar[Caller] = ContextVar("caller")


class Tool(NamedTuple):
    name: str
    description: str
    # A JSON Schema; see schemas/json_text.py.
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
    """Answer on standard output until standard input ends."""
    options = InitializationOptions(
        server_name=name,
        server_version=version("backlore"),
        capabilities=types.ServerCapabilities(tools=types.ToolsCapability(list_changed=False)),
        instructions=instructions,
    )
    # Nothing is left to save, and the thread that waits for input would hold up an orderly exit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        anyio.run(_serve, tools, leases, options)
    finally:
        leases.close()


async def _serve(tools: Sequence[Tool], leases: Leases, options: InitializationOptions) -> None:
    lines, by_name = Lines(sys.stdin.buffer, sys.stdout.buffer), {tool.name: tool for tool in tools}
    # Calls run one at a time, so that the memory of one is all that they need.
    running = anyio.Lock()

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.described() for tool in tools])

    async def call_tool(context: ServerRequestContext, params: types.CallToolRequestParams) -> types.CallToolResult:
        if not (tool := by_name.get(params.name)):
            raise MCPError(types.INVALID_PARAMS, f"The tool is none of {', '.join(by_name)}.")
        client, thread = context.session.client_params, (params.meta or {}).get("threadId")
        caller.set(Caller.of_client(client.client_info.name if client else "", thread and str(thread)))
        async with running:
            try:
                value, failed = await to_thread.run_sync(_call, tool, params.arguments or {}, abandon_on_cancel=True)
            except anyio.get_cancelled_exc_class():
                leases.interrupt()
                raise
            if isinstance(value, str):
                return types.CallToolResult(content=[types.TextContent(text=value)], is_error=failed)
            await lines.send_result(
                context.request_id, value, failed=failed, is_modern=context.protocol_version >= "2026"
            )
            return ALREADY_SENT

    server = Server(
        options.server_name,
        version=options.server_version,
        instructions=options.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    # The SDK's one default is tracing.
    server.middleware.clear()
    to_server, from_client = anyio.create_memory_object_stream[SessionMessage | Exception]()
    to_client, from_server = anyio.create_memory_object_stream[SessionMessage]()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lines.read, to_server)
        tasks.start_soon(lines.write, from_server)
        await serve_dual_era_loop(server, from_client, to_client, lifespan_state={}, init_options=options)


def _upgrade_store() -> None:
    """Rebuild an earlier release's index by running a command, since this server has no memory to spare for it."""
    if Library.open().needs_upgrade:
        command, nothing = [sys.executable, "-P", "-m", "backlore.ops", "status"], subprocess.DEVNULL
        subprocess.run(command, stdin=nothing, stdout=nothing, check=False)


def _call(tool: Tool, arguments: dict[str, Any]) -> tuple[str | bytes, bool]:
    """Run a tool. Return its text or JSON, and whether that tells of a failure."""
    try:
        _upgrade_store()
        value = tool.run(arguments)
        return value if isinstance(value, str) else msgspec.json.encode(value), False
    except BackloreError as error:
        failure = error
    except OSError as error:
        failure = BackloreError(f"{error.strerror or 'A file cannot be used'}.", "Check the store's permissions.")
    except Exception:
        _log.exception("%s failed", tool.name)
        failure = BackloreError("The request failed unexpectedly; the server's log has the details.")
    problem = " ".join(failure.problem.split())[:400]
    return msgspec.json.encode({"code": failure.code, "problem": problem, "next": failure.next_step}), True
