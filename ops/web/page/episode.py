"""This route gives what followed a failed call: the cure, and the run that passed."""

from typing import TYPE_CHECKING

from ....schemas.text import as_printed, as_typed, excerpt
from .asked import Asked, json_route
from .markdown import tree
from .transcript import shown_diffs

if TYPE_CHECKING:
    from ....engine.library import Attempt

_CHARACTERS = 200


def _episode(asked: Asked) -> object:
    case = asked.library.case(asked.session, asked.number("at"))
    cure = case.cure
    return {
        "error": case.error_line and as_printed(case.error_line),
        "harmless": case.failure.harmless,
        "cure": cure and {"kind": cure.kind, "confidence": cure.confidence, "summary": tree(cure.summary)},
        # A corrected call is its own proof.
        "steps": [_step(step) for step in case.steps if not cure or step.position != cure.proof.position or step.diffs],
        "omittedSteps": case.omitted_steps,
        "gone": _step(cure.proof) if cure and cure.proof.outcome != "passed" else None,
        "passed": case.passed and _step(case.passed) | {"hidesStatus": case.passed.hides_status},
    }


def _step(attempt: "Attempt") -> dict[str, object]:
    diffs = shown_diffs(attempt)
    text = attempt.command or ", ".join(diff["shortPath"] for diff in diffs) or attempt.input or ""
    return {
        "id": attempt.session.name,
        "position": attempt.position,
        "tool": attempt.tool,
        "text": excerpt(as_typed(text), _CHARACTERS),
        "failed": attempt.outcome == "failed",
        "diffs": diffs,
    }


ROUTES = [json_route("/api/session/episode", _episode)]
