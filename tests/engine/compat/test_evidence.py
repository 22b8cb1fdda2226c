"""Evidence: a target's exact bytes, in pages."""

import json
from hashlib import sha256

import msgspec
import pytest
from harness import Lore, leaf

from backlore.engine.compat.insights.evidence import run_evidence
from backlore.engine.store import records
from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.errors import BackloreError
from backlore.schemas.evidence import EvidenceRequest, EvidenceResponse
from backlore.schemas.insights import as_request

FORMAT = "threadshare-insights-evidence-request@v2"
TRICKY = 'a "quoted" \\ 连接池 😀 \x1b\n' * 2000 + "plain " * 4000


def request_for(target, **more):
    return {"format": FORMAT, "target": target, "include": ["envelope", "payload"]} | more


def page(lore, target, **more):
    with open_snapshot(lore.places) as snapshot:
        return msgspec.to_builtins(run_evidence(snapshot, as_request(request_for(target, **more), EvidenceRequest)))


def refusal(lore, target, **more):
    with pytest.raises(BackloreError) as raised:
        page(lore, target, **more)
    return raised.value.code


def stream(lore, target, maxBytes=1 << 20, **more):
    data, cursor = b"", None
    while True:
        read = page(lore, target, maxBytes=maxBytes, cursor=cursor, **more)
        content, cursor = read["content"].encode(), read["nextCursor"]
        assert read["range"] == {"start": str(len(data)), "end": str(len(data) + len(content))}
        assert len(content) <= maxBytes
        assert read["complete"] == (cursor is None)
        data += content
        if read["complete"]:
            assert (read["totalBytes"], read["payloadSha256"]) == (str(len(data)), sha256(data).hexdigest())
            return data
        assert len(content) > maxBytes - 4


def parsed(data):
    """The envelopes, and each payload's bytes by its key. Every line must be canonical and agree with its digests."""
    envelopes, headers, chunks = [], {}, {}
    for text in data.decode().split("\n")[:-1]:
        line = json.loads(text)
        assert text == json.dumps(line, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert line.pop("format") == "threadshare-insights-evidence-line@v1"
        [(kind, value)] = line.items()
        if kind == "event":
            envelopes.append(value)
        elif kind == "payload":
            headers[value["payloadKey"]], chunks[value["payloadKey"]] = value, []
        else:
            content, earlier = value["content"].encode(), chunks[value["payloadKey"]]
            assert (value["byteLength"], value["sha256"]) == (str(len(content)), sha256(content).hexdigest())
            assert value["ordinal"] == str(len(earlier))
            earlier.append(content)
    payloads = {key: b"".join(parts) for key, parts in chunks.items() if parts}
    for key, header in headers.items():
        assert (header["byteLength"], header["sha256"]) == (str(len(payloads[key])), sha256(payloads[key]).hexdigest())
    return envelopes, payloads


def targets(lore, kind, *where):
    rows = lore.rows(kind, [f"{kind}Key", "revision"], *where)
    return [{"kind": kind, f"{kind}Key": key, "revision": revision} for key, revision in rows]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    lore = Lore(folder / "home", folder / "state")
    log = lore.claude().prompt("修复😀连接池é").call("make", "red", 1).call("ls").call("make", "green").answer("done")
    log.prompt("more").answer("no")
    lore.sync()
    return lore


def test_sessions_of_the_samples_agree_with_their_query_records(samples):
    fields = ["eventKey", "turnKey", "observedAt", "event.kind", "completeness", "revision", "originScope"]
    for target in targets(samples, "session")[::3]:
        own = leaf("sessionKey", "eq", target["sessionKey"])
        envelopes, payloads = parsed(stream(samples, target, maxBytes=50_001))
        listed = [tuple(envelope[field.rpartition(".")[2]] for field in fields) for envelope in envelopes]
        assert listed == samples.rows("event", fields, own)
        assert list(payloads) == [
            ref["payloadKey"] for refs in samples.rows("event", "payloadRef", own) for ref in refs
        ]
        contents = samples.rows("event", ["message.content", "tool.input", "tool.output", "providerPayload"], own)
        for value in filter(None, (value for row in contents for value in row)):
            assert sha256(payloads[value["reference"]["payloadKey"]]).hexdigest() == value["sha256"]


@pytest.mark.parametrize("size", [4, 5, 7, 100])
def test_a_payload_is_its_bytes_alone_and_pages_end_between_characters(small, size):
    target = small.rows("event", "message.content")[0]["reference"]
    assert stream(small, target, maxBytes=size, include=["envelope"]) == "修复😀连接池é".encode()


def test_a_turn_and_a_chain_hold_their_own_events(small):
    [chain] = small.rows(
        "capability-use", ["attempt.chainKey", "attempt.revision"], leaf("capability.terminalState", "eq", "failed")
    )
    envelopes, payloads = parsed(stream(small, {"kind": "attempt-chain", "chainKey": chain[0], "revision": chain[1]}))
    assert [envelope["metadata"].get("providerState") for envelope in envelopes] == [None, "failed", None, "completed"]
    assert b"green" in payloads.values()
    first = targets(small, "turn")[0]
    whole = stream(small, first)
    assert {envelope["turnKey"] for envelope in parsed(whole)[0]} == {first["turnKey"]}
    assert b"" in parsed(whole)[1].values()
    assert stream(small, first, maxBytes=333, include=["payload", "envelope"]) == whole
    assert parsed(stream(small, first, include=["envelope"])) == (parsed(whole)[0], {})
    assert parsed(stream(small, first, include=["payload"])) == ([], parsed(whole)[1])


@pytest.mark.parametrize("escaped", [False, True])
def test_pages_resume_anywhere_in_an_oversized_record(lore, monkeypatch, escaped):
    log = lore.claude().prompt("go").tool("Read", {"file_path": "a"}, TRICKY * 3)
    record = {"type": "other", "a": TRICKY * 9, "b": ["short", TRICKY * 5], "c": 1.5}
    log.raw(json.dumps(record, ensure_ascii=escaped).encode() + b"\n")
    broken = b"\xff{" + TRICKY.replace("\n", " ").encode() * 14 + b"\xe8\xbf"
    log.raw(broken + b"\n").answer(TRICKY * 14)
    lore.sync()
    [session] = targets(lore, "session")
    whole = stream(lore, session)
    assert stream(lore, session, maxBytes=170_003) == whole
    payloads = parsed(whole)[1]
    canonical = json.dumps(record, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
    expected = {canonical, (TRICKY * 14).encode(), broken.decode(errors="replace").encode()}
    assert expected <= set(payloads.values())
    scans, lift = [], records.lift
    references = [ref for refs in lore.rows("event", "payloadRef") for ref in refs]
    monkeypatch.setattr(records, "lift", lambda *arguments: scans.append(1) or lift(*arguments))
    for target in (ref for ref in references if payloads[ref["payloadKey"]] in expected):
        scans.clear()
        assert stream(lore, target, maxBytes=99_991) == payloads[target["payloadKey"]]
        assert len(scans) == 1


def test_unknown_and_changed_targets_and_foreign_cursors(small):
    first, second = targets(small, "turn")
    event, cursor = targets(small, "event")[0], page(small, first, maxBytes=9)["nextCursor"]
    for target in (
        first | {"turnKey": "0" * 64},
        event | {"payloadKey": "0" * 64},
        first | {"turnKey": event["eventKey"]},
    ):
        assert refusal(small, target) == "TS_INSIGHTS_EVIDENCE_NOT_FOUND"
    assert refusal(small, first | {"revision": "0" * 64}) == "TS_INSIGHTS_TURN_CHANGED"
    later = page(small, first, maxBytes=9, cursor=cursor)["nextCursor"]
    moved = f"{later.partition('.')[0]}.{cursor.partition('.')[2]}"
    for target, more in [(second, {}), (first, {"maxBytes": 10}), (first, {"cursor": moved}), (first, {"cursor": "é"})]:
        assert refusal(small, target, **{"maxBytes": 9, "cursor": cursor} | more) == "TS_INSIGHTS_CURSOR_STALE"
    for more in ({"include": []}, {"include": ["payload"] * 2}, {"maxBytes": 3}, {"limit": 1}):
        assert refusal(small, first, **more) == "TS_INSIGHTS_REQUEST_INVALID"
    assert refusal(small, first | {"kind": "delivery-node"}) == "TS_INSIGHTS_REQUEST_INVALID"


def test_a_later_page_tells_a_changed_target_from_a_moved_store(lore):
    log = lore.claude().prompt("one").answer("done").prompt("two")
    lore.sync()
    sealed, growing = targets(lore, "turn")
    cursors = [page(lore, target, maxBytes=9)["nextCursor"] for target in (sealed, growing)]
    before = stream(lore, sealed)
    log.answer("later")
    lore.sync()
    assert refusal(lore, sealed, maxBytes=9, cursor=cursors[0]) == "TS_INSIGHTS_CURSOR_STALE"
    assert refusal(lore, growing, maxBytes=9, cursor=cursors[1]) == "TS_INSIGHTS_PAYLOAD_CHANGED"
    assert stream(lore, sealed) == before


def test_the_command_gives_one_line_or_a_coded_error(small):
    [session] = targets(small, "session")
    options = ("--request", "-", "--format", "json")
    done = small.run("insights", "evidence", *options, stdin=json.dumps(request_for(session)))
    assert (done.stderr, done.stdout.count("\n")) == ("", 1)
    assert msgspec.json.decode(done.stdout, type=EvidenceResponse).content.encode() == stream(small, session)
    changed = request_for(session | {"revision": "0" * 64})
    assert small.refusal("evidence", *options, request=changed) == "TS_INSIGHTS_TURN_CHANGED"
    assert small.refusal("evidence", *options, "--limit", "1") == "TS_USAGE_OPTION_NOT_ALLOWED"
