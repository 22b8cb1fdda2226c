"""Pi's tree of entries: branches, forks, expanded prompts and the calls that tools make."""

import json
import shutil
from itertools import count

from facts import (
    assert_equals_fresh_import,
    calls,
    contents,
    listed,
    of,
    prompts,
    sync_in_steps,
    tokens,
    undone,
    write_lines,
)
from harness import SAMPLES, truth

from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.facts import State
from backlore.schemas.times import utc_text

SOURCE, _, _, FORK, BRANCHED = truth("pi")
NAME = "2027-01-03T18-13-20-000Z_own.jsonl"
TICKS = count(1)


class Log:
    def __init__(self, home, path=f".pi/agent/sessions/--work--/{NAME}"):
        self.path, self.last = home / path, None
        write_lines(self.path, {"type": "session", "version": 3, "id": "own", "timestamp": now(), "cwd": "/work"})

    def add(self, kind, /, **fields):
        entry = {"type": kind, "id": f"{next(TICKS):08x}", "parentId": self.last, "timestamp": now()}
        write_lines(self.path, entry | fields, mode="a")
        self.last = entry["id"]
        return self

    def say(self, role, content, **fields):
        return self.add("message", message={"role": role, "content": content} | fields)

    def call(self, name, arguments, text, **result):
        id = f"call_{next(TICKS)}"
        self.say("assistant", [{"type": "toolCall", "id": id, "name": name, "arguments": arguments}])
        return self.say("toolResult", [{"type": "text", "text": text}], toolCallId=id, **result)


def now():
    return utc_text(1_799_000_000_000 + next(TICKS))


def copy_sample(lore, session):
    [file] = session["files"]
    (lore.home / file).parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(SAMPLES / "more/home" / file, lore.home / file)


def outcomes(lore):
    with open_snapshot(lore.places) as snapshot:
        rows = snapshot.rows("SELECT tool, state, exit_code FROM uses ORDER BY id")
    return [(tool, State.names[state], code) for tool, state, code in rows]


def test_a_prompt_is_what_was_typed_and_the_rest_is_context(lore):
    log = Log(lore.home).say("user", '<skill name="ship" location="/s">\nRoll out slowly\n</skill>\n\nto staging')
    log.say("user", [{"type": "text", "text": '<file name="/work/a.md">\nOld notes\n</file>\nShorten it'}])
    log.say("user", [{"type": "image", "data": "A" * (2 << 20)}])
    log.add("custom_message", content="From an extension").say("hookMessage", [{"type": "text", "text": "From a hook"}])
    log.say("bashExecution", None, command="uptime", output="load average", exitCode=1)
    log.say("system", "", sections={"project_context": "House rules", "skills": None})
    log.add("custom", data={"text": "Its own state"}).add("label", label="Good so far")
    log.add("session_info", name="First").add("session_info", name="Second")
    assert "drift" not in lore.insights("sync")
    assert prompts(lore) == ["/skill:ship to staging", "Shorten it", "[image]"]
    assert (calls(lore), listed(lore)["own"]["title"]) == ([("ship", "unknown")], "Second")
    for text in ("Roll out", "Old notes", "From an extension", "From a hook", "uptime", "load average", "House rules"):
        assert len(lore.search(text, "--in", "context")) == 1, text


def test_a_call_ends_as_its_flag_says(lore):
    log, make = Log(lore.home).say("user", "Go"), {"command": "make"}
    log.call("bash", make, "Command exited with code 1", isError=False, durationMs=12)
    log.call("powershell", make, "boom\n\nCommand exited with code 2", isError=True)
    log.call("bash", make, "Command timed out after 5 seconds", isError=True)
    log.call("bash", make, "so far\n\nCommand aborted", isError=True)
    log.say("assistant", [{"type": "toolCall", "id": "c", "name": "read", "arguments": {}}], stopReason="aborted")
    lore.sync()
    assert outcomes(lore) == [
        ("bash", "completed", 0),
        ("powershell", "failed", 2),
        ("bash", "failed", None),
        ("bash", "cancelled", None),
        ("read", "cancelled", None),
    ]
    assert lore.rows("capability-use", "capability.durationMs")[0] == "12"
    assert lore.rows("turn", "turn.outcome") == ["abandoned"]


def test_the_calls_and_requests_of_a_tool_count_beside_it(lore):
    nested = [
        {"id": "c/1", "name": "write", "arguments": {"path": "a.py", "content": "pass"}, "status": "ok"},
        {"id": "c/2", "name": "bash", "arguments": {"command": "make"}, "status": "error"},
        {"id": "c/3", "name": "write", "argumentsBytes": 9000, "status": "unfinished"},
    ]
    nested[1]["error"] = "Command exited with code 2"
    log = Log(lore.home).add("model_change", provider="anthropic", modelId="claude-sonnet-4-5").say("user", "Go")
    log.call("codemode", {"code": "run()"}, "ok", nestedCalls={"calls": nested}, usage={"input": 3, "output": 1})
    warming = {"input": 0, "output": 0} | {"cacheWrite": 10**5, "cacheWrite1h": 10**5}
    log.add("usage", kind="cache_warm", model="claude-haiku-4-5", usage=warming)
    lore.sync()
    assert outcomes(lore)[1:] == [("write", "completed", None), ("bash", "failed", 2), ("write", "cancelled", None)]
    [script, *inner] = lore.rows("capability-use", ["useKey", "capability.parentUseKey"])
    assert {parent for _, parent in inner} == {script[0]}
    assert (tokens(lore), listed(lore)["own"]["model"]) == ((3, 0, 10**5, 1), "claude-sonnet-4-5")
    assert {row["usd"] for row in lore.json("cost", "--by", "model", "--json")["rows"]} == {0.2, None}


def test_a_branch_that_was_left_stays_and_is_marked(lore):
    sync_in_steps(lore, copy_sample(lore, BRANCHED), 5)
    assert (prompts(lore), undone(lore)) == (BRANCHED["humanPrompts"], BRANCHED["humanPrompts"][1:2])
    log = Log(lore.home).say("user", "One").say("user", "Two")
    log.last = None
    log.say("user", "Anew").say("user", "And on")
    lore.sync()
    assert undone(lore, of("own")) == ["One", "Two"]
    assert_equals_fresh_import(lore)


def test_a_forks_copies_are_its_own_only_until_its_source_is_read(lore):
    copy_sample(lore, FORK)
    lore.sync()
    assert prompts(lore) == [SOURCE["humanPrompts"][0], *FORK["humanPrompts"]]
    copy_sample(lore, SOURCE)
    lore.sync()
    assert prompts(lore, of(FORK["id"])) == FORK["humanPrompts"]
    assert_equals_fresh_import(lore)


def test_a_log_of_version_1_counts_once_after_its_migration(lore):
    log = Log(lore.home).say("user", "One").say("assistant", [], usage={"input": 5}).say("user", "Two")
    migrated = log.path.read_bytes()
    header, *entries = map(json.loads, migrated.splitlines())
    write_lines(log.path, header, *({key: one[key] for key in ("type", "timestamp", "message")} for one in entries))
    lore.sync()
    assert prompts(lore) == ["One", "Two"]
    log.path.write_bytes(migrated)
    log.say("user", "Three")
    lore.sync()
    assert (prompts(lore), tokens(lore)) == (["One", "Two", "Three"], (5, 0, 0, 0))


def test_logs_in_a_chosen_folder_or_under_a_chosen_name_are_found_and_restored(lore):
    lore.env |= {"PI_CODING_AGENT_DIR": f"{lore.home}/pi", "PI_CODING_AGENT_SESSION_DIR": f"{lore.home}/logs"}
    Log(lore.home, "logs/2027-01-03T18-13-20-000Z_my_id.jsonl").say("user", "Loose")
    Log(lore.home, "pi/sessions/run/session.jsonl").say("user", "Named").say("voice", "Hello there")
    before = contents(lore.home)
    write_lines(lore.home / "pi/sessions/run/notes.jsonl", {"id": "none", "text": "No session"})
    assert [one["kind"] for one in lore.insights("sync")["drift"]] == ["message/voice"]
    assert {id: session["title"] for id, session in listed(lore).items()} == {"my_id": "Loose", "own": "Named"}
    for folder in ("logs", "pi"):
        shutil.rmtree(lore.home / folder)
    for session in ("my_id", "own"):
        lore.run("restore", f"pi:{session}")
    assert contents(lore.home) == before
    assert lore.run("resume", "pi:own").stdout == "cd /work && pi --session own\n"


def test_setup_adds_the_server_and_the_skill(lore):
    lore.run("setup", "--apply", "pi")
    server = json.loads((lore.home / ".pi/agent/mcp.json").read_text())["mcpServers"]["backlore"]
    assert (server["args"], server["exposure"]) == (["mcp"], "direct")
    assert (lore.home / ".pi/agent/skills/backlore/SKILL.md").exists()
