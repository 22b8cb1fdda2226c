"""Whatever happens to logs between syncs, every byte that a sync saw can be restored."""

import random
import re
import shutil
from contextlib import closing

import pytest
from harness import Lore
from seeds import rounds

from backlore.engine.store.archive import Archive

SESSIONS, SYNCS = 6, 6


class Churn:
    def __init__(self, lore, seed):
        self.lore, self.random, self.words = lore, random.Random(seed), 0
        agents = (lore.claude, lore.codex) * (SESSIONS // 2)
        self.logs = [agent(id=f"00000000-0000-4000-8000-{n:012}") for n, agent in enumerate(agents)]
        for log in self.logs:
            self.append(log)

    def change_some(self):
        changes = (self.append, self.append, self.cut, self.move, self.copy, self.edit, self.rewrite, self.delete)
        for log in self.logs:
            for change in self.random.sample(changes, self.random.randrange(3)):
                (change if log.path.exists() else self.append)(log)

    def append(self, log):
        for _ in range(self.random.randint(1, 3)):
            self.words += 1
            output = self.random.randbytes(self.random.choice((10, 10, 60_000))).hex()
            log.prompt(f"word{self.words}x").call("make", output).answer("done")

    def cut(self, log):
        data = log.path.read_bytes()
        end = self.random.randint(0, len(data))
        log.path.write_bytes(data[: self.random.choice((0, end, data.rfind(b"\n", 0, end) + 1))])

    def copy(self, log):
        folder = log.path.parent.with_name(f"{self.random.randrange(10, 14)}")
        folder.mkdir(exist_ok=True)
        if folder != log.path.parent:
            log.path = shutil.copy(log.path, folder / log.path.name)

    def move(self, log):
        old = log.path
        self.copy(log)
        if old != log.path:
            old.unlink()

    def edit(self, log):
        log.path.write_bytes(log.path.read_bytes().replace(b'"done"', b'"DONE"', 1))

    def rewrite(self, log):
        self.delete(log)
        self.append(log)

    def delete(self, log):
        log.path.unlink()

    def files(self):
        return {(path.stem[-36:], path.read_bytes()) for path in self.lore.home.rglob("*.jsonl")}


def every_version(lore, folder):
    with closing(Archive(lore.places.archive)) as archive:
        held = [(session, version) for session in archive.sessions() for version in archive.versions(session.id)]
    for session, version in held:
        to = folder / f"{session.id}-{version.number}"
        lore.run("restore", session.name, "--version", version.number, "--to", to)
        yield from ((session.native_id, file.read_bytes()) for file in to.rglob("*.jsonl"))


def prompts(lore):
    return {text for text in lore.rows("turn", "problem") if text and re.fullmatch(r"word\d+x", text)}


@pytest.mark.parametrize("seed", rounds(quick=1, long=40))
def test_every_byte_that_a_sync_saw_is_restored_and_a_rebuild_equals_the_syncs(lore, tmp_path, seed):
    churn, seen, found = Churn(lore, seed), set(), set()
    for _ in range(SYNCS):
        assert lore.sync()["failed"] == 0
        seen |= churn.files()
        assert found <= (found := prompts(lore))
        churn.change_some()
    lore.sync()
    seen |= churn.files()

    restored = list(every_version(lore, tmp_path / "restored"))
    for session, data in seen:
        assert not data or any(session == id and whole.startswith(data) for id, whole in restored)
    assert all(any(data == whole for _, data in seen) for _, whole in restored)

    fresh = Lore(lore.home, tmp_path / "fresh")
    fresh.sync()
    assert prompts(fresh) <= prompts(lore)

    synced = lore.answers()
    lore.run("reindex")
    assert lore.answers() == synced
    lore.run("status", "--verify")
