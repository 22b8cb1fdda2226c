"""A recipe's answer for people: columns and rows, with names in place of keys."""

from typing import NamedTuple

from ...schemas import paths, times
from ..sessions import Session, select_sessions, short_names
from ..store.keys import SESSION_PREFIX
from ..store.snapshot import VISIBLE, Snapshot


class Moment(NamedTuple):
    at: int


# A number is set flush right, and None is unknown. Long text is cut to fit a terminal.
Cell = str | int | Moment | None


class Table(NamedTuple):
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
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

    def project(self, key: str | None) -> str | None:
        cwd = self.snapshot.value(f"SELECT cwd FROM sessions s WHERE project_key = ? AND {VISIBLE} LIMIT 1", (key,))
        return cwd and paths.last_segment(cwd)

    def session_of(self, key: str) -> Session:
        """By its own key, or by that of one of its events, turns or chains."""
        return select_sessions(self.snapshot, "key >= ?1 AND key < ?1 || 'g'", (key[:SESSION_PREFIX],))[0]

    def session(self, key: str) -> str:
        """The short name that `backlore show` takes."""
        session = self.session_of(key)
        return short_names(self.snapshot, [session])[session.id]

    def place(self, key: str) -> str:
        """Of an event, a turn or a chain: its session and the position that `backlore show --around` takes."""
        return f"{self.session(key)} #{position_of(key)}"


def position_of(key: str) -> int:
    return int(key[SESSION_PREFIX : SESSION_PREFIX + 8], 16)
