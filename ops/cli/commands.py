"""The table of commands, and the parser that finds one."""

import importlib

import typer

from ...schemas.errors import UsageError

# Each command's module, in the order of the help. A module offers its commands as `app`.
COMMANDS = {
    "sync": "sync",
    "search": "search",
    **dict.fromkeys(["list", "show"], "sessions"),
    **dict.fromkeys(["fix", "cost", "handoff"], "recall"),
    **dict.fromkeys(["recipe", "fields"], "recipes"),
    **dict.fromkeys(["resume", "export"], "export"),
    "restore": "restore",
    **dict.fromkeys(["backup", "import"], "backup"),
    **dict.fromkeys(["share", "context", "digest", "scan", "stats", "paths"], "hub"),
    "serve": "serve",
    **dict.fromkeys(["mcp", "setup"], "mcp"),
    **dict.fromkeys(["watch", "service"], "watch"),
    "remote": "remote",
    "doctor": "doctor",
    **dict.fromkeys(["status", "reindex", "exclude", "erase", "reset"], "maintenance"),
    "insights": "insights",
    "schema": "schema",
}
# These never read the index, or bring it up to date themselves.
_NEED_NO_UPGRADE = {
    *("sync", "reindex", "reset", "watch", "mcp", "import"),
    *("backup", "service", "setup", "share", "paths", "schema", "fields"),
}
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


def invoke(arguments: list[str]) -> int:
    if _reads_the_index(arguments):
        from .syncing import upgrade_store

        upgrade_store()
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
