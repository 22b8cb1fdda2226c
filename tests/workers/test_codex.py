"""Codex rollouts, in the shapes that the samples lack. One sync reads a log for each."""

import json
import uuid
from types import SimpleNamespace

import pytest
from facts import assert_equals_fresh_import, calls, of, prompts, tokens, undone
from harness import Lore, leaf


def turns(log, *texts):
    for text in texts:
        log.prompt(text).answer("Done.")
    return log


def revert(log, number, kept):
    """Goes on in a further file, whose ordinals continue from those that are kept."""
    stem = log.path.name[: log.path.name.index(log.id)] + log.id
    log.path, log.count = log.path.with_name(f"{stem}_{uuid.UUID(int=number)}.jsonl"), kept
    base = {"history_base": {"thread_id": log.id, "end_ordinal_exclusive": kept}} if kept else {}
    log.unique = lambda kind: f"{kind}-{log.id}-{number}-{log.count}"
    return log.record("session_meta", id=log.id, **base)


def said(role, text, **more):
    return {"role": role, "content": [{"type": "input_text", "text": text}]} | more


def reverted_twice(log):
    after_one = turns(log, "one").count
    after_three = turns(revert(turns(log, "two"), 1, after_one), "three").count
    turns(revert(turns(log, "four"), 2, after_three), "five")


def reverted_to_the_start(log):
    turns(revert(turns(log, "one"), 1, 0), "two")


def rolled_back(log):
    turns(log, "one", "two", "three").event("thread_rolled_back", num_turns=1)
    turns(log, "four").event("thread_rolled_back", num_turns=2)
    for count in (5, 0, "1", None):
        log.event("thread_rolled_back", num_turns=count)


def events_first(log):
    labels = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": ["user.text"]}}
    for text in ("again", "again", "more"):
        log.event("user_message", message=text).item("message", **said("user", text, **labels))
        log.event("agent_message", message="Done.").item("message", **said("assistant", "Done."))


def skills(log):
    catalog = "<skills_instructions>\n- pdf: Reads PDFs. (file: /s/pdf/SKILL.md)\n</skills_instructions>"
    log.item("message", **said("developer", catalog)).prompt("use $deploy")
    log.item("message", **said("user", "<skill>\n<name>deploy</name>\nSteps</skill>"))
    for id, more in (("part", {"limit": 5}), ("whole", {})):
        log.item("function_call", name="Read", call_id=id, arguments=json.dumps({"path": "/s/pdf/SKILL.md"} | more))
        log.item("function_call_output", call_id=id, output="text")


def older_results(log):
    wrapped = {"output": "Exit code: 0", "metadata": {"exit_code": 1, "duration_seconds": 0.1}}
    outputs = [json.dumps(wrapped), json.dumps(wrapped | {"output": "x" * 900}, sort_keys=True), wrapped]
    log.prompt("go")
    for n, output in enumerate([*outputs, {"content": "refused", "success": False}, "it says Exit code: 1"], 1):
        log.item("function_call", name="shell", call_id=n, arguments='{"command": ["bash", "-lc", "make"]}')
        log.item("function_call_output", call_id=n, output=output)


def odd_types(log):
    log.prompt("before").event("item_completed", item=[]).event("token_count", info="none").record(
        "turn_context", model=7
    )
    log.item("function_call", name=None, arguments={"cmd": 1}, call_id=[]).item("message", role="user", content=5)
    turns(log, "after")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codex")
    lore, logs = Lore(folder / "home", folder / "state"), {}
    for shape in (reverted_twice, reverted_to_the_start, rolled_back, events_first, skills, older_results, odd_types):
        shape(log := lore.codex())
        logs[shape.__name__] = of(log)
    lore.sync()
    return SimpleNamespace(lore=lore, **logs)


def test_a_revert_of_a_revert_undoes_only_what_each_left_out(read):
    assert prompts(read.lore, read.reverted_twice) == ["one", "two", "three", "four", "five"]
    assert undone(read.lore, read.reverted_twice) == ["two", "four"]
    assert tokens(read.lore, read.reverted_twice) == (300, 200, 0, 50)


def test_a_revert_without_a_base_undoes_everything(read):
    assert undone(read.lore, read.reverted_to_the_start) == ["one"]


def test_rollbacks_count_active_turns_and_an_impossible_one_hides_nothing(read):
    assert undone(read.lore, read.rolled_back) == ["two", "three", "four"]


def test_twins_count_once_when_the_event_comes_first(read):
    assert prompts(read.lore, read.events_first) == ["again", "again", "more"]
    assert len(read.lore.rows("event", "eventKey", read.events_first, leaf("message.role", "eq", "assistant"))) == 3


def test_skills_are_injected_or_read_whole(read):
    fields, skill = ["capability.canonicalName", "capability.strength"], leaf("capability.kind", "eq", "skill")
    assert read.lore.rows("capability-use", fields, skill) == [("deploy", "confirmed"), ("pdf", "inferred")]
    assert prompts(read.lore, read.skills) == ["use $deploy"]


def test_failure_comes_from_the_wrapper_in_each_older_form(read):
    assert [state for _, state in calls(read.lore, read.older_results)] == [*["failed"] * 4, "unknown"]


def test_odd_field_types_cost_only_their_own_record(read):
    assert prompts(read.lore, read.odd_types) == ["before", "after"]


def test_a_result_that_comes_turns_later_ends_its_call(lore):
    log = lore.codex().prompt("start it").item("function_call", name="shell", call_id="slow", arguments="{}")
    turns(log, "meanwhile")
    lore.sync()
    assert calls(lore) == [("shell", "unknown")]
    log.item("function_call_output", call_id="slow", output="Exit code: 3\nOutput:\n")
    lore.sync()
    assert calls(lore) == [("shell", "failed")]
    assert_equals_fresh_import(lore)


def test_a_fork_after_a_compaction_is_corrected_when_its_parent_turns_up(lore, tmp_path):
    parent = turns(Lore(tmp_path / "away", lore.state).codex(), "one")
    turns(parent.record("compacted", message="So far: one.", replacement_history=[said("user", "one")]), "two")
    fork = lore.codex(start="2026-03-03T09:00:00Z", forked_from_id=parent.id).raw(parent.path.read_bytes())
    turns(fork, "three")
    lore.sync()
    parent.path.rename(fork.path.with_name(parent.path.name))
    lore.sync()
    assert (prompts(lore, of(parent)), prompts(lore, of(fork))) == (["one", "two"], ["three"])
    assert tokens(lore, of(fork)) == (60, 40, 0, 10)
    assert len(lore.search('"So far"')) == 1
