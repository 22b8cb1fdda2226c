import json
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import filelock
import psutil
import pytest
from harness import SAMPLES

from backlore.coordinator.watch.timing import Backoff, Schedule
from backlore.engine.model.sessions import select_sessions
from backlore.engine.store import layout
from backlore.engine.store.layout import read_progress
from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.errors import NotIndexed
from backlore.schemas.facts import SourceState
from backlore.schemas.sources import Job, Source
from backlore.schemas.sync import Failure


def eventually(check):
    deadline = time.monotonic() + 60
    while not (result := check()):
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.05)
    return result


def sessions(lore):
    try:
        with open_snapshot(lore.places) as snapshot:
            return {session.title: session for session in select_sessions(snapshot, "1")}
    except NotIndexed:
        return {}


def logged(lore):
    log = lore.places.hub / "sync.log"
    return log.read_text() if log.exists() else ""


def settled(lore):
    """The time of the last sync, once no other has followed it for a while."""
    before, last = None, eventually(lambda: layout.read_last_sync(lore.places)).finished_at
    for _ in range(20):
        if before == last:
            return last
        time.sleep(1.5)
        before, last = last, layout.read_last_sync(lore.places).finished_at
    raise AssertionError("The watcher keeps syncing.")


@contextmanager
def watching(lore, *options):
    with lore.start("watch", *options, stdout=subprocess.DEVNULL) as watcher:
        try:
            yield watcher
        finally:
            watcher.terminate()
        assert (watcher.wait(30), watcher.stderr.read()) == (0, "")


def test_it_follows_logs_in_folders_that_are_made_later_or_made_again(lore):
    with watching(lore):
        settled(lore)
        log = lore.codex().prompt("first")
        eventually(lambda: "first" in sessions(lore))
        log.answer("zebra")
        eventually(lambda: lore.search("zebra"))
        shutil.rmtree(lore.home / ".codex")
        lore.codex().prompt("second")
        eventually(lambda: "second" in sessions(lore) and sessions(lore)["first"].source_state == SourceState.MISSING)
        settled(lore)
        lore.codex().prompt("third")
        eventually(lambda: "third" in sessions(lore))
    assert json.loads((lore.places.hub / "index.json").read_bytes())["stats"]["sessions"] == 3


def test_it_rests_while_only_other_files_change(samples_copy):
    lore = samples_copy
    with watching(lore) as watcher:
        last = settled(lore)
        for name in (".zsh_history", ".claude/history.jsonl", ".codex/state_5.sqlite", ".gemini/settings.json"):
            (lore.home / name).write_text("{}")
        next(lore.home.rglob("session.lock")).write_text("1")
        lore.run("share", "--title", "a note")
        assert settled(lore) == last
        assert psutil.Process(watcher.pid).children() == []
        assert read_progress(lore.places) is None
        assert lore.sync()["committed"] == 0


def test_it_sees_a_write_that_is_only_in_opencodes_wal(lore):
    database = lore.home / ".local/share/opencode/opencode.db"
    database.parent.mkdir(parents=True)
    with watching(lore):
        settled(lore)
        shutil.copy(SAMPLES / "home/.local/share/opencode/opencode.db", database)
        with closing(sqlite3.connect(database, isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = wal; UPDATE session SET title = 'before'")
            eventually(lambda: "before" in sessions(lore))
            settled(lore)
            db.execute("UPDATE session SET title = 'after', time_updated = time_updated + 1")
            eventually(lambda: "after" in sessions(lore))


def test_it_sees_the_inbox_and_what_globs_come_to_match(lore):
    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"role": "user", "text": text}) + "\n")
        eventually(lambda: text in sessions(lore))

    with watching(lore):
        settled(lore)
        write(lore.places.hub / "inbox/a.jsonl", "in the inbox")
        (lore.places.hub / "sources.json").write_text('{"sources": [{"id": "mine", "glob": "~/logs/**/*.log"}]}')
        settled(lore)
        write(lore.home / "logs/deep/down/b.log", "by a glob")


def test_it_rereads_the_config_and_outlives_a_bad_one_and_a_failing_session(lore, tmp_path):
    lore.configure("max_session_bytes = 3000")
    lore.claude().prompt("large").answer("x" * 5000)
    with watching(lore):
        eventually(lambda: "max_session_bytes" in logged(lore))
        lore.configure("max_session_bytes = = 1")
        eventually(lambda: "settings from before" in logged(lore))
        lore.claude().prompt("small")
        eventually(lambda: "small" in sessions(lore))
        assert [failure.code for failure in layout.read_last_sync(lore.places).failures] == ["session-too-large"]
        lore.configure("")
        eventually(lambda: "large" in sessions(lore))
    assert logged(lore).count("more than max_session_bytes") == 1


def test_it_waits_for_another_writer(lore):
    lore.configure("")
    lore.codex().prompt("patient")
    lock = filelock.FileLock(lore.places.writer_lock)
    with lock.acquire(), watching(lore):
        eventually(lambda: "Trying again" in logged(lore))
        lock.release()
        eventually(lambda: "patient" in sessions(lore))


def test_a_second_watcher_is_refused_or_stands_by_and_ends_with_its_parent(lore):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent, watching(lore) as first:
        eventually(lambda: "Watching" in logged(lore))
        assert "Another watcher" in lore.run("watch", status=1).stderr
        with watching(lore, "--parent", parent.pid) as second:
            eventually(lambda: "standing by" in logged(lore))
            first.terminate()
            lore.codex().prompt("taken over")
            eventually(lambda: "taken over" in sessions(lore))
            parent.kill()
            second.wait(30)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_shows_a_first_sync_and_leaves_no_process_when_stopped_in_it(lore, ending):
    log = lore.claude().prompt("long")
    log.raw(b'{"type":"assistant","message":{"content":[{"type":"text","text":"more"}]}}\n' * 200_000)
    with watching(lore) as watcher:
        children = eventually(psutil.Process(watcher.pid).children)
        assert read_progress(lore.places).phase in ("discovering", "indexing")
        watcher.send_signal(ending)
        watcher.wait(30)
    assert not any(child.is_running() for child in children)
    assert not {"progress.json", "staging"} & {path.name for path in lore.state.iterdir()}


def test_a_scheduled_run_fetches_the_remotes_and_cuts_its_log(lore, tmp_path):
    # A host is resolved through ssh first, and this one refuses.
    (tmp_path / "ssh").write_text("#!/bin/sh\necho 'no such host' >&2; exit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    lore.configure('[remotes."127.0.0.1"]')
    lore.codex().prompt("hello")
    lore.places.hub.mkdir()
    (lore.places.hub / "sync.log").write_text("an old line\n" * 100_000)
    lore.run("watch", "--once", env={"PATH": str(tmp_path)})
    assert 250_000 < len(logged(lore)) < 262_144
    assert logged(lore).startswith("an old line\n")
    assert "Synced 1 session" in logged(lore)
    assert "127.0.0.1" in logged(lore)


def test_tasks_missed_in_sleep_run_once():
    runs = []

    def backfill():
        runs.append(now)

    schedule = Schedule(3600)
    schedule.every(5, backfill)
    for now in (3601, 3899, 3900, 3930, 3960, 900_061, 900_062, 600, 900):
        schedule.run_due(now)
    assert runs == [3900, 900_061, 900]


def test_a_failing_job_is_tried_ever_more_seldom_but_soon_after_a_change():
    backoff, failure, tried = Backoff(), Failure("codex", "a", "source-unreadable", ""), []
    for now in range(1000):
        job = Job(1, "codex", "a", [Source("a", "log", "/a", f"stamp {now >= 600}", 1, 0)])
        if not backoff.holds_back(job, now):
            tried.append(now)
        backoff.note([failure], now)
    assert tried == [0, 2, 6, 14, 30, 62, 126, 254, 510, 600]
    assert backoff.next_try == 600 + 1024
    backoff.note([], 1000)
    assert not backoff.holds_back(job, 1001)
