"""Dedupe support: forked or copied sessions are one piece of evidence, not several."""

from collections.abc import Iterable
from typing import NamedTuple

from ...schemas.reports import DedupeSupport
from ..store.snapshot import VISIBLE, Snapshot


class Member(NamedTuple):
    """A session's place in its dedupe group."""

    group: str
    # The session's own confidence is strong with lineage, and weak without.
    explicit_lineage: bool
    provisional: bool


class DedupeGroups:
    """A group's strength is judged over all visible sessions, whatever a request filters."""

    def __init__(self, snapshot: Snapshot) -> None:
        # By the session's id. An ungrouped session is not here.
        self.members: dict[int, Member] = {}
        self.strong: set[str] = set()
        second_turns: dict[str, list[str]] = {}
        for session, group, explicit, provisional, second_turn in snapshot.db.execute(f"""
            SELECT id, dedupe_key, explicit_lineage, provisional, iif(explicit_lineage, NULL, second_signature)
            FROM sessions s WHERE {VISIBLE} AND dedupe_key IS NOT NULL"""):
            self.members[session] = Member(group, bool(explicit), bool(provisional))
            if explicit:
                self.strong.add(group)
            elif second_turn:
                second_turns.setdefault(group, []).append(second_turn)
        self.strong.update(group for group, seconds in second_turns.items() if len(set(seconds)) == 1 < len(seconds))

    def support(self, sessions: Iterable[int]) -> DedupeSupport:
        """`sessions` are ids, and may repeat."""
        distinct = set(sessions)
        members = [self.members[session] for session in distinct if session in self.members]
        groups = {member.group for member in members}
        strong = len(groups & self.strong)
        return DedupeSupport(
            distinct_dedupe_group_count=str(len(groups)),
            strong_dedupe_group_count=str(strong),
            weak_dedupe_group_count=str(len(groups) - strong),
            observed_eof_provisional_group_count=str(len({member.group for member in members if member.provisional})),
            unknown_dedupe_session_count=str(len(distinct) - len(members)),
        )
