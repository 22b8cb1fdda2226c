"""This module reads Trae's summaries.

A turn's intent stands for its prompt; its outcome, actions and lessons for its answer.
"""

from typing import Any

from msgspec import Struct

from ....engine.store.content import flatten, follow, literal
from ....schemas.facts import Completeness, Role
from ....schemas.times import recorded_time
from ...recording.recorder import text_or_none
from ..base import Adapter, Record


class TraeState(Struct, array_like=True):
    titled_at: int = 0


class TraeAdapter(Adapter):
    State = TraeState
    state: TraeState

    def begin_log(self, name: str) -> None:
        self.out.facts.cwd = self.out.attached_text("folder")

    def read(self, record: Record) -> None:
        out = self.out
        out.at = recorded_time(follow(record, "compact_summary_meta/created_at_ms"))
        out.at = out.at or recorded_time(record.get("message_summary_time"))
        if record.get("intent"):
            out.prompt("intent", completeness=Completeness.SUMMARY)
        outcome = flatten(record.get("outcome") or "")
        parts = (outcome, _listed("Actions", record.get("actions")), _listed("Lessons", record.get("learned")))
        out.answer(literal("\n\n".join(filter(None, parts))), Completeness.SUMMARY)

    def read_side_log(self, record: Record) -> None:
        """Record a topic, which describes the whole session so far. The newest is its title."""
        out = self.out
        out.at = recorded_time(record["topic_summary_time"])
        out.context(Role.SYSTEM, "topic", Completeness.SUMMARY)
        out.state.has_conversation = True
        if record["topic"] and (out.at or 0) >= self.state.titled_at:
            out.facts.title, self.state.titled_at = text_or_none(" ".join(record["topic"].split())), out.at or 0


def _listed(heading: str, items: Any) -> str:
    items = [item for item in (items if type(items) is list else [items]) if item]
    return "\n- ".join([f"{heading}:", *map(flatten, items)]) if items else ""


ADAPTER = TraeAdapter
