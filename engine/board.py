"""The board holds the decisions, hand-offs, tasks and notes that agents and people leave for each other."""

import heapq
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec import UNSET

from ..schemas import paths, times
from ..schemas.errors import EmptyEntry, UnknownKind, UsageError
from ..schemas.hub import Board, BoardEntry, Digest, Shared
from ..schemas.places import Places
from ..schemas.times import written_time
from .model.projects import Projects
from .store import journal

# In the order of a digest.
KINDS = ("decision", "handoff", "task", "note")
_CHARACTERS = {"agent": 60, "title": 200, "body": 20_000}
# How many, and of how many characters.
_ITEMS = {"tags": (12, 40), "refs": (20, 400)}
_CWD_CHARACTERS = 4096
_MOST_LISTED, _MOST_DIGESTED, _DIGEST_LINES, _WARNINGS = 500, 200, 6, 10
_HUB_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d")


def append(places: Places, fields: Mapping[str, Any]) -> Shared:
    """Add an entry of these fields, each optional: title, body, kind, agent, tags, refs and cwd."""
    fields = _by_lower_key(fields)
    entry = _entry(fields)
    entry.id, entry.at = str(uuid.uuid4()), times.local_text(times.now())
    if entry.kind not in KINDS:
        raise UnknownKind(_text(fields["kind"]))
    if not entry.title:
        raise EmptyEntry
    if len(entry.cwd or "") > _CWD_CHARACTERS:
        raise UsageError(f"cwd is longer than {_CWD_CHARACTERS:,} characters.", "Give the project's folder.")
    warnings = list(_cut_to_fit(entry))
    journal.append_line(places.board, msgspec.json.encode(entry))
    return Shared(entry, warnings)


def list_entries(
    places: Places,
    projects: Projects,
    *,
    q: str | None = None,
    words: str | None = None,
    agent: str | None = None,
    kind: str | None = None,
    cwd: str | None = None,
    limit: int = 50,
    only_open: bool = False,
) -> Board:
    """Return the entries that fit, newest first. An empty filter is ignored; `cwd` keeps those seen from there.

    `q` must occur in an entry as it stands. `words` may also match as they do in a search. A hand-off is open
    until a later entry names it in its refs.
    """
    q, agent, kind = ((text or "").strip().casefold() for text in (q, agent, kind))
    if kind and kind not in KINDS:
        raise UnknownKind(kind)
    folder, followers = (cwd or "").strip(), followers_of(places)
    is_seen = cache(lambda place: _is_seen(place, folder, projects))
    reader, kinds, agents = _Reader(), Counter[str](), Counter[str]()

    asked, found = (words or "").strip(), set[int]()
    if asked:
        from .search.texts import fitting_texts

        found = fitting_texts((_searched_text(entry) for _, entry in _Reader().entries(places)), asked)

    def fitting() -> Iterator[tuple[int, int, BoardEntry]]:
        for order, (at, entry) in enumerate(reader.entries(places)):
            if entry.kind == "handoff":
                entry.closed_by = followers.get(entry.id, UNSET)
            if (
                not (only_open and entry.closed_by)
                and kind in ("", entry.kind)
                and agent in ("", entry.agent.casefold())
                and is_seen(entry.cwd)
                and (not q or q in _searched_text(entry).casefold())
                and (not asked or order in found or asked.casefold() in _searched_text(entry).casefold())
            ):
                kinds[entry.kind] += 1
                agents[entry.agent] += 1
                yield at, order, entry

    newest = [entry for *_, entry in heapq.nlargest(min(max(limit, 1), _MOST_LISTED), fitting())]
    return Board(newest, kinds.total(), reader.count, dict(kinds), dict(agents), reader.bad_lines, reader.warnings)


def followers_of(places: Places) -> dict[str, str]:
    """Return for each entry that a later one names in its refs the id of the last such entry."""
    ids, followers = set[str](), dict[str, str]()
    for _, entry in _Reader().entries(places):
        followers |= {ref: entry.id or "?" for ref in entry.refs if ref in ids}
        ids.add(entry.id)
    return followers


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
