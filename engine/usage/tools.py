"""This module counts how often each tool and skill was used and failed, and finds the calls behind such counts."""

from typing import NamedTuple

from ...schemas import times
from ...schemas.facts import State
from ...schemas.query import AggregateShape, Metric, Order, Predicate, leaf
from ..model.filters import Results, Subset
from ..query import ordering
from ..query.aggregates import GROUPS, Aggregate
from ..query.coverage import tally
from ..query.registry import RESOURCES
from ..query.selection import Selection

_USES = RESOURCES["capability-use"]
_KIND, _NAME, _STATE = "capability.kind", "capability.canonicalName", "capability.terminalState"
_FAILED = State.names[State.FAILED]


class ToolUse(NamedTuple):
    # tool or skill.
    kind: str
    name: str
    uses: int
    failed: int


def tool_uses(subset: Subset) -> list[ToolUse]:
    """Return the counts of each tool and skill, the most used first."""
    shape = AggregateShape([_KIND, _NAME, _STATE], [Metric("n", "count")])
    tools: dict[tuple[str, str], ToolUse] = {}
    for group in Aggregate(_USES, shape, [Order("n", "desc")]).run(_selection(subset), 0, GROUPS).page:
        capability, count = group["group"]["capability"], int(group["metrics"]["n"])
        key = capability["kind"], capability["canonicalName"]
        *_, uses, failed = tools.get(key, (0, 0))
        tools[key] = ToolUse(*key, uses + count, failed + (count if capability["terminalState"] == _FAILED else 0))
    return sorted(tools.values(), key=lambda tool: (-tool.uses, tool.name))


def newest_uses(subset: Subset, kind: str, name: str, limit: int, *, failed: bool) -> Results[int]:
    """Return the ids of the newest uses of a tool or a skill."""
    only_failed = [leaf(_STATE, "eq", _FAILED)] if failed else []
    selection = _selection(subset, leaf(_KIND, "eq", kind), leaf(_NAME, "eq", name), *only_failed)
    counted, order = tally(selection), ordering.sort_fields(_USES, [Order("observedAt", "desc")])
    return Results((id_ for (id_,) in ordering.page_rows(selection, order, counted, None, limit)), counted.rows)


def _selection(subset: Subset, *where: Predicate) -> Selection:
    window = leaf("observedAt", "between", [times.utc_text(subset.after), times.utc_text(subset.before)])
    selection = Selection(subset.snapshot, _USES, Predicate(all_of=[window, *where]))
    selection.span_conditions.append(subset.sessions)
    return selection
