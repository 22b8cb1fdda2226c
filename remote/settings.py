"""This module asks OpenSSH how to reach a host. paramiko ignores `Include` and misreads some `Match` blocks."""

import os
import pwd
import re
import socket
import subprocess
from collections import defaultdict
from pathlib import Path

from ..schemas.errors import HostFailed

_TOOL_SECONDS = 10
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 20
_SSH_PORT = 22


class Settings:
    """The settings say how to reach one host. `destination` and `jump` are as `ssh -J jump destination` takes them."""

    def __init__(self, destination: str, jump: str = "") -> None:
        self.destination = destination
        resolved = openssh("ssh", "-G", "-T", *_config_options(), *(["-J", jump] if jump else []), "--", destination)
        if resolved.returncode:
            cause = " ".join(resolved.stderr.split())
            raise HostFailed(f"ssh cannot work out its settings: {cause}", "Correct ~/.ssh/config.")
        self._values: defaultdict[str, list[str]] = defaultdict(list)
        for line in resolved.stdout.splitlines():
            key, _, value = line.partition(" ")
            self._values[key].append(value)
        self.hostname, self.port, self.user = self._one("hostname"), int(self._one("port")), self._one("user")
        # What its keys are known by, and its certificate must name.
        self.key_name = self._one("hostkeyalias") or self.hostname
        self.proxy_jump, self.proxy_command = self._one("proxyjump"), self._expand(self._one("proxycommand"))
        self.identities_only = self._one("identitiesonly") == "yes"
        self.compression = self._one("compression") == "yes"
        self.identity_files = [self._path(file) for file in self._values["identityfile"]]
        self.certificate_files = [self._path(file) for file in self._values["certificatefile"]]
        self.connect_seconds = int(self._one("connecttimeout") or 0) or _CONNECT_SECONDS
        alive_seconds = int(self._one("serveraliveinterval") or 0) * int(self._one("serveralivecountmax") or 0)
        self.silence_seconds = alive_seconds or _SILENCE_SECONDS

    @property
    def known_as(self) -> str:
        """Return the host's name in known_hosts."""
        is_bare = self.port == _SSH_PORT or self._one("hostkeyalias")
        return self.key_name if is_bare else f"[{self.hostname}]:{self.port}"

    @property
    def known_hosts_files(self) -> list[str]:
        # ssh prints the paths unquoted, with a space between them.
        listed = (self._one("userknownhostsfile"), self._one("globalknownhostsfile"))
        return [self._path(file) for files in listed if files for file in re.split(r" (?=[/~])", files)]

    @property
    def agent_socket(self) -> str | None:
        named = self._values.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if named == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", named):
            return os.environ.get(named.lstrip("$"))
        return None if named == "none" else self._path(named)

    def _one(self, key: str) -> str:
        value = self._values.get(key, [""])[0]
        return "" if value == "none" else value

    def _expand(self, text: str) -> str:
        tokens = {
            "%": "%",
            "d": str(Path.home()),
            "h": self.hostname,
            "k": self.key_name,
            "l": socket.gethostname(),
            "n": self._one("host") or self.destination,
            "p": str(self.port),
            "r": self.user,
            "u": pwd.getpwuid(os.getuid()).pw_name,
        }
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def _path(self, text: str) -> str:
        path, accounts = os.path.expanduser(os.path.expandvars(self._expand(text))), f"{_account_home() / '.ssh'}/"
        return str(Path.home() / ".ssh" / path.removeprefix(accounts)) if path.startswith(accounts) else path


def openssh(*command: str) -> subprocess.CompletedProcess[str]:
    """Run an OpenSSH tool with no input and a time limit."""
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TOOL_SECONDS
        )
    except FileNotFoundError:
        raise HostFailed(f"There is no `{command[0]}` on this machine.", "Install the OpenSSH client.") from None
    except subprocess.TimeoutExpired:
        raise HostFailed(f"`{command[0]}` did not finish within {_TOOL_SECONDS} s.", "Check ~/.ssh/config.") from None


def _account_home() -> Path:
    return Path(pwd.getpwuid(os.getuid()).pw_dir)


def _config_options() -> list[str]:
    """Return options that make ssh read its config under $HOME, as Backlore does, and not the account's home."""
    if Path.home() == _account_home():
        return []
    config = Path.home() / ".ssh/config"
    return ["-F", str(config) if config.exists() else os.devnull]
