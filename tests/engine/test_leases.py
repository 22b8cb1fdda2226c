"""A server holds the snapshot behind a cursor, briefly, and never across a rebuild or an exclusion."""

import time
from concurrent.futures import ThreadPoolExecutor

import apsw
import pytest

from backlore.engine.compat.insights.reports.usage import run_capabilities
from backlore.engine.leases import MOST_LEASES, Leases
from backlore.engine.store import layout
from backlore.schemas.errors import CursorStale, EngineTimeout

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


@pytest.fixture
def log(lore):
    log = lore.claude().prompt("go").tool("A", {}).tool("B", {}).tool("C", {})
    lore.codex(cwd="/work/secret").prompt("hidden").answer("a")
    lore.sync()
    return log


@pytest.fixture
def leases(lore, log):
    leases = Leases(lore.places)
    yield leases
    leases.close()


def page(leases, cursor=None, limit=1):
    return leases.answer(lambda library: run_capabilities(library.snapshot, "tool", limit, cursor), cursor)


def commit(lore, log):
    log.prompt("more")
    lore.sync()


def test_only_the_newest_snapshots_are_held(lore, log, leases):
    firsts = []
    for _ in range(MOST_LEASES + 1):
        # Many cursors of one snapshot take one place.
        firsts.append([page(leases, limit=limit) for limit in (1, 2, 1)][-1])
        commit(lore, log)
    with pytest.raises(CursorStale):
        page(leases, firsts[0].next_cursor)
    with ThreadPoolExecutor(4) as threads:
        seconds = list(threads.map(lambda first: page(leases, first.next_cursor), firsts[1:] * 5))
    assert [second.snapshot for second in seconds] == [first.snapshot for first in firsts[1:] * 5]
    assert page(leases).snapshot != firsts[-1].snapshot


def test_an_expired_lease_lets_go_of_the_log_without_a_request(lore, log):
    leases = Leases(lore.places, seconds=0.2)
    cursor = page(leases).next_cursor
    commit(lore, log)
    db = apsw.Connection(str(layout.current_index(lore.places)))
    db.set_busy_timeout(30_000)
    assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").get == (0, 0, 0)
    db.close()
    with pytest.raises(CursorStale):
        page(leases, cursor)


@pytest.mark.parametrize("change", [("reindex",), ("exclude", "add", "project", "/work/secret")])
def test_a_rebuild_or_an_exclusion_ends_a_lease(lore, leases, change):
    cursor = page(leases).next_cursor
    assert lore.insights(*change)["format"]
    assert lore.insights("status", "--verify")["engine"]["purge"]["state"] != "pending-purge"
    with pytest.raises(CursorStale):
        page(leases, cursor)
    assert page(leases).items


def test_a_refusal_keeps_the_connection_and_an_interrupt_discards_it(lore, log, leases):
    cursor = page(leases).next_cursor
    commit(lore, log)
    with pytest.raises(CursorStale):
        page(leases, cursor, limit=2)
    assert page(leases, cursor).items
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(leases.answer, lambda library: library.snapshot.value(ENDLESS), cursor)
        while not running.done():
            leases.interrupt()
            time.sleep(0.01)
    assert isinstance(running.exception(), EngineTimeout)
    with pytest.raises(CursorStale):
        page(leases, cursor)
    assert page(leases).items
