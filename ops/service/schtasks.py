"""This module installs the service as a task of Windows's Task Scheduler."""

import getpass
import json
import re
import subprocess
import sys
from html import escape
from pathlib import Path

import psutil

from ...coordinator.watch.lifetime import log_path
from ...schemas.errors import BackloreError
from ...schemas.system import local_app_data
from .manager import SIGNATURE, Manager, Service

# SCHED_S_TASK_RUNNING, as a task's last result. The words that schtasks prints depend on the user's language.
_RUNNING = '"267009"'
# Without a user it would mean everyone's login, which only an administrator may ask for.
_AT_LOGIN = "<LogonTrigger><UserId>{user}</UserId></LogonTrigger>"
_DAILY = """<CalendarTrigger>
      <StartBoundary>2020-01-01T{time:%H:%M}:00</StartBoundary>
      <ScheduleByDay><DaysInterval>1</DaysInterval></ScheduleByDay>
    </CalendarTrigger>"""
# By default a task does not run on battery, and is ended after three days.
_TASK = """<?xml version="1.0"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{signature}</Description></RegistrationInfo>
  <Triggers>
    {trigger}
  </Triggers>
  <Principals>
    <Principal id="User">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
  </Settings>
  <Actions Context="User">
    <Exec>
      <Command>{program}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"""


class TaskScheduler(Manager):
    program = "schtasks"
    without_service = "Without Task Scheduler, run `backlore watch` yourself."

    def paths(self) -> list[Path]:
        # Not in the store's folder, since a user has one service whichever store it keeps.
        return [local_app_data() / "backlore-service" / name for name in ("backlore.xml", "backlore.json")]

    def files(self, service: Service) -> dict[Path, str]:
        task_file, launch_file = self.paths()
        user = escape(_account())
        arguments = subprocess.list2cmdline(["-P", "-m", "backlore.ops.windowless", str(launch_file)])
        task = _TASK.format(
            signature=SIGNATURE,
            trigger=_AT_LOGIN.format(user=user) if service.daily is None else _DAILY.format(time=service.daily),
            user=user,
            program=escape(f'"{Path(sys.executable).with_name("pythonw.exe")}"', quote=False),
            arguments=escape(arguments, quote=False),
        )
        launch = {
            "note": SIGNATURE,
            "command": [sys.executable, "-P", "-m", "backlore.ops", *service.command[1:]],
            "environment": service.environment,
            "restart": service.daily is None,
            "log": str(log_path(self.places)),
        }
        # schtasks reads ASCII and UTF-16, but not UTF-8.
        in_ascii = task.encode("ascii", "xmlcharrefreplace").decode()
        return {task_file: in_ascii, launch_file: json.dumps(launch, indent=2) + "\n"}

    def installed(self) -> list[Path]:
        paths = super().installed()
        if (task := self._registered()) and SIGNATURE not in task:
            problem = f"The task {_name()!r} was not written by Backlore, and is left as it is."
            raise BackloreError(problem, "Delete it in Task Scheduler first.")
        return paths

    def daily_time(self) -> str | None:
        task_file = self.paths()[0]
        found = task_file.exists() and re.search(r"<StartBoundary>.*?T(\d\d:\d\d)", task_file.read_text("utf-8"))
        return found[1] if found else None

    def is_active(self) -> bool:
        if self.daily_time() is None:
            return _RUNNING in self._run("/Query", "/TN", _name(), "/V", "/FO", "CSV", "/NH").stdout
        return bool(task := self._registered()) and "<Enabled>false<" not in task

    def _registered(self) -> str:
        """Return the task as Task Scheduler has it, or an empty text."""
        shown = self._run("/Query", "/TN", _name(), "/XML")
        return "" if shown.returncode else shown.stdout

    def _start(self) -> None:
        self._run_checked("/Create", "/TN", _name(), "/XML", str(self.paths()[0]), "/F")
        if self.daily_time() is None:
            self._run_checked("/Run", "/TN", _name())

    def _stop(self) -> None:
        self._run("/End", "/TN", _name())
        self._run("/Delete", "/TN", _name(), "/F")


def _name() -> str:
    """Return the task's name. All users of a machine share one list of tasks."""
    return "Backlore for " + _account().rpartition("\\")[2]


def _account() -> str:
    """Return the user's name, after its domain if the system tells that."""
    try:
        return psutil.Process().username()
    except psutil.Error:
        return getpass.getuser()
