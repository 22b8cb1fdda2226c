"""This module holds what service managers share: files that are ours to replace, and a program that acts on them."""

import subprocess
from datetime import time
from pathlib import Path
from tempfile import TemporaryFile
from typing import ClassVar, NamedTuple

from ...schemas.errors import BackloreError
from ...schemas.places import Places, replacing
from ...schemas.system import find_program, require_program

SIGNATURE = "Written by `backlore service install`, which may replace it."
_TIMEOUT_SECONDS = 60


class Service(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    # Local time. None for a watcher, which runs all the time.
    daily: time | None


class Manager:
    program: ClassVar[str]
    without_service = "Without a service manager, run `backlore watch` yourself, or `backlore watch --once` from cron."

    def __init__(self, places: Places) -> None:
        self.places = places

    def paths(self) -> list[Path]:
        """Return every file that an installation may have."""
        raise NotImplementedError

    def files(self, service: Service) -> dict[Path, str]:
        """Return the text of each file that the service needs."""
        raise NotImplementedError

    def daily_time(self) -> str | None:
        """Return the time of the installed daily sync, or None for a watcher."""
        raise NotImplementedError

    def is_active(self) -> bool:
        """Tell whether the watcher runs, or the daily run is scheduled."""
        raise NotImplementedError

    def _start(self) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        raise NotImplementedError

    def _forget(self) -> None:
        """Tell the manager that the files are gone."""

    def installed(self) -> list[Path]:
        """Return the installed files, and raise if any is someone else's."""
        found = [path for path in self.paths() if path.is_symlink() or path.exists()]
        for path in found:
            if path.is_symlink() or not path.is_file() or SIGNATURE.encode() not in path.read_bytes():
                raise BackloreError(
                    f"{path} was not written by Backlore, and is left as it is.",
                    "Move it away first; `backlore service install --print` shows what Backlore would write.",
                )
        return found

    def install(self, service: Service) -> list[Path]:
        earlier, files = self.installed(), self.files(service)
        if not find_program(self.program):
            raise BackloreError(f"This machine has no {self.program}.", self.without_service)
        if earlier:
            self.uninstall()
        try:
            for path, text in files.items():
                with replacing(path) as file:
                    file.write(text.encode())
            self._start()
        except BaseException:
            self.uninstall()
            raise
        return list(files)

    def uninstall(self) -> list[Path]:
        if paths := self.installed():
            self._stop()
            for path in paths:
                path.unlink()
            self._forget()
        return paths

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        # Not pipes: on Windows no time limit ends the wait for one that the program has handed on.
        with TemporaryFile("w+", errors="replace") as out, TemporaryFile("w+", errors="replace") as err:
            try:
                command = [require_program(self.program), *arguments]
                status = subprocess.call(
                    command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, timeout=_TIMEOUT_SECONDS
                )
            except (FileNotFoundError, subprocess.TimeoutExpired) as error:
                return subprocess.CompletedProcess(arguments, 1, "", str(error))
            out.seek(0)
            err.seek(0)
            return subprocess.CompletedProcess(arguments, status, out.read(), err.read())

    def _run_checked(self, *arguments: str) -> None:
        if (done := self._run(*arguments)).returncode:
            cause = done.stderr.strip() or f"exit status {done.returncode}"
            problem = f"`{' '.join([self.program, *arguments])}` failed, so nothing is installed: {cause}"
            raise BackloreError(problem, self.without_service)
