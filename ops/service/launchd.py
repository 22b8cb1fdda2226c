"""This module installs the service as a launchd agent."""

import os
import plistlib
import time
from pathlib import Path

from ...coordinator.watch.lifetime import append_to_log, log_path
from .manager import SIGNATURE, Manager, Service

_LABEL = "backlore"
_UNLOAD_SECONDS = 20


class Launchd(Manager):
    program = "launchctl"

    def paths(self) -> list[Path]:
        return [Path.home() / "Library" / "LaunchAgents" / f"{_LABEL}.plist"]

    def files(self, service: Service) -> dict[Path, str]:
        agent = {
            "Label": _LABEL,
            "ProgramArguments": service.command,
            "EnvironmentVariables": service.environment,
            "StandardErrorPath": str(log_path(self.places)),
            "Nice": 5,
            "Umask": 0o077,
        }
        if service.daily is None:
            agent |= {"RunAtLoad": True, "KeepAlive": {"SuccessfulExit": False}, "ThrottleInterval": 30}
        else:
            agent["StartCalendarInterval"] = {"Hour": service.daily.hour, "Minute": service.daily.minute}
        text = plistlib.dumps(agent, sort_keys=False).decode()
        return {self.paths()[0]: text.replace("<plist ", f"<!-- {SIGNATURE} -->\n<plist ", 1)}

    def daily_time(self) -> str | None:
        at = plistlib.loads(self.paths()[0].read_bytes()).get("StartCalendarInterval")
        return at and f"{at['Hour']:02}:{at['Minute']:02}"

    def is_active(self) -> bool:
        shown = self._run("print", _target())
        return not shown.returncode and (self.daily_time() is not None or "state = running" in shown.stdout)

    def _start(self) -> None:
        # launchd would make the log readable to all, and would not make its folder.
        append_to_log(self.places, "Starting the launchd agent.")
        self._run_checked("bootstrap", f"gui/{os.getuid()}", str(self.paths()[0]))

    def _stop(self) -> None:
        self._run("bootout", _target())
        # bootout returns before the agent is gone, and until then it cannot be loaded again.
        deadline = time.monotonic() + _UNLOAD_SECONDS
        while "state = " in self._run("print", _target()).stdout and time.monotonic() < deadline:
            time.sleep(0.2)


def _target() -> str:
    return f"gui/{os.getuid()}/{_LABEL}"
