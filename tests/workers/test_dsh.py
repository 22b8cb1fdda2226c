"""DeepSeek Harness, in the shapes that the samples lack."""

import json
import shutil

import pytest
import zstandard
from facts import assert_equals_fresh_import, calls, listed, of, prompts, sync_in_steps, tokens
from harness import SAMPLES, leaf, truth
from logs import Log

START = 1_790_000_000_000


def text(words):
    return [{"type": "text", "text": words}]


class DshLog(Log):
    def __init__(self, home, id, version=4, created=START, **header):
        name = f"session.v{version}.jsonl" if version else "session.jsonl"
        super().__init__(home / ".dsh/sessions/--work--" / id / name, id, "/work", "2026-01-01")
        self.time, self.turn = created, 0
        self.write({"type": "session", "version": version, "id": id, "createdAt": created, "cwd": "/work"} | header)

    def event(self, kind, **data):
        self.time += 10
        return self.write({"type": kind, "seq": self.count - 1, "time": self.time, "data": data})

    def exchange(self, prompt):
        self.turn += 1
        self.event("turn/start", turn=self.turn)
        self.event("user/message", id=f"u{self.turn}", content=text(prompt), source={"kind": "user"})
        usage = {"inputTokens": 10, "outputTokens": 1}
        self.event("assistant/message", message={"id": f"a{self.turn}", "content": text("Done.")}, usage=usage)
        return self.event("turn/end", turn=self.turn, reason={"kind": "completed"})

    def tool(self, name, arguments, output, **more):
        call = self.unique("call")
        self.event("tool/call", callId=call, name=name, arguments=json.dumps(arguments))
        message = {"source": {"callId": call}, "content": text(output), "isError": "error" in more}
        return self.event("tool/result", message=message, **more)

    def fork(self, home, id):
        fork = DshLog(home, id, created=self.time + 1000, parentSession=self.id, isSeeded=True)
        for line in self.path.read_text().splitlines()[1:]:
            fork.write(json.loads(line))
        fork.turn = self.turn
        return fork.event("session/end-seed", inherited=True)


def test_how_a_call_ended_comes_from_the_clients_own_marks(lore):
    log = DshLog(lore.home, "s").exchange("go")
    log.tool("bash", {"command": "a"}, "boom\n[exit code: 2]")
    log.tool("bash", {"command": "b"}, "[exit code: 2]\nwas only quoted")
    log.tool("bash", {"command": "c"}, "[killed by signal: SIGKILL]")
    log.tool("bash", {"command": "d"}, "Error: aborted", error={"name": "AbortError", "code": "ABORTED"})
    log.tool("read", {"file_path": "log"}, "[exit code: 1]")
    log.tool("edit", {"file_path": "a"}, "Error: unread", error={"name": "FsError", "code": "FS_NOT_OBSERVED"})
    lore.sync()
    assert [state for _, state in calls(lore)] == [
        "failed",
        "completed",
        "cancelled",
        "cancelled",
        "completed",
        "failed",
    ]


def test_the_earliest_logs_have_flat_messages_and_no_ids_or_times(lore):
    log = DshLog(lore.home, "s", version=0)
    for kind, data in [
        ("turn/start", {"turn": 1}),
        ("user/message", {"content": text("Ask me"), "source": {"kind": "user"}}),
        ("tool/call", {"callId": "c", "name": "ask", "arguments": "{}"}),
        ("tool/result", {"callId": "c", "content": text("yes, heron"), "isError": False}),
        ("user/message", {"content": text("And be brief"), "source": {"kind": "user"}}),
        ("assistant/message", {"content": text("Fine."), "provenance": {"model": "m"}, "usage": {"outputTokens": 3}}),
        ("turn/end", {"turn": 1, "reason": {"kind": "completed"}}),
    ]:
        log.write({"type": kind, "data": data})
    lore.sync()
    assert lore.rows("turn", ["problem", "finalAnswer"]) == [("Ask me", None), ("And be brief", "Fine.")]
    assert calls(lore) == [("ask", "completed")]
    assert lore.rows("token-usage", ["token.model", "token.output"]) == [("m", "3")]
    assert [hit["in"] for hit in lore.search("heron")] == ["output"]


def test_a_later_generation_replaces_the_one_that_was_read(lore):
    DshLog(lore.home, "s", version=4).exchange("one, at greater length than its successor has room for" * 20)
    lore.sync()
    DshLog(lore.home, "s", version=10).exchange("one").exchange("two")
    lore.sync()
    assert prompts(lore) == ["one", "two"]
    assert_equals_fresh_import(lore)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_fork_of_a_fork_counts_each_turn_once(lore, tmp_path, order):
    first = DshLog(tmp_path, "first").exchange("one")
    second = first.fork(tmp_path, "second").exchange("two")
    logs = [first, second, second.fork(tmp_path, "third").exchange("three")]
    first.exchange("two")
    for n in order:
        shutil.copytree(logs[n].path.parent, lore.home / logs[n].path.parent.relative_to(tmp_path))
        lore.sync()
    assert [prompts(lore, of(log)) for log in logs] == [["one", "two"], ["two"], ["three"]]
    assert tokens(lore) == (40, 0, 0, 4)


def test_unrelated_sessions_with_equal_short_ids_both_count(lore):
    DshLog(lore.home, "a").exchange("same")
    DshLog(lore.home, "b").exchange("same")
    lore.sync()
    assert prompts(lore) == ["same", "same"]


def test_a_log_that_grows_in_torn_frames_equals_a_fresh_import(lore):
    session = truth("dsh")[0]
    path = lore.home / session["winningFile"]
    path.parent.mkdir(parents=True)
    shutil.copy(SAMPLES / "home" / session["winningFile"], path)
    sync_in_steps(lore, path, 3)
    assert prompts(lore) == session["humanPrompts"]
    assert_equals_fresh_import(lore)


def test_a_torn_frame_that_a_resume_cuts_off_is_replaced(lore):
    log = DshLog(lore.home, "s").exchange("one")
    held, path = log.path.read_bytes(), log.path.with_suffix(".jsonl.zstd")
    more = log.exchange("two").path.read_bytes()[len(held) :]
    log.path.unlink()
    path.write_bytes(zstandard.compress(held) + zstandard.compress(b'{"type":"lost"}\n' * 9)[:-6])
    lore.sync()
    path.write_bytes(zstandard.compress(held) + zstandard.compress(more))
    lore.sync()
    assert prompts(lore) == ["one", "two"]


def test_sample_lineage_compactions_and_extra(samples):
    sessions = listed(samples)
    for session in truth("dsh"):
        extra = sessions[session["id"]]["extra"]
        assert (extra["parentSession"], extra["compactions"]) == (session["parent"], session["compactions"])
        assert extra["workspace"] == session["winningFile"].split("/")[2]
        assert (extra["origin"] == "subagent") == (session["relation"] == "subagent")
    tasks = sorted(session["delegatedPrompt"] for session in truth("dsh") if session["relation"] == "subagent")
    assert sorted(prompts(samples, leaf("provider", "eq", "dsh"), leaf("originScope", "eq", "subagent"))) == tasks
