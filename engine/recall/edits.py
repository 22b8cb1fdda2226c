"""This module finds the calls that may have written a file's lines: its own edits, and those of other files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...schemas import paths
from ...schemas.facts import POSITION_BITS, POSITION_MASK, FilePhase, Place, State
from ..model.diffs import CHANGES_A_FILE, applied_lines, diffs_at
from ..model.filters import Subset
from ..model.projects import projects_of
from ..search.matches import EVENT_OF_DOCUMENT, SPAN_OF_DOCUMENT
from ..store import events, terms
from ..store.rollups import time_of
from .authorship import Edit

_MOST_EDITS, _CALLS_OF_A_LOOKUP, _COMMAND_CHARACTERS = 1000, 12, 1 << 20
_HERE_DOCUMENT = re.compile(r"""^([^\n]*<<-?\s*(['"]?)(\w+)\2[^\n]*)\n(.*?)\n\t*\3$""", re.DOTALL | re.MULTILINE)
_WRITTEN_FILE = re.compile(r"""(?:(?<![2&])>>?|\btee(?: -a)? )\s*(?:"([^"]+)"|'([^']+)'|([^\s<>|;&]+))""")


class Edits:
    """This class finds the edits that may have written a file's lines. It yields none twice."""

    def __init__(self, subset: Subset, file: Path) -> None:
        self._subset, self._snapshot, self._projects = subset, subset.snapshot, projects_of(subset.snapshot)
        self._path, self._seen = paths.normalize(str(file)), set[object]()
        top = next((folder for folder in file.parents if (folder / ".git").exists()), None)
        self._in_checkout = f"/{file.relative_to(top).as_posix()}" if top else f"/{file.parent.name}/{file.name}"
        folder = self._path.rpartition("/")[0] or "/"
        # Of a folder in which no agent worked, it is not known whose copy it is.
        self._project = self._projects.of(folder) if self._projects.has_sessions_around(folder) else None

    def of_file(self, path: str, *, is_elsewhere: bool = False) -> Iterator[Edit]:
        """Yield the edits of a file in every checkout, and under the names that agents moved it from."""
        same = self._projects.in_every_checkout(paths.normalize(path))
        if self._seen.issuperset(same):
            return
        self._seen.update(same)
        in_span, named = self._subset.naming_file(path)
        rows = self._snapshot.rows(f"""
            SELECT DISTINCT (b.id & ~{POSITION_MASK}) + (SELECT call FROM events WHERE id = b.id), b.id,
                {time_of("b")}, s.cwd
            {self._subset.rows("files")} AND {in_span} AND {named} AND {CHANGES_A_FILE}
            AND b.phase = {FilePhase.CONFIRMED} AND NOT b.copied ORDER BY 3 DESC LIMIT {_MOST_EDITS}""")
        known_lines, is_gone = dict[str, None](), not any(map(os.path.exists, same))
        for call, result, at, cwd in reversed(rows):
            for diff in (diffs := diffs_at(self._snapshot, call)):
                source, target = (
                    paths.located(paths.normalize(one), cwd) for one in (diff.path, diff.moved_to or diff.path)
                )
                if target in same and diff.action != "delete":
                    applied = applied_lines(self._snapshot, result) if len(diffs) == 1 else []
                    lines = applied or _with_whole_line(diff.lines, known_lines)
                    known_lines.update(dict.fromkeys(line[1:] for line in lines if line[:1] in "+ "))
                    yield Edit(call, at, target, lines, diff.action == "write" and not applied, is_elsewhere, is_gone)
                    yield from self.of_file(source, is_elsewhere=is_elsewhere)

    def that_wrote(self, line: str) -> Iterator[Edit]:
        """Yield the here-documents that hold a line, and the edits of each other file to which one added it."""
        if len("".join(words := terms.tokens(line)[:12])) < 12:
            return
        wanted = "".join(terms.tokens(line))
        for call, at, cwd in self._calls_with(words):
            for path, lines, is_shell in self._written_by(call, cwd):
                if (call, path) in self._seen or not self._may_be_source(path, cwd):
                    continue
                if wanted in "".join(terms.tokens(" ".join(one for one in lines if one.startswith("+")))):
                    self._seen.add((call, path))
                    is_elsewhere = not path.endswith(self._in_checkout)
                    if is_shell:
                        yield Edit(call, at, path, lines, True, is_elsewhere)
                    else:
                        yield from self.of_file(path, is_elsewhere=is_elsewhere)

    def _calls_with(self, words: list[str]) -> list[tuple[int, int, str | None]]:
        match = f"{terms.phrase(' '.join(words))} AND {terms.PLACE_TERMS[Place.INPUT]}"
        return self._snapshot.rows(
            f"""SELECT b.id, {time_of("b")}, s.cwd FROM other_text(?) t CROSS JOIN spans p ON {SPAN_OF_DOCUMENT}
                CROSS JOIN sessions s ON s.id = p.id >> {POSITION_BITS} CROSS JOIN uses b ON b.id = {EVENT_OF_DOCUMENT}
                WHERE {self._subset.spans} AND {self._subset.during(time_of("b"))} AND NOT b.copied
                  AND (b.state = {State.COMPLETED} OR (b.state = {State.FAILED} AND b.command NOT NULL))
                ORDER BY t.rowid DESC LIMIT {_CALLS_OF_A_LOOKUP}""",
            (match,),
        )

    def _written_by(self, call: int, cwd: str | None) -> Iterator[tuple[str, list[str], bool]]:
        """Yield each file that a call wrote to, its diff, and whether a shell did it."""
        for diff in diffs_at(self._snapshot, call):
            yield paths.located(paths.normalize(diff.moved_to or diff.path), cwd), diff.lines, False
        event = events.event_at(self._snapshot, call)
        if event and self._snapshot.value("SELECT instr(command, '<<') FROM uses WHERE id = ?", (call,)):
            command = events.content_of(self._snapshot, event).head(_COMMAND_CHARACTERS)[0]
            for head, _, _, body in _HERE_DOCUMENT.findall(command):
                if target := _WRITTEN_FILE.search(head):
                    path = paths.located(paths.normalize("".join(target.groups(""))), cwd)
                    yield path, [f"+{line}" for line in body.split("\n")], True

    def _may_be_source(self, path: str, cwd: str | None) -> bool:
        """Another project's file counts only if it has the same place there, as in a clone that no log links."""
        if self._project is None or (cwd and self._projects.of(cwd) == self._project) or path == self._path:
            return True
        if cwd and self._path.startswith(f"{paths.normalize(cwd)}/") and not self._projects.is_home(cwd):
            return True
        return path.endswith(self._in_checkout) and self._in_checkout.count("/") > 1


def _with_whole_line(lines: list[str], known_lines: dict[str, None]) -> list[str]:
    """Complete an edit that replaced a part of one line, if an earlier edit shows the rest of that line."""
    if [line[:1] for line in lines] != ["@", "-", "+"] or not (old := lines[1][1:]).strip() or old in known_lines:
        return lines
    whole = [line.replace(old, lines[2][1:]) for line in known_lines if old in line]
    return [part for line in whole for part in ("@@", f"+{line}")] or lines
