"""Runs each command in a fork of an interpreter that has done the imports, which are most of a short command's time.

The fork is a process of its own, with the command's environment, folder and streams. A sync's workers start as usual.
"""

import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

STREAMS = ("stdin", "stdout", "stderr")
TIMEOUT_SECONDS = 180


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
    import backlore.engine
    from backlore.ops.cli.commands import build

    build()
    for module in pkgutil.walk_packages(backlore.engine.__path__, "backlore.engine."):
        importlib.import_module(module.name)
    for name in ("coordinator.pool", "coordinator.rebuild", "coordinator.removal", "ops.cli.app"):
        importlib.import_module(f"backlore.{name}")
    gc.freeze()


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
    signal.alarm(TIMEOUT_SECONDS)
    main()


if __name__ == "__main__":
    _import_what_commands_share()
    # Not through sys.stdin and sys.stdout, which the forks are to find unused.
    with open(0, "rb", closefd=False) as orders:
        for order in orders:
            if not (pid := os.fork()):
                _become(*json.loads(order))
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
