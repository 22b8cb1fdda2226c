"""Blame finds the session, the prompt and the edit behind the lines of a file."""

import os
import re
import time
from collections.abc import Collection
from pathlib import Path

from ...schemas import paths, system, times
from ...schemas.disk import in_main_checkout
from ...schemas.errors import NotFound, UsageError
from ...schemas.everyday import BlamedLine, FileBlame, Origin
from ...schemas.facts import POSITION_BITS, POSITION_MASK, Kind, Role
from ...schemas.text import excerpt
from ..model.filters import Filters, Subset
from ..model.sessions import main_session, session_at
from ..model.standing import is_bare_reply
from ..store import events, terms
from ..store.snapshot import Snapshot
from .authorship import Authorship, Edit
from .edits import Edits
from .file_history import written_paths

MOST_BYTES = 1 << 20
# For looking lines up among the edits of other files.
_LOOKUP_SECONDS = 2
# As editors, compilers and GitHub spell it. A column is ignored.
_LINES = re.compile(r"(.+?)(?::|#L)(\d{1,9})(?:(?:[-,–]|\.\.)L?(\d{1,9})|:\d+)?:?")
_PROMPT_CHARACTERS, _REASON_CHARACTERS = 400, 300
# What the agent said before more calls than this is about something else.
_CALLS_SINCE_A_REASON = 5


def lines_named(target: str, folder: Path) -> tuple[Path, int | None, int | None] | None:
    """Return the file, the first and the last line that a text names, or None if it can only be a commit."""
    if not target.strip() or "\0" in target or len(target) > 4096:
        raise UsageError("That names no file and no commit.", "Give FILE, FILE:10, FILE:10-20 or a commit's hash.")

    def file(typed: str) -> Path:
        return Path(os.path.abspath(folder / os.path.expanduser(typed)))

    if not os.path.lexists(file(target)) and (found := _LINES.fullmatch(target.strip())):
        return file(found[1]), int(found[2]), int(found[3]) if found[3] else None
    return (file(target), None, None) if os.path.lexists(file(target)) else None


def blame_written_file(subset: Subset, typed: str) -> FileBlame:
    """Blame a file only if an agent has written it. The path that is read comes from the history, not from `typed`."""
    if not typed.strip() or "\0" in typed:
        raise UsageError("That names no file.", "Give its path, or the end of it: src/cart.py.")
    if not (written := written_paths(subset, typed)):
        raise NotFound("No agent on this machine has written this file.", "`backlore blame FILE` takes any file.")
    written.sort(key=lambda path: path != paths.normalize(typed.strip()))
    everything, file = Subset(subset.snapshot, Filters()), next(filter(os.path.isfile, written), None)
    if file is None:
        raise NotFound(f"{written[0]} is not on this machine any more.", "Its history still has each edit.")
    # Only the way to a session's own folder may have links, as /tmp is one on macOS.
    folders = subset.snapshot.rows("SELECT DISTINCT cwd FROM sessions WHERE instr(?, cwd || '/') = 1", (file,))
    direct = [file, *(system.slashed(os.path.realpath(cwd)) + file.removeprefix(cwd) for (cwd,) in folders)]
    target = system.slashed(os.path.realpath(file))
    if target not in direct and target not in written_paths(everything, target):
        problem = f"{os.path.basename(file)} is a link to a file that no agent has written."
        raise NotFound(problem, "`backlore blame FILE` follows it.")
    return blame_file(everything, Path(file), None, None)


def blame_file(subset: Subset, file: Path, first: int | None, last: int | None) -> FileBlame:
    lines = _lines_of(file)
    if first is not None and not 1 <= first <= (first if last is None else last):
        raise UsageError(
            f"No line lies from {first} to {first if last is None else last}.", "Lines count from 1, as in FILE:10-20."
        )
    if (first or 0) > len(lines):
        raise UsageError(f"{file} has no line {first}.", f"Its last is {len(lines)}.")
    wanted = range((first or 1) - 1, min(last or first or len(lines), len(lines)))
    authors = authors_of(subset, file, lines, wanted)
    edits = {(edit.call, edit.path): None for n in wanted if (edit := authors[n])}
    numbers = {key: number for number, key in enumerate(edits)}
    blamed = [BlamedLine(n + 1, lines[n], numbers[e.call, e.path] if (e := authors[n]) else None) for n in wanted]
    return FileBlame(str(file), blamed, [origin_of(subset.snapshot, *key) for key in edits])


def authors_of(
    subset: Subset, file: Path, lines: list[str], wanted: Collection[int], seconds: float = _LOOKUP_SECONDS
) -> list[Edit | None]:
    """Return the edit behind each line of a file's text. The wanted lines are sought in other files' edits too."""
    authorship, edits = Authorship(lines, is_markdown=file.suffix.lower() in (".md", ".mdx")), Edits(subset, file)
    for path in dict.fromkeys([str(file), os.path.realpath(file), str(in_main_checkout(file))]):
        for edit in edits.of_file(path):
            authorship.add(edit)
    authors, deadline = authorship.authors(), time.monotonic() + seconds
    # A line that was asked for may say too little to be looked up, while its neighbours do.
    around = {near for n in wanted if not authors[n] for near in range(max(0, n - 3), min(n + 4, len(lines)))}
    for n in sorted(around, key=lambda n: (-len(set(terms.tokens(lines[n]))), n)):
        if not authors[n] and time.monotonic() < deadline:
            found = list(edits.that_wrote(lines[n]))
            for edit in found:
                authorship.add(edit)
            authors = authorship.authors() if found else authors
    return authors


def origin_of(snapshot: Snapshot, call: int, path: str | None = None) -> Origin:
    """Describe a call with the prompt that led to it and the agent's reason."""
    session, base = session_at(snapshot, call >> POSITION_BITS), call & ~POSITION_MASK
    at, tool, turn = snapshot.value("SELECT ifnull(at, near), tool, turn FROM events WHERE id = ?", (call,))
    prompts = snapshot.rows(
        """SELECT prompt, substr(problem, 1, 2000) FROM turns t CROSS JOIN turn_texts x ON x.id = t.id
           WHERE t.id BETWEEN ? AND ? AND prompt NOT NULL ORDER BY t.id DESC LIMIT 20""",
        (base, call),
    )
    position, prompt = min(prompts, key=lambda one: is_bare_reply(one[1]), default=(None, None))
    main = main_session(snapshot, session)
    return Origin(
        session=session.name,
        position=call & POSITION_MASK,
        at=at and times.utc_text(at),
        title=session.title,
        tool=tool,
        path=path,
        prompt=prompt and excerpt(prompt, _PROMPT_CHARACTERS),
        prompt_position=position,
        reason=_reason(snapshot, base + (turn or 0), call),
        parent=None if main == session else main.name,
    )


def _reason(snapshot: Snapshot, turn: int, call: int) -> str | None:
    """Return the end of what the agent last said or thought before a call of its turn."""
    earlier = "SELECT id FROM uses WHERE id BETWEEN ?1 AND ?2 AND parent IS NULL ORDER BY id DESC"
    spoken = f"""e.id BETWEEN ifnull(({earlier} LIMIT 1 OFFSET {_CALLS_SINCE_A_REASON + 1}), ?1) AND ?2
        AND e.kind IN ({Kind.VISIBLE_MESSAGE}, {Kind.CONTEXT_MESSAGE}) AND e.role IN ({Role.ASSISTANT}, {Role.ANALYSIS})
        AND e.size > 0 ORDER BY e.id DESC LIMIT 1"""
    for event in list(events.select_events(snapshot, spoken, (turn, call))):
        text = " ".join(events.content_of(snapshot, event).head(1 << 16)[0].split())
        if len(text) <= _REASON_CHARACTERS:
            return text or None
        sentences = re.split(r"(?<=[.!?:]) |(?<=[。！？])", text[-_REASON_CHARACTERS:], maxsplit=1)
        return f"… {sentences[-1] if len(sentences[-1]) > 60 else ' '.join(sentences)}"
    return None


def _lines_of(file: Path) -> list[str]:
    if not file.is_file():
        if file.exists():
            raise UsageError(f"{file} is not a file.", "Name one file, such as src/cart.py:10-20.")
        raise NotFound(f"There is no file {file}.", "For a file that is gone, run `backlore recipe file-history PATH`.")
    if file.stat().st_size > MOST_BYTES:
        raise UsageError(f"{file} is larger than 1 MiB.", "`backlore recipe file-history PATH` lists its edits.")
    if (lines := text_lines(file.read_bytes())) is None:
        raise UsageError(f"{file} is not UTF-8 text.", "`backlore recipe file-history PATH` lists its edits.")
    return lines


def text_lines(data: bytes) -> list[str] | None:
    """Split a file into lines as git counts them, or return None if it is no text."""
    if b"\0" in data:
        return None
    text = data.decode("utf-8-sig", "replace")
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []
