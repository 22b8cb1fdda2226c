"""Sessions as people name and choose them: by an id's prefix, an agent, a project, a host or a time."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

from ..schemas import paths, times
from ..schemas.agents import provider_named, required_provider, session_name
from ..schemas.errors import NotFound, UsageError
from ..schemas.facts import POSITION_BITS, POSITION_MASK, Scope
from ..schemas.text import excerpt
from .store.archive import HeldSession
from .store.snapshot import VISIBLE, Snapshot

# Over the session `s`: that a row's `id` is one of its own.
OF_SESSION = f"BETWEEN s.id << {POSITION_BITS} AND (s.id << {POSITION_BITS}) + {POSITION_MASK}"
_TITLE_CHARACTERS = 80
_ROLLOUT_NAME = re.compile(r"rollout-[0-9t-]{19}-([0-9a-f-]{36})(?:_[0-9a-f-]{36})?(?:\.jsonl(?:\.zst)?)?")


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

    @property
    def name(self) -> str:
        return session_name(self.provider, self.native_id)


_Named = TypeVar("_Named", Session, HeldSession)


class Filters(msgspec.Struct, frozen=True):
    """`project` is an absolute path, which covers the folders below it, or a part of one. `host` may be `local`."""

    agent: str | None = None
    project: str | None = None
    host: str | None = None
    session: str | None = None
    since: int | None = None
    until: int | None = None

    @classmethod
    def typed(cls, *, since: str | None = None, until: str | None = None, **names: str | None) -> "Filters":
        """From text as people type it. An empty value is no filter."""
        clock = times.now()
        first = times.typed_time(since, clock) if since else None
        last = times.typed_time(until, clock, end=True) if until else None
        if first is not None and last is not None and first >= last:
            raise UsageError(f"No time lies between {since} and {until}.", "Swap the two.")
        return cls(since=first, until=last, **{key: name for key, name in names.items() if name and name.strip()})


def select_sessions(snapshot: Snapshot, condition: str, bindings: Any = None) -> list[Session]:
    """`condition` is SQL over the session `s`, and may end in ORDER BY and LIMIT."""
    rows = snapshot.rows(
        f"""
        SELECT id, key, provider, native_id, scope, source_state, cwd, host, parent_key,
            ifnull(started_at, modified_at), ifnull(ended_at, modified_at), ifnull(title, prompt_title)
        FROM sessions s WHERE {VISIBLE} AND {condition}
        """,
        bindings,
    )
    return [Session._make([*row, title_of(title, None, row[2], row[-1])]) for *row, title in rows]


def subagents_of(snapshot: Snapshot, session: Session) -> list[Session]:
    """Returns the sub-agents that a session started, in that order, without the client's own errands."""
    own = f"parent_key = ? AND scope = {Scope.SUBAGENT} AND NOT housekeeping"
    return select_sessions(snapshot, f"{own} ORDER BY started_at, key", (session.key,))


def session_at(snapshot: Snapshot, id_: int) -> Session:
    return select_sessions(snapshot, "s.id = ?", (id_,))[0]


def title_of(title: str | None, first_prompt: str | None, provider: str, updated_at: int) -> str:
    return title or excerpt(first_prompt or "", _TITLE_CHARACTERS) or _untitled(provider, updated_at)


def plain_id(name: str) -> str:
    """In lower case. A Codex rollout's name stands for its id."""
    return rollout[1] if (rollout := _ROLLOUT_NAME.fullmatch(name.lower())) else name.lower()


def _untitled(provider: str, updated_at: int) -> str:
    return f"{session_name(provider, '')[:-1]} · {times.local_text(updated_at)[5:16]}"


def find_session(snapshot: Snapshot, name: str) -> Session:
    """By `agent:id` or a bare id, or any prefix of either that fits one session; or by its key or rollout name."""
    by_key = select_sessions(snapshot, "key = ?", (name.strip().lower(),))
    return (
        by_key[0]
        if by_key
        else only_session(name, lambda fits, values: select_sessions(snapshot, f"{fits} LIMIT 5", values))
    )


def only_session(name: str, select: Callable[[str, dict[str, Any]], list[_Named]]) -> _Named:
    """Returns the one session that a typed name means. `select` runs a condition over `provider` and `native_id`."""
    agent, colon, rest = name.strip().partition(":")
    provider = provider_named(agent) if colon else None
    typed = rest if provider else name.strip()
    bindings = {"provider": provider, "wanted": plain_id(typed), "typed": typed}
    for condition in (
        "(lower(native_id) = :wanted OR native_id = :typed)",
        "(instr(lower(native_id), :wanted) = 1 OR instr(lower(native_id), 'session-' || :wanted) = 1)",
    ):
        found = select(f"provider = ifnull(:provider, provider) AND {condition}", bindings) if typed else []
        if len(found) == 1:
            return found[0]
        if found:
            raise UsageError(
                f"{name!r} fits several sessions: {', '.join(s.name for s in found)}.", "Give more of the id."
            )
    raise NotFound(f"session not found: {name}")


def short_names(snapshot: Snapshot, sessions: list[Session]) -> dict[int, str]:
    """For each session, `agent:` and a short prefix of its id that no other session's has."""
    every = sorted(id_.lower() for (id_,) in snapshot.rows("SELECT native_id FROM sessions")) if sessions else []
    places = {id_: n for n, id_ in enumerate(every)}
    names = {}
    for session in sessions:
        id_ = session.native_id.lower()
        neighbours = [other for other in every[max(0, places[id_] - 1) : places[id_] + 2] if other != id_]
        length = len(id_) if len(id_) < 20 or "/" in id_ else 8 + len("session-") * id_.startswith("session-")
        while length < len(id_) and (
            id_[length - 1] == "-" or any(other.startswith(id_[:length]) for other in neighbours)
        ):
            length += 1
        names[session.id] = session_name(session.provider, session.native_id[:length])
    return names


def session_conditions(snapshot: Snapshot, filters: Filters, bindings: dict[str, Any]) -> list[str]:
    """SQL over the session `s` for all filters but the times. Adds its values to `bindings`."""
    conditions = []
    if filters.agent is not None:
        # Any other name may be that of an agent which joined through the inbox.
        provider, own_name = provider_named(filters.agent), filters.agent.strip().lower() + "/"
        conditions.append(
            "(s.provider = :agent OR s.provider = 'inbox' AND instr(lower(s.native_id), :inbox_agent) = 1)"
        )
        of_inbox = "SELECT 1 FROM sessions WHERE provider = 'inbox' AND instr(lower(native_id), ?) = 1 LIMIT 1"
        if not provider and not snapshot.value(of_inbox, (own_name,)):
            required_provider(filters.agent)
        bindings |= {"agent": provider or "", "inbox_agent": own_name}
    if filters.project is not None:
        conditions.append("s.project_key IN (SELECT value FROM json_each(:projects))")
        bindings["projects"] = msgspec.json.encode(project_keys(snapshot, filters.project)).decode()
    if filters.host is not None:
        conditions.append("ifnull(lower(s.host), 'local') = lower(:host)")
        bindings["host"] = filters.host.strip()
    if filters.session is not None:
        conditions.append(f"s.id = {find_session(snapshot, filters.session).id}")
    return conditions


def project_keys(snapshot: Snapshot, project: str) -> list[str]:
    """A folder's name means the projects of that name if there are any, else those whose path holds it."""
    wanted = paths.normalize(project.strip()).lower()
    rows = snapshot.rows(f"SELECT DISTINCT project_key, cwd FROM sessions s WHERE {VISIBLE} AND cwd IS NOT NULL")
    projects = {key: paths.normalize(cwd).lower() for key, cwd in rows}
    if paths.is_absolute(wanted):
        return [key for key, path in projects.items() if paths.is_absolute(path) and paths.relative_to(path, wanted)]
    named = [key for key, path in projects.items() if f"/{wanted}/" in path + "/"]
    return named or [key for key, path in projects.items() if wanted in path]
