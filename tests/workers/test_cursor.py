"""Cursor's database, read while it is written to, and its transcripts. All are constructed."""

import json
import os
import shutil

import apsw
import pytest
from facts import assert_equals_fresh_import, calls, contents, listed, of, prompts, tokens, undone, write_lines
from harness import SAMPLES, leaf, truth
from ssh import SSHD, Server

from backlore import Library

USER, PROJECTS = ".config/Cursor/User", ".cursor/projects"
EDITOR, PARENT, CHILD, CLI, OLD = (session["id"] for session in truth("cursor"))
START = 1_799_000_000_000


@pytest.fixture
def db(lore):
    """An empty database, held open as Cursor holds it."""
    (lore.home / USER / "globalStorage").mkdir(parents=True)
    db = apsw.Connection(str(lore.home / USER / "globalStorage/state.vscdb"))
    db.pragma("journal_mode", "wal")
    for table in ("ItemTable", "cursorDiskKV"):
        db.execute(f"CREATE TABLE {table} (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)")
    yield db
    db.close()


def copy_samples(home):
    for folder in (USER, PROJECTS):
        shutil.copytree(SAMPLES / "more/home" / folder, home / folder)


def put(db, key, value, table="cursorDiskKV"):
    db.execute(f"INSERT INTO {table} VALUES (?, ?)", (key, json.dumps(value) if type(value) is dict else value))


def chat(db, id, *bubbles, **fields):
    for n, bubble in enumerate(bubbles):
        dated = {"createdAt": f"2027-01-03T10:00:{n:02}Z"} | bubble if type(bubble) is dict else bubble
        put(db, f"bubbleId:{id}:{99 - n}", dated)
    headers = [{"bubbleId": str(99 - n)} for n in range(len(bubbles))]
    put(db, f"composerData:{id}", {"createdAt": START, "fullConversationHeadersOnly": headers} | fields)


def asked(text, **fields):
    return {"type": 1, "text": text} | fields


def said(text, **fields):
    return {"type": 2, "text": text} | fields


def tool(name, params, result=None, status="completed", **fields):
    call = {"name": name, "status": status, "params": json.dumps(params), "rawArgs": ""} | fields
    return said("", toolFormerData=call | ({"result": json.dumps(result)} if result is not None else {}))


def run(result=None, **fields):
    return tool("run_terminal_command_v2", {"command": "make"}, result, **fields)


def line(role, *blocks):
    return {
        "role": role,
        "message": {"content": [{"type": "text", "text": b} if type(b) is str else b for b in blocks]},
    }


def use(name, input):
    return {"type": "tool_use", "name": name, "input": input}


def write_transcript(lore, *lines, id="t", slug="srv-app"):
    return write_lines(lore.home / PROJECTS / slug / f"agent-transcripts/{id}/{id}.jsonl", *lines)


def diffs(lore, session):
    with Library.open(lore.state) as library:
        items = library.transcript(library.session(session))
        return [(diff.path, diff.action, diff.lines[1:]) for item in items for diff in item.diffs]


def test_a_call_ends_as_its_status_and_exit_code_say(lore, db):
    ended = {
        "completed": [run({"output": "ok"})],
        "failed": [
            run({"output": "no rule", "exitCode": 2}),
            run({"output": "no rule", "exitCodeV2": 3}),
            run({}, additionalData={"status": "error"}),
            run(status="error", error='{"clientVisibleErrorMessage": "No shell"}'),
        ],
        "cancelled": [
            run(status="cancelled"),
            run({"rejected": True}, additionalData={"status": "error"}),
            run({"exitCode": 130, "endedReason": "RUN_TERMINAL_COMMAND_ENDED_REASON_EXECUTION_ABORTED"}),
        ],
        "unknown": [run(status="loading"), run({"isRunningInBackground": True})],
    }
    stub = said("", toolFormerData={"additionalData": {"status": "error"}})
    chat(db, "a", asked("Build"), stub, *(bubble for bubbles in ended.values() for bubble in bubbles))
    assert "drift" not in lore.insights("sync")
    assert [state for _, state in calls(lore)] == [state for state, bubbles in ended.items() for _ in bubbles]
    assert lore.rows("error-occurrence", "error.exitCode") == ["2", "3", None, None]
    assert len(lore.search("No shell")) == 1


def test_every_form_of_an_edit_has_a_diff(lore, db):
    put(db, "composer.content.1", "a\nb\nc\n")
    put(db, "composer.content.2", b"a\nwritten-okapi\nc\n")
    ids = {"beforeContentId": "composer.content.1", "afterContentId": "composer.content.2"}
    patch = "*** Begin Patch\n*** Update File: p.py\n@@\n-x\n+y\n*** End Patch"
    chat(
        db,
        "a",
        asked("Edit"),
        tool("edit_file_v2", {"relativeWorkspacePath": "a.py"}, ids),
        tool("edit_file_v2", {"relativeWorkspacePath": "new.py"}, {"afterContentId": "composer.content.1"}),
        tool("write", {"relativeWorkspacePath": "w.py"}, {}, rawArgs='{"file_path": "w.py", "contents": "w"}'),
        tool("MultiEdit", {"file_path": "m.py", "edits": [{"old_string": "1", "new_string": "2"}]}, {}),
        tool("edit_file", {"relativeWorkspacePath": "e.py"}, {"diff": {"chunks": [{"diffString": "-i\n+j"}]}}),
        tool("apply_patch", {}, {}, rawArgs=patch),
    )
    lore.sync()
    assert diffs(lore, "cursor:a") == [
        ("a.py", "edit", [" a", "-b", "+written-okapi", " c"]),
        ("new.py", "write", ["+a", "+b", "+c"]),
        ("w.py", "write", ["+w"]),
        ("m.py", "edit", ["-1", "+2"]),
        ("e.py", "edit", ["-i", "+j"]),
        ("p.py", "edit", ["-x", "+y"]),
    ]
    assert len(lore.search("written-okapi")) == 1


def test_only_the_listed_bubbles_count_and_a_damaged_one_costs_no_other(lore, db):
    notice = asked("Task 7 has finished", isSimulatedMsg=True)
    failed = said("", errorDetails={"message": "Rate limit reached"})
    chat(db, "a", asked("First"), None, '{"type": 2, "te', notice, failed, asked("", images=[{}]), status="aborted")
    put(db, "bubbleId:a:left", asked("An edited prompt"))
    put(db, "composerData:damaged", '{"fullConversationHeadersOnly": [{"bub')
    assert "drift" not in lore.insights("sync")
    assert prompts(lore) == ["First", "[image]"]
    assert lore.search("Rate limit") and lore.search("Task 7") and not lore.search("edited prompt")
    assert lore.rows("turn", "turn.providerTerminal") == [None, "aborted"]
    assert len(lore.rows("event", "eventKey", leaf("completeness", "eq", "unavailable"))) == 1


def test_an_early_chat_has_its_bubbles_inline_at_any_size(lore, db):
    counted = said("Done", tokenCount={"inputTokens": 1_000_000, "outputTokens": 0})
    conversation = [asked("Long ago"), *(said(f"{n} " + "word " * 60_000) for n in range(20)), counted]
    model = {"modelName": "claude-4.1-opus-thinking"}
    chat(db, "a", conversation=conversation, modelConfig=model, lastUpdatedAt=START + 60_000)
    lore.sync()
    assert lore.rows("turn", ["problem", "finalAnswer"]) == [("Long ago", "Done")]
    assert tokens(lore) == (1_000_000, 0, 0, 0)
    assert float(lore.json("cost", "--json")["total"]["estimatedUsd"]) == 15


def test_rows_that_are_added_replaced_or_updated_make_one_job(lore, db):
    for n in range(20):
        chat(db, f"c{n}", asked(f"Build {n}"), run(status="loading"), lastUpdatedAt=START + n)
    lore.sync()
    put(db, "unrelated", "row")
    assert lore.sync()["committed"] == 0
    ended = json.dumps(run({"output": "no rule", "exitCode": 2}))
    db.execute("UPDATE cursorDiskKV SET value = ? WHERE key = 'bubbleId:c19:98'", (ended,))
    assert lore.sync()["committed"] == 1
    put(db, "bubbleId:c0:98", ended)
    assert lore.sync()["committed"] == 1
    chat(db, "c1", asked("Edited"), name="Renamed")
    assert lore.sync()["committed"] == 1
    assert calls(lore, of("c0")) == calls(lore, of("c19")) == [("run_terminal_command_v2", "failed")]
    assert (prompts(lore, of("c1")), listed(lore)["c1"]["title"]) == (["Edited"], "Renamed")
    assert_equals_fresh_import(lore)


def test_a_duplicated_chat_counts_its_copies_once(lore, db):
    chat(db, "copy", asked("Shared"), run({"output": "ok"}), asked("Own"), createdAt=START + 1)
    lore.sync()
    assert prompts(lore) == ["Shared", "Own"]
    chat(db, "source", asked("Shared"), run({"output": "ok"}))
    lore.sync()
    assert (prompts(lore, of("copy")), prompts(lore, of("source")), len(calls(lore))) == (["Own"], ["Shared"], 1)
    assert undone(lore) == []


def test_a_header_gives_the_folder_and_the_parent(lore, db):
    remote = {"scheme": "vscode-remote", "fsPath": "\\srv\\app", "path": "/srv/app"}
    headers = [
        {"composerId": "a", "workspaceIdentifier": {"uri": remote}},
        {"composerId": "b", "workspaceIdentifier": {"id": "w"}, "subagentInfo": {"parentComposerId": "a"}},
    ]
    put(db, "composer.composerHeaders", {"allComposers": headers}, "ItemTable")
    write_lines(lore.home / USER / "workspaceStorage/w/workspace.json", {"folder": "file:///c%3A/My%20App"})
    chat(db, "a", asked("Delegate"), workspaceIdentifier={"uri": {"fsPath": "/earlier"}})
    chat(db, "b", asked("The task"))
    write_transcript(lore, line("user", "From the CLI"), slug="c-My-App")
    lore.sync()
    assert sorted(lore.rows("session", ["session.id", "project.path", "originScope"])) == [
        ("a", "/srv/app", "main"),
        ("b", "C:\\My App", "subagent"),
        ("t", "C:\\My App", "main"),
    ]


def test_credentials_and_an_open_transaction_are_not_read_and_the_folder_stays_as_it_was(lore, db):
    put(db, "cursorAuth/accessToken", "canary-token", "ItemTable")
    put(db, "secret", "canary-token")
    edit = tool("edit_file_v2", {"relativeWorkspacePath": "a"}, {"afterContentId": "secret"})
    chat(db, "a", asked("Committed"), edit, blobEncryptionKey="canary-token")
    db.execute("BEGIN")
    chat(db, "b", asked("Not yet"))
    before = {path: path.stat().st_mtime_ns for path in (lore.home / USER).rglob("*")}
    lore.sync()
    assert {path: path.stat().st_mtime_ns for path in (lore.home / USER).rglob("*")} == before
    payloads = str(lore.rows("event", "providerPayload", payloads="inline"))
    assert prompts(lore) == ["Committed"] and "Committed" in payloads and "canary-token" not in payloads
    assert b"canary-token" not in b"".join(contents(lore.state).values())


def test_a_damaged_database_is_reported_and_nothing_is_forgotten(lore):
    copy_samples(lore.home)
    lore.sync()
    before = prompts(lore), calls(lore)
    (lore.home / USER / "globalStorage/state.vscdb").write_bytes(os.urandom(8192))
    done = lore.run("sync", status=None)
    assert "SQLite cannot read it" in done.stdout + done.stderr
    assert (prompts(lore), calls(lore)) == before


def test_a_transcript_tells_the_query_from_what_surrounds_it(lore):
    stamp = "<timestamp>Monday, Mar 2, 2026, 9:05 PM (UTC+5:30)</timestamp>\n"
    attached = "<attached_files>\nwombat = '<user_query>'\n</attached_files>\n"
    write_transcript(
        lore,
        line("user", f"{stamp}{attached}<user_query>\n  Why </user_query>?\n\n</user_query>\n<system_reminder>numbat"),
        line("assistant", "Because [REDACTED]of this.\n\n[REDACTED]"),
        line("user", "<div>Plain</div> text"),
        {"type": "turn_ended", "status": "error", "error": "User aborted request"},
        line("user", "<system_notification>It has ended</system_notification>"),
    )
    assert "drift" not in lore.insights("sync")
    assert lore.rows("turn", ["problem", "finalAnswer", "turn.providerTerminal"]) == [
        ("  Why </user_query>?\n", "Because of this.", None),
        ("<div>Plain</div> text", None, "aborted"),
    ]
    assert all(lore.search(word, "--in", "context") for word in ("wombat", "numbat", "It has ended"))
    assert lore.rows("turn", "observedAt")[0] == "2026-03-02T15:35:00.000Z"


def test_a_transcript_without_times_has_its_files_and_its_edits_have_diffs(lore):
    patch = "*** Begin Patch\n*** Add File: p.py\n+y\n*** End Patch"
    edits = use("StrReplace", {"path": "a.py", "old_string": "1", "new_string": "2"}), use("ApplyPatch", patch)
    path = write_transcript(lore, line("user", "Undated"), line("assistant", *edits))
    lore.sync()
    write_lines(path, line("assistant", use("Write", {"path": "w.py", "contents": "w"})), mode="a")
    os.utime(path, (START / 1000,) * 2)
    lore.sync()
    assert lore.rows("turn", "observedAt") == ["2027-01-03T18:13:20.000Z"]
    assert calls(lore) == [("StrReplace", "unknown"), ("ApplyPatch", "unknown"), ("Write", "unknown")]
    assert diffs(lore, "cursor:t") == [
        ("a.py", "edit", ["-1", "+2"]),
        ("p.py", "write", ["+y"]),
        ("w.py", "write", ["+w"]),
    ]


def test_only_a_chat_of_the_cli_is_resumed_and_its_files_are_restored(lore):
    copy_samples(lore.home)
    lore.sync()
    assert lore.run("resume", CLI).stdout == f"cd '/home/dev/work/数据看板' && cursor-agent --resume {CLI}\n"
    assert "editor's history" in lore.run("resume", EDITOR, status=None).stderr
    before = contents(lore.home / PROJECTS)
    shutil.rmtree(lore.home / ".cursor")
    for session in (EDITOR, PARENT, CLI):
        lore.run("restore", session)
    assert contents(lore.home / PROJECTS) == before
    assert "no file of its own" in lore.run("restore", OLD, status=1).stderr


@pytest.mark.skipif(not SSHD, reason="there is no sshd; install the OpenSSH server")
def test_of_a_host_only_the_transcripts_are_read(lore, tmp_path):
    copy_samples(tmp_path / "far")
    server = Server(tmp_path / "sshd", tmp_path / "far")
    try:
        server.introduce(lore.home, "box")
        lore.configure("[remotes.box]\n")
        lore.run("remote", "sync")
    finally:
        server.close()
    assert sorted(lore.rows("session", "session.id")) == sorted([EDITOR, PARENT, CHILD, CLI])
    assert lore.rows("session", "originScope", of(CHILD)) == ["subagent"]
    assert lore.rows("session", "project.path", of(CLI)) == ["/home/dev/work/数据看板"]


def test_setup_registers_the_server_and_the_skill(lore):
    settings = write_lines(lore.home / ".cursor/mcp.json", {"mcpServers": {"other": {"command": "x"}}})
    before = contents(lore.home)
    lore.run("setup", "--apply", "cursor")
    assert json.loads(settings.read_text())["mcpServers"]["backlore"]["args"] == ["mcp"]
    assert (lore.home / ".cursor/skills/backlore/SKILL.md").exists()
    lore.run("setup", "--remove", "cursor")
    assert contents(lore.home) == before


def test_a_sub_agent_has_its_parents_folder_and_a_prompt_may_name_the_querys_tag(lore, db):
    chat(db, "main", asked("Go"), workspaceIdentifier={"uri": {"fsPath": "/srv/app"}})
    chat(db, "child", asked("Look"), subagentInfo={"parentComposerId": "main"})
    write_transcript(lore, line("user", "why is <user_query> in my log?"))
    lore.sync()
    assert dict(lore.rows("session", ["session.id", "project.path"]))["child"] == "/srv/app"
    assert "why is <user_query> in my log?" in lore.rows("turn", "problem")
