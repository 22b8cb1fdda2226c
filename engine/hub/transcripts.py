"""Transcripts in the hub's form."""

from ...schemas import times
from ...schemas.disk import LocalDisk
from ...schemas.facts import Completeness, Kind, Place, Scope
from ...schemas.hub import Message, Transcript
from ...schemas.sources import LOCAL
from .. import transcript
from ..sessions import Session
from ..store.archive import id_range
from ..store.snapshot import Snapshot
from .sessions import hub_session


def hub_transcript(
    snapshot: Snapshot, session: Session, limit: int, *, start: int = 0, around: int | None = None
) -> Transcript:
    listed = hub_session(snapshot, session)
    stretch = transcript.choose(snapshot, session, transcript.CONVERSATION, limit, start=start, around=around)
    messages = [_message(session, entry) for entry in transcript.entries(snapshot, stretch.ids, whole=around)]
    bad_lines = snapshot.value(
        f"SELECT total(n) FROM event_counts WHERE id BETWEEN ? AND ? AND completeness = {Completeness.UNAVAILABLE}",
        id_range(session.id),
    )
    result = Transcript(
        id=listed.id,
        agent=listed.agent,
        title=listed.title,
        cwd=listed.cwd,
        model=listed.model,
        created_at=listed.created_at,
        updated_at=listed.updated_at,
        file=listed.file,
        messages=messages,
        message_count=len(messages),
        user_prompt_count=listed.user_prompt_count,
        has_tool_calls=listed.has_tool_calls,
        truncated=stretch.has_earlier or stretch.has_later,
        bad_lines=round(bad_lines),
        stale=is_stale(snapshot, session),
    )
    if session.host is not None:
        result.remote, result.host = True, session.host
    return result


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


def _message(session: Session, entry: transcript.Entry) -> Message:
    event = entry.event
    at = None if event.at is None else times.local_text(event.at)
    message = Message("assistant", "message", at, event.tool, entry.text, entry.cut, event.position)
    if event.kind == Kind.CAPABILITY_INVOCATION:
        message.kind = "tool_call"
    elif event.kind == Kind.CAPABILITY_RESULT:
        message.role, message.kind = "tool", "tool_output"
    elif event.scope == Scope.SUBAGENT and session.scope == Scope.MAIN:
        message.role, message.kind = "agent", "agent_message"
    elif event.place == Place.PROMPT:
        message.role = "user"
    elif event.place not in (Place.ANSWER, Place.THINKING):
        message.role = "note"
    return message
