"""The tools of `backlore mcp` that read sessions: search, read, fix and handoff."""

from ...engine import handoff as briefs
from ...engine import transcript
from ...engine.recipes.asking import ask_recipe
from ...engine.recipes.own.alike import condensed
from ...engine.recipes.own.fix import FIX_RECALL, nothing_alike
from ...engine.recipes.tables import Names
from ...engine.sessions import find_session, short_names
from ...engine.store.snapshot import Snapshot
from ...engine.text import search as text_search
from ...engine.text.candidates import Where
from ...schemas import paths, times
from ...schemas.facts import Place
from ...schemas.recall import FixCase
from ...schemas.text import excerpt
from ..fix_text import case_lines
from . import everyday_arguments as arguments
from .everyday_replies import QUOTED_BYTES, Reply, cut, fitting, size

_LEAST_ENTRY_BYTES = 250
# So many entries of the least size fit beside a hit.
_MOST_AROUND = 12
_OTHER_SESSIONS = 3


def search(snapshot: Snapshot, given: arguments.Search) -> Reply:
    filters = given.filters
    where = Where(tuple(Place.codes[place] for place in given.places), given.tool or None, given.file or None)
    results = text_search.search(snapshot, given.text, filters, where, given.limit)
    if not results.found:
        return Reply("", f"Nothing matches. {cut(text_search.scope_text(snapshot, filters, where, results), 2000)}")
    names, blocks = short_names(snapshot, [found.session for found in results.found]), []
    for session, event, snippet, only_in_archive in results.found:
        place = " ".join(filter(None, (Place.names[event.place], event.tool)))
        about = [place, session.cwd and paths.last_segment(session.cwd), session.host]
        about += [times.local_text(event.at or session.ended_at)[:10], excerpt(session.title, 60)]
        about += ["only in the archive"] * only_in_archive
        blocks.append(f"{names[session.id]} #{event.position} · {' · '.join(filter(None, about))}\n  {snippet.text}")
    shown = fitting(blocks)
    more = "There are more: add words or filters. " * (results.more or len(shown) < len(blocks))
    return Reply("\n".join(shown), f"{more}Next: `read` with a hit's session, and its number as `around`.")


def read(snapshot: Snapshot, given: arguments.Read) -> Reply:
    session = find_session(snapshot, given.session)
    limit = given.limit if given.around is None else min(given.limit, _MOST_AROUND)
    stretch = transcript.choose(
        snapshot, session, transcript.WITHOUT_INJECTED, limit, start=given.start, around=given.around
    )
    entries = list(transcript.entries(snapshot, stretch.ids, whole=given.around))
    title = cut(" · ".join(filter(None, (session.name, excerpt(session.title, 80), session.cwd))), 400)
    calls_above = [None, *(entry.event.call for entry in entries)]
    blocks = {
        entry.event.position: _entry_text(entry, above) for entry, above in zip(entries, calls_above, strict=False)
    }
    # The hit may take half of the room, and short entries leave theirs to the long ones.
    room = QUOTED_BYTES - size(title)
    for done, position in enumerate(sorted(blocks, key=lambda at: (at != given.around, size(blocks[at])))):
        share = room // min(2, len(blocks)) if position == given.around else room // (len(blocks) - done)
        blocks[position] = cut(blocks[position], max(share, _LEAST_ENTRY_BYTES) - 2)
        room -= size(blocks[position]) + 2
    _, *shown = kept = fitting([title, *blocks.values()])
    notes = ["`evidence` reads an entry that ends in … whole."] * any(block.endswith("…") for block in shown)
    if stretch.has_earlier and entries:
        notes.append(f"Earlier: `around` {entries[0].event.position}.")
    if shown and (stretch.has_later or len(shown) < len(entries)):
        notes.append(f"Later: `start` {entries[len(shown) - 1].event.position + 1}.")
    return Reply("\n".join(kept), " ".join(notes) or "The session ends here.")


def _entry_text(entry: transcript.Entry, call_above: int | None) -> str:
    event = entry.event
    label = [f"#{event.position}", Place.names[event.place], event.tool, "(undone)" * entry.undone]
    if event.place != Place.INPUT and event.call not in (None, call_above):
        label.append(f"of #{event.call}")
    if event.place == Place.ERROR and entry.exit_code:
        label.append(f"exit {entry.exit_code}")
    text = (event.place == Place.INPUT and entry.command) or entry.body.strip()
    return f"{' '.join(filter(None, label))}: " + text.replace("\n", "\n  ") + "…" * entry.cut


def fix(snapshot: Snapshot, given: arguments.Fix) -> Reply:
    text, filters, names = condensed([given.error]), given.filters, Names(snapshot)
    response = ask_recipe(snapshot, FIX_RECALL, filters, text, None, given.limit, details=True)
    if not response.items:
        return Reply("", cut(nothing_alike(snapshot, text, filters), 2000))
    shown = fitting(_case_text(names, case) for case in response.items)
    return Reply(
        "\n\n".join(shown),
        f"{len(shown)} of {response.total_item_count} cases. This is what followed each failure, which need not be "
        "what cured it. Next: `read` with a case's session, and a number as `around`.",
    )


def _case_text(names: Names, case: FixCase) -> str:
    """With as much of each diff as lets the whole case fit."""
    text = ""
    for diff_lines in (60, 20, 8, 3):
        text = "\n".join(case_lines(names, case, lambda plain, *_: plain, diff_lines))
        if size(text) <= QUOTED_BYTES:
            break
    return text


def handoff(snapshot: Snapshot, given: arguments.HandOff) -> Reply:
    if given.session:
        return Reply(briefs.handoff(snapshot, find_session(snapshot, given.session), given.budget).markdown.rstrip())
    latest, *others = briefs.recent_sessions(snapshot, arguments.folder_of(given.cwd), 1 + _OTHER_SESSIONS)
    names = short_names(snapshot, others)
    listed = [
        f"- {names[other.id]} · {times.age_text(other.ended_at, snapshot.clock)} · {excerpt(other.title, 60)}"
        for other in others
    ]
    brief = briefs.handoff(snapshot, latest, given.budget).markdown
    if not listed:
        return Reply(brief.rstrip())
    return Reply(
        "\n".join([brief, "## Earlier sessions here", *listed]),
        "If this is your own session, ask again with an earlier one as `session`.",
    )
