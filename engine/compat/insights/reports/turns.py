"""This module defines the turns and uses that the reports count.

In SQL, `p` is a span, `s` a session, `t` a turn and `u` a use.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .....schemas.facts import POSITION_BITS, Scope, State
from .....schemas.report_requests import TurnFilters
from .....schemas.reports import DedupeSupport, TurnCoverage
from ....query.registry import CLOSURES, closure_sql
from ....store.snapshot import SPANS, VISIBLE, Snapshot

# The reports leave out sub-agents' sessions, copied history, and turns of lifecycle events alone.
REPORTED_SESSION = f"{VISIBLE} AND s.scope != {Scope.SUBAGENT}"
OWN_TURN = "t.prompt IS NOT NULL AND NOT t.copied"
ACTIVE_TURN = f"{OWN_TURN} AND NOT t.rolled_back"
DATED_TURN = f"{ACTIVE_TURN} AND t.at IS NOT NULL"
# The plus stops SQLite from building an index on the column, where a range of ids is at hand.
OWN_USE = f"+u.scope = {Scope.MAIN} AND NOT u.copied"
USE_OF_TURN = f"u.id BETWEEN t.id AND t.last_id AND {OWN_USE}"
CLOSURE = closure_sql("t")
OUTCOME = "ifnull(t.terminal, 2)"
SESSION_OF_TURN = f"sessions s ON s.id = t.id >> {POSITION_BITS}"
TURNS_BY_SPAN = f"{SPANS} CROSS JOIN turns t ON t.id BETWEEN p.id AND p.last_id"


class TurnSet:
    """This set holds the active, dated turns in a window that pass the filters, as conditions with `bindings`."""

    def __init__(
        self, snapshot: Snapshot, filters: TurnFilters, after: int | None = None, before: int | None = None
    ) -> None:
        self.bindings: dict[str, Any] = {"clock": snapshot.clock, "after": after, "before": before}
        self.of_span, self.of_session, self.of_turn = ["1"], [REPORTED_SESSION], [DATED_TURN]
        # The plus keeps spans in the order of their ids, which is the order of every other table.
        if after is not None:
            self.of_span.append("+p.last_at >= :after")
            self.of_turn.append("t.at >= :after")
        if before is not None:
            self.of_span.append("p.first_at < :before")
            self.of_turn.append("t.at < :before")
        self.of_session += self.among("s.provider", filters.providers)
        self.of_session += self.among("s.project_key", filters.project_keys)
        self.of_turn += self.among(CLOSURE, codes_of(CLOSURES, filters.closure_states))

    def among(self, sql: str, values: Iterable[object]) -> list[str]:
        """Return the condition of one list filter, or none for an empty list."""
        named = {f"v{n}": value for n, value in enumerate(values, len(self.bindings))}
        self.bindings |= named
        return [f"{sql} IN ({', '.join(f':{name}' for name in named)})"] if named else []

    @property
    def where(self) -> str:
        """Return the conditions for a query over TURNS_BY_SPAN."""
        return " AND ".join([*self.of_span, *self.of_session, *self.of_turn])


def codes_of(names: Mapping[int, str], wanted: Iterable[str]) -> list[int]:
    return [code for code, name in names.items() if name in wanted]


def state_counts(uses: Counter[int]) -> dict[str, str]:
    """Return the fields of a StateCounts."""
    return {name: str(uses[code]) for name, code in State.codes.items()}


def turn_coverage(snapshot: Snapshot, kind: int | None = None) -> TurnCoverage:
    """Count the undated turns and their uses. With a kind of capability, only its uses and their turns count."""
    turns, uses = snapshot.value(
        f"""
        SELECT count(*) FILTER (WHERE uses OR :kind IS NULL), ifnull(sum(uses), 0) FROM (
            SELECT (SELECT count(*) FROM uses u WHERE {USE_OF_TURN} AND u.kind = ifnull(:kind, u.kind)) AS uses
            FROM turns t CROSS JOIN {SESSION_OF_TURN} WHERE t.at IS NULL AND {ACTIVE_TURN} AND {REPORTED_SESSION})
        """,
        {"kind": kind},
    )
    # Revisions are computed when read, so none is ever missing.
    return TurnCoverage("all-indexed-history", str(uses), str(turns), "0", "0", True)


class Member(NamedTuple):
    """This is a session's place in its dedupe group."""

    group: str
    # The session's own confidence is strong with lineage, and weak without.
    explicit_lineage: bool
    provisional: bool


class DedupeGroups:
    """These are the groups of copied sessions.

    A group's strength is judged over all visible sessions, whatever a request filters.
    """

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
        """Count the groups behind the sessions with these ids, which may repeat."""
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
