"""Fetching from a real OpenSSH server on loopback, behind a relay that delays and counts what passes.

The host's sessions are added to a copy of the store. Each is longer than its two windows, which is the slowest case.
"""

import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import measure
from corpus import ClaudeLog, CodexLog, Log, Text, write_turn

from backlore.schemas.remotes import read_fragments
from backlore.schemas.sources import WINDOW_BYTES

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from ssh import SSHD, Server

SESSIONS = 200
ROUND_TRIP_SECONDS = 0.05
LONG_LOG_BYTES = 100_000_000
APPEND_BYTES = 100_000


class Host:
    def __init__(self, server: Server, home: Path, state: Path) -> None:
        self._server, self._env, self._places = server, measure.environment(home, state), measure.places(state)
        self._text, self._truth = Text(random.Random(22)), Counter[str]()

    def new_log(self, kind: type[Log], size: int) -> Log:
        self._truth["sessions"] += 1
        start = datetime(2026, 1, 5, tzinfo=UTC) + timedelta(hours=self._truth["sessions"])
        log = kind(self._server.home, self._text, "/home/dev/far", start, self._truth)
        _grow(log, size)
        return log

    def fetch(self, *, full: bool) -> dict[str, float]:
        """`sentBytes` is all that the host sent: the handshake, the listing and SSH's framing too."""
        self._places.config.write_text(f"[remotes.box]\nfull = {str(full).lower()}\n")
        self._server.sent = 0
        figures = measure.run_tree([measure.COMMAND, "remote", "sync", "--strict"], self._env)
        [held] = [len(fragment.sessions) for fragment in read_fragments(self._places) if fragment.host == "box"]
        if held != self._truth["sessions"]:
            raise SystemExit(f"The store holds {held} of the host's {self._truth['sessions']} sessions.")
        return figures | {"sentBytes": self._server.sent}


def run(home: Path, state: Path) -> dict:
    if not SSHD:
        raise SystemExit("There is no sshd. Install the OpenSSH server.")
    return {"manySessions": many_sessions(state), "longLog": long_log(state)}


def many_sessions(state: Path) -> dict:
    with _host(state) as host:
        for number in range(SESSIONS):
            host.new_log((CodexLog, ClaudeLog)[number % 2], WINDOW_BYTES).file.close()
        return {
            "sessions": SESSIONS,
            "windows": host.fetch(full=False),
            "again": host.fetch(full=False),
            "full": host.fetch(full=True),
        }


def long_log(state: Path) -> dict:
    with _host(state) as host:
        log = host.new_log(CodexLog, LONG_LOG_BYTES)
        with log.file:
            return {
                "logBytes": log.file.tell(),
                "windows": host.fetch(full=False),
                "again": host.fetch(full=False),
                "full": host.fetch(full=True),
                "appendedBytes": _grow(log, APPEND_BYTES),
                "fullAfterAppend": host.fetch(full=True),
            }


@contextmanager
def _host(state: Path) -> Iterator[Host]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (home := folder / "home").mkdir()
        with closing(Server(folder / "sshd", folder / "far", ROUND_TRIP_SECONDS)) as server:
            server.introduce(home, "box")
            yield Host(server, home, shutil.copytree(state, folder / "state"))


def _grow(log: Log, size: int) -> int:
    """By whole turns, until more than `size` bytes are added. Returns how many were."""
    start = log.file.tell()
    while log.file.tell() - start <= size:
        write_turn(log, [])
    log.file.flush()
    return log.file.tell() - start


if __name__ == "__main__":
    measure.main(run)
