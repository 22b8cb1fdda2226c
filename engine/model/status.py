"""This module reports the state of the store: for scripts, and in more detail for people."""

import os
from contextlib import closing, suppress
from typing import NamedTuple

import apsw
import msgspec

from ...schemas.agents import session_name
from ...schemas.errors import ArchiveDamaged, BackloreError, SecretMissing
from ...schemas.facts import POSITION_BITS, Completeness, Eligibility, Scope, SourceState
from ...schemas.maintenance import EngineStatus, Finding, Integrity, StatusResult, Storage
from ...schemas.places import Places
from ...schemas.sources import LOCAL
from ...schemas.sync import Drift, Purge, merged_drift
from ..store import database, health, layout
from ..store.archive import Archive
from ..store.snapshot import VISIBLE, Snapshot, open_snapshot
from .sessions import OF_SESSION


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


def store_status(places: Places, *, verify: bool) -> tuple[StatusResult, list[Finding]]:
    """Return the status, and what was found damaged. Only with `verify` is every byte read."""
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
    try:
        with database.storage_errors():
            _require_archive(places)
            damage = _damage(places) if verify else []
            if verify and not damage:
                status.engine = _engine_status(places)
        status.state = "corrupt" if damage else "ready" if verify else "engine-status-skipped"
    except BackloreError as error:
        status.state = "corrupt" if isinstance(error, ArchiveDamaged) else "engine-unavailable"
        damage = [Finding("store", "problem", error.problem, error.next_step)]
    if damage or not verify:
        status.diagnostics.append("TS_INSIGHTS_ENGINE_UNAVAILABLE" if damage else "TS_INSIGHTS_ENGINE_STATUS_SKIPPED")
    return status, damage


def _require_archive(places: Places) -> None:
    if not places.archive.exists():
        next_step = "Put it back, or run `backlore sync` for a new one and `backlore import FILE` for your backup."
        raise ArchiveDamaged("The archive is missing, so no session can be shown or restored.", next_step)
    Archive(places.archive).close()


def _damage(places: Places) -> list[Finding]:
    index, rebuild = layout.current_index(places), "`backlore reindex` rebuilds it from the archive."
    with closing(Archive(places.archive)) as archive:
        # One state of the archive, although a sync may go on.
        with database.reading(archive.db):
            health.require_sound_records(archive)
            damage = list(map(_loss_finding, health.losses(archive)))
        if problem := health.index_damage(index) if index else "it is missing":
            return [*damage, Finding("store", "problem", f"The index is damaged ({problem}).", rebuild)]
        assert index
        try:
            health.require_index_to_follow(archive, index)
        except health.IndexAhead:
            problem = "The index knows sessions that the archive lacks: an older copy of the archive was put in place."
            next_step = "Run `backlore sync`, and `backlore import FILE` if you still have the newer archive.db."
            damage.append(Finding("store", "problem", problem, next_step))
    return damage


def _loss_finding(loss: health.Loss) -> Finding:
    version, name = loss.version, loss.session.name
    share = f"{loss.bytes:,} of {version.size:,} bytes of {version.path}" if loss.bytes else version.path
    if version.is_live and version.host == LOCAL and os.path.exists(version.path):
        next_step = "`backlore reindex` reads them again from that file."
    else:
        next_step = (
            f"`backlore import FILE` mends it from a backup. Without one, the rest stays searchable, and "
            f"`backlore restore {name} --to DIR` writes it out."
        )
    return Finding("store", "problem", f"The archive's copy of {name} is damaged: {share}.", next_step)


def set_aside_findings(places: Places) -> list[Finding]:
    """Warn of the files that a repair has replaced. No exclusion reaches into them."""
    if not places.set_aside.exists():
        return []
    problem = f"{places.set_aside} holds files that a repair replaced. Excluded or erased text may be in them."
    return [Finding("store", "warning", problem, "Delete that folder once you miss no session.")]


def edit_findings(snapshot: Snapshot) -> list[Finding]:
    """Warn of each session whose log was edited, since the text that was taken out may be a secret."""
    rows = snapshot.rows("SELECT provider, native_id FROM sessions WHERE edited_versions NOTNULL ORDER BY id")
    return [
        Finding(
            "store",
            "warning",
            f"Text was edited out of {name}. Search no longer finds it, but the archive still has it.",
            f"`backlore erase {name}` erases it.",
        )
        for name in (session_name(*row) for row in rows)
    ]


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
            sum(source_state = {SourceState.MISSING} OR is_cut),
            sum(source_state = {SourceState.WINDOWED})
        FROM sessions s WHERE {VISIBLE} GROUP BY provider ORDER BY max(ended_at) DESC""")
    return list(map(AgentStatus._make, rows))


def format_drift(snapshot: Snapshot) -> list[Drift]:
    """List the kinds of records in the whole store that were not understood."""
    rows = snapshot.rows("SELECT drift FROM session_details WHERE drift IS NOT NULL")
    return merged_drift(one for (drift,) in rows for one in msgspec.json.decode(drift, type=list[Drift]))


def bad_lines(snapshot: Snapshot, limit: int) -> tuple[int, list[BadLine]]:
    """Return how many lines could not be read as records, and where the first of them lie."""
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


class Contents(NamedTuple):
    """This is what `status` says of a store that can be read."""

    agents: list[AgentStatus]
    is_purge_pending: bool
    edits: list[Finding]
    drift: list[Drift]
    bad_line_count: int
    bad_lines: list[BadLine]


def contents(snapshot: Snapshot, lines: int) -> Contents:
    is_pending = purge_state(snapshot.db).state == "pending-purge"
    found = (edit_findings(snapshot), format_drift(snapshot), *bad_lines(snapshot, lines))
    return Contents(agent_statuses(snapshot), is_pending, *found)
