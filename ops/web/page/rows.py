"""Sessions as the page lists them."""

from typing import Any

from ....engine.overview import prompt_count
from ....engine.projects import Projects
from ....engine.sessions import Session, session_at
from ....engine.store.snapshot import Snapshot
from ....schemas.agents import AGENTS
from ....schemas.facts import POSITION_BITS, POSITION_MASK


class Rows:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.projects = snapshot, Projects(snapshot)

    def session(self, session: Session) -> dict[str, Any]:
        project = self.projects.of(session.cwd) if session.cwd else None
        return {
            "name": session.name,
            "title": session.title,
            "agent": AGENTS[session.provider].hub_id,
            "host": session.host,
            "project": project and project.path,
            "projectName": project and project.name,
            "at": session.ended_at,
        }

    def listed(self, id_: int) -> dict[str, Any]:
        session = session_at(self.snapshot, id_)
        return self.session(session) | {"prompts": prompt_count(self.snapshot, session)}

    def place(self, event_id: int) -> dict[str, Any]:
        """What a link to an event needs."""
        session = session_at(self.snapshot, event_id >> POSITION_BITS)
        return {"session": self.session(session), "position": event_id & POSITION_MASK}
