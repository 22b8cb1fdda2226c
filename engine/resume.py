"""The shell command that takes a session up again in its own agent."""

import shlex

from ..schemas.agents import AGENTS
from ..schemas.errors import BackloreError
from ..schemas.facts import Scope
from ..schemas.text import UNSAFE
from .sessions import Session, select_sessions
from .store.snapshot import Snapshot

_COMMANDS = {
    "codex": ["codex", "resume"],
    "claude": ["claude", "--resume"],
    "dsh": ["dsh", "--profile", "tui", "--resume"],
    "gemini": ["gemini", "--resume"],
    "opencode": ["opencode", "--session"],
}


class NotResumable(BackloreError):
    next_step = "`backlore handoff SESSION` writes a brief from which any agent can carry on."


def main_session(snapshot: Snapshot, session: Session) -> Session:
    """The session itself; for a sub-agent, the one in which a person started it."""
    passed = set()
    while session.scope == Scope.SUBAGENT:
        passed.add(session.id)
        parents = select_sessions(snapshot, "s.key = ?", (session.parent_key,))
        if not parents or parents[0].id in passed:
            raise NotResumable(f"{session.name} is a sub-agent, and the store does not hold the session that ran it.")
        session = parents[0]
    return session


def resume_command(snapshot: Snapshot, session: Session) -> str:
    """One line for a POSIX shell. NotResumable says why there is none."""
    session = main_session(snapshot, session)
    if session.provider not in _COMMANDS:
        origin = "the inbox" if session.provider == "inbox" else AGENTS[session.provider].label
        raise NotResumable(f"No command resumes a session from {origin}.")
    command = shlex.join([*_COMMANDS[session.provider], session.native_id])
    if session.cwd:
        command = f"cd {'-- ' * session.cwd.startswith('-')}{shlex.quote(session.cwd)} && {command}"
    if session.host:
        command = shlex.join(["ssh", "-t", "--", session.host, command])
    # Quotes keep a word whole, but neither stop it from being an option nor a terminal from acting on it.
    if session.native_id.startswith("-") or UNSAFE.search(command) or any(blank in command for blank in "\n\t"):
        raise NotResumable(f"The id or folder of {session.name} cannot be put safely on a command line.")
    return command
