"""A hand-off is a brief from which another agent can carry on a session. It quotes and cites, within a budget."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from ...schemas import paths, times
from ...schemas.agents import AGENTS
from ...schemas.errors import NotFound, UsageError
from ...schemas.facts import (
    POSITION_BITS,
    POSITION_MASK,
    FileAction,
    FilePhase,
    Kind,
    Lifecycle,
    PathRole,
    Role,
    Scope,
    SourceState,
    State,
)
from ...schemas.paths import located
from ...schemas.recall import Handoff
from ...schemas.text import excerpt
from .. import board
from ..model.attempts import Passes, attempt_at, error_line, hides_status, outcome_of
from ..model.diffs import CHANGES_A_FILE
from ..model.error_lines import plain
from ..model.projects import projects_of
from ..model.sessions import OF_SESSION, Session, select_sessions, short_name, with_subagents
from ..store import events
from ..store.archive import id_range
from ..store.snapshot import VISIBLE, Snapshot

DEFAULT_BUDGET, LEAST_BUDGET, MOST_BUDGET = 2000, 100, 100_000
# Less than tokenizers reach on prose and code, and about what they need for Chinese.
_BYTES_PER_TOKEN = 3
_LEAST_QUOTE = 40
_MOST_ENTRIES = 500
_OUTPUTS_READ = 100
_CHANGES = {FileAction.EDIT: "edited", FileAction.WRITE: "written", FileAction.DELETE: "deleted"}


class _Section(NamedTuple):
    heading: str
    # Its share of the budget if there is too little for all.
    weight: int
    # Its text in at most so many bytes; empty if nothing fits.
    render: Callable[[int], str]

    def within(self, room: int) -> str:
        heading = f"\n## {self.heading}\n"
        body = self.render(room - _size(heading) - 1)
        return body and f"{heading}{body}\n"


def recent_sessions(snapshot: Snapshot, folder: str, limit: int) -> list[Session]:
    """Return the latest sessions of this very folder, else of its project, else of the nearest folder above."""
    for keys in projects_of(snapshot).keys_around(folder):
        found = select_sessions(
            snapshot,
            f"""scope = {Scope.MAIN} AND project_key IN (SELECT value FROM json_each(?))
                ORDER BY host IS NOT NULL, ifnull(ended_at, modified_at) DESC LIMIT {limit}""",
            (msgspec.json.encode(keys).decode(),),
        )
        if found:
            return found
    raise NotFound(f"No session ran in {folder}.", "Name one that `backlore list` shows, or run `backlore sync`.")


def handoff(snapshot: Snapshot, session: Session, budget: int = DEFAULT_BUDGET) -> Handoff:
    if not LEAST_BUDGET <= budget <= MOST_BUDGET:
        raise UsageError(f"The budget must be from {LEAST_BUDGET} to {MOST_BUDGET:,} tokens.")
    room = budget * _BYTES_PER_TOKEN
    brief = _Brief(snapshot, session, room)
    head = brief.head()
    markdown = head + "".join(_fitted(brief.sections(), room - _size(head)))
    return Handoff(session.name, session.title, session.cwd, markdown, -(-_size(markdown) // _BYTES_PER_TOKEN))


def _fitted(sections: list[_Section], room: int) -> list[str]:
    """Render the sections within the room. Small ones are served first, and what remains goes to the weightiest."""
    texts, weights = dict.fromkeys(sections, ""), sum(section.weight for section in sections)
    for section in sorted(sections, key=lambda section: _size(section.within(room)) / section.weight):
        texts[section] = section.within(room * section.weight // weights)
        room, weights = room - _size(texts[section]), weights - section.weight
    for section in sorted(sections, key=lambda section: -section.weight):
        room += _size(texts[section])
        texts[section] = section.within(room)
        room -= _size(texts[section])
    return list(texts.values())


class _Brief:
    """A brief gathers a hand-off's parts.

    It includes copied history, since a continued session has its goal there, and leaves out undone prompts.
    """

    def __init__(self, snapshot: Snapshot, session: Session, room: int) -> None:
        self._snapshot, self._session, self._room = snapshot, session, room
        self._family = f"{VISIBLE} AND {with_subagents(f'id = {session.id}')}"
        self._names = {member.id: short_name(snapshot, member) for member in select_sessions(snapshot, self._family)}

    def head(self) -> str:
        session, name = self._session, self._names[self._session.id]
        branch = self._snapshot.value("SELECT branch FROM session_details WHERE id = ?", (session.id,))
        facts = [AGENTS[session.provider].label, session.host, session.cwd, branch and f"branch {branch}"]
        facts.append(f"last active {times.local_text(session.ended_at)[:16].replace('T', ' ')}")
        title = f"# Hand-off: {excerpt(session.title, 80)}\n"
        about = f"{excerpt(' · '.join(filter(None, facts)), 300)}{self._caveat()}\n"
        source = f"Quoted from a past session. [#N] opens with `backlore show {name} --around N`.\n"
        whole = title + about + source
        return whole if _size(whole) <= self._room // 3 else f"# Hand-off: {_head_of(name, 80)}\n"

    def sections(self) -> list[_Section]:
        prompts = self._events(f"e.kind = {Kind.VISIBLE_MESSAGE} AND e.role = {Role.USER}")
        answers = self._events(f"e.kind = {Kind.VISIBLE_MESSAGE} AND e.role = {Role.ASSISTANT}")
        summaries = self._events(f"e.kind = {Kind.COMPACTION} AND e.size > 0")
        digest = board.digest(self._snapshot.places, projects_of(self._snapshot), cwd=self._session.cwd or "/").markdown
        return [
            _Section("Goal", 6, self._quoting(prompts[:1])),
            _Section("Later instructions", 5, self._quoting(prompts[1:])),
            _Section("Summary at the last compaction", 2, self._quoting(summaries[-1:])),
            _Section("Files changed", 3, _listing(self._files())),
            _Section("Commands still failing", 4, _listing(self._failing())),
            _Section("Last answer", 5, self._quoting(answers[-1:])),
            _Section("Board", 2, _listing(re.split(r"\n(?=- )", digest) if digest else [])),
        ]

    def _caveat(self) -> str:
        if self._session.source_state == SourceState.WINDOWED:
            return ". Only its start and its end are held."
        last = "SELECT terminal FROM turns WHERE id BETWEEN ? AND ? AND scope = ? ORDER BY id DESC LIMIT 1"
        aborted = self._snapshot.value(last, (*id_range(self._session.id), self._session.scope)) == Lifecycle.ABORTED
        return ". Its last turn was interrupted." if aborted else ""

    def _events(self, condition: str) -> list[int]:
        rows = self._snapshot.rows(
            f"""SELECT e.id FROM events e LEFT JOIN turns t ON t.id = ?1 + e.turn
                WHERE e.id BETWEEN ?1 AND ?2 AND e.scope = ?3 AND t.rolled_back IS NOT 1 AND {condition}
                ORDER BY e.id""",
            (*id_range(self._session.id), self._session.scope),
        )
        return [id_ for (id_,) in rows]

    def _quoting(self, ids: list[int]) -> Callable[[int], str]:
        """Return a function that quotes these events within a size. If not all fit, the latest are kept."""

        def render(room: int) -> str:
            quotes, omission = [], _size(f"({len(ids)} earlier ones left out)\n\n") if len(ids) > 1 else 0
            room, most = room - omission, max(room // min(len(ids) or 1, 4), 200)
            for id_ in reversed(ids):
                if not (quote := self._quote(id_, min(room, most) if id_ != ids[0] else room)):
                    break
                quotes.append(quote)
                room -= _size(quote) + 2
            if quotes and len(quotes) < len(ids):
                quotes.append(f"({len(ids) - len(quotes)} earlier ones left out)")
            return "\n\n".join(reversed(quotes))

        return render

    def _quote(self, id_: int, room: int) -> str:
        event, cite = events.event_at(self._snapshot, id_), f" {self._cite(id_)}"
        if not event or room < _LEAST_QUOTE:
            return ""
        text, cut = events.content_of(self._snapshot, event).head(self._room)
        quoted = "> " + (plain(text).strip() or "(no text)").replace("\n", "\n> ")
        if not cut and _size(quoted + cite) <= room:
            return quoted + cite
        return f"{_head_of(quoted, room - _size(f'…{cite}')).rstrip()}…{cite}"

    def _files(self) -> Iterator[str]:
        """Yield the changed files, the latest first, each with what was last done to it."""
        changes: dict[str, tuple[int, int, int, int]] = {}
        for path, cwd, use, action, role in self._snapshot.db.execute(
            f"""SELECT path, s.cwd, (b.id & ~{POSITION_MASK}) + e.call, action, b.role
                FROM sessions s CROSS JOIN files b ON b.id {OF_SESSION} CROSS JOIN events e ON e.id = b.id
                WHERE {self._family} AND phase = {FilePhase.CONFIRMED} AND {CHANGES_A_FILE}
                ORDER BY ifnull(e.at, e.near), b.id"""
        ):
            path = located(path, cwd)
            changes[path] = (changes.pop(path, (0,))[0] + 1, use, action, role)
        root = self._session.cwd and paths.normalize(self._session.cwd)
        for path, (count, use, action, role) in reversed(changes.items()):
            done = _CHANGES.get(action) or ("moved away" if role == PathRole.SOURCE else "moved here")
            often = f" ({count} changes)" if count > 1 else ""
            yield f"- {_code(paths.relative_to(path, root) or path)} {done}{often} {self._cite(use)}"

    def _failing(self) -> Iterator[str]:
        """Yield the last failure of each command that has not passed since, the latest first."""
        snapshot, passes, last, read = self._snapshot, Passes(self._snapshot), dict[object, int](), 0
        for command, state, result in snapshot.rows(f"""
            SELECT command, state, (u.id & ~{POSITION_MASK}) + u.result
            FROM sessions s CROSS JOIN uses u ON u.id {OF_SESSION}
            WHERE {self._family} AND command IS NOT NULL AND u.result IS NOT NULL ORDER BY u.at DESC, u.id DESC"""):
            read += state == State.COMPLETED and hides_status(command)
            may_have_failed = state == State.FAILED or read <= _OUTPUTS_READ
            if may_have_failed and outcome_of(snapshot, state, command, result) == "failed":
                last.setdefault(passes.check_of(result), result)
        passed = passes.after(last.values())
        for result in (result for result in last.values() if result not in passed):
            failure, line = attempt_at(snapshot, result), error_line(snapshot, result)
            status = "" if failure.exit_code is None else f" exit {failure.exit_code}"
            said = f"{status}:" if failure.state == State.FAILED else " printed"
            yield f"- {_code(failure.command or '')}{f'{said} {_code(line)}' if line else status} {self._cite(result)}"

    def _cite(self, id_: int) -> str:
        session = id_ >> POSITION_BITS
        name = "" if session == self._session.id else f"{self._names[session]} "
        return f"[{name}#{id_ & POSITION_MASK}]"


def _listing(entries: Iterable[str]) -> Callable[[int], str]:
    kept, count = [], 0
    for count, entry in enumerate(entries, 1):
        if count <= _MOST_ENTRIES:
            kept.append(entry)

    def render(room: int) -> str:
        if count == len(kept) and _size(whole := "\n".join(kept)) <= room:
            return whole
        shown, room = [], room - _size(f"- … {count} more")
        for entry in kept:
            if _size(entry) < room:
                shown.append(entry)
                room -= _size(entry) + 1
        return "\n".join([*shown, f"- … {count - len(shown)} more"]) if count and room >= 0 else ""

    return render


def _code(text: str) -> str:
    text = excerpt(plain(text), 200)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _size(text: str) -> int:
    return len(text.encode())


def _head_of(text: str, size: int) -> str:
    return text.encode()[: max(size, 0)].decode(errors="ignore")
