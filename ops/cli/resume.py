"""This module defines `backlore resume` and `backlore continue`."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ...engine.library import Library, Session
from ...schemas import system, times
from ...schemas.agents import provider_named
from ...schemas.disk import in_main_checkout
from ...schemas.errors import BackloreError, NotFound, UsageError
from ...schemas.recall import CONTINUED_TOKENS
from ...schemas.text import clean, counted, joined
from . import completion
from .options import Json, SessionArgument
from .terminal import fit, print_json

app = typer.Typer()
_CHOICES, _SURE_PREFIX = 15, 6
_EXAMPLES = """\b
Examples:
  backlore resume --run
  backlore resume connection pool --run
  eval "$(backlore resume codex:01a2ae3f-2e)"
"""


@app.command(epilog=_EXAMPLES)
def resume(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SESSION | WORDS]",
            help="[default: choose among this project's sessions]",
            show_default=False,
            autocompletion=completion.sessions,
        ),
    ] = None,
    run: Annotated[bool, typer.Option("--run", help="Start the agent, after restoring a log that is gone.")] = False,
    json: Json = False,
) -> None:
    """Print or run the command that resumes a session in its agent.

    With words, you choose among the sessions that a search finds.
    """
    from ...coordinator.agents import resume_command, resume_notes

    if run and json:
        raise UsageError("--run starts the agent, and prints no JSON.", "Give one of --run and --json.")
    with Library.open() as library:
        found = _meant(library, " ".join(words or []).strip(), run=run)
        command = resume_command(library, found)
        if not run:
            notes = list(resume_notes(library, found))
            if json:
                return print_json({"session": found.name, "command": command, "notes": notes})
            print(command, flush=True)
            return _tell(*notes)
        arguments, folder = _prepared(library, found)
    _tell(command)
    os.chdir(folder)
    # A shell and some agents take their folder from here.
    os.environ["PWD"] = folder
    return system.become(arguments)


@app.command("continue", epilog='Example: eval "$(backlore continue claude-code:06d2b2bb --in codex)"')
def continue_(
    session: SessionArgument,
    agent: Annotated[str, typer.Option("--in", metavar="AGENT", help="codex or claude-code.")],
    budget: Annotated[
        int, typer.Option(metavar="TOKENS", help="The most that the history may take.")
    ] = CONTINUED_TOKENS,
    json: Json = False,
) -> None:
    """Write a session as a new one of another agent, and print the command that resumes it.

    It holds the conversation and what the tools did, with likely secrets masked. No file is overwritten.
    """
    from ...coordinator.agents import continue_session
    from .syncing import sync_if_stale

    sync_if_stale(session)
    with Library.open() as library:
        done = continue_session(library, library.session(session), agent, budget)
    if json:
        print_json(done)
        return
    print(done.command, flush=True)
    cut = f" A hand-off stands in for {counted(done.left_out_turns, 'earlier turn')}." if done.left_out_turns else ""
    print(clean(f"Wrote {done.file}.{cut}"), file=sys.stderr)


def _meant(library: Library, words: str, *, run: bool) -> Session:
    agent, colon, _ = words.partition(":")
    if (colon and provider_named(agent)) or re.fullmatch(r"[0-9a-fA-F-]{8,}", words):
        return library.session(words)
    named = []
    with suppress(NotFound, *[UsageError] * _is_asked()):
        named = [library.session(words)] if words else []
    # A short word such as "add" or "404" may begin an id by chance.
    is_doubtful = len(words) < _SURE_PREFIX and (run or _is_asked())
    if named and not is_doubtful:
        return named[0]
    choices = list(dict.fromkeys([*named, *_candidates(library, words)]))
    return named[0] if named and choices == named else _chosen(library, choices[:_CHOICES], words)


def _candidates(library: Library, words: str) -> list[Session]:
    """Return the sessions that a search finds, or without words this project's."""
    from ...coordinator.agents import can_resume

    if words:
        hits = library.search(words, limit=4 * _CHOICES)
        found = [hit.parent or hit.session for hit in hits if hit.match != "partial"]
    else:
        folder = in_main_checkout(Path.cwd())
        found = library.sessions(project=library.project(folder), limit=4 * _CHOICES)
        found = found or library.latest_sessions(str(folder), 4 * _CHOICES)
    return [session for session in found if can_resume(library, session)]


def _is_asked() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def _chosen(library: Library, choices: list[Session], words: str) -> Session:
    """Ask at the terminal. The list goes to standard error, so that `eval "$(backlore resume)"` works."""
    if not choices:
        problem = f"session not found: {words}" if words else "No agent can resume a session of this project."
        raise NotFound(problem, "Try other words, or name one that `backlore list` shows.")
    is_asked = _is_asked()
    width = (os.get_terminal_size(sys.stderr.fileno()).columns or None) if is_asked else None
    for number, one in enumerate(choices, 1):
        about = joined(times.age_text(one.ended_at, times.now()), words and library.project_name(one), one.marks_text)
        _tell(f"{number:>2}  {fit(joined(library.short_name(one), about, one.title), width and width - 5)}")
    if not is_asked:
        problem = f"{counted(len(choices), 'session')} to choose from, and no terminal to ask at."
        raise UsageError(problem, f"Name one: backlore resume {library.short_name(choices[0])}")
    while True:
        print(f"Resume which? [1-{len(choices)}, Enter for 1, q to quit] ", end="", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline()) or answer.strip().lower() in ("q", "quit"):
            raise typer.Exit(1)
        if re.fullmatch(r"\d{0,3}", number := answer.strip()) and 1 <= int(number or 1) <= len(choices):
            return choices[int(number or 1) - 1]


def _prepared(library: Library, session: Session) -> tuple[list[str], str]:
    """Return the agent's command and its folder, with the session's log in place."""
    from ...coordinator.agents import launch, resume_notes, session_without_log
    from ...coordinator.restore import Restorer
    from .restore import agent_folders

    arguments, folder = launch(library, session)
    if lost := session_without_log(library, session):
        with Restorer(library.places, agent_folders(library.places), None) as restorer:
            results = [result for _, result in restorer.write(restorer.files_of_family(restorer.find(lost.name)))]
        if "damaged" in results or "restored" not in results:
            raise BackloreError(
                "Its log is gone, and could not be put back whole.", f"Run `backlore restore {lost.name}`."
            )
        _tell(f"Its log was gone. Restored {counted(results.count('restored'), 'file')}.")
    _tell(*resume_notes(library, session, is_restored=True))
    return arguments, folder


def _tell(*lines: str) -> None:
    for line in lines:
        print(clean(line), file=sys.stderr, flush=True)
