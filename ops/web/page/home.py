"""Home: the store's state, recent sessions, and search."""

from collections import Counter, defaultdict
from contextlib import suppress
from itertools import islice
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine import overview
from ....engine.hub.board_file import board_path
from ....engine.projects import Project, Projects
from ....engine.store.layout import read_last_sync
from ....engine.store.progress import read_progress
from ....engine.store.snapshot import open_snapshot
from ....engine.text.candidates import Where
from ....engine.text.search import MOST_HITS, scope_text, search
from ....schemas.agents import AGENTS
from ....schemas.errors import BackloreError, NotIndexed
from ....schemas.facts import Place
from ....schemas.places import Places
from ...cli.search import place_codes
from ..replies import in_turn, json_reply, places_of
from .asked import Asked, json_route
from .rows import Rows

_SESSIONS_OF_A_PROJECT = 5


def status(places: Places) -> dict[str, Any]:
    """Never an error, so that the page can explain a store that is missing or being built."""
    last, revisions = read_last_sync(places), dict[str, Any]()
    reply = {"ready": False, "sessions": 0, "progress": read_progress(places), "revisions": revisions}
    reply["failed"] = len(last.failures) if last else 0
    with suppress(OSError):
        revisions["board"] = board_path(places).stat().st_size
    try:
        with open_snapshot(places) as snapshot:
            revisions["store"] = snapshot.identity.token
            sessions = overview.session_count(snapshot)
            reply |= {"ready": sessions > 0, "sessions": sessions, "syncedAt": snapshot.synced_at}
    except NotIndexed:
        pass
    except BackloreError as error:
        reply["problem"] = {"message": error.problem, "next": error.next_step}
    return reply


async def _status(request: Request) -> Response:
    return json_reply(await in_turn(lambda: status(places_of(request))))


def _choices(asked: Asked) -> object:
    """[value, label] for each filter. Projects of one name are told apart by their path."""
    providers, hosts = overview.providers_and_hosts(asked.snapshot)
    projects = set(Projects(asked.snapshot).by_key.values())
    names = Counter(project.name for project in projects)
    labelled = [(project.path, project.name if names[project.name] == 1 else project.path) for project in projects]
    return {
        "agent": [(agent.hub_id, agent.label) for agent in AGENTS.values() if agent.provider in providers],
        "project": sorted(labelled, key=lambda choice: choice[1].casefold()),
        "host": [("local", "This machine"), *((host, host) for host in sorted(hosts))] if hosts else [],
    }


def _sessions(asked: Asked) -> object:
    """The newest, or those around the session `id`."""
    rows, limit = Rows(asked.snapshot), asked.limit(60, 5000)
    ids = [id_ for id_, _ in overview.recent(asked.snapshot, rows.projects, asked.filters)]
    skipped = 0
    # The session's own view says why it cannot be shown, and a sub-agent is not in the list.
    with suppress(BackloreError, ValueError):
        skipped = max(0, ids.index(asked.session.id) - limit // 2)
    return {"total": len(ids), "sessions": [rows.listed(id_) for id_ in ids[skipped : skipped + limit]]}


def _projects(asked: Asked) -> object:
    rows, groups = Rows(asked.snapshot), defaultdict[Project | None, list[int]](list)
    for id_, project in overview.recent(asked.snapshot, rows.projects, asked.filters):
        groups[project].append(id_)
    projects = [
        {
            "path": project and project.path,
            "name": project.name if project else "No project",
            "count": len(ids),
            "sessions": [rows.listed(id_) for id_ in ids[:_SESSIONS_OF_A_PROJECT]],
        }
        for project, ids in islice(groups.items(), asked.limit(8, 1000))
    ]
    return {"total": len(groups), "projects": projects}


def _search(asked: Asked) -> object:
    filters, limit, rows = asked.filters, asked.limit(30, MOST_HITS), Rows(asked.snapshot)
    places = asked.text("in")
    where = Where(place_codes([places]) if places else (), asked.text("tool"), asked.text("file"))
    results = search(asked.snapshot, asked.text("q") or "", filters, where, limit, as_typed=True)
    hits = [
        {
            "session": rows.session(session),
            "position": event.position,
            "at": event.at,
            "place": Place.names[event.place],
            "tool": event.tool,
            "snippet": snippet.text,
            "marks": snippet.marks,
            "onlyInArchive": only_in_archive,
        }
        for session, event, snippet, only_in_archive in results.found
    ]
    return {
        "hits": hits,
        "more": results.more,
        "nextLimit": min(limit * 3, MOST_HITS) if results.more and limit < MOST_HITS else None,
        "scope": scope_text(asked.snapshot, filters, where, results),
    }


ROUTES = [
    Route("/api/status", _status),
    json_route("/api/choices", _choices),
    json_route("/api/sessions", _sessions),
    json_route("/api/projects", _projects),
    json_route("/api/search", _search),
]
