"""`backlore hook`, as the clients call it."""

import json
import time

import pytest

SHOP = "/home/dev/shop"
ERROR = "error: unexpected argument '-P' found"
TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def cured(lore):
    log = lore.claude().prompt("Ship").call(f"ship -P a.md --token {TOKEN}", ERROR, 2)
    log.call(f"ship --file a.md --token {TOKEN}").call("pytest", "FAILED a.py::test_a - assert 1 == 2", 1)
    log.edit(f"{SHOP}/a.py", "1", "2").call("pytest", "1 passed").call("make", "make: *** [all] Error 1", 2).call(
        "make"
    )
    lore.sync()
    return lore


def added(lore, name, session="s1", cwd=SHOP, **event):
    done = lore.run(
        "hook", stdin=json.dumps({"hook_event_name": name, "session_id": session, "cwd": cwd, **event}), env={}
    )
    assert done.stderr == ""
    return done.stdout and json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]


def failure(lore, command="ship -P b.md", error=ERROR, **more):
    return added(lore, "PostToolUseFailure", tool_input={"command": command}, error=f"Exit code 2\n{error}", **more)


def test_a_cure_is_told_once_a_session_masked_marked_and_short(cured):
    text = failure(cured)
    assert text.startswith("<history note") and "ship --file a.md" in text
    assert "a1a1" not in text and len(text.encode()) <= 600
    assert (failure(cured), failure(cured, session="s2")) == ("", text)


def test_it_is_silent_unless_the_cure_carries_over(cured):
    assert failure(cured, "scp -P 22") == ""
    assert failure(cured, "pytest", "FAILED a.py::test_a - assert 1 == 2") == ""
    assert failure(cured, "make", "make: *** [all] Error 1") == ""
    assert (
        added(
            cured,
            "PostToolUse",
            tool_input={"command": "cat log | tail"},
            tool_response={"stdout": "x" * 999 + f"\n{ERROR}"},
        )
        == ""
    )
    assert failure(cured, cwd="/home/dev/blog") == ""
    cured.configure("[agents]\ncures_from_all_projects = true")
    assert "--file" in failure(cured, cwd="/home/dev/blog")


def test_a_failure_is_known_behind_a_pipe_and_from_the_log_s_exit_code(cured, tmp_path):
    assert added(cured, "PostToolUse", tool_input={"command": "ship -P b | tail"}, tool_response={"stdout": ERROR})
    log, told = tmp_path / "log.jsonl", []
    for code in (0, 2):
        log.write_text(json.dumps({"payload": {"item": {"id": "exec-1", "exit_code": code}}}) + "\n")
        event = {"tool_input": {"command": "ship -P b"}, "tool_response": ERROR, "tool_use_id": "exec-1"}
        told.append(bool(added(cured, "PostToolUse", session="s2", transcript_path=str(log), **event)))
    assert told == [False, True]


def test_it_tells_no_drastic_cure_and_none_for_a_mere_consequence(lore):
    busy, last = "Error: listen EADDRINUSE: address already in use :::3000", "error: could not finish the upload job"
    for _ in range(2):
        log = lore.claude().prompt("Go").call("node app.js", busy, 1).call("kill -9 48211").call("node app.js", "up")
        log.call("ship a", last, 1).call("ship --again a")
    lore.sync()
    assert failure(lore, "node app.js", busy) == "" and "kill" not in added(lore, "SessionStart", source="startup")
    assert failure(lore, "ship a", f"error: the branch is protected by a rule\n{last}") == ""
    assert "--again" in failure(lore, "ship a", last)


def test_a_refused_push_gets_a_cure_only_for_the_same_reason(lore):
    refused = "error: failed to push some refs to 'origin'"
    behind = f"{refused}\nhint: Updates were rejected because the remote contains work that you do not"
    for _ in range(2):
        log = lore.claude().prompt("Go").call("git push", behind, 1)
        log.call("git pull --rebase").call("git push", "main -> main")
    lore.sync()
    assert failure(lore, "git push", refused) == ""
    assert "git pull --rebase" in failure(lore, "git push", behind)


def test_gemini_s_labels_around_an_error_do_not_hide_its_cure(cured):
    said = f"<untrusted_context>\nOutput: {ERROR}\nExit Code: 2\nProcess Group PGID: 7\n</untrusted_context>"
    assert "--file" in added(
        cured, "AfterTool", tool_input={"command": "ship -P b"}, tool_response={"llmContent": said}
    )


def test_a_repeated_command_and_an_empty_error_label_do_not_hide_a_cure(cured):
    said = f"Command: ship -P b\nDirectory: (root)\nOutput: {ERROR}\nError: (none)\nExit Code: 2\nSignal: (none)"
    assert "--file" in added(cured, "PostToolUseFailure", tool_input={"command": "ship -P b"}, error=said)


def test_a_start_has_this_project_s_open_work_within_its_size(cured):
    for n in range(9):
        cured.run("share", "--kind", "decision", "--title", f"Rule {n}", "--body", "words " * 200, "--cwd", SHOP)
    cured.run("share", "--kind", "handoff", "--title", "Finish the export", "--cwd", SHOP)
    cured.run("share", "--kind", "handoff", "--title", "Elsewhere", "--cwd", "/home/dev/blog")
    text = added(cured, "SessionStart", source="startup")
    assert "Finish the export" in text and "Rule 8" in text and "Elsewhere" not in text
    assert len(text.encode()) <= 1200
    assert added(cured, "SessionStart", cwd="/home/dev/empty") == ""


def test_a_compaction_gets_the_goal_and_a_turn_s_end_syncs(lore):
    log = (
        lore.claude()
        .prompt("Move the ledger")
        .tool("TodoWrite", {"todos": [{"content": "Test it", "status": "pending"}]})
    )
    text = added(lore, "SessionStart", session=log.id, source="compact", transcript_path=str(log.path))
    assert "Move the ledger" in text and "Test it" in text
    assert added(lore, "Stop", session=log.id, transcript_path=str(log.answer("The wombat moved.").path)) == ""
    deadline = time.monotonic() + 30
    while not lore.search("wombat"):
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.parametrize(
    "stdin", ["", "not json", "[]", '{"hook_event_name": "PostToolUseFailure", "tool_input": {"command": "x"}}']
)
def test_any_trouble_is_silent_and_doctor_shows_it(lore, stdin):
    done = lore.run("hook", stdin=stdin, env={})
    assert (done.stdout, done.stderr) == ("", "")
    assert "A hook stayed silent" in lore.run("doctor", status=None).stdout


def test_backlore_does_not_learn_its_own_words(cured):
    told, brief = failure(cured), cured.run("handoff", cured.json("list", "--json")["sessions"][0]["id"]).stdout
    log = cured.codex(start="2026-04-01T09:00:00Z").prompt(f"{brief}\nAlso mind the quokka.")
    log.item("message", role="developer", content=[{"type": "input_text", "text": told}])
    for _ in range(2):
        log.call("pytest 2>&1 | backlore fix", "No earlier failure is like:\n  KeyError: 'numbat'", 3)
    cured.claude().prompt("Look").tool("mcp__backlore__search", {"text": "Ship"}, "Ship")
    cured.sync()
    assert [len(cured.search(word)) for word in ("numbat", "quokka", "cured")] == [0, 1, 0]
    assert len(cured.search("Ship", "--in", "prompt,input", "--tool", "mcp__backlore__search")) == 0
    cured.run("fix", "KeyError: 'numbat'", status=3)
    second = cured.run("handoff", log.id).stdout
    assert second.startswith("# Hand-off: Ship\n") and second.count("# Hand-off") == 1
    assert "carries on claude-code:" in second and "## Goal\n> Ship [claude-code:" in second
    assert "a1a1" not in brief + second


def test_an_agent_is_not_handed_its_own_session(lore, tmp_path):
    lore.claude(cwd=str(tmp_path)).prompt("The earlier work")
    own = lore.codex(cwd=str(tmp_path), start="2026-04-01T09:00:00Z").prompt("Carry on")
    lore.sync()
    assert "The earlier work" in lore.run("handoff", cwd=tmp_path, env={"CODEX_THREAD_ID": own.id}).stdout
