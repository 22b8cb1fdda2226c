"""This package serves MCP on standard input and output."""

import sys
from importlib.util import find_spec, module_from_spec


def spare_unused_sdk() -> None:
    """Keep the SDK's two top packages from running, since they import its client, HTTP and OAuth.

    Each open agent's server would hold those unused. The modules below the two can still be imported.
    """
    for package in ("mcp", "mcp.server"):
        if package not in sys.modules and (spec := find_spec(package)):
            sys.modules[package] = module_from_spec(spec)
