"""The actions that change or check the store. They run what the top-level commands run."""

from .. import maintenance, sync, syncing
from .arguments import Action, Given

_TEXT_OR_JSON = ("text", "json")


def _sync(given: Given) -> None:
    given.expect_targets()
    syncing.run_sync(given.output_format(*sync.FORMATS))


def _reindex(given: Given) -> None:
    given.expect_targets()
    maintenance.run_reindex(given.output_format(*sync.FORMATS), new_secret="--regenerate-secret" in given.options)


def _status(given: Given) -> None:
    given.expect_targets()
    maintenance.run_status(given.output_format(*_TEXT_OR_JSON), verify="--verify" in given.options, with_paths=False)


def _exclude(given: Given) -> None:
    maintenance.run_exclude(given.output_format(*_TEXT_OR_JSON), given.targets, force="--force" in given.options)


def _reset(given: Given) -> None:
    given.expect_targets()
    maintenance.run_reset(given.output_format(*_TEXT_OR_JSON), force="--force" in given.options)


MAINTENANCE = {
    "sync": Action(("[--format text|json|jsonl]",), _sync, ("--format",)),
    "reindex": Action(
        ("[--regenerate-secret] [--format text|json|jsonl]",), _reindex, ("--format",), ("--regenerate-secret",)
    ),
    "status": Action(("[--verify] [--format text|json]",), _status, ("--format",), ("--verify",)),
    "exclude": Action(
        ("list [--format text|json]", "add|remove provider|project|session VALUE [--force] [--format text|json]"),
        _exclude,
        ("--format",),
        ("--force",),
    ),
    "reset": Action(("[--force] [--format text|json]",), _reset, ("--format",), ("--force",)),
}
