"""This module installs a systemd user service, with a timer if it is to run daily."""

import re
from pathlib import Path

from ...schemas.system import xdg_folder
from .manager import SIGNATURE, Manager, Service

_SERVICE, _TIMER = "backlore.service", "backlore.timer"
_WATCHER = """Description=Backlore: keep the store of coding agents' sessions current

[Service]
Restart=on-failure
RestartSec=30
"""
_DAILY = """Description=Backlore: sync coding agents' sessions

[Service]
Type=oneshot
"""
# SIGTERM goes to the watcher alone, which stops its own processes in order.
_COMMON = "KillMode=mixed\nNice=5\nUMask=0077\n"


class Systemd(Manager):
    program = "systemctl"

    def paths(self) -> list[Path]:
        return [_path(_SERVICE), _path(_TIMER)]

    def files(self, service: Service) -> dict[Path, str]:
        head = f"# {SIGNATURE}\n[Unit]\n"
        run = _COMMON + f"ExecStart={_command_line(service.command)}\n"
        run += "".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in service.environment.items())
        if service.daily is None:
            return {_path(_SERVICE): f"{head}{_WATCHER}{run}\n[Install]\nWantedBy=default.target\n"}
        timer = (
            f"{head}Description=Backlore: daily sync\n\n"
            f"[Timer]\nOnCalendar=*-*-* {service.daily:%H:%M}:00\nPersistent=true\n\n"
            "[Install]\nWantedBy=timers.target\n"
        )
        return {_path(_SERVICE): f"{head}{_DAILY}{run}", _path(_TIMER): timer}

    def daily_time(self) -> str | None:
        found = _path(_TIMER).exists() and re.search(r"OnCalendar=.*?(\d\d:\d\d)", _path(_TIMER).read_text("utf-8"))
        return found[1] if found else None

    def is_active(self) -> bool:
        return not self._run("--user", "is-active", _enabled_unit()).returncode

    def _start(self) -> None:
        self._run_checked("--user", "daemon-reload")
        self._run_checked("--user", "enable", "--now", _enabled_unit())

    def _stop(self) -> None:
        self._run("--user", "disable", "--now", _enabled_unit())

    def _forget(self) -> None:
        self._run("--user", "daemon-reload")


def _path(unit: str) -> Path:
    return xdg_folder("XDG_CONFIG_HOME", ".config") / "systemd" / "user" / unit


def _enabled_unit() -> str:
    return _TIMER if _path(_TIMER).exists() else _SERVICE


def _command_line(command: list[str]) -> str:
    # systemd takes quotes and backslashes in no program's own path, and `$$` only in its arguments.
    if re.search(r"""["'\\$]""", command[0]):
        command = ["/usr/bin/env", *command]
    return " ".join(_quoted(word).replace("$", "$$") for word in command)


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.:=+@-]+", word, re.ASCII):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
