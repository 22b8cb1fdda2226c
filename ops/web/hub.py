"""This module answers the hub's routes, under /agent-context/api."""

import sys
from collections import deque
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ...engine.compat.hub.catalog import open_catalog
from ...engine.compat.hub.index import Index, rebuild_other_version
from ...engine.compat.hub.transcripts import transcript_json
from ...engine.library import Library
from ...schemas import times
from ...schemas.errors import EmptyEntry, NotFound, NotIndexed, RemoteReadFailed, UnknownKind
from ...schemas.hub import Overview
from ...schemas.json_text import encoded, object_with_list
from ...schemas.places import Places
from .children import Scanner
from .replies import error_reply, json_body, json_reply, number, on_reader, reading, spooled_reply

_METHODS = ("GET", "HEAD", "POST")
_MESSAGES, _MOST_MESSAGES = 5000, 200_000
_BEACONS = 30
_BEACON_CHARACTERS = {"stage": 60, "detail": 200}
_PANEL_SCRIPT = Path(__file__).with_name("static") / "client.js"


class Hub:
    def __init__(self, places: Places) -> None:
        self._places, self._scanner = places, Scanner(places)
        self._beacons: deque[dict[str, str]] = deque(maxlen=_BEACONS)
        self._actions: dict[str, dict[str, Callable[[Request], Awaitable[Response]]]] = {
            "ping": {"GET": self._ping},
            "list": {"GET": self._list},
            "sources": {"GET": self._sources},
            "stats": {"GET": self._stats},
            "transcript": {"GET": self._transcript},
            "shared": {"GET": self._board, "POST": self._share},
            "digest": {"GET": self._digest},
            "client.js": {"GET": self._panel_script},
            "beacon": {"POST": self._beacon},
        }
        self.route = Route("/agent-context/api/{action:path}", self)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = await self._answer(Request(scope, receive))
        await reply(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        """Route a request. The contract fixes the form of every refusal, so the router's own are not used."""
        name = request.path_params["action"].strip("/")
        if request.method in _METHODS and name not in self._actions:
            return error_reply(404, f"unknown action: {name}")
        action = self._actions.get(name, {}).get("GET" if request.method == "HEAD" else request.method)
        if action is None:
            return Response(status_code=405, headers={"allow": ", ".join(_METHODS)})
        try:
            return await action(request)
        except EmptyEntry:
            return error_reply(400, "标题和正文至少要有一个")
        except UnknownKind as error:
            return error_reply(400, f"未知的 kind：{error.kind}（可用：decision|handoff|note|task）")
        except RemoteReadFailed as error:
            return error_reply(502, error.problem, agent=error.agent, host=error.host, stale=error.stale)

    async def _ping(self, request: Request) -> Response:
        return json_reply({"ok": True, "at": times.utc_text(times.now()), "name": "agent-context-hub"})

    async def _list(self, request: Request) -> Response:
        refresh = request.query_params.get("refresh", "").lower() in ("1", "true")
        failure = await self._scanner.scan() if refresh else None

        def reply() -> Response:
            notice = self._guard_version()
            with open_catalog(self._places) as catalog:
                index = Index(catalog)
                index.overview.warnings += filter(None, (notice, failure))
                return spooled_reply(index.json(stale=index.is_stale, scanning=self._scanner.is_scanning))

        return await on_reader(reply)

    async def _sources(self, request: Request) -> Response:
        found = await on_reader(self._overview)
        return json_reply(
            {"generatedAt": found.generated_at, "sources": found.sources, "byAgent": found.stats.by_agent}
        )

    async def _stats(self, request: Request) -> Response:
        found = await on_reader(self._overview)
        return json_reply(
            {
                "generatedAt": found.generated_at,
                "stats": found.stats,
                "warnings": found.warnings,
                "sources": found.sources,
                "hosts": found.hosts,
                "scanning": self._scanner.is_scanning,
                "lastError": self._scanner.last_error,
                "client": {"beacons": list(self._beacons)},
            }
        )

    def _overview(self) -> Overview:
        self._guard_version()
        with open_catalog(self._places) as catalog:
            return Index(catalog).overview

    def _guard_version(self) -> str | None:
        if notice := rebuild_other_version(self._places):
            print(notice, file=sys.stderr)
        return notice

    async def _transcript(self, request: Request) -> Response:
        from ..remote_text import fetch_text

        if not (name := request.query_params.get("id", "").strip()):
            return error_reply(400, "missing id")
        limit = min(max(number(request, "maxMessages", _MESSAGES), 1), _MOST_MESSAGES)
        # A slow host must not hold up the reader threads.
        fetch_ms = await run_in_threadpool(fetch_text, self._places, name)

        def reply(library: Library) -> Response:
            return spooled_reply(transcript_json(library, name, limit, fetch_ms=fetch_ms))

        try:
            return await reading(request, reply)
        except (NotFound, NotIndexed):
            return error_reply(404, f"session not found: {name}")

    async def _board(self, request: Request) -> Response:
        text, agent, kind, cwd = map(request.query_params.get, ("q", "agent", "kind", "cwd"))
        limit = number(request, "limit", 50)

        def reply(library: Library) -> Response:
            found = library.notes(containing=text, agent=agent, kind=kind, cwd=cwd, limit=limit)
            return spooled_reply(object_with_list(found, "entries", encoded(found.entries)))

        return await reading(request, reply)

    async def _share(self, request: Request) -> Response:
        fields = await _json_body(request)
        return await reading(request, lambda library: json_reply(library.share(fields), 201))

    async def _digest(self, request: Request) -> Response:
        cwd, limit = request.query_params.get("cwd"), number(request, "limit", 20)
        return await reading(request, lambda library: json_reply(library.digest(cwd=cwd, limit=limit)))

    async def _panel_script(self, request: Request) -> Response:
        return FileResponse(_PANEL_SCRIPT, media_type="text/javascript")

    async def _beacon(self, request: Request) -> Response:
        fields = await _json_body(request)
        beacon = {name: str(fields.get(name) or "")[:limit] for name, limit in _BEACON_CHARACTERS.items()}
        self._beacons.append({"at": times.local_text(times.now()), **beacon})
        return Response(status_code=204)


async def _json_body(request: Request) -> dict[str, Any]:
    return await json_body(request, "请求体过大", "正文不是合法 JSON")
