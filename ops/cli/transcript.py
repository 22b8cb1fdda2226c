"""A transcript as lines of text, with tool calls folded."""

from collections.abc import Iterator

from ...engine import transcript
from ...engine.hub.sessions import hub_session
from ...engine.hub.transcripts import is_stale
from ...engine.sessions import Session, short_names
from ...engine.store.snapshot import Snapshot
from ...engine.transcript import Entry
from ...schemas import times
from ...schemas.facts import POSITION_MASK, Completeness, Place, Scope, SourceState, State
from .terminal import clean, columns, counted, fit, paint

_FOLDED_LINES = {Place.OUTPUT: 3, Place.ERROR: 8, Place.THINKING: 1, Place.CONTEXT: 1, Place.SUMMARY: 3}
_FOLDED_WIDTH = 200
_SOURCE_NOTES = {
    SourceState.MISSING: "Its log is gone; this is the archive's copy.",
    SourceState.WINDOWED: "Only its start and its end are held.",
}


def transcript_lines(
    snapshot: Snapshot, session: Session, limit: int, *, start: int, around: int | None, full: bool
) -> Iterator[str]:
    name, listed = short_names(snapshot, [session])[session.id], hub_session(snapshot, session)
    kinds = transcript.READABLE if full else transcript.WITHOUT_INJECTED
    stretch = transcript.choose(snapshot, session, kinds, limit, start=start, around=around)
    started = listed.created_at[:16].replace("T", " ")
    facts = (
        session.name,
        session.host,
        session.cwd,
        listed.model,
        started,
        counted(listed.user_prompt_count, "prompt"),
    )
    yield paint(fit(session.title, None), "bold")
    yield paint(" · ".join(filter(None, facts)), "dim")
    if note := _SOURCE_NOTES.get(session.source_state):
        yield paint(note, "yellow")
    if stretch.has_earlier:
        yield paint(f"\n… earlier: backlore show {name}", "dim")
    call_above, source_above, is_kept = None, None, False
    for entry in transcript.entries(snapshot, transcript.with_results_under_calls(snapshot, stretch.ids), whole=around):
        is_hit, is_apart = entry.event.position == around, entry.event.call not in (None, call_above)
        if session.source_state != SourceState.MISSING and entry.event.source != source_above:
            was_kept, is_kept = is_kept, snapshot.is_only_in_archive(session.id, entry.event.source)
            if is_kept != was_kept:
                yield paint("\nOnly the archive has what follows." if is_kept else "\nThe log goes on here.", "yellow")
        yield from _entry_lines(session, entry, unfolded=full or is_hit, is_hit=is_hit, is_apart=is_apart)
        call_above, source_above = entry.event.call, entry.event.source
    if stretch.has_later and stretch.ids:
        yield paint(f"\n… later: backlore show {name} --from {(stretch.ids[-1] & POSITION_MASK) + 1}", "dim")
    elif is_stale(snapshot, session):
        yield paint("\nThe log has changed since the last sync; run `backlore sync`.", "yellow")


def _entry_lines(session: Session, entry: Entry, *, unfolded: bool, is_hit: bool, is_apart: bool) -> Iterator[str]:
    """`is_apart` says that the entry does not follow the call that it belongs to."""
    event, place = entry.event, entry.event.place
    flags = {
        f"of the call at #{event.call}": is_apart and place != Place.INPUT,
        "sub-agent": event.scope != session.scope,
        "copied from an earlier session": event.copied and place == Place.PROMPT,
        "undone": entry.undone and place == Place.PROMPT,
        "cut by the agent": event.completeness == Completeness.TRUNCATED,
    }
    notes = paint(" · ".join([f"#{event.position}", *(flag for flag, holds in flags.items() if holds)]), "dim")
    notes += paint("  ◀ hit", "bold", "yellow") * is_hit
    indent = "    " if entry.nested else "  "
    if event.content is None:
        gap = (
            "a part of the log is not held" if event.completeness == Completeness.UNLOADED else "a record with no text"
        )
        yield f"  {paint(f'({gap})', 'yellow')} {notes}"
    elif place in (Place.PROMPT, Place.ANSWER):
        speaker = "Agent" if place == Place.ANSWER else "You" if event.scope == Scope.MAIN else "Task"
        at = "" if event.at is None else times.local_text(event.at)[11:16] + " · "
        yield ""
        yield f"{paint(speaker, 'bold', 'blue' if place == Place.ANSWER else 'green')}  {paint(at, 'dim')}{notes}"
        yield from _body(entry, "", None, ())
    elif place == Place.INPUT:
        given = (
            ""
            if unfolded
            else fit(entry.command or entry.text, max(20, (columns() or _FOLDED_WIDTH) - len(event.tool or "") - 16))
        )
        yield f"{indent}{paint(f'▸ {event.tool}', 'magenta')} {' '.join(filter(None, (paint(given), notes)))}"
        if unfolded:
            yield from _body(entry, indent + "  ", None, ())
    else:
        if heading := _heading(entry, place) or ((is_hit or is_apart) and paint("output", "dim")):
            yield f"{indent}{'  ' * (event.tool is not None)}{heading} {notes}"
        yield from _body(entry, indent + "  ", None if unfolded else _FOLDED_LINES[place], () if is_hit else ("dim",))


def _heading(entry: Entry, place: int) -> str | None:
    if place == Place.ERROR:
        return paint(
            f"✗ {entry.event.tool or 'call'} failed" + f", exit code {entry.exit_code}" * (entry.exit_code is not None),
            "red",
        )
    if place == Place.OUTPUT:
        return paint("interrupted", "yellow") if entry.state == State.CANCELLED else None
    return paint({Place.SUMMARY: "compaction"}.get(place, Place.names[place]), "dim")


def _body(entry: Entry, indent: str, folded_to: int | None, styles: tuple[str, ...]) -> Iterator[str]:
    text = entry.text if folded_to is None else entry.body
    lines = clean(text).strip("\n").split("\n") if text.strip() else []
    hidden = 0
    if folded_to is not None:
        lines = [line for line in lines if line.strip()]
        hidden = len(lines) - folded_to
        # An error's cause stands at its end.
        kept = lines[-folded_to:] if entry.event.place == Place.ERROR and not entry.cut else lines[:folded_to]
        lines = [fit(line, (columns() or _FOLDED_WIDTH) - len(indent)) for line in kept]
    yield from (indent + paint(line, *styles) for line in lines)
    if hidden > 0 or entry.cut:
        more = "more" if entry.cut else counted(hidden, "more line")
        yield indent + paint(f"… {more} (--around {entry.event.position})", "dim")
