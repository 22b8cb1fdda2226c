"""A damaged archive is noticed, and costs no more than what is damaged."""

import os
import random
import shutil
import subprocess
from contextlib import closing

import apsw
import pytest
from harness import Lore


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder, noise = tmp_path_factory.mktemp("damage"), random.Random(0)
    lore = Lore(folder / "home", folder / "state")
    long, *short = (lore.claude(id=f"{name * 8}-0000-4000-8000-000000000000") for name in "abc")
    for n in range(600):
        long.prompt(f"word{n}x {noise.randbytes(500).hex()}", padding=noise.randbytes(150).hex() * 12)
    for log in short:
        log.prompt("a short session")
    lore.sync()
    lore.run("backup", folder / "backup")
    shutil.move(lore.home, folder / "logs")
    lore.sync()
    sql(lore, "PRAGMA wal_checkpoint(TRUNCATE)")
    return folder


@pytest.fixture
def only_copy(template, tmp_path):
    """A store of one long session and two short ones, whose logs are gone."""
    return Lore(tmp_path / "home", shutil.copytree(template / "state", tmp_path / "state"))


def sql(lore, statement, *values):
    with closing(apsw.Connection(str(lore.places.archive))) as archive:
        return archive.execute(statement, values).fetchall()


def logs_below(folder):
    return {file.name[0]: file.read_bytes() for file in folder.rglob("*.jsonl")}


def salvaged(lore, folder):
    lore.run("restore", "--all", "--to", folder, status=None)
    return logs_below(folder)


def test_one_bad_block_costs_that_block_and_a_backup_mends_it(only_copy, template, tmp_path):
    lore, whole = only_copy, logs_below(template / "logs")
    blocks = sql(lore, "SELECT id, data, length FROM extents JOIN blocks ON id = block WHERE offset")
    block, data, length = blocks[-2]
    sql(lore, "UPDATE blocks SET data = ? WHERE id = ?", data[:500] + bytes([data[500] ^ 1]) + data[501:], block)

    assert f"{length:,} of {len(whole['a']):,} bytes" in lore.run("status", "--verify", status=1).stdout
    assert "is damaged" in lore.run("restore", "aaaa", "--to", tmp_path / "out", status=1).stderr
    [partial] = (tmp_path / "out").rglob("*.jsonl*")
    assert partial.suffix == ".partial" and partial.stat().st_size == len(whole["a"]) - length + 1
    assert "word3x" in (text := lore.run("export", "aaaa").stdout) and "damaged" in text
    lore.run("reindex")
    assert lore.search("word3x") and lore.search("word599x")

    lore.run("import", template / "backup")
    lore.run("status", "--verify")
    assert salvaged(lore, tmp_path / "mended") == whole
    assert len(lore.rows("turn", "turnKey")) == 602


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE sources SET size = size - 100",
        "UPDATE sources SET superseded = 1, stamp = CAST(x'ff' AS TEXT)",
        "UPDATE sessions SET exclusion_stage = 'erased' WHERE id = 1",
        "UPDATE extents SET length = length + 1",
    ],
)
def test_a_damaged_record_is_noticed_and_the_advice_mends_it(only_copy, template, tmp_path, statement):
    sql(only_copy, statement)
    assert "backlore reindex" in only_copy.run("status", "--verify", status=1).stdout
    assert salvaged(only_copy, tmp_path / "before") == {}
    assert "was saved: 3 sessions" in only_copy.run("reindex").stdout
    assert sorted(salvaged(only_copy, tmp_path / "after").values()) == sorted(logs_below(template / "logs").values())
    assert "set-aside" in only_copy.run("status", "--verify").stdout


@pytest.mark.parametrize("damage", ["the last page", "a sector", "the header"])
def test_a_lost_page_costs_only_what_lay_in_it(only_copy, template, tmp_path, damage):
    archive = only_copy.places.archive
    with archive.open("r+b") as file:
        if damage == "the last page":
            file.truncate(archive.stat().st_size - 8192)
        else:
            file.seek(0 if damage == "the header" else archive.stat().st_size // 8192 * 4096)
            file.write(bytes(100 if damage == "the header" else 4096))
    only_copy.run("status", "--verify", status=1)
    only_copy.run("reindex")
    found, whole = salvaged(only_copy, tmp_path / "out"), logs_below(template / "logs")
    assert found.items() <= whole.items()
    assert sum(file.stat().st_size for file in (tmp_path / "out").rglob("*.jsonl*")) > len(whole["a"]) / 2
    assert only_copy.search("word3x") or only_copy.search("word599x")


def test_a_missing_or_older_archive_is_noticed(only_copy):
    lore, older = only_copy, only_copy.places.archive.read_bytes()
    lore.claude().prompt("later")
    lore.sync()
    sql(lore, "PRAGMA wal_checkpoint(TRUNCATE)")
    lore.places.archive.write_bytes(older)
    assert "an older copy of the archive" in lore.run("status", "--verify", status=1).stdout
    lore.places.archive.unlink()
    assert "The archive is missing" in lore.run("status", status=1).stdout
    assert "The old index is kept" in lore.run("sync").stdout
    assert list(lore.places.set_aside.glob("*/index-*.db")) and lore.search("later")


def test_the_archive_alone_is_enough_to_restore(only_copy, template, tmp_path):
    only_copy.places.pointer.unlink()
    assert "the archive is there" in only_copy.run("search", "short", status=1).stderr
    only_copy.places.secret.unlink()
    only_copy.configure("[exlude]")
    assert salvaged(only_copy, tmp_path / "out") == logs_below(template / "logs")


def test_a_store_on_read_only_media_can_be_read(only_copy, template, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    for file in only_copy.state.glob("*.db"):
        with closing(apsw.Connection(str(file))) as db:
            db.pragma("wal_checkpoint", "TRUNCATE")
    assert not any(name.endswith("-wal") for name in os.listdir(only_copy.state))
    script = 'mount --bind "$BACKLORE_HOME" "$BACKLORE_HOME" && mount -o remount,bind,ro "$BACKLORE_HOME" && "$@"'
    only_copy.command = ["unshare", "-rm", "sh", "-c", script, "sh", *only_copy.command]
    assert "are intact" in only_copy.run("status", "--verify").stdout
    assert only_copy.search("short")
    assert salvaged(only_copy, tmp_path / "out") == logs_below(template / "logs")


def test_a_backup_mends_a_block_although_its_own_are_cut_otherwise(only_copy, template, tmp_path):
    whole, other = logs_below(template / "logs"), Lore(template / "logs", tmp_path / "other")
    # Release 1.0.0 cut every log as documents are cut now.
    patch = "import backlore.workers.blocks as blocks; blocks._OF_GROWING = blocks._OF_REWRITTEN"
    (tmp_path / "sitecustomize.py").write_text(patch)
    other.run("sync", env={"PYTHONPATH": str(tmp_path)})
    other.run("backup", tmp_path / "backup")
    assert sql(other, "SELECT count(*) FROM blocks") > sql(only_copy, "SELECT count(*) FROM blocks")
    sql(only_copy, "UPDATE blocks SET data = x'00' WHERE id = (SELECT block FROM extents WHERE offset)")
    only_copy.run("import", tmp_path / "backup")
    assert len(sql(only_copy, "SELECT DISTINCT session, number FROM sources WHERE size")) == 3
    assert salvaged(only_copy, tmp_path / "mended") == whole


def test_an_earlier_version_is_not_erased_while_the_later_one_is_damaged(lore):
    log = lore.claude().prompt("first draft").prompt("more")
    lore.sync()
    log.path.write_text(log.path.read_text().replace("first draft", "second draft"))
    lore.sync()
    sql(lore, "UPDATE blocks SET data = x'00' WHERE id = (SELECT max(id) FROM blocks)")
    assert "is damaged" in lore.run("erase", log.id, status=1).stderr
    lore.run("reindex")
    lore.run("erase", log.id)
