"""`insights mcp --stdio`, through the SDK's own client and line by line."""

import json
from hashlib import sha256

import anyio
from formats import valid
from harness import COMMAND, QUERY
from jsonschema import Draft202012Validator
from mcp import Client, StdioServerParameters
from reporting import request, window

TURNS = {
    "format": QUERY,
    "resource": "turn",
    "shape": {"kind": "records", "select": ["turnKey", "revision", "problem"]},
    "orderBy": [{"field": "observedAt", "direction": "asc"}],
    "limit": 2,
}
RECIPE = {
    "format": "threadshare-insights-recipe-request@v1",
    "window": {"after": "2026-01-01T00:00:00.000Z", "before": "2027-01-01T00:00:00.000Z"},
}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
# An event loop wakes itself through a pair of sockets, which has no address. Any other is reported.
SOCKET_GUARD = """
import os, sys

def audit(event, arguments):
    if event.startswith("socket.") and sys._getframe(2).f_code.co_name != "socketpair":
        os.write(2, event.encode())

sys.addaudithook(audit)
"""


def message(id, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def exchange(lore, *lines, env=None):
    """The replies to these lines, after which the input ends at once."""
    lines = [message("hello", "initialize", **HELLO), '{"jsonrpc":"2.0","method":"notifications/initialized"}', *lines]
    done = lore.run("insights", "mcp", "--stdio", stdin="".join(f"{line}\r\n" for line in lines), env=env)
    assert done.stderr == ""
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


async def call(client, tool, arguments, failed=False):
    result = await client.call_tool(f"threadshare_insights_{tool}", arguments)
    assert (result.is_error, json.loads(result.content[0].text)) == (failed, result.structured_content)
    return result.structured_content if failed else valid(result.structured_content)


async def pages(client, tool, arguments, between):
    found = [await call(client, tool, arguments)]
    while cursor := found[-1]["nextCursor"]:
        between()
        found.append(await call(client, tool, arguments | {"cursor": cursor}))
    return found


def test_the_sdks_client_pages_to_the_end_while_another_process_commits(lore):
    log = lore.codex()
    for n in range(5):
        log.prompt(f"prompt {n}").call("make", "boom", 1).answer("done")

    def commit():
        log.call("ls")
        assert lore.sync()["committed"] == 1

    async def talk():
        server = StdioServerParameters(command=COMMAND, args=["insights", "mcp", "--stdio"], env=lore.env)
        async with Client(server) as client:
            tools = {
                tool.name.removeprefix("threadshare_insights_"): tool for tool in (await client.list_tools()).tools
            }
            assert list(tools) == ["query", "recipe", "evidence"]
            assert tools["query"].input_schema == lore.json("schema", "query-request")
            chains = {"name": "failure-chains", "request": RECIPE}
            Draft202012Validator(tools["recipe"].input_schema).validate(chains)
            refused = await call(client, "query", TURNS, failed=True)
            assert (refused["code"], "insights sync" in refused["next"]) == ("TS_INSIGHTS_NOT_INDEXED", True)

            lore.sync()
            turns = await pages(client, "query", TURNS, commit)
            assert [row["problem"] for page in turns for row in page["records"]] == [f"prompt {n}" for n in range(5)]
            assert {page["snapshot"]["seq"] for page in turns} == {"1"}
            recipe = await call(client, "recipe", chains)
            assert (recipe["name"], recipe["totalItemCount"]) == ("failure-chains@1", "5")

            last = (await call(client, "query", TURNS | {"limit": 5}))["records"][-1]
            target = {"kind": "turn", "turnKey": last["turnKey"], "revision": last["revision"]}
            read = {"format": "threadshare-insights-evidence-request@v2", "target": target, "include": ["envelope"]}
            half = int((await call(client, "evidence", read))["totalBytes"]) // 2 + 4
            parts = await pages(client, "evidence", read | {"maxBytes": half}, commit)
            joined = "".join(part["content"] for part in parts)
            assert (len(parts), sha256(joined.encode()).hexdigest()) == (2, parts[0]["payloadSha256"])

            lore.insights("reindex")
            stale = await call(client, "query", TURNS | {"cursor": turns[0]["nextCursor"]}, failed=True)
            assert stale["code"] == "TS_INSIGHTS_CURSOR_STALE"
            assert (await call(client, "query", TURNS))["records"] == turns[0]["records"]

    anyio.run(talk)


def test_every_faulty_line_gets_its_error_and_the_server_goes_on(samples):
    query, recipe = "threadshare_insights_query", "threadshare_insights_recipe"
    replies = exchange(
        samples,
        "{not json",
        "[]",
        '{"jsonrpc":"2.0","id":{},"method":"ping"}',
        message(0, "ping", padding="x" * (4 << 20)),
        "",
        '{"jsonrpc":"2.0","method":"notifications/unheard-of"}',
        '{"jsonrpc":"1.0","id":1,"method":"ping"}',
        '{"jsonrpc":"2.0","id":2}',
        message(3, "resources/list"),
        message(4, "tools/call", name="other"),
        message(5, "tools/call"),
        message(6, "tools/call", name=query, arguments=[]),
        '{"jsonrpc":"2.0","id":7,"method":"tools/call","params":[]}',
        message(8, "tools/call", name=query, arguments=TURNS | {"limit": 51}),
        message(9, "tools/call", name=query, arguments=TURNS | {"cursor": "x" * (64 << 10)}),
        message(10, "tools/call", name=recipe, arguments={"name": "failure-chains@1"}),
        message(11, "tools/call", name=recipe, arguments={"name": "nonsense", "request": RECIPE}),
        message(12, "tools/call", name=query, arguments=TURNS, _meta={"progressToken": 1}),
        message(13, "ping"),
        message(14, "tools/list"),
    )
    assert [reply["error"]["code"] for reply in replies if reply["id"] is None] == [-32700, -32600, -32600, -32600]
    by_id = {reply["id"]: reply.get("result", reply.get("error")) for reply in replies}
    assert len(replies) == 19
    assert [by_id[id]["code"] for id in range(1, 8)] == [-32600, -32600, -32601, *[-32602] * 4]
    failures = [by_id[id]["structuredContent"] for id in range(8, 12) if by_id[id]["isError"]]
    assert [failure["code"] for failure in failures] == [*["TS_INSIGHTS_REQUEST_INVALID"] * 3, "TS_USAGE_INVALID_VALUE"]
    assert all(list(failure) == ["code", "problem", "next"] for failure in failures)
    assert (by_id[12]["structuredContent"]["records"], by_id[13]) == (samples.query(TURNS)["records"], {})
    hello = by_id["hello"]
    assert (hello["protocolVersion"], hello["capabilities"]) == ("2025-11-25", {"tools": {"listChanged": False}})
    hints = {"readOnlyHint": True, "idempotentHint": True, "destructiveHint": False, "openWorldHint": False}
    assert [(tool["annotations"], tool["inputSchema"]["type"]) for tool in by_id[14]["tools"]] == [
        (hints, "object")
    ] * 3


def test_a_cancelled_call_holds_up_neither_the_next_nor_the_end(samples):
    cancel = '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}'
    calls = [message(id, "tools/call", name="threadshare_insights_query", arguments=TURNS) for id in (1, 2)]
    last = exchange(samples, calls[0], cancel, calls[1])[-1]
    assert (last["id"], last["result"]["isError"]) == (2, False)


def test_neither_the_commands_nor_the_server_open_a_socket(samples, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SOCKET_GUARD)
    env, year = {"PYTHONPATH": str(tmp_path)}, window("2026-01-01", "2027-01-01")
    for arguments, given in [
        (["query"], TURNS),
        (["recipe", "token-hotspots"], RECIPE | {"allowDegraded": True}),
        (["search"], request("search", query="cart test")),
        (["usage", "tool"], request("usage", window=year, orderBy="last-used")),
    ]:
        done = samples.run(
            "insights", *arguments, "--request", "-", "--format", "json", stdin=json.dumps(given), env=env
        )
        assert done.stderr == ""
    called = message(1, "tools/call", name="threadshare_insights_query", arguments=TURNS)
    assert exchange(samples, called, env=env)[-1]["result"]["isError"] is False
    # The guard itself is in force.
    (tmp_path / "sitecustomize.py").write_text(f"{SOCKET_GUARD}\nimport socket\nsocket.socket().close()")
    assert samples.run("--version", env=env).stderr == "socket.__new__"
