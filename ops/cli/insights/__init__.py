"""This package defines `backlore insights`: the Threadshare Insights commands, with their own errors and codes."""

import typer

from .actions import MAINTENANCE, QUERIES, REPORTS
from .arguments import Action, action_help, parse

app = typer.Typer()
ACTIONS: dict[str, Action] = {**QUERIES, **REPORTS, **MAINTENANCE}


# The contract tells apart more usage errors than typer does, so the arguments pass through unparsed.
@app.command(
    epilog=action_help(ACTIONS),
    options_metavar="ACTION [TARGET] [OPTIONS]",
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
)
def insights(context: typer.Context) -> None:
    """Run typed queries for scripts and agents, compatible with Threadshare Insights."""
    action, given = parse(ACTIONS, context.args)
    action.run(given)
