"""Claude Code transcripts, in the shapes that the samples lack. One sync reads a log for each."""

import json
from types import SimpleNamespace

import pytest
from facts import assert_equals_fresh_import, calls, of, prompts, tokens, undone
from harness import Lore, leaf


def rewound_twice(log):
    after_one = log.prompt("one").answer("1").last
    log.prompt("two").answer("2").last = after_one
    after_three = log.prompt("three").answer("3").last
    log.prompt("four").answer("4").last = after_three
    log.prompt("five").last = "a row that is nowhere"
    log.prompt("six")


def skills(log):
    log.prompt("<command-message>triage is running…</command-message>\n<command-name>/triage</command-name>")
    log.tool("Skill", {"command": "pdf"}, "Launching skill: pdf")
    log.prompt('<command-message>The "pdf" skill is running</command-message>\n<command-name>pdf</command-name>')
    log.tool("Skill", {"skill": "missing"}, "Unknown skill", failed=True)


def not_typed(log):
    log.prompt("<div> is misplaced", turnOrigin="human").prompt("Time to check the build.", turnOrigin="scheduled")
    log.prompt("<command-name>/clear</command-name>\n<command-message>clear</command-message>")
    log.prompt([{"type": "text", "text": "<ide_selection>x</ide_selection>"}, {"type": "text", "text": "Explain"}])
    log.prompt([{"type": "image", "source": {"data": "AAAA"}}])


def server_tools(log):
    log.prompt("look it up")
    for id, kind, result in [
        ("a", "server_tool_use", {"content": [{"type": "web_search_result", "title": "On herons"}]}),
        ("b", "server_tool_use", {"content": {"type": "web_search_tool_result_error", "error_code": "overloaded"}}),
        ("c", "mcp_tool_use", {"content": [{"type": "text", "text": "no such egret"}], "is_error": True}),
    ]:
        log.respond({"type": kind, "id": id, "name": id, "input": {}}, {"type": "result", "tool_use_id": id} | result)


def odd_types(log):
    log.prompt("before").row("assistant", message="text").row("user", message={"content": 5}).row("attachment")
    log.respond({"type": "tool_use", "id": {}, "name": 3, "input": []}, None, {"type": "text"}, output="many")
    log.prompt("after", turnOrigin=7, timestamp=[])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claude")
    lore, logs = Lore(folder / "home", folder / "state"), {}
    for shape in (rewound_twice, skills, not_typed, server_tools, odd_types):
        shape(log := lore.claude())
        logs[shape.__name__] = of(log)
    lore.sync()
    return SimpleNamespace(lore=lore, **logs)


def test_each_rewind_undoes_its_own_branch_and_a_broken_link_undoes_nothing(read):
    assert undone(read.lore, read.rewound_twice) == ["two", "four"]


def test_a_skill_counts_if_it_loaded_and_its_notice_is_no_prompt(read):
    assert calls(read.lore, leaf("capability.kind", "eq", "skill")) == [("pdf", "unknown")]
    assert prompts(read.lore, read.skills) == ["/triage"]


def test_only_what_a_person_sent_is_a_prompt(read):
    assert prompts(read.lore, read.not_typed) == ["<div> is misplaced", "Explain", "[image]"]


def test_tools_that_the_server_ran(read):
    assert calls(read.lore, read.server_tools) == [("a", "completed"), ("b", "failed"), ("c", "failed")]
    places = [hit["in"] for word in ("herons", "overloaded", "egret") for hit in read.lore.search(word)]
    assert places == ["output", "error", "error"]


def test_odd_field_types_cost_only_their_own_record(read):
    assert prompts(read.lore, read.odd_types) == ["before", "after"]


def test_a_result_and_the_rest_of_a_response_in_a_later_sync(lore):
    log = lore.claude().prompt("go")
    log.respond({"type": "tool_use", "id": "slow", "name": "Bash", "input": {"command": "make"}}, id="m", output=1)
    lore.sync()
    log.prompt([{"type": "tool_result", "tool_use_id": "slow", "content": "Exit code 2", "is_error": True}])
    log.respond({"type": "text", "text": "It failed."}, id="m", output=30)
    lore.sync()
    assert (calls(lore), tokens(lore)) == ([("Bash", "failed")], (5, 100, 20, 30))
    assert_equals_fresh_import(lore)


def test_a_fork_that_begins_at_a_compaction_is_corrected_when_its_parent_turns_up(lore, tmp_path):
    parent = Lore(tmp_path / "away", lore.state).claude().prompt("one").answer("1")
    parent.prompt("So far: one.", isCompactSummary=True).answer("Going on.")
    fork = lore.claude(start="2026-03-03T09:00:00Z")
    for line in parent.path.read_text().splitlines()[2:]:
        fork.write(json.loads(line) | {"sessionId": fork.id})
    fork.prompt("two").answer("2")
    lore.sync()
    parent.path.rename(fork.path.with_name(parent.path.name))
    lore.sync()
    assert (tokens(lore, of(parent)), tokens(lore, of(fork))) == ((10, 200, 40, 20), (5, 100, 20, 10))
