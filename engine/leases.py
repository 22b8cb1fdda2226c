"""Leases let a long-lived server hold the snapshot behind a cursor that it issued.

An agent's own session is indexed while it pages, so without a lease nearly every cursor would be stale at once.
"""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ..schemas.errors import BackloreError, EngineTimeout, EngineUnavailable
from ..schemas.places import Places
from .library import Library
from .query.coverage import indexed_history
from .store.database import storage_errors
from .store.snapshot import Snapshot, open_snapshot

LEASE_SECONDS = 60
MOST_LEASES = 4
# A held snapshot keeps a purge from finishing, so exclusions are looked for this often, even between requests.
_SWEEP_SECONDS = 0.5

Response = TypeVar("Response")


class _Lease:
    def __init__(self, library: Library) -> None:
        self.library, self.snapshot = library, library.snapshot
        self.generation: object = None
        # When each cursor that was issued from this snapshot expires.
        self.cursors: dict[str, float] = {}
        self.in_use = True
        self.revoked = False

    @property
    def expires(self) -> float:
        return max(self.cursors.values(), default=0)


class Leases:
    """Leases hand snapshots to requests. Any number of threads may share them; a snapshot serves one at a time."""

    def __init__(self, places: Places, seconds: float = LEASE_SECONDS) -> None:
        self.places, self._seconds = places, seconds
        self._leases: list[_Lease] = []
        self._changed = threading.Condition()
        self._sweeping = False

    def answer(self, run: Callable[[Library], Response], cursor: object = None) -> Response:
        """Run a request on the snapshot behind its cursor, else on a new one.

        The snapshot is held if the response has a `next_cursor`.
        """
        with storage_errors():
            lease = self._held_for(cursor) or self._opened()
        try:
            with storage_errors():
                lease.snapshot.begin_request()
                response = run(lease.library)
                if issued := getattr(response, "next_cursor", None):
                    self._hold(lease, issued)
            return response
        except BaseException as error:
            # A refused request leaves its connection sound. Anything else may not have.
            if isinstance(error, EngineTimeout | EngineUnavailable) or not isinstance(error, BackloreError):
                lease.revoked = True
            raise
        finally:
            self._give_back(lease)

    def interrupt(self) -> None:
        """Stop the running requests. Their connections are not used again."""
        with self._changed:
            for lease in self._leases:
                if lease.in_use:
                    lease.revoked = True
                    lease.snapshot.db.interrupt()

    def close(self) -> None:
        self.interrupt()
        self._revoke_all_but(None)

    def _held_for(self, cursor: object) -> _Lease | None:
        if not isinstance(cursor, str):
            return None
        self._sweep()
        with self._changed:
            while lease := next((held for held in self._leases if cursor in held.cursors and not held.revoked), None):
                if not lease.in_use:
                    lease.in_use = True
                    return lease
                self._changed.wait()
        return None

    def _opened(self) -> _Lease:
        lease = _Lease(Library(self.places))
        with self._changed:
            self._leases.append(lease)
        return lease

    def _hold(self, lease: _Lease, cursor: str) -> None:
        generation = lease.generation or _generation(lease.snapshot)
        # A waiting snapshot needs neither its temporary tables nor its cached pages.
        lease.snapshot.begin_request()
        lease.snapshot.db.release_memory()
        with self._changed:
            # Cursors of one snapshot share one lease.
            state = (generation, lease.snapshot.seq)
            alike = (held for held in self._leases if (held.generation, held.snapshot.seq) == state)
            holder = next((held for held in alike if not held.revoked), lease)
            holder.generation, holder.cursors[cursor] = generation, time.monotonic() + self._seconds
            if not self._sweeping:
                self._sweeping = True
                threading.Thread(target=self._keep_sweeping, daemon=True).start()

    def _give_back(self, lease: _Lease) -> None:
        with self._changed:
            lease.in_use = False
            self._close_spent()

    def _keep_sweeping(self) -> None:
        while True:
            time.sleep(_SWEEP_SECONDS)
            self._sweep()
            with self._changed:
                if not any(lease.cursors for lease in self._leases):
                    self._sweeping = False
                    return

    def _sweep(self) -> None:
        try:
            with open_snapshot(self.places) as snapshot:
                generation = _generation(snapshot)
        except (BackloreError, OSError):
            generation = None
        self._revoke_all_but(generation)

    def _revoke_all_but(self, generation: object) -> None:
        with self._changed:
            for lease in self._leases:
                lease.revoked |= lease.generation not in (None, generation)
            self._close_spent()

    def _close_spent(self) -> None:
        now = time.monotonic()
        for lease in self._leases:
            lease.cursors = {cursor: end for cursor, end in lease.cursors.items() if end > now and not lease.revoked}
        newest = sorted(self._leases, key=lambda lease: lease.expires)[-MOST_LEASES:]
        for lease in list(self._leases):
            if not lease.in_use and not (lease.cursors and lease in newest):
                self._leases.remove(lease)
                lease.library.close()
        self._changed.notify_all()


def _generation(snapshot: Snapshot) -> object:
    """Return a value that changes with a rebuild or an exclusion, after which no older snapshot may be read."""
    history = indexed_history(snapshot)
    hidden = history.excluded_session_count, history.pending_purge_session_count, history.purged_session_count
    return snapshot.uuid, snapshot.secret, hidden
