"""This module helps to show a recipe's answer to people, with names in place of keys."""

from .....schemas import paths, times
from .....schemas.agents import AGENTS
from .....schemas.facts import Kind
from .....schemas.text import Moment
from ....model.sessions import Session, select_sessions, short_name
from ....model.transcript import Item, Transcript
from ....store.keys import SESSION_PREFIX
from ....store.snapshot import VISIBLE, Snapshot

_EXCERPT_CHARACTERS = 400


def number(decimal: str | None) -> int | None:
    return None if decimal is None else int(decimal)


def moment(timestamp: str | None) -> Moment | None:
    at = times.recorded_time(timestamp)
    return None if at is None else Moment(at)


class Names:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def agent(self, provider: str) -> str:
        return AGENTS[provider].hub_id

    def project(self, key: str | None) -> str | None:
        cwd = self.snapshot.value(f"SELECT cwd FROM sessions s WHERE project_key = ? AND {VISIBLE} LIMIT 1", (key,))
        return cwd and paths.last_segment(cwd)

    def session_of(self, key: str) -> Session:
        """Find a session by its own key, or by that of one of its events, turns or chains."""
        return select_sessions(self.snapshot, "key >= ?1 AND key < ?1 || 'g'", (key[:SESSION_PREFIX],))[0]

    def session(self, key: str) -> str:
        """Return the short name that `backlore show` takes."""
        return short_name(self.snapshot, self.session_of(key))

    def place(self, key: str) -> str:
        """Name an event, a turn or a chain by its session and the position that `backlore show --around` takes."""
        return f"{self.session(key)} #{position_of(key)}"

    def hint(self, key: str) -> str:
        return f"Read one: backlore show {self.session(key)} --around {position_of(key)}"

    def happening(self, key: str) -> str:
        """Say what an event is: `prompt`, `error Bash`, `token-usage`."""
        item = self._item(key)
        return f"{Kind.names[item.event.kind] if item.event.content is None else item.kind} {item.tool or ''}".strip()

    def excerpt(self, key: str) -> str:
        """Return an event's command line, its files or the start of its text. A chain's key gives its first call."""
        item = self._item(key)
        return item.gist if item.is_call else item.text

    def _item(self, key: str) -> Item:
        return Transcript(self.snapshot, self.session_of(key), characters=_EXCERPT_CHARACTERS).at(position_of(key))


def position_of(key: str) -> int:
    return int(key[SESSION_PREFIX : SESSION_PREFIX + 8], 16)
