"""This module starts `backlore`. It imports nothing at its top, so that each command pays only for what it uses."""


def main() -> None:
    import gc
    import sys

    # Imports make many objects and no garbage, and nothing needs collecting on the way out.
    gc.set_threshold(30_000)
    from .cli.app import run

    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
