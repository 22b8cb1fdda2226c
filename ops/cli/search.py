"""This module defines `backlore search`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import UNSET

from ...engine.library import FilterArguments, Library
from ...schemas import paths, times
from ...schemas.facts import Place
from ...schemas.recall import HitJson, SearchPage
from ...schemas.text import joined
from . import options
from .terminal import cells, columns, fit, page, paint, print_json, when

if TYPE_CHECKING:
    from ...engine.library import Hit, Results


app = typer.Typer()
_PLACE_STYLES = {"prompt": "green", "answer": "blue", "error": "red"}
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
    text = " ".join(words)
    filters = FilterArguments(agent=agent, project=project, host=host, session=session, since=since, until=until)
    with Library.open() as library:
        hits = library.search(text, places=places or (), tool=tool, file=file, limit=limit, **filters)
        if json:
            print_json(SearchPage(list(map(_as_json, hits)), hits.more))
        elif hits:
            page(_lines(library, hits, limit))
        else:
            print(paint(f"Nothing matches: {text}", "bold"), paint(hits.searched), sep="\n")
            if option := next((word for word in words if word.startswith("--")), None):
                print(paint(f"{option} is not an option of search, so it was searched for as text."))
    if not hits:
        raise typer.Exit(3)


def _as_json(hit: "Hit") -> HitJson:
    session, at = hit.session, None if hit.at is None else times.utc_text(hit.at)
    where = (hit.event.key, hit.position, at, session.cwd, session.title, hit.place, hit.tool)
    return HitJson(session.name, *where, hit.snippet.text, hit.only_in_archive or UNSET)


def _lines(library: Library, hits: "Results[Hit]", limit: int) -> Iterator[str]:
    width = columns()
    for hit in hits:
        session, place = hit.session, " ".join(filter(None, (hit.place, hit.tool and fit(hit.tool, 30))))
        project = session.cwd and fit(paths.last_segment(session.cwd), 24)
        at = when(hit.at or session.ended_at)
        about = joined(project, session.host, at, hit.only_in_archive and "only in the archive")
        where = f"{library.short_name(session)} #{hit.position}"
        title = fit(session.title, width and max(12, width - cells(where + place + about) - 7))
        styles = ("cyan", _PLACE_STYLES.get(hit.place, "magenta"), "bold", "dim")
        yield from ("  ".join(map(paint, (where, place, title, about), styles)), f"  {_highlighted(hit)}", "")
    if hits.is_incomplete:
        yield paint("Time ran out before the oldest texts were read. Add a word, or narrow with --since.", "yellow")
    elif hits.more:
        yield paint(f"There are more: add --limit {limit * 3}, or narrow with --since, --project or --in.", "dim")
    yield paint(f"Open a hit: backlore show {library.short_name(hits[0].session)} --around {hits[0].position}", "dim")


def _highlighted(hit: "Hit") -> str:
    snippet, parts, done = hit.snippet, [], 0
    for start, end in snippet.marks:
        parts += [paint(snippet.text[done:start]), paint(snippet.text[start:end], "bold", "yellow")]
        done = end
    return "".join(parts) + paint(snippet.text[done:])
