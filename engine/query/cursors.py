"""A cursor is a position under a MAC, good only for the same command, request and snapshot."""

import base64
import hmac
from typing import Any

import msgspec

from ...schemas.errors import CursorStale
from ..store import keys
from ..store.snapshot import Snapshot


class Opened(msgspec.Struct, array_like=True):
    uuid: str
    seq: int
    clock: int
    position: Any

    def require_snapshot(self, snapshot: Snapshot) -> None:
        """Refuse the cursor if it was issued from another state of the store."""
        if (self.uuid, self.seq) != (snapshot.uuid, snapshot.seq):
            raise CursorStale("The store has changed since the cursor was issued.")


class Cursors:
    """This class issues and checks cursors.

    `request` is whatever must stay the same from page to page: the request with defaults, less its cursor.
    """

    def __init__(self, snapshot: Snapshot, command: str, request: object) -> None:
        self._snapshot = snapshot
        self._bound = (command, msgspec.json.encode(request, order="sorted"))

    def issue(self, position: Any) -> str:
        snapshot = self._snapshot
        body = msgspec.json.encode(Opened(snapshot.uuid, snapshot.seq, snapshot.clock, position))
        return self._sealed(base64.urlsafe_b64encode(body).decode())

    def open(self, cursor: str) -> Opened:
        """Check that the cursor is genuine and for this request, but not that the snapshot stands."""
        body = cursor.partition(".")[0]
        if not cursor.isascii() or not hmac.compare_digest(cursor, self._sealed(body)):
            raise CursorStale("The cursor was altered, or belongs to another request.")
        return msgspec.json.decode(base64.urlsafe_b64decode(body), type=Opened)

    def resume(self, cursor: str | None) -> Any:
        """Return the position after which to go on, or None on a first page. Later pages keep the first one's clock."""
        if cursor is None:
            return None
        opened = self.open(cursor)
        opened.require_snapshot(self._snapshot)
        self._snapshot.clock = opened.clock
        return opened.position

    def _sealed(self, body: str) -> str:
        return f"{body}.{keys.keyed_digest(self._snapshot.secret, 'cursor', *self._bound, body)}"
