"""This module says in which folders of this machine each agent's logs are looked for, and why a configured one has
none.
"""

import glob
import os
from pathlib import Path

from ..schemas import system
from ..schemas.agents import AGENTS, INBOX, provider_named
from ..schemas.config import Config
from ..schemas.disk import LocalDisk
from ..schemas.errors import ConfigError
from ..schemas.places import Places
from ..schemas.sources import LOG_ROLES
from ..schemas.system import host_drives
from ..workers.providers import PROVIDERS
from ..workers.providers.base import Home, Search
from .standstill import Listing

_LEVELS_UP, _CHILDREN_TRIED = 5, 200


def local_roots(places: Places, config: Config, listing: Listing | None = None) -> dict[str, list[str]]:
    """Return each provider's own folders and those that the config adds."""
    asked = listing or Listing()
    home = Home(system.slashed(os.path.expanduser("~")), asked.environment, asked.names, system.slashed(places.hub))
    added = configured_roots(places, config)
    return {
        name: list(dict.fromkeys([*map(_absolute, provider.roots(home)), *added.get(name, ())]))
        for name, provider in PROVIDERS.items()
    }


def configured_roots(places: Places, config: Config) -> dict[str, list[str]]:
    roots: dict[str, list[str]] = {}
    for agent, typed in config.roots.items():
        if not (name := provider_named(agent)):
            raise ConfigError(f"config.toml: [roots] names {agent!r}, which is none of {', '.join(PROVIDERS)}.")
        roots.setdefault(name, []).extend(_absolute(places.config.parent / os.path.expanduser(root)) for root in typed)
    return roots


def root_warnings(places: Places, config: Config) -> list[str]:
    """Return a warning for each folder under [roots] in which no log is found, with the likely cause."""
    return [
        f"config.toml: [roots] names {root} for {AGENTS[provider].hub_id}, but {_why_empty(provider, root)}"
        for provider, roots in configured_roots(places, config).items()
        for root in roots
        if not _has_logs(provider, root)
    ]


def windows_side_roots(places: Places, config: Config) -> dict[str, list[str]]:
    """Return the folders of logs that WSL can reach in Windows's profiles, and that no sync reads yet."""
    disk, found = LocalDisk(), dict[str, list[str]]()
    profiles = [f"{drive}/Users/{name}" for drive in host_drives() for name in disk.names(f"{drive}/Users")]
    for name, known in local_roots(places, config).items():
        read = set(map(os.path.realpath, known))
        for profile in profiles if name != INBOX else ():
            for root in PROVIDERS[name].roots(Home(profile, {}, disk.names)):
                if os.path.realpath(root) not in read and _has_logs(name, root):
                    found.setdefault(name, []).append(root)
    return found


def _why_empty(provider: str, root: str) -> str:
    if not os.path.exists(root):
        if glob.has_magic(root):
            return "patterns are not expanded there. List each folder."
        return "it does not exist. Correct it, or mount its disk."
    above = map(system.slashed, Path(root).parents[:_LEVELS_UP])
    below = (f"{root}/{name}" for name in LocalDisk().names(root)[:_CHILDREN_TRIED])
    if better := next((folder for folder in (*above, *below) if _has_logs(provider, folder)), None):
        return f"it is not the agent's own folder. Name {better} instead."
    return "it holds no log of that agent."


def _has_logs(provider: str, root: str) -> bool:
    search = Search(LocalDisk(), [root], lambda info: None, lambda warning: None)
    return any(source.role in LOG_ROLES for source in PROVIDERS[provider].discover(search))


def _absolute(path: str | Path) -> str:
    return system.slashed(os.path.abspath(os.path.expanduser(path)))
