"""`file-history@1`: who read or changed a file, when, and for which prompt."""

import heapq
from typing import Any, get_args

from ....schemas import paths
from ....schemas.errors import RequestInvalid, UsageError
from ....schemas.facts import POSITION_BITS, FileAction, FilePhase, State
from ....schemas.paths import located
from ....schemas.recall import FileRequest, FileTouch, TouchAction
from ....schemas.text import excerpt
from ...diffs import diffs_at
from ...projects import Projects
from ...sessions import session_at
from ...store.rollups import SPAN_NAMES_FILE
from ...store.snapshot import Snapshot, through_spans
from ...store.turn_tools import time_of
from ..base import Answer, Asked, Recipe, Scope, derived, listed
from ..tables import Cell, Names, Table, moment
from .calls import DIFF_CHARACTERS, diff_of, source_of, tally_of, turn_text
from .scopes import widened

_PROMPT_CHARACTERS = 400


def _run(scope: Scope) -> Answer:
    scope, snapshot, filters = widened(scope), scope.snapshot, scope.request.filters
    if not (filters.path or "").strip():
        raise RequestInvalid("The recipe file-history@1 needs `filters.path`.")
    projects, limit, at = Projects(snapshot), scope.request.limit, time_of("b")
    named, bindings = _naming(snapshot, projects, filters.path)
    actions = listed(FileAction.codes[action] for action in filters.actions or get_args(TouchAction))
    touches = f"b.phase = {FilePhase.ATTEMPTED} AND {named} AND b.action IN ({actions}) AND NOT b.copied"
    touches += f" AND {scope.during(at)}"
    through = f"FROM {through_spans('files')}"
    spans = snapshot.rows(
        f"""SELECT max({at}), p.id, count(*), sum(b.at IS NULL) {through}
            WHERE {scope.spans} AND {SPAN_NAMES_FILE} AND {touches} GROUP BY p.id""",
        bindings,
    )
    # The newest touches lie in the spans whose own last touch is newest.
    newest = listed(span[1] for span in heapq.nlargest(limit, spans))
    rows = snapshot.rows(
        f"""SELECT b.id, b.action, b.path {through} WHERE p.id IN ({newest}) AND {touches}
            ORDER BY {at} DESC, b.id DESC, b.ordinal LIMIT {limit}""",
        bindings,
    )
    counted = tally_of((count, undated, 0) for *_, count, undated in spans)
    return Answer([_item(snapshot, projects, *row) for row in rows], counted.rows, counted)


def _naming(snapshot: Snapshot, projects: Projects, typed: str) -> tuple[str, dict[str, str]]:
    """SQL for the row `b` of files to name this path. A relative one fits the end of a full one, at a folder's edge."""
    snapshot.db.create_scalar_function("located", lambda *given: located(*map(str, given)), 2)
    full = "iif(b.path GLOB '/*' OR s.cwd IS NULL, b.path, located(b.path, s.cwd))"
    path = paths.normalize(typed.strip())
    if paths.is_absolute(path):
        bindings = {f"path{n}": twin for n, twin in enumerate(projects.in_every_checkout(path))}
        named = f"{full} IN ({', '.join(f':{name}' for name in bindings)})"
    else:
        bindings, named = {"end": f"/{path}"}, f"substr('/' || {full}, -length(:end)) = :end"
    return f"instr(b.path, :name) AND {named}", bindings | {"name": paths.last_segment(path)}


def _item(snapshot: Snapshot, projects: Projects, use: int, action: int, path: str) -> FileTouch:
    session = session_at(snapshot, use >> POSITION_BITS)
    tool, state = snapshot.value("SELECT tool, state FROM uses WHERE id = ?", (use,))
    own = (d for d in diffs_at(snapshot, use) if path in (paths.normalize(d.path), paths.normalize(d.moved_to or "")))
    diff, prompt = next(own, None), turn_text(snapshot, use, "problem")
    return FileTouch(
        source=source_of(snapshot, use),
        provider=session.provider,
        title=session.title,
        project=session.cwd and projects.of(session.cwd).path,
        path=located(path, session.cwd),
        action=FileAction.names[action],  # pyright: ignore[reportArgumentType]
        tool=tool,
        state=State.names[state],
        prompt=prompt and excerpt(prompt, _PROMPT_CHARACTERS),
        diff=diff and diff_of(diff, DIFF_CHARACTERS),
    )


def _table(names: Names, items: list[FileTouch]) -> Table:
    several = len({item.path for item in items}) > 1
    rows: list[tuple[Cell, ...]] = [
        (
            moment(item.source.observed_at),
            names.place(item.source.evidence.event_key),
            item.action + (f" ({item.state})" if item.state != "completed" else ""),
            f"+{item.diff.added_line_count} -{item.diff.removed_line_count}" if item.diff else "",
            *[item.path] * several,
            item.prompt,
        )
        for item in items
    ]
    columns = ("when", "session", "action", "lines", *["file"] * several, "prompt")
    return Table(columns, rows, "Only file tools are seen, not shell commands. The JSON has each diff.")


def _ask(asked: Asked, request: dict[str, Any]) -> None:
    if not asked.text:
        raise UsageError("file-history needs a file.", "Give its path, or the end of it: src/cart.py.")
    request.setdefault("filters", {})["path"] = asked.text


FILE_HISTORY = Recipe(
    name="file-history@1",
    question="Who read or changed this file, when, and for which prompt?",
    item=FileTouch,
    run=_run,
    table=_table,
    filters=("sessionKeys", "path", "actions"),
    request=FileRequest,
    provenance=(derived("diff", "input-diff@1"),),
    asks=("text",),
    ask=_ask,
    example="src/cart.py",
)
