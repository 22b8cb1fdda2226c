"""This module says what a search or `fix` looked through, since "nothing" is easily taken for "never happened"."""

from typing import Any

from ...schemas import times
from ...schemas.facts import SourceState
from ...schemas.text import counted
from ..model.filters import Subset
from ..model.projects import NO_PROJECT
from ..model.sessions import AT_TOP
from ..store.snapshot import LISTED


def searched_text(subset: Subset, what: str, **further: str | None) -> str:
    """Say what was searched, and how fresh it is."""
    snapshot, filters = subset.snapshot, subset.filters
    chosen = " AND ".join([LISTED, *subset.conditions])
    every, at_top, windowed = snapshot.value(
        f"""SELECT count(*), count(*) FILTER (WHERE {AT_TOP}), sum(source_state = {SourceState.WINDOWED})
            FROM sessions s WHERE {chosen}"""
    )
    # Lists leave sub-agents out, so they are counted apart.
    sessions = counted(at_top or every, "session")
    sessions += f" and {counted(every - at_top, 'sub-agent')}" if 0 < at_top < every else ""
    project = "none" if filters.project == NO_PROJECT else getattr(filters.project, "path", filters.project)
    limits: dict[str, Any] = filters._asdict() | further | {"project": project}
    limits |= {name: limits[name] and times.local_text(limits[name])[:16] for name in ("since", "until")}
    only = ", ".join(name if value is True else f"{name} {value}" for name, value in limits.items() if value)
    text = f"Searched {what} of {sessions}{f' ({only})' if only else ''}."
    if windowed:
        text += f" Of {windowed:,} remote ones only the start and the end are held."
    return f"{text} {snapshot.sync_age}"
