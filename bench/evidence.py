"""Evidence: the first page of targets up to 4 MiB, and the pages that follow it in the largest targets."""

from functools import partial
from pathlib import Path
from typing import Any

import measure
from workload import MEASURED, WARM_UP, Workload

from backlore.engine.compat.insights.evidence import chain_revision, run_evidence, turn_revision
from backlore.engine.store import events, keys
from backlore.engine.store.snapshot import VISIBLE, Snapshot
from backlore.schemas.evidence import ChainTarget, EvidenceRequest, EvidenceResponse, SessionTarget, Target, TurnTarget

_SMALL_TARGET = 4 << 20


def _page(load: Workload, target: Target, cursor: str | None = None) -> EvidenceResponse:
    request = EvidenceRequest("threadshare-insights-evidence-request@v2", target, ["envelope", "payload"], cursor)
    return load.answer(partial(run_evidence, request=request))


def _targets(snapshot: Snapshot) -> dict[str, list[Target]]:
    def sample(table: str, condition: str = "NOT b.copied") -> list[tuple[int, str]]:
        rows = f"SELECT b.id, s.key FROM {table} b CROSS JOIN sessions s ON s.id = b.id >> 32"
        spread = f"ORDER BY substr(s.key, 1 + b.id % 50), b.id LIMIT {WARM_UP + MEASURED}"
        return snapshot.rows(f"{rows} WHERE {VISIBLE} AND {condition} {spread}")

    results = [event for id_, _ in sample("errors") if (event := events.event_at(snapshot, id_))]
    small = f"SELECT id FROM session_details WHERE size <= {_SMALL_TARGET}"
    sessions = snapshot.rows(
        f"SELECT key, revision FROM sessions s WHERE {VISIBLE} AND id IN ({small}) ORDER BY key LIMIT 500"
    )
    return {
        "payload": [event.target(event.content_kind) for event in results],
        "event": [event.target() for event in results],
        "turn": [
            TurnTarget(keys.row_key("turn", key, id_), str(turn_revision(snapshot, id_)))
            for id_, key in sample("turns")
        ],
        "chain": [
            ChainTarget(keys.row_key("chain", key, id_), chain_revision(snapshot, id_))
            for id_, key in sample("chains", "1")
        ],
        "session": [SessionTarget(*row) for row in sessions],
    }


def _largest(snapshot: Snapshot) -> dict[str, Target]:
    session = snapshot.value("SELECT key, revision FROM sessions ORDER BY stored_bytes DESC LIMIT 1")
    record = events.event_at(snapshot, snapshot.value("SELECT id FROM events WHERE lead ORDER BY length DESC LIMIT 1"))
    targets: dict[str, Target] = {"largest session": SessionTarget(*session)}
    if record and record.length > _SMALL_TARGET:
        targets |= {"largest record": record.target(events.PROVIDER_PAYLOAD), "largest event": record.target()}
    return targets


def _first_page(load: Workload, targets: list[Target], number: int) -> bool:
    return int(_page(load, targets[number % len(targets)]).total_bytes) <= _SMALL_TARGET


def _later_pages(load: Workload, target: Target) -> dict[str, float]:
    """A page is 1 MiB, so 20 ms are 50 MiB/s. The first is left out: it reads the whole stream for its digest."""
    first = page = _page(load, target)

    def turn_page(_: int) -> bool:
        nonlocal page
        page = _page(load, target, page.next_cursor or first.next_cursor)
        return not page.complete

    return load.latencies(turn_page)


def run(home: Path, state: Path) -> dict[str, Any]:
    load = Workload(state)
    figures: dict[str, Any] = {
        f"first page, {kind}": load.latencies(partial(_first_page, load, targets))
        for kind, targets in load.answer(_targets).items()
    }
    for name, target in load.answer(_largest).items():
        figures[f"next MiB, {name}"] = _later_pages(load, target)
    return figures | {"peakRssMiB": measure.peak_rss_mib()}


if __name__ == "__main__":
    measure.main(run)
