"""This module defines the JSON results of the maintenance commands."""

from typing import Literal

from msgspec import UNSET, UnsetType

from .config import Exclusions
from .insights import Decimal, Wire
from .sync import Drift, Outcome, Purge


class Diagnostic(Wire):
    """A diagnostic is a counter with its `count`, or a `session-index-failed` with the session and its error."""

    provider: str
    code: str
    count: int | UnsetType = UNSET
    session_id: str | UnsetType = UNSET
    error_code: str | UnsetType = UNSET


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
    diagnostics: list[Diagnostic]

    @classmethod
    def of(cls, outcome: Outcome) -> "IndexReport":
        progress = outcome.progress
        diagnostics = [
            Diagnostic(provider, code, count)
            for provider, counters in sorted(outcome.counters.items())
            for code, count in sorted(counters.items())
        ]
        diagnostics += [
            Diagnostic(failure.provider, failure.code, 1)
            if failure.session_id is None
            else Diagnostic(failure.provider, "session-index-failed", UNSET, failure.session_id, failure.code)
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


class SyncResult(Wire):
    format: Literal["threadshare-insights-sync@v1"]
    mode: Literal["initialized", "incremental"]
    report: IndexReport
    purge: Purge
    repositories: list[None]
    drift: list[Drift] | UnsetType = UNSET

    @classmethod
    def of(cls, outcome: Outcome) -> "SyncResult":
        mode = "initialized" if outcome.initialized else "incremental"
        report, drift = IndexReport.of(outcome), outcome.drift or UNSET
        return cls("threadshare-insights-sync@v1", mode, report, outcome.purge, [], drift)


class ReindexResult(Wire):
    format: Literal["threadshare-insights-reindex@v1"]
    reindexed: bool
    regenerated_secret: bool
    origin_secret_preserved: bool
    origin_secret_epoch: str
    active_bytes_before: Decimal
    required_bytes: Decimal
    report: IndexReport
    purge: Purge
    repositories: list[None]

    @classmethod
    def of(
        cls, outcome: Outcome, epoch: str, before: int, required: int, *, new_secret: bool = False
    ) -> "ReindexResult":
        """Describe a rebuild. An exclusion is applied in place, and requires no space for a second index."""
        sizes, report = (str(before), str(required)), IndexReport.of(outcome)
        format_ = "threadshare-insights-reindex@v1"
        return cls(format_, required > 0, new_secret, not new_secret, epoch, *sizes, report, outcome.purge, [])


class Storage(Wire):
    database_bytes: Decimal
    wal_bytes: Decimal


class Integrity(Wire):
    quick_check: Literal["ok"]
    fts: Literal["ok"]


class EngineStatus(Wire):
    snapshot_seq: Decimal
    purge: Purge
    storage: Storage
    integrity: Integrity


class StatusResult(Wire):
    format: Literal["threadshare-insights-status@v1"]
    state: Literal[
        "empty",
        "not-indexed",
        "origin-secret-missing",
        "engine-status-skipped",
        "ready",
        "corrupt",
        "engine-unavailable",
    ]
    location: Literal["platform-state-directory"]
    bytes: Decimal
    entries: int
    database_present: bool
    origin_secret_present: bool
    diagnostics: list[str]
    engine: EngineStatus | UnsetType = UNSET
    recovery_command: str | UnsetType = UNSET
    drift: list[Drift] | UnsetType = UNSET


class ExclusionList(Wire):
    format: Literal["threadshare-insights-exclusions@v1"]
    exclusions: Exclusions


class Visibility(Wire):
    format: Literal["threadshare-insights-exclusion-visibility@v1"]
    scanned: int
    hidden: int


class ExclusionUpdate(Wire):
    format: Literal["threadshare-insights-exclusion-update@v1"]
    operation: Literal["add", "remove"]
    kind: str
    changed: bool
    exclusions: Exclusions
    visibility: Visibility | None
    reconciliation: ReindexResult | None


class ResetResult(Wire):
    format: Literal["threadshare-insights-reset@v1"]
    reset: bool


class Finding(Wire):
    """A finding is one thing that `status` or `doctor` has found.

    Only a `problem` means that something fails or is at risk.
    """

    area: Literal["agents", "store", "config", "service", "registration"]
    level: Literal["ok", "note", "warning", "problem"]
    text: str
    next_step: str | None = None

    @property
    def sentences(self) -> str:
        return " ".join(filter(None, (self.text, self.next_step)))


class DoctorReport(Wire):
    findings: list[Finding]
