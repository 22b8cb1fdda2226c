"""What was held stays findable and restorable, and is archived whatever becomes of its facts."""

import shutil
from contextlib import closing

import apsw
import pytest
from canary import CANARY, files_with_canary


def talk(log, *words):
    for word in words:
        log.prompt(word).answer("noted")
    return log


def restored(lore, session, folder, *options):
    lore.run("restore", session, "--to", folder, *options)
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def marks(lore, word):
    return [hit.get("onlyInArchive", False) for hit in lore.search(word)]


def keep_lines(log, count):
    log.path.write_bytes(b"".join(log.path.read_bytes().splitlines(keepends=True)[:count]))


def test_a_log_that_is_cut_emptied_moved_or_written_anew_keeps_its_history(lore, tmp_path):
    cut, emptied, moved, anew = logs = [talk(lore.claude(), f"start{n}", f"end{n}") for n in range(4)]
    lore.sync()
    whole = {log.id: log.path.read_bytes() for log in logs}
    keep_lines(cut, 2)
    keep_lines(emptied, 0)
    keep_lines(moved, 2)
    moved.path.parent.with_name("-other").mkdir()
    moved.path = moved.path.rename(moved.path.parent.with_name("-other") / moved.path.name)
    anew.path.unlink()
    talk(moved, "aftermove")
    talk(anew, "afterwards")

    assert "The store keeps" in lore.run("sync").stdout
    assert [marks(lore, f"end{n}") for n in range(4)] == [[True]] * 4
    assert [marks(lore, word) for word in ("start0", "aftermove", "afterwards")] == [[False]] * 3
    assert "only in the archive" in lore.run("search", "end0").stdout
    shown = lore.run("show", anew.id).stdout
    order = ("Only the archive has", "end3", "The log goes on", "afterwards")
    assert sorted(order, key=shown.index) == list(order)
    assert "Only the store still has 4 sessions" in lore.run("status").stdout
    assert "only copy of 4 sessions" in lore.run("reset", status=1).stderr
    assert "only copy" in lore.run("exclude", "add", "session", emptied.id, status=1).stderr
    for log in (cut, emptied, anew):
        assert list(restored(lore, log.id, tmp_path / log.id).values()) == [whole[log.id]]
    assert "Shorter" in lore.run("restore", cut.id).stdout


def test_two_files_with_one_id_are_copies_only_if_one_begins_with_the_other(lore, tmp_path):
    first, copied = talk(lore.claude(cwd="/w/a"), "alpha", "bravo"), talk(lore.claude(cwd="/w/a"), "delta")
    second = lore.claude(id=first.id, cwd="/w/b", start="2026-03-03T00:00:00Z")
    second.count = 100
    talk(second, "charlie")
    shutil.copy(copied.path, second.path.parent)
    talk(copied, "echo")
    lore.sync()
    assert [len(lore.search(word)) for word in ("alpha", "charlie", "delta", "echo")] == [1] * 4
    assert len(restored(lore, first.id, tmp_path / "two")) == 2
    assert len(restored(lore, copied.id, tmp_path / "one")) == 1

    (second.path.parent / copied.path.name).unlink()
    second.path.unlink()
    assert f"only copy of 1 session, in whole or in part: claude-code:{first.id}" in lore.run("reset", status=1).stderr


def test_sub_agents_of_two_sessions_may_have_one_id(lore, tmp_path):
    parents = [talk(lore.claude(), "parent") for _ in range(2)]
    for n, parent in enumerate(parents):
        agent = lore.claude(id=parent.id)
        agent.path, agent.count = parent.path.with_suffix("") / "subagents/agent-a1b2c3d.jsonl", 100
        agent.path.parent.mkdir(parents=True)
        agent.prompt(f"task{n} " * (n + 1), isSidechain=True, agentId="a1b2c3d")
    lore.sync()
    for n, parent in enumerate(parents):
        assert len(lore.search(f"task{n}")) == 1
        content = b"".join(restored(lore, parent.id, tmp_path / parent.id).values())
        assert (b"task0" in content, b"task1" in content) == (n == 0, n == 1)


def test_text_that_was_edited_out_leaves_search_and_can_be_erased(lore, tmp_path):
    changed, dropped = (talk(lore.claude(), "before", f"key {CANARY}", "after") for _ in range(2))
    # Over 1 MiB, and it grows too.
    for _ in range(3):
        changed.call("make", "line of output\n" * 30_000)
    lore.sync()
    changed.path.write_bytes(changed.path.read_bytes().replace(CANARY.encode(), b"x" * len(CANARY)))
    talk(changed, "later")
    lines = dropped.path.read_bytes().splitlines(keepends=True)
    dropped.path.write_bytes(b"".join(line for line in lines if CANARY.encode() not in line))

    assert f"backlore erase claude-code:{changed.id}" in lore.run("sync").stdout
    assert not lore.search(CANARY)
    assert lore.run("status").stdout.count("the archive still has it") == 2
    assert list(restored(lore, changed.id, tmp_path / "plain").values()) == [changed.path.read_bytes()]
    assert CANARY.encode() in b"".join(restored(lore, changed.id, tmp_path / "old", "--version", 0).values())
    assert "would come back" in lore.run("erase", changed.id, "--version", 1, status=1).stderr

    lore.run("backup", tmp_path / "backup")
    for log in (changed, dropped):
        assert "Erased version 0" in lore.run("erase", log.id).stdout
    lore.run("import", tmp_path / "backup")
    assert files_with_canary(lore) == []
    assert len(lore.search("after")) == 2 and "still has it" not in lore.run("status", "--verify").stdout
    assert "No text was edited out" in lore.run("erase", changed.id, status=1).stderr


def test_every_file_of_a_session_is_archived(lore, tmp_path):
    log = lore.claude().prompt("plan it", slug="quiet-green-fox")
    folder = f"projects/{log.path.parent.name}/{log.id}"
    kept = [
        f"{folder}/session-memory/summary.md",
        f"{folder}/workflows/run.jsonl",
        f"file-history/{log.id}/0123456789abcdef@v1",
        f"todos/{log.id}-agent-{log.id}.json",
        f"a-folder-of-next-year/{log.id}/thing.bin",
        "plans/quiet-green-fox.md",
    ]
    for name in (*kept, f"session-env/{log.id}/keys.sh", "plans/another-plan.md", "settings.json"):
        (path := lore.home / ".claude" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"\xff" + name.encode())
    lore.sync()
    files = restored(lore, log.id, tmp_path / "restored")
    assert files == {name: b"\xff" + name.encode() for name in kept} | {f"{folder}.jsonl": log.path.read_bytes()}
    assert lore.sync()["planned"] == 0


def test_a_log_past_a_limit_is_archived_and_its_trouble_stays_until_it_is_mended(lore, tmp_path):
    lore.configure("max_session_bytes = 1000")
    log = talk(lore.claude(), "alpha", "bravo", "charlie")
    content = log.path.read_bytes()
    assert "Archived, but did not index" in lore.run("sync", "--strict", status=1).stdout
    log.path.unlink()
    lore.run("sync")
    assert "Archived, but not indexed" in (status := lore.run("status").stdout) and log.id in status
    assert list(restored(lore, log.id, tmp_path / "restored").values()) == [content]

    lore.configure("")
    lore.run("sync", "--strict")
    assert lore.search("charlie") and "not indexed" not in lore.run("status").stdout


def test_a_record_of_very_many_small_values_is_read_within_the_ceiling(lore):
    result = {"points": [[n % 90, n % 7] for n in range(400_000)]}
    talk(lore.claude().tool("Plot", {}, "plotted", toolUseResult=result), "afterwards")
    assert lore.json("sync", "--memory", 96, "--format", "json")["report"]["failed"] == 0
    assert lore.search("afterwards")


@pytest.mark.parametrize("lost", ["checkpoint", "secret"])
def test_archiving_does_not_depend_on_the_index_or_the_secret(lore, tmp_path, lost):
    log = talk(lore.claude(), "alpha")
    lore.sync()
    if lost == "secret":
        lore.places.secret.unlink()
    else:
        with closing(apsw.Connection(str(next(lore.state.glob("index-*.db"))))) as index:
            index.execute("UPDATE session_details SET checkpoint = substr(checkpoint, 1, 9)")
    talk(log, "bravo")
    done = lore.run("sync", status=int(lost == "secret"))
    assert list(restored(lore, log.id, tmp_path / "restored").values()) == [log.path.read_bytes()]
    assert "were archived" in done.stderr if lost == "secret" else lore.search("bravo")


def test_a_secret_is_erased_from_every_place_where_it_lay(lore):
    moved, saved, summed = talk(lore.codex(), "before", CANARY, "after"), *(talk(lore.claude(), "hi") for _ in range(2))
    (output := saved.path.with_suffix("") / "tool-results/b1.txt").parent.mkdir(parents=True)
    output.write_text(f"key {CANARY}")
    talk(summed.write({"type": "last-prompt", "lastPrompt": CANARY}), "more")
    lore.sync()
    (lore.home / ".codex/archived_sessions").mkdir()
    moved.path = moved.path.rename(lore.home / ".codex/archived_sessions" / moved.path.name)
    lore.sync()
    for path in (moved.path, output, summed.path):
        path.write_bytes(b"".join(line for line in path.read_bytes().splitlines(True) if CANARY.encode() not in line))
    output.write_text("key withheld")
    lore.sync()
    assert not lore.search(CANARY)
    for log in (moved, saved, summed):
        lore.run("erase", log.id)
    assert files_with_canary(lore) == []


def test_a_log_that_was_edited_and_cut_is_restored_as_edited(lore, tmp_path):
    log = talk(lore.claude(), "before", CANARY, "after")
    lore.sync()
    log.path.write_bytes(log.path.read_bytes().replace(CANARY.encode(), b"withheld"))
    keep_lines(log, 5)
    lore.sync()
    assert list(restored(lore, log.id, tmp_path / "out").values()) == [log.path.read_bytes()]


def test_a_trimmed_log_is_not_taken_for_an_edited_one(lore):
    trimmed, parallel = talk(lore.codex(), *(f"word{n}x" for n in range(12))), lore.codex().prompt("go")
    for word in ("alpha", "bravo", "charlie"):
        parallel.wait(seconds=-1).item("message", role="assistant", content=[{"type": "output_text", "text": word}])
    lore.sync()
    for log, head, tail in ((trimmed, 1, 7), (parallel, 0, 2)):
        lines = log.path.read_bytes().splitlines(keepends=True)
        log.path.write_bytes(b"".join(lines[:head] + lines[-tail:]))
    assert "was edited" not in lore.run("sync").stdout
    assert [marks(lore, word) for word in ("word3x", "alpha", "bravo")] == [[True], [True], [False]]
