"""What the figures of a scope leave out, in sentences."""

from ....engine.query.coverage import coverage
from ....engine.recipes.base import Scope


def gaps(scope: Scope) -> list[str]:
    covered = coverage(scope.snapshot, scope.tally(), "")
    matching, history = covered.matching, covered.indexed_history
    counts = {
        "remote sessions with only their start and end": int(matching.unloaded_record_count),
        "records held only as a summary": int(matching.summary_record_count),
        "unreadable records": int(matching.unavailable_record_count),
        "excluded sessions": int(history.excluded_session_count) + int(history.purged_session_count),
        "logs of unknown origin": int(history.unknown_eligibility_session_count),
    }
    missing = ", ".join(f"{what} ({count:,})" for what, count in counts.items() if count)
    return [f"Not counted in full: {missing}."] if missing else []
