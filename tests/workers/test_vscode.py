"""Copilot Chat's lists of changes, and its older files of one object. All are constructed."""

import json
import shutil

import pytest
from facts import assert_equals_fresh_import, calls, contents, listed, of, prompts, tokens, undone, write_lines
from harness import SAMPLES, leaf, truth
from ssh import SSHD, Server

from backlore import Library

USER = ".config/Code/User"
START = 1_799_000_000_000
FENCE = {"value": "\n```\n"}


def log_of(home, id="a", suffix="jsonl"):
    return home / USER / f"workspaceStorage/w/chatSessions/{id}.{suffix}"


def whole(*requests, **fields):
    return {"kind": 0, "v": {"version": 3, "creationDate": START, "requests": list(requests)} | fields}


def appended(path, *items, **cut):
    return {"kind": 2, "k": path, "v": list(items)} | cut


def request(text, *parts, asked=(), **fields):
    """`asked` has each call as the model made it: its id, name, arguments and result."""
    made = [{"id": f"{id}__vscode-1", "name": name, "arguments": json.dumps(given)} for id, name, given, _ in asked]
    results = {f"{id}__vscode-1": {"content": [{"value": value}]} for id, _, _, value in asked}
    metadata = {"toolCallRounds": [{"id": f"the round of {text:16}", "toolCalls": made}], "toolCallResults": results}
    response = [{"value": part} if type(part) is str else part for part in parts]
    own = {"requestId": f"request {text}", "timestamp": START, "message": {"text": text}, "response": response}
    return own | {"modelState": {"value": 1}, "result": {"metadata": metadata}} | fields


def shown(id, tool, **fields):
    return {"kind": "toolInvocationSerialized", "toolCallId": id, "toolId": tool, "isComplete": True} | fields


def terminal(id, exit_code=None, output="", **fields):
    state = {"terminalCommandState": {"exitCode": exit_code, "duration": 40}, "terminalCommandOutput": {"text": output}}
    return shown(id, "run_in_terminal", toolSpecificData={"commandLine": {"original": "make"}} | state, **fields)


def edit(path, text):
    return {"kind": "textEditGroup", "uri": {"scheme": "file", "path": path}, "edits": [[{"text": text}], []]}


def synced(lore, *lines):
    write_lines(log_of(lore.home), *lines)
    assert "drift" not in lore.insights("sync")


def items(lore):
    with Library.open(lore.state) as library:
        transcript = library.transcript(library.session("vscode:a"))
        return [(item.text, [(one.path, one.action, one.lines[1:]) for one in item.diffs]) for item in transcript]


def turns(lore):
    return lore.rows("turn", ["problem", "finalAnswer"])


def test_changes_set_cut_and_delete_at_any_depth(lore):
    synced(lore, whole(request("One", "A"), request("Two", "B"), customTitle="Old"))
    changes = [
        appended(["requests"], request("Edited", "C", "D"), request("Three"), i=1),
        {"kind": 2, "k": ["requests", 1, "response"], "i": 1},
        {"kind": 1, "k": ["requests", 1, "response", 0, "value"], "v": "Revised"},
        {"kind": 1, "k": ["requests", 0, "message", "text"], "v": "First"},
        {"kind": 2, "k": ["requests"], "i": 2},
        {"kind": 3, "k": ["customTitle"]},
        appended(["pendingRequests"], {"request": request("Queued")}),
    ]
    write_lines(log_of(lore.home), *changes, mode="a")
    assert "drift" not in lore.insights("sync")
    assert turns(lore) == [("First", "A"), ("Edited", "Revised")]
    assert listed(lore)["a"]["title"] == "First"
    assert_equals_fresh_import(lore)


def test_a_log_that_is_rewritten_as_one_line_counts_once_and_is_restored(lore):
    shutil.copytree(SAMPLES / "more/home" / USER, lore.home / USER)
    write_lines(lore.home / USER / "workspaceStorage/w/chatEditingSessions/a/state.json", {"version": 2})
    write_lines(log_of(lore.home, suffix="json"), whole(request("From the older file"))["v"])
    synced(lore, whole(), appended(["requests"], request("One", "A")))
    synced(lore, whole(request("One", "A"), request("Two", "B")))
    assert prompts(lore, of("a")) == ["One", "Two"]
    assert_equals_fresh_import(lore)
    before = {path: data for path, data in contents(lore.home).items() if "c14548cd" not in path.name}
    shutil.rmtree(lore.home / USER)
    for session in ("vscode:a", *(session["id"] for session in truth("vscode"))):
        lore.run("restore", session)
    assert contents(lore.home) == before
    assert "Chat view" in lore.run("resume", "vscode:a", status=None).stderr


def test_a_line_too_large_to_parse_is_read_in_ranges(lore):
    tree = {"node": {"children": [{"text": f"row {n}", "lineBreakBefore": True} for n in range(4000)]}}
    read = [("c", "read_file", {"filePath": '/a "[b'}, tree)]
    requests = [request(f"Turn {n}", shown("c", "copilot_readFile"), "Read.", asked=read) for n in range(30)]
    long = request("Long", "a\\ " * 500_000 + "middle-quoll " + "b " * 500_000)
    synced(lore, whole(*requests, long), appended(["requests", 29, "response"], {"value": " Twice."}))
    assert turns(lore)[28:30] == [("Turn 28", "Read."), ("Turn 29", "Read. Twice.")]
    assert calls(lore) == [("copilot_readFile", "completed")] * 30
    assert lore.search("middle-quoll") and lore.search("3998 row 3999")


def test_a_damaged_line_costs_no_other(lore):
    lost = json.dumps(appended(["requests"], request("Lost")))[:-30]
    odd = [{"kind": 1, "k": ["requests", 0, "result"], "v": 7}, {"kind": 1, "k": [{}], "v": 1}]
    path = write_lines(log_of(lore.home), whole(request("One", "A")), *odd)
    path.write_text(f"{path.read_text()}{lost}\n")
    later = [appended(["requests", 1, "response"], {"value": "B"}), appended(["requests"], request("Three"))]
    write_lines(path, *later, appended(["requests", 2, "response"], {"value": "C"}), mode="a")
    assert lore.sync()["failed"] == 0
    assert turns(lore) == [("One", "A"), ("", "B"), ("Three", "C")]


def test_a_call_ends_as_its_part_and_its_result_say(lore):
    ended = {
        "completed": [terminal("again", 0), shown("read", "copilot_readFile")],
        "failed": [
            terminal("code", 2, "\x1b[31mplatypus\x1b[0m\r\n"),
            terminal("trailer"),
            shown("flag", "mcp_db_query", resultDetails={"isError": True}),
            shown("error", "copilot_fetchWebPage", resultError="Refused"),
            shown("replace", "copilot_replaceString"),
        ],
        "cancelled": [terminal(str(how), isConfirmed=how) for how in ({"type": 0}, {"type": 5}, False)],
        "unknown": [terminal("no code", output="Listening")],
    }
    asked = [
        ("read", "read_file", {}, "String replacement failed, says this file"),
        ("trailer", "run_in_terminal", {}, "no rule\n\nCommand exited with code 3"),
        ("replace", "replace_string_in_file", {}, "String replacement failed: no match"),
    ]
    stopped = request("Stop", terminal("stopped"), modelState={"value": 2}, result=None)
    parts = [terminal("again"), *(part for parts in ended.values() for part in parts)]
    synced(lore, whole(request("Go", *parts, asked=asked), stopped))
    assert [state for _, state in calls(lore)] == [*(state for state in ended for _ in ended[state]), "cancelled"]
    assert lore.rows("error-occurrence", "error.exitCode")[:2] == ["2", "3"]
    assert lore.rows("turn", "turn.providerTerminal") == ["completed", "aborted"]
    assert lore.search("platypus")


def test_every_form_of_an_edit_has_a_diff_and_its_fences_are_no_answer(lore):
    replacements = [{"filePath": path, "oldString": "1", "newString": "2"} for path in ("/m", "/n")]
    asked = [
        ("other id", "multi_replace_string_in_file", {"replacements": replacements}, "Done"),
        ("p", "apply_patch", {"input": "*** Begin Patch\n*** Add File: /p\n+p\n*** End Patch"}, "Done"),
        ("i", "insert_edit_into_file", {"filePath": "/i", "code": "// existing code\ni"}, "Done"),
        ("never shown", "create_file", {"filePath": "/c", "content": "c"}, "Done"),
    ]
    parts = [
        shown("m", "copilot_multiReplaceString"),
        shown("p", "copilot_applyPatch"),
        shown("i", "copilot_insertEdit"),
    ]
    named = {"kind": "inlineReference", "inlineReference": {"path": "/src/i.py"}}
    agent = request("Agent", *parts, FENCE, edit("/i", "i"), "\n```\nSee ", named, ":\n```\ni\n```", asked=asked)
    synced(lore, whole(agent, request("Edit mode", "Here:\n```py\n", edit("/e", "e"), FENCE)))
    assert [diffs or text for text, diffs in items(lore)] == [
        "Agent",
        [("/m", "edit", ["-1", "+2"]), ("/n", "edit", ["-1", "+2"])],
        [("/p", "write", ["+p"])],
        [("/i", "edit", ["+i"])],
        [("/c", "write", ["+c"])],
        "See `i.py`:\n```\ni\n```",
        "Edit mode",
        "Here:",
        [("/e", "edit", ["+e"])],
    ]


def test_what_no_person_typed_is_context(lore):
    pasted = {"variables": [{"kind": "paste", "code": "pasted-dingo"}]}
    compacted = request("Typed", {"kind": "thinking", "value": ["One", "thought-emu"]}, variableData=pasted)
    compacted["result"]["metadata"] |= {"summary": {"text": "summary-kea"}}
    system, button = request("Terminal ended", isSystemInitiated=True), request("Continue", confirmation="Continue")
    synced(lore, whole(compacted, system, button, request("Undone", shouldBeRemovedOnSend={"requestId": "r"})))
    assert (prompts(lore), undone(lore)) == (["Typed", "Undone"], ["Undone"])
    places = {
        "pasted-dingo": "context",
        "Terminal ended": "context",
        "thought-emu": "thinking",
        "summary-kea": "summary",
    }
    assert all(lore.search(text, "--in", place) for text, place in places.items())


def test_totals_win_over_the_last_responses_tokens(lore):
    totals = [{"model": "gpt-5", "inputTokens": 900, "cachedTokens": 600, "outputTokens": 50}]
    auto = {"metadata": {"promptTokens": 30, "outputTokens": 4, "resolvedModel": "gpt-4.1"}}
    first = request("One", promptTokens=1, completionTokens=1, modelTotals=totals)
    synced(lore, whole(first, request("Two", modelId="copilot/auto", result=auto)))
    assert tokens(lore) == (330, 600, 0, 54)
    assert lore.rows("token-usage", "token.model") == ["gpt-5", "gpt-4.1"]


def test_a_forks_copies_are_its_own_only_until_its_source_is_read(lore):
    shared = request("Shared", terminal("c", 0), "Done", promptTokens=10)
    copy = shared | {"requestId": "fresh", "timestamp": START + 9}
    write_lines(log_of(lore.home, "fork"), whole(copy, request("Own"), creationDate=START + 9))
    lore.sync()
    assert prompts(lore) == ["Shared", "Own"]
    synced(lore, whole(shared))
    assert (prompts(lore, of("fork")), len(calls(lore)), tokens(lore)[0]) == (["Own"], 1, 10)


def test_the_folder_comes_from_the_workspace(lore):
    workspaces = {
        "remote": {"folder": "vscode-remote://ssh-remote%2Bbox/srv/my%20app"},
        "windows": {"folder": "file:///c%3A/dev/app"},
        "several": {"workspace": "file:///srv/all.code-workspace"},
    }
    user = lore.home / "Library/Application Support/Code - Insiders/User"
    for id, workspace in workspaces.items():
        write_lines(user / f"workspaceStorage/{id}/workspace.json", workspace)
        write_lines(user / f"workspaceStorage/{id}/chatSessions/{id}.jsonl", whole(request(id)))
    write_lines(user / "globalStorage/emptyWindowChatSessions/empty.jsonl", whole(request("empty")))
    lore.sync()
    folders = dict(lore.rows("session", ["session.id", "project.path"]))
    assert folders == {"remote": "/srv/my app", "windows": "C:\\dev\\app", "several": None, "empty": None}


def test_an_unknown_part_with_text_is_reported(lore):
    write_lines(log_of(lore.home), whole(request("One", {"kind": "voice", "text": "Spoken words"}, "A")))
    assert '"response/voice"' in lore.run("sync").stdout
    assert turns(lore) == [("One", "A")]


@pytest.mark.skipif(not SSHD, reason="there is no sshd; install the OpenSSH server")
def test_a_long_log_on_a_host_is_read_in_windows_and_whole_when_shown(lore, tmp_path):
    requests = [request(f"Turn {n}", "word " * 20_000) for n in range(5)]
    ending = [appended(["requests"], request("Last")), appended(["requests", 5, "response"], {"value": "End"})]
    write_lines(log_of(tmp_path / "far"), whole(*requests), *ending)
    write_lines(log_of(tmp_path / "far", "old", "json"), whole(request("Old"), *requests[::-1])["v"])
    server = Server(tmp_path / "sshd", tmp_path / "far")
    try:
        server.introduce(lore.home, "box")
        lore.configure("[remotes.box]\n")
        lore.run("remote", "sync")
        assert prompts(lore, of("a")) == ["Turn 0", "Turn 1", "Turn 2", "Last"]
        assert prompts(lore, of("old"))[0] == "Old" and lore.search("End")
        assert lore.rows("event", "eventKey", leaf("completeness", "eq", "unloaded"))
        assert "Last" in lore.run("show", "vscode:a").stdout
        assert lore.rows("turn", ["problem", "finalAnswer"], of("a"))[-1] == ("Last", "End")
        assert lore.rows("session", "sourceState", of("a")) == ["complete"]
    finally:
        server.close()


def test_setup_registers_the_server(lore):
    write_lines(lore.home / USER / "settings.json", {})
    before = contents(lore.home)
    lore.run("setup", "--apply", "vscode")
    server = json.loads((lore.home / USER / "mcp.json").read_text())["servers"]["backlore"]
    assert (server["type"], server["args"]) == ("stdio", ["mcp"])
    lore.run("setup", "--remove", "vscode")
    assert contents(lore.home) == before
