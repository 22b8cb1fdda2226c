"""This module runs a command, and turns expected errors into a few lines and an exit status."""

import os
import sys
from itertools import pairwise

from ...schemas import system
from ...schemas.errors import BackloreError, NotFound, NotIndexed, NotReady
from ...schemas.text import clean
from .terminal import print_json, up_to_date_text

NOTHING_FOUND = 3


def run(arguments: list[str]) -> int:
    if not arguments and "_BACKLORE_COMPLETE" in os.environ:
        from .completion import complete

        complete()
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments = ["list", *arguments]
    system.prepare_streams()
    # An argument that is not UTF-8 arrives with lone surrogates, which neither SQLite nor JSON takes.
    arguments = [os.fsencode(argument).decode(errors="replace") for argument in arguments]
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
    except BackloreError as error:
        return _fail(error, arguments)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if system.is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        place = "" if error.filename is None or arguments[0] == "insights" else f"{error.filename}: "
        problem = f"{place}{error.strerror or error}."
        return _fail(BackloreError(problem, "Check the free space and the permissions."), arguments)
    return status


def _dispatch(arguments: list[str]) -> int:
    # Hooks and timers run this all day. It has nothing to parse, and importing the parser would take a third of it.
    if arguments == ["sync"]:
        _sync()
        return 0
    from .commands import invoke

    try:
        return invoke(arguments)
    except NotIndexed:
        if not _wants_first_sync(arguments):
            raise
    _dispatch(["sync"])
    return invoke(arguments)


def _sync() -> None:
    from ...coordinator.standstill import confirm_standstill
    from ...schemas.places import Places

    if checked := confirm_standstill(Places.from_environment()):
        print(up_to_date_text(*checked))
    else:
        from .syncing import run_sync

        run_sync("text")


def _wants_first_sync(arguments: list[str]) -> bool:
    if (
        not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())
        or "insights" in arguments
        or "--json" in arguments
    ):
        return False
    print("There is no store yet. Read your agents' logs into one now? [Y/n] ", end="", flush=True)
    return sys.stdin.readline().strip(" ").lower() in ("\n", "y\n", "yes\n")


def _fail(error: BackloreError, arguments: list[str]) -> int:
    problem = " ".join(clean(error.problem).split())
    if arguments[0] == "insights":
        usage = "backlore insights [action] [target] [options]"
        text = f"backlore: error {error.code}\nProblem: {problem[:400]}\nUsage: {usage}\nNext: {error.next_step}"
        print(text, file=sys.stderr)
        return 1
    next_step = "Run `backlore sync`." if isinstance(error, NotIndexed | NotReady) else error.next_step
    if {"--json", "--format=json"} & set(arguments) or ("--format", "json") in pairwise(arguments):
        print_json({"error": {"code": error.code, "message": problem, "nextStep": next_step}})
    print(f"backlore: {problem}\n{clean(next_step)}", file=sys.stderr)
    return NOTHING_FOUND if isinstance(error, NotFound) else 1
