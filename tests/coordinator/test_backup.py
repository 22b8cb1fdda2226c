"""`backup`, `import` and `restore --all`."""

import os
import shutil
import stat
import tarfile

import pytest
from harness import Lore
from logs import log_content
from released_store import RELEASED


@pytest.fixture
def other(tmp_path):
    """Another machine."""
    return Lore(tmp_path / "other/home", tmp_path / "other/state")


def files_below(folder):
    return {str(file.relative_to(folder)): log_content(file) for file in folder.rglob("*") if file.is_file()}


def test_a_new_machine_gets_everything_back(samples_copy, other, tmp_path):
    lore, backup = samples_copy, tmp_path / "all.backlore"
    lore.configure("memory_mib = 200")
    lore.sync()
    lore.run("share", "--title", "Use pnpm", cwd="/")
    lore.run("backup", backup)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert list(tmp_path.glob("all.*")) == [backup]

    other.run("import", backup)
    assert other.rows("event", ["eventKey", "projectKey"]) == lore.rows("event", ["eventKey", "projectKey"])
    assert other.places.config.read_text() == "memory_mib = 200"
    before = other.answers()
    assert "Imported 0 sessions" in other.run("import", backup).stdout
    assert other.answers() == before
    assert [entry["title"] for entry in other.json("context", "--json")["entries"]] == ["Use pnpm"]

    assert "with no file of their own" in other.run("restore", "--all").stdout
    originals, restored = files_below(lore.home), files_below(other.home)
    assert restored.items() <= originals.items()
    logs = {name for name in originals if name.startswith((".claude/projects", ".codex/sessions", ".dsh/sessions"))}
    assert {name for name in logs if not name.endswith(".lock")} <= restored.keys()
    assert "Restored 0 files" in other.run("restore", "--all").stdout
    other.sync()
    assert len(other.rows("event", "eventKey")) == len(before["event"])


def test_two_histories_are_merged_under_the_store_s_own_config(lore, other, tmp_path):
    shared, backup = lore.claude().prompt("alpha"), tmp_path / "backup"
    lore.codex(cwd="/home/dev/private").prompt("keep this out")
    lore.codex().prompt("only there")
    shutil.copytree(lore.home / ".claude", other.home / ".claude")
    shared.prompt("bravo")
    lore.configure('[exclude]\nprojects = ["/home/dev/mine"]')
    lore.sync()
    lore.run("backup", backup)
    other.configure(config := '[exclude]\nprojects = ["/home/dev/private"]')
    other.codex(cwd="/home/dev/mine").prompt("only here")
    other.sync()

    said = other.run("import", backup).stdout
    assert "was not applied" in said and "Left out 1 session" in said
    assert other.places.config.read_text() == config
    other.sync()
    words = ("alpha", "bravo", "only there", "only here", "keep this out")
    assert [len(other.search(f'"{word}"')) for word in words] == [1, 1, 1, 1, 0]


def test_a_project_is_restored_with_its_sub_agents_below_another_folder(lore, tmp_path):
    wanted = [lore.claude(cwd="/w/shop").prompt("alpha"), lore.codex(cwd="/w/shop").prompt("bravo")]
    lore.claude(cwd="/w/blog").prompt("charlie")
    lore.sync()
    lore.run("restore", "--project", "shop", "--to", tmp_path / "out")
    assert set(files_below(tmp_path / "out")) == {str(log.path.relative_to(lore.home)) for log in wanted}
    assert "either a session" in lore.run("restore", status=1).stderr


def test_a_backup_is_consistent_while_a_sync_writes(lore, other, tmp_path):
    lore.claude().prompt("first")
    lore.sync()
    for n in range(150):
        lore.claude().prompt(f"task {n}").call("make", f"output {n}\n" * 300)
    backups = []
    with lore.start("sync") as sync:
        while sync.poll() is None:
            backups.append(tmp_path / f"backup{len(backups)}")
            lore.run("backup", backups[-1])
    other.run("import", backups[-1])
    other.run("status", "--verify")
    assert other.search("first")


def test_no_other_file_is_replaced_or_taken_for_a_backup(lore, other, tmp_path):
    (thesis := tmp_path / "thesis.txt").write_text("years of work")
    assert "no store" in lore.run("backup", tmp_path / "backup", status=1).stderr
    for machine in (lore, other):
        machine.claude().prompt("alpha")
        machine.sync()
    assert "is no backup" in lore.run("backup", thesis, status=1).stderr
    assert "is no backup" in lore.run("import", thesis, status=1).stderr
    assert "belongs to Backlore" in lore.run("backup", lore.places.archive, "--force", status=1).stderr
    for _ in range(2):
        lore.run("backup", tmp_path / "backup")
    assert "has sessions that this store lacks" in other.run("backup", tmp_path / "backup", status=1).stderr
    assert thesis.read_text() == "years of work"


def test_the_bare_archive_of_the_first_release_is_imported(lore, tmp_path):
    with tarfile.open(RELEASED / "1.0.0.tar.xz") as packed:
        packed.extractall(tmp_path / "old", filter="data")
    before = (archive := tmp_path / "old/state/archive.db").read_bytes()
    lore.run("import", archive)
    assert lore.search("分页") and not lore.search("keep this out")
    assert archive.read_bytes() == before


def test_a_fuller_backup_is_not_replaced_and_a_whole_one_mends_a_cut_one(lore, other, tmp_path):
    log, whole, cut = lore.claude().prompt("alpha"), tmp_path / "whole", tmp_path / "cut"
    for _ in range(4):
        log.call("make", os.urandom(150_000).hex())
    lore.sync()
    lore.run("backup", whole)
    cut.write_bytes(whole.read_bytes()[: whole.stat().st_size * 6 // 10])
    other.run("import", cut)
    other.run("import", whole)
    other.run("status", "--verify")

    log.path.write_bytes(log.path.read_bytes().splitlines(keepends=True)[0])
    lore.run("reset", "--force")
    lore.sync()
    assert "lacks in whole or in part" in lore.run("backup", whole, status=1).stderr
