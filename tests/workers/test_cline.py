"""Cline's documents: what the samples lack, in files constructed after the client's source."""

import json
import random
import shutil

import pytest
from facts import assert_equals_fresh_import, calls, contents, listed, of, prompts, tokens
from harness import SAMPLES, leaf, truth
from ssh import SSHD, Server

from backlore import Library

ID, START = "1772442000000_abcde", 1_772_442_000_000
METRICS = {"inputTokens": 100, "cacheReadTokens": 40, "cacheWriteTokens": 7, "outputTokens": 5}
SOURCE, FORK = truth("cline")[0], truth("cline")[4]


def write_file(home, name, document):
    (path := home / ".cline/data/sessions" / ID / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2))


def write(home, *messages, name=ID, cwd="/shop", **about):
    write_file(home, f"{ID}.json", {"cwd": cwd, "metadata": about})
    timed = [{"id": f"{name}-{n}", "ts": START + n} | message for n, message in enumerate(messages)]
    write_file(home, f"{name}.messages.json", {"updated_at": len(timed), "messages": timed, "system_prompt": "Be good"})


def user(text, **more):
    return {"role": "user", "content": [{"type": "text", "text": text}]} | more


def typed(text):
    return user(f'<user_input mode="act">{text}</user_input>')


def answer(text):
    return user(text, role="assistant", metrics=METRICS, modelInfo={"id": "m"})


def tool(name, given, content, **more):
    call = {"type": "tool_use", "id": "c", "name": name, "input": given}
    result = {"type": "tool_result", "tool_use_id": "c", "content": content} | more
    return {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}


def item(result, error=None):
    return {"query": "q", "result": result, "success": not error} | ({"error": error} if error else {})


def test_only_what_a_person_typed_is_a_prompt(lore):
    write(
        lore.home,
        typed("Keep a </user_input> tag, and go on"),
        typed("<mode_notice>The user switched from plan mode to act mode.</mode_notice>\nnow do it"),
        user('<user_command slash="review">the cart</user_command>'),
        user("[SYSTEM] a heron reminder"),
        typed("The user approved switching to act mode. Continue with the approved plan now."),
        user('<user_input mode="act"></user_input>') | {"content": [{"type": "image", "data": "AAAA"}]},
        {"role": "user", "content": [*typed("see @a.py")["content"], {"type": "file", "content": "ibex = 1"}]},
        title="Keep a </user_input> tag...",
        git={"branch": "main", "url": "https://example.com/shop.git"},
    )
    assert "drift" not in lore.insights("sync")
    wanted = ["Keep a </user_input> tag, and go on", "now do it", "/review the cart", "[image]", "see @a.py"]
    assert prompts(lore) == wanted
    assert [len(lore.search(word, "--branch", "main")) for word in ("heron", "ibex")] == [1, 1]
    assert listed(lore)[ID]["title"].endswith("and go on")


def test_a_call_fails_if_any_item_does_and_a_declined_one_is_cancelled(lore):
    both, exited = {"commands": ["ruff check", "pytest"]}, "Command exited with code 2"
    write(
        lore.home,
        typed("go"),
        *tool("run_commands", both, [item("All checks passed"), item("KeyError: 'id'", exited)]),
        *tool("editor", {"path": "/shop/a.py", "insert_line": 2, "new_text": "id = 1"}, json.dumps(item("Inserted"))),
        *tool("run_commands", {"command": "pytest", "args": []}, [item("3 passed")]),
        *tool("run_commands", "sleep 9", [item("", "Command failed: Command was aborted")]),
        *tool("run_commands", ["rm x"], '{"error":"No -- NOT a tool or system failure."}', is_error=True),
        *tool("read_files", {"files": [{"path": "/shop/a.py"}, "/shop/b.py"]}, [item("gecko"), item("", "no vole")]),
        *tool("docs__find", {}, [{"type": "text", "text": "unreachable"}], is_error=True),
    )
    lore.sync()
    states = ["failed", "completed", "completed", "cancelled", "cancelled", "failed", "failed"]
    assert [state for _, state in calls(lore)] == states
    assert lore.rows("error-occurrence", "error.exitCode") == ["2", None, None]
    attempted = lore.rows("file-activity", ["file.action", "file.relativePath"], leaf("file.phase", "eq", "attempted"))
    assert attempted == [("edit", "a.py"), ("read", "a.py"), ("read", "b.py")]
    assert lore.search("gecko") and lore.search("vole")
    with Library.open(lore.state) as library:
        [case] = library.fix("KeyError: 'id'")
        assert case.failure.command == "pytest"
        assert [diff.lines for step in case.cure.steps for diff in step.diffs] == [["@@", "+id = 1"]]


def test_a_written_file_is_blamed_on_its_prompt(lore, tmp_path):
    text, file = "def tax(amount, region):\n    return amount * RATES_BY_REGION[region]\n", tmp_path / "shop/tax.py"
    file.parent.mkdir()
    file.write_text(text)
    created = tool("editor", {"path": str(file), "new_text": text}, json.dumps(item("File created")))
    write(lore.home, typed("Add tax"), *created, cwd=str(file.parent))
    lore.sync()
    assert [edit["prompt"] for edit in lore.json("blame", file, "--json")["edits"]] == ["Add tax"]


def test_rewritten_documents_equal_a_fresh_import_and_raise_no_notice(lore):
    messages = []
    for n in range(3):
        messages += [typed(f"question {n}"), answer(f"answer {n}")]
        write(lore.home, *messages, title="Renamed")
        mark = {"kind": "compaction_summary", "summary": f"summary {n} " + "long " * (3 - n)}
        compaction = {"source_message_count": 2 * n + 1, "messages": [user("x", metadata=mark), *messages]}
        write_file(lore.home, f"{ID}.compaction.json", compaction)
        assert "The log of" not in "".join((done := lore.run("sync")).stdout + done.stderr)
    assert (tokens(lore), listed(lore)[ID]["title"]) == ((159, 120, 21, 15), "Renamed")
    kinds = lore.rows("event", "event.kind", leaf("event.kind", "in", ["visible-message", "compaction"]))
    assert kinds.index("compaction") == 5 and len(lore.search("summary")) == 1
    assert_equals_fresh_import(lore)


def test_messages_that_a_rewrite_drops_stay(lore):
    write(lore.home, typed("one"), answer("first"), typed("two"), answer("second"))
    lore.sync()
    write(lore.home, typed("one"), answer("first"))
    done = lore.run("sync")
    assert prompts(lore) == ["one", "two"]
    assert "was edited" not in done.stdout + done.stderr


def test_a_fork_owns_its_copies_until_its_source_comes(lore):
    for session, wanted in ((FORK, SOURCE["humanPrompts"] + FORK["humanPrompts"]), (SOURCE, FORK["humanPrompts"])):
        place = f".cline/data/sessions/{session['id']}"
        shutil.copytree(SAMPLES / "more/home" / place, lore.home / place)
        lore.sync()
        assert prompts(lore, of(FORK["id"])) == wanted


def test_an_unknown_block_warns_and_an_odd_message_costs_no_other(lore):
    hologram = {"role": "assistant", "content": [{"type": "hologram", "content": "of next year"}]}
    write(lore.home, typed("first"), hologram, {"role": "user", "content": 0}, typed("last"))
    assert [one["kind"] for one in lore.insights("sync")["drift"]] == ["assistant/hologram"]
    assert prompts(lore) == ["first", "last"]


def test_a_session_comes_back_with_its_teammates_into_a_folder_of_any_name(lore):
    write(lore.home, user("the task"), answer("done"), name="writer__a1b2c3")
    write(lore.home, typed("go"))
    sessions = (lore.home / ".cline/data/sessions").rename(lore.home / "talks")
    before, env = contents(lore.home), {"CLINE_SESSION_DATA_DIR": str(sessions)}
    lore.run("sync", env=env)
    assert prompts(lore, of(f"{ID}__teamtask__writer__a1b2c3")) == ["the task"]
    shutil.rmtree(sessions)
    lore.run("restore", ID, env=env)
    assert contents(lore.home) == before


@pytest.mark.skipif(not SSHD, reason="there is no sshd; install the OpenSSH server")
def test_a_long_document_on_a_host_is_read_whole(lore, tmp_path):
    server = Server(tmp_path / "sshd", far := tmp_path / "far")
    try:
        server.introduce(lore.home, "box")
        lore.configure("[remotes.box]\n")
        write(far, user("the task"), name="agent_1")
        write(far, typed("first"), answer("words " * 100_000), typed("last"))
        lore.run("remote", "sync")
    finally:
        server.close()
    assert sorted(prompts(lore)) == ["first", "last", "the task"]
    assert lore.rows("session", ["project.path", "sourceState"]) == [("/shop", "complete")] * 2


def test_setup_registers_the_server_and_the_skill(lore):
    lore.run("setup", "--apply", "cline")
    settings = json.loads((lore.home / ".cline/data/settings/cline_mcp_settings.json").read_text())
    assert settings["mcpServers"]["backlore"]["args"] == ["mcp"]
    assert (lore.home / ".cline/skills/backlore/SKILL.md").exists()


def test_a_state_of_a_long_document_costs_the_archive_little(lore):
    noise, sizes = random.Random(0), []
    messages = [answer(noise.randbytes(500).hex()) for _ in range(500)]
    for n in range(3):
        write(lore.home, typed("go"), *messages[: 498 + n])
        lore.sync()
        sizes.append(lore.places.archive.stat().st_size)
    assert sizes[-1] - sizes[0] < sizes[0] / 2
