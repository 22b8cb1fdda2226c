"""A scratch profile and store on Windows."""

import io
import os
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

import psutil
from harness import COMMAND, Lore

from backlore.coordinator.guard import MemoryGuard
from backlore.ops.cli.app import run

_INHERITED = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERNAME")


class WindowsLore(Lore):
    def __init__(self, home, state):
        super().__init__(home, state)
        self.command = [f"{COMMAND}.exe"]
        self.env = {name: os.environ[name] for name in (*_INHERITED, "PATH") if name in os.environ} | {
            "USERPROFILE": str(home),
            "APPDATA": str(home / "AppData/Roaming"),
            "LOCALAPPDATA": str(home / "AppData/Local"),
            "BACKLORE_HOME": str(state),
        }

    @contextmanager
    def running(self, *arguments, **options):
        """Start a command, and end it with all that it started."""
        with self.start(*arguments, **options) as process:
            try:
                yield process
            finally:
                for member in reversed(family(process)):
                    kill(member)


class QuickLore(WindowsLore):
    """Runs commands in the test's process, since Windows cannot fork and its imports are slow. Workers are real."""

    def run(self, *arguments, stdin="", status=0, cwd=None):
        given, out, err = (io.TextIOWrapper(io.BytesIO(data), "utf-8") for data in (stdin.encode(), b"", b""))
        with (
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch.object(sys, "stdin", given),
            # The guard would count pytest's own memory.
            mock.patch("backlore.coordinator.pool.MemoryGuard", lambda _: MemoryGuard(1024)),
            redirect_stdout(out),
            redirect_stderr(err),
            chdir(cwd or os.getcwd()),
        ):
            code = run(list(map(str, arguments)))
        out.flush(), err.flush()
        done = subprocess.CompletedProcess(arguments, code, *(one.buffer.getvalue().decode() for one in (out, err)))
        assert status in (None, code), done
        return done


def family(process):
    try:
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def kill(process):
    try:
        process.kill()
    except psutil.Error:
        assert not process.is_running() or process.wait(10) is not None


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value
