"""Input that is built to exhaust the stack or the memory."""

import json

import pytest
import zstandard
from harness import leaf
from seeds import TORTURE

# Around the depths at which a parser, an encoder or one of our own walks runs out of stack.
DEPTHS = [100, 300, 450, 490, 700, 950, 970, 980, 990, 1400, 5000, 200_000]


@pytest.mark.parametrize("opening, closing", [("[", "]"), ('{"a":', "}")])
def test_deep_nesting_costs_at_most_its_own_line(lore, tmp_path, opening, closing):
    claude, codex = lore.claude().prompt("before"), lore.codex().prompt("before")
    for depth in DEPTHS:
        deep = f"{opening * depth}1.5{closing * depth}"
        claude.tool("Probe", {"given": "<deep>"}, deep).row("progress", data="<deep>")
        codex.item("function_call", name="probe", arguments=deep, call_id=str(depth))
        codex.item("function_call_output", call_id=str(depth), output={"content": "<deep>"})
        for log in (claude, codex):
            log.path.write_text(log.prompt("neighbour").path.read_text().replace('"<deep>"', deep))
    assert lore.sync()["failed"] == 0
    assert len(lore.rows("turn", "turnKey", leaf("text", "match", "neighbour"))) == 2 * len(DEPTHS)
    for log in (claude, codex):
        assert lore.run("show", log.id).stdout.count("neighbour") == len(DEPTHS)
        assert lore.run("export", log.id, "--format", "json").stdout.count("neighbour") >= len(DEPTHS)
    fields = ["eventKey", "revision", "providerPayload", "tool.input", "tool.output"]
    request = {"resource": "event", "shape": {"kind": "records", "select": fields, "payloadMode": "reference"}}
    assert len(list(lore.pages(request | {"orderBy": [{"field": "eventKey", "direction": "asc"}], "limit": 50}))) > 100
    for key, revision in lore.rows("session", ["sessionKey", "revision"]):
        target = {"kind": "session", "sessionKey": key, "revision": revision}
        asked = {"format": "threadshare-insights-evidence-request@v2", "target": target, "include": ["payload"]}
        assert int(lore.insights("evidence", request=asked)["totalBytes"]) > DEPTHS[-1]


def test_a_deeply_nested_request_is_refused(samples):
    for depth in DEPTHS[:-1]:
        where = '{"not":' * depth + json.dumps(leaf("provider", "eq", "codex")) + "}" * depth
        request = f'{{"format": "threadshare-insights-query-request@v2", "resource": "turn", "where": {where}}}'
        assert samples.refusal("query", "--request", "-", "--format", "json", request=request).startswith("TS_")


@pytest.mark.skipif(not TORTURE, reason="It unpacks a gigabyte; `make torture` runs it.")
def test_a_small_file_that_expands_past_the_default_limit_is_refused_alone(lore):
    bomb, _ = lore.codex(), lore.codex().prompt("neighbour")
    compress = zstandard.ZstdCompressor(write_content_size=False).compress
    frames = [compress(bomb.path.read_bytes()), *[compress(b"x" * (64 << 20))] * 600]
    bomb.path.with_suffix(".jsonl.zst").write_bytes(b"".join(frames))
    bomb.path.unlink()
    said = lore.run("sync").stdout
    assert bomb.id in said and "expands past 1 GiB" in said
    assert lore.search("neighbour") and lore.places.archive.stat().st_size < 1 << 20
