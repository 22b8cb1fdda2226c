"""An outcome is what a list says came of a session. It reads no text, so a row costs little."""

from typing import NamedTuple

from ...schemas.facts import Milestone
from ..store.archive import id_range
from ..store.snapshot import VISIBLE, Snapshot
from .attempts import branch_at
from .sessions import Session, figures, with_subagents
from .standing import Achieved, achieved_by


class SessionOutcome(NamedTuple):
    """Commits and pull requests include the sub-agents' and leave out copied history. The latest come first."""

    prompts: int
    # The last that the session was on.
    branch: str | None
    commits: list[Achieved]
    pull_requests: list[Achieved]


def session_outcome(snapshot: Snapshot, session: Session) -> SessionOutcome:
    achieved = achieved_by(snapshot, f"{VISIBLE} AND {with_subagents(f'id = {session.id}')} AND NOT m.copied")
    return SessionOutcome(
        figures(snapshot, session).prompts,
        branch_at(snapshot, id_range(session.id)[1]),
        [one for one in achieved if one.kind == Milestone.COMMIT],
        [one for one in achieved if one.kind == Milestone.PULL_REQUEST],
    )
