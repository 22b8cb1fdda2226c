"""This module works out which bytes of a log's versions make up its history.

A log may be cut, emptied, written anew, edited or lie in several places. The version that is followed is read whole.
Of the others, the records that it lacks are read where they once stood. Only what an edit has changed, or has taken
from between records that stayed, is left out: it may be a secret that someone removed.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import apsw
from msgspec import Struct

from ..engine.store import database
from ..engine.store.archive import SessionBytes
from ..engine.store.keys import short_hash
from ..schemas.sources import Version
from .lines import Line, LineReader
from .providers.base import Provider

# A version's number, and an offset in it.
_Point = tuple[int, int]
# So many records in a row, if they are most of the log, were trimmed off and are no edit.
_TRIMMED_RECORDS = 20


class Part(Struct, array_like=True, frozen=True):
    """A part is a range of one version."""

    number: int
    start: int
    end: int
    # What followed it in the file was never fetched.
    ends_at_gap: bool = False


class History(NamedTuple):
    followed: Version
    parts: list[Part]
    # The versions that hold text which is in none of the parts.
    edited: list[int]


class _Record(NamedTuple):
    # None for one that cannot be told from others but by its whole text.
    name: int | None
    # Among those of its name and time.
    ordinal: int
    start: int
    end: int
    crc: int
    at: int | None


def history_of(versions: list[Version], held: SessionBytes, provider: Provider) -> History:
    """Return the parts in which a log's history is read.

    `versions` stand for one log, and are ordered by preference.
    """
    followed, *others = distinct_versions(versions, held, provider)
    parts, edited = [Part(followed.number, 0, followed.size)], []
    if others:
        with closing(database.scratch()) as db:
            merge = _Merge(db, held, provider, followed)
            edited = [version.number for version in others if merge.add(version)]
            parts = merge.parts
        edited += _copies_of(edited, versions, held)
    gaps = {version.number: version.gap_at for version in versions}
    return History(followed, [piece for part in parts for piece in _around_gap(part, gaps[part.number])], edited)


def distinct_versions(versions: list[Version], held: SessionBytes, provider: Provider) -> list[Version]:
    """Return the version that is followed, and those of the others that may have records which it lacks."""
    distinct = [followed := versions[0]]
    for version in versions[1:] if provider.keeps_cut_history else ():
        # A document is written anew with each message.
        has_grown = version.role == "document" and version.superseded and version.size <= distinct[-1].size
        is_needless_window = version.gap_at is not None and followed.gap_at is None and followed.is_live
        if version.rank != followed.rank or version.form == "raw" or has_grown or is_needless_window:
            continue
        # A file that was moved and then edited is judged by what stood in the edited one's place.
        replaced = [other for other in versions if other.superseded and not (version.present or version.superseded)]
        if not any(held.is_start_of(version, kept) for kept in (*distinct, *replaced)):
            distinct.append(version)
    return distinct


def _copies_of(numbers: list[int], versions: list[Version], held: SessionBytes) -> list[int]:
    """Return the other versions that are no more than the start of one of these, unless the log still begins so."""
    originals = [version for version in versions if version.number in numbers]
    return [
        version.number
        for version in versions
        if not (version.is_live or version.number in numbers or held.is_start_of(version, versions[0]))
        and any(held.is_start_of(version, original) for original in originals)
    ]


def lines_of(
    held: SessionBytes, version: Version, part: Part, start: int, *, closed: bool
) -> tuple[LineReader, Iterator[Line]]:
    """Return the records of a part from an offset on, and their reader, which knows how far it has come."""
    if version.role != "document":
        reader = LineReader(held, version.number, start, part.end, closed=closed and not part.ends_at_gap)
        return reader, iter(reader)
    reader = LineReader(held, version.number, version.size if start == part.end else 0, version.size, closed=True)
    return reader, (line for line in reader.document() if start <= line[0] < part.end)


class _Merge:
    def __init__(self, db: apsw.Connection, held: SessionBytes, provider: Provider, followed: Version) -> None:
        self._db, self._held, self._adapter, self._followed = db, held, provider.adapter(), followed
        self.parts = [Part(followed.number, 0, followed.size)]
        db.execute("CREATE TABLE known (name, ordinal, number, start, end, crc, claimed_by)")
        db.execute("CREATE INDEX known_by_text ON known (name, crc)")
        db.execute("CREATE INDEX known_by_order ON known (name, ordinal)")
        db.execute("CREATE INDEX known_by_place ON known (number, start)")
        self._started_at: int | None = None
        for record in self._records(followed):
            self._started_at = self._started_at or record.at
            self._note(followed, record)

    def add(self, version: Version) -> bool:
        """Add the records that only this version has. Return whether an edit leaves some of its text out."""
        is_edited, after, strays = False, None, list[int]()
        run_start, run_length, first_of_run = 0, 0, None
        for record in self._records(version):
            sql = "UPDATE known SET claimed_by = ? WHERE name IS ? AND crc = ?"
            self._db.execute(sql, (version.number, record.name, record.crc))
        for record in self._records(version):
            if not (known := self._counterpart(version, record)):
                self._note(version, record)
                if record.name is None:
                    strays.append(record.start)
                else:
                    first_of_run, run_length = first_of_run or record, run_length + 1
            if not known or record.name is None:
                continue
            number, start, end, crc = known
            is_trimmed = run_length >= _TRIMMED_RECORDS and record.start - run_start > version.size / 2
            if first_of_run and after and version.superseded and not is_trimmed:
                is_edited = True
                self._forget(version, run_start, after)
            elif first_of_run:
                self._insert(Part(version.number, run_start, record.start), after or (number, start))
            is_edited |= crc != record.crc
            run_start, run_length, first_of_run, after = record.end, 0, None, (number, end)
        if first_of_run and after:
            self._insert(Part(version.number, run_start, version.size), after)
        elif first_of_run:
            is_later = not version.superseded and (first_of_run.at or 0) > (self._started_at or first_of_run.at or 0)
            self.parts.insert(len(self.parts) if is_later else 0, Part(version.number, 0, version.size))
        kept = [range(part.start, part.end) for part in self.parts if part.number == version.number]
        if kept and version.role == "document":
            # Its own fields, such as the time of its last change, differ because it was cut.
            strays = [offset for offset in strays if offset]
        is_edited |= version.superseded and not all(any(offset in part for part in kept) for offset in strays)
        return is_edited and not version.is_live

    def _counterpart(self, version: Version, record: _Record) -> tuple[int, int, int, int | None] | None:
        """Return where another version has the same record, or else what an edit has made of it."""
        columns = "SELECT number, start, end, crc FROM known WHERE number != ?1"
        same = f"{columns} AND name IS ?2 AND crc = ?3 ORDER BY ordinal != ?4 LIMIT 1"
        edited = f"{columns} AND name = ?2 AND ordinal = ?4 AND claimed_by IS NOT ?1 LIMIT 1"
        values = (version.number, record.name, record.crc, record.ordinal)
        return self._db.execute(same, values).get or self._db.execute(edited, values).get

    def _records(self, version: Version) -> Iterator[_Record]:
        moment, counts = None, {}
        for part in _around_gap(Part(version.number, 0, version.size), version.gap_at):
            for offset, length, crc, record in lines_of(self._held, version, part, part.start, closed=True)[1]:
                end = min(offset + length + 1, version.size)
                if record is not None and (name := self._adapter.record_name(record)):
                    at, key = self._adapter.record_time(record), short_hash(name)
                    moment, counts = at, counts if at == moment else {}
                    counts[key] = counts.get(key, 0) + 1
                    yield _Record(key, counts[key], offset, end, crc, at)
                elif record is not None:
                    yield _Record(None, 0, offset, end, crc, None)

    def _note(self, version: Version, record: _Record) -> None:
        self._db.execute(
            "INSERT INTO known VALUES (?, ?, ?, ?, ?, ?, NULL)", (*record[:2], version.number, *record[2:5])
        )

    def _forget(self, version: Version, start: int, place: _Point) -> None:
        """Leave the version's latest records out, and make sure that no older version brings them back."""
        self._db.execute(
            "UPDATE known SET number = ?1, start = ?2, end = ?2, crc = NULL WHERE number = ?3 AND start >= ?4",
            (*place, version.number, start),
        )

    def _insert(self, new: Part, at: _Point) -> None:
        number, offset = at
        of_version = ((n, part) for n, part in enumerate(self.parts) if part.number == number)
        around = ((n, part) for n, part in of_version if part.start <= offset <= part.end)
        n, old = next(around, (0, Part(number, offset, offset)))
        before, rest = Part(number, old.start, offset), Part(number, offset, old.end)
        # The end of the version that is followed stays a part, even an empty one, since that is where it grows.
        may_grow = (number, old.end) == (self._followed.number, self._followed.size)
        parts = [part for part in (before, new, rest) if part.start < part.end or (part is rest and may_grow)]
        self.parts[n : n + (old in self.parts)] = parts


def _around_gap(part: Part, gap_at: int | None) -> list[Part]:
    if gap_at is None or not (part.start < gap_at <= part.end or part.start == gap_at == 0):
        return [part]
    return [Part(part.number, part.start, gap_at, ends_at_gap=True), Part(part.number, gap_at, part.end)]
