"""A document is what an export holds, whatever its format. All of a log's text is cleaned and masked here."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from ...schemas import times
from ...schemas.facts import Place, SourceState
from ...schemas.secrets import MASK, masked
from ...schemas.text import clean, excerpt
from ..model.diffs import FileDiff
from ..model.sessions import Session, figures
from ..model.transcript import Item, Transcript
from ..store.snapshot import Snapshot

_SUMMARY_CHARACTERS = 120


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
    forked_from: str | None
    forks: list[str]

    def facts(self) -> list[tuple[str, str]]:
        facts = {
            "Session": self.session,
            "Host": self.host,
            "Folder": self.cwd,
            "Model": self.model,
            "Started": self.created_at,
            "Ended": self.updated_at,
            "Sub-agents": ", ".join(self.sub_agents),
            "Forked from": self.forked_from,
            "Forks": ", ".join(self.forks),
        }
        return [(name, value) for name, value in facts.items() if value]


class Part(NamedTuple):
    position: int
    place: int
    # As `Item.kind`.
    kind: str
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
        session = self._session
        model = figures(self._snapshot, session).model
        transcript = Transcript(self._snapshot, session)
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
            model=model and self._line(model),
            created_at=times.local_text(session.started_at),
            updated_at=times.local_text(session.ended_at),
            sub_agents=[self._line(child.name) for child in transcript.subagents],
            notes=[note for note, holds in notes.items() if holds],
            forked_from=transcript.origin and self._line(transcript.origin.parent.name),
            forks=[self._line(fork.child.name) for fork in transcript.forks],
        )

    def parts(self, *, in_log_order: bool = False) -> Iterator[Part]:
        """Yield the parts with each result under its call. Each part's text must be taken before the next part."""
        for page in Transcript(self._snapshot, self._session, "unfolded").pages():
            yield from map(self._part, page if in_log_order else page.with_results_under_calls())

    def _part(self, item: Item) -> Part:
        diffs = [] if item.is_cut else item.diffs
        if item.kind in ("output", "error", "shell-output") and not self._tool_output:
            text = ""
        else:
            text = self._shown(item.shown_pieces()) if item.is_cut else "".join(self._shown(iter([item.shown])))
        return Part(
            position=item.position,
            place=item.event.place,
            kind=item.kind,
            at=None if item.at is None else times.local_text(item.at),
            label=self._line(item.label),
            tool=item.tool and self._line(item.tool),
            call=item.event.call,
            exit_code=None if item.is_call else item.exit_code,
            flags=item.remarks,
            text=text,
            summary=excerpt(self._line(item.gist[:4000]), _SUMMARY_CHARACTERS)
            if item.is_call or item.kind in ("shell", "api-error")
            else "",
            diff="".join(self._shown(map(_unified, diffs))) or None,
        )

    def _shown(self, pieces: Iterator[str]) -> Iterator[str]:
        return masked(map(clean, pieces)) if self._mask else map(clean, pieces)

    def _line(self, text: str) -> str:
        return " ".join("".join(self._shown(iter([text]))).split())


def _unified(diff: FileDiff) -> str:
    after = "/dev/null" if diff.action == "delete" else diff.moved_to or diff.path
    return "".join(f"{line}\n" for line in (f"--- {diff.path}", f"+++ {after}", *diff.lines))
