"""This module answers the tools of `backlore mcp`, in text that is cut to fit a reply."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import structs

from ...engine.compat.insights.requests import Insights
from ...engine.library import Library
from ...schemas import times
from ...schemas.errors import TooBroad, UsageError
from ...schemas.hub import BoardEntry
from ...schemas.insights import Coverage, parse_request
from ...schemas.places import Places, from_here
from ...schemas.quoting import quoted
from ...schemas.text import Cell, Moment, as_typed, clean, excerpt, joined
from ..blame_text import blame_lines, is_known
from ..fix_text import case_lines
from ..quota_text import current_lines, past_table
from . import everyday_arguments as arguments
from .serving import caller

if TYPE_CHECKING:
    from ...engine.library import Case, Item

REPLY_BYTES = 7500
# What is left for the quoted part beside a reply's own notes.
QUOTED_BYTES = REPLY_BYTES - 700
_EVERY_PROJECT = "*"
_LEAST_ENTRY_BYTES = 250
# So many entries of the least size fit beside a hit.
_PARTIAL_HITS = 3
_MOST_AROUND = 12
_OTHER_SESSIONS = 3
_CELL_CHARACTERS = 200
# A cursor takes room in a reply, too.
_PAGE_BYTES = QUOTED_BYTES - 800


class Reply(NamedTuple):
    """A reply keeps quoted history apart from the server's own words."""

    quoted: str
    # The server's own words: what is missing, and the next step.
    notes: str = ""
    next_cursor: str | None = None

    def text(self, about_store: str | None) -> str:
        return "\n".join(
            filter(
                None,
                (
                    self.quoted and quoted(self.quoted),
                    clean(self.notes),
                    about_store if about_store and about_store not in self.notes else None,
                ),
            )
        )


def size(text: str) -> int:
    return len(text.encode())


def cut(text: str, most: int) -> str:
    return text if size(text) <= most else text.encode()[: max(0, most - 3)].decode(errors="ignore") + "…"


def fitting(blocks: Iterable[str], room: int = QUOTED_BYTES) -> list[str]:
    """Return the first blocks that fit with a blank line between them. The very first is cut if it must be."""
    kept: list[str] = []
    for block in blocks:
        if size(block) > room:
            return kept or [cut(block, room)]
        kept.append(block)
        room -= size(block) + 2
    return kept


def search(library: Library, given: arguments.Search) -> Reply:
    narrowed = {"places": given.places, "tool": given.tool, "file": given.file, **given.filters}
    hits = library.search(given.text, limit=given.limit, exact=given.exact, **narrowed)
    if not hits:
        return Reply("", f"Nothing matches. {cut(hits.searched, 2000)}")
    blocks = []
    for hit in hits if hits.is_answered else hits[:_PARTIAL_HITS]:
        main, place = hit.parent or hit.session, " ".join(filter(None, (hit.place, hit.tool)))
        where = (f"{library.short_name(hit.session)} #{hit.position}", place, library.project_name(main), main.host)
        about = (times.local_text(hit.at or main.ended_at)[:10], excerpt(main.title, 60), hit.fit)
        marks = (
            hit.parent and f"sub-agent of {library.short_name(main)}",
            hit.only_in_archive and "only in the archive",
        )
        blocks.append(f"{joined(*where, *about, *marks)}\n  {hit.snippet.text}")
    shown, remarks = fitting(blocks), cut("".join(f"{remark} " for remark in hits.remarks), 400)
    more = "There are more: add words or filters. " if hits.more or len(shown) < len(blocks) else ""
    return Reply("\n".join(shown), f"{remarks}{more}Next: `read` with a hit's session, and its number as `around`.")


def read(library: Library, given: arguments.Read) -> Reply:
    transcript = library.transcript(given.session, "unfolded", brief=True)
    limit = given.limit if given.around is None else min(given.limit, _MOST_AROUND)
    page, session = transcript.page(limit, start=given.start, around=given.around), transcript.session
    forked = transcript.origin and f"forked from {library.short_name(transcript.origin.parent)}"
    items, title = list(page), cut(joined(session.name, excerpt(session.title, 80), session.cwd, forked), 400)
    calls_above = [None, *(item.event.call for item in items)]
    blocks = {item.position: _item_text(item, above) for item, above in zip(items, calls_above, strict=False)}
    # The hit may take half of the room, and short entries leave theirs to the long ones.
    room = QUOTED_BYTES - size(title)
    for done, position in enumerate(sorted(blocks, key=lambda at: (at != given.around, size(blocks[at])))):
        share = room // min(2, len(blocks)) if position == given.around else room // (len(blocks) - done)
        blocks[position] = cut(blocks[position], max(share, _LEAST_ENTRY_BYTES) - 2)
        room -= size(blocks[position]) + 2
    _, *shown = kept = fitting([title, *blocks.values()])
    has_later = page.has_later or len(shown) < len(items)
    notes = [
        any(block.endswith("…") for block in shown) and "`evidence` reads an entry that ends in … whole.",
        page.has_earlier and items and f"Earlier: `around` {items[0].position}.",
        shown and has_later and f"Later: `start` {items[len(shown) - 1].position + 1}.",
    ]
    return Reply("\n".join(kept), " ".join(str(note) for note in notes if note) or "The session ends here.")


def _item_text(item: "Item", call_above: int | None) -> str:
    label = [f"#{item.position}", item.kind, item.tool]
    flags = [flag for flag in item.flags if flag in ("undone", "encrypted")]
    label += [f"({words})" for words in (*flags, item.is_call and item.unfinished) if words]
    if not item.is_call and item.event.call not in (None, call_above):
        label.append(f"of #{item.event.call}")
    if item.kind == "error" and item.exit_code:
        label.append(f"exit {item.exit_code}")
    text = (as_typed(item.command) if item.is_call and item.command else item.body.strip()).replace("\n", "\n  ")
    return f"{' '.join(filter(None, label))}: {text}{'…' if item.is_cut else ''}"


def fix(library: Library, given: arguments.Fix) -> Reply:
    if not (cases := library.fix(given.error, limit=given.limit, **given.filters)):
        return Reply("", cut(cases.searched, 2000))
    shown = fitting(_case_text(library, case) for case in cases)
    return Reply(
        "\n\n".join(shown),
        f"{len(shown)} of {cases.total} cases. Next: `read` with a case's session, and a number as `around`.",
    )


def _case_text(library: Library, case: "Case") -> str:
    """Return a case with as much of each diff as lets all of it fit."""
    text = ""
    for diff_lines in (60, 30, 14, 7):
        text = "\n".join(case_lines(library, case, lambda plain, *_: plain, diff_lines))
        if size(text) <= QUOTED_BYTES:
            break
    return text


def handoff(library: Library, given: arguments.HandOff) -> Reply:
    named = [library.session(given.session)] if given.session else []
    latest, *others = named or library.latest_sessions(
        given.cwd or ".", 1 + _OTHER_SESSIONS, caller=caller.get().session
    )
    listed = [
        f"- {joined(library.short_name(other), times.age_text(other.ended_at, times.now()), excerpt(other.title, 60))}"
        for other in others
    ]
    brief = library.handoff(latest, given.budget).markdown
    if not listed:
        return Reply(brief.rstrip())
    return Reply(
        "\n".join([brief, "## Earlier sessions here", *listed]),
        "For another one, ask again with it as `session`.",
    )


def blame(library: Library, given: arguments.Blame) -> Reply:
    found = library.blame(given.target, given.cwd or ".")
    text = "\n".join(blame_lines(library, found, lambda plain, *_: plain, with_text=False))
    if not is_known(found):
        return Reply(text)
    more = "Ask about fewer lines to see the rest. " if size(text) > QUOTED_BYTES else ""
    return Reply(cut(text, QUOTED_BYTES), f"{more}Next: `read` with a session, and a number as `around`.")


def recap(library: Library, given: arguments.Recap) -> Reply:
    if not (text := library.recap(**given.filters).markdown.rstrip()):
        return Reply("", "No session was active then.")
    return Reply(cut(text, QUOTED_BYTES), "Name a `project` to see the rest." if size(text) > QUOTED_BYTES else "")


def quota(library: Library, given: arguments.Quota) -> Reply:
    found = library.quota(agent=given.agent, limit=given.limit)
    table = past_table(found)
    past = [" | ".join(map(_cell, row)) for row in (table.columns, *table.rows)] if found.past else []
    lines = list(current_lines(found)) or ["No window is running."]
    return Reply("\n".join(fitting([*lines, *past])), table.note)


def recipe(library: Library, given: arguments.RunRecipe) -> Reply:
    insights, name = Insights(library), given.name.strip().lower()
    response = insights.ask(name, given.text, given.by or None, given.limit, details=False, **given.filters)
    if not response.items:
        return Reply("", "Nothing fits.")
    table = insights.table(response)
    lines = fitting(" | ".join(map(_cell, row)) for row in (table.columns, *table.rows))
    notes = [f"{len(lines) - 1} of {response.total_item_count} items.", _missing(response.coverage), table.note]
    return Reply("\n".join(lines), " ".join(filter(None, notes)))


def _cell(cell: Cell) -> str:
    if isinstance(cell, Moment):
        return times.local_text(cell.at)[:16]
    return "-" if cell is None else excerpt(str(cell), _CELL_CHARACTERS)


def query(library: Library, given: arguments.Query) -> Reply:
    """Answer a query, with fewer rows if its first page is too large. A cursor is bound to its page's limit."""
    request = parse_request(msgspec.json.encode(_query_request(given)))
    while True:
        response = Insights(library).query(request)
        rows = response.records or response.groups or []
        text = "\n".join(msgspec.json.encode(row).decode() for row in rows)
        if size(text) <= _PAGE_BYTES:
            break
        if given.cursor or len(rows) == 1:
            raise TooBroad("The rows are too large for one reply.", "Select fewer or shorter fields, or lower `limit`.")
        request["limit"] = len(rows) // 2
    total = f"{response.total_group_count} groups" if given.metrics or given.group_by else None
    notes = [f"{len(rows)} of {total or f'{response.total_match_count} records'}.", _missing(response.coverage)]
    if response.next_cursor:
        notes.append(f"Next page: the same call with `limit` {request['limit']} and `cursor` {response.next_cursor}")
    return Reply(text, " ".join(filter(None, notes)), response.next_cursor)


def _query_request(given: arguments.Query) -> dict[str, Any]:
    if bool(given.select) == bool(given.group_by or given.metrics):
        raise UsageError("A query takes either `select`, or `groupBy` and `metrics`.", "Give one of the two.")
    if given.select:
        shape, first = {"kind": "records", "select": given.select}, "observedAt"
    else:
        metrics = given.metrics or [{"name": "count", "op": "count"}]
        shape, first = {"kind": "aggregate", "groupBy": given.group_by, "metrics": metrics}, metrics[0].get("name")
    return {
        "format": "threadshare-insights-query-request@v2",
        "resource": given.resource,
        "shape": shape,
        "where": given.where or None,
        "orderBy": given.order_by or [{"field": first, "direction": "desc"}],
        "limit": given.limit,
        "cursor": given.cursor or None,
        "count": "exact",
    }


def evidence(library: Library, given: arguments.Evidence) -> Reply:
    if not (target := given.target):
        if not given.session or given.position is None:
            problem = "Evidence needs `session` and `position`, or `target`."
            raise UsageError(problem, "Take them from an earlier reply.")
        event = library.transcript(given.session).at(given.position).event
        target = msgspec.to_builtins(event.target(event.content_kind))
    request = {
        "format": "threadshare-insights-evidence-request@v2",
        "target": target,
        "include": ["payload"] if "payloadKey" in target else ["envelope", "payload"],
        "maxBytes": _PAGE_BYTES,
        "cursor": given.cursor or None,
    }
    page = Insights(library).evidence(request)
    notes = f"Bytes {page.range.start} to {page.range.end} of {page.total_bytes}."
    if page.next_cursor:
        notes += f" Next page: the same call with `cursor` {page.next_cursor}"
    return Reply(page.content, notes, page.next_cursor)


def _missing(coverage: Coverage) -> str:
    return "Some matching history is cut, not loaded or excluded." if coverage.degraded else ""


def read_board(places: Places, given: arguments.ReadBoard) -> str:
    with Library(places) as library:
        found = library.notes(given.text, kind=given.kind, cwd=_board_folder(given.cwd), limit=given.limit)
    room = max(600, QUOTED_BYTES // max(1, len(found.entries)) - 2)
    shown = fitting(cut(_entry_text(entry), room) for entry in found.entries)
    notes = f"{len(shown)} of {found.total} fitting entries; the board has {found.all}."
    if any(text.endswith("…") for text in shown):
        notes += " To read more of one, give words of its title as `text`."
    return Reply("\n\n".join(shown), notes).text(None)


def _entry_text(entry: BoardEntry) -> str:
    about = [entry.agent, entry.at[:16], entry.cwd or "every project", *entry.tags, *entry.refs, f"id {entry.id}"]
    about = joined(*about, entry.closed_by and f"closed by {entry.closed_by}")
    return f"{entry.kind}: {entry.title}\n({about})\n{entry.body}".rstrip()


def share(places: Places, given: arguments.Share) -> str:
    signed = {"agent": given.agent or caller.get().agent, "cwd": _board_folder(given.cwd)}
    shared = Library(places).share(structs.asdict(given) | signed)
    done = f"Shared {shared.entry.kind} {shared.entry.id} with {shared.entry.cwd or 'every project'}."
    return " ".join([done, *shared.warnings])


def _board_folder(typed: str) -> str | None:
    """Return the folder, or None for every project. The server runs in its agent's folder, so `.` is that project."""
    return None if typed == _EVERY_PROJECT else from_here(typed or ".")
