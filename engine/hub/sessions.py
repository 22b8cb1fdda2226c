"""Sessions in the hub's form, and the list of them."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ...schemas import times
from ...schemas.agents import AGENTS
from ...schemas.facts import Kind, Scope
from ...schemas.hub import HubSession
from ..sessions import OF_SESSION, Filters, Session, excerpt, select_sessions, session_conditions
from ..store.snapshot import VISIBLE, Snapshot
from ..transcript import CONVERSATION

_PROMPTS, _PROMPT_CHARACTERS = 20, 200
_HUMAN_PROMPTS = f"""
    FROM turns t CROSS JOIN turn_texts x ON x.id = t.id
    WHERE t.id {OF_SESSION} AND prompt IS NOT NULL AND t.scope = {Scope.MAIN} AND NOT t.copied"""


def list_sessions(
    snapshot: Snapshot, filters: Filters, limit: int, *, containing: str | None = None, remote: bool | None = None
) -> tuple[int, list[Session]]:
    """How many fit, and the newest. `containing` is sought in the title, folder, id, agent and first prompts."""
    bindings: dict[str, Any] = {}
    conditions = [VISIBLE, *session_conditions(snapshot, filters, bindings)]
    if filters.since is not None:
        conditions.append(f"ifnull(ended_at, modified_at) >= {filters.since}")
    if filters.until is not None:
        conditions.append(f"ifnull(started_at, modified_at) < {filters.until}")
    if remote is not None:
        conditions.append(f"(host IS NOT NULL) = {int(remote)}")
    if containing:
        wanted = containing.casefold()
        snapshot.db.create_scalar_function("has_wanted", lambda *text: wanted in str(text[0]).casefold(), 1)
        bindings["agents"] = " ".join(agent.provider for agent in AGENTS.values() if wanted in agent.hub_id)
        prompts = f"SELECT substr(problem, 1, {_PROMPT_CHARACTERS}) AS p {_HUMAN_PROMPTS} LIMIT {_PROMPTS}"
        prompts = f"(SELECT group_concat(p, char(10)) FROM ({prompts}))"
        conditions.append(
            f"(instr(:agents, provider) OR has_wanted(concat_ws(char(10), title, cwd, native_id, {prompts})))"
        )
    ids = snapshot.rows(
        f"SELECT id FROM sessions s WHERE {' AND '.join(conditions)} ORDER BY ifnull(ended_at, modified_at) DESC, key",
        bindings,
    )
    return len(ids), [session for id_ in ids[:limit] for session in select_sessions(snapshot, "s.id = ?", id_)]


def hub_session(snapshot: Snapshot, session: Session) -> HubSession:
    originator, model, file, size, duplicates, extra, prompts, messages, calls = snapshot.value(
        f"""
        SELECT originator, model, file, size, duplicate_files, extra,
            (SELECT count(*) FROM turns
             WHERE id {OF_SESSION} AND prompt IS NOT NULL AND scope = {Scope.MAIN} AND NOT copied),
            (SELECT total(n) FROM event_counts e WHERE id {OF_SESSION} AND {CONVERSATION}),
            EXISTS (SELECT 1 FROM event_counts WHERE id {OF_SESSION} AND kind = {Kind.CAPABILITY_INVOCATION})
        FROM session_details s WHERE id = ?
        """,
        (session.id,),
    )
    return HubSession(
        id=session.native_id,
        agent=AGENTS[session.provider].hub_id,
        title=session.title,
        cwd=session.cwd,
        originator=originator,
        model=model,
        file=file,
        size_bytes=size,
        created_at=times.local_text(session.started_at),
        updated_at=times.local_text(session.ended_at),
        remote=session.host is not None,
        host=session.host,
        message_count=round(messages),
        user_prompt_count=prompts,
        has_tool_calls=bool(calls),
        duplicate_files=msgspec.json.decode(duplicates),
        prompts=list(_first_prompts(snapshot, session)),
        extra=msgspec.json.decode(extra),
    )


def _first_prompts(snapshot: Snapshot, session: Session) -> Iterator[str]:
    source = _HUMAN_PROMPTS.replace("FROM turns t", "FROM sessions s CROSS JOIN turns t")
    rows = snapshot.rows(
        f"SELECT substr(problem, 1, {2 * _PROMPT_CHARACTERS}) {source} AND s.id = ? LIMIT {_PROMPTS}", (session.id,)
    )
    return (excerpt(text, _PROMPT_CHARACTERS - 1) for (text,) in rows)
