"""macOS and WSL by substituting the system's answers, and Linux's limits in a user namespace."""

import importlib.util
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from test_watch import eventually, logged, sessions, watching

from backlore.coordinator.guard import MIB, MemoryGuard
from backlore.coordinator.watch import changes, scan
from backlore.engine.store.archive import Archive
from backlore.schemas.places import Places

SUPPORT = "Library/Application Support/backlore"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="WSL is Linux")
in_namespace = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode != 0,
    reason="there are no user namespaces",
)


def after(lore, shell_command):
    """Run every command in a namespace of its own that `shell_command` has prepared."""
    lore.command = ["unshare", "-Urm", "sh", "-c", f'{shell_command} && exec "$@"', "sh", *lore.command]


@pytest.mark.parametrize(
    ("system", "xdg", "files", "store", "config"),
    [
        ("linux", False, [], ".local/share/backlore", ".config/backlore"),
        ("linux", True, [], "data/backlore", "conf/backlore"),
        ("win32", True, [], "AppData/Local/backlore", "AppData/Local/backlore"),
        ("darwin", False, [], SUPPORT, SUPPORT),
        ("darwin", True, [], SUPPORT, SUPPORT),
        ("darwin", True, [f"{SUPPORT}/archive.db", "data/backlore/other"], SUPPORT, SUPPORT),
        ("darwin", True, ["data/backlore/archive.db", "conf/backlore/config.toml"], "data/backlore", "conf/backlore"),
        ("darwin", False, [".local/share/backlore/archive.db"], ".local/share/backlore", SUPPORT),
        ("darwin", False, [".local/share/backlore/archive.db", f"{SUPPORT}/archive.db"], SUPPORT, SUPPORT),
    ],
)
def test_the_stores_folders(tmp_path, monkeypatch, system, xdg, files, store, config):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    with monkeypatch.context() as patch:
        patch.delenv("BACKLORE_HOME")
        patch.setenv("HOME", str(tmp_path))
        patch.setenv("XDG_DATA_HOME", str(tmp_path / "data") if xdg else "relative")
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path / "conf") if xdg else "")
        patch.setattr(sys, "platform", system)
        places = Places.from_environment()
    assert places[:2] == (tmp_path / store, tmp_path / config / "config.toml")


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_the_guard_sees_a_child_without_pss(monkeypatch, system):
    full_info = psutil.Process.memory_full_info

    def answer(process):
        if system == "darwin" and process.pid != os.getpid():
            raise psutil.AccessDenied(process.pid)
        memory = full_info(process)
        return SimpleNamespace(rss=memory.rss, uss=memory.uss)

    command = [sys.executable, "-c", "held = b'x' * (200 << 20); print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        with monkeypatch.context() as patch:
            patch.setattr(psutil.Process, "memory_full_info", answer)
            patch.setattr(sys, "platform", system)
            reading = MemoryGuard(128).sample([child.pid])
        child.communicate(b"\n")
    assert reading.over
    assert 150 * MIB < reading.by_process[child.pid] < 215 * MIB


def test_the_archive_asks_for_a_full_fsync(samples):
    archive = Archive(samples.places.archive)
    assert archive.db.pragma("fullfsync") == 1
    archive.close()


@in_namespace
@pytest.mark.parametrize(("limit", "count"), [("watches", 1), ("watches", 8), ("instances", 0)])
def test_the_watcher_says_when_inotify_runs_out_and_polls(lore, limit, count):
    log = lore.codex().prompt("first")
    after(lore, f"echo {count} > /proc/sys/user/max_inotify_{limit}")
    with watching(lore):
        eventually(lambda: "first" in sessions(lore))
        if count == 8:
            eventually(lambda: (lore.places.hub / "index.json").exists())
            assert "polled" not in logged(lore)
            (log.path.parent / "a/b/c/d/e/f/g/h").mkdir(parents=True)
        eventually(lambda: "so the folders are polled" in logged(lore))
    assert logged(lore).count("polled") == 1
    assert ("max_user_watches" in logged(lore)) == (limit == "watches")


@in_namespace
@pytest.mark.parametrize("is_made_later", [False, True])
def test_an_unreadable_folder_has_only_its_own_tree_polled(lore, is_made_later):
    beside = lore.codex().prompt("first")
    lore.claude().prompt("second")
    closed = lore.home / ".codex/sessions/closed"
    # Root would read it all the same.
    lore.command = ["unshare", "--map-user=1000", *lore.command]
    if not is_made_later:
        closed.mkdir(0)

    def is_watched(folder):
        notes = Path(f"/proc/{watcher.pid}/fdinfo").iterdir()
        with suppress(FileNotFoundError):
            return any(f" ino:{folder.stat().st_ino:x} " in note.read_text() for note in notes)

    with watching(lore) as watcher:
        if is_made_later:
            eventually(lambda: is_watched(beside.path.parent))
            closed.mkdir(0)
        eventually(lambda: f"A folder in {closed.parent} may not be read" in logged(lore))
        lore.codex().prompt("third")
        eventually(lambda: "third" in sessions(lore))
        eventually(lambda: is_watched(lore.home / ".claude/projects"))
        assert not is_watched(beside.path.parent)
    closed.rmdir()
    assert logged(lore).count("polled") == 1


@linux_only
def test_a_windows_drive_is_scanned(lore, monkeypatch):
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [SimpleNamespace(mountpoint=lore.home, fstype="9p")])
    monkeypatch.setattr(changes, "_watch", None)
    monkeypatch.setattr(changes, "_TICK_MS", 1)
    monkeypatch.setattr(scan, "_PAUSE_SECONDS", 0)
    oldest, *_ = logs = [lore.home / f"{number}.jsonl" for number in range(20)]
    for seconds, log in enumerate(logs):
        log.touch()
        os.utime(log, (seconds, seconds))
    survey, watched = changes.Survey(), changes.Changes(lore.places, print)
    list(survey.walk(str(lore.home)))
    watched.follow(survey)
    assert [watched.wait(), watched.wait()] == [{changes.ANYTHING}, set()]
    oldest.write_text("{}")
    assert eventually(watched.wait) == {str(oldest)}
    oldest.unlink()
    eventually(lambda: changes.ANYTHING in watched.wait())


@linux_only
def test_doctor_suggests_the_windows_sides_logs_and_its_line_works(lore, tmp_path):
    drive = tmp_path / "c"
    lore.claude(cwd="C:\\Users\\Zoë\\shop").prompt("zebra")
    (drive / "Users/Zoë").mkdir(parents=True)
    (lore.home / ".claude").rename(drive / "Users/Zoë/.claude")
    (tmp_path / "sitecustomize.py").write_text(
        "import psutil, types\n"
        f"psutil.disk_partitions = lambda all: [types.SimpleNamespace(mountpoint={str(drive)!r}, fstype='9p')]"
    )

    def suggested():
        findings = lore.json("doctor", "--json", status=None, env={"PYTHONPATH": str(tmp_path)})["findings"]
        return [finding["nextStep"].split("`")[1] for finding in findings if "Windows has" in finding["text"]]

    [line] = suggested()
    lore.configure(f"[roots]\n{line}\n")
    lore.sync()
    assert (len(lore.search("zebra", "--project", "C:\\Users\\Zoë\\shop")), suggested()) == (1, [])


@in_namespace
def test_a_purge_needs_no_room_in_tmpdir(lore, tmp_path):
    lore.codex().prompt("kept").answer(random.Random(0).randbytes(2 << 20).hex())
    lore.claude(cwd="/home/dev/secret").prompt("zebra")
    lore.sync()
    (small := tmp_path / "small").mkdir()
    after(lore, f"mount -t tmpfs -o size=64k none {small}")
    lore.run("exclude", "add", "project", "/home/dev/secret", env={"TMPDIR": str(small)})
    archive = Archive(lore.places.archive)
    assert [stage for (stage,) in archive.db.execute("SELECT exclusion_stage FROM sessions") if stage] == ["purged"]
    archive.close()


@linux_only
def test_a_price_list_that_the_installer_did_not_compile_is_compiled_elsewhere(lore, tmp_path):
    package = Path(importlib.util.find_spec("genai_prices").origin).parent
    shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    look_up = (
        "from backlore.engine.model.price_list import tariff_of\n"
        "print(tariff_of('claude-opus-4-6', None, None).rates(0, 1).output, open('/proc/self/status').read())"
    )
    env = lore.env | {"PYTHONPATH": str(tmp_path)}
    shown = subprocess.check_output([sys.executable, "-c", look_up], env=env, text=True).split()
    assert float(shown[0]) == 25e-6
    assert int(shown[shown.index("VmHWM:") + 1]) < 80 << 10
