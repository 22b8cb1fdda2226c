"""How `backlore insights` fails: usage first, then the store, then the request."""

import io
import json
import shlex
import sys

import pytest
from formats import valid
from reporting import request, window

from backlore.ops.cli.app import run

KEY = "a" * 64
JSON = "--format json"
MARCH = window("2026-03-02", "2026-03-30")
USAGE_ERRORS = {
    "TS_USAGE_MISSING_ARGUMENT": [
        "",
        f"recipe --request - {JSON}",
        f"capabilities {JSON}",
        f"usage --request - {JSON}",
        f"evidence --revision {KEY} {JSON}",
        "exclude",
    ],
    "TS_USAGE_UNEXPECTED_ARGUMENT": [
        f"query more --request - {JSON}",
        f"overview more {JSON}",
        f"search more --query cart {JSON}",
        f"capabilities tool more {JSON}",
        f"activity more --request - {JSON}",
        f"evidence {KEY} more --revision {KEY} {JSON}",
        "mcp more --stdio",
    ],
    "TS_USAGE_OPTION_DEPENDENCY": [
        "query --request -",
        f"query {JSON}",
        "overview",
        "search --query cart",
        f"search {JSON}",
        "capabilities tool",
        f"usage tool {JSON}",
        f"activity {JSON}",
        f"evidence {KEY} {JSON}",
        "mcp",
    ],
    "TS_USAGE_OPTION_CONFLICT": [f"search --query cart --request - {JSON}", f"evidence {KEY} --request - {JSON}"],
    "TS_USAGE_OPTION_NOT_ALLOWED": [
        f"search --request - --limit 5 {JSON}",
        f"usage tool --request - --limit 5 {JSON}",
        f"evidence --request - --limit 5 {JSON}",
        f"overview --cursor x {JSON}",
        f"query --request - --verify {JSON}",
        f"mcp --stdio {JSON}",
    ],
    "TS_USAGE_INVALID_VALUE": [
        f"nonsense {JSON}",
        f"recipe nonsense --request - {JSON}",
        "overview --format text",
        f"capabilities tools {JSON}",
        f"usage plugin --request - {JSON}",
        f"search --query ' ' {JSON}",
        f"capabilities tool --cursor '' {JSON}",
        f"evidence {KEY.upper()} --revision {KEY} {JSON}",
        f"evidence {KEY} --revision {KEY[1:]} {JSON}",
        *(f"search --query cart --limit {limit} {JSON}" for limit in ("0", "51", "-1", "1.5", "many")),
    ],
    "TS_USAGE_UNKNOWN_OPTION": [f"overview --colour {JSON}"],
    "TS_USAGE_DUPLICATE_OPTION": [f"overview {JSON} {JSON}"],
    "TS_USAGE_MISSING_VALUE": ["overview --format", f"search --query {JSON}"],
    "TS_INSIGHTS_NOT_INDEXED": [
        f"overview {JSON}",
        f"search --query a {JSON}",
        f"search --request missing.json {JSON}",
        f"capabilities skill {JSON}",
        f"usage tool --request - {JSON}",
        f"activity --request - {JSON}",
        f"evidence {KEY} --revision {KEY} {JSON}",
    ],
}


@pytest.fixture
def insights(monkeypatch, capsys):
    """Runs the command line in this process, and returns its JSON or its error's code."""

    def call(lore, line, stdin=b""):
        monkeypatch.setenv("BACKLORE_HOME", str(lore.state))
        data = stdin if isinstance(stdin, bytes) else json.dumps(stdin).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        status, (out, err) = run(["insights", *shlex.split(line)]), capsys.readouterr()
        if status == 0:
            assert (out.count("\n"), err) == (1, "")
            return valid(json.loads(out))
        assert (status, out) == (1, "")
        assert [line.partition(":")[0] for line in err.splitlines()] == ["backlore", "Problem", "Usage", "Next"]
        return err.split()[2]

    return call


@pytest.mark.parametrize(("line", "code"), [(line, code) for code, lines in USAGE_ERRORS.items() for line in lines])
def test_usage_is_checked_before_the_store_and_the_store_before_the_request(lore, insights, line, code):
    assert insights(lore, line) == code


@pytest.mark.parametrize(
    ("action", "stdin"),
    [
        ("search", b"{"),
        ("search", b"\xff"),
        ("search", b"[]"),
        ("search", b" " * (64 << 10) + json.dumps(request("search", query="cart")).encode()),
        ("search", request("usage", query="cart")),
        ("search", request("search", query="cart", extra=1)),
        ("search", request("search", query="cart", pathLimit=21)),
        ("usage tool", request("usage", window=MARCH)),
        ("usage tool", request("usage", window=MARCH, orderBy="last-used", limit=51)),
        ("usage tool", request("usage", window=MARCH, orderBy="last-used", cursor=None)),
        ("usage tool", request("usage", window=MARCH, orderBy="absolute-recorded-invocation-change")),
        ("activity", request("activity", window=window("2026-03-03", "2026-03-10"), bucket="week")),
        ("activity", request("activity", window=window("2025-01-01", "2026-01-03"), bucket="day")),
        ("activity", request("activity", window=MARCH | {"observedBefore": "2026-03-03T00:00:00.001Z"}, bucket="day")),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_faulty_request_is_invalid(samples, insights, action, stdin):
    assert insights(samples, f"{action} --request - {JSON}", stdin) == "TS_INSIGHTS_REQUEST_INVALID"


def test_some_faults_of_a_request_have_their_own_code(samples, insights):
    search = f"search --request - {JSON}"
    assert insights(samples, search, request("search", query="cart", limit=51)) == "TS_USAGE_INVALID_VALUE"
    assert insights(samples, f"search --request missing.json {JSON}") == "TS_INPUT_READ_FAILED"
    assert insights(samples, f"search --query {'a' * 8193} {JSON}") == "TS_QUERY_TOO_LONG"
    assert insights(samples, f"capabilities tool --cursor altered {JSON}") == "TS_INSIGHTS_CURSOR_STALE"
    assert insights(samples, f"evidence {KEY} --revision {KEY} {JSON}") == "TS_OPERATION_FAILED"


def test_a_request_saved_on_windows_reads_the_same(samples, insights):
    saved = json.dumps(request("search", query="cart test", limit=3), indent=1).replace("\n", "\r\n")
    results = insights(samples, f"search --request - {JSON}", saved.encode("utf-8-sig"))["results"]
    typed = insights(samples, f"search --query 'cart test' --limit 3 {JSON}")["results"]
    assert [result["turnKey"] for result in results] == [result["turnKey"] for result in typed] != []
