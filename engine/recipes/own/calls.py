"""Tool calls as the own recipes cite them."""

from collections import Counter
from collections.abc import Iterable

from ....schemas import times
from ....schemas.agents import session_name
from ....schemas.facts import POSITION_BITS, POSITION_MASK, State
from ....schemas.recall import Diff, Source, Step
from ...diffs import FileDiff, diffs_at
from ...query.coverage import Tally
from ...store import events
from ...store.snapshot import Snapshot

# Over the use `u`: equal for two runs of one command line, and for two calls of another tool with the same input.
SAME_CALL = "ifnull(u.command, u.fingerprint)"
# Joins the use `u` to the row `b` of errors.
USE_OF_ERROR = f"LEFT JOIN uses u ON u.id = (b.id & ~{POSITION_MASK}) + b.call"
DIFF_CHARACTERS = 4000
_COMMAND_CHARACTERS = 2000
_FILES_OF_A_STEP = 20


def source_of(snapshot: Snapshot, id_: int) -> Source:
    event = events.event_at(snapshot, id_)
    assert event
    native_id = snapshot.value("SELECT native_id FROM sessions WHERE id = ?", (id_ >> POSITION_BITS,))
    at = None if event.at is None else times.utc_text(event.at)
    return Source(session_name(event.provider, native_id), event.position, at, event.target(event.content_kind))


def step_of(snapshot: Snapshot, use: int) -> Step:
    tool, command, state, exit_code = snapshot.value(
        "SELECT tool, command, state, exit_code FROM uses WHERE id = ?", (use,)
    )
    diffs = diffs_at(snapshot, use)[:_FILES_OF_A_STEP]
    shown = [diff_of(diff, DIFF_CHARACTERS // len(diffs)) for diff in diffs]
    return Step(source_of(snapshot, use), tool, short_command(command), State.names[state], exit_code, shown)


def short_command(command: str | None) -> str | None:
    return command and command[:_COMMAND_CHARACTERS] + "…" * (len(command) > _COMMAND_CHARACTERS)


def diff_of(diff: FileDiff, characters: int) -> Diff:
    return Diff(diff.path, diff.action, diff.moved_to, str(diff.added), str(diff.removed), *diff.text(characters))


def turn_text(snapshot: Snapshot, id_: int, column: str) -> str | None:
    """The `problem` or the `final_answer` of this event's turn."""
    return snapshot.value(
        f"""SELECT x.{column} FROM events e CROSS JOIN turn_texts x ON x.id = (e.id & ~{POSITION_MASK}) + e.turn
            WHERE e.id = ?""",
        (id_,),
    )


def tally_of(counts: Iterable[tuple[int, int, int]]) -> Tally:
    """From (rows, undated rows, their completeness)."""
    rows, undated, incomplete = 0, 0, Counter[int]()
    for count, without_time, completeness in counts:
        rows, undated = rows + count, undated + without_time
        if completeness:
            incomplete[completeness] += count
    return Tally(rows, undated, 0, dict(incomplete))
