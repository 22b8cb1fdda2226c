"""This package reads files on SSH hosts."""

import sys

# paramiko imports `invoke`, if it can, for its own reader of ssh_config. That is unused here, and costs 5 MiB.
sys.modules.setdefault("invoke", None)  # pyright: ignore[reportArgumentType]
