"""The actions that answer a JSON request."""

from ....schemas.insights import as_request
from ....schemas.places import Places
from ..terminal import print_json
from .arguments import Action, Given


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


QUERIES = {
    "query": Action(("--request FILE|- --format json",), _query, ("--request", "--format")),
}
