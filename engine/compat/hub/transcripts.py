"""This module writes transcripts in the hub's form."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from ....schemas import times
from ....schemas.agents import INBOX
from ....schemas.facts import Kind, Place, Scope
from ....schemas.hub import Message, Transcript
from ....schemas.json_text import encoded, object_with_list
from ...library import Library
from ...model.transcript import Item
from .catalog import BAD_LINES, common_keys, hub_session

_INBOX_CHARACTERS = 4000
_SUMMARY_NOTE = (
    "Trae keeps its conversations encrypted, so only its own summaries can be read. Each turn below is what it "
    "noted as the intent, and then as the outcome, the actions and the lessons. These are not the original words."
)


def transcript_json(
    library: Library,
    name: str,
    limit: int,
    *,
    start: int = 0,
    around: int | None = None,
    fetch_ms: int | None = None,
    with_common_keys: bool = False,
) -> Iterator[bytes]:
    """Yield a Transcript's JSON, whose `messages` are read one at a time. `fetch_ms` is what fetching the text took."""
    transcript = library.transcript(name, "conversation", brief=True)
    snapshot, session = library.snapshot, transcript.session
    listed, is_summary = hub_session(snapshot, session), session.provider == "trae"
    has_note = is_summary and not (start or around)
    notes = [Message("note", "message", None, None, _SUMMARY_NOTE, False)] if has_note else []
    room = max(limit - len(notes), around is not None)
    if session.provider == INBOX and around is None and not start:
        page = transcript.earliest(room)
    else:
        page = transcript.page(room, start=start, around=around)
    head = Transcript(
        id=listed.id,
        agent=listed.agent,
        title=listed.title,
        cwd=listed.cwd,
        model=listed.model,
        created_at=listed.created_at,
        updated_at=listed.updated_at,
        file=listed.file,
        messages=[],
        message_count=len(notes) + len(page),
        user_prompt_count=listed.user_prompt_count,
        has_tool_calls=listed.has_tool_calls,
        truncated=page.has_earlier or page.has_later,
        bad_lines=snapshot.value(f"SELECT {BAD_LINES} FROM session_details d WHERE id = ?", (session.id,)),
        stale=transcript.is_stale,
    )
    if session.host is not None:
        head.remote, head.host, head.fetch_ms = True, session.host, fetch_ms or 0
    if is_summary:
        head.summary_only = True
    if with_common_keys:
        head = replace(head, **common_keys(snapshot, session.name, session.cwd, session.started_at, session.ended_at))
    messages = (_message(item, around) for item in page)
    return object_with_list(head, "messages", encoded(chain(notes, messages)))


def _message(item: Item, whole: int | None) -> Message:
    event, session = item.event, item.session
    at = None if event.at is None else times.local_text(event.at)
    message = Message("assistant", "message", at, event.tool, item.text, item.is_cut, event.position)
    if session.provider == INBOX and len(item.text) > _INBOX_CHARACTERS and event.position != whole:
        message.text, message.truncated = item.text[:_INBOX_CHARACTERS], True
    if event.kind == Kind.CAPABILITY_INVOCATION:
        message.kind = "tool_call"
    elif event.kind == Kind.CAPABILITY_RESULT:
        message.role, message.kind = "tool", "tool_output"
        if event.call is not None:
            message.call = event.call
    elif event.scope == Scope.SUBAGENT and session.scope == Scope.MAIN:
        message.role, message.kind = "agent", "agent_message"
    elif event.place == Place.PROMPT:
        message.role = "user"
    elif event.place not in (Place.ANSWER, Place.THINKING):
        message.role = "note"
    return message
