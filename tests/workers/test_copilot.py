"""Copilot CLI's events: sub-agents within their parent's log, two ways to state tokens, and commands that go on."""

import json
import shutil
from itertools import count
from uuid import UUID

import pytest
from facts import assert_equals_fresh_import, calls, contents, listed, of, prompts, sync_in_steps, tokens, write_lines
from harness import SAMPLES, truth
from ssh import SSHD, Server

from backlore import Library
from backlore.coordinator.sync import sync_growth
from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.config import load_config
from backlore.schemas.facts import State
from backlore.schemas.times import utc_text

FOLDER = ".copilot/session-state"
SOURCE, PARENT, CHILD, *_, OLD = truth("copilot")
AGENT, OTHER_AGENT = str(UUID(int=7)), str(UUID(int=8))
TICKS = count(1)


class Log:
    def __init__(self, home, id="own", version="1.0.102"):
        self.id, self.path = id, home / FOLDER / id / "events.jsonl"
        context = {"cwd": "/work", "branch": "main", "repository": "acme/shop"}
        self.add("session.start", sessionId=id, copilotVersion=version, startTime=self.now(), context=context)

    def now(self):
        return utc_text(1_799_000_000_000 + 10 * next(TICKS))

    def add(self, kind, agent=None, /, **data):
        event = {"type": kind, "data": data, "id": f"{next(TICKS):08x}", "timestamp": self.now()}
        write_lines(self.path, event | ({"agentId": agent} if agent else {}), mode="a")
        return self

    def prompt(self, text, agent=None, **data):
        return self.add("user.message", agent, content=text, **data)

    def answer(self, text, agent=None, **data):
        return self.add("assistant.message", agent, content=text, model="claude-sonnet-4.5", **data)

    def call(self, name, arguments, said, **result):
        id = f"call_{next(TICKS)}"
        self.answer("", toolRequests=[{"toolCallId": id, "name": name, "arguments": arguments}])
        self.add("tool.execution_start", toolCallId=id, toolName=name, arguments=arguments)
        told = {"success": True, "result": {"content": said}} if said is not None else {"success": False}
        return self.add("tool.execution_complete", toolCallId=id, **told | result)

    def delegate(self, agent, task, **data):
        self.add("subagent.started", agent, toolCallId=f"call_{next(TICKS)}", **data)
        return self.prompt(task, agent, source=f"agent-{self.id}").answer(f"Did {task}", agent)

    def shut_down(self, requests, given, cached, output, **data):
        usage = {"inputTokens": given, "cacheReadTokens": cached, "outputTokens": output}
        metrics = {"claude-sonnet-4.5": {"requests": {"count": requests}, "usage": usage}}
        return self.add("session.shutdown", modelMetrics=metrics, **data)

    def fork(self, home, id):
        fork = Log(home, id)
        with fork.path.open("ab") as file:
            file.write(self.path.read_bytes().partition(b"\n")[2])
        return fork.add("session.info", infoType="fork", message=f'Forked from "A ({AGENT})" ({self.id}) as {id}.')


def copy_sample(home, session):
    return shutil.copytree(SAMPLES / "more/home" / FOLDER / session["id"], home / FOLDER / session["id"])


def parents(lore):
    ids = dict(lore.rows("session", ["sessionKey", "session.id"]))
    return {id: ids.get(parent) for id, parent in lore.rows("session", ["session.id", "session.parentKey"])}


def outcomes(lore):
    with open_snapshot(lore.places) as snapshot:
        rows = snapshot.rows("SELECT tool, state, exit_code FROM uses ORDER BY id")
    return [(tool, State.names[state], code) for tool, state, code in rows]


def test_only_what_a_person_sent_is_a_prompt(lore):
    log = Log(lore.home).prompt("Fix it", transformedContent="<current_datetime>noon</current_datetime>Fix it\nTables")
    log.prompt("How to deploy", source="skill-deploy").prompt("Keep going", isAutopilotContinuation=True)
    log.prompt("", attachments=[{"type": "blob"}]).add("skill.invoked", name="deploy", content="Roll out slowly")
    log.add("tool.user_requested", toolCallId="u", toolName="local_shell", arguments={"command": "uptime"})
    log.add("tool.execution_complete", toolCallId="u", isUserRequested=True, success=False, error={"message": "gone"})
    log.add("system.message", content="House rules").add("system.message", content="House rules")
    log.add("assistant.reasoning", content="Pondering").answer("Done", reasoningText="Pondering").add("abort")
    assert "drift" not in lore.insights("sync")
    assert (prompts(lore), calls(lore)) == (["Fix it", "[image]"], [("deploy", "unknown")])
    assert lore.rows("turn", "turn.outcome") == ["unknown", "abandoned"]
    for text in ("Tables", "How to deploy", "Keep going", "Roll out slowly", "uptime", "gone", "House rules"):
        assert len(lore.search(text, "--in", "context")) == 1, text
    assert (len(lore.search("Pondering")), lore.search("noon")) == (1, [])


def test_a_call_ends_as_the_client_says_and_not_as_its_output_does(lore):
    log, make = Log(lore.home).prompt("Go"), {"command": "make"}
    log.call("bash", make, "<exited with exit code 3>\n<shellId: 0 completed with exit code 0>")
    log.call("powershell", make, "no marker", shellExecution={"exitCode": 2})
    log.call("view", {"path": "a.log"}, "<exited with exit code 1>")
    log.call("bash", make, None, error={"message": "The user rejected this tool call.", "code": "rejected"})
    refusal = "Permission denied and could not request permission from user"
    log.call("bash", make, None, error={"message": refusal, "code": "denied"})
    feedback = "The user rejected this tool call. User feedback: use ninja"
    log.call("bash", make, None, error={"message": feedback, "code": "denied"})
    lore.sync()
    assert outcomes(lore) == [
        ("bash", "completed", 0),
        ("powershell", "failed", 2),
        ("view", "completed", None),
        ("bash", "cancelled", None),
        ("bash", "failed", None),
        ("bash", "cancelled", None),
    ]
    assert prompts(lore) == ["Go", "use ninja"]
    assert lore.rows("capability-use", "capability.durationMs")[0] == "20"


def test_a_command_that_outlasts_its_call_gets_its_outcome_once(lore):
    log = Log(lore.home).prompt("Go")
    log.call("bash", {"command": "pytest"}, "...\n<command with shellId: 1 is still running after 30 seconds. Wait.>")
    log.call("read_bash", {"shellId": "1"}, "<command with shellId: 1 is still running after 9 seconds. Wait.>")
    log.call("read_bash", {"shellId": "1"}, "1 failed\n<command with id: 1 exited with exit code 1>")
    log.call("bash", {"command": "make"}, "<command started in background with shellId: b. You will be notified.>")
    log.add("system.notification", content="It ended", kind={"type": "shell_completed", "shellId": "b", "exitCode": 2})
    log.call("read_bash", {"shellId": "b"}, "no rule\n<shellId: b completed with exit code 2>")
    log.call("bash", {"command": "serve"}, "<command started in detached background with shellId: 3>")
    log.call("stop_bash", {"shellId": "3"}, "<command with id: 3 stopped>")
    log.call("bash", {"command": "sleep 99"}, "<command started in background with shellId: 4>")
    sync_in_steps(lore, log.path, 4)
    assert outcomes(lore) == [
        ("bash", "failed", 1),
        *[("read_bash", "completed", None)] * 2,
        ("bash", "failed", 2),
        ("read_bash", "completed", None),
        ("bash", "cancelled", None),
        ("stop_bash", "completed", None),
        ("bash", "unknown", None),
    ]
    assert_equals_fresh_import(lore)


def test_every_way_to_edit_has_a_diff(lore):
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-one\n+two\n*** End Patch"
    log = Log(lore.home).prompt("Go").call("apply_patch", patch, "Done")
    log.call("str_replace_editor", {"command": "str_replace", "path": "a.py", "old_str": "two", "new_str": "3"}, "Done")
    whole_lines = {"content": "Done", "detailedContent": "--- a\n+++ b\n@@ -1 +1 @@\n-x = 3\n+x = 4\n"}
    log.call("edit", {"path": "/work/a.py", "old_str": "3", "new_str": "4"}, "", result=whole_lines)
    lore.sync()
    with Library.open(lore.state) as library:
        diffs = [touch.diff.lines[1:] for touch in library.file_history("/work/a.py")]
    assert sorted(diffs) == [["-one", "+two"], ["-two", "+3"], ["-x = 3", "+x = 4"]]


def test_the_totals_of_an_early_release_complete_its_responses(lore):
    log = Log(lore.home, version="1.0.50").prompt("Go").answer("a", outputTokens=10).answer("b", outputTokens=20)
    log.answer("of a sub-agent", outputTokens=5, parentToolCallId="call_0123456789")
    log.add("session.compaction_complete", summaryContent="So far", compactionTokensUsed={"input": 7, "output": 1})
    log.shut_down(3, 450_000, 150_000, 35)
    log.add("session.resume").answer("before a crash", outputTokens=100)
    log.add("session.resume").answer("c", outputTokens=40).shut_down(1, 1000, 0, 40)
    sync_in_steps(lore, log.path, 5)
    assert (tokens(lore, of("own")), tokens(lore, of("call_0123456789"))) == ((301_007, 150_000, 0, 171), (0, 0, 0, 5))
    assert parents(lore) == {"own": None, "call_0123456789": "own"}
    # No request had more than 200,000 tokens, above which they cost twice as much.
    assert float(lore.json("cost", "--json")["total"]["estimatedUsd"]) == pytest.approx(0.9507, abs=0.001)
    assert_equals_fresh_import(lore)


@pytest.mark.parametrize("mark", [{}, {"accountingSnapshot": {}}])
def test_totals_that_run_on_count_once(lore, mark):
    log = Log(lore.home, version="1.0.70").prompt("Go").answer("a", outputTokens=10).shut_down(1, 100, 60, 10, **mark)
    log.add("session.resume").shut_down(1, 100, 60, 10, **mark)
    log.add("session.resume").answer("b", outputTokens=5).shut_down(2, 300, 70, 15, **mark)
    log.add("session.resume").add("session.usage_record", usage={"inputTokens": 1, "outputTokens": 2})
    log.answer("c", outputTokens=2).shut_down(3, 301, 70, 17, **mark)
    lore.sync()
    assert tokens(lore) == (231, 70, 0, 17)


def test_subagents_that_run_together_or_within_each_other_are_sessions(lore):
    log = Log(lore.home).prompt("Go").delegate(AGENT, "north").delegate(OTHER_AGENT, "south", parentId=AGENT)
    log.answer("North again", AGENT).delegate("explore-1", "east").answer("All done")
    Log(lore.home, "other").prompt("Go on").delegate("explore-1", "west")
    sync_in_steps(lore, log.path, 4)
    named = {id.partition("~")[0] + str(parent) for id, parent in parents(lore).items()}
    assert named == {"ownNone", "otherNone", f"{AGENT}own", OTHER_AGENT + AGENT, "explore-1own", "explore-1other"}
    assert lore.rows("turn", ["problem", "finalAnswer"], of(AGENT)) == [("north", "North again")]
    assert lore.rows("turn", ["problem", "finalAnswer"], of("own")) == [("Go", "All done")]
    assert lore.rows("session", "project.path") == ["/work"] * 6
    assert_equals_fresh_import(lore)


def test_a_forks_copies_and_their_subagents_are_its_own_only_until_its_source_is_read(lore, tmp_path):
    source = Log(tmp_path, "source").prompt("First").delegate(AGENT, "north")
    source.add("session.usage_record", AGENT, usage={"inputTokens": 9}).answer("Done")
    source.fork(lore.home, "fork").prompt("Second").fork(lore.home, "later").prompt("Third")
    lore.sync()
    assert (prompts(lore, of("fork")), tokens(lore)) == (["First", "Second"], (9, 0, 0, 0))
    assert parents(lore)[AGENT] in ("fork", "later")
    shutil.copytree(source.path.parent, lore.home / FOLDER / "source")
    lore.sync()
    assert parents(lore) == {"source": None, "fork": "source", "later": "fork", AGENT: "source"}
    assert (sorted(prompts(lore)), tokens(lore)) == (["First", "Second", "Third", "north"], (9, 0, 0, 0))
    assert_equals_fresh_import(lore)


def test_a_rewind_keeps_a_subagent_and_an_edit_takes_its_text_out_of_search(lore):
    log = Log(lore.home).prompt("Go").delegate(AGENT, "hunter2").answer("Done")
    kept = log.path.read_bytes()
    log.prompt("More").delegate(OTHER_AGENT, "south")
    lore.sync()
    log.path.write_bytes(kept.replace(b"hunter2", b"*******"))
    log.prompt("Instead " + "of that " * 500)
    lore.sync()
    assert (lore.search("hunter2"), prompts(lore, of(OTHER_AGENT))) == ([], ["south"])


def test_a_watcher_follows_a_subagent_alone_and_syncs_everything_for_a_new_one(lore):
    def follow():
        outcome = sync_growth(lore.places, load_config(lore.places), lambda progress: None, [str(log.path)])
        return outcome and outcome.progress.committed

    log = Log(lore.home).prompt("Go")
    lore.sync()
    log.delegate(AGENT, "north")
    assert follow() is None
    lore.sync()
    log.answer("Later", AGENT)
    assert (follow(), lore.rows("turn", "finalAnswer", of(AGENT))) == (2, ["Later"])
    log.answer("Done")
    assert (follow(), lore.sync()["planned"]) == (1, 0)


@pytest.mark.skipif(not SSHD, reason="there is no sshd; install the OpenSSH server")
def test_a_remote_subagent_comes_with_the_part_of_the_log_that_holds_it(lore, tmp_path):
    def fetch():
        [report] = lore.json("remote", "sync", "--json")["remotes"]
        return report["bytesFetched"]

    host = Server(tmp_path / "sshd", tmp_path / "far")
    try:
        host.introduce(lore.home, "box")
        lore.configure("[remotes.box]\n")
        copy_sample(host.home, PARENT)
        long = Log(host.home).prompt("Go").answer("x " * 200_000).delegate(AGENT, "north").answer("y " * 100_000)
        fetch()
        assert parents(lore) == {PARENT["id"]: None, CHILD["id"]: PARENT["id"], "own": None}
        lore.run("show", "own")
        assert prompts(lore, of(AGENT)) == ["north"]
        long.answer("Later", AGENT).delegate(OTHER_AGENT, "south")
        assert fetch() < 100_000
        assert (lore.rows("turn", "finalAnswer", of(AGENT)), prompts(lore, of(OTHER_AGENT))) == (["Later"], ["south"])
        assert (fetch(), lore.rows("session", "sourceState")) == (0, ["complete"] * 5)
    finally:
        host.close()


def test_a_session_comes_back_whole_but_for_locks_and_snapshots(lore):
    folder = copy_sample(lore.home, PARENT)
    write_lines(folder / "checkpoints/001-summary.md", "So far")
    before = contents(lore.home)
    for name in ("inuse.42.lock", "rewind-snapshots/backups/env", "../../config.json"):
        write_lines(folder / name, "canary-token")
    lore.sync()
    shutil.rmtree(lore.home / ".copilot")
    lore.run("restore", PARENT["id"])
    assert contents(lore.home) == before
    assert lore.run("resume", CHILD["id"]).stdout == f"cd {PARENT['cwd']} && copilot --resume={PARENT['id']}\n"


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ("name: 'It''s: done'", "It's: done"),
        ('name: "A \\"long\\"\n  one"', 'A "long" one'),
        ("name: |-\n  Two\n\n  lines", "Two lines"),
        ("name: null\nsummary: Folded\n  words", "Folded words"),
    ],
)
def test_a_rename_changes_only_the_workspace_file(lore, written, title):
    log = Log(lore.home).prompt("Go")
    log.path.with_name("workspace.yaml").write_text("name: First\n")
    lore.sync()
    log.path.with_name("workspace.yaml").write_text(f"id: own\n{written}\nuser_named: true\n")
    lore.sync()
    assert listed(lore)["own"]["title"] == title


def test_an_early_log_in_a_folder_that_the_environment_names_and_odd_events(lore, tmp_path):
    log = Log(tmp_path).prompt("Go").add("user.message", content=7).add("voice.note", text="Hello there")
    log.add("tool.execution_start", toolCallId="c", toolName="bash", arguments={"command": "ls"}).prompt("Again")
    log.path.rename(tmp_path / FOLDER / "early.jsonl")
    lore.env["COPILOT_HOME"] = str(tmp_path / ".copilot")
    drift = lore.insights("sync")["drift"]
    assert sorted(one["kind"] for one in drift) == ["user.message in a new shape", "voice.note"]
    assert (prompts(lore, of("early")), calls(lore)) == (["Go", "Again"], [("bash", "unknown")])


def test_setup_adds_the_server_and_the_skill(lore):
    lore.run("setup", "--apply", "copilot")
    server = json.loads((lore.home / ".copilot/mcp-config.json").read_text())["mcpServers"]["backlore"]
    assert (server["type"], server["args"], server["tools"]) == ("local", ["mcp"], ["*"])
    assert (lore.home / ".copilot/skills/backlore/SKILL.md").exists()


def test_the_samples_have_a_row_of_tokens_for_each_response(more_samples):
    assert len(more_samples.rows("token-usage", "eventKey", of(OLD["id"]))) == 9
    assert len(more_samples.rows("token-usage", "eventKey", of(SOURCE["id"]))) == 9
