"""What tools and skills did: how often each was used and failed, and the calls behind such counts."""

from typing import NamedTuple

from ..schemas.facts import FilePhase, State
from ..schemas.paths import located
from ..schemas.query import AggregateShape, Metric, Order, Predicate, leaf
from .diffs import CHANGES_A_FILE
from .query import ordering
from .query.aggregates import GROUPS, Aggregate
from .query.coverage import tally
from .query.registry import RESOURCES
from .query.selection import Selection
from .recipes.base import Scope
from .recipes.own.recurring import failure_table
from .store.snapshot import SPANS
from .store.turn_tools import time_of

_USES = RESOURCES["capability-use"]
_KIND, _NAME, _STATE = "capability.kind", "capability.canonicalName", "capability.terminalState"
_FAILED = State.names[State.FAILED]
_RECENT_SPANS = 300


class ToolUse(NamedTuple):
    # tool or skill.
    kind: str
    name: str
    uses: int
    failed: int


class Change(NamedTuple):
    path: str
    # From the project's folder, if it lies in it.
    label: str
    at: int
    event: int


def tool_uses(scope: Scope) -> list[ToolUse]:
    """The most used first."""
    shape = AggregateShape([_KIND, _NAME, _STATE], [Metric("n", "count")])
    tools: dict[tuple[str, str], ToolUse] = {}
    for group in Aggregate(_USES, shape, [Order("n", "desc")]).run(_selection(scope), 0, GROUPS).page:
        capability, count = group["group"]["capability"], int(group["metrics"]["n"])
        key = capability["kind"], capability["canonicalName"]
        *_, uses, failed = tools.get(key, (0, 0))
        tools[key] = ToolUse(*key, uses + count, failed + count * (capability["terminalState"] == _FAILED))
    return sorted(tools.values(), key=lambda tool: (-tool.uses, tool.name))


def newest_uses(scope: Scope, kind: str, name: str, limit: int, *, failed: bool) -> tuple[int, list[int]]:
    """How many there are, and the ids of the newest."""
    where = [leaf(_KIND, "eq", kind), leaf(_NAME, "eq", name), *[leaf(_STATE, "eq", _FAILED)] * failed]
    selection = _selection(scope, *where)
    counted, order = tally(selection), ordering.sort_fields(_USES, [Order("observedAt", "desc")])
    return counted.rows, [id_ for (id_,) in ordering.page_rows(selection, order, counted, None, limit)]


def alike_failures(scope: Scope, by: str, failure: int, limit: int) -> tuple[int, list[int]]:
    """How many failures have this one's `command` or `error`, and the ids of the newest."""
    table = failure_table(scope)
    rows = scope.snapshot.rows(
        f"""SELECT count(*) OVER (), id FROM {table} WHERE {by} = (SELECT {by} FROM {table} WHERE id = ?)
            ORDER BY at DESC, id DESC LIMIT ?""",
        (failure, limit),
    )
    return rows[0][0] if rows else 0, [id_ for _, id_ in rows]


def recently_changed(scope: Scope, limit: int) -> list[Change]:
    """The last change of each file, newest first, as far back as the newest spans that changed any."""
    changes = f"b.id BETWEEN p.id AND p.last_id AND {CHANGES_A_FILE} AND b.phase = {FilePhase.CONFIRMED}"
    rows = scope.snapshot.rows(f"""
        SELECT b.path, p.cwd, ifnull(b.relative_path, b.path), max({time_of("b")}) AS last, b.id
        FROM (SELECT p.id, p.last_id, s.cwd FROM {SPANS}
              WHERE {scope.spans} AND EXISTS (SELECT 1 FROM file_counts b WHERE {changes})
              ORDER BY p.last_at DESC LIMIT {_RECENT_SPANS}) p
        CROSS JOIN files b ON {changes} WHERE NOT b.copied AND {scope.during(time_of("b"))}
        GROUP BY p.cwd, 3 ORDER BY last DESC, b.id DESC LIMIT {limit}""")
    return [Change(located(path, cwd), *rest) for path, cwd, *rest in rows]


def _selection(scope: Scope, *where: Predicate) -> Selection:
    window = leaf("observedAt", "between", [scope.window.after, scope.window.before])
    selection = Selection(scope.snapshot, _USES, Predicate(all_of=[window, *where]))
    selection.span_conditions.append(scope.sessions)
    return selection
