"""This module words what a hook adds for the model: a cure after a failure, and open work at a session's start."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from ...engine.library import Library
from ...schemas.config import load_config
from ...schemas.errors import NotFound, NotIndexed
from ...schemas.quoting import quoted
from ...schemas.text import code_span, counted, excerpt
from .journal import is_new_for

if TYPE_CHECKING:
    from ...engine.library import Hint

# At three bytes a token, these keep a cure under 200 tokens and a start under 400, marks included.
_CURE_BYTES, _START_BYTES = 500, 1100
_SYNC_SECONDS, _ENTRIES = 4, 3


def after_failure(session: str, cwd: str, command: str, output: str, exit_code: int) -> str | None:
    with Library.open() as library:
        if not library.snapshot_if_any():
            raise NotIndexed("There is no store that this release can read.")
        project = None if load_config(library.places).agents.cures_from_all_projects else library.project(cwd)
        hint = library.hint(command, output, exit_code, caller=session, project=project)
        if not hint or not is_new_for(library.places, session, hint.gist):
            return None
        return _marked(_cure_lines(library, hint), _CURE_BYTES)


def at_start(session: str, cwd: str, source: object, log: str | None) -> str | None:
    from ..freshness import sync_after_turn

    if source == "compact":
        sync_after_turn(log, wait_seconds=_SYNC_SECONDS)
        with Library.open() as library, suppress(NotFound):
            text = library.reminder(session, _START_BYTES - 60)
            return _marked(["Backlore: this session, from before its compaction.", *text.splitlines()], _START_BYTES)
        return None
    with Library.open() as library:
        lines = list(_open_work(library, cwd))
    # A resumed session still has what it was told.
    if not lines or not is_new_for(library.places, session, "\n".join(lines)):
        return None
    return _marked(
        ["Backlore: from earlier sessions of this project. Its `board` tool has more.", *lines], _START_BYTES
    )


def _cure_lines(library: Library, hint: "Hint") -> Iterable[str]:
    cure, step = hint.cure, (hint.cure.steps or [hint.cure.proof])[0]
    yield f"Backlore: {code_span(_masked(hint.line), 90)} was cured in {counted(hint.sessions, 'earlier session')}:"
    yield cure.summary
    yield f"({library.short_name(step.session)} #{step.position})"
    for diff in step.diffs[:1]:
        yield from (excerpt(_masked(line), 100) for line in diff.lines if line[:1] in "+-" and line[1:].strip())


def _open_work(library: Library, cwd: str) -> Iterable[str]:
    for kind, name in (("handoff", "Open hand-off"), ("decision", "Decision")):
        for entry in library.notes(kind=kind, cwd=cwd, limit=_ENTRIES, only_open=True).entries:
            is_brief = entry.body.startswith("# Hand-off")
            more = (
                f"`backlore handoff {entry.refs[0]}`" if is_brief and entry.refs else excerpt(_masked(entry.body), 140)
            )
            yield f"- {name} ({entry.agent}, {entry.at[:10]}): {excerpt(_masked(entry.title), 90)}. {more}".rstrip()
    if library.snapshot_if_any():
        lessons = library.lessons(project=library.project(cwd), since="180d")
        commands = {one.kind: one.text for one in reversed(lessons.commands)}
        cures = [f"- {one.text}" for one in lessons.failures if one.kind != "edit"]
        yield from [*cures[:_ENTRIES], *([f"- {'; '.join(reversed(commands.values()))}"] if commands else [])]


def _marked(lines: Iterable[str], room: int) -> str | None:
    """Quote the lines that fit. The first alone says nothing."""
    kept = []
    for line in map(_masked, lines):
        if (size := len(line.encode()) + 1) <= room:
            kept.append(line)
            room -= size
    return quoted("\n".join(kept)) if len(kept) > 1 else None


def _masked(text: str) -> str:
    # Its patterns take a tenth of a look-up's time to compile, and most look-ups say nothing.
    from ...schemas.secrets import mask

    return mask(text)
