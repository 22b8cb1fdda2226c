"""This module defines `backlore remote add`, `list`, `remove` and `sync`."""

import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.config import HOST_NAME, Config, editing_config, load_config
from ...schemas.errors import UsageError
from ...schemas.places import Places
from ...schemas.text import clean, counted
from . import options
from .sync import Memory
from .syncing import configured, progress_shown
from .terminal import page, paint, print_json, size_text, table_lines, when

if TYPE_CHECKING:
    from ...schemas.remotes import HostReport

app = typer.Typer()
remote = typer.Typer(
    help="Read sessions from SSH hosts. Nothing is installed or written there.",
    epilog="Example: backlore remote add devbox",
)
app.add_typer(remote, name="remote")
HostName = Annotated[str, typer.Argument(metavar="HOST", help="As you give it to ssh: an alias, or user@name.")]
_NO_REMOTE = "There is no remote yet. Add one with `backlore remote add HOST`."
_LISTED = 10


@remote.command(epilog="Example: backlore remote add devbox --full")
def add(
    host: HostName,
    full: Annotated[
        bool, typer.Option("--full", help="Archive whole logs, not only the start and the end of long ones.")
    ] = False,
) -> None:
    """Add a host, or change how much of it is read."""
    places = Places.from_environment()
    host = _configured_name(load_config(places), host) or host.strip()
    if not re.match(HOST_NAME, host) or re.fullmatch(r"[^:]+:\d*", host):
        next_step = "Give an alias or user@name, other than `local`. A port belongs in ~/.ssh/config."
        raise UsageError(f"{host!r} cannot be the name of a remote.", next_step)
    with editing_config(places) as document:
        document.setdefault("remotes", {}).setdefault(host, {})["full"] = full
    reading = "whole logs are archived" if full else "long logs are read at their start and end (--full reads all)"
    print(f"Added {host}; {reading}.\n{paint(f'Next: `backlore remote sync {host}`.', 'dim')}")


@remote.command("list", epilog="Example: backlore remote list")
def list_(json: options.Json = False) -> None:
    """List the hosts, and how their last fetch went."""
    from ...schemas import times
    from ...schemas.remotes import read_host_state

    places = Places.from_environment()
    hosts = [(name, host.full, read_host_state(places, name)) for name, host in load_config(places).remotes.items()]
    if json:
        listed = [
            {"host": name, "full": full, "syncedAt": s.synced_at and times.local_text(s.synced_at), "error": s.problem}
            for name, full, s in hosts
        ]
        print_json({"remotes": listed})
        return
    rows = []
    for name, full, state in hosts:
        synced = f"synced {when(state.synced_at)}" if state.synced_at else "never synced"
        rows.append((name, "full" if full else "windows", synced, state.problem or ""))
    page(table_lines((), rows, cut=False, styles=["cyan"]))
    if not hosts:
        print(_NO_REMOTE)


@remote.command(epilog="Example: backlore remote remove devbox")
def remove(host: HostName) -> None:
    """Stop reading a host. Its sessions stay in the store."""
    places = Places.from_environment()
    host = _required_name(load_config(places), host)
    with editing_config(places) as document:
        del document["remotes"][host]
    print(f"Removed {host}. What was read from it stays in the store.")


@remote.command(epilog="Example: backlore remote sync devbox --strict")
def sync(
    host: Annotated[str | None, typer.Argument(metavar="[HOST]", help="Only this host.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if a host or a file cannot be read.")] = False,
    memory: Memory = None,
    json: options.Json = False,
) -> None:
    """Read what is new on the hosts into the store."""
    places = Places.from_environment()
    config = configured(places, memory=memory)
    names = list(config.remotes) if host is None else [_required_name(config, host)]
    reports = []
    if names:
        from ...coordinator.remotes import sync_remotes

        with progress_shown("text") as listener:
            reports = sync_remotes(places, config, names, listener)
    for report in reports:
        if report.problem:
            print(clean(f"backlore: {report.host}: {report.problem}\n{report.next_step}"), file=sys.stderr)
    if json:
        print_json({"remotes": reports})
    else:
        for line in [line for report in reports for line in _summary(report)] if names else [_NO_REMOTE]:
            print(line)
    if strict and any(report.problem or report.failures for report in reports):
        raise typer.Exit(1)
    if any(not report.problem and not report.sessions for report in reports):
        raise typer.Exit(3)


def _summary(report: "HostReport") -> Iterator[str]:
    host, sessions, seconds = report.host, counted(report.sessions, "session"), f"{report.duration_ms / 1000:.1f} s"
    if report.problem:
        if report.committed:
            yield f"{host}: kept {counted(report.committed, 'session')} that had arrived whole."
    elif not report.sessions:
        yield f"{host}: found no readable session of Codex, Claude Code or DSH."
    elif report.committed:
        synced, fetched = counted(report.committed, "session"), size_text(report.bytes_fetched)
        yield f"{host}: synced {synced} ({fetched} fetched) in {seconds}; {sessions} in all."
    else:
        yield f"{host}: up to date, {sessions}, checked in {seconds}."
    notes = [paint(f"Skipped {host}:{failure.path}: {failure.problem}", "red") for failure in report.failures]
    notes += [paint(f"Warning: {host}:{warning}", "yellow") for warning in report.warnings]
    yield from notes[:_LISTED]
    if len(notes) > _LISTED:
        yield f"…and {len(notes) - _LISTED:,} more; --json lists them."


def _configured_name(config: Config, host: str) -> str | None:
    return next((name for name in config.remotes if name.lower() == host.strip().lower()), None)


def _required_name(config: Config, host: str) -> str:
    if name := _configured_name(config, host):
        return name
    raise UsageError(f"{host!r} is not a remote.", "`backlore remote list` shows them; `backlore remote add` adds one.")
