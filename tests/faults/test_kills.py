"""SIGKILL at seeded moments."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from canary import files_with_canary
from harness import Lore
from history import SECRET_PROJECT, History, everything, leftovers, reading, sessions_seen
from seeds import SEED, TORTURE

from backlore.coordinator.lock import writer_lock

STEPPING = str(Path(__file__).with_name("stepping.py"))
COMMANDS = {
    "first sync": ["sync"],
    "sync": ["sync"],
    "rebuild": ["reindex"],
    "purge": ["exclude", "add", "project", SECRET_PROJECT],
}
# What shows from outside that a stretch of a command has begun.
SIGNS = {
    "start": lambda state: (state / "writer.lock").exists(),
    "staging": lambda state: any((state / "staging").glob("*.staged")),
    "commit": lambda state: any(file.stat().st_size for file in state.glob("archive.db-wal")),
    "rule": lambda state: (state / "config.toml").exists(),
}


class Kills(NamedTuple):
    """`since` is a sign, or else the step from which on the coordinator is killed between two steps."""

    command: str
    victim: str
    since: str
    long: int
    quick: int = 0

    def __str__(self):
        return f"{self.command}, {self.victim}, from {self.since}"


PLAN = [
    Kills("first sync", "coordinator", "start", 16, 1),
    Kills("first sync", "coordinator", "os.rename archive.db", 8),
    Kills("first sync", "worker", "staging", 10),
    Kills("first sync", "committer", "commit", 12),
    Kills("sync", "coordinator", "start", 14),
    Kills("sync", "coordinator", "commit", 24, 1),
    Kills("sync", "worker", "staging", 22, 1),
    Kills("sync", "committer", "staging", 10),
    Kills("sync", "committer", "commit", 28, 1),
    Kills("rebuild", "coordinator", "start", 14),
    Kills("rebuild", "coordinator", "commit", 24, 1),
    Kills("rebuild", "worker", "staging", 18),
    Kills("rebuild", "committer", "commit", 24, 1),
    # The swap.
    Kills("rebuild", "coordinator", "os.rename current", 24, 2),
    Kills("purge", "coordinator", "rule", 28, 1),
    Kills("purge", "coordinator", "os.rename config.toml", 24, 2),
]


class Clean(NamedTuple):
    """A command that nothing disturbed."""

    steps: list[str]
    # By sign: the seconds from it to the command's end.
    seconds: dict[str, float]
    whole: set
    always: set
    answers: dict


class Arena:
    def __init__(self, folder):
        self.history, self._folder = History(Lore(folder / "home", folder / "past")), folder
        self.clean = cache(self._clean)

    def store(self, command):
        """A new copy of the store as the command finds it."""
        past = self.history.lore
        lore = Lore(past.home, self._folder / "state")
        shutil.rmtree(lore.state, ignore_errors=True)
        if command == "first sync":
            lore.share_secret(past)
        else:
            shutil.copytree(past.state, lore.state, ignore=shutil.ignore_patterns("writer.lock"))
        return lore

    def _clean(self, command):
        lore, signs = self.store(command), {}
        before, process = sessions_seen(lore), start_stepping(lore, 0, COMMANDS[command])
        while process.poll() is None:
            signs = {name: time.monotonic() for name in SIGNS if shows(name, lore)} | signs
            time.sleep(0.002)
        seconds = {name: time.monotonic() - at for name, at in signs.items()}
        steps = process.communicate()[1].splitlines()
        assert process.returncode == 0, steps
        lore.sync()
        after = sessions_seen(lore)
        answers = everything(lore)
        early = self._before_the_original() if command == "first sync" else set()
        return Clean(steps, seconds, before | after | early, names(before) & names(after), answers)

    def _before_the_original(self):
        """A resumed copy that is committed first owns their shared history meanwhile, and so has another revision."""
        lore = self.store("first sync")
        lore.configure(f'[exclude]\nsessions = ["{self.history.resumed.id}"]\n')
        lore.sync()
        return sessions_seen(lore)


@pytest.fixture(scope="module")
def arena(tmp_path_factory):
    return Arena(tmp_path_factory.mktemp("kills"))


@pytest.fixture(scope="module")
def tally():
    started, hits = time.monotonic(), Counter()
    yield hits
    print(f"\n{hits.total()} kills of a live process in {time.monotonic() - started:.0f} s, seed {SEED}")
    print(*(f"{count:5} {kills}" for kills, count in hits.items()), sep="\n")


def names(sessions):
    return {name for name, _, _ in sessions}


def shows(sign, lore):
    with suppress(FileNotFoundError):
        return SIGNS[sign](lore.state)


def start_stepping(lore, step, arguments):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen([sys.executable, STEPPING, str(step), *arguments], env=lore.env, **options)


def live_processes(process):
    """The command has a session of its own, in which its processes stay when it is gone."""
    found = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == process.pid and (member := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                found.append(member)
    return found


def command_line(member):
    with suppress(psutil.Error):
        return member.cmdline()
    return []


def kill_child(process, role, rng):
    """Whether it was alive: only then can it be stopped first."""
    with suppress(psutil.Error, IndexError):
        child = rng.choice([member for member in live_processes(process) if role in command_line(member)])
        child.suspend()
        while (status := child.status()) not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
            time.sleep(0.001)
        child.kill()
        return status == psutil.STATUS_STOPPED
    return False


def disturb(lore, kills, clean, rng, patience):
    """Runs the command and kills. Returns the command's process, and whether the kill came in time."""
    arguments = COMMANDS[kills.command]
    if kills.since in SIGNS:
        process, hit = lore.start(*arguments, start_new_session=True), False
        while not shows(kills.since, lore) and process.poll() is None:
            time.sleep(0.001)
        time.sleep(rng.random() * clean.seconds[kills.since] * patience)
        if kills.victim == "coordinator":
            process.kill()
        else:
            hit = kill_child(process, kills.victim, rng)
    else:
        # Before the rule is saved, nothing has been asked of the store.
        first = clean.steps.index(kills.since) + 1 + (kills.command == "purge")
        process, hit = start_stepping(lore, rng.randint(first, len(clean.steps)), arguments), False
    output = "".join(process.communicate(timeout=120))
    if process.returncode == -signal.SIGKILL:
        return process, True
    assert process.returncode == 0 and "Skipped" not in output, output
    return process, hit


@pytest.mark.parametrize("kills", [kills for kills in PLAN if TORTURE or kills.quick], ids=str)
def test_a_kill_loses_nothing(arena, tally, kills):
    clean, rng, patience = arena.clean(kills.command), random.Random(f"{SEED} {kills}"), 1.0
    while tally[kills] < (kills.long if TORTURE else kills.quick):
        lore = arena.store(kills.command)
        with reading(lore) as seen:
            process, hit = disturb(lore, kills, clean, rng, patience)
            if not hit:
                patience *= 0.7
                assert patience > 1e-4, "the kills keep coming too late"
                continue
            report = lore.sync()
        tally[kills] += 1
        patience = min(1.0, patience * 1.1)
        assert (report["failed"], live_processes(process), leftovers(lore)) == (0, [], [])
        for sessions in seen:
            assert isinstance(sessions, set) and sessions <= clean.whole and names(sessions) >= clean.always
        answers = everything(lore)
        assert answers == clean.answers and answers["damage"] == []
        if kills.command != "first sync":
            assert arena.history.only_archived.items() <= answers["archive"].items()
        assert (files_with_canary(lore) == []) == (kills.command == "purge")


def test_the_next_writer_waits_for_the_processes_of_a_killed_one(arena):
    lore = arena.store("first sync")
    process = lore.start("sync", start_new_session=True)
    while not shows("staging", lore) and process.poll() is None:
        time.sleep(0.001)
    process.kill()
    process.communicate()
    with writer_lock(lore.places):
        # One that is on its way out has let go of its memory, and so of its command line.
        assert [member for member in live_processes(process) if command_line(member)] == []
