"""The default memory ceiling on Windows. These syncs run through backlore.exe, with the real guard."""

import random
import subprocess

from sftp_server import serving
from windows_harness import WindowsLore

from backlore.coordinator.guard import MIB
from backlore.schemas import system


def large_sessions(lore):
    noise = random.Random(0)
    for log in (lore.codex(), lore.claude(), lore.codex()):
        log.prompt("start")
        for size in [20_000] * 150 + [1_500_000]:
            log.call("make", noise.randbytes(size).hex(" ", 4))
        log.answer("the walrus")


def test_large_sessions_fit(lore, quick):
    large_sessions(lore)
    report = lore.sync()
    assert (report["committed"], report["failed"], len(quick.search("walrus"))) == (3, 0, 3)


def test_large_sessions_of_a_remote_fit(lore, quick, tmp_path):
    large_sessions(far := WindowsLore(tmp_path / "far", tmp_path / "unused"))
    lore.configure("[remotes.box]\nfull = true\n")
    with serving(far.home, lore.home, "box"):
        lore.run("remote", "sync", "--strict")
    assert len(quick.search("walrus", "--host", "box")) == 3


def test_a_process_counts_with_its_data_and_without_libraries_or_untouched_pages():
    program = """
import _hashlib, _sqlite3, apsw, ctypes
print(flush=True); input()
commit, read_and_write = 0x3000, 4
assert ctypes.windll.kernel32.VirtualAlloc(None, ctypes.c_size_t(200 << 20), commit, read_and_write)
held = b"x" * (100 << 20)
print(flush=True); input()
"""
    with system.start_python(["-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        readings = []
        for _ in range(2):
            assert child.stdout.readline()
            readings.append(system.memory_held(child.pid) / MIB)
            child.stdin.write(b"\n")
    assert 3 < readings[0] < 20
    assert 100 < readings[1] < 140
