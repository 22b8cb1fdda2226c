"""Seeded damage to every agent's sample logs."""

import io
import random
from collections import Counter

import apsw
import pytest
import zstandard
from facts import write_lines
from harness import truth
from mutation import damaged
from seeds import rounds

from backlore.engine.query.registry import RESOURCES
from backlore.engine.store.archive import SessionBytes
from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.facts import POSITION_BITS

INBOX_LINE = {"agent": "bot", "session": "s", "cwd": "/w", "model": "m", "title": "t", "ts": 1793379169, "text": "hi"}


def damage_log(path, rng):
    """Puts damaged twins around the lines, and returns the lines that are whole."""
    data = path.read_bytes()
    if path.suffix in (".zst", ".zstd"):
        data = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read()
        path.unlink()
        path = path.with_suffix("")
    whole, lines = [line for line in data.split(b"\n") if line.endswith(b"}")], []
    for line in whole:
        lines += rng.sample([line, damaged(line, rng)], 2) if len(line) < 8000 else [line]
    path.write_bytes(b"\n".join(lines) + b"\n")
    return whole


def damage_database(path, rng):
    db, whole = apsw.Connection(str(path)), []
    with db:
        for table in ("message", "part"):
            for id, data in db.execute(f"SELECT id, CAST(data AS BLOB) FROM {table}").fetchall():
                if rng.random() < 0.5:
                    db.execute(f"UPDATE {table} SET data = CAST(? AS TEXT) WHERE id = ?", (damaged(data, rng), id))
                else:
                    whole.append(data)
    db.close()
    return whole


def damage_home(lore, rng):
    whole = damage_database(lore.home / ".local/share/opencode/opencode.db", rng)
    lore.state.mkdir(mode=0o700)
    roles = ["user", "assistant", "tool", "note"] * 40
    inbox = write_lines(lore.places.hub / "inbox/a.jsonl", *(INBOX_LINE | {"role": role} for role in roles))
    superseded = {file for session in truth("dsh") for file in session["files"] if file != session["winningFile"]}
    for path in [*sorted(lore.home.rglob("*.json*")), inbox]:
        if path != inbox and str(path.relative_to(lore.home)) in superseded:
            path.unlink()
        elif path.suffix == ".json":
            path.write_bytes(damaged(path.read_bytes(), rng) if rng.random() < 0.3 else path.read_bytes())
        elif path.name in ("session_index.jsonl", "history.jsonl"):
            damage_log(path, rng)
        else:
            whole += damage_log(path, rng)
    return whole


def records_read(lore):
    """The bytes of every record that has an event; of a database's row, its data."""
    with open_snapshot(lore.places) as snapshot:
        held = {}
        for id, source, offset, length in snapshot.rows("SELECT id, source, offset, length FROM events WHERE lead"):
            session = id >> POSITION_BITS
            held = held if session in held else {session: SessionBytes(snapshot.archive, session)}
            record = held[session].read(source, offset, offset + length)
            yield record.partition(b',"data":')[2][:-1] if record.startswith(b'{"table":') else record


@pytest.mark.parametrize("seed", rounds(1))
def test_damage_costs_no_session_and_no_neighbouring_line(samples_copy, seed):
    lore = samples_copy
    whole = damage_home(lore, random.Random(seed))
    report = lore.sync()
    assert report["failed"] == 0, report
    assert not Counter(whole) - Counter(records_read(lore))
    for name, resource in RESOURCES.items():
        lore.rows(name, [field.name for field in resource.fields.values() if "S" in field.uses], *sample_of(name))
    assert lore.search("cart check") and lore.json("list", "--json")["total"]


def sample_of(resource):
    """Most events are bookkeeping, and paging through them would take most of the time."""
    return [{"field": "event.kind", "op": "ne", "value": "provider-unknown"}] if resource == "event" else []
