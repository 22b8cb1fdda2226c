"""The report actions, which predate `insights query`."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from ....schemas.errors import UsageError
from ....schemas.insights import as_request
from ....schemas.places import Places
from ..terminal import print_json
from .arguments import Action, Given

if TYPE_CHECKING:
    from ....engine.store.snapshot import Snapshot

_MOST = 50


def _activity(given: Given) -> None:
    from ....engine.reports.activity import run_activity
    from ....schemas.report_requests import ActivityRequest

    given.expect_targets()
    given.output_format("json")
    given.required("--request")
    _report(lambda snapshot: run_activity(snapshot, as_request(given.request(), ActivityRequest)))


def turn_evidence(given: Given) -> None:
    """`insights evidence TURN-KEY`, which takes --revision, --limit, --cursor and --format."""
    from ....engine.reports.turn_evidence import run_turn_evidence

    (turn_key,) = given.expect_targets("a turn key, or --request")
    if "--request" in given.options:
        raise UsageError("insights evidence takes a turn key or --request, not both.", code="TS_USAGE_OPTION_CONFLICT")
    given.output_format("json")
    revision, limit, cursor = given.required("--revision"), _limit(given), _cursor(given)
    for name, value in (("The turn key", turn_key), ("--revision", revision)):
        if not re.fullmatch("[0-9a-f]{64}", value):
            raise UsageError(f"{name} is not 64 lowercase hex digits.")
    _report(lambda snapshot: run_turn_evidence(snapshot, turn_key, revision, limit, cursor))


def _report(run: "Callable[[Snapshot], object]") -> None:
    from ....engine.store.snapshot import open_snapshot

    with open_snapshot(Places.from_environment()) as snapshot:
        response = run(snapshot)
    print_json(response)


def _limit(given: Given) -> int:
    limit = given.options.get("--limit", str(_MOST))
    if not re.fullmatch("[0-9]{1,9}", limit) or not 1 <= int(limit) <= _MOST:
        raise UsageError(f"--limit takes a whole number from 1 to {_MOST}.")
    return int(limit)


def _cursor(given: Given) -> str | None:
    if given.options.get("--cursor") == "":
        raise UsageError("--cursor is empty.", "Leave it out for the first page.")
    return given.options.get("--cursor")


REPORTS = {
    "activity": Action(("--request FILE|- --format json",), _activity, ("--request", "--format")),
}
