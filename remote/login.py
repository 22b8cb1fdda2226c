"""This module logs in with the user's keys, from the agent and from files. It never asks anything."""

import copy
import io
import os
import socket
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from paramiko.agent import AgentKey, AgentSSH

from ..schemas.errors import HostFailed
from .settings import Settings, openssh

# What a key file raises that is missing, needs a passphrase, or is of a type that only an agent can use.
_UNUSABLE_KEY = (OSError, ValueError, TypeError, UnsupportedAlgorithm, paramiko.SSHException)


def log_in(transport: paramiko.Transport, settings: Settings) -> None:
    """Try the user's keys in turn, and raise HostFailed if the host accepts none."""
    with closing(_Agent(settings.agent_socket)) as agent:
        for key in _user_keys(settings, list(agent.get_keys())):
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


def _user_keys(settings: Settings, in_agent: list[AgentKey]) -> Iterator[paramiko.PKey]:
    """Yield the keys to try. The configured identities come first, since a host allows only a few attempts."""
    for file in settings.identity_files:
        certificates = list(_lines(settings.certificate_files or [f"{file.removesuffix('.pub')}-cert.pub"]))
        fingerprint = _fingerprint(file) if in_agent else None
        loaded = [
            key
            for key in in_agent
            if key.fingerprint == fingerprint or any(b64encode(key.blob).decode() in line for line in certificates)
        ]
        in_agent = [key for key in in_agent if not any(key is other for other in loaded)]
        yield from loaded
        if key := _from_file(file):
            if not loaded:
                yield key
            yield from _certified(key, certificates)
    if not settings.identities_only:
        yield from in_agent


def _fingerprint(identity_file: str) -> str | None:
    """Return a key's fingerprint. Either half of the pair tells it, the private one without its passphrase."""
    for file in filter(os.path.isfile, (f"{identity_file}.pub", identity_file)):
        if words := openssh("ssh-keygen", "-l", "-f", file).stdout.split():
            return words[1]
    return None


def _from_file(file: str) -> paramiko.PKey | None:
    """Load a key by way of OpenSSH's own format, since paramiko does not read the PKCS #8 files that ssh does."""
    with suppress(*_UNUSABLE_KEY):
        text = Path(file).read_bytes()
        if b"BEGIN OPENSSH" not in text:
            text = serialization.load_pem_private_key(text, None).private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
            )
        kind = serialization.load_ssh_private_key(text, None, unsafe_skip_rsa_key_validation=True).public_key()
        name = kind.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).split()[0]
        classes = {b"ssh-rsa": paramiko.RSAKey, b"ssh-ed25519": paramiko.Ed25519Key}
        return classes.get(name, paramiko.ECDSAKey).from_private_key(io.StringIO(text.decode()))
    return None


def _certified(key: paramiko.PKey, certificates: list[str]) -> Iterator[paramiko.PKey]:
    for certificate in certificates:
        with suppress(ValueError):
            (certified := copy.copy(key)).load_certificate(certificate)
            yield certified


def _lines(files: list[str]) -> Iterator[str]:
    for file in files:
        with suppress(OSError, ValueError):
            yield Path(file).read_text("utf-8").strip()


class _Agent(AgentSSH):
    """This client talks to the agent at a given socket, since paramiko's own knows no IdentityAgent.

    One that cannot be reached has no keys.
    """

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        if path:
            with suppress(OSError, paramiko.SSHException):
                self._socket.connect(path)
                self._connect(self._socket)  # pyright: ignore[reportAttributeAccessIssue]

    def close(self) -> None:
        self._socket.close()
