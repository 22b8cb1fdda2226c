"""This module asks `ssh` how it would reach a host, and builds the command that does so unattended."""

import os
import re
import subprocess
from pathlib import Path

from ..schemas.errors import HostFailed
from ..schemas.system import account_home, command_line, require_program, without_terminal

CONNECT_SECONDS = 10
LOGIN_SECONDS = 20
SILENCE_SECONDS = 20
_RESOLVE_SECONDS = 10
_JUMPS = 8
# These overrule the user's config, for the host and for each of its jump hosts.
_UNATTENDED = (
    "BatchMode=yes",
    "LogLevel=ERROR",
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    # These three would write to known_hosts or to the agent.
    "UpdateHostKeys=no",
    "CheckHostIP=no",
    "AddKeysToAgent=no",
    # A shared connection may have been made with any host key, and one of ours would end under its other users.
    "ControlPath=none",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "Tunnel=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
)
# Not every ssh knows these, so they are turned off only where they are on.
_OFF_IF_ON = ("forkafterauthentication", "stdinnull", "gssapidelegatecredentials")
_PATH_LISTS = ("userknownhostsfile", "globalknownhostsfile")
_PATHS = (*_PATH_LISTS, "identityfile", "certificatefile", "identityagent", "revokedhostkeys")
_JUMP_HOST = re.compile(r"(?:ssh://)?(?:(?P<user>.*)@)?\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")


class Settings:
    """The settings say how to reach one host. `options` are those of `ssh`, and overrule the config."""

    def __init__(self, host: str, *options: str) -> None:
        self._host, self._options = host, list(options)
        # ssh looks for ~ in the account's home. Backlore follows $HOME, as it does for everything else.
        self._is_home_moved = Path.home() != account_home()
        config = Path.home() / ".ssh/config"
        own_config = ["-F", str(config) if config.exists() else "none"] if self._is_home_moved else []
        self._resolved = _resolve(host, *own_config, *options)
        self._values = dict(self._resolved)
        self.hostname = self._one("hostname")
        self.connect_seconds = int(self._one("connecttimeout") or 0) or CONNECT_SECONDS
        self._alive_interval = int(self._one("serveraliveinterval") or 0)
        self.silence_seconds = self._alive_interval * int(self._one("serveralivecountmax") or 0) or SILENCE_SECONDS
        self.keeps_no_host_keys = self._one("userknownhostsfile") in ("", "/dev/null", os.devnull)

    def command(self, *options: str, jumps_left: int = _JUMPS) -> list[str]:
        """Return the `ssh` command that logs in with these further options."""
        settings = [
            *_UNATTENDED,
            *(f"{key}=no" for key in _OFF_IF_ON if self._one(key) == "yes"),
            f"ConnectTimeout={self.connect_seconds}",
            # So that ssh gives up by itself if Backlore is killed.
            f"ServerAliveInterval={self._alive_interval or SILENCE_SECONDS}",
            *self._jump(jumps_left),
            *(self._moved_config() if self._is_home_moved else []),
        ]
        no_config = ["-F", "none"] if self._is_home_moved else []
        flags = [*no_config, *self._options, *options, *(f"-o{each}" for each in settings)]
        return [require_program("ssh"), *flags, "--", self._host]

    def _jump(self, jumps_left: int) -> list[str]:
        """Return ProxyJump as a ProxyCommand, because ssh hands none of its options on to a jump host."""
        tokens = {"%": "%", "h": self.hostname, "n": self._host, "p": self._one("port"), "r": self._one("user")}
        hops = re.sub("%([%hnpr])", lambda token: tokens[token[1]], self._one("proxyjump"))
        if not hops:
            return []
        if not jumps_left:
            raise HostFailed("Its jump hosts lead in a circle.", "Correct ProxyJump in ~/.ssh/config.")
        earlier, _, last = hops.rpartition(",")
        hop = _JUMP_HOST.fullmatch(last)
        assert hop
        named = [f"-{flag}{value}" for flag, value in (("l", hop["user"]), ("p", hop["port"])) if value]
        settings = Settings(hop["host"], *named)
        if earlier:
            settings._values["proxyjump"] = earlier
        command = settings.command("-W", f"[{self.hostname}]:{self._one('port')}", jumps_left=jumps_left - 1)
        return [f"ProxyCommand={command_line(command).replace('%', '%%')}", "ProxyUseFdpass=no"]

    def _moved_config(self) -> list[str]:
        """Return all that the config sets, and the default files, with their paths led from ~ to $HOME."""
        defaults, settings = _resolve(self._host, "-F", "none"), []
        for key, value in self._resolved:
            if key in _PATHS and value != "none":
                # ssh prints the paths unquoted, with a space between them.
                paths = re.split(r" (?=[/~]|__PROGRAMDATA__|[A-Za-z]:)", value) if key in _PATH_LISTS else [value]
                settings.append(f"{key}=" + " ".join(f'"{_moved(path)}"' for path in paths))
            elif key == "hostname":
                settings.append(f"{key}={value.replace('%', '%%')}")
            elif (key, value) not in defaults and key not in ("host", "proxyjump", "sessiontype", "setenv"):
                settings.append(f"{key}={value}")
        return settings

    def _one(self, key: str) -> str:
        value = self._values.get(key, "")
        return "" if value == "none" else value


def _resolve(host: str, *options: str) -> list[tuple[str, str]]:
    """Return the settings that `ssh -G` prints. It connects to nothing."""
    try:
        resolved = subprocess.run(
            [require_program("ssh"), "-G", "-T", *options, "--", host],
            # A pipe, because Windows's ssh hangs when it reads from NUL.
            input=b"",
            capture_output=True,
            timeout=_RESOLVE_SECONDS,
            **without_terminal(),
        )
    except subprocess.TimeoutExpired:
        raise HostFailed(f"`ssh -G` did not finish within {_RESOLVE_SECONDS} s.", "Check ~/.ssh/config.") from None
    if resolved.returncode:
        cause = " ".join(resolved.stderr.decode(errors="replace").split())
        raise HostFailed(f"ssh cannot work out its settings: {cause}", "Correct ~/.ssh/config.")
    lines = (line.decode(errors="surrogateescape").partition(" ") for line in resolved.stdout.splitlines())
    return [(key, value) for key, _, value in lines]


def _moved(path: str) -> str:
    path, home = path.replace(os.sep, "/"), Path.home().as_posix()
    accounts = re.escape(account_home().as_posix())
    return re.sub(rf"^(?:~|%d|\$HOME|{accounts}(?=/\.ssh/))(?=/)", lambda _: home, path)
