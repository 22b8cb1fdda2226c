"""Kimi Code's wire log: what the samples lack, in logs constructed after the client's source."""

import json
import shutil

from facts import assert_equals_fresh_import, calls, contents, listed, of, prompts, tokens, undone, write_lines
from harness import SAMPLES, leaf, truth

ID, START = "session_0a1b2c3d-0000-4000-8000-000000000001", 1_772_442_000_000
USAGE = {"inputOther": 60, "inputCacheRead": 40, "inputCacheCreation": 7, "output": 5}
SOURCE, FORK = truth("kimi")[0], truth("kimi")[4]


def folder(lore, session=ID):
    return lore.home / ".kimi-code/sessions/wd_shop_1" / session


def write(lore, *records, agent="main", session=ID, **state):
    write_lines(folder(lore, session) / "state.json", {"cwd": "/shop"} | state)
    timed = [{"time": START + n, "agentId": agent} | record for n, record in enumerate(records)]
    header = {"type": "metadata", "protocol_version": "1.5", "created_at": START}
    return write_lines(folder(lore, session) / f"agents/{agent}/wire.jsonl", header, *timed)


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def prompt(*texts, type="turn.prompt", **origin):
    return {"type": type, "input": blocks(*texts), "origin": {"kind": "user"} | origin}


def message(text, role="user", **more):
    return {"type": "context.append_message", "message": {"role": role, "content": blocks(text)} | more}


def tool(id, name, args, output, **more):
    call = {"type": "tool.call", "toolCallId": id, "name": name, "args": args}
    result = {"type": "tool.result", "toolCallId": id, "result": {"output": output} | more}
    return [{"type": "context.append_loop_event", "event": event} for event in (call, result)]


def test_only_what_a_person_typed_is_a_prompt_and_other_input_is_found_once(lore):
    slash = {"kind": "skill_activation", "trigger": "user-slash", "skillName": "pdf", "skillArgs": "a.pdf"}
    write(
        lore,
        *(prompt("first ibex"), message("first ibex", origin={"kind": "user"})),
        *(message("a heron reminder", origin={"kind": "injection"}), prompt("steered", type="turn.steer")),
        *(prompt("a cron lynx", kind="cron_job"), message("a cron lynx", origin={"kind": "cron_job"})),
        *(prompt("the marmot skill", **slash), message("the marmot skill", origin=slash)),
        prompt("the vole skill", "with a skill", skillActivations=[{"skillName": "vole"}]),
        prompt() | {"input": [{"type": "image_url", "imageUrl": {"url": "blobref:image/png;ab"}}]},
        {"type": "goal.create", "objective": "keeps the client's state"},
        title="A name",
        titleKind="generated",
    )
    assert "drift" not in lore.insights("sync")
    assert prompts(lore) == ["first ibex", "steered", "/skill:pdf a.pdf", "with a skill", "[image]"]
    assert [len(lore.search(word)) for word in ("ibex", "heron", "lynx", "marmot")] == [1] * 4
    assert [name for name, _ in calls(lore)] == ["pdf", "vole"]
    assert listed(lore)[ID]["title"] == "A name"
    assert "kimi:session_0a1b2c3d " in lore.run("list").stdout


def test_the_flag_decides_a_failure_and_a_background_command_ends_later(lore):
    rejected = 'Tool "Bash" was not run because the user rejected the approval request. Reason: use make'
    results = [
        ("Command failed with exit code: 9.", False),
        ("Interrupted by user\nCommand failed with exit code: 2.", True),
        ("half\nInterrupted by user", True),
        ("Command killed by timeout (60s)", True),
        ("task_id: bash-1\npid: 4\nstatus: running", False),
        (rejected, True),
    ]
    records = [prompt("go")]
    for n, (output, flag) in enumerate(results):
        records += tool(f"c{n}", "Bash", {"command": f"make {n}"}, output, isError=flag)
    ended = {"taskId": "bash-1", "status": "failed", "exitCode": 3}
    write(lore, *records, {"type": "task.terminated", "info": ended, "outputTail": "KeyError: 'id'"})
    lore.sync()
    assert [state for _, state in calls(lore)] == ["completed", "failed", "cancelled", "failed", "failed", "cancelled"]
    assert lore.rows("error-occurrence", "error.exitCode") == ["2", None, "3"]
    assert prompts(lore) == ["go", "use make"]


def test_an_undo_counts_the_turns_that_a_person_began(lore):
    turns = [prompt("one"), prompt("two"), prompt("steered", type="turn.steer"), prompt("tick", kind="cron_job")]
    write(lore, *turns, prompt("three"), {"type": "context.undo", "count": 2}, prompt("four"))
    lore.sync()
    assert undone(lore) == ["two", "steered", "three"]


def test_usage_has_the_model_s_real_name_and_a_title_request_s_model_is_not_the_session_s(lore):
    requests = [{"type": "llm.request", "modelAlias": f"mine/{n}", "model": f"real-{n}"} for n in (1, 2)]
    usages = [
        {"type": "usage.record", "model": f"mine/{n}", "usage": USAGE, "usageScope": scope}
        for n, scope in ((1, "turn"), (2, "session"))
    ]
    write(lore, prompt("go"), *requests, *usages)
    lore.sync()
    assert (lore.rows("token-usage", "token.model"), tokens(lore)) == (["real-1", "real-2"], (120, 80, 14, 10))
    assert listed(lore)[ID]["model"] == "real-1"


def test_an_imported_session_has_its_answers_and_calls(lore):
    call = {"type": "function", "id": "a", "name": "Shell", "arguments": '{"command": "make"}'}
    answer, result = (
        message("the okapi", "assistant", toolCalls=[call]),
        message("no", "tool", toolCallId="a", isError=True),
    )
    write(lore, prompt("go"), message("go"), answer, result, cwd=None, workDir="/old")
    lore.sync()
    assert (prompts(lore), calls(lore), len(lore.search("okapi"))) == (["go"], [("Shell", "failed")], 1)
    assert lore.rows("session", "project.path") == ["/old"]


def test_a_new_state_file_reads_no_log_again_and_touches_no_sub_agent(lore):
    write(lore, prompt("the task", kind="system_trigger", name="subagent"), agent="agent-0")
    write(lore, prompt("go"))
    lore.sync()
    write_lines(folder(lore) / "state.json", {"cwd": "/shop", "title": "Renamed", "isCustomTitle": True})
    assert lore.sync()["planned"] == 1
    assert lore.rows("session", "project.path") == ["/shop"] * 2
    assert listed(lore)[ID]["title"] == "Renamed"
    assert_equals_fresh_import(lore)


def test_a_fork_owns_its_copies_until_its_source_comes(lore):
    for session, wanted in ((FORK, SOURCE["humanPrompts"] + FORK["humanPrompts"]), (SOURCE, FORK["humanPrompts"])):
        place = session["files"][1].removesuffix("/state.json")
        shutil.copytree(SAMPLES / "more/home" / place, lore.home / place)
        lore.sync()
        assert prompts(lore, of(FORK["id"])) == wanted


def test_a_sub_agent_that_a_fork_copied_counts_once(lore):
    task = prompt("the task", kind="system_trigger", name="subagent")
    usage, mark = {"type": "usage.record", "model": "m", "usage": USAGE}, {"type": "forked", "time": START + 9000}
    for session, marks, state in ((ID, [], {}), ("session_0-fork", [mark], {"forkedFrom": ID})):
        write(lore, task, usage, *marks, agent="agent-0", session=session)
        write(lore, prompt("go"), usage, *marks, session=session, **state)
    lore.sync()
    assert (tokens(lore), tokens(lore, of(f"{ID}-agent-0"))) == ((120, 80, 14, 10), (60, 40, 7, 5))


def test_an_unknown_record_warns_and_an_odd_one_costs_no_other(lore):
    write(lore, prompt("first"), {"type": "hologram", "text": "of next year"}, {"type": "turn.prompt"}, prompt("last"))
    assert "hologram" in [one["kind"] for one in lore.insights("sync")["drift"]]
    assert prompts(lore, leaf("provider", "eq", "kimi")) == ["first", "last"]


def test_saved_output_is_searched_and_every_file_comes_back(lore):
    saved = write_lines(folder(lore) / "agents/main/tool-results/Grep-1.txt", "the whole gecko")
    write_lines(folder(lore) / "agents/main/plans/plan.md", "a plan")
    write(lore, prompt("the task", kind="system_trigger", name="subagent"), agent="agent-0")
    write(lore, prompt("go"), *tool("a", "Grep", {}, f"Tool output exceeded 50000 characters\noutput_path: {saved}"))
    before = contents(lore.home)
    lore.sync()
    assert len(lore.search("gecko")) == 1
    shutil.rmtree(lore.home / ".kimi-code")
    lore.run("restore", ID)
    assert contents(lore.home) == before


def test_setup_registers_the_server_and_the_skill(lore):
    lore.run("setup", "--apply", "kimi")
    assert json.loads((lore.home / ".kimi-code/mcp.json").read_text())["mcpServers"]["backlore"]["args"] == ["mcp"]
    assert (lore.home / ".kimi-code/skills/backlore/SKILL.md").exists()
