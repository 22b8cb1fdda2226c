"""`backlore mcp`, as an agent calls it through the official client."""

from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from harness import COMMAND
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

REPLY_BYTES = 8000


class Agent:
    def __init__(self, portal, session):
        self.portal, self.session = portal, session

    def __call__(self, name, failed=False, /, **arguments):
        result = self.portal.call(self.session.call_tool, name, arguments)
        [content] = result.content
        assert result.is_error == failed, content.text
        assert len(content.text.encode()) <= REPLY_BYTES
        return content.text


@contextmanager
def connected(lore, cwd=None):
    server = StdioServerParameters(command=COMMAND, args=["mcp"], env=lore.env, cwd=cwd or lore.home)
    with (
        start_blocking_portal() as portal,
        open(lore.home / "server.log", "w") as log,
        portal.wrap_async_context_manager(stdio_client(server, log)) as streams,
        portal.wrap_async_context_manager(ClientSession(*streams)) as session,
    ):
        portal.call(session.initialize)
        yield Agent(portal, session)
