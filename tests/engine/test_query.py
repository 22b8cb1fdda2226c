"""`insights query`: content, cursors, budgets and refusals."""

import hashlib
import json
import math

import pytest
from harness import QUERY, SAMPLES, leaf

from backlore.engine.model.error_lines import normalize_error
from backlore.engine.query import aggregates
from backlore.engine.query.registry import RESOURCES
from backlore.engine.store import snapshot
from backlore.engine.store.keys import canonical_json
from backlore.schemas.errors import BackloreError

RECORDS = {
    "resource": "event",
    "shape": {"kind": "records", "select": ["eventKey"]},
    "orderBy": [{"field": "observedAt", "direction": "desc"}],
    "limit": 2,
}
OPERATORS = ["eq", "ne", "in", "not-in", "exists", "lt", "lte", "gt", "gte", "between", "prefix", "contains", "match"]
REFUSED_BY_TYPE = {
    "num": {"prefix", "contains", "match"},
    "bool": {"lt", "lte", "gt", "gte", "between", "prefix", "contains", "match"},
    "text": set(OPERATORS) - {"match"},
    "content": set(OPERATORS),
    "array": set(OPERATORS),
}


def code_of(lore, request):
    try:
        lore.query(request)
    except BackloreError as error:
        return error.code
    return None


def aggregate(group_by, *metrics):
    return RECORDS | {
        "shape": {"kind": "aggregate", "groupBy": group_by, "metrics": list(metrics)},
        "orderBy": [{"field": "n", "direction": "desc"}],
    }


def nested(depth):
    return leaf("provider", "exists") if depth == 1 else {"not": nested(depth - 1)}


@pytest.mark.parametrize("file", sorted((SAMPLES / "requests").glob("query-*")), ids=lambda file: file.stem)
def test_an_example_request_gives_one_line_of_json(samples, file):
    done = samples.run("insights", "query", "--request", file, "--format", "json")
    assert (done.stderr, done.stdout.count("\n")) == ("", 1)
    response = json.loads(done.stdout)
    assert response["records"] or response["groups"]


@pytest.mark.parametrize("resource", RESOURCES.values(), ids=RESOURCES)
def test_each_field_takes_the_operators_of_its_type(samples, resource):
    request = RECORDS | {"resource": resource.name, "shape": {"kind": "records", "select": ["provider"]}}
    for field in resource.fields.values():
        value = {"num": "1", "bool": "true"}.get(field.type, "2026")
        for op in OPERATORS if "F" in field.uses else ["eq"]:
            given = None if op == "exists" else [value, value] if op in ("in", "not-in", "between") else value
            refused = op in REFUSED_BY_TYPE.get(field.type, {"match"}) or "F" not in field.uses
            where = {"and": [leaf("provider", "eq", "none"), leaf(field.name, op, given)]}
            assert code_of(samples, request | {"where": where}) == ("TS_INSIGHTS_REQUEST_INVALID" if refused else None)


@pytest.mark.parametrize(
    "change",
    [
        {"surplus": 1},
        {"resource": "delivery-edge"},
        {"limit": 0},
        {"limit": 51},
        {"limit": "5"},
        {"orderBy": []},
        {"orderBy": [{"field": "message.content", "direction": "asc"}]},
        {"shape": {"kind": "records", "select": ["eventKey", "eventKey"]}},
        {"shape": {"kind": "records", "select": ["effectiveAt"]}},
        {"where": {}},
        {"where": {"and": []}},
        {"where": nested(9)},
        {"where": {"and": [{"or": [leaf("provider", "exists")] * 33}] * 2}},
        {"where": leaf("provider", "exists", "x")},
        {"where": leaf("provider", "between", ["a"])},
        {"where": leaf("provider", "eq", 5)},
        {"where": leaf("provider", "eq", "x" * 8193)},
        {"where": leaf("provider", "eq", "x") | {"not": leaf("provider", "exists")}},
        {"where": leaf("event.copied", "eq", "yes")},
        aggregate([], {"name": "n", "op": "count", "field": "provider"}),
        aggregate([], {"name": "n", "op": "sum", "field": "provider"}),
        aggregate([], {"name": "other", "op": "count"}),
        aggregate([], {"name": "n", "op": "count"}, {"name": "-n", "op": "count"}),
        aggregate(["message.content"], {"name": "n", "op": "count"}),
    ],
    ids=lambda change: json.dumps(change)[:60],
)
def test_a_malformed_request_is_invalid(samples, change):
    assert code_of(samples, RECORDS | {"where": nested(8)}) is None
    assert code_of(samples, RECORDS | change) == "TS_INSIGHTS_REQUEST_INVALID"


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ("{", "TS_INSIGHTS_REQUEST_INVALID"),
        ("[" * 60_000, "TS_INSIGHTS_REQUEST_INVALID"),
        (" " * 70_000 + "{}", "TS_INSIGHTS_REQUEST_INVALID"),
        (RECORDS | {"format": QUERY, "where": leaf("text", "match", "word " * 2000)}, "TS_QUERY_TOO_LONG"),
        (RECORDS | {"format": QUERY, "where": leaf("text", "match", "a ?!")}, "TS_QUERY_TOO_BROAD"),
    ],
    ids=["torn", "deep", "large", "long text", "no term"],
)
def test_the_command_refuses_with_four_lines(samples, request_, code):
    assert samples.refusal("query", "--request", "-", "--format", "json", request=request_) == code


def test_a_request_saved_on_windows_is_read(samples, tmp_path):
    file = tmp_path / "request.json"
    file.write_text(json.dumps(RECORDS | {"format": QUERY}, indent=2) + "\n\n", "utf-8-sig", newline="\r\n")
    assert len(samples.json("insights", "query", "--request", file, "--format", "json")["records"]) == 2


def test_a_cursor_is_bound_to_its_request_and_its_snapshot(lore):
    log = lore.claude().prompt("one").answer("two")
    lore.sync()
    cursor = lore.query(RECORDS)["nextCursor"]
    assert code_of(lore, RECORDS | {"cursor": cursor, "count": "none", "where": None}) is None
    order = [{"field": "observedAt", "direction": "asc"}]
    for change in ({"limit": 3}, {"orderBy": order}, {"cursor": "A" + cursor[1:]}, {"cursor": "游标"}):
        assert code_of(lore, RECORDS | {"cursor": cursor} | change) == "TS_INSIGHTS_CURSOR_STALE"
    log.prompt("three")
    lore.sync()
    assert code_of(lore, RECORDS | {"cursor": cursor}) == "TS_INSIGHTS_CURSOR_STALE"


def test_payload_modes(lore):
    lore.codex().prompt("héllo").call("ls", "a\nb")
    lore.sync()
    prompt = leaf("message.role", "eq", "user")
    [(message, record)] = lore.rows("event", ["message.content", "providerPayload"], prompt, payloads="inline")
    digest = hashlib.sha256("héllo".encode()).hexdigest()
    assert message == {
        "byteLength": "6",
        "sha256": digest,
        "encoding": "utf-8",
        "inline": "héllo",
        "complete": True,
        "reference": None,
    }
    assert record["inline"].startswith('{"ordinal":3,"payload":{"content"')
    [(message, record, targets)] = lore.rows(
        "event", ["message.content", "payload", "payloadRef"], prompt, payloads="omit"
    )
    assert (record["inline"], record["reference"], message["reference"] in targets, len(targets)) == (
        None,
        None,
        True,
        2,
    )
    [given] = lore.rows("capability-use", "tool.input", payloads="inline")
    assert (given["encoding"], given["inline"]) == ("canonical-json", '{"cmd":"ls"}')


def test_inline_content_fills_the_page_and_the_rest_is_referenced(lore):
    log = lore.claude().prompt("dump")
    for n in range(6):
        log.call(f"dump {n}", "word " * 180_000 if n < 5 else "small")
    lore.sync()
    outputs = lore.rows("capability-use", "tool.output", payloads="inline")
    assert [value["reference"] is None for value in outputs] == [True] * 4 + [False, True]


def test_match_finds_any_term_in_code_and_in_chinese(lore):
    lore.claude().prompt("parseHTTPHeader a_b.py 连接超时 ПРИВЕТ Ｆｕｌｌ").call("make", "linker error", 1).prompt(
        "unrelated"
    )
    lore.sync()

    def turns(text):
        return len(lore.rows("turn", "turnKey", leaf("text", "match", text)))

    found = ("parsehttpheader", "HTTP", "get_header", "b.py", "接超", "数据连接", "超", "привет", "full", "nope linker")
    assert [text for text in found if turns(text) != 1] == []
    assert [text for text in ("连超", "head", "nope") if turns(text)] == []
    assert lore.rows("capability-use", "capability.command", leaf("text", "match", "linker")) == ["make"]
    assert (
        len(lore.rows("session", "sessionKey", leaf("text", "match", "linker"), leaf("text", "match", "unrelated")))
        == 1
    )


def test_unknown_token_numbers_are_null_and_never_zero(lore):
    lore.claude().prompt("hi").answer("there")
    lore.sync()
    request = aggregate([], {"name": "n", "op": "sum", "field": "token.total"}) | {"resource": "token-usage"}
    response = lore.query(request)
    assert response["groups"] == [{"group": {}, "metrics": {"n": None}}]
    assert response["coverage"]["matching"]["missingTokenMetricCount"] == "1"
    assert lore.query(RECORDS)["coverage"]["matching"]["missingTokenMetricCount"] == "2"
    assert lore.rows("turn", ["token.output", "token.total"]) == [("10", None)]
    assert lore.query(request | {"where": leaf("provider", "eq", "codex")})["groups"] == []


def test_a_budget_refuses_the_whole_request_but_not_what_a_rollup_answers(samples, monkeypatch):
    monkeypatch.setattr(aggregates, "CANDIDATE_ROWS", 100)
    count = {"name": "n", "op": "count"}
    assert code_of(samples, aggregate(["turnKey"], count)) == "TS_QUERY_TOO_BROAD"
    assert code_of(samples, aggregate(["event.kind"], count)) is None
    monkeypatch.setattr(aggregates, "GROUPS", 3)
    assert code_of(samples, aggregate(["event.kind"], count)) == "TS_QUERY_TOO_BROAD"


def test_a_timeout_does_not_taint_the_next_request(samples, monkeypatch):
    slow = RECORDS | {"resource": "turn", "shape": {"kind": "records", "select": ["turnKey"]}}
    slow["where"] = {"or": [leaf("revision", "eq", str(n)) for n in range(60)]}
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "TIME_LIMIT_SECONDS", -1)
        assert code_of(samples, slow) == "TS_INSIGHTS_ENGINE_TIMEOUT"
    assert code_of(samples, slow) is None


def test_error_signatures_leave_out_ids_paths_and_numbers():
    assert (
        normalize_error("Error: open '/srv/a1.txt' line 42 (0xDEAD) e2")
        == "error: open '<path>' line <number> (<hex>) e2"
    )
    text = " C:\\tmp\\x.py:7\n\tjob 123E4567-e89b-12d3-a456-426614174000 a0x1f 3rd "
    assert normalize_error(text) == "<path>:<number> job <uuid> a0x1f 3rd"


def test_canonical_json_spells_numbers_and_sorts_keys_as_rfc_8785():
    numbers = [1.0, -0.0, 1e21, 1e20, 1.5e-7, 0.000001, 1e16, math.pi, "1.0]"]
    assert (
        canonical_json(numbers)
        == b'[1,0,1e+21,100000000000000000000,1.5e-7,0.000001,10000000000000000,3.141592653589793,"1.0]"]'
    )
    assert canonical_json({"\ufb33": 1, "\U0001f600": 2, "a": 3}).decode() == '{"a":3,"\U0001f600":2,"\ufb33":1}'
