"""This package reads files on SSH hosts."""

import sys

# paramiko imports `invoke`, if it can, to run `Match exec` of ssh_config. That is left to ssh, and costs 5 MiB.
sys.modules.setdefault("invoke", None)  # pyright: ignore[reportArgumentType]
