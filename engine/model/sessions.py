"""Sessions are named by their agent and id, and have a family of sub-agents and a few figures."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from apsw import format_sql_value as quoted

from ...schemas import times
from ...schemas.agents import AGENTS, provider_named, session_name
from ...schemas.errors import NotFound, UsageError
from ...schemas.facts import POSITION_BITS, POSITION_MASK, CapabilityKind, Milestone, Scope, State
from ...schemas.patterns import regex
from ...schemas.text import excerpt
from ..store.archive import HeldSession
from ..store.marks import Marks
from ..store.snapshot import TITLE, VISIBLE, Snapshot

# Over the session `s`: that a row's `id` is one of its own.
OF_SESSION = f"BETWEEN s.id << {POSITION_BITS} AND (s.id << {POSITION_BITS}) + {POSITION_MASK}"
# Over the session `s`: that it is no sub-agent which is reached through its parent.
AT_TOP = f"""NOT (s.scope = {Scope.SUBAGENT}
    AND EXISTS (SELECT 1 FROM sessions up WHERE up.key = s.parent_key AND up.eligibility = s.eligibility))"""
# The turns `t` that the session's own prompts opened.
_PROMPTED = f"""sessions s CROSS JOIN turns t ON t.id {OF_SESSION}
    WHERE s.id = :session AND t.prompt IS NOT NULL AND t.scope = s.scope AND NOT t.copied"""
_TITLE_CHARACTERS = 80
_SORTED_IDS: "WeakKeyDictionary[Snapshot, list[str]]" = WeakKeyDictionary()
_FILE_NAME = regex(r"[a-z]+-[0-9t-]{19}-([0-9a-f-]{36})(?:_[0-9a-f-]{36})?(?:\.jsonl(?:\.zst)?)?")


class Session(NamedTuple):
    id: int
    key: str
    provider: str
    native_id: str
    scope: int
    source_state: int
    cwd: str | None
    host: str | None
    parent_key: str | None
    started_at: int
    ended_at: int
    title: str
    starred: bool
    tags: tuple[str, ...]

    @property
    def name(self) -> str:
        return session_name(self.provider, self.native_id)

    @property
    def agent(self) -> str:
        return AGENTS[self.provider].hub_id

    @property
    def is_subagent(self) -> bool:
        return self.scope == Scope.SUBAGENT

    @property
    def marks_text(self) -> str:
        """This is the star and the tags as lists show them, such as "★ #release"."""
        return " ".join(["★"] * self.starred + [f"#{tag}" for tag in self.tags])


_Named = TypeVar("_Named", Session, HeldSession)


def select_sessions(snapshot: Snapshot, condition: str, bindings: Any = None) -> list[Session]:
    """Return the visible sessions that fit `condition`, which is SQL over `s` and may end in ORDER BY and LIMIT."""
    rows = snapshot.rows(
        f"""
        SELECT id, key, provider, native_id, scope, source_state, cwd, host, parent_key,
            ifnull(started_at, modified_at), ifnull(ended_at, modified_at), ifnull({TITLE}, prompt_title)
        FROM sessions s WHERE {VISIBLE} AND {condition}
        """,
        bindings,
    )
    return [
        Session._make([*row, title_of(title, None, row[2], row[-1]), *snapshot.marks.get(row[1], Marks())[:2]])
        for *row, title in rows
    ]


def subagents_of(snapshot: Snapshot, session: Session) -> list[Session]:
    """Return the sub-agents that a session started, in that order, without the client's own errands."""
    started = f"parent_key = ? AND scope = {Scope.SUBAGENT} AND NOT housekeeping"
    return select_sessions(snapshot, f"{started} ORDER BY started_at, key", (session.key,))


def session_at(snapshot: Snapshot, id_: int) -> Session:
    return select_sessions(snapshot, "s.id = ?", (id_,))[0]


def title_of(title: str | None, first_prompt: str | None, provider: str, updated_at: int) -> str:
    return title or excerpt(first_prompt or "", _TITLE_CHARACTERS) or _untitled(provider, updated_at)


def plain_id(name: str) -> str:
    """Return an id in lower case. The name of a log's file that holds a time and an id stands for that id."""
    return named[1] if (named := _FILE_NAME.fullmatch(name.lower())) else name.lower()


def _untitled(provider: str, updated_at: int) -> str:
    return f"{session_name(provider, '')[:-1]} · {times.local_text(updated_at)[5:16]}"


def find_session(snapshot: Snapshot, name: str) -> Session:
    """Find a session by its key, by `agent:id` or a bare id, or by a prefix of either that fits only one."""
    if by_key := select_sessions(snapshot, "key = ?", (name.strip().lower(),)):
        return by_key[0]
    return only_session(name, lambda fits, values: select_sessions(snapshot, f"{fits} LIMIT 5", values))


def only_session(name: str, select: Callable[[str, dict[str, Any]], list[_Named]]) -> _Named:
    """Return the one session that a typed name means. `select` runs a condition over `provider` and `native_id`."""
    agent, colon, rest = name.strip().partition(":")
    provider = provider_named(agent) if colon else None
    typed = rest if provider else name.strip()
    shortest_first = "ORDER BY length(native_id)"
    bindings = {"provider": provider, "wanted": plain_id(typed), "typed": typed}
    for condition in (
        "(lower(native_id) = :wanted OR native_id = :typed)",
        "(instr(lower(native_id), :wanted) = 1 OR instr(lower(native_id), 'session-' || :wanted) = 1)",
    ):
        found = (
            select(f"provider = ifnull(:provider, provider) AND {condition} {shortest_first}", bindings)
            if typed
            else []
        )
        # Some agents name a sub-agent after its session.
        if found and all(other.native_id.startswith(f"{found[0].native_id}-agent") for other in found[1:]):
            return found[0]
        if found:
            names = ", ".join(session.name for session in found)
            raise UsageError(f"{name!r} fits several sessions: {names}.", "Give more of the id.")
    raise NotFound(f"session not found: {name}")


def short_name(snapshot: Snapshot, session: Session) -> str:
    """Return `agent:` and a short prefix of the session's id that no other session's has."""
    if snapshot not in _SORTED_IDS:
        _SORTED_IDS[snapshot] = sorted({id_.lower() for (id_,) in snapshot.rows("SELECT native_id FROM sessions")})
    id_, every = session.native_id.lower(), _SORTED_IDS[snapshot]
    place, after_subagents = bisect_left(every, id_), bisect_left(every, f"{id_}-agent\U0010ffff")
    neighbours = [*every[max(0, place - 1) : place], *every[after_subagents : after_subagents + 1]]
    shortest = len("session-") + 8 if id_.startswith(("session-", "session_")) else 8
    # The start of an id that begins with a word would soon fit another.
    is_whole = len(id_) < 20 or "/" in id_ or "-agent" in id_ or re.match(r"(?!session)(?![a-f]{5})[a-z]{5}", id_)
    length = len(id_) if is_whole else shortest
    while length < len(id_) and (
        id_[length - 1] in "-_" or any(other.startswith(id_[:length]) for other in neighbours)
    ):
        length += 1
    return session_name(session.provider, session.native_id[:length])


class Figures(NamedTuple):
    """Figures sum up a session. Calls and failures leave out what was copied from an earlier session."""

    model: str | None
    branch: str | None
    revision: str
    prompts: int
    calls: int
    failures: int
    subagents: int


def prompt_positions(snapshot: Snapshot, session: Session) -> list[int]:
    """Return the positions of the prompts that a session's figures count."""
    return [at for (at,) in snapshot.rows(f"SELECT t.prompt FROM {_PROMPTED} ORDER BY t.id", {"session": session.id})]


def figures(snapshot: Snapshot, session: Session) -> Figures:
    calls = f"SELECT ifnull(sum(n), 0) FROM use_counts WHERE id {OF_SESSION} AND kind = {CapabilityKind.TOOL}"
    row = snapshot.value(
        f"""SELECT model, branch, revision, (SELECT count(*) FROM {_PROMPTED}),
                ({calls}), ({calls} AND state = {State.FAILED}),
                (SELECT count(*) FROM sessions c
                 WHERE c.parent_key = s.key AND c.scope = {Scope.SUBAGENT} AND c.eligibility = s.eligibility
                   AND NOT c.housekeeping)
            FROM sessions s CROSS JOIN session_details d ON d.id = s.id WHERE s.id = :session""",
        {"session": session.id},
    )
    return Figures._make(row)


def branches(snapshot: Snapshot, chosen: str) -> list[str]:
    """Return the branches that the sessions `s` which fit `chosen` were on, the latest first."""
    rows = snapshot.rows(f"""
        SELECT name FROM (
            SELECT name, at FROM sessions s CROSS JOIN milestones m ON m.id {OF_SESSION}
            WHERE {chosen} AND kind = {Milestone.BRANCH}
            UNION ALL SELECT branch, started_at FROM sessions s CROSS JOIN session_details d ON d.id = s.id
            WHERE {chosen} AND branch != 'HEAD')
        GROUP BY name ORDER BY max(at) DESC""")
    return [name for (name,) in rows]


def parent_of(snapshot: Snapshot, session: Session) -> Session | None:
    return next(iter(select_sessions(snapshot, "s.key = ?", (session.parent_key,))), None)


def main_session(snapshot: Snapshot, session: Session) -> Session:
    """Return the session in which a person started a sub-agent, or the topmost that the store has."""
    ancestors = [session]
    while ancestors[-1].is_subagent and (parent := parent_of(snapshot, ancestors[-1])) and parent not in ancestors:
        ancestors.append(parent)
    return ancestors[-1]


def with_subagents(chosen: str) -> str:
    """Return the condition for the session `s` to be one that fits `chosen`, or its sub-agent at any depth."""
    return f"""s.id IN (
        WITH RECURSIVE family(id, key) AS (
            SELECT id, key FROM sessions s WHERE {chosen}
            UNION SELECT s.id, s.key FROM family f CROSS JOIN sessions s ON s.parent_key = f.key
            WHERE s.scope = {Scope.SUBAGENT})
        SELECT id FROM family)"""


def family_ids(snapshot: Snapshot, chosen: str, with_bases_of: Iterable[str] = ()) -> list[int]:
    """Return the ids of the sessions that fit and of their sub-agents, also of those that no list shows.

    For the providers in `with_bases_of`, it adds the sessions that they are forks of.
    """
    providers = ", ".join(map(quoted, with_bases_of))
    rows = snapshot.rows(f"""
        WITH RECURSIVE line(id, parent_key) AS (
            SELECT id, parent_key FROM sessions s WHERE {with_subagents(chosen)}
            UNION SELECT s.id, s.parent_key FROM line CROSS JOIN sessions s ON s.key = line.parent_key
            WHERE s.provider IN ({providers}))
        SELECT id FROM line""")
    return [id_ for (id_,) in rows]
