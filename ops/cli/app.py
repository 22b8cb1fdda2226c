"""Finds the command, and turns expected errors into a few lines and an exit status."""

import importlib
import io
import os
import sys

import typer

from ...schemas.errors import BackloreError, NotFound, NotIndexed, NotReady, UsageError
from .terminal import clean

# Each command's module, in the order of the help. A module offers its commands as `app`.
COMMANDS = {
    "sync": "sync",
    "search": "search",
    **dict.fromkeys(["list", "show"], "sessions"),
    **dict.fromkeys(["fix", "cost", "handoff"], "recall"),
    **dict.fromkeys(["recipe", "fields"], "recipes"),
    **dict.fromkeys(["restore", "resume", "export"], "restore"),
    **dict.fromkeys(["share", "context", "digest", "scan", "stats", "paths"], "hub"),
    "serve": "serve",
    **dict.fromkeys(["mcp", "setup"], "mcp"),
    **dict.fromkeys(["watch", "service"], "watch"),
    "remote": "remote",
    **dict.fromkeys(["status", "reindex", "exclude", "reset"], "maintenance"),
    "insights": "insights",
    "schema": "schema",
}
NOTHING_FOUND = 3
_ABOUT = """One local, private store of everything that your coding agents did.

\b
Start with:
  backlore sync
  backlore search connection pool timeout
"""


def build(only: str | None = None) -> typer.Typer:
    """All commands, or just the module that has this one."""
    app = typer.Typer(
        name="backlore",
        help=_ABOUT,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    @app.callback()
    def options(
        version: bool = typer.Option(False, "--version", help="Print the version.", callback=_print_version),
    ) -> None:
        pass

    for module in [COMMANDS[only]] if only in COMMANDS else dict.fromkeys(COMMANDS.values()):
        app.add_typer(importlib.import_module(f"{__package__}.{module}").app)
    return app


def run(arguments: list[str]) -> int:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments = ["list", *arguments]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # An argument that is not UTF-8 arrives with lone surrogates, which neither SQLite nor JSON takes.
    arguments = [os.fsencode(argument).decode(errors="replace") for argument in arguments]
    try:
        status = build(arguments[0])(arguments, prog_name="backlore", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        command = f"backlore {arguments[0]}" if arguments[0] in COMMANDS else "backlore"
        return _fail(UsageError(error.format_message(), f"Run `{command} --help`."), arguments)
    except BackloreError as error:
        return _fail(error, arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except OSError as error:
        place = "" if error.filename is None or arguments[0] == "insights" else f"{error.filename}: "
        return _fail(
            BackloreError(f"{place}{error.strerror or error}.", "Check the free space and the permissions."), arguments
        )
    return status if isinstance(status, int) else 0


def _fail(error: BackloreError, arguments: list[str]) -> int:
    problem = " ".join(clean(error.problem).split())
    if arguments[0] == "insights":
        usage = "backlore insights [action] [target] [options]"
        print(
            f"backlore: error {error.code}\nProblem: {problem[:400]}\nUsage: {usage}\nNext: {error.next_step}",
            file=sys.stderr,
        )
        return 1
    next_step = "Run `backlore sync`." if isinstance(error, NotIndexed | NotReady) else error.next_step
    print(f"backlore: {problem}\n{clean(next_step)}", file=sys.stderr)
    return NOTHING_FOUND if isinstance(error, NotFound) else 1


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"backlore {version('backlore')}")
        raise typer.Exit
