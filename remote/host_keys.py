"""This module checks whether a host is the one that known_hosts names."""

import os
import shlex
import time
from base64 import b64encode
from fnmatch import fnmatchcase
from typing import NamedTuple

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from ..schemas.errors import HostFailed
from .settings import Settings, openssh

_AUTHORITY, _REVOKED = "@cert-authority", "@revoked"


class KnownKey(NamedTuple):
    name: str
    file: str
    # "", _AUTHORITY or _REVOKED
    marker: str
    kind: str
    key: str


def known_keys(settings: Settings) -> list[KnownKey]:
    """Return the host's entries in known_hosts. Like ssh, fall back on the name without its port."""
    known = _look_up(settings, settings.known_as)
    if settings.known_as != settings.key_name and all(entry.marker for entry in known):
        known += _look_up(settings, settings.key_name)
    return known


def prefer_known_kinds(transport: paramiko.Transport, known: list[KnownKey]) -> None:
    """Ask first for the kinds of key that are known.

    A host has keys of several kinds, and known_hosts may vouch for only one.
    """
    kinds = {entry.kind for entry in known if not entry.marker}
    options = transport.get_security_options()
    listed = [kind for kind in options.key_types if ("ssh-rsa" if "rsa" in kind else kind) in kinds]
    has_authority = any(entry.marker == _AUTHORITY for entry in known)
    certified = [f"{kind}-cert-v01@openssh.com" for kind in options.key_types if has_authority]
    options.key_types = list(dict.fromkeys([*certified, *listed, *options.key_types]))


def check_host_key(settings: Settings, key: paramiko.PKey, known: list[KnownKey]) -> None:
    """Raise HostFailed unless known_hosts vouches for the key or its signer, and revokes neither."""

    def markers(blob: str | None) -> set[str]:
        return {entry.marker for entry in known if entry.key == blob}

    of_key, of_signer = markers(key.get_base64()), markers(_signer(key, settings.key_name))
    name, login = settings.known_as, f"`ssh {shlex.quote(settings.destination)}`"
    if _REVOKED in of_key | of_signer:
        raise HostFailed(f"The host key of {name} is revoked ({key.fingerprint}).", "Ask whoever runs the host.")
    if "" in of_key or _AUTHORITY in of_signer:
        return
    if other := next((entry for entry in known if not entry.marker and entry.name == name), None):
        forget = shlex.join(["ssh-keygen", "-R", name, "-f", other.file])
        raise HostFailed(
            f"The host key of {name} has changed, to {key.fingerprint}. Someone may be listening in.",
            f"If you know why it changed, run `{forget}`, then {login}.",
        )
    next_step = f"Run {login} once, and accept the key if its fingerprint is right."
    if os.devnull in settings.known_hosts_files[:1]:
        next_step = f"Its UserKnownHostsFile is {os.devnull}. Name a real file in ~/.ssh/config, then run {login} once."
    raise HostFailed(f"The host key of {name} is unknown ({key.fingerprint}).", next_step)


def _look_up(settings: Settings, name: str) -> list[KnownKey]:
    """Find a name's keys by `ssh-keygen -F`, which knows hashed names and wildcards."""
    known = []
    for file in filter(os.path.isfile, settings.known_hosts_files):
        for line in openssh("ssh-keygen", "-F", name, "-f", file).stdout.splitlines():
            words = line.split() if line.lstrip().startswith("@") else ["", *line.split()]
            if len(words) >= 4 and not line.startswith("#"):
                known.append(KnownKey(name, file, words[0], *words[2:4]))
    return known


def _signer(key: paramiko.PKey, name: str) -> str | None:
    """Return the key that signed the host's certificate, if it showed one that is valid for this name now."""
    if not key.public_blob:
        return None
    shown = f"{key.public_blob.key_type} {b64encode(key.public_blob.key_blob).decode()}"
    try:
        certificate = serialization.load_ssh_public_identity(shown.encode())
        assert isinstance(certificate, serialization.SSHCertificate)
        certificate.verify_cert_signature()
    except (ValueError, InvalidSignature, UnsupportedAlgorithm):
        return None
    is_valid = (
        certificate.type == serialization.SSHCertificateType.HOST
        and certificate.valid_after <= time.time() < certificate.valid_before
        and not certificate.critical_options
        and any(fnmatchcase(name.encode(), principal) for principal in certificate.valid_principals)
    )
    signer = certificate.signature_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    return signer.split()[1].decode() if is_valid else None
