"""This module starts `backlore`. It imports nothing at its top, so that each command pays only for what it uses."""


def main() -> None:
    import gc
    import os
    import sys

    # Imports make many objects and no garbage, and nothing needs collecting on the way out.
    gc.set_threshold(60_000)
    if sys.platform == "win32" and sys.argv[1:2] == ["hook"] and all(word.find("=") > 0 for word in sys.argv[2:]):
        # See `system.hook_line`.
        os.environ.update(word.split("=", 1) for word in sys.argv[2:])
        del sys.argv[2:]
    if sys.argv[1:] == ["hook"]:
        # An agent waits for this after each of its commands.
        from .hooks.events import answer_event

        gc.disable()
        answer_event()
        os._exit(0)
    if sys.argv[1:] == ["statusline"]:
        # An agent runs this several times a second.
        from .hooks.statusline import print_status_line

        print_status_line()
        sys.exit(0)
    from .cli.app import run

    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
