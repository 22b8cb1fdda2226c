"""Task Scheduler runs this module with pythonw.exe, to do what a task cannot.

It starts the service without a console window and with its environment, and starts a watcher again after a failure.
It lies outside `service`, whose imports would stay in memory for as long as the watcher runs.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from ..schemas.system import no_window_flags

_RESTART_SECONDS = 30


def run(launch_file: Path) -> int:
    launch = json.loads(launch_file.read_bytes())
    while True:
        done = subprocess.run(
            # Ending a task kills this process. The watcher then stops in order by itself.
            [*launch["command"], "--parent", str(os.getpid())],
            env=os.environ | launch["environment"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            creationflags=no_window_flags(),
        )
        if done.stderr:
            with suppress(OSError), open(launch["log"], "ab") as log:
                log.write(done.stderr)
        if not (done.returncode and launch["restart"]):
            return done.returncode
        time.sleep(_RESTART_SECONDS)


if __name__ == "__main__":
    sys.exit(run(Path(sys.argv[1])))
