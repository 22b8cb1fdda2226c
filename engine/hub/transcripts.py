"""Transcripts in the hub's form."""

from collections.abc import Iterator
from itertools import chain

from ...schemas import times
from ...schemas.disk import LocalDisk
from ...schemas.facts import Kind, Place, Scope
from ...schemas.hub import Message, Transcript
from ...schemas.sources import LOCAL
from .. import transcript
from ..sessions import Session
from ..store.archive import id_range
from ..store.snapshot import Snapshot
from .sessions import BAD_LINES, hub_session
from .streaming import encoded, object_with_list

_INBOX_CHARACTERS = 4000
_SUMMARY_NOTE = (
    "Trae keeps its conversations encrypted, so only its own summaries can be read. Each turn below is what it "
    "noted as the intent, and then as the outcome, the actions and the lessons. These are not the original words."
)


def transcript_json(
    snapshot: Snapshot,
    session: Session,
    limit: int,
    *,
    start: int = 0,
    around: int | None = None,
    fetch_ms: int | None = None,
) -> Iterator[bytes]:
    """A Transcript with its `messages`, which are read one at a time. `fetch_ms` is what fetching the text took."""
    listed, is_summary = hub_session(snapshot, session), session.provider == "trae"
    notes = [Message("note", "message", None, None, _SUMMARY_NOTE, False)] * (is_summary and not (start or around))
    room = max(limit - len(notes), around is not None)
    if session.provider == "inbox" and around is None and not start:
        stretch = _earliest(snapshot, session, room)
    else:
        stretch = transcript.choose(snapshot, session, transcript.CONVERSATION, room, start=start, around=around)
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
        message_count=len(notes) + len(stretch.ids),
        user_prompt_count=listed.user_prompt_count,
        has_tool_calls=listed.has_tool_calls,
        truncated=stretch.has_earlier or stretch.has_later,
        bad_lines=snapshot.value(f"SELECT {BAD_LINES} FROM session_details d WHERE id = ?", (session.id,)),
        stale=is_stale(snapshot, session),
    )
    if session.host is not None:
        head.remote, head.host, head.fetch_ms = True, session.host, fetch_ms or 0
    if is_summary:
        head.summary_only = True
    messages = (_message(session, entry, around) for entry in transcript.entries(snapshot, stretch.ids, whole=around))
    return object_with_list(head, "messages", encoded(chain(notes, messages)))


def is_stale(snapshot: Snapshot, session: Session) -> bool:
    """Whether a log on this machine has changed since the last sync."""
    return any(
        (info := LocalDisk().info(version.path)) is not None and info.stamp != version.stamp
        for version in snapshot.archive.versions(session.id)
        if version.host == LOCAL
        and version.role in ("log", "document")
        and version.form != "extract"
        and not version.superseded
    )


def _earliest(snapshot: Snapshot, session: Session, limit: int) -> transcript.Stretch:
    """By time: the lines of an inbox session may lie in any order, and in several files."""
    rows = snapshot.rows(
        f"SELECT id FROM events e WHERE id BETWEEN ? AND ? AND {transcript.CONVERSATION} ORDER BY at, id LIMIT ?",
        (*id_range(session.id), limit + 1),
    )
    return transcript.Stretch([id_ for (id_,) in rows[:limit]], False, len(rows) > limit)


def _message(session: Session, entry: transcript.Entry, whole: int | None) -> Message:
    event = entry.event
    at = None if event.at is None else times.local_text(event.at)
    message = Message("assistant", "message", at, event.tool, entry.text, entry.cut, event.position)
    if session.provider == "inbox" and len(entry.text) > _INBOX_CHARACTERS and event.position != whole:
        message.text, message.truncated = entry.text[:_INBOX_CHARACTERS], True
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
