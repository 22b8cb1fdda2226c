"""Qwen Code's lines: what the samples lack, in logs constructed after the client's source."""

import json
import shutil

from facts import assert_equals_fresh_import, calls, contents, listed, of, prompts, tokens, undone, write_lines
from harness import SAMPLES, leaf, truth

ID = "0a1b2c3d-0000-4000-8000-000000000001"
USAGE = {"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 5, "totalTokenCount": 112}
SOURCE, FORK = truth("qwen")[0], truth("qwen")[4]


def write(lore, *lines, name=f"chats/{ID}.jsonl"):
    common = {"sessionId": ID, "cwd": "/shop", "version": "0.24.4", "timestamp": "2026-03-02T09:00:00Z"}
    chained = [common | {"uuid": f"{name} {n}", "parentUuid": f"{name} {n - 1}"} | line for n, line in enumerate(lines)]
    return write_lines(lore.home / ".qwen/projects/-shop" / name, *chained)


def user(*texts, **more):
    return {"type": "user", "message": {"parts": [{"text": text} for text in texts]}} | more


def system(subtype, **payload):
    return {"type": "system", "subtype": subtype, "systemPayload": payload}


def call(id, name, **args):
    return {"type": "assistant", "message": {"parts": [{"functionCall": {"id": id, "name": name, "args": args}}]}}


def result(id, detail=None, **response):
    parts = [{"functionResponse": {"id": id, "response": response}}]
    return {"type": "tool_result", "message": {"parts": parts}, "toolCallResult": {"callId": id} | (detail or {})}


def report(output, code, signal="(none)"):
    ending = f"Error: (none)\nExit Code: {code}\nSignal: {signal}\nProcess Group PGID: 7"
    return f"Command: x\nDirectory: (root)\nOutput: {output}\n{ending}"


def test_only_what_a_person_typed_is_a_prompt(lore):
    hook = "<qwen:user-prompt-submit-context>\nheron\n</qwen:user-prompt-submit-context>"
    steer = "\n[User message received during tool execution]: and the tests"
    write(
        lore,
        user("explain @a.py", "\n--- Content from referenced files ---", "ibex = 1"),
        user("plain", hook),
        user("expanded marmot", systemPayload={"displayText": "/review"}),
        user(steer, subtype="mid_turn_user_message", systemPayload={"displayText": "and the tests"}),
        user("a cron job's lynx", subtype="cron", systemPayload={"displayText": "Cron"}),
        {"type": "user", "message": {"parts": [{"inlineData": {"data": "AAAA"}}]}},
        system("custom_title", customTitle="First"),
        system("slash_command", rawCommand="/rename The second name"),
        system("custom_title", customTitle="The second name"),
    )
    assert "drift" not in lore.insights("sync")
    assert prompts(lore) == ["explain @a.py", "plain", "/review", "and the tests", "[image]"]
    assert [len(lore.search(word)) for word in ("ibex", "heron", "marmot", "lynx", "and the tests")] == [1] * 5
    assert listed(lore)[ID]["title"] == "The second name"


def test_a_call_s_outcome_comes_from_its_flag_and_the_report_s_last_lines(lore):
    notice = "<task-notification><task-id>bg_1</task-id><status>failed</status><exit-code>3</exit-code>"
    endings = [
        {"output": report("Exit Code: 9\nSignal: (none)", 0, "0")},
        {"error": report("KeyError: 'id'", 2) + "\n\nThis took long; run it in the background."},
        {"output": report("(empty)", 1)},
        {"output": report("half", "(none)", 15)},
        {"error": "[Operation Cancelled] Reason: User did not allow tool call"},
        {"output": "Background shell started.\nid: bg_1\npid: 4"},
    ]
    lines = [user("go")]
    for n, ending in enumerate(endings):
        event = {"event.name": "qwen-code.tool_call", "call_id": f"c{n}", "duration_ms": 70 + n}
        lines += [call(f"c{n}", "run_shell_command", command=f"make {n}"), system("ui_telemetry", uiEvent=event)]
        lines.append(result(f"c{n}", **ending))
    write(lore, *lines, user(f"{notice}</task-notification>", subtype="notification"))
    lore.sync()
    assert [state for _, state in calls(lore)] == ["completed", "failed", "failed", "cancelled", "cancelled", "failed"]
    assert lore.rows("error-occurrence", "error.exitCode") == ["2", "1", "3"]
    assert lore.rows("capability-use", "capability.durationMs")[:2] == ["70", "71"]
    [case] = lore.json("fix", "--json", "KeyError: 'id'")["items"]
    assert case["failure"]["command"] == "make 1" and "(none)" not in json.dumps(case)


def test_a_deferred_tool_and_a_skill_count_under_their_own_names(lore):
    bridged = call("a", "tool_call", arguments={"query": "x"})
    bridged["message"]["parts"][0]["functionCall"]["args"]["name"] = "mcp__docs__find"
    write(
        lore, user("go"), bridged, result("a", output="ok"), call("b", "skill", skill="pdf"), result("b", output="ok")
    )
    lore.sync()
    assert [name for name, _ in calls(lore)] == ["mcp__docs__find", "skill", "pdf"]


def test_a_rewind_marks_its_turns_and_a_duplicate_line_counts_once(lore):
    answer = {"type": "assistant", "uuid": "r", "parentUuid": "q", "model": "m", "usageMetadata": USAGE}
    rewind = system("rewind", truncatedCount=2) | {"parentUuid": "r"}
    write(lore, user("one"), answer, answer, user("two", parentUuid="r"), user("three"), rewind, user("four"))
    lore.sync()
    assert (undone(lore), tokens(lore)) == (["two", "three"], (60, 40, 0, 12))


def test_a_sub_agent_has_its_model_also_if_the_meta_file_comes_later(lore):
    response = {"type": "assistant", "usageMetadata": USAGE, "message": {"parts": [{"text": "Done"}]}}
    write(lore, user("delegate"))
    log = write(lore, user("the task"), response, name=f"subagents/{ID}/agent-explore-1.jsonl")
    lore.sync()
    log.with_suffix(".meta.json").write_text(json.dumps({"persistedCliFlags": {"model": "qwen3-max"}}))
    lore.sync()
    assert lore.rows("token-usage", "token.model", of("explore-1")) == ["qwen3-max"]
    assert_equals_fresh_import(lore)


def test_a_fork_owns_its_copies_until_its_source_comes(lore):
    for session, wanted in ((FORK, SOURCE["humanPrompts"] + FORK["humanPrompts"]), (SOURCE, FORK["humanPrompts"])):
        (path := lore.home / session["files"][0]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SAMPLES / "more/home" / session["files"][0], path)
        lore.sync()
        assert prompts(lore, of(FORK["id"])) == wanted


def test_an_unknown_record_warns_and_an_odd_one_costs_no_other(lore):
    write(lore, user("first"), system("hologram", text="of next year"), {"type": "user", "message": 7}, user("last"))
    assert [one["kind"] for one in lore.insights("sync")["drift"]] == ["system/hologram", "user in a new shape"]
    assert prompts(lore, leaf("provider", "eq", "qwen")) == ["first", "last"]


def test_a_session_comes_back_with_its_side_files_and_without_credentials(lore):
    write(lore, user("delegate"), name=f"chats/archive/{ID}.jsonl")
    write(lore, user("the task"), name=f"subagents/{ID}/agent-explore-1.jsonl")
    for name in (f"todos/{ID}.json", f"file-history/{ID}/a@v1", f"projects/-shop/chats/{ID}.ledger.jsonl"):
        write_lines(lore.home / ".qwen" / name, {"side": name})
    before = contents(lore.home)
    write_lines(lore.home / ".qwen/oauth_creds.json", {"access_token": "secret"})
    lore.sync()
    shutil.rmtree(lore.home / ".qwen")
    lore.run("restore", ID)
    assert contents(lore.home) == before
    assert lore.run("resume", "qwen:explore-1").stdout == f"cd /shop && qwen --resume {ID}\n"


def test_setup_registers_the_server_and_the_hooks(lore):
    lore.run("setup", "--apply", "qwen", env={"QWEN_HOME": str(lore.home / "q")})
    settings = json.loads((lore.home / "q/settings.json").read_text())
    assert settings["mcpServers"]["backlore"]["env"]["QWEN_HOME"] == str(lore.home / "q")
    assert settings["hooks"]["PostToolUseFailure"][0]["matcher"] == "run_shell_command"


def test_another_clients_tag_is_a_prompt_here(lore):
    write(lore, user("<skill> tags are not parsed, why?"), user("<system-reminder>x</system-reminder>"))
    lore.sync()
    assert lore.rows("turn", "problem") == ["<skill> tags are not parsed, why?"]
