"""A file's history says who read or changed it, when, and for which prompt."""

import heapq
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, get_args

from ...schemas import paths
from ...schemas.errors import UsageError
from ...schemas.facts import POSITION_BITS, POSITION_MASK, FileAction, FilePhase, PathRole
from ...schemas.paths import located
from ...schemas.recall import TouchAction
from ...schemas.text import excerpt
from ..model.attempts import Attempt, attempt_at, turn_text
from ..model.diffs import CHANGES_A_FILE, FileDiff
from ..model.filters import Results, Subset, Tally, listed
from ..model.projects import projects_of
from ..model.sessions import Session, session_at
from ..store.rollups import time_of
from ..store.snapshot import Snapshot, through_spans

_PROMPT_CHARACTERS = 400
_CHANGED = f"{CHANGES_A_FILE} AND b.phase = {FilePhase.CONFIRMED}"


class Touch(NamedTuple):
    """A touch is one call that read or changed a file. Only the outcome `passed` says that it happened."""

    attempt: Attempt
    path: str
    action: str
    prompt: str | None
    diff: FileDiff | None


def file_history(subset: Subset, path: str, actions: Iterable[str], limit: int, offset: int = 0) -> Results[Touch]:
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
    newest = listed(span[1] for span in heapq.nlargest(offset + limit, spans))
    rows = snapshot.rows(f"""
        SELECT b.id, b.action, b.path {through} WHERE p.id IN ({newest}) AND {touches}
        ORDER BY {at} DESC, b.id DESC, b.ordinal LIMIT {limit} OFFSET {offset}""")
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


def recently_changed(subset: Subset, limit: int, offset: int = 0) -> Results[Change]:
    """Return the last change of each file, newest first. A file counts once for all of its project's checkouts."""
    snapshot, projects = subset.snapshot, projects_of(subset.snapshot)
    place_of = cache(lambda folder: (projects.of(folder), projects.checkout_of(folder)))
    rows = snapshot.db.execute(f"""
        SELECT b.path, s.cwd, b.relative_path, max({time_of("b")}) AS last, b.id
        {subset.rows("files")} AND {_CHANGED} AND NOT b.copied
        GROUP BY s.cwd, b.path ORDER BY last DESC, b.id DESC, b.path""")
    seen, chosen = set[int](), []
    for typed, cwd, relative, at, id_ in rows:
        path = located(typed, cwd)
        project, checkout = place_of(path.rpartition("/")[0] or "/")
        inside = paths.relative_to(path, checkout) if projects.is_repository(project) else None
        if (identity := hash((project, inside) if inside else path)) not in seen:
            seen.add(identity)
            if offset < len(seen) <= offset + limit:
                session = session_at(snapshot, id_ >> POSITION_BITS)
                chosen.append(Change(path, inside or relative or path, at, session, id_ & POSITION_MASK))
    return Results(chosen, len(seen))


def written_paths(subset: Subset, path: str) -> list[str]:
    """Return the full paths at which an agent on this machine has written a file, the latest first."""
    in_span, named = subset.naming_file(path)
    rows = subset.snapshot.rows(f"""
        SELECT b.path, s.cwd {subset.rows("files")} AND {in_span} AND {named} AND {_CHANGED} AND s.host IS NULL
        AND b.action != {FileAction.DELETE} AND b.role != {PathRole.SOURCE}
        GROUP BY s.cwd, b.path ORDER BY max({time_of("b")}) DESC""")
    return list(dict.fromkeys(full for row in rows if paths.is_absolute(full := located(*row))))
