"""These routes give the home page the store's state, recent sessions and search hits."""

from collections import Counter
from contextlib import suppress
from typing import Any

from ....schemas.agents import AGENTS
from ....schemas.errors import BackloreError, NotIndexed
from ....schemas.recall import MOST_HITS
from .asked import Asked, json_route

_SESSIONS_OF_A_PROJECT = 5


def _status(asked: Asked) -> object:
    """Give the store's state without failing, so that the page can explain one that is missing or being built."""
    library, revisions = asked.library, dict[str, Any]()
    reply = {"ready": False, "sessions": 0, "progress": library.running_sync, "revisions": revisions}
    reply["failed"] = len(last.failures) if (last := library.last_sync) else 0
    with suppress(OSError):
        revisions["board"] = library.places.board.stat().st_size
    try:
        revisions["store"], sessions = library.revision, library.session_count
        reply |= {"ready": sessions > 0, "sessions": sessions, "syncedAt": library.synced_at}
    except NotIndexed:
        pass
    except BackloreError as error:
        reply["problem"] = {"message": error.problem, "next": error.next_step}
    return reply


def _choices(asked: Asked) -> object:
    """Give the [value, label] pairs of each filter. Projects of one name are told apart by their path."""
    providers, hosts = asked.library.agents_and_hosts()
    projects = asked.library.projects()
    names = Counter(project.name for project in projects)
    labelled = [(project.path, project.name if names[project.name] == 1 else project.path) for project in projects]
    return {
        "agent": [(agent.hub_id, agent.label) for agent in AGENTS.values() if agent.provider in providers],
        "project": sorted(labelled, key=lambda choice: choice[1].casefold()),
        "host": [("local", "This machine"), *((host, host) for host in sorted(hosts))] if hosts else [],
    }


def _sessions(asked: Asked) -> object:
    """List the newest, or those around the session `id`."""
    around = None
    # The session's own view says why it cannot be shown.
    with suppress(BackloreError):
        around = asked.session
    found = asked.library.sessions(limit=asked.limit(60, 5000), around=around, **asked.filters)
    return {"total": found.total, "sessions": list(map(asked.listed, found))}


def _projects(asked: Asked) -> object:
    groups = asked.library.sessions_by_project(asked.limit(8, 1000), _SESSIONS_OF_A_PROJECT, **asked.filters)
    projects = [
        {
            "path": project and project.path,
            "name": project.name if project else "No project",
            "count": sessions.total,
            "sessions": list(map(asked.listed, sessions)),
        }
        for project, sessions in groups
    ]
    return {"total": groups.total, "projects": projects}


def _search(asked: Asked) -> object:
    limit, (text, places, tool, file) = asked.limit(30, MOST_HITS), map(asked.text, ("q", "in", "tool", "file"))
    results = asked.library.search(
        text or "",
        places=places or (),
        tool=tool,
        file=file,
        limit=limit,
        exact=bool(asked.text("exact")),
        as_typed=True,
        **asked.filters,
    )
    hits = [
        {
            "session": asked.row(hit.session),
            "position": hit.position,
            "at": hit.at,
            "place": hit.place,
            "tool": hit.tool,
            "snippet": hit.snippet.text,
            "marks": hit.snippet.marks,
            "onlyInArchive": hit.only_in_archive,
            "match": hit.match,
            "missing": hit.missing,
            "parent": hit.parent and asked.row(hit.parent),
        }
        for hit in results
    ]
    return {
        "hits": hits,
        "more": results.more,
        "nextLimit": min(limit * 3, MOST_HITS) if results.more and limit < MOST_HITS else None,
        "scope": results.searched,
        "remarks": results.remarks,
    }


ROUTES = [
    json_route("/api/status", _status),
    json_route("/api/choices", _choices),
    json_route("/api/sessions", _sessions),
    json_route("/api/projects", _projects),
    json_route("/api/search", _search),
]
