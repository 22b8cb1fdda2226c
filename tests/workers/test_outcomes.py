"""How calls end when the log tells it late, or only seems to tell it."""

import json

import pytest
from facts import assert_equals_fresh_import, calls, sync_in_steps, transcript
from harness import leaf

ERROR = "ModuleNotFoundError: No module named 'petals'"


def cases(lore, error=ERROR):
    found = lore.json("fix", "--json", error, status=None)["items"]
    return {case["failure"]["command"] or case["failure"]["tool"]: case["resolved"] for case in found}


def in_background(log, command, task):
    said = f"Command running in background with ID: {task}. Output is being written to: /tmp/{task}"
    return log.tool("Bash", {"command": command}, said)


def notice(task, status, summary):
    fields = f"<task-id>{task}</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>"
    return f"<task-notification>\n{fields}\n</task-notification>"


def codex_call(log, name, arguments, output):
    call = log.unique("call")
    log.item("function_call", name=name, arguments=json.dumps(arguments), call_id=call)
    return log.item("function_call_output", call_id=call, output=output)


def start(log, command, process):
    return codex_call(log, "exec_command", {"cmd": command}, f"Process running with session ID {process}\nOutput:\n")


def poll(log, process, code, output="", chars=""):
    header = f"Chunk ID: 1a\nWall time: 1 seconds\nProcess exited with code {code}\nOutput:\n"
    return codex_call(log, "write_stdin", {"session_id": process, "chars": chars}, header + output)


@pytest.mark.parametrize(
    ("status", "summary", "state"),
    [
        ("completed", 'Background command "check" completed (exit code 0)', "completed"),
        ("failed", 'Background command "check (exit code 0)" failed with exit code 2', "failed"),
        ("killed", 'Background command "check" was stopped', "cancelled"),
        ("running", "No end yet", "unknown"),
    ],
)
@pytest.mark.parametrize("queued", [False, True])
def test_a_background_command_ends_as_its_notice_says(lore, status, summary, state, queued):
    log = in_background(lore.claude().prompt("go").call("make check", ERROR, 1), "make check", "b1").answer("Started.")
    log.prompt(notice("b2", "completed", "Another one completed (exit code 0)"))
    lore.sync()
    assert cases(lore) == {"make check": False}
    if queued:
        log.write({"type": "queue-operation", "operation": "enqueue", "content": notice("b1", status, summary)})
    else:
        log.prompt(notice("b1", status, summary))
    lore.sync()
    assert calls(lore) == [("Bash", "failed"), ("Bash", state)]
    assert cases(lore) == {"make check": state == "completed"}
    assert_equals_fresh_import(lore)


def test_a_failure_that_a_look_at_the_output_brings_counts_once_for_its_command(lore):
    log = in_background(lore.claude().prompt("go"), "make check", "b1")
    log.tool("TaskOutput", {"task_id": "b1"}, "<status>running</status>\n<output>\n<exit_code>0</exit_code>")
    told = f"<status>failed</status>\n\n<exit_code>1</exit_code>\n\n<output>\n{ERROR}\n</output>"
    log.tool("TaskOutput", {"task_id": "b1"}, told).prompt(notice("b1", "failed", "It failed with exit code 1"))
    lore.sync()
    assert calls(lore) == [("Bash", "failed"), ("TaskOutput", "completed"), ("TaskOutput", "completed")]
    assert cases(lore) == {"make check": False}


def test_codex_commands_that_run_at_once_each_get_their_own_end(lore):
    log = lore.codex().prompt("go")
    start(start(start(log, "make check", 7), "make docs", 8), "npm run dev", 9)
    poll(poll(poll(log, 8, 0), 7, 2, ERROR), 9, 130, chars="\x03")
    poll(start(log.prompt("again"), "make check", 7), 7, 0, "all good").answer("Done.")
    sync_in_steps(lore, log.path, 6)
    commands = [state for name, state in calls(lore) if name == "exec_command"]
    assert commands == ["failed", "completed", "cancelled", "completed"]
    assert {state for name, state in calls(lore) if name == "write_stdin"} == {"completed"}
    assert cases(lore) == {"make check": True}
    assert_equals_fresh_import(lore)


def test_a_codex_command_s_own_item_and_a_later_poll_are_one_failure(lore):
    log = lore.codex().prompt("go")
    call = log.unique("call")
    item = {"type": "CommandExecution", "id": call, "exit_code": 2, "status": "failed", "aggregated_output": ERROR}
    poll(start(log, "make check", 7).event("item_completed", item=item), 7, 2, ERROR)
    lore.sync()
    assert calls(lore) == [("exec_command", "failed"), ("write_stdin", "completed")]


def test_the_client_s_words_count_only_where_the_client_writes_them(lore):
    claude = lore.claude().prompt("go")
    claude.tool("Bash", {"command": "a"}, "Exit code 137\n[Request interrupted by user for tool use]", failed=True)
    claude.tool("Bash", {"command": "b"}, "<tool_use_error>Cancelled: parallel tool call errored", failed=True)
    claude.call("c", "<tool_use_error>Sibling tool call errored", 1)
    codex = lore.codex().prompt("go").call("cat log", "exec_command failed: x")
    codex_call(codex, "exec_command", {"cmd": "d"}, 'exec_command failed: Rejected(\\"rejected by user\\")')
    codex_call(codex, "write_stdin", {"session_id": 1}, "write_stdin failed: Unknown process id 1")
    lore.sync()

    def states(provider):
        return [state for _, state in calls(lore, leaf("provider", "eq", provider))]

    assert states("claude") == ["cancelled", "cancelled", "failed"]
    assert states("codex") == ["completed", "cancelled", "failed"]


def test_a_patch_through_the_shell_changes_files_below_its_folder(lore):
    patch = "*** Begin Patch\n*** Update File: {}\n@@\n-old\n+new\n*** End Patch"
    log = lore.codex().prompt("go").call("make check", ERROR, 1)
    log.call(f"cd 'web app' && apply_patch <<'EOF'\n{patch.format('a.py')}\nEOF\n")
    log.call(f"apply_patch <<EOF\n{patch.format('failed.py')}\nEOF", "It does not fit.", 1)
    log.call(f"cat <<'EOF'\n{patch.format('quoted.py')}\nEOF").call("make check")
    lore.sync()
    confirmed = lore.rows("file-activity", "file.relativePath", leaf("file.phase", "eq", "confirmed"))
    assert confirmed == ["web app/a.py"]
    edit = lore.json("fix", "--json", ERROR)["items"][0]["steps"][0]
    assert (edit["command"], [diff["path"] for diff in edit["diffs"]]) == (None, ["web app/a.py"])


def test_show_puts_codex_s_output_under_its_own_call(lore):
    log = lore.codex().prompt("go")
    for name in ("alpha", "bravo"):
        log.item("function_call", name="exec_command", arguments=json.dumps({"cmd": f"cat {name}"}), call_id=name)
    header = "Chunk ID: 1a\nWall time: 1 seconds\nProcess exited with code 0\nOriginal token count: 3\nOutput:\n"
    for name in ("bravo", "alpha"):
        log.item("function_call_output", call_id=name, output=f"{header}text of {name}")
    lore.sync()
    lines = [line.partition(" #")[0].strip() for line in lore.run("show", log.id).stdout.splitlines()[-4:]]
    assert lines == ["▸ exec_command cat alpha", "text of alpha", "▸ exec_command cat bravo", "text of bravo"]
    exported = lore.run("export", log.id).stdout
    assert exported.index("text of alpha") < exported.index("cat bravo") < exported.index("text of bravo")
    _, alpha, bravo, *outputs = transcript(lore, log.id)["messages"]
    assert [output["call"] for output in outputs] == [bravo["position"], alpha["position"]]
    assert f"of the call at #{bravo['position']}" in lore.run("show", log.id, "--from", outputs[0]["position"]).stdout


def test_an_error_counts_in_whichever_piece_of_a_long_command_s_output_it_comes(lore):
    codex = start(lore.codex().prompt("go"), "make check", 7)
    codex_call(codex, "write_stdin", {"session_id": 7}, f"Process running with session ID 7\nOutput:\n{ERROR}")
    poll(codex, 7, 1, "1 failed")
    claude = in_background(lore.claude().prompt("go"), "make docs", "b1")
    claude.prompt(notice("b1", "failed", "It failed with exit code 1"))
    lore.sync()
    claude.tool("TaskOutput", {"task_id": "b1"}, f"<status>failed</status>\n<output>\n{ERROR}\n</output>")
    lore.sync()
    assert cases(lore) == {"make check": False, "make docs": False}
    assert [state for _, state in calls(lore)].count("failed") == 2
    assert_equals_fresh_import(lore)
