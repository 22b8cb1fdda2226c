"""This module defines `share`, `context` and `digest` for the board, and `scan`, `stats` and `paths` for the hub."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.library import Library
from ...schemas import system, times
from ...schemas.agents import Caller
from ...schemas.errors import UsageError
from ...schemas.paths import is_absolute, last_segment, normalize
from ...schemas.places import Places, replacing
from ...schemas.text import clean, counted, joined
from . import options
from .terminal import fit, page, paint, print_json, print_json_pieces, size_text, table_lines, when

if TYPE_CHECKING:
    from ...schemas.hub import Board, BoardEntry, Overview

app = typer.Typer()
SeenFrom = Annotated[
    str | None, typer.Option(metavar="DIR", help="Only this project's entries (. for here) and the global ones.")
]
_KIND_COLOURS = {"decision": "green", "handoff": "yellow", "task": "blue"}
_STDIN_BYTES = 1 << 20
_STDIN_WAIT_SECONDS = 2


@app.command(epilog='Example: backlore share --kind decision --title "Retry with jitter" --tags http --cwd .')
def share(
    title: Annotated[str, typer.Option(metavar="TEXT", help="[default: the body's first line]")] = "",
    body: Annotated[
        str | None, typer.Option(metavar="TEXT", help="[default: standard input, if piped; - waits for it]")
    ] = None,
    kind: Annotated[str, typer.Option("--kind", metavar="KIND", help="decision, handoff, task or note.")] = "note",
    tags: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Words to find it by.")] = None,
    refs: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Sessions, files, URLs, or entries that it replaces.")
    ] = None,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="Who writes it.  [default: the agent that runs this]")
    ] = "",
    cwd: Annotated[
        str | None, typer.Option(metavar="DIR", help="Its project (. for here).  [default: seen from every project]")
    ] = None,
) -> None:
    """Leave a decision, hand-off, task or note on the board."""

    if body == "-" or (body is None and _has_piped_input(wait=not title.strip())):
        body = _standard_input()
    fields = {
        "title": title,
        "body": body,
        "kind": kind,
        "agent": agent or Caller.from_environment().agent,
        "cwd": _folder(cwd),
    }
    shared = Library.open().share(fields | {"tags": ",".join(tags or ()), "refs": ",".join(refs or ())})
    _warn(shared.warnings)
    entry = shared.entry
    print(clean(f"Shared {entry.kind} {entry.id} with {entry.cwd or 'every project'}: {fit(entry.title, None)}"))


@app.command(epilog="Example: backlore context --cwd . --kind decision")
def context(
    search: Annotated[
        str | None, typer.Option("--search", metavar="TEXT", help="Only those that `backlore search` would find.")
    ] = None,
    q: Annotated[
        str | None, typer.Option("--q", metavar="TEXT", help="Only if in the title, body, tags, refs, agent or kind.")
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this writer's.")] = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="Only decision, handoff, task or note.")
    ] = None,
    cwd: SeenFrom = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Entries to list, 500 at most.")] = 30,
    json: options.Json = False,
) -> None:
    """Read the board, newest first."""

    with Library.open() as library:
        found = library.notes(search, containing=q, agent=agent, kind=kind, cwd=_folder(cwd), limit=limit)
    if json:
        print_json(found)
    else:
        page(_board_lines(found))
        _warn(found.warnings)
    if not found.total:
        raise typer.Exit(3)


@app.command(epilog="Example: backlore digest --cwd .")
def digest(
    cwd: SeenFrom = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Entries to take, 200 at most.")] = 20,
    json: options.Json = False,
) -> None:
    """Print the board's newest entries as Markdown for a prompt."""

    with Library.open() as library:
        found = library.digest(cwd=_folder(cwd), limit=limit)
    if json:
        print_json(found)
    else:
        # Standard output may go into a prompt, so it holds nothing but entries.
        text = clean(found.markdown) or "The board has no entry to show."
        print(text, file=sys.stdout if found.count else sys.stderr)
        _warn(found.warnings)
    if not found.count:
        raise typer.Exit(3)


@app.command(epilog="Example: backlore scan --out sessions.json")
def scan(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a copy of the index here.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no progress and no summary.")] = False,
    deep: Annotated[bool, typer.Option("--deep", help="Has no effect: local logs are always read whole.")] = False,
    json: options.Json = False,
) -> None:
    """Sync, then write the hub's index.json."""
    import shutil

    from ...coordinator.sync import sync
    from ...engine.compat.hub.index import index_path, version_notice, write_index
    from .syncing import configured, progress_shown, summary

    places = Places.from_environment()
    config, copy = configured(places), out and _output_file(out)
    if notice := version_notice(places):
        print(notice, file=sys.stderr)
    with progress_shown("json" if quiet else "text") as listener:
        outcome = sync(places, config, listener, publish_index=False)
    if not (quiet or json):
        print("\n".join(summary(outcome, places, config)))
    if outcome.interrupted:
        raise typer.Exit(130)
    write_index(places)
    if copy:
        with index_path(places).open("rb") as index, replacing(copy) as file:
            shutil.copyfileobj(index, file)
    if json:
        with index_path(places).open(encoding="utf-8") as index:
            print_json_pieces(text.rstrip("\n").encode() for text in iter(lambda: index.read(1 << 16), ""))
    elif not quiet:
        print(clean(f"Wrote {copy or index_path(places)}."))


@app.command(epilog="Example: backlore stats")
def stats(json: options.Json = False) -> None:
    """Count the sessions of each agent."""
    from ...engine.compat.hub.catalog import open_catalog
    from ...engine.compat.hub.index import Index
    from ...schemas.hub import StatsReport
    from .sessions import guard_version

    places = Places.from_environment()
    guard_version(places)
    with open_catalog(places) as catalog:
        found = Index(catalog).overview
    if json:
        print_json(StatsReport(found.generated_at, found.version, found.stats, found.sources, found.warnings))
    else:
        page(_stats_lines(found, catalog.synced_at))


@app.command(epilog="Example: backlore paths")
def paths(json: options.Json = False) -> None:
    """Show where the store, the config and the hub's files lie."""
    from ...engine.compat.hub.index import inbox_paths, index_path
    from ...schemas.remotes import fragment_folder

    places = Places.from_environment()
    inbox, sources = inbox_paths(places)
    hub = [
        ("dataHome", "Hub folder", places.hub),
        ("indexPath", "Hub index", index_path(places)),
        ("remoteDir", "Remote fragments", fragment_folder(places)),
        ("sharedFile", "Board", places.board),
        ("inboxDir", "Inbox", inbox),
        ("sourcesFile", "Inbox sources", sources),
    ]
    if json:
        print_json({key: str(path) for key, _, path in hub})
        return
    named = [("Store", places.state), ("Config", places.config), *((label, path) for _, label, path in hub)]
    rows = [(label, str(path) if path.exists() else f"{path} (not there yet)") for label, path in named]
    page(table_lines((), rows, cut=False))


def _has_piped_input(*, wait: bool) -> bool:
    """Tell whether input is piped. Without `wait` it waits only briefly, as agents leave a pipe open and unwritten."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    if wait or system.readable([sys.stdin], _STDIN_WAIT_SECONDS):
        return True
    _warn(["Nothing came on standard input, so the entry has no body; `--body -` waits for one."])
    return False


def _standard_input() -> str:
    data = sys.stdin.buffer.read(_STDIN_BYTES + 1)
    if len(data) > _STDIN_BYTES:
        raise UsageError("Standard input is longer than 1 MiB.", "Share a summary, and name the file in --refs.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").rstrip()
    except UnicodeDecodeError:
        raise UsageError("Standard input is not UTF-8 text.", "Save it as UTF-8.") from None


def _folder(typed: str | None) -> str | None:
    """Return the folder as an absolute path. Another system's path stays as it is."""
    if not (typed := (typed or "").strip()):
        return None
    return typed if is_absolute(normalize(typed)) else os.path.abspath(os.path.expanduser(typed))


def _output_file(typed: Path) -> Path:
    path = typed.expanduser().resolve()
    if path.exists() and not path.is_file():
        raise UsageError(f"--out {typed} is not a file.", "Name a file, or use --json for standard output.")
    return path


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(clean(f"Warning: {warning}"), file=sys.stderr)


def _board_lines(found: "Board") -> Iterator[str]:
    if not found.all:
        yield "The board is empty. `backlore share --title TEXT` adds an entry."
    elif not found.total:
        yield f"No entry fits; the board holds {found.all:,}."
    for n, entry in enumerate(found.entries):
        if n:
            yield ""
        yield from _entry_lines(entry)
    if found.total > len(found.entries):
        yield paint(f"\n{len(found.entries):,} of {found.total:,} entries; --limit or a filter shows others.", "dim")


def _entry_lines(entry: "BoardEntry") -> Iterator[str]:
    at = times.recorded_time(entry.at)
    facts = (
        entry.agent,
        entry.at if at is None else when(at),
        last_segment(entry.cwd) if entry.cwd else "every project",
        " ".join(f"#{tag}" for tag in entry.tags),
        entry.id,
        entry.closed_by and f"closed by {entry.closed_by}",
    )
    kind, title = fit(entry.kind, None), fit(entry.title, None)
    yield f"{paint(kind, _KIND_COLOURS.get(kind, 'cyan'))}  {paint(title, 'bold')}"
    yield "  " + paint(fit(joined(*facts), None), "dim")
    body = clean(entry.body).rstrip().splitlines()
    yield from (f"  {line}".rstrip() for line in body[body[:1] == [title] :])
    yield from ("  " + paint(f"→ {fit(ref, None)}", "dim") for ref in entry.refs)


def _stats_lines(overview: "Overview", synced_at: int) -> Iterator[str]:
    totals = overview.stats
    rows = [
        (s.label, s.sessions, totals.by_agent[s.id].remote, s.files, size_text(s.bytes))
        for s in overview.sources
        if s.sessions
    ]
    if rows:
        rows.append(("All", totals.sessions, totals.remote_sessions, totals.files, size_text(totals.total_bytes)))
        yield from (*table_lines(("", "Sessions", "Remote", "Files", "Size"), rows), "")
    facts = [
        f"{counted(totals.prompt_total, 'prompt')} in {counted(totals.groups, 'project')}",
        totals.duplicates and counted(totals.duplicates, "duplicate file"),
        totals.bad_lines and counted(totals.bad_lines, "bad line"),
        synced_at and f"synced {when(synced_at)}",
    ]
    yield "; ".join(fact for fact in facts if fact) + "."
    if absent := [source.id for source in overview.sources if not source.sessions]:
        yield paint(f"No session of {', '.join(absent)}.", "dim")
    yield from (paint(f"Warning: {warning}", "yellow") for warning in overview.warnings)
