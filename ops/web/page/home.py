"""These routes give the home page its filters, recent sessions and search hits, and what stands beside them."""

from contextlib import suppress
from typing import Any

from ....engine.library import NO_PROJECT, FilterArguments, Project
from ....schemas import paths, times
from ....schemas.agents import AGENTS
from ....schemas.errors import BackloreError, NotFound, UsageError
from ....schemas.hub import BoardEntry
from ....schemas.search import MOST_HITS
from ....schemas.text import excerpt
from .asked import WITHOUT_PROJECT, Asked, json_route

_SESSIONS_OF_A_PROJECT, _MOST_SESSIONS, _MOST_PROJECTS = 5, 5000, 1000
_MOST_CHECKED, _HANDOFFS_SHOWN = 50, 4
_NO_PROJECT_NAME = "No project"


def _choices(asked: Asked) -> object:
    """Give the [value, label] pairs of each filter. The branches are those of the chosen project."""
    library, branches = asked.library, []
    providers, hosts = library.agents_and_hosts()

    def label(project: Project) -> str:
        """The name stands first, so that typing it finds the project in the menu."""
        above = (library.project_name(project) or "").rpartition("/")[0]
        return f"{project.name} ({above})" if above else project.name

    projects = [(project.path, label(project)) for project in library.projects()]
    # The list says what is wrong with the project.
    with suppress(NotFound, UsageError):
        branches = library.branches(**asked.filters)
    return {
        "agent": [(agent.hub_id, agent.label) for agent in AGENTS.values() if agent.provider in providers],
        "project": sorted(projects, key=lambda choice: choice[1].casefold()),
        "host": [("local", "This machine"), *((host, host) for host in sorted(hosts))] if hosts else [],
        "branch": [(branch, branch) for branch in branches],
        "tag": [(tag, f"#{tag}") for tag in library.tags()],
        "starred": [("1", "Starred")] if library.has_stars else [],
    }


def _sessions(asked: Asked) -> object:
    """List the newest, or those around the session `id`."""
    around = None
    # The session's own view says why it cannot be shown.
    with suppress(BackloreError):
        around = asked.session
    found = asked.library.sessions(limit=(limit := asked.limit(60, _MOST_SESSIONS)), around=around, **asked.filters)
    return {
        "total": found.total,
        "sessions": list(map(asked.listed, found)),
        "nextLimit": _next_limit(limit, _MOST_SESSIONS, found.more),
        "project": _chosen_project(asked),
    }


def _chosen_project(asked: Asked) -> object:
    """Name what `project` means, and count its sessions without and with those of the projects below it."""
    library, filters = asked.library, asked.filters
    if not (given := filters.get("project")):
        return None
    if given == NO_PROJECT:
        return {"name": _NO_PROJECT_NAME}
    if isinstance(given, str) and not paths.is_absolute(paths.normalize(given)):
        return {"name": given}
    project = given if isinstance(given, Project) else library.project(given)
    alone, with_below = (
        library.sessions(limit=0, **filters | FilterArguments(project=one)).total for one in (project, project.path)
    )
    return {"name": library.project_name(project), "path": project.path, "alone": alone, "withBelow": with_below}


def _projects(asked: Asked) -> object:
    limit = asked.limit(8, _MOST_PROJECTS)
    groups = asked.library.sessions_by_project(limit, _SESSIONS_OF_A_PROJECT, **asked.filters)
    projects = [
        {
            "path": project and project.path,
            "filter": project.path if project else WITHOUT_PROJECT,
            "name": asked.library.project_name(project) if project else _NO_PROJECT_NAME,
            "count": sessions.total,
            "sessions": list(map(asked.listed, sessions)),
        }
        for project, sessions in groups
    ]
    return {"total": groups.total, "projects": projects, "nextLimit": _next_limit(limit, _MOST_PROJECTS, groups.more)}


def _next_limit(limit: int, most: int, has_more: bool) -> int | None:
    return min(limit * 3, most) if has_more and limit < most else None


def _failing(asked: Asked) -> object:
    """Give for each session `id` the check that it left failing, if any. This takes too long for a whole list."""
    failing: dict[str, object] = {}
    for name in asked.request.query_params.getlist("id")[:_MOST_CHECKED]:
        # It may have been erased since it was listed.
        with suppress(NotFound):
            if check := asked.library.failing_check(name):
                # A here-document stands in the step as a mere number.
                failing[name] = {"command": excerpt(check.step.partition("<<")[0], 120), "line": check.line}
    return failing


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
            "isCompletion": hit.is_completion,
            "parent": hit.parent and asked.row(hit.parent),
        }
        for hit in results
    ]
    return {
        "hits": hits,
        "more": results.more,
        "nextLimit": _next_limit(limit, MOST_HITS, results.more),
        "scope": results.searched,
        "remarks": results.remarks,
    }


def _open_handoffs(asked: Asked) -> object:
    library, project = asked.library, asked.text("project")

    def row(entry: BoardEntry) -> dict[str, Any]:
        name = entry.cwd
        with suppress(BackloreError):
            name = entry.cwd and library.project_name(library.project(entry.cwd))
        at = times.recorded_time(entry.at)
        return {"id": entry.id, "title": entry.title, "agent": entry.agent, "projectName": name, "at": at}

    listed = library.notes(kind="handoff", cwd=project, limit=_HANDOFFS_SHOWN, only_open=True)
    return {"total": listed.total, "entries": list(map(row, listed.entries))}


def _recap(asked: Asked) -> object:
    """Give the recap, with its projects named as the page's lists name them."""
    recap = asked.library.recap(**asked.filters)
    for one in recap.projects:
        if one.project:
            one.name = asked.library.project_name(Project(one.project, None)) or one.name
    return recap


ROUTES = [
    json_route("/api/choices", _choices),
    json_route("/api/sessions", _sessions),
    json_route("/api/projects", _projects),
    json_route("/api/search", _search),
    json_route("/api/failing", _failing),
    json_route("/api/open-handoffs", _open_handoffs),
    json_route("/api/recap", _recap),
    json_route("/api/quota", lambda asked: asked.library.quota(agent=asked.text("agent"), limit=0)),
]
