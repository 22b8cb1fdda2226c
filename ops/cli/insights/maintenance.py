"""The actions that change or check the store."""

from .arguments import Action, Given


def _sync(given: Given) -> None:
    from ..sync import FORMATS, run_sync

    given.expect_targets()
    run_sync(given.output_format(*FORMATS))


MAINTENANCE = {
    "sync": Action(("[--format text|json|jsonl]",), _sync, ("--format",)),
}
