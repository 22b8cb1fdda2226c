import os
import shutil
import stat
import subprocess
import time

import apsw
import pytest
import zstandard
from harness import leaf
from logs import log_content

from backlore.engine.store.archive import CHECKED_COLUMNS, checksum_of

AGENT_FOLDERS = (".codex", ".claude", ".dsh")


def files_below(folder):
    return {str(path.relative_to(folder)): log_content(path) for path in folder.rglob("*") if path.is_file()}


def agent_files(home):
    """But for DSH's empty locks, and the one file that Codex's threads share."""
    return {
        name: data
        for name, data in files_below(home).items()
        if name.startswith(AGENT_FOLDERS) and not name.endswith(("session.lock", "session_index.jsonl"))
    }


def frames(data):
    while data:
        frame = zstandard.ZstdDecompressor().decompressobj()
        yield frame.decompress(data), frame.eof
        data = frame.unused_data


def change_archive(lore, sql, *values):
    db = apsw.Connection(str(lore.places.archive))
    db.create_scalar_function("checksum_of", checksum_of)
    db.execute(sql, values)
    db.execute(f"UPDATE sources SET checksum = checksum_of({CHECKED_COLUMNS['sources']})")
    db.close()


def test_delete_sync_reindex_and_restore_gives_back_every_log_of_the_samples(samples_copy):
    lore, originals = samples_copy, agent_files(samples_copy.home)
    lore.sync()
    for folder in AGENT_FOLDERS:
        shutil.rmtree(lore.home / folder)
    lore.sync()
    lore.run("reindex")
    # Sub-agents must come back with their parents.
    for agent in ("codex", "claude", "dsh"):
        for id in lore.rows("session", "session.id", leaf("provider", "eq", agent), leaf("originScope", "eq", "main")):
            lore.run("restore", f"{agent}:{id}")
    assert len(originals) > 60
    assert agent_files(lore.home) == originals
    for log in (lore.home / ".dsh").rglob("*.zstd"):
        header, *batches = frames(log.read_bytes())
        assert header[0].count(b"\n") == 1
        assert all(batch.endswith(b"\n") for batch, is_whole in (header, *batches) if is_whole)


def test_a_restored_log_is_private_and_new_enough_to_outlast_a_cleanup(lore):
    log = lore.claude().prompt("hello").raw(b"\xff\0 torn \r\n{").answer("hi")
    original, long_ago = log.path.read_bytes(), time.time() - 90 * 86400
    os.utime(log.path, (long_ago, long_ago))
    lore.sync()
    shutil.rmtree(lore.home / ".claude")
    assert f"backlore restore claude-code:{log.id}" in lore.run("resume", log.id[:8]).stderr
    assert f"claude --resume {log.id}" in lore.run("restore", log.id[:8]).stdout
    assert list(files_below(lore.home).values()) == [original] == [log.path.read_bytes()]
    assert log.path.stat().st_mtime > time.time() - 3600
    assert [stat.S_IMODE(path.stat().st_mode) for path in (log.path, *log.path.parents[:3])] == [0o600] + [0o700] * 3


def test_nothing_is_overwritten(lore, tmp_path):
    log = lore.codex().prompt("hello")
    lore.sync()
    log.answer("written after the sync")
    assert "Nothing to restore" in lore.run("restore", log.id).stdout
    log.path.write_text("mine")
    assert "--to" in lore.run("restore", log.id, status=1).stderr
    assert log.path.read_text() == "mine"
    log.path.unlink()
    log.path.symlink_to(tmp_path / "elsewhere")
    lore.run("restore", log.id, status=1)
    assert not (tmp_path / "elsewhere").exists()


def test_a_log_that_its_agent_moved_is_not_made_a_second_time(lore):
    log = lore.codex().prompt("hello")
    lore.sync()
    (lore.home / ".codex/archived_sessions").mkdir()
    log.path.rename(lore.home / ".codex/archived_sessions" / log.path.name)
    lore.sync()
    assert "Nothing to restore" in lore.run("restore", log.id).stdout


@pytest.mark.parametrize("kept_lines", [1, 0])
def test_the_version_from_before_a_cut_is_listed_and_restored(lore, tmp_path, kept_lines):
    log = lore.claude().prompt("hello").answer("a precious answer")
    original = log.path.read_bytes()
    lore.sync()
    log.path.write_bytes(b"".join(original.splitlines(keepends=True)[:kept_lines]))
    lore.sync()
    rows = [line.split() for line in lore.run("restore", log.id[:8], "--list").stdout.splitlines()[1:]]
    assert [(row[0], row[-2]) for row in rows] == [("0", "earlier"), ("1", "current")]
    lore.run("restore", log.id, "--version", 0, "--to", tmp_path / "out")
    assert files_below(tmp_path / "out") == {str(log.path.relative_to(lore.home / ".claude")): original}
    assert "--list" in lore.run("restore", log.id, "--version", 7, status=1).stderr


def test_a_codex_fork_comes_back_with_the_thread_that_it_points_to(lore):
    base = lore.codex().prompt("first").answer("one")
    fork = lore.codex(forked_from_id=base.id, start="2026-03-03T09:00:00Z").prompt("second")
    originals = files_below(lore.home)
    lore.sync()
    shutil.rmtree(lore.home / ".codex")
    lore.run("restore", fork.id)
    assert files_below(lore.home) == originals


def test_a_torn_dsh_frame_comes_back_torn(samples_copy):
    lore = samples_copy
    for folder in (".codex", ".claude"):
        shutil.rmtree(lore.home / folder)
    log = next(lore.home.glob(".dsh/sessions/*/session-f07fae37*/session.jsonl.zstd"))
    frame = zstandard.ZstdCompressor().compressobj()
    with log.open("ab") as file:
        file.write(frame.compress(b'{"type":"turn/st') + frame.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    lore.sync()
    log.unlink()
    lore.run("restore", "f07fae37")
    assert list(frames(log.read_bytes()))[-1] == (b'{"type":"turn/st', False)


@pytest.mark.parametrize("path", ["{home}/.claude/../../escaped.jsonl", "../../escaped.jsonl", "//projects/../x.jsonl"])
def test_no_path_in_the_archive_leads_out_of_the_folder(lore, tmp_path, path):
    log = lore.claude().prompt("hello")
    lore.sync()
    change_archive(lore, "UPDATE sources SET path = ?", path.format(home=lore.home))
    assert "--to" in lore.run("restore", log.id, status=1).stderr
    lore.run("restore", log.id, "--to", tmp_path / "a/b/out")
    written = [file for file in tmp_path.rglob("*.jsonl") if file != log.path]
    assert [file.is_relative_to(tmp_path / "a/b/out") for file in written] == [True]


def test_a_remote_session_needs_a_folder_and_all_of_its_bytes(lore, tmp_path):
    log = lore.claude().prompt("hello")
    lore.sync()
    change_archive(lore, "UPDATE sources SET host = 'box', path = '/home/me/.claude/projects/-w/s.jsonl'")
    assert "--to" in lore.run("restore", log.id, status=1).stderr
    lore.run("restore", log.id, "--to", tmp_path / "out")
    assert files_below(tmp_path / "out") == {"projects/-w/s.jsonl": log.path.read_bytes()}
    change_archive(lore, "UPDATE sources SET gap_at = 10")
    assert "--full" in lore.run("restore", log.id, "--to", tmp_path / "again", status=1).stderr


def test_a_damaged_archive_leaves_no_partial_file(lore):
    log = lore.codex().prompt("hello").call("cat big", os.urandom(400_000).hex())
    lore.sync()
    log.path.unlink()
    change_archive(lore, "UPDATE blocks SET data = x'00' WHERE id = (SELECT max(id) FROM blocks)")
    assert "damaged" in lore.run("restore", log.id, status=1).stderr
    assert files_below(lore.home) == {}


def test_a_share_of_a_database_is_refused_with_the_next_step(samples):
    session = samples.json("list", "--agent", "opencode", "--json")["sessions"][0]["id"]
    assert "backlore export" in samples.run("restore", session, status=1).stderr


def test_the_resume_command_survives_a_shell(lore, tmp_path):
    folder = tmp_path / "it's $(touch pwned) `x` 文档; *"
    folder.mkdir()
    log = lore.claude(cwd=str(folder)).prompt("hello")
    escape = lore.codex(cwd="/work/\x1b[2J").prompt("hello")
    lore.sync()
    script = 'claude() { pwd; echo "$@"; }; ' + lore.run("resume", log.id).stdout
    ran = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout == f"{folder}\n--resume {log.id}\n"
    assert lore.run("resume", escape.id, status=1).stdout == ""


def test_a_sub_agent_is_resumed_through_its_parent_and_trae_not_at_all(samples):
    assert samples.run("resume", "a4980f41").stdout.endswith("claude --resume 6661d505-18d7-4247-b90a-19bc151f13b0\n")
    assert "handoff" in samples.run("resume", "trae:a0067f99", status=1).stderr
