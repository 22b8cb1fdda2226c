"""This module words the answers of `blame`, for the command and the MCP tool alike."""

from collections.abc import Callable, Iterator
from itertools import groupby

from ..engine.library import Library
from ..schemas import paths, times
from ..schemas.everyday import CommitBlame, FileBlame, Origin
from ..schemas.text import counted, excerpt, joined

Paint = Callable[..., str]
_MATCHES = {
    "hash": "Committed in",
    "subject": "Committed in (the log has its subject, but not this hash)",
    "pull-request": "Its pull request was opened in",
}
_LINE_CHARACTERS, _PROMPT_CHARACTERS, _RANGES = 200, 240, 12


def is_known(blame: FileBlame | CommitBlame) -> bool:
    return bool(blame.edits or (isinstance(blame, CommitBlame) and blame.made_by))


def blame_lines(library: Library, blame: FileBlame | CommitBlame, paint: Paint, *, with_text: bool) -> Iterator[str]:
    """Yield the answer. With `with_text`, a file's lines come first, each with the number of its edit."""
    if isinstance(blame, CommitBlame):
        yield from _commit_lines(library, blame, paint)
        return
    written = [line for line in blame.lines if line.text.strip()]
    known, width = sum(line.edit is not None for line in written), len(str(len(blame.edits))) + 2
    for line in blame.lines if with_text and known else ():
        mark = "" if line.edit is None else f"[{line.edit + 1}]"
        text = line.text.expandtabs(4)
        number = f"{line.number:>{len(str(blame.lines[-1].number))}}"
        yield f"{paint(mark.ljust(width), 'cyan')} {paint(number, 'dim')}  {paint(text[:_LINE_CHARACTERS])}".rstrip()
    for number, edit in enumerate(blame.edits):
        yield from [""] if number or with_text else []
        is_moved = edit.path != paths.normalize(blame.path)
        about = joined(_ranges(blame, number), edit.tool, is_moved and f"written in {edit.path}")
        yield from _origin_lines(library, edit, f"[{number + 1}] ", about, paint)
    if not written:
        yield "That is blank."
    elif not known:
        these = "this line" if len(written) == 1 else f"these {len(written):,} lines"
        yield f"No log shows an agent writing {these}."
    elif known < len(written):
        yield f"\nAgents wrote {known:,} of {counted(len(written), 'line')}. No log explains the rest."


def _commit_lines(library: Library, blame: CommitBlame, paint: Paint) -> Iterator[str]:
    yield paint(f"{blame.commit[:12]} {blame.subject or ''}".strip(), "bold")
    if blame.made_by and blame.matched_by:
        yield f"\n{_MATCHES[blame.matched_by]}:"
        yield from _origin_lines(library, blame.made_by, "", "", paint)
    else:
        yield f"No log shows an agent making this commit{'' if blame.edits else ', or writing its lines'}."
    how = "behind its lines" if blame.edits_from == "lines" else "there since the session's last commit"
    yield from [f"\n{counted(len(blame.edits), 'edit')} {how}:"] if blame.edits else []
    for _, of_prompt in groupby(blame.edits, lambda edit: (edit.session, edit.prompt_position)):
        edits = list(of_prompt)
        yield from _origin_lines(library, edits[0], "", "", paint)
        for path in dict.fromkeys(edit.path or "" for edit in edits):
            cwd = library.session(edits[0].session).cwd
            positions = " ".join(f"#{edit.position}" for edit in edits if edit.path == path)
            shown = paths.relative_to(path, cwd and paths.normalize(cwd)) or path
            yield f"    {paint(shown)} {paint(positions, 'dim')}"


def _origin_lines(library: Library, origin: Origin, mark: str, about: str, paint: Paint) -> Iterator[str]:
    name, at = library.short_name(library.session(origin.session)), times.recorded_time(origin.at)
    parent = origin.parent and f"sub-agent of {library.short_name(library.session(origin.parent))}"
    facts = joined(at and times.local_text(at)[:16].replace("T", " "), parent, about)
    yield f"{paint(f'{mark}{name} #{origin.position}', 'cyan')}  {paint(excerpt(origin.title, 60), 'bold')}"
    yield f"    {paint(facts, 'dim')}"
    if origin.prompt:
        label = paint(f"asked #{origin.prompt_position}:", "green")
        yield f"    {label} {paint(excerpt(origin.prompt, _PROMPT_CHARACTERS))}"
    if origin.reason:
        yield f"    {paint('reason:', 'blue')} {paint(origin.reason)}"


def _ranges(blame: FileBlame, edit: int) -> str:
    """Spell the lines of an edit, such as "lines 3-10, 14". A blank line does not end a range."""
    runs = groupby((line for line in blame.lines if line.text.strip()), lambda line: line.edit)
    spans = [[line.number for line in lines] for number, lines in runs if number == edit]
    spelt = [str(span[0]) if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in spans]
    more = ", …" if spelt[_RANGES:] else ""
    return f"line{'s' if len(spans) > 1 or len(spans[0]) > 1 else ''} {', '.join(spelt[:_RANGES])}{more}"
