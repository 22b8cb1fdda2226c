"""Coverage says how much of what a reply rests on is held in full, and what the store leaves out."""

from collections.abc import Sequence
from functools import partial

from ...schemas.facts import Completeness, Eligibility
from ...schemas.insights import Coverage, IndexedHistory, MatchingCoverage, TextCoverage
from ..model.filters import Subset, Tally
from ..store.snapshot import Snapshot
from .selection import Selection


def tally_columns(selection: Selection, rolled: bool) -> list[str]:
    """Return SQL for a row's share of the four sums that `tally_of` takes."""
    fields, weight = selection.resource.fields, "b.n" if rolled else "1"
    flags = (f"{fields['observedAt'].sql} IS NULL", f"{fields['completeness'].sql} != {Completeness.FULL}")
    undated, incomplete = (f"b.n * ({flag})" if rolled else f"({flag})" for flag in flags)
    return [weight, undated, selection.resource.null_numbers[rolled], incomplete]


def tally(selection: Selection) -> Tally:
    """Count the selected rows, and those of them that are undated or not held in full."""
    plain, spans = selection.plain_matches()
    rows = selection.weighted(partial(tally_columns, selection), rolled=selection.rolls_up(), spans=spans)
    sums = f"SELECT ifnull(sum(c0), 0) + {plain}, sum(c1), sum(c2), sum(c3) FROM ({rows})"
    return tally_of(selection, selection.snapshot.value(sums, selection.bindings), spans)


def tally_of(selection: Selection, sums: tuple[int | None, ...], spans: Sequence[str] = ()) -> Tally:
    """Make a tally from the four sums. Every row that is not full must lie in `spans`."""
    rows, undated, null_numbers, incomplete = (value or 0 for value in sums)
    by_kind = {}
    if incomplete:
        completeness = selection.resource.fields["completeness"].sql
        counted = selection.weighted(
            lambda rolled: [completeness, "b.n" if rolled else "1"], rolled=selection.rolls_up(), spans=spans
        )
        sql = f"SELECT c0, sum(c1) FROM ({counted}) WHERE c0 GROUP BY c0"
        by_kind = dict(selection.snapshot.rows(sql, selection.bindings))
    return Tally(rows, undated, null_numbers, by_kind)


def coverage(snapshot: Snapshot, counted: Tally, diagnostic: str) -> Coverage:
    history, incomplete = indexed_history(snapshot), counted.incomplete
    left_out = (
        history.excluded_session_count,
        history.unknown_eligibility_session_count,
        history.pending_purge_session_count,
        history.purged_session_count,
    )
    degraded = bool(incomplete) or any(count != "0" for count in left_out)
    matching = MatchingCoverage(
        full_record_count=str(counted.rows - sum(incomplete.values())),
        summary_record_count=str(incomplete.get(Completeness.SUMMARY, 0)),
        unloaded_record_count=str(incomplete.get(Completeness.UNLOADED, 0)),
        truncated_record_count=str(incomplete.get(Completeness.TRUNCATED, 0)),
        unavailable_record_count=str(incomplete.get(Completeness.UNAVAILABLE, 0)),
        missing_timestamp_count=str(counted.undated),
        # Revisions are computed when read, so none is ever missing.
        missing_revision_count="0",
        missing_token_metric_count=str(counted.null_numbers),
        missing_payload_count=str(incomplete.get(Completeness.UNLOADED, 0)),
    )
    return Coverage(matching, history, degraded, [diagnostic] if degraded else [])


def indexed_history(snapshot: Snapshot) -> IndexedHistory:
    visible, *text = snapshot.value(f"""
        SELECT count(*), total(searchable_events), total(stored_events), total(searchable_bytes), total(stored_bytes)
        FROM sessions WHERE eligibility = {Eligibility.ELIGIBLE}""")
    hidden = dict(snapshot.rows("SELECT eligibility, count(*) FROM sessions WHERE eligibility != 0 GROUP BY 1"))
    return IndexedHistory(
        visible_session_count=str(visible),
        excluded_session_count=str(hidden.get(Eligibility.EXCLUDED, 0)),
        subagent_excluded_session_count="0",
        unknown_eligibility_session_count=str(hidden.get(Eligibility.UNKNOWN, 0)),
        pending_purge_session_count=str(hidden.get(Eligibility.PENDING_PURGE, 0)),
        purged_session_count=str(hidden.get(Eligibility.PURGED, 0)),
        # A session's rollups commit with its facts.
        missing_coverage_rollup_session_count="0",
        fts=TextCoverage(*(str(round(number)) for number in text)),
    )


def gaps(subset: Subset) -> list[str]:
    """Say in sentences what the figures of a subset leave out."""
    incomplete, history = subset.tally_events().incomplete, indexed_history(subset.snapshot)
    counts = {
        "remote session{s} held without the middle": incomplete.get(Completeness.UNLOADED, 0),
        "record{s} of which the agent kept only a summary": incomplete.get(Completeness.SUMMARY, 0),
        "unreadable record{s}": incomplete.get(Completeness.UNAVAILABLE, 0),
        "excluded session{s}": int(history.excluded_session_count) + int(history.purged_session_count),
        "log{s} of unknown origin": int(history.unknown_eligibility_session_count),
    }
    missing = ", ".join(f"{n:,} {what.format(s='s' if n > 1 else '')}" for what, n in counts.items() if n)
    return [f"Not counted in full: {missing}."] if missing else []
