"""This module knows how to resume each agent's sessions, also in another agent."""

import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from ..engine.library import Library
from ..engine.model.sessions import Session, main_session
from ..schemas import system
from ..schemas.agents import AGENTS, INBOX, required_provider, session_name
from ..schemas.disk import LocalDisk
from ..schemas.errors import BackloreError, UsageError
from ..schemas.facts import SourceState
from ..schemas.places import replacing
from ..schemas.recall import Continued
from ..schemas.sources import LOG_ROLES
from ..schemas.text import UNSAFE
from ..workers.providers import PROVIDERS
from ..workers.providers.base import Home, Provider


class NotResumable(BackloreError):
    """No command can resume this session."""

    next_step = "`backlore handoff SESSION` writes a brief from which any agent can carry on."


def resume_command(library: Library, session: Session) -> str:
    """Return one line for the user's shell. For a sub-agent it resumes the session that ran it."""
    if (session := main_session(library.snapshot, session)).is_subagent:
        raise NotResumable(f"{session.name} is a sub-agent, and the store does not hold the session that ran it.")
    if not can_resume(library, session):
        provider = PROVIDERS[session.provider]
        origin = "the inbox" if session.provider == INBOX else AGENTS[session.provider].label
        problem = f"No command resumes {'this' if provider.resume else 'a'} session from {origin}."
        raise NotResumable(f"{problem} {provider.resume_note}".strip())
    return _command_line(session.provider, session.native_id, session.cwd, session.host)


def continue_session(library: Library, session: Session, agent: str, budget: int) -> Continued:
    """Write a new session of another agent that holds this one's conversation."""
    provider, copy = required_provider(agent), library.continuation(session, budget)
    if session.host or not os.path.isdir(copy.cwd):
        copy.cwd = os.getcwd()
    if not (log := PROVIDERS[provider].new_log(local_home(), copy)):
        able = " or ".join(continuing_agents())
        raise UsageError(
            f"No session can be written for {AGENTS[provider].label}.", f"Use {able}, or `backlore handoff`."
        )
    command, path = _command_line(provider, copy.id, copy.cwd, None), Path(log[0])
    # The id is new, so no file has this name.
    with replacing(path) as file:
        file.write(msgspec.json.Encoder().encode_lines(log[1]))
    return Continued(session_name(provider, copy.id), copy.source, str(path), copy.cwd, command, copy.left_out_turns)


def continuing_agents() -> dict[str, str]:
    """Return the agents for which a session can be written, with their labels."""
    able = (AGENTS[name] for name, one in PROVIDERS.items() if type(one).new_log is not Provider.new_log)
    return {agent.hub_id: agent.label for agent in able}


def local_home() -> Home:
    return Home(system.slashed(os.path.expanduser("~")), os.environ, LocalDisk().names)


def _invocation(provider: str, native_id: str, cwd: str | None, host: str | None) -> tuple[list[str], str | None]:
    """Return the arguments that resume a session from this machine, and the folder to run them in."""
    arguments = PROVIDERS[provider].resume_arguments(native_id)
    return (["ssh", "-t", "--", host, system.posix_line(arguments, cwd)], None) if host else (arguments, cwd)


def _command_line(provider: str, native_id: str, cwd: str | None, host: str | None) -> str:
    command = system.shell_line(*_invocation(provider, native_id, cwd, host))
    # Quotes keep a word whole, but neither stop it from being an option nor a terminal from acting on it.
    if not command or native_id.startswith("-") or UNSAFE.search(command) or any(blank in command for blank in "\n\t"):
        name = session_name(provider, native_id)
        raise NotResumable(f"The id or folder of {name} cannot be put safely on a command line.")
    return command


def can_resume(library: Library, session: Session) -> bool:
    log = library.snapshot.value("SELECT file FROM session_details WHERE id = ?", (session.id,))
    return PROVIDERS[session.provider].can_resume(log or "") and not session.is_subagent


def launch(library: Library, named: Session) -> tuple[list[str], str]:
    """Return the arguments that resume a session and the folder to run them in, if both are there."""
    # This raises if the session cannot be resumed.
    resume_command(library, named)
    session = main_session(library.snapshot, named)
    arguments, folder = _invocation(session.provider, session.native_id, session.cwd, session.host)
    folder = folder or os.getcwd()
    if not (program := system.find_program(arguments[0])):
        raise NotResumable(f"`{arguments[0]}` is not installed here, or not on the PATH.")
    if not system.takes_safely(program, arguments):
        raise NotResumable(f"The id of {session.name} cannot be passed safely to {program}.")
    if not os.path.isdir(folder):
        raise NotResumable(
            f"The folder of {session.name} is gone: {folder}.", f"Make it again. {NotResumable.next_step}"
        )
    return arguments, folder


def session_without_log(library: Library, named: Session) -> Session | None:
    """Return the session that would be resumed, if its log is gone from this machine."""
    session = main_session(library.snapshot, named)
    logs = [v.path for v in library.snapshot.archive.versions(session.id) if v.role in LOG_ROLES and not v.host]
    is_gone = not any(map(os.path.exists, logs)) if logs else session.source_state == SourceState.MISSING
    return session if is_gone else None


def restore_command(session: Session) -> str:
    return f"backlore restore {shlex.quote(session.name)}"


def resume_notes(library: Library, named: Session, *, is_restored: bool = False) -> Iterator[str]:
    """Yield what someone should know before they run the command that resumes a session."""
    session = main_session(library.snapshot, named)
    if session != named:
        yield f"{named.name} is a sub-agent; this resumes the session that ran it."
    if not is_restored and session_without_log(library, named):
        yield f"Its log is gone. First run: {restore_command(session)}"
    if note := PROVIDERS[session.provider].resume_note:
        yield note


def status_notes(providers: Iterable[str]) -> list[str]:
    """Return what `status` has to say about these agents' logs."""
    return [note for name in providers if (note := PROVIDERS[name].status_note)]
