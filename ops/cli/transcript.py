"""A transcript is shown as lines of text, with tool calls folded."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...engine.library import Library
from ...schemas import times
from ...schemas.facts import SourceState
from ...schemas.text import as_typed, counted, joined
from .terminal import columns, fit, paint

if TYPE_CHECKING:
    from ...engine.library import Item

_FOLDED_LINES = {"output": 3, "error": 8, "summary": 3, "api-error": 3, "shell-output": 3}
_FOLDED_WIDTH = 200
_SOURCE_NOTES = {
    SourceState.MISSING: "Its log is gone; this is the archive's copy.",
    SourceState.WINDOWED: "Only its start and its end are held.",
}


def transcript_lines(
    library: Library, name: str, limit: int, *, start: int, around: int | None, full: bool
) -> Iterator[str]:
    transcript = library.transcript(name, "full" if full else "unfolded", brief=True)
    session, page = transcript.session, transcript.page(limit, start=start, around=around)
    name, figures = library.short_name(session), library.figures(session)
    started = times.local_text(session.started_at)[:16].replace("T", " ")
    yield paint(fit(session.title, None), "bold")
    about = (session.name, session.host, session.cwd, figures.model, started, counted(figures.prompts, "prompt"))
    yield paint(joined(*about, session.marks_text), "dim")
    if note := _SOURCE_NOTES.get(session.source_state):
        yield paint(note, "yellow")
    if origin := transcript.origin:
        at = "" if origin.parent_position is None else f" after its #{origin.parent_position}"
        yield paint(f"Forked from {library.short_name(origin.parent)}{at}.", "dim")
    if page.has_earlier:
        yield paint(f"\n… earlier: backlore show {name}", "dim")
    call_above, is_kept, forks, own_start = None, False, page.forks(), page.own_start()
    for item in page.with_results_under_calls():
        if item.position == own_start and origin and origin.child_position:
            yield paint("\nThe fork starts here.", "yellow")
        if session.source_state != SourceState.MISSING and item.only_in_archive != is_kept:
            is_kept = not is_kept
            yield paint("\nOnly the archive has what follows." if is_kept else "\nThe log goes on here.", "yellow")
        is_hit, is_apart = item.position == around, item.event.call not in (None, call_above) and not item.is_call
        yield from _item_lines(item, unfolded=full or is_hit, is_hit=is_hit, is_apart=is_apart)
        call_above = item.event.call
        for fork in forks.get(item.position, ()):
            yield paint(f"\nForked here as {library.short_name(fork.child)}.", "yellow")
    if page.has_later and page:
        yield paint(f"\n… later: backlore show {name} --from {page.next_start}", "dim")
    elif transcript.is_stale:
        yield paint("\nThe log has changed since the last sync; run `backlore sync`.", "yellow")


def _item_lines(item: "Item", *, unfolded: bool, is_hit: bool, is_apart: bool) -> Iterator[str]:
    """Yield an item's lines. `is_apart` says that a result does not follow the call that it belongs to."""
    notes = paint(joined(f"#{item.position}", is_apart and f"of the call at #{item.event.call}", *item.remarks), "dim")
    notes += paint("  ◀ hit", "bold", "yellow") if is_hit else ""
    indent = "    " if item.is_nested else "  "
    if item.event.content is None:
        gap = "(a part of the log is not held)" if item.kind == "gap" else "(a record with no text)"
        yield f"  {paint(gap, 'yellow')} {notes}"
    elif item.kind in ("prompt", "answer", "shell"):
        at = "" if item.at is None else times.local_text(item.at)[11:16] + " · "
        yield ""
        yield f"{paint(item.label, 'bold', 'blue' if item.kind == 'answer' else 'green')}  {paint(at, 'dim')}{notes}"
        yield from _body(item, "", None, ())
    elif item.is_call:
        room = max(20, (columns() or _FOLDED_WIDTH) - len(item.tool or "") - 16)
        given = "" if unfolded else paint(fit(as_typed(item.command or item.text), room)) + " "
        yield f"{indent}{paint(f'▸ {item.tool}', 'magenta')} {given}{notes}"
        if unfolded:
            yield from _body(item, indent + "  ", None, ())
    else:
        if heading := _heading(item) or ((is_hit or is_apart) and paint("output", "dim")):
            yield f"{indent}{'  ' if item.tool else ''}{heading} {notes}"
        folded_to = None if unfolded else _FOLDED_LINES.get(item.kind, 1)
        yield from _body(item, indent + "  ", folded_to, () if is_hit else ("dim",))


def _heading(item: "Item") -> str | None:
    if item.kind == "error":
        exit_code = "" if item.exit_code is None else f", exit code {item.exit_code}"
        return paint(f"✗ {item.tool or 'call'} failed{exit_code}", "red")
    if item.kind == "api-error":
        return paint(f"✗ {item.label}", "red")
    if item.kind in ("output", "shell-output"):
        return item.unfinished and paint(item.unfinished, "yellow")
    return paint(item.label.lower(), "dim")


def _body(item: "Item", indent: str, folded_to: int | None, styles: tuple[str, ...]) -> Iterator[str]:
    text = item.shown if folded_to is None else item.body
    lines, hidden = text.strip("\n").split("\n") if text.strip() else [], 0
    if folded_to is not None:
        lines = [line for line in lines if line.strip()]
        hidden = len(lines) - folded_to
        # An error's cause stands at its end.
        kept = lines[-folded_to:] if item.kind == "error" and not item.is_cut else lines[:folded_to]
        lines = [fit(line, (columns() or _FOLDED_WIDTH) - len(indent)) for line in kept]
    yield from (indent + paint(line, *styles) for line in lines)
    if hidden > 0 or item.is_cut:
        more = "more" if item.is_cut else counted(hidden, "more line")
        yield indent + paint(f"… {more} (--around {item.position})", "dim")
