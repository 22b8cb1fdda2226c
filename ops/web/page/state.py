"""These routes tell every view how the store is doing: its status, and the findings of `doctor`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ....engine.library import Library
from ....schemas.errors import BackloreError, NotIndexed
from ....schemas.places import Places
from ..children import doctor_report
from ..replies import JSON, json_reply, places_of

# The page takes a late status for a suspended server, so the status does not wait behind slow questions.
_status_reader = ThreadPoolExecutor(1, "status")


def _status_of(places: Places) -> dict[str, Any]:
    """Give the store's state without failing, so that the page can explain one that is missing or being built."""
    with Library(places) as library:
        revisions = dict[str, Any]()
        reply = {"ready": False, "sessions": 0, "listed": 0, "progress": library.running_sync, "revisions": revisions}
        reply["failed"] = len(last.failures) if (last := library.last_sync) else 0
        with suppress(OSError):
            revisions["board"] = places.board.stat().st_size
        try:
            revisions["store"], sessions, listed = library.revision, library.session_count, library.top_session_count
            reply |= {"ready": sessions > 0, "sessions": sessions, "listed": listed, "syncedAt": library.synced_at}
        except NotIndexed:
            pass
        except BackloreError as error:
            reply["problem"] = {"message": error.problem, "next": error.next_step}
        return reply


async def _status(request: Request) -> Response:
    status = await asyncio.wrap_future(_status_reader.submit(_status_of, places_of(request)))
    return json_reply(status | {"watching": request.app.state.is_watching})


async def _doctor(request: Request) -> Response:
    return Response(await doctor_report(), media_type=JSON)


ROUTES = [Route("/api/status", _status), Route("/api/doctor", _doctor)]
