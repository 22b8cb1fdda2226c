"""This module keeps the spans and the text index in step with the events."""

import apsw

from ...schemas.facts import SPAN_BITS, Place
from ...schemas.staging import Row, Rows
from .archive import id_range

_PROSE = {Place.PROMPT, Place.ANSWER}
# Each with the places whose texts it holds.
TEXT_TABLES = {"prose_text": _PROSE, "other_text": Place.names.keys() - _PROSE}
# Close rowids keep the index small. A busier day spills into the next one's slots, which costs only a little order.
_SLOTS_PER_DAY = 512
_BUFFER_BYTES = 3 << 20


class TextWriter:
    """The writer buffers documents and inserts them sorted, since FTS5 writes a segment whenever rowids step back."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._waiting: list[tuple[str, int, list[Row]]] = []
        self._waiting_bytes = 0

    def add(self, rows: Rows) -> None:
        slots = {first: self._write_span(first, last, day) for first, last, day in rows.spans}
        for span, table, documents in rows.documents:
            self._waiting.append((table, slots[span] << SPAN_BITS, documents))
            self._waiting_bytes += sum([len(terms) + 150 for _, terms in documents])
        for event, terms in rows.long_documents:
            self._db.execute("INSERT INTO long_pieces (event) VALUES (?)", (event,))
            self._db.execute("INSERT INTO long_text (rowid, terms) VALUES (last_insert_rowid(), ?)", (terms,))
        if self._waiting_bytes > _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        self._waiting.sort(key=lambda waiting: waiting[:2])
        for table in TEXT_TABLES:
            self._db.executemany(
                f"INSERT INTO {table} (rowid, terms) VALUES (?, ?)",
                [
                    (first + offset, terms)
                    for of_table, first, documents in self._waiting
                    if of_table == table
                    for offset, terms in documents
                ],
            )
        self._waiting, self._waiting_bytes = [], 0

    def delete(self, session: int) -> None:
        self.flush()
        ids = id_range(session)
        slots = self._db.execute("SELECT slot FROM spans WHERE id BETWEEN ? AND ?", ids).fetchall()
        for table in TEXT_TABLES:
            self._db.executemany(
                f"DELETE FROM {table} WHERE rowid >= ?1 << {SPAN_BITS} AND rowid < (?1 + 1) << {SPAN_BITS}", slots
            )
        self._db.execute(
            "DELETE FROM long_text WHERE rowid IN (SELECT id FROM long_pieces WHERE event BETWEEN ? AND ?)", ids
        )
        self._db.execute("DELETE FROM long_pieces WHERE event BETWEEN ? AND ?", ids)

    def _write_span(self, first: int, last: int, day: int | None) -> int:
        slot = self._db.execute("SELECT slot FROM spans WHERE id = ?", (first,)).get
        if slot is None:
            slot = self._free_slot(day or 0)
            self._db.execute("INSERT INTO spans (id, last_id, slot) VALUES (?, ?, ?)", (first, last, slot))
        else:
            self._db.execute("UPDATE spans SET last_id = ? WHERE id = ?", (last, first))
        return slot

    def _free_slot(self, day: int) -> int:
        while True:
            first, last = day * _SLOTS_PER_DAY, (day + 1) * _SLOTS_PER_DAY - 1
            taken = self._db.execute("SELECT max(slot) FROM spans WHERE slot BETWEEN ? AND ?", (first, last)).get
            if taken != last:
                return first if taken is None else taken + 1
            day += 1
