"""The store's sessions in the hub's form."""

from typing import Any

import msgspec

from ...schemas import times
from ...schemas.agents import AGENTS
from ...schemas.facts import Scope
from ...schemas.hub import HubSession
from ...schemas.text import excerpt
from ..sessions import OF_SESSION, Filters, Session, session_conditions
from ..store.events import TOOL_KINDS
from ..store.snapshot import LISTED, Snapshot
from ..transcript import CONVERSATION

_PROMPTS, _PROMPT_CHARACTERS = 20, 200
_IS_HUMAN_PROMPT = f"t.id {OF_SESSION} AND prompt IS NOT NULL AND t.scope = {Scope.MAIN} AND NOT t.copied"
# Expressions over the session `s` and its details `d`.
PROMPT_COUNT = f"(SELECT count(*) FROM turns t WHERE {_IS_HUMAN_PROMPT})"
BAD_LINES = "ifnull(d.counters ->> 'invalid-json-record', 0) + ifnull(d.counters ->> 'oversized-json-record', 0)"
# Twice an excerpt's length, since white space is yet to be folded.
_FIRST_PROMPTS = f"""
    SELECT substr(problem, 1, {2 * _PROMPT_CHARACTERS}) AS text FROM turns t CROSS JOIN turn_texts x ON x.id = t.id
    WHERE {_IS_HUMAN_PROMPT} ORDER BY t.id LIMIT {_PROMPTS}"""
_DETAILS = f"""
    SELECT originator, model, file, size, duplicate_files, {PROMPT_COUNT},
        iif(provider = 'dsh', json_set(extra, '$.badLines', {BAD_LINES}), extra),
        (SELECT total(n) FROM event_counts e WHERE id {OF_SESSION} AND {CONVERSATION}),
        EXISTS (SELECT 1 FROM event_counts WHERE id {OF_SESSION} AND kind IN {TOOL_KINDS}),
        (SELECT json_group_array(text) FROM ({_FIRST_PROMPTS}))
    FROM sessions s CROSS JOIN session_details d ON d.id = s.id WHERE s.id = ?"""


def fitting_ids(
    snapshot: Snapshot, filters: Filters, *, containing: str | None = None, remote: bool | None = None
) -> list[tuple[int, int]]:
    """When each session that fits was last active, and its id; newest first.

    `containing` is sought in the title, folder, id, agent and first prompts."""
    bindings: dict[str, Any] = {}
    conditions = [LISTED, *session_conditions(snapshot, filters, bindings)]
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
        prompts = f"(SELECT group_concat(text, char(10)) FROM ({_FIRST_PROMPTS}))"
        texts = f"concat_ws(char(10), title, prompt_title, cwd, native_id, {prompts})"
        conditions.append(f"(instr(:agents, provider) OR has_wanted({texts}))")
    return snapshot.rows(
        f"SELECT ifnull(ended_at, modified_at), id FROM sessions s WHERE {' AND '.join(conditions)} "
        "ORDER BY 1 DESC, key",
        bindings,
    )


def hub_session(snapshot: Snapshot, session: Session) -> HubSession:
    originator, model, file, size, duplicates, prompt_count, extra, messages, calls, prompts = snapshot.value(
        _DETAILS, (session.id,)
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
        user_prompt_count=prompt_count,
        has_tool_calls=bool(calls),
        duplicate_files=msgspec.json.decode(duplicates),
        prompts=[excerpt(text, _PROMPT_CHARACTERS - 1) for text in msgspec.json.decode(prompts)],
        extra=msgspec.json.decode(extra),
    )
