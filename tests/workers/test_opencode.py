"""OpenCode's database, read while it is written to, and its older JSON files."""

import json
import os
import shutil
import subprocess

import apsw
import pytest
from facts import assert_equals_fresh_import, calls, contents, listed, of, prompts, tokens
from harness import SAMPLES, leaf, truth

FOLDER = ".local/share/opencode"
SOURCE, FORK, LEGACY = truth("opencode")[0], truth("opencode")[4], truth("opencode")[5]
START = 1_799_000_000_000


@pytest.fixture
def db(lore):
    """The sample database, held open as OpenCode holds it."""
    (lore.home / FOLDER).mkdir(parents=True)
    shutil.copyfile(SAMPLES / "home" / FOLDER / "opencode.db", lore.home / FOLDER / "opencode.db")
    db = apsw.Connection(str(lore.home / FOLDER / "opencode.db"))
    db.pragma("journal_mode", "wal")
    yield db
    db.close()


def add(db, id, at, message, *parts):
    db.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", (id, SOURCE["id"], at, at, json.dumps(message)))
    rows = [(f"{id}.{n}", id, SOURCE["id"], at, at, json.dumps(part)) for n, part in enumerate(parts)]
    db.executemany("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", rows)


def ask(db, *parts):
    add(db, "asked", START, {"role": "user"}, *({"type": "text", "text": p} if type(p) is str else p for p in parts))


def bash(status, **state):
    return {
        "type": "tool",
        "tool": "bash",
        "callID": "c",
        "state": {"status": status, "input": {"command": "make"}} | state,
    }


def test_rows_that_change_in_the_log_alone_make_one_job(lore, db):
    lore.sync()
    ask(db, "Build it")
    add(db, "answered", START + 1, {"role": "assistant", "tokens": {"input": 0, "output": 0}}, bash("running"))
    assert lore.sync()["committed"] == 1
    assert calls(lore, of(SOURCE["id"]))[-1] == ("bash", "unknown")
    ended = bash("completed", output="no rule", metadata={"exit": 2})
    db.execute("UPDATE part SET data = ?, time_updated = ? WHERE id = 'answered.0'", (json.dumps(ended), START + 9))
    db.execute("UPDATE session SET title = 'Renamed' WHERE id = ?", (SOURCE["id"],))
    assert lore.sync()["committed"] == 1
    assert calls(lore, of(SOURCE["id"]))[-1] == ("bash", "failed")
    assert lore.rows("session", "session.title", of(SOURCE["id"])) == ["Renamed"]
    assert_equals_fresh_import(lore)
    assert lore.sync()["committed"] == 0


@pytest.mark.parametrize("left", ["nothing", "log", "log and index", "a writer"])
def test_its_folder_stays_as_it_was(lore, db, tmp_path, left):
    ask(db, "Only in the log")
    if left != "a writer":
        held = contents(lore.home / FOLDER)
        db.close()
        for path, data in held.items() if left != "nothing" else ():
            if left == "log and index" or not path.name.endswith("-shm"):
                path.write_bytes(data)
    # Closing any descriptor of a file drops this process's locks on it, so another process takes the copy.
    before = subprocess.run(["cp", "-R", lore.home / FOLDER, tmp_path / "before"], check=True).args[-1]
    lore.sync()
    assert prompts(lore, of(SOURCE["id"]))[-1] == "Only in the log"
    assert {path.name: data for path, data in contents(lore.home / FOLDER).items()} == {
        path.name: data for path, data in contents(before).items()
    }


def test_an_open_transaction_and_credentials_are_not_read(lore, db):
    db.execute("CREATE TABLE account_new (token); INSERT INTO account_new VALUES ('canary-token')")
    db.execute("INSERT INTO session_share VALUES (?, 'id', 'canary-token', 'url', 1, 1)", (SOURCE["id"],))
    db.execute("BEGIN")
    ask(db, "Not yet")
    lore.sync()
    assert prompts(lore, of(SOURCE["id"])) == SOURCE["humanPrompts"]
    payloads = lore.rows("event", "providerPayload", payloads="inline")
    assert "cart check" in str(payloads) and "canary-token" not in str(payloads)


def test_a_forks_copies_are_its_own_only_until_its_source_is_read(lore, db):
    db.execute("CREATE TEMP TABLE hidden AS SELECT * FROM session WHERE id = ?", (SOURCE["id"],))
    db.execute("DELETE FROM session WHERE id = ?", (SOURCE["id"],))
    lore.sync()
    assert prompts(lore, of(FORK["id"])) == [SOURCE["humanPrompts"][0], *FORK["humanPrompts"]]
    db.execute("INSERT INTO session SELECT * FROM hidden")
    lore.sync()
    assert prompts(lore, of(FORK["id"])) == FORK["humanPrompts"]
    assert_equals_fresh_import(lore)


def test_a_prompt_in_parts_beside_a_large_image_and_a_damaged_row(lore, db):
    image = {"type": "file", "url": "data:image/png;base64," + "A" * (3 << 20)}
    ask(db, "First part", {"type": "text", "text": "Called Read", "synthetic": True}, image, "second part")
    db.execute("INSERT INTO part VALUES ('asked.00', 'asked', ?, 1, 1, CAST(x'7bff0a' AS TEXT))", (SOURCE["id"],))
    add(db, "answered", START + 1, {"role": "assistant"}, bash("error", error="Tool execution aborted"))
    lore.sync()
    assert prompts(lore, of(SOURCE["id"]))[-1] == "First part\n\nsecond part"
    assert calls(lore, of(SOURCE["id"]))[-1] == ("bash", "cancelled")
    assert len(lore.rows("event", "eventKey", leaf("completeness", "eq", "unavailable"))) == 1


def test_the_database_wins_over_the_files_that_it_imported(lore, db):
    shutil.copytree(SAMPLES / "home" / FOLDER / "storage", lore.home / FOLDER / "storage")
    lore.sync()
    assert prompts(lore, of(LEGACY["id"])) == LEGACY["humanPrompts"]
    for table, column in (("session", "id"), ("message", "session_id"), ("part", "session_id")):
        db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (LEGACY["id"], SOURCE["id"]))
    lore.sync()
    assert "opencode-quokka" in str(lore.rows("event", "message.content", of(LEGACY["id"]), payloads="inline"))


def test_the_tables_of_release_2_in_a_database_that_the_environment_names(lore, tmp_path):
    db = apsw.Connection(str(tmp_path / "other #1.db"))
    db.execute("CREATE TABLE session_v2 (id, directory, title, time_created)")
    db.execute("CREATE TABLE session_message (id, session_id, type, seq, data)")
    db.execute("INSERT INTO session_v2 VALUES ('ses_2', '/work', 'New', 1)")
    run = {"status": "completed", "input": {"filePath": "a.py"}, "content": [{"type": "text", "text": "pass"}]}
    content = [{"type": "tool", "id": "c", "name": "read", "state": run}, {"type": "text", "text": "Empty."}]
    answer = {"content": content, "tokens": {"input": 9, "output": 4, "reasoning": 2, "cache": {"read": 1}}}
    for seq, (kind, data) in enumerate([("user", {"text": "Read it"}), ("assistant", answer), ("idle", {})]):
        db.execute("INSERT INTO session_message VALUES (?, 'ses_2', ?, ?, ?)", (-seq, kind, seq, json.dumps(data)))
    db.close()
    lore.env["OPENCODE_DB"] = str(tmp_path / "other #1.db")
    lore.sync()
    assert lore.rows("turn", ["problem", "finalAnswer"]) == [("Read it", "Empty.")]
    assert (calls(lore), tokens(lore)) == ([("read", "completed")], (9, 1, 0, 6))


def test_a_session_that_left_the_database_is_an_only_copy(lore, db):
    lore.sync()
    db.execute("UPDATE message SET data = json_set(data, '$.revised', 'as usual'), time_updated = time_updated + 1")
    lore.run("reset")
    lore.sync()
    db.execute("DELETE FROM session WHERE id = ?", (SOURCE["id"],))
    assert f"1 session, in whole or in part: opencode:{SOURCE['id']}" in lore.run("reset", status=1).stderr


def test_a_damaged_database_is_reported_and_nothing_is_forgotten(lore, db):
    db.close()
    lore.sync()
    (lore.home / FOLDER / "opencode.db").write_bytes(os.urandom(8192))
    done = lore.run("sync", status=None)
    assert "SQLite cannot read it" in done.stdout + done.stderr
    assert prompts(lore, of(SOURCE["id"])) == SOURCE["humanPrompts"]


def release_2(lore, *messages):
    """Writes one session of 2.x. A message is its type and its data, and then its rows of `session_part`."""
    (lore.home / FOLDER).mkdir(parents=True)
    db = apsw.Connection(str(lore.home / FOLDER / "opencode.db"))
    db.execute("""
        CREATE TABLE session_v2 (id, directory, time_created);
        CREATE TABLE session_message (id, session_id, type, seq, time_created, data);
        CREATE TABLE session_part (message_id, session_id, ordinal, type, call_id, time_updated, data);
        INSERT INTO session_v2 VALUES ('ses_2', '/work', 1)""")
    for seq, (kind, data, *parts) in enumerate(messages):
        row = (f"m{seq}", kind, seq, START + seq, json.dumps(data))
        db.execute("INSERT INTO session_message VALUES (?, 'ses_2', ?, ?, ?, ?)", row)
        rows = [(f"m{seq}", n, *part[:2], json.dumps(part[2])) for n, part in enumerate(parts)]
        db.executemany("INSERT INTO session_part VALUES (?, 'ses_2', ?, ?, ?, 1, ?)", rows[::-1])
    assert "drift" not in lore.insights("sync")
    return db


def test_release_2_ends_a_turn_as_its_idle_row_says_and_holds_an_error_once(lore):
    refused = {"error": {"type": "provider.invalid-request", "message": "quota is spent"}}
    cut = {"type": "tool", "id": "c", "name": "shell", "state": {"status": "error", "error": {"type": "aborted"}}}
    release_2(
        lore,
        *[("user", {"text": "one"}), ("idle", {"outcome": "succeeded"})],
        *[("compaction", {"status": "failed", "summary": "half"}), ("idle", {"outcome": "failed"})],
        *[("user", {"text": "two"}), ("assistant", refused), ("idle", {"outcome": "failed"} | refused)],
        *[("user", {"text": "three"}), ("idle", {"outcome": "failed", "error": {"message": "no such model"}})],
        *[("user", {"text": "four"}), ("idle", {"outcome": "interrupted"})],
        *[("user", {"text": "five"}), ("assistant", {"content": [cut], "error": {"type": "aborted"}})],
    )
    assert lore.rows("turn", "turn.outcome") == ["provider-completed", *["abandoned"] * 4]
    assert (len(lore.search("quota is spent")), len(lore.search("no such model"))) == (1, 1)
    assert calls(lore) == [("shell", "cancelled")]
    assert lore.rows("event", "eventKey", leaf("event.kind", "eq", "compaction")) == []


def test_release_2_has_rows_that_are_neither_prompts_nor_calls(lore):
    release_2(
        lore,
        ("user", {"text": "", "files": [{"mime": "image/png"}]}),
        ("shell", {"command": "git stash list", "exit": 0, "output": "kept for later"}),
        ("shell", {"command": "uptime", "exit": 0, "output": {"output": "load average", "truncated": False}}),
        ("skill", {"name": "deploy", "text": "Roll out slowly"}),
        ("agent-switched", {"agent": "plan mode"}),
        ("location-switched", {"location": {"directory": "/else where"}}),
        ("model-switched", {"model": {"id": "gpt-4.1"}}),
    )
    assert (prompts(lore), calls(lore)) == (["[image]"], [("deploy", "unknown")])
    assert listed(lore)["ses_2"]["model"] == "gpt-4.1"
    for text in ("git stash list", "kept for later", "load average", "Roll out slowly"):
        assert len(lore.search(text, "--in", "context")) == 1, text


def test_release_2_takes_a_messages_content_from_its_rows_of_parts(lore):
    run = {"status": "completed", "input": {"command": "make"}, "content": [{"text": "ok"}], "metadata": {"exit": 2}}
    call = {"name": "shell", "state": run, "time": {"created": START, "ran": START + 10, "completed": START + 35}}
    parts = [("text", None, {"text": "Building."}), ("tool", "c", call), ("text", None, {"text": "It broke."})]
    db = release_2(
        lore, ("user", {"text": "Build"}), ("assistant", {"content": [{"type": "text", "text": "stale"}]}, *parts)
    )
    assert (lore.rows("turn", "finalAnswer"), lore.search("stale")) == (["It broke."], [])
    assert lore.rows("capability-use", ["capability.terminalState", "capability.durationMs"]) == [("failed", "25")]
    db.execute("""UPDATE session_part SET data = '{"text": "It works."}', time_updated = 2 WHERE ordinal = 2""")
    db.close()
    lore.sync()
    assert lore.rows("turn", "finalAnswer") == ["It works."]


def test_a_task_of_release_2_lacks_the_line_that_the_client_puts_before_it(more_samples):
    [child] = [session for session in truth("opencode2") if session["relation"] == "subagent"]
    assert prompts(more_samples, of(child["id"])) == [
        "Search for TODO comments and report them (opencode2-task-marmot-9157)."
    ]
