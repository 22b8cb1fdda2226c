"""The state of the store: for scripts, and in more detail for people."""

from contextlib import closing, suppress
from typing import NamedTuple

import apsw
import msgspec

from ..schemas.agents import session_name
from ..schemas.errors import ArchiveDamaged, BackloreError, SecretMissing
from ..schemas.facts import POSITION_BITS, Completeness, Eligibility, Scope, SourceState
from ..schemas.maintenance import EngineStatus, Integrity, StatusResult, Storage
from ..schemas.places import Places
from ..schemas.sync import Drift, Purge, merged_drift
from .sessions import OF_SESSION
from .store import database, health, layout
from .store.archive import Archive
from .store.snapshot import VISIBLE, Snapshot, open_snapshot


class AgentStatus(NamedTuple):
    provider: str
    sessions: int
    subagents: int
    prompts: int
    source_bytes: int
    latest_at: int | None
    only_here: int
    windowed: int


class BadLine(NamedTuple):
    session: str
    path: str
    offset: int
    diagnostic: str


def store_status(places: Places, *, verify: bool) -> tuple[StatusResult, list[str]]:
    """The status, and with `verify` what was found damaged."""
    layout.require_supported_platform()
    files, index = layout.store_files(places), layout.current_index(places)
    has_store, has_secret = places.archive.exists() or index is not None, places.secret.exists()
    size, format_ = str(layout.store_bytes(places)), "threadshare-insights-status@v1"
    status = StatusResult(format_, "empty", "platform-state-directory", size, len(files), has_store, has_secret, [])
    if layout.other_generations(places):
        status.diagnostics.append("TS_INSIGHTS_REINDEX_RECOVERY_REQUIRED")
    if not has_store:
        status.state = "not-indexed" if has_secret else "empty"
        return status, []
    try:
        layout.read_secret(places)
    except SecretMissing as error:
        status.state, status.recovery_command = "origin-secret-missing", "backlore insights reindex --regenerate-secret"
        status.diagnostics.append(error.code)
        return status, []
    with suppress(BackloreError), open_snapshot(places) as snapshot:
        status.drift = format_drift(snapshot) or msgspec.UNSET
    if not verify:
        status.state = "engine-status-skipped"
        status.diagnostics.append("TS_INSIGHTS_ENGINE_STATUS_SKIPPED")
        return status, []
    try:
        with database.storage_errors():
            damage = _damage(places)
            if not damage:
                status.engine = _engine_status(places)
        status.state = "corrupt" if damage else "ready"
    except BackloreError as error:
        status.state = "corrupt" if isinstance(error, ArchiveDamaged) else "engine-unavailable"
        damage = [f"{error.problem} {error.next_step}"]
    status.diagnostics += ["TS_INSIGHTS_ENGINE_UNAVAILABLE"] * bool(damage)
    return status, damage


def _damage(places: Places) -> list[str]:
    if problem := health.damage(places.archive) if places.archive.exists() else "it is missing":
        return [f"The archive is damaged ({problem}). {ArchiveDamaged.next_step}"]
    with closing(Archive(places.archive)) as archive:
        damage = [
            f"The archive's copy of {session.name} is damaged. `backlore reindex` repairs it if its log still exists; "
            f"otherwise `backlore exclude add session {session.name} --force` gives it up."
            for session in health.sessions_with_damaged_blocks(archive)
        ]
    index = layout.current_index(places)
    if problem := health.damage(index) if index else "it is missing":
        damage.append(f"The index is damaged ({problem}). `backlore reindex` rebuilds it from the archive.")
    return damage


def _engine_status(places: Places) -> EngineStatus:
    index = layout.current_index(places)
    assert index
    with closing(database.connect(index)) as db:
        seq, purge = db.execute("SELECT seq FROM snapshot").get, purge_state(db)
    files = [file for file in layout.store_files(places) if file.name.endswith((".db", "-wal"))]
    sizes = (sum(layout.file_bytes(file) for file in files if file.name.endswith(end)) for end in (".db", "-wal"))
    return EngineStatus(str(seq), purge, Storage(*map(str, sizes)), Integrity("ok", "ok"))


def purge_state(db: apsw.Connection) -> Purge:
    pending, with_facts, purged = db.execute(
        f"""SELECT count(*) FILTER (WHERE eligibility = {Eligibility.PENDING_PURGE}),
                   count(*) FILTER (WHERE eligibility = {Eligibility.PENDING_PURGE} AND serial),
                   count(*) FILTER (WHERE eligibility = {Eligibility.PURGED})
            FROM sessions WHERE eligibility != 0"""
    ).get
    state = "pending-purge" if pending else "purged" if purged else "idle"
    return Purge(state, str(with_facts), str(pending - with_facts), str(purged))


def agent_statuses(snapshot: Snapshot) -> list[AgentStatus]:
    rows = snapshot.rows(f"""
        SELECT provider, sum(scope = {Scope.MAIN} AND NOT housekeeping),
            sum(scope != {Scope.MAIN} AND NOT housekeeping),
            sum((SELECT count(*) FROM turns t
                 WHERE t.id {OF_SESSION} AND prompt IS NOT NULL AND t.scope = {Scope.MAIN} AND NOT copied)),
            sum((SELECT size FROM session_details d WHERE d.id = s.id)), max(ended_at),
            sum(source_state = {SourceState.MISSING}), sum(source_state = {SourceState.WINDOWED})
        FROM sessions s WHERE {VISIBLE} GROUP BY provider ORDER BY max(ended_at) DESC""")
    return list(map(AgentStatus._make, rows))


def format_drift(snapshot: Snapshot) -> list[Drift]:
    """Lists the kinds of records in the whole store that were not understood."""
    rows = snapshot.rows("SELECT drift FROM session_details WHERE drift IS NOT NULL")
    return merged_drift(one for (drift,) in rows for one in msgspec.json.decode(drift, type=list[Drift]))


def bad_lines(snapshot: Snapshot, limit: int) -> tuple[int, list[BadLine]]:
    """How many lines could not be read as records, and where the first of them lie."""
    source = f"""FROM events e INDEXED BY events_not_full CROSS JOIN sessions s ON s.id = e.id >> {POSITION_BITS}
                 WHERE e.completeness != 0 AND e.completeness = {Completeness.UNAVAILABLE}"""
    rows = snapshot.rows(
        f"SELECT s.id, provider, native_id, source, offset, detail ->> 'diagnostic' {source} LIMIT {limit}"
    )
    lines = [
        BadLine(session_name(provider, native_id), snapshot.archive.versions(id_)[number].path, offset, diagnostic)
        for id_, provider, native_id, number, offset, diagnostic in rows
    ]
    return snapshot.value(f"SELECT count(*) {source}"), lines
