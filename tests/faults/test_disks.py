"""A full disk, files that cannot be read, sources that change under the reader, and a reader that never ends."""

import os
import random
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import Lore
from history import History, everything, leftovers
from seeds import rounds

from backlore.engine.store.snapshot import open_snapshot

UNSHARE = ["unshare", "--map-root-user", "--mount"]
DISK_BYTES = 16 << 20


@contextmanager
def on_a_small_disk(lore):
    """Commands find the store on a tmpfs that only they can see. Yields the path by which the test reaches it."""
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs user namespaces")
    mount = f'mount -t tmpfs -o size={DISK_BYTES},mode=700 none "$0" && echo mounted && read _'
    with subprocess.Popen([*UNSHARE, "sh", "-c", mount, lore.state], stdin=-1, stdout=-1, stderr=-1) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"a tmpfs cannot be mounted: {holder.stderr.read().decode()}")
        disk, plain = Path(f"/proc/{holder.pid}/root{lore.state}"), lore.command
        shutil.copytree(lore.state, disk, dirs_exist_ok=True)
        lore.command = ["nsenter", "--user", "--mount", "--preserve-credentials", f"--target={holder.pid}", *plain]
        yield disk
        lore.command = plain
        kept = shutil.copytree(disk, lore.state.with_name("kept"))
    shutil.rmtree(lore.state)
    kept.rename(lore.state)


@pytest.mark.parametrize("seed", rounds(1, 40))
def test_a_full_disk_is_named_and_loses_nothing(lore, tmp_path, seed):
    History(lore)
    twin = Lore(lore.home, shutil.copytree(lore.state, tmp_path / "twin"))
    twin.sync()
    # From no room for the queue to no room for the last commit.
    free = random.Random(seed).randrange((100 << 10, 2 << 20, 400 << 10, 1 << 20)[seed % 4])
    with on_a_small_disk(lore) as disk:
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - free))
        refused = lore.run("sync", status=1)
        assert "disk that holds the store is full" in refused.stderr, refused.stderr
        (disk / "filler").unlink()
        assert lore.sync()["failed"] == 0
    assert (everything(lore), leftovers(lore)) == (everything(twin), [])


def test_what_cannot_be_read_is_named_and_is_not_taken_for_deleted(lore):
    closed, hidden = lore.claude().prompt("alpha"), lore.claude(cwd="/home/dev/hidden").prompt("bravo")
    lore.sync()
    closed.prompt("charlie").path.chmod(0)
    hidden.path.parent.chmod(0)
    lore.codex().prompt("delta")
    if os.geteuid() == 0:
        lore.command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *lore.command]
    said = lore.run("sync").stdout
    assert said.count("Permission denied") == 2 and closed.id in said and str(hidden.path.parent) in said
    assert "gone" not in said
    assert [len(lore.search(word)) for word in ("alpha", "bravo", "charlie", "delta")] == [1, 1, 0, 1]
    closed.path.chmod(0o600)
    hidden.path.parent.chmod(0o700)
    assert lore.sync()["failed"] == 0 and lore.search("charlie")


@pytest.mark.parametrize("seed", rounds(1))
def test_a_source_may_be_rewritten_cut_or_deleted_while_it_is_read(lore, tmp_path, seed):
    rng, done = random.Random(seed), threading.Event()
    logs = [agent().prompt("draft 0") for agent in (lore.claude, lore.codex)]
    for log in logs * 12:
        log.call("cat", " ".join(f"{rng.getrandbits(24):x}" for _ in range(25_000))).answer("draft 0")
    contents = {log.path: log.path.read_bytes() for log in logs}

    def disturb():
        while not done.is_set():
            path = rng.choice(logs).path
            with path.open("r+b" if path.exists() else "wb") as file:
                file.write(contents[path].replace(b"draft 0", b"draft %d" % rng.randrange(1, 10)))
                if rng.random() < 0.4:
                    file.truncate(rng.randrange(len(contents[path])))
            if rng.random() < 0.2:
                path.unlink()
            time.sleep(rng.random() / 500)

    disturber = threading.Thread(target=disturb)
    disturber.start()
    try:
        failures = [lore.sync()["failed"] for _ in range(4)]
    finally:
        done.set()
        disturber.join()
    for path, content in contents.items():
        path.write_bytes(content)
    assert (failures, lore.sync()["failed"]) == ([0] * 4, 0)
    fresh = Lore(lore.home, tmp_path / "fresh")
    fresh.share_secret(lore)
    fresh.sync()
    assert lore.rows("event", ["eventKey", "revision"]) == fresh.rows("event", ["eventKey", "revision"])
    for log in logs:
        lore.run("restore", log.id, "--to", tmp_path / "restored")
        assert next((tmp_path / "restored").rglob(log.path.name)).read_bytes() == contents[log.path]


def test_a_reader_that_never_finishes_holds_up_no_writer(lore):
    log = lore.claude().prompt("alpha")
    lore.sync()
    with open_snapshot(lore.places) as stuck:
        events = stuck.rows("SELECT * FROM events")
        for word, command in (("bravo", "sync"), ("charlie", "sync"), ("delta", "reindex")):
            log.prompt(word)
            lore.run(command)
            assert len(lore.search(word)) == 1
        assert stuck.rows("SELECT * FROM events") == events
    lore.sync()
    assert leftovers(lore) == []
