"""What counts as a person's prompt and as a title, in the forms that real clients write."""

import pytest
from facts import assert_equals_fresh_import, listed, prompts, sync_in_steps, tokens, undone

REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected. "
FEEDBACK = REJECTED + "To tell you how to proceed, the user said:\n"
NOTICE = "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>"


def queue(log, operation, content=None):
    record = {"type": "queue-operation", "operation": operation, "timestamp": log.now()}
    return log.write(record | ({} if content is None else {"content": content}))


def attach(log, text):
    return log.row("attachment", attachment={"type": "queued_command", "prompt": text, "commandMode": "prompt"})


def result(call, text, **more):
    return {"type": "tool_result", "tool_use_id": call, "content": text} | more


def test_each_way_through_the_queue_gives_one_prompt_or_none(lore):
    log = lore.claude().prompt("start").call("ls")
    queue(queue(log, "enqueue", "only in the queue"), "remove").call("ls")
    attach(queue(queue(log, "enqueue", "row after"), "remove", "row after"), "row after").call("ls")
    queue(attach(queue(log, "enqueue", "row before"), "row before"), "remove").call("ls")
    queue(queue(log, "enqueue", "taken back"), "popAll", "taken back").call("ls")
    queue(queue(log, "enqueue", "/model opus"), "remove").call("ls")
    queue(queue(log, "enqueue", "/etc/hosts is wrong"), "remove").call("ls")
    queue(queue(log, "enqueue", NOTICE), "remove").call("ls")
    queue(queue(log, "enqueue", "next turn"), "dequeue").prompt("next turn").answer("done")
    sync_in_steps(lore, log.path, 7)
    assert prompts(lore) == [
        "start",
        "only in the queue",
        "row after",
        "row before",
        "/etc/hosts is wrong",
        "next turn",
    ]
    assert undone(lore) == []
    assert_equals_fresh_import(lore)


def test_entries_that_the_client_leaves_in_its_queue_do_not_hide_a_prompt(lore):
    log = lore.claude().prompt("start")
    queue(log, "enqueue", '{"task_id":"b1","task_type":"local_bash"}')
    queue(log, "enqueue", NOTICE).call("ls").call("pwd")
    queue(queue(log, "enqueue", "and the docs"), "remove").answer("done").prompt(NOTICE)
    lore.sync()
    assert prompts(lore) == ["start", "and the docs"]


def test_a_fork_does_not_count_a_queued_prompt_again(lore):
    log = lore.claude().prompt("start").call("ls")
    attach(queue(queue(log, "enqueue", "meanwhile"), "remove"), "meanwhile").answer("done")
    rows = [line for line in log.path.read_bytes().splitlines(True) if b"queue-operation" not in line]
    lore.claude(start="2026-03-03T09:00:00Z").raw(b"".join(rows)).prompt("go on")
    lore.sync()
    assert sorted(prompts(lore)) == ["go on", "meanwhile", "start"]


def test_words_beside_a_result_or_with_a_rejection_are_prompts_and_undo_nothing(lore):
    log = (
        lore.claude()
        .prompt("start")
        .respond(*({"type": "tool_use", "id": call, "name": "Bash", "input": {"command": call}} for call in "abc"))
    )
    asking = log.last
    log.prompt([result("a", "fine"), {"type": "text", "text": "mind the tests"}])
    for call in "bc":
        log.prompt([result(call, FEEDBACK + "use pnpm", is_error=True)], parentUuid=asking)
    log.prompt("next", parentUuid=asking)
    log.tool("Edit", {}, REJECTED + "The user provided the following reason for the rejection:  keep it", failed=True)
    log.tool("AskUserQuestion", {}, FEEDBACK + "The user wants to clarify these questions.\n  More.", failed=True)
    log.tool("Read", {}, FEEDBACK + "this is a file's text")
    lore.sync()
    assert prompts(lore) == ["start", "mind the tests", "use pnpm", "next", "keep it"]
    assert undone(lore) == []


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_preamble_is_context_and_counts_only_at_the_start(lore, agent):
    log = getattr(lore, agent)()
    blocks = "<system_instruction>heron</system_instruction>\n<system-reminder>egret</system-reminder>\n\n"
    own = [
        "<system-reminder> shows up in my output",
        "Why <ide_selection>x</ide_selection>?",
        "Say Stop hook feedback:",
    ]
    for text in (blocks + "Add a theme.", blocks, blocks + NOTICE, "Operation stopped by hook: no", *own):
        log.prompt(text).answer("ok")
    lore.sync()
    assert prompts(lore) == ["Add a theme.", *own]
    assert {hit["in"] for hit in lore.search("heron egret")} == {"context"}


def test_a_prompt_too_long_to_hold_keeps_its_middle_after_a_preamble(lore):
    filler = "lorem ipsum " * 60_000
    lore.claude().prompt(f"<system-reminder>note</system-reminder>Read: {filler} pelican {filler}")
    lore.sync()
    assert [hit["in"] for hit in lore.search("pelican")] == ["prompt"]
    assert prompts(lore)[0].startswith("Read: lorem")


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        (["Implement the following plan:\n\n# Plan: Cache the `tiles`\n\n## Context\nSlow."], "Cache the tiles"),
        (["Implement the following plan:\n\n## Context\n\nThe **map** is slow."], "The map is slow."),
        (["[Image #1] see [the guide](https://example.org/a)\n```sh\nmake\n```\nwhy?"], "see the guide why?"),
        (["<task>\nGlob **/*.py for #12\n</task>"], "Glob **/*.py for #12"),
        (["```\nonly code\n```"], "only code"),
        (["hi", "continue", "修复连接池", "thanks"], "修复连接池"),
        (["hi", "ok"], "hi"),
    ],
)
def test_a_title_is_the_person_s_words(lore, typed, title):
    log = lore.claude()
    for text in typed:
        log.prompt(text).answer("ok")
    lore.sync()
    assert listed(lore)[log.id]["title"] == title


def test_the_client_s_errands_keep_their_tokens_and_stay_out_of_sight(lore):
    main = lore.claude().prompt("Warmup").answer("A person asked.")

    def subagent(name):
        log = lore.claude(id=main.id)
        log.path, log.count = main.path.with_name(f"agent-{name}.jsonl"), 100 * len(list(main.path.parent.iterdir()))
        return log

    subagent("a1").prompt("Warmup", isSidechain=True).tool("Bash", {"command": "ls"}, "Warmup", failed=True)
    subagent("aprompt_suggestion-77").prompt("Suggest walrus.", isSidechain=True).answer("walrus")
    subagent("a2").answer("Ready for walrus.")
    subagent("a3").answer("I will look at the **parser**.").call("ls")
    subagent("a4").prompt('<teammate-message teammate_id="lead">\nAudit the recipes.\n</teammate-message>')
    lore.sync()
    titles = {id_: session["title"] for id_, session in listed(lore).items()}
    assert titles == {main.id: "Warmup", "a3": "I will look at the parser.", "a4": "Audit the recipes."}
    assert not lore.search("walrus")
    assert not lore.search("Warmup", "--in", "error")
    assert tokens(lore)[3] == 60


def test_a_queued_message_with_a_row_of_its_own_leaves_the_queue_and_counts_once(lore):
    log = queue(lore.claude().prompt("start"), "enqueue", "one").prompt("one").call("ls")
    queue(queue(queue(log, "enqueue", "two"), "enqueue", "three"), "dequeue").prompt("two\nthree").call("ls")
    queue(queue(log, "enqueue", "four"), "remove").prompt("four").answer("ok").prompt("four")
    attach(log, "/model").tool("Bash", {}, f"{FEEDBACK}five\n\n<system-reminder>x</system-reminder>", failed=True)
    lore.sync()
    assert prompts(lore) == ["start", "one", "two\nthree", "four", "four", "five"]
