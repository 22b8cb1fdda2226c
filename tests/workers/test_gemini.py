"""Gemini CLI's list of changes, and its older single document."""

import json
import shutil
from hashlib import sha256

import pytest
from facts import assert_equals_fresh_import, calls, of, prompts, sync_in_steps, tokens, undone, write_lines
from harness import SAMPLES, leaf, truth

HEADER = {"sessionId": "s", "startTime": "2026-03-02T09:00:00Z", "kind": "main"}
USAGE = {"input": 100, "cached": 40, "output": 5, "thoughts": 2}


def chat(lore, name="session-1.jsonl", project="shop"):
    return lore.home / ".gemini/tmp" / project / "chats" / name


def user(id, content, **more):
    return {"id": id, "timestamp": "2026-03-02T09:00:01Z", "type": "user", "content": content} | more


def gemini(id, content="", **more):
    return user(id, content, type="gemini", model="gemini-2.5-pro") | more


def result(id, **response):
    return {"functionResponse": {"id": id, "response": response}}


def shell(id, status, *results):
    return {"id": id, "name": "run_shell_command", "args": {"command": id}, "status": status, "result": results}


@pytest.mark.parametrize("session", truth("gemini")[:2], ids=lambda session: session["scenario"])
def test_a_growing_log_equals_a_fresh_import(lore, session):
    path = lore.home / session["files"][0]
    path.parent.mkdir(parents=True)
    shutil.copy(SAMPLES / "home" / session["files"][0], path)
    sync_in_steps(lore, path, 4)
    assert prompts(lore) == session["humanPrompts"]
    assert_equals_fresh_import(lore)


def test_sample_rewind_parent_and_compaction(samples):
    own = leaf("provider", "eq", "gemini")
    child = next(session for session in truth("gemini") if session["relation"] == "subagent")
    assert undone(samples, own) == ["帮我检查销售报表的查询语句。"]
    assert prompts(samples, of(child["id"])) == [child["delegatedPrompt"]]
    assert samples.rows("session", "session.parentKey", of(child["id"])) == samples.rows(
        "session", "sessionKey", of(child["parent"])
    )
    assert len(samples.rows("event", "eventKey", own, leaf("event.kind", "eq", "compaction"))) == 1


def test_later_lines_add_usage_and_each_calls_own_result(lore):
    both = result("a", output="Output: x\nExit Code: 2\nProcess Group PGID: 7"), result("b", output="Exit Code: 9\nok")
    old = result("c", output="Output: y\nError: (none)\nExit Code: 0\nSignal: (none)\nProcess Group PGID: 7")
    ended = [shell("a", "success", *both), shell("b", "success", *both), shell("c", "success", old)]
    write_lines(
        chat(lore),
        HEADER,
        user("1", [{"text": "expanded kestrel"}], displayContent=[{"text": "look at @a.py"}]),
        gemini("2", "On it."),
        gemini("2", "On it.", tokens=USAGE, toolCalls=[shell(id, "scheduled") for id in "abcde"]),
        gemini("2", "On it.", tokens=USAGE, toolCalls=[*ended, shell("d", "cancelled"), shell("e", "scheduled")]),
        user("3", [*both, result("e", error="denied")]),
    )
    lore.sync()
    assert lore.rows("turn", ["problem", "finalAnswer"]) == [("look at @a.py", "On it.")]
    assert [state for _, state in calls(lore)] == ["failed", "completed", "completed", "cancelled", "failed"]
    assert tokens(lore) == (60, 40, 0, 7)
    assert len(lore.search('"On it"')) == len(lore.search("kestrel")) == 1


def test_a_compaction_that_replaces_the_list_or_never_ends_loses_no_prompt(lore):
    snapshot = "<state_snapshot>so far</state_snapshot>"
    write_lines(
        chat(lore),
        *(HEADER, user("1", "one"), gemini("2", "Fine.", tokens=USAGE)),
        {"$set": {"messages": [user("3", snapshot), user("4", "one"), gemini("2", "Fine.", tokens=USAGE)]}},
        *(user("5", "two"), user("6", snapshot), user("7", "two")),
        {"$set": {"sessionId": "s", "summary": "Counting"}},
        user("8", "three"),
    )
    lore.sync()
    assert prompts(lore) == ["one", "two", "three"]
    assert tokens(lore) == (60, 40, 0, 7)
    assert lore.rows("session", "session.title") == ["Counting"]


def test_a_large_document_is_read_and_its_resumed_copy_wins(lore):
    messages = [user("0", "one"), *(gemini(str(n), f"{n} " + "word " * 9000, tokens=USAGE) for n in range(1, 101))]
    folder = sha256(b"/home/dev/shop").hexdigest()
    write_lines(lore.home / ".gemini/projects.json", {"projects": {"/home/dev/shop": "shop"}})
    write_lines(chat(lore, "session-1.json", folder)).write_text(json.dumps(HEADER | {"messages": messages}, indent=2))
    lore.sync()
    assert lore.rows("session", ["project.path", "completeness"]) == [("/home/dev/shop", "full")]
    assert tokens(lore) == (6000, 4000, 0, 700)
    write_lines(chat(lore, "session-1.jsonl", folder), HEADER, messages[0], user("new", "two"))
    lore.sync()
    assert prompts(lore) == ["one", "two"]


def test_equal_message_ids_in_two_sessions_both_count(lore):
    for id in "ab":
        write_lines(chat(lore, f"{id}.jsonl"), HEADER | {"sessionId": id}, user("1", "hi"), gemini("2", tokens=USAGE))
    lore.sync()
    assert (prompts(lore), tokens(lore)) == (["hi", "hi"], (120, 80, 0, 14))
