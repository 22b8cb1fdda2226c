"""This module defines `backlore search`."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import UNSET

from ...engine.library import FilterArguments, Library
from ...schemas import times
from ...schemas.facts import Place
from ...schemas.search import HitJson, SearchPage
from ...schemas.text import joined
from . import options
from .terminal import cells, columns, fit, page, paint, print_json, when

if TYPE_CHECKING:
    from ...engine.library import Hit, Hits


app = typer.Typer()
_PLACE_STYLES = {"prompt": "green", "answer": "blue", "error": "red"}
_PARTIAL_HITS = 5
_EXAMPLES = """\b
Examples:
  backlore search why did the connection pool time out last week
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
    branch: options.Branch = None,
    tag: options.Tag = None,
    starred: options.Starred = False,
    since: options.Since = None,
    until: options.Until = None,
    places: Annotated[
        list[str] | None, typer.Option("--in", metavar="PLACE", help=f"Only in {', '.join(Place.codes)}.")
    ] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only calls of this tool.")] = None,
    file: Annotated[str | None, typer.Option(metavar="PATH", help="Only calls that read or changed this file.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="Hits on the page.")] = 20,
    exact: Annotated[bool, typer.Option("--exact", help="Only events that have every word as it is typed.")] = False,
    json: options.Json = False,
) -> None:
    """Search prompts, answers, thinking, tool input and tool output.

    Ask in your own words, or paste an error. The best sessions come first, and each hit says whether it is exact,
    close or partial. A "quoted phrase" must occur literally, and -word excludes. The exit status is 3 unless a hit is
    exact or close.
    """
    text = " ".join(words)
    filters = FilterArguments(agent=agent, project=project, host=host, session=session, since=since, until=until)
    filters |= FilterArguments(branch=branch, tag=tag, starred=starred)
    with Library.open() as library:
        hits = library.search(text, places=places or (), tool=tool, file=file, limit=limit, exact=exact, **filters)
        if json:
            print_json(SearchPage(list(map(_as_json, hits)), hits.more, hits.corrections or UNSET))
        elif hits:
            page(_lines(library, hits, limit))
        else:
            print(paint(f"Nothing matches: {text}", "bold"), paint(hits.searched), sep="\n")
            if option := next((word for word in words if word.startswith("--")), None):
                print(paint(f"{option} is not an option of search, so it was searched for as text."))
    if not hits.is_answered:
        raise typer.Exit(3)


def _as_json(hit: "Hit") -> HitJson:
    session, at = hit.session, None if hit.at is None else times.utc_text(hit.at)
    where = (hit.event.key, hit.position, at, session.cwd, session.title, hit.place, hit.tool)
    return HitJson(
        session.name,
        *where,
        hit.snippet.text,
        hit.match,
        hit.missing,
        hit.parent.name if hit.parent else UNSET,
        hit.only_in_archive or UNSET,
    )


def _lines(library: Library, hits: "Hits", limit: int) -> Iterator[str]:
    # Hits that only share a word with the question are a hint, and no page of answers.
    shown = hits if hits.is_answered else hits[:_PARTIAL_HITS]
    yield from (paint(remark, "yellow") for remark in hits.remarks)
    for number, (_, of_session) in enumerate(groupby(shown, lambda hit: hit.parent or hit.session)):
        yield from [""] if number or hits.remarks else []
        for n, hit in enumerate(of_session):
            yield from (_heading(library, hit, with_session=not n), f"  {_highlighted(hit)}")
    yield ""
    if hits.is_incomplete:
        yield paint("Time ran out before the oldest texts were read. Add a word, or narrow with --since.", "yellow")
    elif not hits.is_answered:
        yield paint(hits.searched, "dim")
    elif hits.more:
        yield paint(f"There are more: add --limit {limit * 3}, or narrow with --since, --project or --in.", "dim")
    yield paint(f"Open a hit: backlore show {library.short_name(hits[0].session)} --around {hits[0].position}", "dim")


def _heading(library: Library, hit: "Hit", *, with_session: bool) -> str:
    main, place = hit.parent or hit.session, " ".join(filter(None, (hit.place, hit.tool and fit(hit.tool, 30))))
    where, width = f"{library.short_name(hit.session)} #{hit.position}", columns()
    of_session = (fit(library.project_name(main) or "", 24), main.host, when(hit.at or main.ended_at))
    about = joined(
        *(of_session if with_session else ()),
        hit.parent and f"sub-agent of {library.short_name(main)}",
        hit.only_in_archive and "only in the archive",
        hit.fit,
    )
    title = fit(main.title, width and max(24, width - cells(where + place + about) - 7)) if with_session else ""
    parts = {"cyan": where, _PLACE_STYLES.get(hit.place, "magenta"): place, "bold": title, "dim": about}
    return "  ".join(paint(text, style) for style, text in parts.items() if text)


def _highlighted(hit: "Hit") -> str:
    snippet, parts, done = hit.snippet, [], 0
    for start, end in snippet.marks:
        parts += [paint(snippet.text[done:start]), paint(snippet.text[start:end], "bold", "yellow")]
        done = end
    return "".join(parts) + paint(snippet.text[done:])
