"""Short ways to ask a synced store what an adapter made of a log."""

import json
import tempfile
from pathlib import Path

from harness import Lore, leaf

TOKENS = ("token.uncachedInput", "token.cachedInput", "token.cacheWriteInput", "token.output")


def of(log):
    return leaf("session.id", "eq", getattr(log, "id", log))


def prompts(lore, *where):
    return lore.rows("turn", "problem", leaf("problem", "ne", ""), *where)


def undone(lore, *where):
    return prompts(lore, leaf("turn.visibility", "eq", "rolled-back"), *where)


def calls(lore, *where):
    return lore.rows("capability-use", ["capability.canonicalName", "capability.terminalState"], *where)


def tokens(lore, *where):
    """Uncached input, cache reads, cache writes and output."""
    rows = lore.rows("token-usage", TOKENS, *where)
    return tuple(sum(int(row[n] or 0) for row in rows) for n in range(len(TOKENS)))


def transcript(lore, session):
    return lore.json("show", "--json", "--id", session)


def listed(lore):
    return {session["id"]: session for session in lore.json("list", "--json", "--limit", 500)["sessions"]}


def write_lines(path, *records, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode, encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_equals_fresh_import(lore):
    fresh = Lore(lore.home, Path(tempfile.mkdtemp(dir=lore.state.parent)))
    fresh.env["DSH_AGENT_CONTEXT_HOME"] = str(lore.places.hub)
    fresh.share_secret(lore)
    fresh.sync()
    assert lore.answers() == fresh.answers()


def sync_in_steps(lore, path, steps):
    """Lets a finished log grow again from nothing, with a sync after each stretch."""
    data = path.read_bytes()
    for step in range(1, steps + 1):
        path.write_bytes(data[: len(data) * step // steps])
        lore.sync()
