"""The JSON results of the maintenance commands."""

from typing import Literal

from msgspec import Struct

from .insights import Decimal, Wire
from .sync import Outcome


class CountedDiagnostic(Wire):
    provider: str
    code: str
    count: int


class FailedSession(Wire):
    provider: str
    code: Literal["session-index-failed"]
    session_id: str
    error_code: str


class IndexReport(Wire):
    format: Literal["threadshare-insights-index-report@v1"]
    planned: int
    committed: int
    unchanged: int
    excluded: int
    missing: int
    failed: int
    bytes_processed: Decimal
    bytes_total: Decimal
    # CountedDiagnostic or FailedSession, which no tag tells apart.
    diagnostics: list[Struct]

    @classmethod
    def of(cls, outcome: Outcome) -> "IndexReport":
        progress = outcome.progress
        diagnostics: list[Struct] = [
            CountedDiagnostic(provider, code, count)
            for provider, counters in sorted(outcome.counters.items())
            for code, count in sorted(counters.items())
        ]
        diagnostics += [
            CountedDiagnostic(failure.provider, failure.code, 1)
            if failure.session_id is None
            else FailedSession(failure.provider, "session-index-failed", failure.session_id, failure.code)
            for failure in outcome.failures
        ]
        return cls(
            "threadshare-insights-index-report@v1",
            progress.planned,
            progress.committed,
            progress.unchanged,
            progress.excluded,
            progress.missing,
            progress.failed,
            str(progress.bytes_processed),
            str(progress.bytes_total),
            diagnostics,
        )


class Purge(Wire):
    state: Literal["idle", "pending-purge", "purged"] = "idle"
    pending_facts: Decimal = "0"
    pending_maintenance: Decimal = "0"
    purged: Decimal = "0"
    batches: int = 0


class SyncResult(Wire):
    format: Literal["threadshare-insights-sync@v1"]
    mode: Literal["initialized", "incremental"]
    report: IndexReport
    purge: Purge
    repositories: list[None]

    @classmethod
    def of(cls, outcome: Outcome) -> "SyncResult":
        mode = "initialized" if outcome.initialized else "incremental"
        return cls("threadshare-insights-sync@v1", mode, IndexReport.of(outcome), Purge(), [])
