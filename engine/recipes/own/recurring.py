"""`recurring-failures@1`: the commands and the errors that keep failing."""

from collections import defaultdict
from typing import Any, NamedTuple, get_args

from ....schemas import times
from ....schemas.errors import UsageError
from ....schemas.facts import POSITION_BITS, State
from ....schemas.recall import FailureGrouping, FailureRequest, RecurringFailure
from ...projects import Project, Projects
from ...store.snapshot import SPANS, VISIBLE, Snapshot
from ...store.turn_tools import time_of
from ..base import Answer, Asked, Recipe, Scope, derived
from ..tables import Names, Table, moment
from .calls import SAME_CALL, USE_OF_ERROR, short_command, source_of, tally_of
from .scopes import widened

_PROJECTS = 5


class _Group(NamedTuple):
    kind: FailureGrouping
    # A command line, or the gist of an error line.
    key: str
    failures: int
    last_at: int


class _Failure(NamedTuple):
    at: int
    id: int
    provider: str
    project: Project | None


def _run(scope: Scope) -> Answer:
    scope, snapshot = widened(scope), scope.snapshot
    failures = failure_table(scope)
    groups, total, limit = [], 0, scope.request.limit
    for kind in [by] if (by := scope.request.filters.by) else get_args(FailureGrouping):
        rows = snapshot.rows(
            f"""SELECT count(*) OVER (), {kind}, count(*) AS n, max(at) AS last FROM {failures}
                WHERE {kind} IS NOT NULL GROUP BY {kind} HAVING n > 1 ORDER BY n DESC, last DESC, {kind} LIMIT ?""",
            (limit,),
        )
        groups += [_Group(kind, *row[1:]) for row in rows]
        total += rows[0][0] if rows else 0
    groups = sorted(groups, key=lambda group: (-group.failures, -group.last_at, group.kind, group.key))[:limit]
    projects = Projects(snapshot)
    members = _members(snapshot, failures, groups, projects)
    passes = _passes_since(snapshot, [members[group][0] for group in groups], projects)
    items = [_item(snapshot, group, members[group], passes) for group in groups]
    counts = snapshot.rows(f"""
        SELECT count(*), total(undated), completeness FROM {failures} WHERE completeness GROUP BY completeness
        UNION ALL SELECT count(*), total(undated), 0 FROM {failures} WHERE NOT completeness""")
    return Answer(items, total, tally_of((rows, round(undated), kind) for rows, undated, kind in counts))


def failure_table(scope: Scope) -> str:
    """A temporary table of the failures in scope: `id`, `at`, and a column for each way to group them."""
    table = scope.snapshot.temporary_table()
    scope.snapshot.rows(f"""
        CREATE TABLE {table} AS
        SELECT b.id, {time_of("b")} AS at, b.at IS NULL AS undated, b.completeness, u.command,
               substr(b.gists, 1, instr(b.gists, char(10))) AS error
        FROM sessions s CROSS JOIN errors b ON b.id >= s.id << {POSITION_BITS} AND b.id < s.id + 1 << {POSITION_BITS}
        {USE_OF_ERROR} WHERE {scope.sessions} AND NOT b.copied AND {scope.during(time_of("b"))}""")
    return table


def _members(
    snapshot: Snapshot, failures: str, groups: list[_Group], projects: Projects
) -> dict[_Group, list[_Failure]]:
    """Each group's failures, the latest first."""
    members = defaultdict[_Group, list[_Failure]](list)
    for kind in {group.kind for group in groups}:
        by_key = {group.key: group for group in groups if group.kind == kind}
        for key, at, id_, provider, project_key in snapshot.db.execute(
            f"""SELECT f.{kind}, f.at, f.id, s.provider, s.project_key
                FROM {failures} f CROSS JOIN sessions s ON s.id = f.id >> {POSITION_BITS}
                WHERE f.{kind} IN ({", ".join("?" * len(by_key))}) ORDER BY f.at DESC, f.id DESC""",
            tuple(by_key),
        ):
            members[by_key[key]].append(_Failure(at, id_, provider, projects.by_key.get(project_key)))
    return members


def _passes_since(snapshot: Snapshot, failures: list[_Failure], projects: Projects) -> dict[int, int]:
    """For each failure whose call passed later in the same project, also after the window: the latest such pass."""
    waiting = defaultdict[tuple[Project | None, Any], list[_Failure]](list)
    for failure in failures:
        call = snapshot.value(f"SELECT {SAME_CALL} FROM errors b {USE_OF_ERROR} WHERE b.id = ?", (failure.id,))
        if call is not None:
            waiting[failure.project, call].append(failure)
    since: dict[Project | None, int] = {}
    for failure in sorted(failures, key=lambda failure: -failure.at):
        since[failure.project] = failure.at
    passes = {}
    for project, at in since.items():
        keys = [key for key, own in projects.by_key.items() if own == project] or [""]
        calls = [call for own, call in waiting if own == project]
        for call, passed_at, id_ in snapshot.rows(
            f"""SELECT {SAME_CALL}, max(u.at), u.id
                FROM {SPANS} CROSS JOIN uses u ON u.id BETWEEN p.id AND p.last_id
                WHERE p.last_at >= {at} AND {VISIBLE} AND ifnull(s.project_key, '') IN ({", ".join("?" * len(keys))})
                  AND u.state = {State.COMPLETED} AND {SAME_CALL} IN ({", ".join("?" * len(calls))})
                  AND u.at >= {at} AND NOT u.copied
                GROUP BY 1""",
            (*keys, *calls),
        ):
            passes |= {failure.id: id_ for failure in waiting[project, call] if (passed_at, id_) > failure[:2]}
    return passes


def _item(snapshot: Snapshot, group: _Group, members: list[_Failure], passes: dict[int, int]) -> RecurringFailure:
    last = members[0]
    tool, command, line = snapshot.value(
        f"SELECT b.tool, u.command, b.line FROM errors b {USE_OF_ERROR} WHERE b.id = ?", (last.id,)
    )
    return RecurringFailure(
        kind=group.kind,
        tool=tool,
        command=short_command(command),
        error_line=line,
        failure_count=str(group.failures),
        session_count=str(len({failure.id >> POSITION_BITS for failure in members})),
        providers=sorted({failure.provider for failure in members}),
        projects=[*dict.fromkeys(failure.project.path for failure in members if failure.project)][:_PROJECTS],
        first_failed_at=times.utc_text(members[-1].at),
        last_failed_at=times.utc_text(last.at),
        last_failure=source_of(snapshot, last.id),
        passed_since=last.id in passes,
        last_pass=source_of(snapshot, passes[last.id]) if last.id in passes else None,
    )


def _table(names: Names, items: list[RecurringFailure]) -> Table:
    rows = [
        (
            int(item.failure_count),
            int(item.session_count),
            moment(item.last_failed_at),
            "passed" if item.passed_since else "no pass",
            names.place(item.last_failure.evidence.event_key),
            f"$ {item.command}" if item.kind == "command" else item.error_line,
        )
        for item in items
    ]
    columns = ("failures", "sessions", "last", "since", "last failure", "command or error")
    return Table(columns, rows, 'See what followed an error: backlore fix "ERROR TEXT"')


def _ask(asked: Asked, request: dict[str, Any]) -> None:
    if asked.by is None:
        return
    if (by := asked.by.strip().lower()) not in get_args(FailureGrouping):
        raise UsageError(f"Failures are grouped by command or by error, not by {asked.by!r}.")
    request.setdefault("filters", {})["by"] = by


RECURRING_FAILURES = Recipe(
    name="recurring-failures@1",
    question="Which commands and errors keep failing, and have they passed since?",
    item=RecurringFailure,
    run=_run,
    table=_table,
    filters=("sessionKeys", "by"),
    request=FailureRequest,
    provenance=(derived("errorLine", "error-lines@1"), derived("passedSince", "recurring-failures@1")),
    asks=("by",),
    ask=_ask,
    example="--by error",
)
