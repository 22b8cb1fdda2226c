"""This module writes the store's status for people, and defines `backlore doctor`."""

from collections.abc import Iterator

import typer

from ...engine.library import Library
from ...schemas import times
from ...schemas.agents import AGENTS
from ...schemas.config import load_config
from ...schemas.errors import BackloreError, ConfigError, NotIndexed
from ...schemas.maintenance import Finding, StatusResult
from ...schemas.places import Places
from ...schemas.text import counted
from . import options
from .syncing import PURGE_PENDING, SKIPPED_LINES, drift_lines
from .terminal import paint, print_json, size_text, table_lines

_BAD_LINES = 10
app = typer.Typer()
_AREAS = {
    "agents": "Agents' logs",
    "store": "Store",
    "config": "Config",
    "service": "Service",
    "registration": "Agents' access to the store",
}
_STYLES = {"ok": "green", "note": "dim", "warning": "yellow", "problem": "red"}


def status_lines(library: Library, result: StatusResult, damage: list[Finding], *, with_paths: bool) -> Iterator[str]:
    places = library.places
    yield from (paint(finding.sentences, "red") for finding in damage)
    try:
        load_config(places)
    except ConfigError as error:
        yield paint(f"No sync runs until config.toml is mended. {error.problem if with_paths else ''}".strip(), "red")
    try:
        if not damage:
            with library:
                yield from _contents(library, with_paths=with_paths)
    except NotIndexed as error:
        yield f"{error.problem} Run `backlore sync`."
    except BackloreError as error:
        yield paint(f"{error.problem} {error.next_step}", "red")
    if last := library.last_sync:
        for failure in last.failures:
            what = f"{failure.provider} {failure.session_id or 'folder'}"
            state = "Archived, but not indexed" if failure.archived else "Not read"
            yield paint(f"{state}: {failure.text if with_paths else f'{what} ({failure.code})'}", "red")
        yield from (paint(f"Warning: {warning}", "yellow") for warning in last.warnings if with_paths)
    yield from (paint(finding.sentences, "yellow") for finding in library.set_aside_findings() if with_paths)
    if "TS_INSIGHTS_REINDEX_RECOVERY_REQUIRED" in result.diagnostics:
        yield paint("A rebuild is running or was cut off. The next sync clears away what it leaves.", "yellow")
    if result.database_present:
        where = f" in {places.state}" if with_paths else ""
        yield paint(f"The store takes {size_text(int(result.bytes))}{where}.", "dim")
    if result.state == "ready":
        yield paint("The archive, the index and the text index are intact.", "green")


def _contents(library: Library, *, with_paths: bool) -> Iterator[str]:
    from ...coordinator.agents import status_notes

    agents, is_purge_pending, edits, drift, total, lines = library.contents(_BAD_LINES if with_paths else 0)
    rows = [
        (
            AGENTS[agent.provider].hub_id,
            *(agent.sessions, agent.subagents, agent.prompts, size_text(agent.source_bytes), agent.only_here),
            agent.latest_at and times.age_text(agent.latest_at, times.now()),
        )
        for agent in agents
    ]
    yield from table_lines(("Agent", "Sessions", "Sub-agents", "Prompts", "Logs", "Only here", "Latest"), rows)
    yield f"\nLast synced {times.age_text(library.synced_at, times.now())}."
    if only_here := sum(agent.only_here for agent in agents):
        yield f"Only the store still has {counted(only_here, 'session')}, in whole or in part."
        yield "`backlore restore SESSION` writes a log back, and `backlore backup FILE` keeps a second copy."
    if windowed := sum(agent.windowed for agent in agents):
        yield f"Of {counted(windowed, 'remote session')} only the start and the end are held."
    yield from (paint(note, "dim") for note in status_notes(agent.provider for agent in agents))
    if is_purge_pending:
        yield paint(f"{PURGE_PENDING} The next sync tries again.", "yellow")
    yield from (paint(finding.sentences, "yellow") for finding in edits)
    yield from drift_lines(drift)
    if total:
        text = f"{counted(total, 'line')} could not be read, and {'is' if total == 1 else 'are'} only archived."
        yield paint(text, "yellow")
    for line in lines:
        yield paint(f"  {line.path}, byte {line.offset:,}: {SKIPPED_LINES.get(line.diagnostic, line.diagnostic)}")


@app.command(epilog="Example: backlore doctor")
def doctor(json: options.Json = False) -> None:
    """Check the agents' folders and registration, the store, the config and the service.

    Each finding has its next step. Nothing is changed. The exit status is 1 if there is a problem.
    """
    from ...coordinator.checkup import checkup
    from ...coordinator.registration import registration_findings
    from ...schemas.maintenance import DoctorReport
    from ..hooks.journal import hook_findings
    from ..service import service_finding
    from .mcp import this_launch

    places = Places.from_environment()
    findings = [
        *checkup(places),
        *registration_findings(this_launch()),
        *hook_findings(places),
        service_finding(places),
    ]
    problems, warnings = (sum(finding.level == level for finding in findings) for level in ("problem", "warning"))
    if json:
        print_json(DoctorReport(findings))
    else:
        for area, heading in _AREAS.items():
            if own := [finding for finding in findings if finding.area == area]:
                print(paint(heading, "bold"))
            for finding in own:
                print(f"  {paint(f'{finding.level:<7}', _STYLES[finding.level])}  {paint(finding.text)}")
                if finding.next_step:
                    print(f"{'':11}{paint(finding.next_step, 'dim')}")
        print(f"\n{counted(problems, 'problem')}, {counted(warnings, 'warning')}.")
    if problems:
        raise typer.Exit(1)
