"""This module runs an SFTP session over `ssh -s HOST sftp`, and explains why `ssh` could not start one."""

import os
import re
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO

from ..schemas.errors import HostFailed
from ..schemas.system import kill_tree, without_terminal
from .settings import LOGIN_SECONDS, Settings
from .sftp import Sftp

_WATCH_SECONDS = 0.2
_SAID_BYTES = 8192
_SAID_LINES = 3
# Rules and remarks of ssh that add nothing to its other lines.
_NOISE = re.compile(r"@+$|kex_exchange_identification: Connection closed|.* UNKNOWN port 65535")


def connect(host: str, opened: ExitStack) -> tuple[str, Sftp]:
    """Return the host's address and an SFTP session, which lasts until `opened` is closed."""
    try:
        settings = Settings(host)
        stderr = opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        seconds = settings.connect_seconds + LOGIN_SECONDS
        pipes = opened.enter_context(closing(_Pipes([*settings.command("-s"), "sftp"], stderr, seconds)))
    except OSError as error:
        raise HostFailed(f"`ssh` cannot be started: {error}.", "Check that `ssh -V` runs.") from None
    try:
        sftp = Sftp(pipes)
    except HostFailed:
        if not pipes.has_ended:
            raise
        pipes.close()
        stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _SAID_BYTES))
        said = stderr.read().decode(errors="replace")
        raise _refusal(host, settings, f"{said}\nNo answer within {seconds} s" if pipes.is_late else said) from None
    pipes.settimeout(settings.silence_seconds)
    return settings.hostname, sftp


class _Pipes:
    """This channel talks to a process. Windows cannot wait for a pipe with a time limit, so a late one is killed."""

    def __init__(self, command: list[str], stderr: IO[bytes], seconds: float) -> None:
        self.has_ended = self.is_late = False
        self._seconds, self._closed = seconds, threading.Event()
        self._deadline: float | None = None
        self._process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            # For an ssh that the user's own ProxyCommand starts.
            env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
            **without_terminal(),
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        threading.Thread(target=self._watch, daemon=True).start()

    def settimeout(self, seconds: float) -> None:
        self._seconds = seconds

    def gettimeout(self) -> float:
        return self._seconds

    def sendall(self, data: bytes) -> None:
        with self._in_time():
            while data:
                data = data[self._input.write(data) :]

    def recv(self, size: int) -> bytes:
        with self._in_time():
            if data := self._output.read(size):
                return data
            raise BrokenPipeError

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            # Leaving the block closes the pipes and waits.
            with self._process:
                kill_tree(self._process)

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        self._deadline = time.monotonic() + self._seconds
        try:
            yield
        except OSError:
            self.has_ended = True
            if self.is_late:
                raise TimeoutError from None
            raise
        finally:
            self._deadline = None

    def _watch(self) -> None:
        while not self.is_late and not self._closed.wait(_WATCH_SECONDS):
            if (deadline := self._deadline) and time.monotonic() > deadline:
                self.is_late = True
                kill_tree(self._process)


def _refusal(host: str, settings: Settings, said: str) -> HostFailed:
    """Return the error for what ssh said. Its words name the machine, which may be a jump host."""
    login = f"`ssh {shlex.quote(host)}`"
    lines = ["".join(filter(str.isprintable, line)).strip() for line in said.splitlines()]
    lines = [line.rstrip(".") for line in lines if line and not _NOISE.match(line)]
    words = ". ".join(lines[-_SAID_LINES:]) or "it hung up"
    if revoked := re.search(r"host key for \S+ is marked as revoked|Host key .* revoked by file .*\S", said):
        return HostFailed(f"A host key is revoked. ssh says: {revoked[0]}.", "Ask whoever runs the host.")
    if changed := re.search(r"[Hh]ost key for (\S+) has changed", said):
        file = re.search(r"Offending .*key in (.*):\d+", said)
        shown = re.search(r"SHA256:[\w+/]+", said)
        forget = shlex.join(["ssh-keygen", "-R", changed[1], *(["-f", file[1]] if file else [])])
        return HostFailed(
            f"The host key of {changed[1]} has changed{f', to {shown[0]}' if shown else ''}. "
            "Someone may be listening in.",
            f"If you know why it changed, run `{forget}`, then {login}.",
        )
    if unknown := re.search(r"host key is known for (\S+)", said):
        next_step = f"Run {login} once, and accept the key if its fingerprint is right."
        if settings.keeps_no_host_keys:
            next_step = f"Name a real file as its UserKnownHostsFile in ~/.ssh/config, then run {login} once."
        certificate = "".join(f" {line}." for line in lines if line.startswith("Certificate invalid"))
        return HostFailed(f"The host key of {unknown[1]} is unknown.{certificate}", next_step)
    if "Permission denied (" in said:
        return HostFailed(
            f"It accepts no key, and Backlore never asks for a password. ssh says: {words}.",
            "Load your key with `ssh-add`, or name it as IdentityFile in ~/.ssh/config.",
        )
    if "Too many authentication failures" in said:
        next_step = "Name the right key as IdentityFile in ~/.ssh/config, with `IdentitiesOnly yes`."
    else:
        next_step = f"Check that {login} connects and that the host offers SFTP."
    return HostFailed(f"Cannot connect: {words}.", next_step)
