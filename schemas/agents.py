"""This module lists the agents whose history Backlore reads, and the names that each goes by."""

import os
from typing import NamedTuple

from .errors import UsageError


class Agent(NamedTuple):
    provider: str
    hub_id: str
    label: str
    order: int
    # The variable in which it gives its session's id to the programs that it starts.
    session_variable: str = ""


# Through it, any other agent can join.
INBOX = "inbox"
# Each has a package of its provider's name in workers/providers, which knows all else about it.
AGENTS = {
    agent.provider: agent
    for agent in (
        Agent("codex", "codex", "Codex", 10, "CODEX_THREAD_ID"),
        Agent("claude", "claude-code", "Claude Code", 20, "CLAUDE_CODE_SESSION_ID"),
        Agent("dsh", "dsh", "DSH", 30),
        Agent("trae", "trae", "Trae", 40),
        Agent("gemini", "gemini", "Gemini CLI", 50),
        Agent("opencode", "opencode", "OpenCode", 60),
        Agent("copilot", "copilot", "Copilot CLI", 61, "COPILOT_AGENT_SESSION_ID"),
        Agent("pi", "pi", "Pi", 62, "PI_SESSION_ID"),
        Agent("qwen", "qwen", "Qwen Code", 63, "QWEN_CODE_SESSION_ID"),
        Agent("cline", "cline", "Cline", 64),
        Agent("kimi", "kimi", "Kimi Code", 65),
        Agent("cursor", "cursor", "Cursor", 66),
        Agent("vscode", "vscode", "Copilot Chat", 67),
        Agent(INBOX, INBOX, "通用接入", 90),
    )
}
_PROVIDERS = {name: agent.provider for agent in AGENTS.values() for name in (agent.provider, agent.hub_id)}


class Caller(NamedTuple):
    """A caller is the agent that is asking, as far as it says."""

    agent: str = "unknown"
    session: str | None = None

    @classmethod
    def from_environment(cls) -> "Caller":
        named = (cls(one.hub_id, os.environ.get(one.session_variable)) for one in AGENTS.values())
        return next((caller for caller in named if caller.session), cls())

    @classmethod
    def of_client(cls, name: str, session: str | None) -> "Caller":
        """Name an MCP client, whose own name has its agent's as whole words. A short name also starts other words."""
        words = "".join(character if character.isalnum() else "-" for character in f" {name.lower()} ")
        agent = next((one.hub_id for one in AGENTS.values() if f"-{one.hub_id}-" in words), name or "unknown")
        return cls(agent, session or cls.from_environment().session)


def provider_named(name: str) -> str | None:
    """Return the provider for any of an agent's names, or None."""
    return _PROVIDERS.get(name.strip().lower())


def required_provider(name: str) -> str:
    """Return the provider for any of an agent's names, or raise UsageError."""
    if provider := provider_named(name):
        return provider
    raise UsageError(f"{name!r} is not an agent.", f"Use one of {', '.join(a.hub_id for a in AGENTS.values())}.")


def session_name(provider: str, native_id: str) -> str:
    """Return the name by which users know a session."""
    return f"{AGENTS[provider].hub_id}:{native_id}"
