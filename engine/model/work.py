"""This module counts a session's calls, failures and changed files, in all of it or between two messages."""

from typing import NamedTuple

from ...schemas.facts import POSITION_BITS, POSITION_MASK, CapabilityKind, FilePhase, Harmless, PathRole, State
from ..store.archive import id_range
from ..store.snapshot import Snapshot
from .attempts import branch_at, is_noise
from .diffs import CHANGES_A_FILE
from .sessions import Figures, Session, figures

# The uses `u` from the id :first to :last. A script stands back for the calls that it made, unless it failed itself.
_CALLS = f"""uses u WHERE id BETWEEN :first AND :last AND kind = {CapabilityKind.TOOL} AND (:copies OR NOT copied)
    AND (state = {State.FAILED} OR id & {POSITION_MASK} NOT IN (
        SELECT parent FROM uses WHERE id BETWEEN :first AND :last AND parent NOT NULL))"""


class Work(NamedTuple):
    """Work is a run of calls, thinking and context between two messages."""

    # Positions.
    first: int
    last: int
    calls: int
    changed_files: int
    failures: int


def work_between(snapshot: Snapshot, first: int, last: int) -> Work:
    """Sum up the events from one id to another, copied or not."""
    ids = {"first": first, "last": last, "copies": True}
    calls = snapshot.value(f"SELECT count(*) FROM {_CALLS}", ids)
    files = snapshot.value(
        f"""SELECT count(DISTINCT ifnull(relative_path, path)) FROM files
            WHERE id BETWEEN ? AND ? AND {CHANGES_A_FILE} AND role != {PathRole.SOURCE}
                AND phase = {FilePhase.ATTEMPTED} AND EXISTS (SELECT 1 FROM uses u WHERE u.id = files.id
                    AND (state = {State.COMPLETED} OR state = {State.UNKNOWN} AND result NOT NULL))""",
        (first, last),
    )
    failures = len(failed_calls(snapshot, first, last, copies=True))
    return Work(first & POSITION_MASK, last & POSITION_MASK, calls, files, failures)


def own_calls(snapshot: Snapshot, session: Session) -> list[int]:
    """Return the positions of the calls that a session's figures count."""
    first, last = id_range(session.id)
    rows = snapshot.rows(f"SELECT id FROM {_CALLS} ORDER BY id", {"first": first, "last": last, "copies": False})
    return [id_ - first for (id_,) in rows]


def failed_calls(snapshot: Snapshot, first: int, last: int, *, copies: bool = False) -> list[int]:
    """Return the positions of the calls between two ids whose outcome is `failed`, also behind a pipe."""
    base = first >> POSITION_BITS << POSITION_BITS
    rows = snapshot.rows(
        f"""SELECT id - :base,
                iif(state = {State.FAILED}, NULL, (SELECT gists FROM failures WHERE id = :base + u.result))
            FROM uses u WHERE id BETWEEN :first AND :last AND kind = {CapabilityKind.TOOL} AND (:copies OR NOT copied)
                AND (state = {State.FAILED} OR state = {State.COMPLETED} AND command != '' AND EXISTS (
                    SELECT 1 FROM failures WHERE id = :base + u.result AND harmless != {Harmless.NOISE}))
            ORDER BY id""",
        {"base": base, "first": first, "last": last, "copies": copies},
    )
    return [position for position, gists in rows if not is_noise(snapshot, gists)]


def figures_as_shown(snapshot: Snapshot, session: Session) -> Figures:
    """Return a session's figures, with the calls and failures counted as its transcript shows them."""
    logged, ids = figures(snapshot, session), id_range(session.id)
    has_scripts = snapshot.value("SELECT 1 FROM use_counts WHERE id BETWEEN ? AND ? AND parent NOT NULL LIMIT 1", ids)
    calls = len(own_calls(snapshot, session)) if has_scripts else logged.calls
    return logged._replace(branch=branch_at(snapshot, ids[1]), calls=calls, failures=len(failed_calls(snapshot, *ids)))
