"""The board holds the decisions, hand-offs, tasks and notes that agents and people leave for each other."""

import heapq
import os
import re
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from ..schemas import paths, times
from ..schemas.disk import in_main_checkout
from ..schemas.errors import EmptyEntry, NotFound, UnknownKind, UsageError
from ..schemas.hub import Board, BoardEntry, Digest, Shared
from ..schemas.patterns import regex
from ..schemas.places import Places
from ..schemas.times import written_time
from .model.projects import Project, Projects
from .store import journal

# In the order of a digest.
KINDS = ("decision", "handoff", "task", "note")
_CHARACTERS = {"agent": 60, "title": 200, "body": 20_000}
# How many, and of how many characters.
_ITEMS = {"tags": (12, 40), "refs": (20, 400)}
_CWD_CHARACTERS = 4096
_MOST_LISTED, _MOST_DIGESTED, _DIGEST_LINES, _WARNINGS = 500, 200, 6, 10
# An entry with this tag leaves the hand-offs that it names open, or opens them again.
_STILL_OPEN = "still-open"
_REPEAT_MS = 10_000
_HUB_TIME = regex(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d")


def append(places: Places, fields: Mapping[str, Any], *, is_brief: bool = False) -> Shared:
    """Add an entry of these fields, each optional: title, body, kind, agent, tags, refs and cwd.

    A session's brief is written once if it is sent twice. It quotes the board, so the second has another body.
    """
    entry = _new_entry(fields)
    warnings = list(_cut_to_fit(entry))
    if is_brief:
        return Shared(_write_once(places, entry, "body"), warnings)
    journal.append_line(places.board, msgspec.json.encode(entry))
    return Shared(entry, warnings)


def post(places: Places, fields: Mapping[str, Any], follows: str | None, *, still_open: bool) -> BoardEntry:
    """Add an entry once, and whole or not at all. It may follow up another, and leave a hand-off open."""
    entry = _new_entry(fields)
    if follows:
        if follows not in titles_of(places):
            raise NotFound(f"The board has no entry {follows[:60]!r}.", "Take the id from `backlore context --json`.")
        entry.refs = list(dict.fromkeys([follows, *entry.refs]))
        entry.tags = list(dict.fromkeys([*entry.tags, *[_STILL_OPEN] * still_open]))
    for field, characters in _CHARACTERS.items():
        if (length := len(getattr(entry, field))) > characters:
            raise UsageError(f"The {field} has {length:,} characters.", f"Shorten it to {characters:,}.")
    for field, (count, characters) in _ITEMS.items():
        if len(items := getattr(entry, field)) > count or any(len(item) > characters for item in items):
            raise UsageError(f"The {field} do not fit.", f"Give at most {count}, of {characters} characters each.")
    return _write_once(places, entry)


def _new_entry(fields: Mapping[str, Any]) -> BoardEntry:
    fields = _by_lower_key(fields)
    entry = _entry(fields)
    entry.id, entry.at = str(uuid.uuid4()), times.local_text(times.now())
    if entry.kind not in KINDS:
        raise UnknownKind(_text(fields["kind"]))
    if not entry.title:
        raise EmptyEntry
    if len(entry.cwd or "") > _CWD_CHARACTERS:
        raise UsageError(f"cwd is longer than {_CWD_CHARACTERS:,} characters.", "Give the project's folder.")
    return entry


def _write_once(places: Places, entry: BoardEntry, *may_differ: str) -> BoardEntry:
    """Write an entry, unless the board's last is the same and so new that this is a double click or a retry."""
    with journal.locked_folder(places.board):
        for at, last in deque(_Reader().entries(places), maxlen=1):
            twin = replace(entry, **{field: getattr(last, field) for field in ("id", "at", *may_differ)})
            if last == twin and 0 <= times.now() - at < _REPEAT_MS:
                return last
        journal.append_line(places.board, msgspec.json.encode(entry))
    return entry


def list_entries(
    places: Places,
    projects: Projects,
    *,
    q: str | None = None,
    words: str | None = None,
    agent: str | None = None,
    kind: str | None = None,
    tag: str | None = None,
    cwd: str | None = None,
    id_: str | None = None,
    limit: int = 50,
    offset: int = 0,
    only_open: bool = False,
) -> Board:
    """Return the entries that fit, newest first. An empty filter is ignored; `cwd` keeps those seen from there.

    `q` must occur in an entry as it stands. `words` may also match as they do in a search, or start its words.
    """
    q, agent, kind, tag = ((text or "").strip().casefold() for text in (q, agent, kind, tag))
    if kind and kind not in KINDS:
        raise UnknownKind(kind)
    folder, closers = (cwd or "").strip(), followers_of(places, closing=True)
    is_seen = cache(lambda place: _is_seen(place, folder, projects))
    found = _with_words(places, words.strip()) if words and words.strip() else None

    def fitting(reader: _Reader) -> Iterator[tuple[tuple[int, int], BoardEntry]]:
        for order, (at, entry) in enumerate(reader.entries(places)):
            if entry.kind == "handoff":
                entry.closed_by = closers.get(entry.id, UNSET)
            if (
                not (only_open and entry.closed_by)
                and kind in ("", entry.kind)
                and agent in ("", entry.agent.casefold())
                and id_ in (None, entry.id)
                and (not tag or tag in map(str.casefold, entry.tags))
                and is_seen(entry.cwd)
                and (not q or q in _searched_text(entry).casefold())
                and (found is None or order in found)
            ):
                yield (at, order), entry

    # Of the entries that are skipped, only their places are held in memory.
    skipped = heapq.nlargest(offset, (place for place, _ in fitting(_Reader()))) if offset > 0 else []
    reader, kinds, agents = _Reader(), Counter[str](), Counter[str]()

    def counted() -> Iterator[tuple[tuple[int, int], BoardEntry]]:
        for place, entry in fitting(reader):
            kinds[entry.kind] += 1
            agents[entry.agent] += 1
            if not skipped or place < skipped[-1]:
                yield place, entry

    newest = [entry for _, entry in heapq.nlargest(min(max(limit, 1), _MOST_LISTED), counted())]
    return Board(newest, kinds.total(), reader.count, dict(kinds), dict(agents), reader.bad_lines, reader.warnings)


def _with_words(places: Places, asked: str) -> set[int]:
    """Return the numbers, from 0, of the entries that fit a search."""
    from .search.texts import fitting_texts

    starts = [re.compile(rf"(?<![a-z0-9]){re.escape(word)}") for word in asked.casefold().split()]
    found = fitting_texts((_searched_text(entry) for _, entry in _Reader().entries(places)), asked)
    for order, (_, entry) in enumerate(_Reader().entries(places)):
        text = _searched_text(entry).casefold()
        if asked.casefold() in text or all(start.search(text) for start in starts):
            found.add(order)
    return found


def followers_of(places: Places, *, closing: bool = False) -> dict[str, str]:
    """Return for each entry that a later one names in its refs the id of the last such entry.

    With `closing`, those are left out that the last such entry has left open.
    """
    ids, followers = set[str](), dict[str, str]()
    for _, entry in _Reader().entries(places):
        for ref in ids.intersection(entry.refs):
            followers[ref] = entry.id or "?"
            if closing and _STILL_OPEN in map(str.casefold, entry.tags):
                del followers[ref]
        ids.add(entry.id)
    return followers


def titles_of(places: Places) -> dict[str, str]:
    """Return every entry's title by its id."""
    return {entry.id: entry.title for _, entry in _Reader().entries(places) if entry.id}


def project_of(place: str, projects: Projects) -> Project:
    """Return the project of an entry's folder, also of a git worktree whose repository no log names."""
    if not (project := projects.of(place)).repository and os.path.isabs(place):
        with suppress(OSError, ValueError):
            return projects.of(str(in_main_checkout(Path(place))))
    return project


def digest(places: Places, projects: Projects, *, cwd: str | None = None, limit: int = 20) -> Digest:
    """Return the newest entries, by kind, as Markdown for a prompt."""
    board = list_entries(places, projects, cwd=cwd, limit=min(limit, _MOST_DIGESTED))
    entries = sorted(board.entries, key=lambda entry: KINDS.index(entry.kind) if entry.kind in KINDS else len(KINDS))
    markdown = "\n".join(line for entry in entries for line in _digest_lines(entry))
    return Digest(len(entries), markdown, entries, board.warnings)


def _digest_lines(entry: BoardEntry) -> Iterator[str]:
    tags = f" _{','.join(entry.tags)}_" if entry.tags else ""
    closed = " (closed)" if entry.closed_by else ""
    yield " ".join(f"- **{entry.kind}** {entry.title}{closed} — {entry.agent} · {entry.at}{tags}".splitlines())
    yield from (f"  {line}" for line in entry.body.rstrip().splitlines()[:_DIGEST_LINES])


def _is_seen(place: str | None, folder: str, projects: Projects) -> bool:
    """Tell whether an entry is seen from a folder. It is seen from its whole project, and from below its own."""
    if not folder or place is None or projects.of(place) == projects.of(folder):
        return True
    if project_of(place, projects) == project_of(folder, projects):
        return True
    above = paths.normalize(place).lower().rstrip("/") + "/"
    return any(f"{path.lower()}/".startswith(above) for path in (paths.normalize(folder), projects.of(folder).path))


def _searched_text(entry: BoardEntry) -> str:
    return "\n".join([entry.title, entry.body, *entry.tags, *entry.refs, entry.agent, entry.kind])


class _Reader:
    """A reader yields the board's entries, and keeps an account of the lines that held none."""

    def __init__(self) -> None:
        self.count = self.bad_lines = 0
        self.warnings: list[str] = []

    def entries(self, places: Places) -> Iterator[tuple[int, BoardEntry]]:
        """Yield each entry with its time. One that cannot be dated takes the time of the entry before it."""
        at = 0
        for number, content in journal.read_lines(places.board):
            if isinstance(content, str):
                self._skip(number, content)
                continue
            entry = _entry(_by_lower_key(content))
            if not entry.title:
                self._skip(number, "has neither a title nor a body")
                continue
            try:
                at = written_time(entry.at) if entry.at else at
            except ValueError as error:
                self._warn(number, f"is undated: {entry.at[:40]!r} {error}. Write times like 2026-10-30 16:52")
            else:
                if entry.at and not _HUB_TIME.fullmatch(entry.at):
                    entry.at = times.local_text(at)
            self.count += 1
            yield at, entry

    def _skip(self, number: int, cause: str) -> None:
        self.bad_lines += 1
        self._warn(number, f"{cause} and was skipped")

    def _warn(self, number: int, trouble: str) -> None:
        if len(self.warnings) < _WARNINGS:
            self.warnings.append(f"Line {number} of shared.jsonl {trouble}.")


def _by_lower_key(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in fields.items()}


def _entry(fields: dict[str, Any]) -> BoardEntry:
    id_, at, agent, kind, title, cwd = (
        _text(fields.get(key)).strip() for key in ("id", "at", "agent", "kind", "title", "cwd")
    )
    body = _text(fields.get("body"))
    return BoardEntry(
        id=id_,
        at=at,
        agent=agent or "unknown",
        kind=kind.lower() or "note",
        title=title or body.lstrip().partition("\n")[0][: _CHARACTERS["title"]].rstrip(),
        body=body,
        tags=_items(fields.get("tags")),
        refs=_items(fields.get("refs")),
        cwd=cwd or None,
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def _items(value: Any) -> list[str]:
    """Return the items of a list, or of a text with commas."""
    items = value if isinstance(value, list) else _text(value).split(",")
    return [text for item in items if (text := _text(item).strip())]


def _cut_to_fit(entry: BoardEntry) -> Iterator[str]:
    """Cut the overlong fields, and yield a warning for each."""
    for field, characters in _CHARACTERS.items():
        if len(text := getattr(entry, field)) > characters:
            setattr(entry, field, text[:characters])
            yield f"The {field} was cut to {characters:,} characters."
    for field, (count, characters) in _ITEMS.items():
        items = getattr(entry, field)
        setattr(entry, field, [item[:characters] for item in items[:count]])
        if len(items) > count:
            yield f"The {field} were cut to the first {count}."
        if any(len(item) > characters for item in items[:count]):
            yield f"The {field} were cut to {characters} characters each."
