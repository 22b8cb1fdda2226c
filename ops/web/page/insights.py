"""Tool use, recurring failures and file history, each with the events behind its counts."""

from typing import Any

from ....engine import reader, tool_use
from ....engine.recipes.asking import ask_recipe
from ....engine.recipes.run import recipe_named
from ....schemas.facts import CapabilityKind, State
from .asked import Asked, json_route
from .gaps import gaps
from .rows import Rows
from .transcript import call_gist

_MOST_LISTED, _RECIPE_ITEMS = 500, 50


def _tools(asked: Asked) -> object:
    scope = asked.scope
    return {"tools": [tool._asdict() for tool in tool_use.tool_uses(scope)], "gaps": gaps(scope)}


def _uses(asked: Asked) -> object:
    kind, limit = asked.choice("kind", tuple(CapabilityKind.codes)), asked.limit(15, _MOST_LISTED)
    found = tool_use.newest_uses(asked.scope, kind, asked.text("tool") or "", limit, failed=bool(asked.text("failed")))
    return _listed(asked, *found)


def _alike_failures(asked: Asked) -> object:
    """Of the group whose last failure is at this position of this session."""
    failure = reader.event_at(asked.snapshot, asked.session, asked.number("at"))
    by, limit = asked.choice("by", ("command", "error")), asked.limit(15, _MOST_LISTED)
    return _listed(asked, *tool_use.alike_failures(asked.scope, by, failure.id, limit))


def _listed(asked: Asked, total: int, ids: list[int]) -> dict[str, Any]:
    rows = Rows(asked.snapshot)
    uses = [
        rows.place(entry.event.id)
        | {
            "at": entry.event.at,
            "text": call_gist(entry, reader.paths_of(asked.snapshot, entry.event.id)),
            "failed": entry.state == State.FAILED,
            "exitCode": entry.exit_code,
        }
        for entry in reader.openings(asked.snapshot, ids)
    ]
    return {"total": total, "uses": uses}


def _recipe(asked: Asked, name: str, limit: int, *, text: str | None = None, by: str | None = None) -> dict[str, Any]:
    response = ask_recipe(asked.snapshot, recipe_named(name), asked.filters, text or "", by, limit, details=True)
    return {"items": response.items, "total": int(response.total_item_count)}


def _failures(asked: Asked) -> object:
    by = asked.choice("by", ("error", "command"))
    return _recipe(asked, "recurring-failures@1", _RECIPE_ITEMS, by=by) | {"gaps": gaps(asked.scope)}


def _fix(asked: Asked) -> object:
    return _recipe(asked, "fix-recall@1", 1, text=asked.text("text"))


def _file_history(asked: Asked) -> object:
    return _recipe(asked, "file-history@1", _RECIPE_ITEMS, text=asked.text("file")) | {"gaps": gaps(asked.scope)}


def _changed_files(asked: Asked) -> object:
    rows = Rows(asked.snapshot)
    changes = tool_use.recently_changed(asked.scope, _RECIPE_ITEMS)
    return {"files": [change._asdict() | rows.place(change.event) for change in changes]}


ROUTES = [
    json_route("/api/tools", _tools),
    json_route("/api/uses", _uses),
    json_route("/api/failures", _failures),
    json_route("/api/failures/alike", _alike_failures),
    json_route("/api/fix", _fix),
    json_route("/api/files", _changed_files),
    json_route("/api/files/history", _file_history),
]
