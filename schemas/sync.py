"""This module defines what a sync reports, while it runs and when it is done."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from .agents import AGENTS

# Codes of failures whose cause lies in the store, not in the session.
DISK_FULL, STORE_DAMAGED, ARCHIVE_DAMAGED = "disk-full", "store-damaged", "archive-damaged"


class Failure(Struct, rename="camel"):
    """A failure names a session or a place that could not be read. What the store had of it stays."""

    provider: str
    session_id: str | None
    code: str
    problem: str
    path: str | None = None
    # Its bytes are safe, and only its facts are missing.
    archived: bool = False

    @property
    def text(self) -> str:
        place = self.path or self.session_id or self.provider
        return self.problem if place in self.problem else f"{place}: {self.problem}"


class Drift(Struct, rename="camel", frozen=True):
    """Drift counts records of one kind that an adapter did not understand, so their content may be missing."""

    provider: str
    client_version: str | None
    kind: str
    count: int

    @property
    def text(self) -> str:
        client = " ".join(filter(None, (AGENTS[self.provider].hub_id, self.client_version)))
        return f'{client} wrote {self.count:,} of "{self.kind}"'


def merged_drift(drift: Iterable[Drift]) -> list[Drift]:
    """Add up the counts of each agent, version and kind, and put the most frequent first."""
    counts = Counter[tuple[str, str, str]]()
    for one in drift:
        counts[one.provider, one.client_version or "", one.kind] += one.count
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [Drift(provider, version or None, kind, count) for (provider, version, kind), count in ranked]


class Progress(Struct, rename="camel"):
    format: Literal["insights-progress@v1"] = "insights-progress@v1"
    phase: Literal["discovering", "indexing", "finalizing", "ready"] = "discovering"
    discovered: int = 0
    planned: int = 0
    committed: int = 0
    unchanged: int = 0
    excluded: int = 0
    missing: int = 0
    failed: int = 0
    provider: str | None = None
    session_key: str | None = None
    bytes_processed: int = 0
    bytes_total: int = 0
    canonical_bytes: int = 0


class Purge(Struct, rename="camel"):
    state: Literal["idle", "pending-purge", "purged"] = "idle"
    pending_facts: str = "0"
    pending_maintenance: str = "0"
    purged: str = "0"
    batches: int = 0


class Outcome(Struct, rename="camel"):
    progress: Progress
    initialized: bool = False
    interrupted: bool = False
    failures: list[Failure] = []
    warnings: list[str] = []
    # What happened to logs. Unlike a warning, it is told once.
    notices: list[str] = []
    # How many warnings concern each provider.
    warning_counts: dict[str, int] = {}
    # By provider, then by code: what this run's records gave cause to count.
    counters: dict[str, dict[str, int]] = {}
    drift: list[Drift] = []
    # How many sessions gained something in the archive.
    archived: int = 0
    # The providers whose folders exist on this machine, and the milliseconds that listing them took.
    detected: dict[str, int] = {}
    purge: Purge = field(default_factory=Purge)
    finished_at: int = 0
    duration_ms: int = 0
    # The snapshot that the hub's index.json was written from.
    published: str | None = None
