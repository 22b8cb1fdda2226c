"""The `backlore` command. It imports nothing at its top, so that each command pays only for what it uses."""


def main() -> None:
    import sys

    from .cli.app import run

    sys.exit(run(sys.argv[1:]))
