"""What an export holds, whatever its format. All of a log's text passes through here, cleaned and masked."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from ...schemas import times
from ...schemas.facts import POSITION_MASK, Completeness, Place, Scope, SourceState, State
from ...schemas.text import clean, excerpt
from .. import transcript
from ..diffs import FileDiff, diffs_at
from ..hub.sessions import hub_session
from ..sessions import Session, subagents_of
from ..store import events
from ..store.snapshot import Snapshot
from .secrets import MASK, masked

_PAGE = 500
_SUMMARY_CHARACTERS = 120
_LABELS = {
    Place.ANSWER: "Agent",
    Place.THINKING: "Thinking",
    Place.CONTEXT: "Context",
    Place.SUMMARY: "Compaction",
}


class Heading(Struct, rename="camel"):
    session: str
    title: str
    cwd: str | None
    host: str | None
    model: str | None
    created_at: str
    updated_at: str
    sub_agents: list[str]
    # What this export leaves out.
    notes: list[str]

    def facts(self) -> list[tuple[str, str]]:
        facts = {
            "Session": self.session,
            "Host": self.host,
            "Folder": self.cwd,
            "Model": self.model,
            "Started": self.created_at,
            "Ended": self.updated_at,
            "Sub-agents": ", ".join(self.sub_agents),
        }
        return [(name, value) for name, value in facts.items() if value]


class Part(NamedTuple):
    position: int
    place: int
    at: str | None
    # Who speaks, which tool is called, or how the call ended.
    label: str
    tool: str | None
    # Of a call and of its result: the call's position.
    call: int | None
    exit_code: int | None
    flags: list[str]
    # A stream if it is too long to hold.
    text: str | Iterator[str]
    # A call in one line. It is masked before it is cut, since half a secret is no longer known for one.
    summary: str
    # Of a call that changes files: what it asked for.
    diff: str | None

    def pieces(self) -> Iterator[str]:
        return iter([self.text]) if isinstance(self.text, str) else self.text

    @property
    def remarks(self) -> str:
        when = [self.at[:16].replace("T", " ")] if self.at and self.place == Place.PROMPT else []
        return " · ".join([*when, *self.flags])


class Document:
    def __init__(self, snapshot: Snapshot, session: Session, *, tool_output: bool, mask: bool) -> None:
        self._snapshot, self._session, self._tool_output, self._mask = snapshot, session, tool_output, mask

    def heading(self) -> Heading:
        session, listed = self._session, hub_session(self._snapshot, self._session)
        children = subagents_of(self._snapshot, session)
        notes = {
            "Only the start and the end of this session are held.": session.source_state == SourceState.WINDOWED,
            "Tool output is left out.": not self._tool_output,
            f"Likely secrets are replaced by {MASK}.": self._mask,
        }
        return Heading(
            session=self._line(session.name),
            title=self._line(session.title),
            cwd=session.cwd and self._line(session.cwd),
            host=session.host and self._line(session.host),
            model=listed.model and self._line(listed.model),
            created_at=listed.created_at,
            updated_at=listed.updated_at,
            sub_agents=[self._line(child.name) for child in children],
            notes=[note for note, holds in notes.items() if holds],
        )

    def parts(self, *, in_log_order: bool = False) -> Iterator[Part]:
        """Yields the parts with each result under its call. Each part's text must be taken before the next part."""
        snapshot, start = self._snapshot, 0
        while True:
            # The time limit is for one page: a long session, or a slow reader, may take any time in all.
            snapshot.begin_request()
            stretch = transcript.choose(snapshot, self._session, transcript.WITHOUT_INJECTED, _PAGE, start=start)
            for id_ in stretch.ids if in_log_order else transcript.with_results_under_calls(snapshot, stretch.ids):
                yield from map(self._part, transcript.entries(snapshot, [id_], whole=id_ & POSITION_MASK))
            if not stretch.has_later:
                return
            start = (stretch.ids[-1] & POSITION_MASK) + 1

    def _part(self, entry: transcript.Entry) -> Part:
        event, place = entry.event, entry.event.place
        flags = {
            "sub-agent": event.scope != self._session.scope,
            "copied from an earlier session": event.copied and place == Place.PROMPT,
            "undone": entry.undone and place == Place.PROMPT,
            "cut by the agent": event.completeness == Completeness.TRUNCATED,
        }
        diffs = diffs_at(self._snapshot, event.id) if place == Place.INPUT and not entry.cut else []
        if place in (Place.OUTPUT, Place.ERROR) and not self._tool_output:
            text = ""
        elif entry.cut:
            text = self._shown(events.content_of(self._snapshot, event).texts())
        else:
            text = "".join(self._shown(iter([entry.text])))
        given = entry.command or ", ".join(diff.path for diff in diffs) or entry.text
        return Part(
            position=event.position,
            place=place,
            at=None if event.at is None else times.local_text(event.at),
            label=self._line(_label(entry)),
            tool=event.tool and self._line(event.tool),
            call=event.call,
            exit_code=entry.exit_code if place != Place.INPUT else None,
            flags=[flag for flag, holds in flags.items() if holds],
            text=text,
            summary=excerpt(self._line(given[:4000]), _SUMMARY_CHARACTERS) if place == Place.INPUT else "",
            diff="".join(self._shown(map(_unified, diffs))) or None,
        )

    def _shown(self, pieces: Iterator[str]) -> Iterator[str]:
        return masked(map(clean, pieces)) if self._mask else map(clean, pieces)

    def _line(self, text: str) -> str:
        return " ".join("".join(self._shown(iter([text]))).split())


def _label(entry: transcript.Entry) -> str:
    event, place = entry.event, entry.event.place
    if event.content is None and event.completeness > Completeness.TRUNCATED:
        return "A part of the log is not held" if event.completeness == Completeness.UNLOADED else "Unreadable record"
    if place == Place.PROMPT:
        return "You" if event.scope == Scope.MAIN else "Task"
    if place == Place.INPUT:
        return event.tool or "Call"
    if place == Place.ERROR:
        return "Failed" if entry.exit_code is None else f"Failed with exit code {entry.exit_code}"
    if place == Place.OUTPUT:
        return "Interrupted" if entry.state == State.CANCELLED else "Output"
    return _LABELS[place]


def _unified(diff: FileDiff) -> str:
    after = "/dev/null" if diff.action == "delete" else diff.moved_to or diff.path
    return "".join(f"{line}\n" for line in (f"--- {diff.path}", f"+++ {after}", *diff.lines))
