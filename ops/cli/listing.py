"""The hub's listings on a terminal or in a pipe."""

import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...engine.hub.catalog import Catalog, Listed, open_catalog, updated_at
from ...engine.hub.index_file import rebuild_other_version
from ...engine.hub.streaming import encoded, object_with_list
from ...engine.sessions import Filters, session_at, short_names
from ...engine.store import layout
from ...schemas import times
from ...schemas.facts import Scope
from ...schemas.hub import HubSession, SessionList
from ...schemas.paths import last_segment
from ...schemas.places import Places
from .terminal import cells, clean, columns, fit, is_terminal, pad, page, paint, when


class _Line(NamedTuple):
    name: str
    updated_at: int
    host: str | None
    cwd: str | None
    title: str


def print_sessions(filters: Filters, limit: int, *, containing: str | None, remote: bool | None, json: bool) -> int:
    """Returns how many fit."""
    places = Places.from_environment()
    guard_version(places)
    with open_catalog(places) as catalog:
        if not (catalog.synced_at or catalog.unstored) or (
            places.archive.exists() and not layout.current_index(places)
        ):
            raise layout.no_index(places)
        found = catalog.fitting(filters, containing=containing, remote=remote)
        if json:
            sessions = encoded(map(catalog.session, found[:limit]))
            print_json_pieces(object_with_list(SessionList(len(found), []), "sessions", sessions))
        lines = [] if json else list(_listing(catalog, found, limit))
    page(lines)
    return len(found)


def guard_version(places: Places) -> None:
    if notice := rebuild_other_version(places):
        print(notice, file=sys.stderr)


def print_json_pieces(pieces: Iterable[bytes]) -> None:
    """One line, written as it comes."""
    sys.stdout.flush()
    sys.stdout.buffer.writelines((clean(piece.decode()).encode() for piece in pieces) if is_terminal() else pieces)
    sys.stdout.buffer.write(b"\n")


def _listing(catalog: Catalog, found: list[Listed], limit: int) -> Iterator[str]:
    clock, width = times.now(), columns()
    if not found:
        synced = f" The store was last synced {when(catalog.synced_at, clock)}." * bool(catalog.synced_at)
        yield f"No session fits.{synced}"
        return
    lines = list(_lines(catalog, found[:limit]))
    rows = [
        (
            fit(line.name, None),
            when(line.updated_at, clock),
            fit(":".join(filter(None, (line.host, line.cwd and last_segment(line.cwd)))) or "-", width and 24),
        )
        for line in lines
    ]
    widths = [max(cells(row[n]) for row in rows) for n in range(3)]
    for line, row in zip(lines, rows, strict=True):
        title = fit(line.title, width and max(20, width - sum(widths) - 7))
        yield "  ".join([*map(paint, map(pad, row, widths), ("cyan", "dim", "magenta")), paint(title)])
    if len(found) > limit:
        yield paint(f"{limit:,} of {len(found):,} sessions; --limit shows more.", "dim")


def _lines(catalog: Catalog, found: list[Listed]) -> Iterator[_Line]:
    stored, names = {}, {}
    if snapshot := catalog.snapshot:
        stored = {id_: session_at(snapshot, id_) for id_ in found if isinstance(id_, int)}
        names = short_names(snapshot, list(stored.values()))
    for listed in found:
        if isinstance(listed, HubSession):
            yield _Line(f"{listed.agent}:{listed.id}", updated_at(listed), listed.host, listed.cwd, listed.title)
        else:
            session = stored[listed]
            title = "↳ " * (session.scope == Scope.SUBAGENT) + session.title
            yield _Line(names[listed], session.ended_at, session.host, session.cwd, title)
