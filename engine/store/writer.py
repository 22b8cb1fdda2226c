"""The writer applies staged facts to the index. Only the committer uses it, inside its transaction."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ...schemas import times
from ...schemas.errors import EngineUnavailable
from ...schemas.facts import POSITION_BITS, Scope
from ...schemas.staging import Begin, End, Frame, Rows
from . import database, keys, rollups, summary
from .archive import id_range
from .ownership import Ownership
from .text_writer import TextWriter

_TOKEN_COLUMNS = ("model", *rollups.TOKEN_NUMBERS, "one_hour_write", "searches", "billing")
_TURN_COLUMNS = (
    "last_id",
    "at",
    "scope",
    "completeness",
    "terminal",
    "followed",
    "prompt",
    "answer",
    "mark",
    "signature",
)
_USE_COLUMNS = ("completeness", "state", "result", "exit_code", "duration_ms")


def _upsert(table: str, values: str, changing: tuple[str, ...]) -> str:
    changes = ", ".join(f"{column} = excluded.{column}" for column in changing)
    return f"INSERT INTO {table} VALUES ({values}) ON CONFLICT DO UPDATE SET {changes}"


_INSERTS = {
    "events": f"INSERT INTO events VALUES ({'?, ' * 22}0)",
    "locators": "INSERT INTO locators VALUES (?, ?)",
    "turns": _upsert("turns", f"{'?, ' * 11}0, 0", _TURN_COLUMNS),
    "turn_texts": "INSERT OR REPLACE INTO turn_texts VALUES (?, ?, ?)",
    "uses": _upsert("uses", f"{'?, ' * 17}0", _USE_COLUMNS),
    "files": f"INSERT INTO files VALUES ({'?, ' * 12}0)",
    "edits": "INSERT OR REPLACE INTO edits VALUES (?, ?, ?, ?, ?, ?, ?)",
    "tokens": _upsert("tokens", f"{'?, ' * 15}0, 0", _TOKEN_COLUMNS),
    "errors": f"INSERT INTO errors VALUES ({'?, ' * 10}0)",
    "failures": f"INSERT INTO failures VALUES ({'?, ' * 8}0)",
    "milestones": f"INSERT OR IGNORE INTO milestones VALUES ({'?, ' * 5}0)",
    "limits": "INSERT OR IGNORE INTO limits VALUES (?, ?, ?, ?, ?, ?)",
    "seen": "INSERT OR REPLACE INTO seen VALUES (?, ?, ?)",
    "anchors": "INSERT OR REPLACE INTO anchors VALUES (?, ?)",
    "leaf_titles": "INSERT INTO leaf_titles VALUES (?, ?, ?)",
}
_STATEMENTS = _INSERTS | {
    "tool_searches": "UPDATE tokens SET tool_searches = tool_searches + ?2 WHERE id = ?1",
    "failure_lines": "UPDATE failures SET line = ?2, gists = ?3, topics = ?4 WHERE id = ?1",
}
_TABLES_BY_ID = [table for table in _INSERTS if table != "seen"] + ["spans", *rollups.TABLES]


class IndexWriter:
    def __init__(self, path: Path, secret: bytes) -> None:
        self.db = database.connect(path, write=True, cache_kib=5000)
        # A power cut may cost the last commits, which the next sync derives again from the archive.
        self.db.pragma("synchronous", "normal")
        self.db.pragma("wal_autocheckpoint", 4000)
        self._secret = secret
        self._text, self._ownership = TextWriter(self.db), Ownership(self.db)

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def commit(self) -> Iterator[None]:
        """Run one transaction, which advances the snapshot by one step."""
        self._text, self._ownership = TextWriter(self.db), Ownership(self.db)
        with database.transaction(self.db):
            yield
            self._ownership.settle()
            self._text.flush()
            self.db.execute("UPDATE snapshot SET seq = seq + 1, committed_at = ?", (times.now(),))

    def apply(self, frames: Iterable[Frame]) -> None:
        """Take one session's frames from `Begin` to `End`."""
        frames = iter(frames)
        begin = next(frames)
        assert isinstance(begin, Begin)
        session = begin.session
        before = self._ownership.standing(session)
        titled = summary.sessions_titled_by(self.db, session) if before else set()
        if begin.extends is None and before:
            self._delete_facts(session)
        elif begin.extends != self.db.execute("SELECT serial FROM sessions WHERE id = ?", (session,)).get:
            raise EngineUnavailable("The index changed while this session was read.", "Sync again.")
        touched: set[int] = set()
        added: list[tuple[int, int]] = []
        for frame in frames:
            if isinstance(frame, End):
                self._write_session(session, frame)
                summary.refresh(self.db, session, touched)
                summary.retitle(self.db, session, titled)
                self._ownership.note_change(session, before, added if begin.extends is not None else None)
                return
            assert isinstance(frame, Rows)
            self._write_rows(frame)
            changed = self._undo(session, frame)
            touched.update(span[0] for span in frame.spans)
            if frame.events:
                added.append((frame.events[0][0], frame.events[-1][0]))
            if begin.extends is not None:
                changed += [row[0] for row in (*frame.turns, *frame.uses, *frame.tokens, *frame.tool_searches)]
                touched |= rollups.spans_of(self.db, changed)
        raise EngineUnavailable("A staging file ends early.", "Sync again.")

    def _write_rows(self, rows: Rows) -> None:
        for name, statement in _STATEMENTS.items():
            if batch := getattr(rows, name):
                self.db.executemany(statement, batch)
        self._text.add(rows)

    def _undo(self, session: int, rows: Rows) -> list[int]:
        """Mark the turns that were undone, and return their ids."""
        undone = self.db.executemany(
            "UPDATE turns SET rolled_back = 1 WHERE id >= ? AND id < ? AND mark >= ? AND NOT rolled_back RETURNING id",
            [(session << POSITION_BITS, before, mark) for mark, before in rows.undone],
        )
        return [turn for (turn,) in undone]

    def _delete_facts(self, session: int) -> None:
        self._text.delete(session)
        for table in _TABLES_BY_ID:
            self.db.execute(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", id_range(session))
        self.db.execute("DELETE FROM seen WHERE session = ?", (session,))
        self.db.execute("DELETE FROM sessions WHERE id = ?", (session,))

    def _write_session(self, session: int, end: End) -> None:
        facts = end.facts
        key = keys.session_key(end.provider, end.native_id)
        parent_key = facts.parent and keys.session_key(facts.parent_provider or end.provider, facts.parent)
        lineage = facts.lineage if facts.scope == Scope.MAIN else None
        self._replace(
            "sessions",
            id=session,
            eligibility=end.eligibility,
            provider=end.provider,
            scope=facts.scope,
            completeness=end.completeness,
            source_state=end.source_state,
            modified_at=end.modified_at,
            key=key,
            project_key=facts.cwd and keys.project_key(self._secret, facts.cwd),
            native_id=end.native_id,
            cwd=facts.cwd,
            host=end.host,
            parent_key=None if parent_key == key else parent_key,
            title=facts.title,
            own_title=facts.title,
            prompt_title=facts.prompt_title,
            alias=facts.alias,
            is_cut=end.is_cut,
            edited_versions=_json(end.edited_versions) if end.edited_versions else None,
            housekeeping=facts.housekeeping,
            dedupe_key=lineage and keys.digest("lineage", end.provider, lineage.lower()),
            explicit_lineage=bool(lineage),
            born_at=facts.born_at,
            serial=end.serial,
        )
        self._replace(
            "session_details",
            id=session,
            digest=end.digest,
            file=end.file,
            size=end.size,
            duplicate_files=_json(end.duplicate_files),
            originator=facts.originator,
            model=facts.model,
            repository=facts.repository,
            branch=facts.branch,
            extra=_json(facts.extra),
            counters=_json(facts.counters),
            drift=_json(end.drift) if end.drift else None,
            checkpoint=end.checkpoint,
        )

    def _replace(self, table: str, **row: object) -> None:
        marks = ", ".join("?" * len(row))
        self.db.execute(f"INSERT OR REPLACE INTO {table} ({', '.join(row)}) VALUES ({marks})", tuple(row.values()))  # pyright: ignore


def _json(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
