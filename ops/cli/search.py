"""`backlore search`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.errors import UsageError
from ...schemas.facts import Place
from ...schemas.places import Places
from . import options
from .terminal import cells, columns, fit, page, paint, print_json, when

if TYPE_CHECKING:
    from ...engine.store.snapshot import Snapshot
    from ...engine.text.phrases import Snippet
    from ...engine.text.search import Results

app = typer.Typer()
_PLACE_STYLES = {Place.PROMPT: "green", Place.ANSWER: "blue", Place.ERROR: "red"}
_EXAMPLES = """\b
Examples:
  backlore search connection pool timeout
  backlore search '"no such table"' -sqlite --in error --since 7d
  backlore search 连接池 --project .
  backlore search -- --no-verify
"""


# Unknown options pass as words, so that -word excludes. No -h, which would swallow such a word.
@app.command(epilog=_EXAMPLES, context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
def search(
    words: Annotated[list[str], typer.Argument(metavar="TEXT", show_default=False, help="What to look for.")],
    agent: options.Agent = None,
    project: options.Project = None,
    host: options.Host = None,
    session: options.SessionName = None,
    since: options.Since = None,
    until: options.Until = None,
    places: Annotated[
        list[str] | None, typer.Option("--in", metavar="PLACE", help=f"Only in {', '.join(Place.codes)}.")
    ] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only calls of this tool.")] = None,
    file: Annotated[str | None, typer.Option(metavar="PATH", help="Only calls that read or changed this file.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="Hits on the page.")] = 20,
    json: options.Json = False,
) -> None:
    """Search prompts, answers, thinking, tool input and tool output.

    Every word must occur in one event, in any order and letter case. A word with punctuation, a run of Chinese and a
    "quoted phrase" must occur literally. -word excludes. The exit status is 3 if nothing is found.
    """
    from ...engine.store.snapshot import open_snapshot
    from ...engine.text.candidates import Where
    from ...engine.text.search import scope_text, search
    from ...schemas.search import SearchPage

    text = " ".join(words)
    filters = options.filters(agent=agent, project=project, host=host, session=session, since=since, until=until)
    where = Where(place_codes(places or []), tool, file)
    with open_snapshot(Places.from_environment()) as snapshot:
        results = search(snapshot, text, filters, where, limit)
        if json:
            print_json(SearchPage([found.as_hit() for found in results.found], results.more))
        elif results.found:
            page(_lines(snapshot, results, limit))
        else:
            print(
                paint(f"Nothing matches: {text}", "bold"),
                paint(scope_text(snapshot, filters, where, results)),
                sep="\n",
            )
            if option := next((word for word in words if word.startswith("--")), None):
                print(paint(f"{option} is not an option of search, so it was searched for as text."))
    if not results.found:
        raise typer.Exit(3)


def place_codes(places: list[str]) -> tuple[int, ...]:
    names = [name.strip().lower() for given in places for name in given.replace("|", ",").split(",")]
    if unknown := [name for name in names if name not in Place.codes]:
        raise UsageError(f"--in takes {', '.join(Place.codes)}, not {unknown[0]!r}.")
    return tuple(Place.codes[name] for name in names)


def _lines(snapshot: "Snapshot", results: "Results", limit: int) -> Iterator[str]:
    from ...engine.sessions import short_names
    from ...schemas.paths import last_segment

    names, width = short_names(snapshot, [found.session for found in results.found]), columns()
    for session, event, snippet, only_in_archive in results.found:
        place = " ".join(filter(None, (Place.names[event.place], event.tool and fit(event.tool, 30))))
        facts = [
            session.cwd and fit(last_segment(session.cwd), 24),
            session.host,
            when(event.at or session.ended_at, snapshot.clock),
            only_in_archive and "only in the archive",
        ]
        where, about = f"{names[session.id]} #{event.position}", " · ".join(filter(None, facts))
        title = fit(session.title, width and max(12, width - cells(where + place + about) - 7))
        styles = ("cyan", _PLACE_STYLES.get(event.place, "magenta"), "bold", "dim")
        yield "  ".join(map(paint, (where, place, title, about), styles))
        yield f"  {_highlighted(snippet)}"
        yield ""
    session, event, *_ = results.found[0]
    if results.gave_up:
        yield paint("Time ran out before the oldest texts were read. Add a word, or narrow with --since.", "yellow")
    elif results.more:
        yield paint(f"There are more: add --limit {limit * 3}, or narrow with --since, --project or --in.", "dim")
    yield paint(f"Open a hit: backlore show {names[session.id]} --around {event.position}", "dim")


def _highlighted(snippet: "Snippet") -> str:
    parts, done = [], 0
    for start, end in snippet.marks:
        parts += [paint(snippet.text[done:start]), paint(snippet.text[start:end], "bold", "yellow")]
        done = end
    return "".join(parts) + paint(snippet.text[done:])
