"""The store's status, for people."""

from collections.abc import Iterator

from ...engine import status
from ...engine.store import layout
from ...engine.store.snapshot import Snapshot, open_snapshot
from ...schemas import times
from ...schemas.agents import AGENTS
from ...schemas.config import load_config
from ...schemas.errors import BackloreError, ConfigError, NotIndexed
from ...schemas.maintenance import Finding, StatusResult
from ...schemas.places import Places
from .syncing import PURGE_PENDING, SKIPPED_LINES, drift_lines
from .terminal import cells, counted, pad, paint, size_text

_BAD_LINES = 10


def status_lines(places: Places, result: StatusResult, damage: list[Finding], *, with_paths: bool) -> Iterator[str]:
    yield from (paint(finding.sentences, "red") for finding in damage)
    try:
        load_config(places)
    except ConfigError as error:
        yield paint(f"No sync runs until config.toml is mended. {error.problem * with_paths}".strip(), "red")
    try:
        if not damage:
            with open_snapshot(places) as snapshot:
                yield from _contents(snapshot, with_paths=with_paths)
    except NotIndexed as error:
        yield f"{error.problem} Run `backlore sync`."
    except BackloreError as error:
        yield paint(f"{error.problem} {error.next_step}", "red")
    if last := layout.read_last_sync(places):
        for failure in last.failures:
            what = f"{failure.provider} {failure.session_id or 'folder'}"
            state = "Archived, but not indexed" if failure.archived else "Not read"
            yield paint(f"{state}: {failure.text if with_paths else f'{what} ({failure.code})'}", "red")
        yield from (paint(f"Warning: {warning}", "yellow") for warning in last.warnings if with_paths)
    yield from (paint(finding.sentences, "yellow") for finding in status.set_aside_findings(places) if with_paths)
    if "TS_INSIGHTS_REINDEX_RECOVERY_REQUIRED" in result.diagnostics:
        yield paint("A rebuild is running or was cut off. The next sync clears away what it leaves.", "yellow")
    if result.database_present:
        yield paint(f"The store takes {size_text(int(result.bytes))}{f' in {places.state}' * with_paths}.", "dim")
    if result.state == "ready":
        yield paint("The archive, the index and the text index are intact.", "green")


def _contents(snapshot: Snapshot, *, with_paths: bool) -> Iterator[str]:
    agents = status.agent_statuses(snapshot)
    rows = [("Agent", "Sessions", "Sub-agents", "Prompts", "Logs", "Only here", "Latest")] + [
        (
            AGENTS[agent.provider].hub_id,
            *(f"{number:,}" for number in (agent.sessions, agent.subagents, agent.prompts)),
            size_text(agent.source_bytes),
            f"{agent.only_here:,}",
            times.age_text(agent.latest_at, snapshot.clock) if agent.latest_at else "-",
        )
        for agent in agents
    ]
    widths = [max(cells(cell) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        line = "  ".join([pad(row[0], widths[0]), *map(str.rjust, row[1:-1], widths[1:-1]), row[-1]])
        yield paint(line, "bold") if row is rows[0] else line
    yield f"\nLast synced {times.age_text(snapshot.synced_at, snapshot.clock)}."
    if only_here := sum(agent.only_here for agent in agents):
        yield f"Only the store still has {counted(only_here, 'session')}, in whole or in part."
        yield "`backlore restore SESSION` writes a log back, and `backlore backup FILE` keeps a second copy."
    if windowed := sum(agent.windowed for agent in agents):
        yield f"Of {counted(windowed, 'remote session')} only the start and the end are held."
    if any(agent.provider == "claude" for agent in agents):
        yield paint(
            "Claude Code deletes logs after 30 days (its setting cleanupPeriodDays); sync more often than that.", "dim"
        )
    if status.purge_state(snapshot.db).state == "pending-purge":
        yield paint(f"{PURGE_PENDING} The next sync tries again.", "yellow")
    yield from (paint(finding.sentences, "yellow") for finding in status.edit_findings(snapshot))
    yield from drift_lines(status.format_drift(snapshot))
    total, lines = status.bad_lines(snapshot, _BAD_LINES * with_paths)
    if total:
        yield paint(
            f"{counted(total, 'line')} could not be read, and {'is' if total == 1 else 'are'} only archived.", "yellow"
        )
    for line in lines:
        yield paint(f"  {line.path}, byte {line.offset:,}: {SKIPPED_LINES.get(line.diagnostic, line.diagnostic)}")
