"""`backlore serve`: the hub's routes, and who gets in."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import Lore
from serving import HUB, serving

from backlore.ops.web import access

GET_ROUTES = ["ping", "list", "sources", "stats", "shared", "digest", "client.js", "transcript?id=codex:abc"]
# Becomes another user only once it is loaded, since that user may not be able to read this Python.
STRANGER = """
import encodings.idna, http.client, json, os, sys

port, path, headers = json.loads(sys.argv[1])
os.setuid(65534)
connection = http.client.HTTPConnection("127.0.0.1", port)
connection.request("GET", path, headers=headers)
print(connection.getresponse().status)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    lore = Lore(folder / "home", folder / "state")
    lore.codex(id="abc").prompt("why does it fail").call("pytest", "x" * 5000, exit_code=1).answer("a typo")
    lore.sync()
    with serving(lore) as running:
        yield running


def refusal(reply):
    error = reply.json()["error"]
    assert (error["status"], reply.headers.get_content_type()) == (reply.status, "application/json")
    return reply.status, error["message"]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_ping(server):
    reply = server.get(f"{HUB}/ping")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", reply.pop("at"))
    assert reply == {"ok": True, "name": "agent-context-hub"}


def test_list_sources_and_stats(server):
    listed, sources, stats = (server.get(f"{HUB}/{name}") for name in ("list", "sources", "stats"))
    shared = {key: listed[key] for key in ("generatedAt", "sources")}
    assert listed.keys() == {*shared, "version", "hosts", "stats", "warnings", "groups", "stale", "scanning"}
    assert (listed["version"], listed["stale"], listed["scanning"]) == (5, False, False)
    assert listed["groups"][0]["sessions"][0]["id"] == "abc"
    assert sources == shared | {"byAgent": listed["stats"]["byAgent"]}
    assert "beacons" in stats.pop("client")
    assert stats == shared | {key: listed[key] for key in ("stats", "warnings", "hosts", "scanning")} | {
        "lastError": None
    }


def test_transcript(server):
    transcript = server.get(f"{HUB}/transcript", id="codex:abc")
    assert transcript == server.get(f"{HUB}/transcript", id="ABC")
    messages = transcript.pop("messages")
    assert [(m["role"], m["kind"], m["name"], m["truncated"]) for m in messages] == [
        ("user", "message", None, False),
        ("assistant", "tool_call", "exec_command", False),
        ("tool", "tool_output", "exec_command", True),
        ("assistant", "message", None, False),
    ]
    assert len(messages[2]["text"]) == 4000
    figures = {"messageCount": 4, "userPromptCount": 1, "hasToolCalls": True, "truncated": False, "badLines": 0}
    assert transcript.keys() == {
        "id",
        "agent",
        "title",
        "cwd",
        "model",
        "createdAt",
        "updatedAt",
        "file",
        "stale",
        *figures,
    }
    assert transcript.items() >= figures.items()
    cut = server.get(f"{HUB}/transcript", id="abc", maxMessages=2)
    assert (cut["messages"], cut["messageCount"], cut["truncated"]) == (messages[:2], 2, True)


def test_the_board(server):
    entry = {"kind": "handoff", "title": "接着做", "body": "step 2", "agent": "dsh", "tags": ["a"], "cwd": "/work/shop"}
    reply = server.request("POST", f"{HUB}/shared", entry | {"id": "mine", "at": "1999"})
    posted = reply.json()["entry"]
    assert (reply.status, list(reply.json())) == (201, ["entry"])
    assert posted.items() >= entry.items() and posted["id"] != "mine" and posted["at"] != "1999"
    cut = server.request("POST", f"{HUB}/shared", {"title": "t" * 300, "cwd": "/other"}).json()
    assert (len(cut["entry"]["title"]), cut["warnings"]) == (200, ["The title was cut to 200 characters."])
    counts = {"total": 1, "all": 2, "counts": {"handoff": 1}, "agents": {"dsh": 1}, "badLines": 0}
    for query in ({"q": "接着"}, {"agent": "dsh"}, {"kind": "handoff"}, {"cwd": "/work/shop/src", "q": ""}):
        assert server.get(f"{HUB}/shared", **query) == {"entries": [posted], **counts}
    assert [len(server.get(f"{HUB}/shared", limit=limit)["entries"]) for limit in (1, 0, 9999, "")] == [1, 1, 2, 2]
    markdown = f"- **handoff** 接着做 — dsh · {posted['at']} _a_\n  step 2"
    assert server.get(f"{HUB}/digest", cwd="/work/shop") == {"count": 1, "markdown": markdown, "entries": [posted]}
    assert server.get(f"{HUB}/digest", limit=1)["entries"] == [cut["entry"]]


def test_the_panel_s_script(server):
    reply = server.request("GET", f"{HUB}/client.js")
    assert (reply.status, reply.headers.get_content_type()) == (200, "text/javascript")
    assert (reply.headers["cache-control"], bool(reply.body)) == ("no-store", True)


def test_the_last_thirty_beacons_are_kept(server):
    for n in range(31):
        reply = server.request("POST", f"{HUB}/beacon", {"stage": f"{n:<70}", "detail": "d" * 300})
        assert (reply.status, reply.body) == (204, b"")
    beacons = server.get(f"{HUB}/stats")["client"]["beacons"]
    assert [(beacon["stage"], beacon["detail"]) for beacon in beacons] == [
        (f"{n:<60}", "d" * 200) for n in range(1, 31)
    ]


@pytest.mark.parametrize("route", GET_ROUTES)
def test_get_routes_answer_head(server, route):
    head, get = (server.request(method, f"{HUB}/{route}") for method in ("HEAD", "GET"))
    assert (head.status, head.body, head.headers["content-length"]) == (200, b"", str(len(get.body)))


@pytest.mark.parametrize("call", ["PUT shared", "DELETE list", "OPTIONS ping", "PATCH nope", "POST list", "GET beacon"])
def test_other_methods(server, call):
    method, name = call.split()
    reply = server.request(method, f"{HUB}/{name}")
    assert (reply.status, reply.body, reply.headers["allow"]) == (405, b"", "GET, HEAD, POST")


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("nope", None, 404, "unknown action: nope"),
        ("nope", {}, 404, "unknown action: nope"),
        ("transcript", None, 400, "missing id"),
        ("transcript?id=codex:zzz", None, 404, "session not found: codex:zzz"),
        ("shared", {"title": " ", "body": ""}, 400, "标题和正文至少要有一个"),
        ("shared", [], 400, "标题和正文至少要有一个"),
        ("shared", b"{nope", 400, "正文不是合法 JSON"),
        ("shared", b"\xff\xfe{", 400, "正文不是合法 JSON"),
        pytest.param("shared", b"[" * 100_000, 400, "正文不是合法 JSON", id="deep"),
        ("shared", {"title": "t", "kind": "Idea"}, 400, "未知的 kind：Idea（可用：decision|handoff|note|task）"),
        ("shared", {"body": "x" * 262_144}, 413, "请求体过大"),
        ("shared", {"body": "x" * 20_000_000}, 413, "请求体过大"),
        ("beacon", {"detail": "x" * 262_144}, 413, "请求体过大"),
        ("shared?limit=ten", None, 400, "limit must be a whole number, not 'ten'"),
    ],
)
def test_errors(server, route, body, status, message):
    reply = server.request("GET" if body is None else "POST", f"{HUB}/{route}", body)
    assert (reply.status, reply.json()) == (status, {"error": {"status": status, "message": message}})


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example:80", "127.0.0.1@evil.example", ""])
def test_a_foreign_host_is_refused_even_with_the_token(server, host):
    status, message = refusal(server.request("GET", f"{HUB}/list", headers={"Host": host}, token=server.token))
    assert (status, "Host" in message) == (403, True)


def test_other_sites_are_refused(server):
    origins = [{"Origin": origin} for origin in ("https://evil.example", "null", f"http://127.0.0.1:{server.port + 1}")]
    for headers in [*origins, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]:
        assert refusal(server.request("POST", f"{HUB}/shared", {"title": "planted"}, headers))[0] == 403
        assert refusal(server.request("GET", f"{HUB}/list", headers=headers))[0] == 403
    assert server.get(f"{HUB}/shared", q="planted")["total"] == 0
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert server.request("GET", "/", headers=link).status == 200
    here = f"localhost:{server.port}"
    own = {"Host": here, "Origin": f"http://{here}", "Sec-Fetch-Site": "same-origin"}
    assert server.request("GET", f"{HUB}/ping", headers=own).status == 200


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")
def test_another_user_needs_the_token(server):
    def status(path, headers=None):
        request = json.dumps([server.port, path, headers or {}])
        return int(subprocess.check_output([sys.executable, "-c", STRANGER, request]))

    cookie = server.request("GET", f"{HUB}/ping", token=server.token).headers["set-cookie"]
    assert "SameSite=Strict" in cookie and "HttpOnly" in cookie
    assert "set-cookie" not in server.request("GET", f"{HUB}/ping", token="guess").headers
    assert status(f"{HUB}/list") == status("/") == status(f"{HUB}/list?token=%C3%A9") == 403
    assert status(f"{HUB}/list", {"Cookie": f"backlore-{server.port}=guess"}) == 403
    assert status(f"{HUB}/list?token={server.token}") == status(f"{HUB}/list", {"Cookie": cookie.split(";")[0]}) == 200


def test_a_forwarding_header_does_not_change_who_asks(server):
    assert server.request("GET", f"{HUB}/ping", headers={"X-Forwarded-For": "192.0.2.1:5"}).status == 200


@pytest.mark.parametrize("is_own", [access._is_own_socket, access._own_process_holds])
def test_a_socket_is_ours_only_while_we_hold_it(is_own):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            ends = client.getsockname(), listener.getsockname()
            assert is_own(*ends)
        assert not is_own(*ends)


def test_a_client_that_leaves_halfway_shares_nothing(server):
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        head = f"POST {HUB}/shared?token={server.token} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n"
        client.sendall(head.encode() + b'{"title": "halfway"}')
    assert server.get(f"{HUB}/shared", q="halfway")["total"] == 0


def test_it_listens_on_loopback_only(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [tuple(s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN] == [("127.0.0.1", server.port)]


def test_a_taken_port_is_named(server, lore):
    message = lore.run("serve", "--port", server.port, status=1).stderr
    assert f"Port {server.port} is taken" in message and "--port" in message


def test_before_the_first_sync_and_through_refreshes(lore):
    log = lore.codex().prompt("first")
    with serving(lore) as server:
        empty = server.get(f"{HUB}/list")
        assert (empty["groups"], empty["stale"], server.get(f"{HUB}/stats")["stats"]["sessions"]) == ([], True, 0)
        assert refusal(server.request("GET", f"{HUB}/transcript", id=log.id)) == (404, f"session not found: {log.id}")
        with ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(lambda _: server.get(f"{HUB}/list", refresh=1), range(4)))
        assert [(reply["stats"]["sessions"], reply["stale"]) for reply in replies] == [(1, False)] * 4
        log.answer("more")
        assert server.get(f"{HUB}/transcript", id=log.id)["stale"] is True

        lore.configure("workers = ")
        failed = server.get(f"{HUB}/list", refresh=1)
        assert (failed["stats"]["sessions"], "config.toml" in failed["warnings"][0]) == (1, True)
        assert server.get(f"{HUB}/stats")["lastError"] == failed["warnings"][0]
        lore.configure("")
        server.get(f"{HUB}/list", refresh=1)
        assert server.get(f"{HUB}/stats")["lastError"] is None

        (lore.places.hub / "index.json").write_text('{"version": 3, "groups": []}')
        assert server.get(f"{HUB}/list")["stats"]["sessions"] == 1
        assert json.loads((lore.places.hub / "index.json").read_bytes())["version"] == 5
    assert server.errors == "disk index version 3 != 5; rebuilding instead of serving it\n"


def test_stale_after_ten_minutes_and_scanning_during_a_sync(lore):
    from backlore.coordinator.lock import writer_lock
    from backlore.engine.store import layout

    lore.sync()
    outcome = layout.read_last_sync(lore.places)
    with serving(lore) as server:
        for stale in (False, True):
            outcome.finished_at -= 6 * 60_000
            layout.write_last_sync(lore.places, outcome)
            assert server.get(f"{HUB}/list")["stale"] is stale
        with writer_lock(lore.places):
            assert server.get(f"{HUB}/list")["scanning"] is server.get(f"{HUB}/stats")["scanning"] is True


def test_parallel_transcripts_agree(samples):
    with serving(samples) as server:
        names = [f"{s['agent']}:{s['id']}" for group in server.get(f"{HUB}/list")["groups"] for s in group["sessions"]]
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda name: server.get(f"{HUB}/transcript", id=name), names * 2))
    assert replies[: len(names)] == replies[len(names) :]


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_the_watcher_syncs_and_ends_with_the_server(lore, end):
    lore.codex().prompt("first")
    with serving(lore, watch=True) as server:
        eventually(lambda: server.get(f"{HUB}/stats")["stats"]["sessions"] == 1)
        [watcher] = psutil.Process(server.process.pid).children()
        getattr(server.process, end)()
        assert server.process.wait(30) == {"terminate": 0, "kill": -9}[end]
        eventually(lambda: not watcher.is_running() or watcher.status() == psutil.STATUS_ZOMBIE)


def test_open_gives_the_browser_no_token(lore, tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o700)
    lore.env["BROWSER"] = str(browser)
    with serving(lore, "--open") as server:
        eventually(lambda: opened.exists() and opened.read_text())
    assert opened.read_text() == f"{server.origin}/\n"
