"""Runs `backlore ARGUMENTS` and kills it just before its Nth lasting change: `python stepping.py N ARGUMENTS`.

With an N of 0 it lists those steps on standard error. A swap is over too quickly to hit each of its steps by the clock.
"""

import os
import signal
import sys

import apsw

from backlore.ops.cli.app import run

LASTING_SQL = ("COMMIT", "VACUUM", "INSERT INTO")
last_step, steps = int(sys.argv[1]), []


def step(name):
    steps.append(name)
    if len(steps) == last_step:
        os.kill(os.getpid(), signal.SIGKILL)


def hear_file(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir") and os.path.lexists(arguments[0]):
        step(f"{event} {os.path.basename(arguments[1 if event == 'os.rename' else 0])}")


def hear_sql(cursor, sql, bindings):
    if sql.startswith(LASTING_SQL):
        step(sql.partition("\n")[0])
    return True


sys.dont_write_bytecode = True
sys.addaudithook(hear_file)
apsw.connection_hooks.append(lambda db: db.set_exec_trace(hear_sql))
status = run(sys.argv[2:])
print(*steps, sep="\n", file=sys.stderr)
sys.exit(status)
