"""Runs each command in a fork of an interpreter that has done the imports, which are most of a short command's time.

The fork is a process of its own, with the command's environment, folder and streams. A sync's first workers
are forks too. The fault tests, and any test that gives an `env`, start real interpreters throughout.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

STREAMS = ("stdin", "stdout", "stderr")
TIMEOUT_SECONDS = 180
_MAY_SYNC = {"sync", "reindex", "exclude", "erase", "import"}


@cache
def _server():
    """It ends with its standard input, and so with the test run."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return subprocess.Popen([sys.executable, "-P", __file__], env={"LANG": "C.UTF-8"}, **options)


def run(command, stdin, env, cwd):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stdin").write_text(stdin, "utf-8")
        print(json.dumps([command, env, str(cwd or os.getcwd()), folder]), file=_server().stdin)
        status = int(_server().stdout.readline())
        output = (Path(folder, name).read_text("utf-8") for name in STREAMS[1:])
        return subprocess.CompletedProcess(command, status, *output)


def _import_what_commands_share():
    import backlore.coordinator
    import backlore.engine
    import backlore.workers
    from backlore.ops.cli.commands import build

    build()
    for package in (backlore.engine, backlore.workers):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for name in ("child", "pool", "rebuild", "removal", "backup"):
        importlib.import_module(f"backlore.coordinator.{name}")
    importlib.import_module("backlore.ops.cli.app")
    gc.freeze()


class _Spare:
    """A worker or committer to be. It is forked before the command opens a database, which a fork must not inherit."""

    def __init__(self):
        (their_in, own_in), (own_out, their_out) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            os.dup2(their_in, 0)
            os.dup2(their_out, 1)
            os.closerange(3, 256)
            self._serve()
        os.close(their_in)
        os.close(their_out)
        self.pid, self.stdin, self.stdout = pid, os.fdopen(own_in, "wb", 0), os.fdopen(own_out, "rb", 0)

    def _serve(self):
        from backlore.coordinator import child

        try:
            if role := os.read(0, 16).strip():
                os.umask(0o077)
                child.main(role.decode(), str(os.getppid()))
        except BaseException:
            traceback.print_exc()
        os._exit(0)

    def become(self, role):
        self.stdin.write(role.encode().ljust(16))
        return self

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def wait(self):
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def _offer_spares():
    from backlore.coordinator import pool

    spares = [_Spare() for _ in range(3)]

    def start(command, **options):
        return spares.pop().become(command[-2]) if spares else start_python(command, **options)

    start_python = pool.system.start_python
    pool.system = SimpleNamespace(**vars(pool.system) | {"start_python": start})


def _become(command, env, cwd, folder):
    from backlore.ops.entry import main

    for number, name in enumerate(STREAMS):
        with open(f"{folder}/{name}", "wb" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    sys.argv = command
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    time.tzset()
    if _MAY_SYNC.intersection(command[1:3]):
        _offer_spares()
    signal.alarm(TIMEOUT_SECONDS)
    try:
        main()
    except SystemExit as end:
        # Taking apart all the modules that were imported ahead would take longer than most commands.
        threading._shutdown()
        atexit._run_exitfuncs()
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(end.code or 0)


if __name__ == "__main__":
    _import_what_commands_share()
    # Not through sys.stdin and sys.stdout, which the forks are to find unused.
    with open(0, "rb", closefd=False) as orders:
        for order in orders:
            if not (pid := os.fork()):
                _become(*json.loads(order))
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
