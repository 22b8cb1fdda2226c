"""A sync that finds the disk as the last one left it ends early, and misses no change."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from harness import SAMPLES, Lore

from backlore import Library


def ends_early(lore):
    """Run a plain sync, and tell whether it did without the store's database."""
    program = "import sys; from backlore.ops.cli.app import run; run(['sync']); sys.exit(7 + ('apsw' in sys.modules))"
    done = subprocess.run([sys.executable, "-c", program], env=lore.env, capture_output=True, text=True, check=False)
    assert done.returncode in (7, 8), done.stderr
    return done.returncode == 7


def settle(folder):
    for path in folder.rglob("*"):
        os.utime(path, (1_700_000_000, 1_700_000_000))


@pytest.fixture
def settled(lore):
    log = lore.claude(id="first").prompt("the first prompt")
    settle(lore.home)
    assert not ends_early(lore)
    assert ends_early(lore)
    return log


@pytest.mark.parametrize("home", ["home", "more/home"])
def test_it_agrees_with_a_whole_sync_for_every_agent(tmp_path, home):
    lore = Lore(shutil.copytree(SAMPLES / home, tmp_path / "home"), tmp_path / "state")
    lore.places.hub.mkdir(parents=True)
    settle(lore.home)
    lore.sync()
    assert ends_early(lore)
    early = json_without_times(lore)
    assert lore.run("sync").stdout.startswith(f"Up to date: {early['progress']['unchanged']} sessions")
    lore.sync()
    assert json_without_times(lore) == early


def json_without_times(lore):
    outcome = json.loads(lore.places.last_sync.read_bytes())
    return outcome | {"finishedAt": 0, "durationMs": 0, "detected": sorted(outcome["detected"])}


def test_it_counts_as_a_sync(lore, settled):
    before = json.loads(lore.places.last_sync.read_bytes())["finishedAt"]
    assert ends_early(lore)
    with Library(lore.places) as library:
        assert library.synced_at > before


@pytest.mark.parametrize("change", ["append", "new agent", "new profile", "variable", "config", "inbox"])
def test_a_new_text_is_found_however_old_its_file_looks(lore, settled, tmp_path, change):
    other = Lore(tmp_path / "other", tmp_path / "unused")
    other.claude(id="second").prompt("a quokka")
    if change == "append":
        settled.prompt("a quokka")
    elif change == "new agent":
        lore.codex().prompt("a quokka")
    elif change == "new profile":
        shutil.copytree(other.home / ".claude", lore.home / ".claude-work")
    elif change == "variable":
        lore.env["CLAUDE_CONFIG_DIR"] = str(other.home / ".claude")
    elif change == "config":
        lore.configure(f"[roots]\nclaude = ['{other.home / '.claude'}']")
    else:
        (inbox := lore.places.hub / "inbox").mkdir()
        (inbox / "a.jsonl").write_text('{"session": "s", "role": "user", "text": "a quokka"}\n')
    settle(lore.home)
    assert not ends_early(lore)
    assert len(lore.search("quokka")) == 1


def test_a_log_that_was_just_written_is_looked_at_again(lore, settled):
    os.utime(settled.path, (time.time() + 60,) * 2)
    assert [ends_early(lore), ends_early(lore)] == [False, False]


@pytest.mark.parametrize("damaged", ["current", "index-*.db", "discovery/standstill.json"])
def test_a_changed_store_is_mended(lore, settled, damaged):
    next(lore.state.glob(damaged)).write_bytes(b"[1, 2, 3, 4]")
    assert not ends_early(lore)
    assert len(lore.search("first prompt")) == 1


def test_a_warning_is_repeated(lore, settled):
    lore.configure("[roots]\nclaude = ['nowhere']")
    assert all("nowhere" in lore.run("sync").stdout for _ in range(2))


def test_a_link_that_comes_to_life_within_a_source_s_pattern_is_noticed(lore, settled, tmp_path):
    (logs := lore.home / "logs").mkdir()
    (logs / "drive").symlink_to(drive := tmp_path / "drive")
    source = {"id": "mine", "glob": "~/logs/*/a.jsonl"}
    (logs / "here").mkdir()
    (logs / "here/a.jsonl").write_text('{"session": "first", "text": "a note"}\n')
    (lore.places.hub / "sources.json").write_text(json.dumps({"sources": [source]}))
    for path in (logs, logs / "here", logs / "here/a.jsonl", lore.places.hub / "sources.json"):
        os.utime(path, (1_700_000_000, 1_700_000_000))
    assert [ends_early(lore), ends_early(lore)] == [False, True]
    drive.mkdir()
    (drive / "a.jsonl").write_text('{"session": "s", "role": "user", "text": "a quokka"}\n')
    assert not ends_early(lore)
    assert len(lore.search("quokka")) == 1
