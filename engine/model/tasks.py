"""This module replays a session's task list and its last plan from the inputs of its planning tools."""

import re
from typing import Any, NamedTuple

from ...schemas.facts import State
from ...schemas.tool_inputs import argument
from ..store import events
from ..store.archive import id_range
from ..store.snapshot import Snapshot
from .sessions import Session

_PLANS = """(u.tool LIKE '%todo%'
    OR lower(u.tool) IN ('update_plan', 'taskcreate', 'taskupdate', 'exitplanmode', 'exit_plan_mode'))"""
_OTHERS_TOOL = "u.tool GLOB 'mcp__*'"
_TEXT = ("content", "step", "subject", "title", "description")
_CLOSED = ("completed", "done", "cancelled", "deleted")


class Task(NamedTuple):
    text: str
    is_started: bool
    # The id of the call that last named it.
    call: int


class Plan(NamedTuple):
    open_tasks: list[Task]
    done: int
    # The heading of the last plan that was put to the person.
    proposal: Task | None


def plan_of(snapshot: Snapshot, session: Session) -> Plan:
    tasks: dict[str, tuple[str, str, int]] = {}
    proposal, created = None, 0
    first, last = id_range(session.id)
    for use, result, state in snapshot.rows(
        f"""SELECT u.id, ?1 + u.result, u.state FROM uses u LEFT JOIN turns t ON t.id = ?1 + u.turn
            WHERE u.id BETWEEN ?1 AND ?2 AND {_PLANS} AND NOT {_OTHERS_TOOL}
              AND u.scope = ?3 AND t.rolled_back IS NOT 1
            ORDER BY u.id""",
        (first, last, session.scope),
    ):
        given = _value(snapshot, use)
        if type(given) is not dict:
            continue
        listed = given.get("todos", given.get("todoList", given.get("plan")))
        if type(listed) is str:
            heading = next((line.strip("# ") for line in listed.splitlines() if line.strip("# ")), "")
            proposal = Task(heading, False, use) if heading else proposal
        elif state in (State.FAILED, State.CANCELLED):
            continue
        elif type(listed) is list:
            named = [(argument(one, _TEXT), argument(one, ("status",)) or "") for one in listed]
            tasks = {f"={n}": (text, status, use) for n, (text, status) in enumerate(named) if text}
        elif "taskId" in given:
            text, status, _ = tasks.get(key := str(given["taskId"]), ("", "", 0))
            tasks[key] = argument(given, ("subject",)) or text, argument(given, ("status",)) or status, use
        elif text := argument(given, _TEXT):
            number = re.search(r"#(\d+)", str(_value(snapshot, result)))
            created = int(number[1]) if number else created + 1
            tasks[str(created)] = text, "", use
    still_open = [
        Task(text, status in ("in_progress", "in-progress"), use)
        for text, status, use in tasks.values()
        if text and status not in _CLOSED
    ]
    return Plan(still_open, sum(status in _CLOSED[:2] for _, status, _ in tasks.values()), proposal)


def _value(snapshot: Snapshot, id_: int | None) -> Any:
    event = events.event_at(snapshot, id_) if id_ else None
    return event and events.content_of(snapshot, event).value
