"""The actions that answer a JSON request."""

from ....schemas.errors import UsageError
from ....schemas.insights import as_request
from ....schemas.places import Places
from ..terminal import print_json
from . import reports
from .arguments import Action, Given

_REQUEST = "--request FILE|- --format json"
_TURN_OPTIONS = ("--revision", "--limit", "--cursor")


def _query(given: Given) -> None:
    from ....engine.query.run import run_query
    from ....engine.store.snapshot import open_snapshot
    from ....schemas.query import QueryRequest

    given.expect_targets()
    given.output_format("json")
    given.required("--request")
    with open_snapshot(Places.from_environment()) as snapshot:
        response = run_query(snapshot, as_request(given.request(), QueryRequest))
    print_json(response)


def _recipe(given: Given) -> None:
    from ....engine.recipes.run import recipe_named, run_recipe
    from ....engine.store.snapshot import open_snapshot

    name = recipe_named(given.expect_targets("a recipe's name")[0]).name
    given.output_format("json")
    given.required("--request")
    with open_snapshot(Places.from_environment()) as snapshot:
        response = run_recipe(snapshot, name, given.request())
    print_json(response)


def _evidence(given: Given) -> None:
    by_request = "--request" in given.options and not given.targets
    (_requested_evidence if by_request else reports.turn_evidence)(given)


def _requested_evidence(given: Given) -> None:
    from ....engine.evidence.run import run_evidence
    from ....engine.store.snapshot import open_snapshot
    from ....schemas.evidence import EvidenceRequest

    given.output_format("json")
    if mixed := [option for option in _TURN_OPTIONS if option in given.options]:
        raise UsageError(f"{mixed[0]} goes with a turn key, not with --request.", code="TS_USAGE_OPTION_NOT_ALLOWED")
    with open_snapshot(Places.from_environment()) as snapshot:
        response = run_evidence(snapshot, as_request(given.request(), EvidenceRequest))
    print_json(response)


QUERIES = {
    "query": Action((_REQUEST,), _query, ("--request", "--format")),
    "recipe": Action((f"NAME {_REQUEST}",), _recipe, ("--request", "--format")),
    "evidence": Action(
        (_REQUEST, "TURN-KEY --revision REVISION [--limit N] [--cursor CURSOR] --format json"),
        _evidence,
        ("--request", "--format", *_TURN_OPTIONS),
    ),
}
