"""Syncs, kills, locks and open files on Windows."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from windows_harness import QuickLore, eventually, family, kill

from backlore import Library
from backlore.engine.store import journal, layout
from backlore.engine.store.foreign import read_database
from backlore.schemas import system
from backlore.schemas.disk import LocalDisk


@pytest.mark.parametrize("victim", ["coordinator", "worker", "committer"])
def test_a_sync_after_a_kill_gives_the_answers_of_a_fresh_one(lore, quick, tmp_path, victim):
    for number in range(30):
        lore.codex().prompt(f"修复 pool {number}").call("pytest", "boom\n" * 2000, 1).answer("done")
    with lore.running("sync") as sync:
        eventually(lambda: any(lore.places.staging.glob("*.staged")))
        children = {one.cmdline()[-2]: one for one in family(sync) if "backlore.coordinator.child" in one.cmdline()}
        kill(children.get(victim) or psutil.Process(int(children["committer"].cmdline()[-1])))
        assert (sync.wait(60) == 0) == (victim != "coordinator")
        assert psutil.wait_procs(children.values(), 10)[1] == []
    quick.sync()
    fresh = QuickLore(lore.home, tmp_path / "fresh")
    fresh.share_secret(quick)
    assert fresh.sync()["committed"] == 30
    fields = ["turnKey", "problem", "revision"]
    assert quick.rows("turn", fields) == fresh.rows("turn", fields)
    quick.run("status", "--verify")
    assert not lore.places.staging.exists()


def test_the_lock_lasts_while_a_child_has_it(tmp_path):
    lock = system.try_lock(path := tmp_path / "锁")
    program = "import os, backlore; print(os.getpid(), flush=True); input()"
    with system.start_python(["-c", program], locks=[lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        os.close(lock)
        assert int(child.stdout.readline()) == child.pid
        assert (system.try_lock(path), system.try_lock(path, shared=True)) == (None, None)
        assert system.is_running(child.pid)
        child.kill()
    assert not system.is_running(child.pid)
    os.close(eventually(lambda: system.try_lock(path)))


def test_a_reader_keeps_its_index_through_a_rebuild_and_stops_a_reset(lore, quick):
    lore.claude().prompt("the walrus").answer("ok")
    quick.sync()
    with Library.open(lore.state) as library:
        assert len(library.search("walrus")) == 1
        quick.insights("reindex")
        assert len(library.search("walrus")) == len(quick.search("walrus")) == 1
        before = layout.store_files(lore.places)
        assert "so Windows cannot remove it" in quick.run("reset", status=1).stderr
        assert layout.store_files(lore.places) == before
    quick.sync()
    assert not layout.other_generations(lore.places)
    quick.run("reset")
    assert layout.store_files(lore.places) == []


def test_a_damaged_archive_is_salvaged(lore, quick):
    lore.claude().prompt("the walrus").answer("ok")
    lore.sync()
    with lore.places.archive.open("r+b") as archive:
        archive.write(bytes(100))
    assert "All that could be read was saved" in lore.run("sync").stdout
    assert len(quick.search("walrus")) == 1


def test_writers_of_a_journal_take_turns(tmp_path):
    program = """
import pathlib, sys
from backlore.engine.store import journal
for _ in range(40):
    with journal.locked_folder(path := pathlib.Path(sys.argv[1])):
        journal.append_line(path, b'{"n":%d}' % len(list(journal.read_lines(path))))
"""
    writers = [subprocess.Popen([sys.executable, "-P", "-c", program, tmp_path / "j"]) for _ in range(2)]
    assert [writer.wait() for writer in writers] == [0, 0]
    journal.append_line(tmp_path / "j", b"{}")
    assert (tmp_path / "j").read_bytes() == b"".join(b'{"n":%d}\n' % n for n in range(80)) + b"{}\n"


def test_an_agent_can_move_a_log_that_is_being_read(tmp_path):
    (log := tmp_path / "log").write_bytes(b"a\r\n\x1ab")
    with LocalDisk().open(str(log)) as file:
        log.rename(tmp_path / "archived")
        assert file.read() == b"a\r\n\x1ab"


def test_a_log_with_a_long_path_is_read(lore, quick):
    log = lore.claude().prompt("walrus").answer("ok")
    os.mkdir(folder := system.any_length(str(log.path.parent.with_name("C--" + "deep-" * 44))))
    os.rename(log.path, os.path.join(folder, log.path.name))
    assert (quick.sync()["committed"], len(quick.search("walrus"))) == (1, 1)


def test_a_database_is_read_in_use_and_after_a_crash(lore):
    with closing(sqlite3.connect(live := lore.home / "live.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (a); INSERT INTO t VALUES (7)")
        for suffix in ("", "-wal"):
            (lore.home / f"left.db{suffix}").write_bytes((lore.home / f"live.db{suffix}").read_bytes())
        before = sorted(lore.home.iterdir())
        for path in (live, lore.home / "left.db"):
            with read_database(str(path)) as foreign:
                assert list(foreign.rows("t")) == [{"a": 7}]
        assert sorted(lore.home.iterdir()) == before


def test_roots_and_inbox_patterns_may_be_typed_with_backslashes(lore, quick, tmp_path):
    QuickLore(tmp_path / "other", lore.state).codex().prompt("walrus elsewhere").answer("ok")
    lore.configure(f"[roots]\ncodex = ['{tmp_path / 'other/.codex'}']\n")
    (lore.home / "notes").mkdir()
    (lore.home / "notes/a.jsonl").write_text('{"session":"s","role":"user","text":"walrus in the inbox"}\n')
    lore.places.hub.mkdir()
    (lore.places.hub / "sources.json").write_text(json.dumps({"sources": [{"id": "mine", "glob": "~\\**\\*.jsonl"}]}))
    assert (quick.sync()["committed"], quick.sync()["committed"], len(quick.search("walrus"))) == (2, 0, 2)


def test_erase_backup_and_import(lore, quick, tmp_path):
    gone, _ = (lore.codex().prompt(text).answer("ok") for text in ("walrus one", "walrus two"))
    quick.sync()
    quick.run("exclude", "add", "session", gone.id)
    quick.run("backup", tmp_path / "backup.db")
    other = QuickLore(tmp_path / "empty", tmp_path / "other")
    other.run("import", tmp_path / "backup.db")
    assert len(other.search("walrus")) == 1
    assert not any(b"walrus one" in file.read_bytes() for file in lore.state.rglob("*") if file.is_file())
