"""This package runs the watcher, or a daily sync, under the user's own service manager."""

import os
import re
import sys
from datetime import time

from ...coordinator.registration import FOLDER_VARIABLES
from ...schemas.errors import BackloreError, UsageError
from ...schemas.maintenance import Finding
from ...schemas.places import Places
from ...schemas.system import find_program, service_manager_name
from .launchd import Launchd
from .manager import Manager, Service
from .schtasks import TaskScheduler
from .systemd import Systemd

_MANAGERS = {"systemd": Systemd, "launchd": Launchd, "schtasks": TaskScheduler}
# A service does not start from the user's shell, and must still find the same store and the same logs.
# So it is given `FOLDER_VARIABLES` as full paths, and these as they are.
_OTHER_VARIABLES = ("OPENCODE_DB", "PATH")
_TIME = re.compile(r"(\d\d?)(?:[:.：](\d\d)(?::00)?)? ?(am|pm)?")


def manager_for(places: Places, name: str | None = None) -> Manager:
    name = name or service_manager_name()
    if manager := _MANAGERS.get(name.strip().lower()):
        return manager(places)
    raise UsageError(f"{name!r} is no service manager.", f"Use {' or '.join(_MANAGERS)}.")


def service_finding(places: Places) -> Finding:
    """Say whether anything keeps the store current."""
    from ...coordinator.watch.lifetime import is_watched

    manager, install = manager_for(places), "Run `backlore service install`."
    try:
        is_installed = bool(manager.installed())
    except BackloreError as error:
        return Finding("service", "warning", error.problem, error.next_step)
    daily = is_installed and manager.daily_time()
    if is_watched(places):
        return Finding("service", "ok", "A watcher is running.")
    if daily and manager.is_active():
        return Finding("service", "ok", f"A daily sync is scheduled for {daily}.")
    if is_installed:
        return Finding("service", "problem", "The service is installed, but does not keep this store current.", install)
    return Finding("service", "warning", "Nothing syncs by itself, and agents delete old logs.", install)


def planned_service(daily: str | None) -> Service:
    """Return the command and the environment for a watcher, or for a sync at the time `daily`."""
    given = {name: value for name, value in os.environ.items() if value.strip()}
    environment = {
        name: os.path.abspath(os.path.expanduser(given[name].strip())) for name in FOLDER_VARIABLES if name in given
    }
    environment |= {name: given[name] for name in _OTHER_VARIABLES if name in given}
    command = [_own_program(), "watch", "--standby" if daily is None else "--once"]
    for text in (command[0], *environment.values()):
        if any(character < " " or "\ud800" <= character <= "\udfff" for character in text):
            raise BackloreError(f"A service cannot be given the path {text!r}.", "Use a path of printable UTF-8.")
    return Service(command, environment, None if daily is None else _time_of_day(daily))


def _own_program() -> str:
    """Return this program's path. Links are kept: the one that an installer made stays valid across upgrades."""
    if program := find_program(sys.argv[0]) or find_program("backlore"):
        return os.path.abspath(program)
    raise BackloreError("The `backlore` program was not found.", "Put it on PATH.")


def _time_of_day(text: str) -> time:
    if (parts := _TIME.fullmatch(text.strip().lower())) and (parts[2] or parts[3]):
        hour, minute, half = int(parts[1]), int(parts[2] or 0), parts[3]
        if minute < 60 and (1 <= hour <= 12 if half else hour < 24):
            return time(hour % 12 + (12 if half == "pm" else 0) if half else hour, minute)
    raise UsageError(f"{text!r} is no time of day.", "Write it like --daily 09:45.")
