"""Each agent has a package here, which `schemas/agents.py` lists. No record's shape is known outside of it."""

from importlib import import_module

from ...schemas.agents import AGENTS
from .base import Provider

PROVIDERS: dict[str, Provider] = {name: import_module(f"{__name__}.{name}").PROVIDER for name in AGENTS}
# These decide which logs a sync finds.
LOG_VARIABLES = tuple(name for provider in PROVIDERS.values() for name in provider.folder_variables)
