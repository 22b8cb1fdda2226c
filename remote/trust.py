"""Who is at each end: the host's key against known_hosts, and the user's keys from the agent and from files."""

import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from ..schemas.errors import HostFailed
from .settings import Settings, openssh

# What a key file raises that is missing, needs a passphrase, or is of a type that only an agent can use.
_UNUSABLE_KEY = (OSError, ValueError, TypeError, UnsupportedAlgorithm, UnknownKeyType, paramiko.SSHException)


class KnownKey(NamedTuple):
    file: str
    # "", "@revoked" or "@cert-authority"
    marker: str
    kind: str
    key: str


def known_keys(settings: Settings) -> list[KnownKey]:
    """By `ssh-keygen -F`, which knows hashed names and wildcards."""
    known = []
    for file in filter(os.path.isfile, settings.known_hosts_files):
        for line in openssh("ssh-keygen", "-F", settings.known_as, "-f", file).stdout.splitlines():
            words = line.split() if line.lstrip().startswith("@") else ["", *line.split()]
            if len(words) >= 4 and not line.startswith("#"):
                known.append(KnownKey(file, words[0], *words[2:4]))
    return known


def prefer_known_kinds(transport: paramiko.Transport, known: list[KnownKey]) -> None:
    """A host has keys of several kinds, and known_hosts may hold only one."""
    kinds = {entry.kind for entry in known if not entry.marker}
    options = transport.get_security_options()
    options.key_types = sorted(options.key_types, key=lambda kind: ("ssh-rsa" if "rsa" in kind else kind) not in kinds)


def check_host_key(settings: Settings, key: paramiko.PKey, known: list[KnownKey]) -> None:
    markers = {entry.marker for entry in known if entry.key == key.get_base64()}
    name, login = settings.known_as, f"`ssh {shlex.quote(settings.destination)}`"
    if "@revoked" in markers:
        raise HostFailed(f"The host key of {name} is revoked ({key.fingerprint}).", "Ask whoever runs the host.")
    if "" in markers:
        return
    if other := next((entry for entry in known if not entry.marker), None):
        forget = shlex.join(["ssh-keygen", "-R", name, "-f", other.file])
        raise HostFailed(
            f"The host key of {name} has changed, to {key.fingerprint}. Someone may be listening in.",
            f"If you know why it changed, run `{forget}`, then {login}.",
        )
    next_step = f"Run {login} once, and accept the key if its fingerprint is right."
    if any(entry.marker == "@cert-authority" for entry in known):
        next_step = "Backlore cannot check host certificates. Add the host's own key to known_hosts."
    raise HostFailed(f"The host key of {name} is unknown ({key.fingerprint}).", next_step)


def log_in(transport: paramiko.Transport, settings: Settings) -> None:
    with closing(_Agent(settings.agent_socket)) as agent:
        for key in _user_keys(settings, agent):
            with suppress(paramiko.SSHException):
                transport.auth_publickey(settings.user, key)
            if transport.is_authenticated():
                return
            if not transport.is_active():
                break
    raise HostFailed(
        f"{settings.hostname} accepts no key for {settings.user}, and Backlore never asks for a password.",
        "Load your key with `ssh-add`, or name it as IdentityFile in ~/.ssh/config.",
    )


def _user_keys(settings: Settings, agent: AgentSSH) -> Iterator[paramiko.PKey]:
    """The configured identities come first, since a host allows only a few attempts."""
    in_agent = {key.get_base64(): key for key in agent.get_keys()}
    for file in settings.identity_files:
        with suppress(OSError, IndexError, KeyError, ValueError):
            yield in_agent.pop(Path(file.removesuffix(".pub") + ".pub").read_text().split()[1])
            continue
        with suppress(*_UNUSABLE_KEY):
            yield paramiko.PKey.from_path(file)
    if not settings.identities_only:
        yield from in_agent.values()


class _Agent(AgentSSH):
    """paramiko's own Agent knows no IdentityAgent. One that cannot be reached has no keys."""

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        if path:
            with suppress(OSError, paramiko.SSHException):
                self._socket.connect(path)
                self._connect(self._socket)  # pyright: ignore[reportAttributeAccessIssue]

    def close(self) -> None:
        self._socket.close()
