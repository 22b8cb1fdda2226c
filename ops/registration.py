"""Finds out whether each agent is set up to start `backlore mcp`. The agents' settings are only read."""

import json
import os
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..schemas.agents import AGENTS
from ..schemas.maintenance import Finding


class _Settings(NamedTuple):
    """Where an agent keeps its user's MCP servers."""

    provider: str
    # Exists if the agent is used here.
    folder: Path
    file: Path
    key: str


def registration_findings() -> Iterator[Finding]:
    for settings in (settings for settings in _settings() if settings.folder.is_dir()):
        name = AGENTS[settings.provider].hub_id
        steps = f"`backlore setup {name}` shows how to register it."
        try:
            server = _own_server(settings)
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


def _settings() -> list[_Settings]:
    def folder(variable: str, default: str) -> Path:
        return Path(os.environ.get(variable, "").strip() or default).expanduser()

    codex, gemini = folder("CODEX_HOME", "~/.codex"), folder("GEMINI_CLI_HOME", "~") / ".gemini"
    claude, opencode = folder("CLAUDE_CONFIG_DIR", "~/.claude"), folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
    return [
        _Settings("claude", claude, folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json", "mcpServers"),
        _Settings("codex", codex, codex / "config.toml", "mcp_servers"),
        _Settings("gemini", gemini, gemini / "settings.json", "mcpServers"),
        _Settings("opencode", opencode, opencode / "opencode.json", "mcp"),
    ]


def _own_server(settings: _Settings) -> dict[str, Any] | None:
    if not settings.file.exists():
        return None
    text = settings.file.read_text("utf-8-sig")
    document = tomllib.loads(text) if settings.file.suffix == ".toml" else json.loads(text or "{}")
    for server in (document.get(settings.key) or {}).values():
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
