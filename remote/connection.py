"""This module opens one connection to a host, through its jump hosts or its proxy command."""

import logging
import os
import signal
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from typing import IO

import paramiko

from ..schemas.errors import HostFailed
from . import host_keys
from .login import log_in
from .settings import Settings
from .sftp import IN_FLIGHT_BYTES, Sftp

_LOGIN_SECONDS = 20
_JUMPS = 8
# Failures reach the user as errors. Without a handler, paramiko's thread would print their tracebacks as well.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class Connection:
    """A connection holds an SFTP session with one host, and raises every failure, now or later, as HostFailed."""

    def __init__(self, host: str) -> None:
        self.settings = Settings(host)
        self._opened = ExitStack()
        self._proxy_stderr: IO[bytes] | None = None
        try:
            self.sftp = self._open_in_time(self.settings.connect_seconds + _LOGIN_SECONDS)
        except (OSError, EOFError, paramiko.SSHException) as error:
            cause = self._proxy_error() or getattr(error, "strerror", None) or str(error) or "it hung up"
            self.close()
            next_step = f"Check that `ssh {host}` connects and that the host offers SFTP."
            raise HostFailed(f"Cannot connect: {cause.rstrip('.')}.", next_step) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._opened.close()

    def _open_in_time(self, seconds: float) -> Sftp:
        """Open SFTP on a thread, because a name lookup, an agent and paramiko's wait for a subsystem have no time
        limit.
        """
        opened: Future[Sftp] = Future()

        def open_sftp() -> None:
            try:
                channel = self._transport(self.settings, _JUMPS).open_session(window_size=2 * IN_FLIGHT_BYTES)
                channel.invoke_subsystem("sftp")
                opened.set_result(Sftp(channel, self.settings.silence_seconds))
            except BaseException as error:
                opened.set_exception(error)

        threading.Thread(target=open_sftp, daemon=True).start()
        if not wait([opened], seconds).done:
            raise TimeoutError(f"no answer within {seconds} s")
        return opened.result()

    def _transport(self, settings: Settings, jumps_left: int) -> paramiko.Transport:
        known = host_keys.known_keys(settings)
        transport = paramiko.Transport(self._opened.enter_context(self._wire(settings, jumps_left)))  # pyright: ignore
        self._opened.callback(transport.close)
        transport.clear_to_send_timeout = self.settings.silence_seconds
        transport.use_compression(settings.compression)
        host_keys.prefer_known_kinds(transport, known)
        transport.start_client(timeout=settings.connect_seconds)
        if not transport.initial_kex_done:
            raise TimeoutError(f"no answer from {settings.hostname} within {settings.connect_seconds} s")
        host_keys.check_host_key(settings, transport.get_remote_server_key(), known)
        log_in(transport, settings)
        return transport

    def _wire(self, settings: Settings, jumps_left: int) -> socket.socket | paramiko.Channel:
        address = settings.hostname, settings.port
        if settings.proxy_command:
            return self._proxy(settings.proxy_command)
        if not settings.proxy_jump:
            wire = socket.create_connection(address, settings.connect_seconds)
            wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return wire
        if not jumps_left:
            raise HostFailed("Its jump hosts lead in a circle.", "Correct ProxyJump in ~/.ssh/config.")
        earlier, _, last = settings.proxy_jump.rpartition(",")
        # Only a URI can name a port.
        hop = Settings(f"ssh://{last}" if ":" in last and not last.startswith("ssh://") else last, earlier)
        try:
            return self._transport(hop, jumps_left - 1).open_channel(
                "direct-tcpip", address, ("127.0.0.1", 0), 2 * IN_FLIGHT_BYTES, timeout=settings.connect_seconds
            )
        except paramiko.ChannelException as error:
            raise OSError(f"its jump host {last} says: {error.text}") from None

    def _proxy(self, command: str) -> socket.socket:
        """Start a ProxyCommand and return a socket to it.

        paramiko's ProxyCommand uses no shell, and does not notice that the command has ended.
        """
        ours, theirs = socket.socketpair()
        self._proxy_stderr = self._opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with theirs:
            process = subprocess.Popen(
                [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {command}"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._proxy_stderr,
                # With no terminal it cannot stop to ask anything.
                start_new_session=True,
            )
        self._opened.callback(_end, process)
        return ours

    def _proxy_error(self) -> str:
        if not self._proxy_stderr:
            return ""
        words = os.pread(self._proxy_stderr.fileno(), 4096, 0).decode(errors="replace").strip().rpartition("\n")[2]
        return words and f"its ProxyCommand says: {words}"


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
