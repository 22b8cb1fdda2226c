"""This module lists the commands, and builds the parser that finds one."""

import importlib
import re
from typing import Any

import typer
from typer.core import TyperGroup

from ...schemas.errors import UsageError

# The commands by what a person wants to do, each with its module. A module offers its commands as `app`.
_GROUPS = {
    "Find what was said and done": {"search": "search", "list": "sessions", "show": "sessions", "serve": "serve"}
    | dict.fromkeys(["blame", "recap"], "everyday"),
    "Mark sessions": dict.fromkeys(["star", "tag", "rename"], "marks"),
    "Carry on work": dict.fromkeys(["fix", "lessons", "handoff"], "recall")
    | {"resume": "resume", "continue": "resume", "export": "export"},
    "Count and analyse": {"cost": "cost", "quota": "everyday", "recipe": "recipes", "stats": "hub"},
    "Leave and read notes": dict.fromkeys(["share", "context", "digest"], "hub"),
    "Keep the store current": {"sync": "sync", "watch": "watch", "service": "watch", "remote": "remote"},
    "Give your agents access": dict.fromkeys(["setup", "mcp", "hook"], "mcp") | {"statusline": "everyday"},
    "Keep it safe": {"backup": "backup", "import": "backup", "restore": "restore"},
    "Check and mend": {"status": "maintenance", "doctor": "status", "reindex": "maintenance", "paths": "hub"},
    "Take things out": dict.fromkeys(["exclude", "erase", "reset"], "maintenance"),
    "For scripts and shells": {"insights": "insights", "fields": "recipes", "schema": "recipes", "scan": "hub"}
    | {"completion": "completion"},
}
COMMANDS = {command: module for group in _GROUPS.values() for command, module in group.items()}
# These never read the index, or bring it up to date themselves.
_NEED_NO_UPGRADE = {
    *("sync", "reindex", "reset", "watch", "mcp", "hook", "import"),
    *("backup", "service", "setup", "share", "paths", "schema", "fields", "completion", "statusline"),
}
_ABOUT = """One local, private store of everything that your coding agents did.

\b
Start with:
  backlore sync
  backlore search connection pool timeout
"""


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in _GROUPS.items():
            present = [name for name in names if name in self.commands]
            if listed := [(f"{name:<10}", self.commands[name].get_short_help_str(84)) for name in present]:
                with formatter.section(heading):
                    formatter.write_dl(listed)


def build(only: str | None = None) -> typer.Typer:
    """Build the parser with all commands, or with just the module that has the command `only`."""
    app = typer.Typer(
        name="backlore",
        help=_ABOUT,
        cls=_Grouped,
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


def invoke(arguments: list[str]) -> int:
    """Run a command and return its exit status. An earlier release's index is rebuilt first if the command reads it."""
    if _reads_the_index(arguments):
        from .syncing import tell_if_filling, upgrade_store

        upgrade_store()
        # The Insights contract keeps stderr for its errors.
        if arguments[0] != "insights":
            tell_if_filling()
    if arguments[0] in ("fix", "search"):
        # A pasted text such as "--- FAIL: TestCart" is no option.
        arguments = [f" {word}" if re.match(r"-[^\s=]*\s|---", word) else word for word in arguments]
    try:
        status = build(arguments[0])(arguments, prog_name="backlore", standalone_mode=False)
    except typer.TyperException as error:
        command = f"backlore {arguments[0]}" if arguments[0] in COMMANDS else "backlore"
        raise UsageError(error.format_message(), f"Run `{command} --help`.") from None
    except typer.Abort:
        raise KeyboardInterrupt from None
    return status if isinstance(status, int) else 0


def _reads_the_index(arguments: list[str]) -> bool:
    command = arguments[1] if arguments[0] == "insights" and arguments[1:] else arguments[0]
    return arguments[0] in COMMANDS and command not in _NEED_NO_UPGRADE and not {"-h", "--help"} & set(arguments)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"backlore {version('backlore')}")
        raise typer.Exit
