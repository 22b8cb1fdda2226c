"""A history with every kind of change waiting for the next sync, and what a store of it must answer."""

import json
import random
import threading
from contextlib import contextmanager, suppress

from canary import CANARY
from harness import leaf

from backlore.engine.model.status import store_status
from backlore.engine.store.archive import SessionBytes, id_range
from backlore.engine.store.snapshot import VISIBLE, open_snapshot
from backlore.schemas.errors import NotIndexed

SECRET_PROJECT = "/home/dev/secret"
TABLES = ("events", "turns", "uses", "files", "tokens", "errors", "failures", "milestones", "spans", "event_counts")


class History:
    """`lore` has synced the past. The logs in `only_archived` are gone, and the others have changed since."""

    def __init__(self, lore, output_lines=4000):
        self.lore, self._random, self._output_lines = lore, random.Random(0), output_lines
        logs = [self._work(agent(id=f"00000000-0000-4000-8000-{n:012}")) for n, agent in self._agents(range(6))]
        secret = lore.claude(cwd=SECRET_PROJECT).prompt(f"the key is {CANARY}").call(f"echo {CANARY}", CANARY, 1)
        self._work(secret)
        lore.sync()
        self.only_archived = {log.id: log.path.read_bytes() for log in logs[:2]}
        logs[0].path.unlink()
        lore.sync()
        logs[1].path.unlink()
        self._work(logs[2])
        self._work(logs[3])
        logs[4].path.write_bytes(logs[4].path.read_bytes().replace(b"the build", b"the rewritten build"))
        self.resumed = logs[5]
        lore.claude(start="2026-03-03T00:00:00Z").raw(self.resumed.path.read_bytes()).prompt("a resumed copy")
        for _, agent in self._agents(range(2)):
            self._work(agent())

    def _agents(self, numbers):
        return [(n, (self.lore.codex, self.lore.claude)[n % 2]) for n in numbers]

    def _work(self, log):
        output = "".join(f"line {self._random.getrandbits(40):x} of the output\n" for _ in range(self._output_lines))
        log.prompt(f"mend the build {self._random.random()}").call("make", f"{output}Error: it broke", 2)
        return log.edit("/home/dev/shop/a.py", "1", "2").answer("mended")


def sessions_seen(lore):
    """What one snapshot has of each visible session: its revision, and its rows in each table."""
    counts = ", ".join(f"(SELECT count(*) FROM {table} WHERE id BETWEEN ?1 AND ?2)" for table in TABLES)
    with suppress(NotIndexed), open_snapshot(lore.places) as snapshot:
        return {
            (name, revision, snapshot.value(f"SELECT {counts}", id_range(id)))
            for id, name, revision in snapshot.rows(f"SELECT id, native_id, revision FROM sessions s WHERE {VISIBLE}")
        }
    return set()


@contextmanager
def reading(lore):
    """Takes one snapshot after another meanwhile, and a last one. Yields the list of what they saw or raised."""
    seen, done = [], threading.Event()

    def read():
        while True:
            is_last = done.wait(0.02)
            try:
                seen.append(sessions_seen(lore))
            except Exception as error:
                seen.append(error)
            if is_last:
                return

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield seen
    finally:
        done.set()
        reader.join()


def archived_logs(lore):
    """The bytes of each session's first source."""
    with open_snapshot(lore.places) as snapshot:
        archive = snapshot.archive
        return {
            session.native_id: SessionBytes(archive, session.id).read(0, 0, versions[0].size)
            for session in archive.sessions()
            if (versions := archive.versions(session.id))
        }


def everything(lore):
    """The answers to queries and searches, the archived bytes, the hub's file, and the verdict of a check."""
    hub = json.loads((lore.places.hub / "index.json").read_bytes())
    return lore.answers() | {
        "matches": [lore.rows("event", "eventKey", leaf("text", "match", word)) for word in ("broke", "rewritten")],
        "archive": archived_logs(lore),
        "hub": [session for group in hub["groups"] for session in group["sessions"]],
        "damage": store_status(lore.places, verify=True)[1],
    }


def leftovers(lore):
    """Staging files, drafts, and the files of other generations."""
    index = lore.places.pointer.read_text()
    return [
        file.name
        for file in lore.state.rglob("*")
        if "staging" in file.parts or ".tmp" in file.name or (file.name.startswith("index-") and index not in file.name)
    ]
