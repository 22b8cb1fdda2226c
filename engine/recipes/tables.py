"""A recipe's answer for people: columns and rows, with names in place of keys."""

from collections.abc import Sequence
from typing import NamedTuple

from ...schemas import paths, times
from ...schemas.agents import AGENTS
from ...schemas.facts import POSITION_BITS, Kind, Place
from ..sessions import Session, select_sessions, short_names
from ..store import events
from ..store.keys import SESSION_PREFIX
from ..store.snapshot import VISIBLE, Snapshot

_EXCERPT_CHARACTERS = 400


class Moment(NamedTuple):
    at: int


# A number is set flush right, and None is unknown. Long text is cut to fit a terminal.
Cell = str | int | Moment | None


class Table(NamedTuple):
    columns: tuple[str, ...]
    rows: Sequence[tuple[Cell, ...]]
    # Printed below it: how to read it, or what to run next.
    note: str = ""


def number(decimal: str | None) -> int | None:
    return None if decimal is None else int(decimal)


def moment(timestamp: str | None) -> Moment | None:
    at = times.recorded_time(timestamp)
    return None if at is None else Moment(at)


class Names:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._sessions: dict[int, str] = {}

    def agent(self, provider: str) -> str:
        return AGENTS[provider].hub_id

    def project(self, key: str | None) -> str | None:
        cwd = self.snapshot.value(f"SELECT cwd FROM sessions s WHERE project_key = ? AND {VISIBLE} LIMIT 1", (key,))
        return cwd and paths.last_segment(cwd)

    def session_of(self, key: str) -> Session:
        """By its own key, or by that of one of its events, turns or chains."""
        return select_sessions(self.snapshot, "key >= ?1 AND key < ?1 || 'g'", (key[:SESSION_PREFIX],))[0]

    def session(self, key: str) -> str:
        """The short name that `backlore show` takes."""
        session = self.session_of(key)
        if session.id not in self._sessions:
            self._sessions |= short_names(self.snapshot, [session])
        return self._sessions[session.id]

    def place(self, key: str) -> str:
        """Of an event, a turn or a chain: its session and the position that `backlore show --around` takes."""
        return f"{self.session(key)} #{position_of(key)}"

    def hint(self, key: str) -> str:
        return f"Read one: backlore show {self.session(key)} --around {position_of(key)}"

    def happening(self, key: str) -> str:
        """What an event is: `prompt`, `error Bash`, `token-usage`."""
        event = self._event(key)
        what = Kind.names[event.kind] if event.content is None else Place.names[event.place]
        return f"{what} {event.tool or ''}".strip()

    def excerpt(self, key: str) -> str:
        """An event's command line, else its files, else the start of its text. A chain's key gives its first call."""
        event = self._event(key)
        subject = event.kind == Kind.CAPABILITY_INVOCATION and self.snapshot.value(
            """SELECT ifnull(command, (SELECT group_concat(ifnull(relative_path, path), ', ') FROM files WHERE id = ?1))
               FROM uses WHERE id = ?1""",
            (event.id,),
        )
        return subject or events.content_of(self.snapshot, event).head(_EXCERPT_CHARACTERS)[0]

    def _event(self, key: str) -> events.Event:
        event = events.event_at(self.snapshot, self.session_of(key).id << POSITION_BITS | position_of(key))
        assert event
        return event


def position_of(key: str) -> int:
    return int(key[SESSION_PREFIX : SESSION_PREFIX + 8], 16)
