"""This module knows which agents are used here, how each is to start Backlore, and whether it does."""

import json
import os
import shlex
import tomllib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ..schemas import system
from ..schemas.agents import AGENTS, provider_named
from ..schemas.errors import ConfigError, UsageError
from ..schemas.maintenance import Finding
from ..workers.providers import LOG_VARIABLES, PROVIDERS
from ..workers.providers.base import Settings
from ..workers.providers.setup import Installation, Launch
from .agents import local_home
from .installing import changes

# These decide where the store, the config and the board lie.
_STORE_VARIABLES = ("BACKLORE_HOME", "DSH_AGENT_CONTEXT_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME")
FOLDER_VARIABLES = (*_STORE_VARIABLES, *LOG_VARIABLES)


class Registration(NamedTuple):
    label: str
    folder: str
    installation: Installation


def launch_of(program: str, skill: str) -> Launch:
    """Say how to start this Backlore. An agent may have another PATH than the shell, and may filter variables."""
    variables = _folders_named(dict(os.environ), FOLDER_VARIABLES)
    return Launch(system.program_path(program), variables, skill, version("backlore"))


def setup_steps(agent: str | None, launch: Launch) -> dict[str, list[str]]:
    """Return, by each agent's label, the lines for a shell that register the MCP server and the skill."""
    return {
        AGENTS[name].label: [
            *PROVIDERS[name].registration([launch.program, "mcp"], launch.variables),
            f"mkdir -p {folder}/backlore && {shlex.quote(launch.program)} setup --skill > {folder}/backlore/SKILL.md",
        ]
        for name, (*_, folder) in sorted(_settings(agent).items())
    }


def registrations(agent: str | None, launch: Launch) -> list[Registration]:
    """Return what to write for one agent, or for each that has a folder or a command here."""
    return [
        Registration(AGENTS[name].label, settings.folder, installation)
        for name, settings in _settings(agent).items()
        if agent or os.path.isdir(settings.folder) or any(map(system.find_program, PROVIDERS[name].resume[:1]))
        if (installation := PROVIDERS[name].installation(local_home(), launch))
    ]


def registration_findings(launch: Launch) -> Iterator[Finding]:
    """Say of each agent that is used here whether it starts Backlore. Its settings are only read."""
    for provider, settings in _settings(None).items():
        if os.path.isdir(settings.folder):
            name = AGENTS[provider].hub_id
            try:
                by_hand = _registered_by_hand(settings)
                level, text = by_hand if by_hand[0] == "problem" else _applied(provider, launch) or by_hand
            except (OSError, ValueError, AttributeError, ConfigError) as error:
                level, text = "note", f"has settings that could not be read ({error})."
            steps = "" if level == "ok" else f"Run `backlore setup --apply {name}`."
            yield Finding("registration", level, f"{name} {text}", steps)  # pyright: ignore[reportArgumentType]


def _applied(provider: str, launch: Launch) -> tuple[str, str] | None:
    installation = PROVIDERS[provider].installation(local_home(), launch)
    if not installation or not any(not change.is_shared for change in changes(installation, remove=True)):
        return None
    if stale := next(changes(installation, remove=False), None):
        return "warning", f"is set up for another program, store or release than this shell's: see {stale.path}."
    return "ok", f"starts Backlore. {installation.note}".strip()


def _registered_by_hand(settings: Settings) -> tuple[str, str]:
    if (server := _own_server(Path(settings.file), settings.key)) is None:
        return "note", "cannot search the store: it has no such MCP server."
    if not system.find_program(program := _command(server)[0]):
        return "problem", f"starts {program}, which is not there."
    given = server.get("env") or server.get("environment") or {}
    if _folders_named(given, _STORE_VARIABLES[:1]) != _folders_named(dict(os.environ), _STORE_VARIABLES[:1]):
        return "warning", "is given another BACKLORE_HOME than this shell."
    return "ok", "starts `backlore mcp`."


def _settings(agent: str | None) -> dict[str, Settings]:
    known = {name: settings for name, provider in PROVIDERS.items() if (settings := provider.settings(local_home()))}
    if agent and provider_named(agent) not in known:
        next_step = f"Use one of {', '.join(AGENTS[name].hub_id for name in known)}; any MCP client can run the server."
        raise UsageError(f"There are no steps for {agent!r}.", next_step)
    return {name: settings for name, settings in known.items() if not agent or name == provider_named(agent)}


def _own_server(file: Path, key: str) -> dict[str, Any] | None:
    if file.suffix not in (".toml", ".json") or not file.exists():
        return None
    text = file.read_text("utf-8-sig")
    document = tomllib.loads(text) if file.suffix == ".toml" else json.loads(text or "{}")
    for server in (document.get(key) or {}).values():
        command = _command(server)
        if "mcp" in command and any("backlore" in Path(word).name for word in command):
            return server
    return None


def _command(server: dict[str, Any]) -> list[str]:
    command = server.get("command") or ""
    return [*map(str, command if isinstance(command, list) else [command]), *map(str, server.get("args") or ())]


def _folders_named(variables: dict[str, str], names: tuple[str, ...]) -> dict[str, str]:
    given = {name: str(variables.get(name, "")).strip() for name in names}
    return {name: os.path.abspath(os.path.expanduser(value)) for name, value in given.items() if value}
