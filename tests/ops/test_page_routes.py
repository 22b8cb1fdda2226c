import random
import re

import pytest
from harness import QUERY
from serving import serving

from backlore.ops.web.page.markdown import tree
from backlore.schemas.recipes import RECIPE_REQUEST


@pytest.fixture(scope="module")
def server(samples):
    with serving(samples) as running:
        yield running


def every_item(server, session):
    page = server.get("/api/transcript", id=session)
    yield from page["items"]
    while page["hasLater"]:
        page = server.get("/api/transcript", id=session, start=page["items"][-1]["position"] + 1)
        yield from page["items"]


def test_the_page_may_load_nothing_but_its_own_files(server):
    policy = server.request("GET", "/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert not any(word in policy for word in ("unsafe", "http", "data:", "*"))
    assert server.request("GET", "/static/../page/files.py").status == 404


def test_every_session_is_listed_or_nested_and_its_heading_counts_its_items(server):
    names = [session["name"] for session in server.get("/api/sessions", limit=1000)["sessions"]]
    assert sum(project["count"] for project in server.get("/api/projects", limit=100)["projects"]) == len(names)
    kinds, flags = set(), set()
    for name in names:
        heading, items = server.get("/api/session", id=name), list(every_item(server, name))
        spawned = [child["name"] for item in items for child in item.get("spawned", [])]
        calls = [item["call"] for item in items if item["kind"] == "call" and "copied" not in item["flags"]]
        failures = sum(call["state"] == "failed" for call in calls)
        # A script that passed stands back for its own calls.
        pairs = zip(calls, [*calls[1:], {"nested": False}], strict=False)
        calls = [call for call, after in pairs if call["nested"] or call["state"] == "failed" or not after["nested"]]
        assert (heading["calls"], heading["failures"], heading["subagents"]) == (len(calls), failures, len(spawned)), (
            name
        )
        prompts = [item for item in items if item["kind"] == "prompt" and not {"copied", "subagent"} & {*item["flags"]}]
        outline = server.get("/api/outline", id=name)["prompts"]
        assert len(outline) == heading["prompts"]
        assert [row["position"] for row in outline] == [item["position"] for item in prompts], name
        names += spawned
        kinds |= {item["kind"] for item in items}
        flags |= {flag for item in items for flag in item["flags"]}
    assert len(set(names)) == len(names) == server.get("/api/status")["sessions"]
    assert kinds >= {"prompt", "answer", "thinking", "call", "summary"}
    assert flags >= {"undone", "copied"}


def test_the_sessions_beside_an_old_one_include_it(server):
    names = [session["name"] for session in server.get("/api/sessions", limit=1000)["sessions"]]
    beside = server.get("/api/sessions", id=names[40], limit=4)["sessions"]
    assert [session["name"] for session in beside] == names[38:42]


def test_counts_equal_the_evidence_behind_them(server):
    for tool in server.get("/api/tools", project="shop-api")["tools"]:
        for failed, count in (("", tool["uses"]), ("1", tool["failed"])):
            asked = {"kind": tool["kind"], "tool": tool["name"], "failed": failed, "limit": 500}
            assert len(server.get("/api/uses", project="shop-api", **asked)["uses"]) == count
    for by in ("error", "command"):
        groups = server.get("/api/failures", by=by)["items"]
        assert groups
        for group in groups:
            last = group["lastFailure"]
            alike = server.get("/api/failures/alike", by=by, id=last["session"], at=last["position"], limit=500)
            assert len(alike["uses"]) == int(group["failureCount"])
            assert server.get("/api/failures/alike", group=group["key"], limit=500) == alike
            assert server.get("/api/failures/cases", group=group["key"])["last"]["resolved"] == group["passedSince"]


@pytest.mark.parametrize("by", ["model", "project", "agent", "branch", "pr", "skill", "subagent", "host"])
def test_every_split_of_the_cost_adds_up_to_the_commands_total(server, samples, by):
    total = samples.json("cost", "--json", "--since", "2000-01-01")["total"]
    cost = server.get("/api/cost", by=by, measure="tokens", limit=500)
    sums = [
        sum(row[key] for row in cost[part])
        for part, key in (("days", "value"), ("groups", "tokens"), ("sessions", "tokens"))
    ]
    assert sums == [int(total["tokens"]["total"])] * 3
    assert cost["total"]["usd"] == pytest.approx(float(total["estimatedUsd"]), abs=1e-6)
    for group in cost["groups"]:
        assert server.get("/api/cost", **group["narrow"])["total"]["tokens"] == group["tokens"], group


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("/api/search", {"q": "cart", "since": "soon"}, 400, "'soon' is not a time"),
        ("/api/search", {"q": "cart", "in": "nowhere"}, 400, "nowhere"),
        ("/api/sessions", {"agent": "hal"}, 400, "'hal' is not an agent"),
        ("/api/session", {}, 400, "names no session"),
        ("/api/transcript", {"id": "06d2b2bb", "around": 10**30}, 404, "has no position"),
        ("/api/text", {"id": "06d2b2bb", "at": "x"}, 400, "whole number"),
        ("/api/cost", {"by": "mood"}, 400, "'mood'"),
        ("/api/export", {"id": "06d2b2bb", "format": "pdf"}, 400, "'pdf'"),
        ("/api/board", {"kind": "rumour"}, 400, "'rumour'"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(server, path, query, status, cause):
    reply = server.request("GET", path, **query)
    assert reply.status == status
    assert cause in reply.json()["error"]["message"]


def test_long_sessions_and_texts_come_in_pieces_that_leave_nothing_out(lore):
    output = "".join(f"第 {n} 行\n" for n in range(50_000))
    log = lore.claude().prompt("Start").call("make", output, 2)
    for n in range(120):
        log.prompt(f"Question {n}").answer(f"Answer {n}")
    log.call("make").raw(b"not a record\n")
    lore.sync()
    with serving(lore) as server:
        items = list(every_item(server, log.id))
        backwards = page = server.get("/api/transcript", id=log.id, end=1)
        while page["hasEarlier"]:
            page = server.get("/api/transcript", id=log.id, before=page["items"][0]["position"])
            backwards["items"][:0] = page["items"]
        assert backwards["items"] == items
        assert len(items) == 244

        failed = items[1]["call"]
        assert failed["passedAt"] == items[-2]["position"]
        assert server.get("/api/transcript", id=log.id, around=failed["result"])["focus"] == items[1]["position"]
        text, piece = "", {"next": 0}
        while piece["next"] is not None:
            piece = server.get("/api/text", id=log.id, at=failed["result"], offset=piece["next"])
            text += piece["text"]
        assert text == f"Exit code 2\n{output}"
        assert "1 unreadable record." in server.get("/api/tools")["gaps"][0]


def test_a_cursor_outlives_a_sync_and_leads_to_evidence(lore):
    log = lore.claude().prompt("first").answer("a").prompt("second").answer("b").raw(b"not a record\n")
    lore.sync()
    query = {
        "format": QUERY,
        "resource": "turn",
        "shape": {"kind": "records", "select": ["turnKey", "revision", "problem"]},
        "orderBy": [{"field": "observedAt", "direction": "desc"}],
        "limit": 1,
    }
    with serving(lore) as server:

        def post(action, request):
            return server.request("POST", f"/api/insights/{action}", request).json()

        cursor = post("query", query)["nextCursor"]
        log.prompt("third")
        lore.sync()
        [turn] = post("query", query | {"cursor": cursor})["records"]
        assert turn.pop("problem") == "first"
        evidence = {"format": "threadshare-insights-evidence-request@v2", "target": {"kind": "turn"} | turn}
        assert (
            "first" in post("evidence", evidence | {"include": ["envelope", "payload"], "maxBytes": 65536})["content"]
        )

        window = {"after": "2026-01-01T00:00:00.000Z", "before": "2027-01-01T00:00:00.000Z"}
        recipe = {"format": RECIPE_REQUEST, "window": window}
        week = {"window": {"after": "2026-03-02T00:00:00.000Z", "before": "2026-03-09T00:00:00.000Z"}}
        assert post("recipe/activity-shifts", recipe | week | {"filters": {"bucket": "week"}})["coverage"]["degraded"]
        assert post("recipe/cost@1", recipe)["items"][0]["responseCount"] == "2"
        for body in (b"[]", b"{", b" " * 70_000):
            assert post("query", body)["error"]["code"] == "TS_INSIGHTS_REQUEST_INVALID"


def test_markdown_gives_only_known_tags_and_links_that_are_safe_to_follow():
    known = "p|ul|ol|li|blockquote|strong|em|s|code|pre|br|hr|a|abbr|table|thead|tbody|tr|th|td|h[1-6]"
    pieces = [
        *("*", "**", "~~", "`", "```", "\n", "\n\n", "> ", "- ", "1. ", "# ", "|a|b|\n|-|-:|\n", "---", "[", "]", "x "),
        *("<script>", "![i](http://h/i)", "[l](https://h)", "[l](javascript:x)", "[l](data:image/png;,)", "<vbs:x>"),
    ]
    chance, seen = random.Random(7), set()

    def check(nodes, depth=0):
        assert depth < 100
        for tag, attributes, *children in (node for node in nodes if not isinstance(node, str)):
            seen.add(tag)
            assert re.fullmatch(known, tag)
            assert attributes.get("href", "http").startswith("http")
            check(children, depth + 1)

    for text in ("*" * 9000 + "deep" + "*" * 9000, "> " * 9000 + "deep"):
        check(tree(text))
    for _ in range(500):
        check(tree("".join(chance.choices(pieces, k=30))))
    assert {"a", "abbr", "pre", "td"} <= seen
