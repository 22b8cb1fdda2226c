"""This module counts how often each tool and skill was used and failed, and finds the calls behind such counts."""

from collections import Counter
from typing import NamedTuple

from ...schemas import times
from ...schemas.facts import POSITION_MASK, CapabilityKind, Harmless, Milestone, State
from ...schemas.query import AggregateShape, Metric, Order, Predicate, leaf
from ..model.attempts import USE_OF_FAILURE, is_noise
from ..model.filters import Results, Subset
from ..model.sessions import OF_SESSION
from ..query import ordering
from ..query.aggregates import GROUPS, Aggregate
from ..query.coverage import tally
from ..query.registry import RESOURCES
from ..query.selection import Selection
from ..store.rollups import time_of

_USES = RESOURCES["capability-use"]
_KIND, _NAME, _STATE = "capability.kind", "capability.canonicalName", "capability.terminalState"
_FAILED = State.names[State.FAILED]
_TOOL, _SKILL = CapabilityKind.names[CapabilityKind.TOOL], CapabilityKind.names[CapabilityKind.SKILL]


class ToolUse(NamedTuple):
    # tool or skill.
    kind: str
    name: str
    # A skill's uses include the loads that failed, as a tool's include its failed calls.
    uses: int
    failed: int


class _Failure(NamedTuple):
    at: int
    id: int
    name: str


def tool_uses(subset: Subset) -> list[ToolUse]:
    """Return the counts of each tool and skill, the most used first."""
    shape = AggregateShape([_KIND, _NAME, _STATE], [Metric("n", "count")])
    uses = Counter((_SKILL, load.name) for load in _failed_loads(subset))
    failed = uses + Counter((_TOOL, call.name) for call in _hidden_failures(subset))
    for group in Aggregate(_USES, shape, [Order("n", "desc")]).run(_selection(subset), 0, GROUPS).page:
        capability, count = group["group"]["capability"], int(group["metrics"]["n"])
        key = capability["kind"], capability["canonicalName"]
        uses[key] += count
        failed[key] += count if capability["terminalState"] == _FAILED else 0
    tools = (ToolUse(kind, name, count, failed[kind, name]) for (kind, name), count in uses.items())
    return sorted(tools, key=lambda tool: (-tool.uses, tool.name))


def newest_uses(subset: Subset, kind: str, name: str, limit: int, offset: int, *, failed: bool) -> Results[int]:
    """Return the ids of the newest uses of a tool or a skill."""
    only_failed = [leaf(_STATE, "eq", _FAILED)] if failed else []
    selection = _selection(subset, leaf(_KIND, "eq", kind), leaf(_NAME, "eq", name), *only_failed)
    counted, order = tally(selection), ordering.sort_fields(_USES, [Order("observedAt", "desc")])
    ids = [id_ for (id_,) in ordering.page_rows(selection, order, counted, None, offset + limit)]
    failures = _failed_loads(subset) if kind == _SKILL else _hidden_failures(subset) if failed else []
    if others := [(one.at, one.id) for one in failures if one.name == name]:
        time = f"SELECT {time_of('b')} FROM uses b WHERE id = ?"
        dated = [*((subset.snapshot.value(time, (id_,)) or 0, id_) for id_ in ids), *others]
        ids = [id_ for _, id_ in sorted(dated, key=lambda one: -one[0])]
    return Results(ids[offset : offset + limit], counted.rows + len(others))


def _hidden_failures(subset: Subset) -> list[_Failure]:
    """Return the commands that the log calls completed, although their output shows a failure, as behind a pipe."""
    rows = subset.snapshot.rows(f"""
        SELECT u.at, u.id, u.tool, b.gists FROM sessions s CROSS JOIN failures b ON b.id {OF_SESSION} {USE_OF_FAILURE}
        WHERE {subset.sessions} AND u.state = {State.COMPLETED} AND u.result = b.id & {POSITION_MASK}
          AND u.command NOT NULL AND NOT u.copied AND b.harmless != {Harmless.NOISE} AND {subset.during("u.at")}""")
    return [_Failure(*call) for *call, gists in rows if not is_noise(subset.snapshot, gists)]


def _failed_loads(subset: Subset) -> list[_Failure]:
    """Return the results of the calls that could not load a skill. The typed query has those only as tool uses."""
    rows = subset.snapshot.rows(f"""
        SELECT m.at, m.id, m.name FROM sessions s CROSS JOIN milestones m ON m.id {OF_SESSION}
        WHERE {subset.sessions} AND m.kind = {Milestone.FAILED_SKILL} AND NOT m.copied AND {subset.during("m.at")}""")
    return list(map(_Failure._make, rows))


def _selection(subset: Subset, *where: Predicate) -> Selection:
    window = leaf("observedAt", "between", [times.utc_text(subset.after), times.utc_text(subset.before)])
    selection = Selection(subset.snapshot, _USES, Predicate(all_of=[window, *where]))
    selection.span_conditions.append(subset.sessions)
    return selection
