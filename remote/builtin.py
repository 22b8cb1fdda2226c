"""This module opens an SFTP session with paramiko's own transport, for a machine without `ssh`.

It connects directly, with keys from files or from the agent. For anything more it asks for OpenSSH.
"""

import getpass
import logging
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.auth_handler import AuthOnlyHandler
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey
from paramiko.pkey import UnknownKeyType
from paramiko.transport import ServiceRequestingTransport

from ..schemas.errors import HostFailed
from .settings import CONNECT_SECONDS, LOGIN_SECONDS, SILENCE_SECONDS
from .sftp import IN_FLIGHT_BYTES, Sftp

# To ignore one of these would take another route than the user chose, or trust another key.
_NEED_OPENSSH = ("ProxyJump", "ProxyCommand", "RevokedHostKeys", "HostKeyAlias")
_DEFAULT_KEYS = ("~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519")
# What a key file raises that is missing, needs a passphrase, or is of a type that only an agent can use.
_UNUSABLE_KEY = (OSError, ValueError, TypeError, UnsupportedAlgorithm, UnknownKeyType, paramiko.SSHException)
_INSTALL = "Install the OpenSSH client."
# Failures reach the user as errors. Without a handler, paramiko's thread would print their tracebacks as well.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


def connect(host: str, opened: ExitStack) -> tuple[str, Sftp]:
    """Return the host's address and an SFTP session, which lasts until `opened` is closed."""
    settings, client = _settings(host), opened.enter_context(paramiko.SSHClient())
    session: Future[Sftp] = Future()

    def open_session() -> None:
        try:
            session.set_result(_session(client, settings))
        except BaseException as error:
            session.set_exception(error)

    # On a thread, because a name lookup, an agent and paramiko's wait for a subsystem have no time limit.
    threading.Thread(target=open_session, daemon=True).start()
    try:
        if not wait([session], seconds := settings.as_int("connecttimeout") + LOGIN_SECONDS).done:
            raise TimeoutError(f"no answer within {seconds} s")
        return settings["hostname"], session.result()
    except paramiko.BadHostKeyException as error:
        raise HostFailed(
            f"The host key of {error.hostname} has changed, to {error.key.fingerprint}. Someone may be listening in.",
            "If you know why it changed, remove its line from known_hosts.",
        ) from None
    except (OSError, EOFError, ValueError, paramiko.SSHException) as error:
        transport = client.get_transport()
        cause = getattr(error, "strerror", None) or str(error) or "it hung up"
        if transport and transport.is_active() and not transport.initial_kex_done:
            cause = f"no answer within {settings['connecttimeout']} s"
        raise HostFailed(
            f"Cannot connect: {cause.rstrip('.')}.", "Check that the host is up and offers SFTP."
        ) from None


def _settings(host: str) -> paramiko.SSHConfigDict:
    user, _, name = host.rpartition("@")
    try:
        settings = paramiko.SSHConfig.from_text(_text("~/.ssh/config")).lookup(name)
        settings["port"] = str(int(settings.get("port", 22)))
        settings["connecttimeout"] = str(int(settings.get("connecttimeout", 0)) or CONNECT_SECONDS)
    # `Match exec` raises ImportError.
    except (OSError, ValueError, KeyError, ImportError, paramiko.SSHException) as error:
        raise HostFailed(f"~/.ssh/config cannot be read without `ssh`: {error}.", _INSTALL) from None
    for key in _NEED_OPENSSH:
        if settings.get(key.lower()) not in (None, "none"):
            raise HostFailed(f"Its {key} needs `ssh`, and there is none on this machine.", _INSTALL)
    settings.update({"user": user} if user else {})
    return settings


def _session(client: paramiko.SSHClient, settings: paramiko.SSHConfigDict) -> Sftp:
    known_hosts = settings.get("userknownhostsfile", "~/.ssh/known_hosts")
    _trust(client, _text(known_hosts))
    client.set_missing_host_key_policy(_Refuse(known_hosts))
    client.connect(
        settings["hostname"],
        settings.as_int("port"),
        auth_strategy=_Keys(settings),  # pyright: ignore[reportArgumentType]
        timeout=settings.as_int("connecttimeout"),
        compress=settings.get("compression") == "yes",
        # The default one asks for the login service again with each key, at which Go's servers hang up.
        transport_factory=ServiceRequestingTransport,  # pyright: ignore[reportArgumentType]
    )
    transport = client.get_transport()
    assert transport
    channel = transport.open_session(window_size=2 * IN_FLIGHT_BYTES)
    channel.invoke_subsystem("sftp")
    channel.settimeout(SILENCE_SECONDS)
    return Sftp(channel)


def _trust(client: paramiko.SSHClient, known_hosts: str) -> None:
    """Add the keys that are not revoked. paramiko's own reader fails at a line with a marker."""
    lines = [line.split() for line in known_hosts.splitlines()]
    revoked = {word for words in lines if words[:1] == ["@revoked"] for word in words[3:4]}
    for words in lines:
        if len(words) >= 3 and words[0][0] not in "#@" and words[2] not in revoked:
            with suppress(InvalidHostKey, ValueError, paramiko.SSHException):
                if entry := HostKeyEntry.from_line(" ".join(words)):
                    for name in entry.hostnames:
                        client.get_host_keys().add(name, words[1], entry.key)


class _Attempt(AuthOnlyHandler):
    """This handler tries one key, and keeps one event for the answer.

    paramiko's own makes that event after it has sent the request, and so misses a quick answer.
    """

    def __setattr__(self, name: str, value: object) -> None:
        if name == "auth_event":
            value = vars(self).get(name) or threading.Event()
        super().__setattr__(name, value)


class _Keys:
    """This login tries keys alone. paramiko's own asks on the terminal when a host wants a second factor."""

    def __init__(self, settings: paramiko.SSHConfigDict) -> None:
        self._settings = settings

    def authenticate(self, transport: ServiceRequestingTransport) -> None:
        transport.ensure_session()
        user = self._settings.get("user") or getpass.getuser()
        for key in self._keys():
            transport.auth_handler = _Attempt(transport)
            with suppress(paramiko.SSHException):
                transport.auth_publickey(user, key)
            if transport.is_authenticated():
                return
            if not transport.is_active():
                break
        raise HostFailed(
            f"{self._settings['hostname']} accepts no key for {user}, and Backlore never asks for a password.",
            "Load your key into the agent, or name it as IdentityFile in ~/.ssh/config.",
        )

    def _keys(self) -> Iterator[paramiko.PKey]:
        for file in self._settings.get("identityfile", _DEFAULT_KEYS):
            with suppress(*_UNUSABLE_KEY):
                yield paramiko.PKey.from_path(file)
        # An agent that cannot be reached has no keys.
        with suppress(OSError, paramiko.SSHException), closing(paramiko.Agent()) as agent:
            yield from agent.get_keys()


class _Refuse(paramiko.MissingHostKeyPolicy):
    def __init__(self, known_hosts: str) -> None:
        self._known_hosts = known_hosts

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        line = f"{hostname} {key.get_name()} {key.get_base64()}"
        if re.search(rf"^\s*@revoked\s.*{re.escape(key.get_base64())}", _text(self._known_hosts), re.MULTILINE):
            raise HostFailed(
                f"The host key of {hostname} is revoked ({key.fingerprint}).", "Ask whoever runs the host."
            )
        raise HostFailed(
            f"The host key of {hostname} is unknown ({key.fingerprint}).",
            f"If that fingerprint is right, add the line `{line}` to {self._known_hosts}.",
        )


def _text(file: str) -> str:
    path = Path(file).expanduser()
    return path.read_text("utf-8-sig", "replace") if path.exists() else ""
