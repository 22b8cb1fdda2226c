"""What the figures of a scope leave out, in sentences."""

from ....engine.query.coverage import coverage
from ....engine.recipes.base import Scope


def gaps(scope: Scope) -> list[str]:
    covered = coverage(scope.snapshot, scope.tally(), "")
    matching, history = covered.matching, covered.indexed_history
    counts = {
        "remote session{s} held without the middle": int(matching.unloaded_record_count),
        "record{s} of which the agent kept only a summary": int(matching.summary_record_count),
        "unreadable record{s}": int(matching.unavailable_record_count),
        "excluded session{s}": int(history.excluded_session_count) + int(history.purged_session_count),
        "log{s} of unknown origin": int(history.unknown_eligibility_session_count),
    }
    missing = ", ".join(f"{count:,} {what.format(s='s' * (count > 1))}" for what, count in counts.items() if count)
    return [f"Not counted in full: {missing}."] if missing else []
