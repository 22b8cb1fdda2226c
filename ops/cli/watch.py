"""This module defines `backlore watch` and `backlore service`."""

import contextlib
import os
import sys
from typing import Annotated

import typer

from ...schemas import times
from ...schemas.config import Config, load_config
from ...schemas.errors import BackloreError
from ...schemas.places import Places
from ...schemas.sync import Outcome
from ...schemas.text import clean
from .syncing import summary
from .terminal import paint

app = typer.Typer()
service = typer.Typer(
    help="Keep the store current in the background, under systemd, launchd or Task Scheduler.",
    epilog="Example: backlore service install",
    rich_markup_mode=None,
)
app.add_typer(service, name="service")
ManagerName = Annotated[
    str | None,
    typer.Option("--manager", metavar="NAME", help="systemd, launchd or schtasks.  [default: this system's]"),
]
_FETCH = (sys.executable, "-P", "-m", "backlore.ops", "remote", "sync")


@app.command(epilog="Example: backlore watch")
def watch(
    once: Annotated[bool, typer.Option("--once", help="Sync this machine and the remotes once, and end.")] = False,
    standby: Annotated[bool, typer.Option("--standby", help="If another watcher runs, wait and take over.")] = False,
    parent: Annotated[
        int | None, typer.Option(min=1, metavar="PID", help="End when this process ends. Implies --standby.")
    ] = None,
) -> None:
    """Sync your agents' logs as they are written, until Ctrl-C."""
    from ...coordinator.watch import lifetime
    from ...coordinator.watch.watcher import Watcher

    places = Places.from_environment()
    journal = _Journal(places)
    lifetime.interrupt_on_signals()
    try:
        if parent:
            lifetime.end_with(parent)
        watcher = Watcher(places, journal, _FETCH)
        if once:
            return watcher.run_once()
        waiting = (lambda: journal.say("Another watcher runs; standing by.")) if standby or parent else None
        with lifetime.sole_watcher(places, on_wait=waiting):
            journal.say("Watching your agents' logs." + (" Ctrl-C stops." if sys.stdout.isatty() else ""))
            watcher.run()
    except KeyboardInterrupt:
        journal.say("Stopped.")
        if once:
            raise
    except BackloreError as error:
        journal.log(f"{error.problem} {error.next_step}")
        raise
    return None


class _Journal:
    """The journal says what the watcher does, on standard output and in sync.log. Neither failing stops the watcher."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._last_remarks: list[str] | None = None

    def say(self, line: str) -> None:
        self.log(line)
        try:
            print(paint(times.local_text(times.now())[11:19], "dim"), clean(line), flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def log(self, line: str) -> None:
        from ...coordinator.watch.lifetime import append_to_log

        with contextlib.suppress(OSError):
            append_to_log(self._places, f"{times.local_text(times.now())} {clean(line)}")

    def synced(self, outcome: Outcome, config: Config) -> None:
        """Report the first sync in full, and of later ones only what is new."""
        headline, *remarks = summary(outcome, self._places, config)
        if self._last_remarks is None or outcome.progress.committed:
            self.say(headline)
        for remark in remarks:
            if remark not in (self._last_remarks or ()):
                self.say(remark)
        self._last_remarks = remarks


@service.command(epilog="Example: backlore service install --daily 09:45")
def install(
    daily: Annotated[
        str | None, typer.Option(metavar="HH:MM", help="Sync once a day at this local time, instead of watching.")
    ] = None,
    print_: Annotated[bool, typer.Option("--print", help="Only show what would be written.")] = False,
    manager: ManagerName = None,
) -> None:
    """Run `backlore watch` from now on, and at every login."""
    from ...coordinator.watch.lifetime import log_path
    from ..service import manager_for, planned_service

    places = Places.from_environment()
    chosen, planned = manager_for(places, manager), planned_service(daily)
    if print_:
        files = chosen.files(planned)
        for path, text in files.items():
            # One file alone stays fit to be redirected.
            print(f"# {path}", file=sys.stdout if len(files) > 1 else sys.stderr, flush=True)
            print(text, end="\n" if len(files) > 1 else "", flush=True)
        return
    load_config(places)
    for path in chosen.install(planned):
        print(clean(f"Wrote {path}"))
    doing = "watches your agents' logs" if planned.daily is None else f"syncs every day at {planned.daily:%H:%M}"
    print(clean(f"Backlore now {doing}, and logs to {log_path(places)}."))


@service.command(epilog="Example: backlore service status")
def status(manager: ManagerName = None) -> None:
    """Say whether the service runs. Exit status 3 if it does not."""
    from ...coordinator.watch.lifetime import is_watched, last_logged, log_path
    from ..service import manager_for

    places = Places.from_environment()
    chosen = manager_for(places, manager)
    paths = chosen.installed()
    active = bool(paths) and chosen.is_active()
    if not paths:
        print("No service is installed; `backlore service install` installs one.")
    else:
        daily = chosen.daily_time()
        kind, state = (f"A daily sync at {daily}", "scheduled") if daily else ("The watcher", "running")
        trouble = f"but not {state}; `backlore service install{f' --daily {daily}' if daily else ''}` starts it"
        print(f"{kind} is installed {f'and {state}' if active else trouble}.")
        print(*(clean(f"File: {path}") for path in paths), sep="\n")
    if not active and is_watched(places):
        print("A watcher that was started otherwise is running.")
    if line := last_logged(places):
        print(clean(f"Log:  {log_path(places)}\n      {line}"))
    if not active:
        raise typer.Exit(3)


@service.command(epilog="Example: backlore service uninstall")
def uninstall(manager: ManagerName = None) -> None:
    """Stop the service and remove it. The store stays."""
    from ..service import manager_for

    removed = manager_for(Places.from_environment(), manager).uninstall()
    print("\n".join(clean(f"Removed {path}") for path in removed) or "No service is installed.")
