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
    Kind,
    Lifecycle,
    Milestone,
    PathRole,
    Scope,
    SourceState,
    State,
)
from ...schemas.quoting import BRIEF_HEADING, source_of_brief
from ...schemas.recall import Handoff
from ...schemas.secrets import mask
from ...schemas.text import code_span, excerpt
from .. import board
from ..model.attempts import attempt_at, error_line
from ..model.error_lines import plain
from ..model.projects import projects_of
from ..model.reruns import FailedCommand
from ..model.sessions import Session, select_sessions, session_at, short_name
from ..model.standing import Standing
from ..store import events
from ..store.archive import id_range
from ..store.snapshot import Snapshot

DEFAULT_BUDGET, LEAST_BUDGET, MOST_BUDGET = 2000, 100, 100_000
# Less than tokenizers reach on prose and code, and about what they need for Chinese.
BYTES_PER_TOKEN = 3
_LEAST_QUOTE, _LEAST_SECTION = 40, 600
_MOST_ENTRIES = 500
_QUESTION_BYTES, _COMMAND_CHARACTERS = 400, 120
_CHANGES = {FileAction.EDIT: "edited", FileAction.WRITE: "written", FileAction.DELETE: "deleted"}


class _Section(NamedTuple):
    heading: str
    # Its share of the budget if there is too little for all.
    weight: int
    # Its text in at most so many bytes; empty if nothing fits.
    render: Callable[[int], str]
    # No budget drops it.
    is_essential: bool = False

    def within(self, room: int) -> str:
        heading = f"\n## {self.heading}\n"
        body = self.render(room - _size(heading) - 1)
        return body and f"{heading}{body}\n"


def recent_sessions(snapshot: Snapshot, folder: str, limit: int, caller: str | None = None) -> list[Session]:
    """Return the latest sessions of this very folder, else of its project, else of the nearest folder above.

    `caller` is the id of the asking agent's own session, which is left out.
    """
    for keys in projects_of(snapshot).keys_around(folder):
        found = select_sessions(
            snapshot,
            f"""scope = {Scope.MAIN} AND project_key IN (SELECT value FROM json_each(?)) AND native_id IS NOT ?
                ORDER BY host IS NOT NULL, ifnull(ended_at, modified_at) DESC LIMIT {limit}""",
            (msgspec.json.encode(keys).decode(), caller),
        )
        if found:
            return found
    raise NotFound(
        f"No {'other ' if caller else ''}session ran in {folder}.",
        "Name one that `backlore list` shows, or run `backlore sync`.",
    )


def handoff(snapshot: Snapshot, session: Session, budget: int = DEFAULT_BUDGET) -> Handoff:
    if not LEAST_BUDGET <= budget <= MOST_BUDGET:
        raise UsageError(f"The budget must be from {LEAST_BUDGET} to {MOST_BUDGET:,} tokens.")
    room = budget * BYTES_PER_TOKEN
    brief = _Brief(snapshot, session, room)
    if brief.standing.is_mere_copy and brief.standing.retold:
        return handoff(snapshot, brief.standing.retold, budget)
    head = brief.head()
    markdown = head + "".join(_fitted(brief.sections(), room - _size(head)))
    tokens, tasks = -(-_size(markdown) // BYTES_PER_TOKEN), [mask(task.text) for task in brief.standing.plan.open_tasks]
    return Handoff(session.name, mask(session.title), session.cwd, markdown, tokens, tasks, brief.standing.branch)


def reminder(snapshot: Snapshot, session: Session, size: int) -> str:
    """Return in at most so many bytes what a compaction must not lose: the goal, the latest request and open tasks."""
    return "".join(_fitted(_Brief(snapshot, session, size).aims(), size)).strip()


def _fitted(sections: list[_Section], room: int) -> list[str]:
    """Render the sections within the room. Small ones are served first, and what remains goes by their order."""
    texts = dict.fromkeys(sections, "")
    essential = [section for section in sections if section.is_essential and section.within(room)]
    for n, section in enumerate(essential):
        texts[section] = section.within(min(room // (len(essential) - n), _LEAST_SECTION))
        room -= _size(texts[section])
    weights = sum(section.weight for section in sections)
    for section in sorted(sections, key=lambda section: _size(section.within(room)) / section.weight):
        held = _size(texts[section])
        texts[section] = section.within(held + room * section.weight // weights) or texts[section]
        room, weights = room + held - _size(texts[section]), weights - section.weight
    for section in sections:
        room += _size(texts[section])
        texts[section] = section.within(room) or texts[section]
        room -= _size(texts[section])
    return list(texts.values())


class _Brief:
    """A brief words a hand-off's parts."""

    def __init__(self, snapshot: Snapshot, session: Session, room: int) -> None:
        self._snapshot, self._session, self._room = snapshot, session, room
        self.standing = Standing(snapshot, session)

    def head(self) -> str:
        session, name, branch = self._session, short_name(self._snapshot, self._session), self.standing.branch
        facts = [AGENTS[session.provider].label, session.host, session.cwd, branch and f"branch {branch}"]
        facts.append(f"last active {times.local_text(session.ended_at)[:16].replace('T', ' ')}")
        if source := self.standing.source:
            facts.append(f"carries on {short_name(self._snapshot, source)}")
        title = f"{BRIEF_HEADING}{excerpt(mask(session.title), 80)}\n"
        about = f"{excerpt(' · '.join(filter(None, facts)), 300)}{self._caveat()}\n"
        source = f"Quoted from a past session. [#N] opens with `backlore show {name} --around N`.\n"
        whole = title + about + source
        return whole if _size(whole) <= self._room // 3 else f"{BRIEF_HEADING}{_head_of(name, 80)}\n"

    def aims(self) -> list[_Section]:
        goal = [id_] if (id_ := self.standing.origin.goal) else []
        return [
            _Section("Goal", 4, self._quoting(goal), is_essential=True),
            _Section("Latest request", 5, self._latest(self._later_requests()[-1:])),
            _Section("Open tasks", 5, _listing(self._tasks(), cuts=True), is_essential=True),
        ]

    def sections(self) -> list[_Section]:
        summaries = self.standing.events(f"e.kind = {Kind.COMPACTION} AND e.size > 0")
        digest = board.digest(self._snapshot.places, projects_of(self._snapshot), cwd=self._session.cwd or "/").markdown
        return [
            *self.aims(),
            _Section("Commits and pull requests", 3, _listing(self._achieved())),
            _Section("Commands still failing", 4, _listing(self._failing())),
            _Section("Files changed", 3, _listing(self._files())),
            _Section("Last answer", 4, self._quoting(self.standing.answers[-1:])),
            _Section("Later instructions", 4, self._quoting(self._later_requests()[:-1])),
            _Section("Summary at the last compaction", 1, self._quoting(summaries[-1:])),
            _Section("Board", 2, _listing(re.split(r"\n(?=- )", digest) if digest else [])),
        ]

    def _later_requests(self) -> list[int]:
        goal = self.standing.goal or 0
        return [one.prompt for one in self.standing.requests if one.prompt > goal and not one.is_bare]

    def _latest(self, request: list[int]) -> Callable[[int], str]:
        """Return a function that quotes the latest request, and a last "yes" with the end of what it answered."""
        requests, agreed = self.standing.requests, ""
        if requests and (reply := requests[-1]).is_bare and not reply.is_goal:
            for question in [id_ for id_ in self.standing.answers if id_ < reply.prompt][-1:]:
                asked, said = (" ".join(self._text(id_, 1 << 16)[0].split()) for id_ in (question, reply.prompt))
                end = asked.encode()[-_QUESTION_BYTES:].decode(errors="ignore")
                end = end if end == asked else f"…{end}"
                agreed = f'The person last replied "{said}" {self._cite(reply.prompt)} to:\n> {end}'

        def render(room: int) -> str:
            extra = agreed if _size(agreed) < room * (0.6 if request else 1) else ""
            return "\n\n".join(filter(None, (self._quoting(request)(room - _size(extra) - 2 * bool(extra)), extra)))

        return render

    def _tasks(self) -> Iterator[str]:
        plan = self.standing.plan
        for task in sorted(plan.open_tasks, key=lambda task: not task.is_started):
            yield f"- {excerpt(plain(task.text), 200)}{' (in progress)' * task.is_started} {self._cite(task.call)}"
        if (task := plan.proposal) and not self.standing.changed_code_after(task.call):
            yield f"- Planned, and not begun: {excerpt(plain(task.text), 200)} {self._cite(task.call)}"

    def _achieved(self) -> Iterator[str]:
        for one in sorted(self.standing.achieved(), key=lambda one: one.kind != Milestone.PULL_REQUEST):
            yield " ".join(filter(None, ("-", one.name, one.subject and plain(one.subject), self._cite(one.id))))

    def _caveat(self) -> str:
        if self._session.source_state == SourceState.WINDOWED:
            return ". Only its start and its end are held."
        last = "SELECT terminal FROM turns WHERE id BETWEEN ? AND ? AND scope = ? ORDER BY id DESC LIMIT 1"
        aborted = self._snapshot.value(last, (*id_range(self._session.id), self._session.scope)) == Lifecycle.ABORTED
        return ". Its last turn was interrupted." if aborted else ""

    def _quoting(self, ids: list[int]) -> Callable[[int], str]:
        """Return a function that quotes these events within a size. If not all fit, the latest are kept."""

        def render(room: int) -> str:
            quotes, omission = [], _size(f"({len(ids)} earlier ones left out)\n\n") if len(ids) > 1 else 0
            room, most = room - omission, max(room // min(len(ids) or 1, 4), 200)
            for id_ in reversed(ids):
                if not (
                    quote := self._quote(id_, min(room, most) if id_ != ids[0] else room, on_one_line=len(ids) > 1)
                ):
                    break
                quotes.append(quote)
                room -= _size(quote) + 2
            if quotes and len(quotes) < len(ids):
                quotes.append(f"({len(ids) - len(quotes)} earlier ones left out)")
            return "\n\n".join(reversed(quotes))

        return render

    def _quote(self, id_: int, room: int, *, on_one_line: bool) -> str:
        if room < _LEAST_QUOTE:
            return ""
        (text, cut), cite = self._text(id_, self._room), f" {self._cite(id_)}"
        quoted = "> " + ((" ".join(text.split()) if on_one_line else text) or "(no text)").replace("\n", "\n> ")
        if not cut and _size(quoted + cite) <= room:
            return quoted + cite
        # A few letters of a last line would say nothing.
        return re.sub(r"(?:\n>.{0,12})+$", "", _head_of(quoted, room - _size(f"…{cite}"))).rstrip() + f"…{cite}"

    def _text(self, id_: int, characters: int) -> tuple[str, bool]:
        event = events.event_at(self._snapshot, id_)
        text, cut = events.content_of(self._snapshot, event).head(characters) if event else ("", False)
        text = mask(plain(text)).strip()
        if source_of_brief(text) and (goal := re.search(r"^## Goal\n((?:>.*\n?)+)", text, re.MULTILINE)):
            # Its session is not in this store, and one brief inside another would hide the goal.
            return re.sub(r"(?m)^> ?| \[[^]]*#\d+\]$", "", goal[1]).strip(), False
        return text, cut

    def _files(self) -> Iterator[str]:
        """Yield the changed files, the most changed and then the latest first, with what was last done to each."""
        root = self._session.cwd and paths.normalize(self._session.cwd)
        for path, count, use, action, role in sorted(self.standing.files(), key=lambda file: -file.changes):
            done = _CHANGES.get(action) or ("moved away" if role == PathRole.SOURCE else "moved here")
            often = f" ({count} changes)" if count > 1 else ""
            yield f"- {_code(paths.relative_to(path, root) or path)} {done}{often} {self._cite(use)}"

    def _failing(self) -> Iterator[str]:
        for result in self.standing.still_failing():
            failure, line = attempt_at(self._snapshot, result), error_line(self._snapshot, result)
            status = "" if failure.exit_code is None else f" exit {failure.exit_code}"
            said = f"{status}:" if failure.state == State.FAILED else " printed"
            command = _code(_shortened(failure.command or "", line))
            yield f"- {command}{f'{said} {_code(line)}' if line else status} {self._cite(result)}"

    def _cite(self, id_: int) -> str:
        session = id_ >> POSITION_BITS
        name = (
            "" if session == self._session.id else f"{short_name(self._snapshot, session_at(self._snapshot, session))} "
        )
        return f"[{name}#{id_ & POSITION_MASK}]"


def _listing(entries: Iterable[str], *, cuts: bool = False) -> Callable[[int], str]:
    """Return a function that lists the entries that fit a size. With `cuts`, the first is shortened to fit."""
    kept, count = [], 0
    for count, entry in enumerate(entries, 1):
        if count <= _MOST_ENTRIES:
            kept.append(mask(entry))

    def render(room: int) -> str:
        if count == len(kept) and _size(whole := "\n".join(kept)) <= room:
            return whole
        shown, room = [], room - _size(f"- … {count} more")
        for entry in kept:
            if _size(entry) < room:
                shown.append(entry)
                room -= _size(entry) + 1
        if cuts and kept and not shown and room > 10:
            return f"{_head_of(kept[0], room - 4)}…" + (f"\n- … {count - 1} more" if count > 1 else "")
        return "\n".join([*shown, f"- … {count - len(shown)} more"]) if count and room >= 0 else ""

    return render


def _shortened(command: str, line: str | None) -> str:
    """Reduce a long command line to the steps that may be at fault, and their paths to the last part."""
    if len(command) <= _COMMAND_CHARACTERS:
        return command
    steps = " && ".join(job.step.text for job in FailedCommand(command, line, None).suspects)
    return re.sub(r"[^\s'\"=]{30,}/", "…/", steps or command)


def _code(text: str) -> str:
    return code_span(mask(plain(text)), 200)


def _size(text: str) -> int:
    return len(text.encode())


def _head_of(text: str, size: int) -> str:
    return text.encode()[: max(size, 0)].decode(errors="ignore")
