"""`python -m backlore.ops` is the `backlore` command, for processes that start it beside themselves."""

from .entry import main

main()
