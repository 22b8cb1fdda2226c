"""This module knows how to resume each agent's sessions, and how to register Backlore in the agent."""

import json
import os
import shlex
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..engine.library import Library
from ..engine.model.sessions import Session, main_session
from ..schemas.agents import AGENTS, INBOX, provider_named
from ..schemas.disk import LocalDisk
from ..schemas.errors import BackloreError, UsageError
from ..schemas.facts import SourceState
from ..schemas.maintenance import Finding
from ..schemas.sources import LOG_ROLES
from ..schemas.text import UNSAFE
from ..workers.providers import PROVIDERS
from ..workers.providers.base import Home, Settings


class NotResumable(BackloreError):
    """No command can resume this session."""

    next_step = "`backlore handoff SESSION` writes a brief from which any agent can carry on."


def resume_command(library: Library, session: Session) -> str:
    """Return one line for a POSIX shell. For a sub-agent it resumes the session that ran it."""
    if (session := main_session(library.snapshot, session)).is_subagent:
        raise NotResumable(f"{session.name} is a sub-agent, and the store does not hold the session that ran it.")
    if not (words := PROVIDERS[session.provider].resume):
        origin = "the inbox" if session.provider == INBOX else AGENTS[session.provider].label
        raise NotResumable(f"No command resumes a session from {origin}.")
    command = shlex.join([*words, session.native_id])
    if session.cwd:
        command = f"{'cd --' if session.cwd.startswith('-') else 'cd'} {shlex.quote(session.cwd)} && {command}"
    if session.host:
        command = shlex.join(["ssh", "-t", "--", session.host, command])
    # Quotes keep a word whole, but neither stop it from being an option nor a terminal from acting on it.
    if session.native_id.startswith("-") or UNSAFE.search(command) or any(blank in command for blank in "\n\t"):
        raise NotResumable(f"The id or folder of {session.name} cannot be put safely on a command line.")
    return command


def resume_notes(library: Library, named: Session) -> Iterator[str]:
    """Yield what someone should know before they run the command that resumes a session."""
    session = main_session(library.snapshot, named)
    logs = [v.path for v in library.snapshot.archive.versions(session.id) if v.role in LOG_ROLES and not v.host]
    if session != named:
        yield f"{named.name} is a sub-agent; this resumes the session that ran it."
    if not any(map(os.path.exists, logs)) if logs else session.source_state == SourceState.MISSING:
        yield f"Its log is gone. First run: backlore restore {shlex.quote(session.name)}"
    if note := PROVIDERS[session.provider].resume_note:
        yield note


def status_notes(providers: Iterable[str]) -> list[str]:
    """Return what `status` has to say about these agents' logs."""
    return [note for name in providers if (note := PROVIDERS[name].status_note)]


def setup_steps(agent: str | None, program: str) -> dict[str, list[str]]:
    """Return, by each agent's label, the lines for a shell that register the MCP server and the skill."""
    known, store = _settings(), _store_named(dict(os.environ))
    if agent and provider_named(agent) not in known:
        next_step = f"Use one of {', '.join(AGENTS[name].hub_id for name in known)}; any MCP client can run the server."
        raise UsageError(f"There are no steps for {agent!r}.", next_step)
    return {
        AGENTS[name].label: [
            *PROVIDERS[name].registration([program, "mcp"], {"BACKLORE_HOME": store} if store else {}),
            f"mkdir -p {folder}/backlore && {shlex.quote(program)} setup --skill > {folder}/backlore/SKILL.md",
        ]
        for name, (*_, folder) in sorted(known.items())
        if not agent or name == provider_named(agent)
    }


def registration_findings() -> Iterator[Finding]:
    """Say of each agent that is used here whether it starts `backlore mcp`. Its settings are only read."""
    for provider, settings in _settings().items():
        if not os.path.isdir(settings.folder):
            continue
        name = AGENTS[provider].hub_id
        steps = f"`backlore setup {name}` shows how to register it."
        try:
            server = _own_server(Path(settings.file), settings.key)
        except (OSError, ValueError, AttributeError) as error:
            yield Finding("registration", "note", f"{name}: {settings.file} could not be read ({error}).", steps)
            continue
        if server is None:
            yield Finding("registration", "note", f"{name} cannot search the store: it has no such MCP server.", steps)
        elif not shutil.which(program := _command(server)[0]):
            yield Finding("registration", "problem", f"{name} starts {program}, which is not there.", steps)
        elif _store_named(server.get("env") or server.get("environment") or {}) != _store_named(dict(os.environ)):
            yield Finding("registration", "warning", f"{name} is given another BACKLORE_HOME than this shell.", steps)
        else:
            yield Finding("registration", "ok", f"{name} starts `backlore mcp`.")


def _settings() -> dict[str, Settings]:
    home = Home(os.path.expanduser("~"), os.environ, LocalDisk().names)
    return {name: settings for name, provider in PROVIDERS.items() if (settings := provider.settings(home))}


def _own_server(file: Path, key: str) -> dict[str, Any] | None:
    text = file.read_text("utf-8-sig") if file.exists() else ""
    document = tomllib.loads(text) if file.suffix == ".toml" else json.loads(text or "{}")
    for server in (document.get(key) or {}).values():
        command = _command(server)
        if "mcp" in command and any("backlore" in Path(word).name for word in command):
            return server
    return None


def _command(server: dict[str, Any]) -> list[str]:
    command = server.get("command") or ""
    return [*map(str, command if isinstance(command, list) else [command]), *map(str, server.get("args") or ())]


def _store_named(variables: dict[str, str]) -> str:
    home = str(variables.get("BACKLORE_HOME", "")).strip()
    return home and os.path.abspath(os.path.expanduser(home))
