"""A file's history says who read or changed it, when, and for which prompt."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple, get_args

from ...schemas import paths
from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, POSITION_MASK, FileAction, FilePhase
from ...schemas.paths import located
from ...schemas.recall import TouchAction
from ...schemas.text import excerpt
from ..model.attempts import Attempt, attempt_at, turn_text
from ..model.diffs import CHANGES_A_FILE, FileDiff
from ..model.filters import Results, Subset, Tally, listed
from ..model.sessions import Session, session_at
from ..store.rollups import time_of
from ..store.snapshot import SPANS, Snapshot, through_spans

_PROMPT_CHARACTERS, _RECENT_SPANS = 400, 300


class Touch(NamedTuple):
    """A touch is one call that read or changed a file. Only the outcome `passed` says that it happened."""

    attempt: Attempt
    path: str
    action: str
    prompt: str | None
    diff: FileDiff | None


def file_history(subset: Subset, path: str, actions: Iterable[str], limit: int) -> Results[Touch]:
    """Return the calls that read or changed a file, newest first. Only file tools are seen, not shell commands."""
    if not path.strip():
        raise UsageError("file-history needs a file.", "Give its path, or the end of it: src/cart.py.")
    snapshot, at, (in_span, named) = subset.snapshot, time_of("b"), subset.naming_file(path)
    codes = listed(FileAction.codes[action] for action in actions or get_args(TouchAction))
    touches = f"b.phase = {FilePhase.ATTEMPTED} AND {named} AND b.action IN ({codes}) AND NOT b.copied"
    touches += f" AND {subset.during(at)}"
    through = f"FROM {through_spans('files')}"
    spans = snapshot.rows(f"""
        SELECT max({at}), p.id, count(*), sum(b.at IS NULL) {through}
        WHERE {subset.spans} AND {in_span} AND {touches} GROUP BY p.id""")
    # The newest touches lie in the spans whose own last touch is newest.
    newest = listed(span[1] for span in heapq.nlargest(limit, spans))
    rows = snapshot.rows(f"""
        SELECT b.id, b.action, b.path {through} WHERE p.id IN ({newest}) AND {touches}
        ORDER BY {at} DESC, b.id DESC, b.ordinal LIMIT {limit}""")
    tally = Tally.of((count, undated, 0) for *_, count, undated in spans)
    return Results((_touch(snapshot, *row) for row in rows), tally.rows, tally)


def _touch(snapshot: Snapshot, use: int, action: int, path: str) -> Touch:
    attempt, prompt = attempt_at(snapshot, use), turn_text(snapshot, use, "problem")
    diff = next((one for one in attempt.diffs if path in map(paths.normalize, (one.path, one.moved_to or ""))), None)
    full = located(path, attempt.session.cwd)
    return Touch(attempt, full, FileAction.names[action], prompt and excerpt(prompt, _PROMPT_CHARACTERS), diff)


class Change(NamedTuple):
    path: str
    # From the project's folder, if it lies in it.
    label: str
    at: int
    session: Session
    position: int


def recently_changed(subset: Subset, limit: int) -> list[Change]:
    """Return the last change of each file, newest first, as far back as the newest spans that changed any."""
    changes = f"b.id BETWEEN p.id AND p.last_id AND {CHANGES_A_FILE} AND b.phase = {FilePhase.CONFIRMED}"
    rows = subset.snapshot.rows(f"""
        SELECT b.path, p.cwd, ifnull(b.relative_path, b.path), max({time_of("b")}) AS last, b.id
        FROM (SELECT p.id, p.last_id, s.cwd FROM {SPANS}
              WHERE {subset.spans} AND EXISTS (SELECT 1 FROM file_counts b WHERE {changes})
              ORDER BY p.last_at DESC LIMIT {_RECENT_SPANS}) p
        CROSS JOIN files b ON {changes} WHERE NOT b.copied AND {subset.during(time_of("b"))}
        GROUP BY p.cwd, 3 ORDER BY last DESC, b.id DESC LIMIT {limit}""")
    return [
        Change(located(path, cwd), label, at, session_at(subset.snapshot, id_ >> POSITION_BITS), id_ & POSITION_MASK)
        for path, cwd, label, at, id_ in rows
    ]
