"""`solution-recall@1` finds where a text occurred, how that turn ended, and whether the same call passed later."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from .....schemas.errors import RequestInvalid
from .....schemas.facts import POSITION_BITS, SPAN_BITS, Kind, Place, Role, State, place_of
from .....schemas.recipes import Recollection, SubsequentSuccess
from .....schemas.text import Table
from ....model.attempts import turn_text
from ....model.filters import Tally
from ....search.matches import query_terms
from ....store import events, keys, revisions, terms
from ....store.events import Event
from ....store.snapshot import SPANS, Snapshot
from ....store.text_writer import TEXT_TABLES
from .base import (
    Answer,
    Recipe,
    RecipeScope,
    Turns,
    derived,
    events_at,
    evidence_of,
    id_beside,
    needing_text,
    timestamp,
)
from .tables import Names, moment

# Bounds the matches that are in memory at once.
_EVENTS_AT_ONCE = 200_000
_TEXT_KINDS = (
    Kind.VISIBLE_MESSAGE,
    Kind.CONTEXT_MESSAGE,
    Kind.CAPABILITY_INVOCATION,
    Kind.CAPABILITY_RESULT,
    Kind.COMPACTION,
)


def _run(scope: RecipeScope) -> Answer:
    snapshot, text = scope.snapshot, scope.request.filters.text
    if not text:
        raise RequestInvalid("The recipe solution-recall@1 needs `filters.text`.")
    matches, turns = RankedMatches(scope, text), Turns(snapshot)
    items = [
        Recollection(
            event_key=event.key,
            event_revision=event.revision,
            provider=event.provider,
            project_key=event.project_key,
            event_kind=Kind.names[event.kind],
            observed_at=timestamp(event.at),
            final_answer=turn_text(snapshot, event.id, "final_answer"),
            subsequent_success=_success_after(snapshot, event),
            evidence=evidence_of(event),
            **turns.of(event),
        )
        for event in events_at(snapshot, matches.best)
    ]
    return Answer(items, matches.counted.rows, matches.counted)


def _success_after(snapshot: Snapshot, event: Event) -> SubsequentSuccess | None:
    found = event.call is not None and snapshot.value(
        f"""SELECT own.chain, u.result FROM uses own CROSS JOIN sessions s ON s.id = ? CROSS JOIN uses u
            WHERE own.id = ? AND {revisions.chain_uses("own.chain", "u")}
              AND +u.state = {State.COMPLETED} AND u.result > ? ORDER BY u.result LIMIT 1""",
        (event.session, id_beside(event, event.call), event.position),
    )
    if not found or not (result := events.event_at(snapshot, id_beside(event, found[1]))):
        return None
    chain_key = keys.row_key("chain", event.session_key, found[0])
    return SubsequentSuccess(chain_key, result.key, timestamp(result.at), evidence_of(result))


def _table(names: Names, items: list[Recollection]) -> Table:
    rows = [
        (
            names.place(item.event_key),
            moment(item.observed_at),
            names.project(item.project_key),
            names.happening(item.event_key),
            "yes" if item.subsequent_success else "",
            item.final_answer,
        )
        for item in items
    ]
    note = f"Ordered by words matched, then by time. {names.hint(items[0].event_key)}"
    return Table(("where", "when", "project", "found in", "passed later", "the turn's answer"), rows, note)


RECIPE = Recipe(
    name="solution-recall@1",
    question="Where did these words come up before, and what followed?",
    item=Recollection,
    run=_run,
    table=_table,
    filters=("sessionKeys", "eventKinds", "text"),
    provenance=(derived("subsequentSuccess", "solution-recall@1"),),
    asks=("text",),
    ask=needing_text("text", "solution-recall needs the words to look for.", "Put them after the recipe's name."),
    example="connection pool timeout",
)


class _Span(NamedTuple):
    # The rowid that its first event has in the text index.
    rowid: int
    id: int
    events: int
    last_at: int
    chosen: bool
    # Wholly in the window, and every text in it is dated, full and its own.
    plain: bool


class _Rank(NamedTuple):
    """A rank orders matches. The least comes first, so the two numbers are negated. An undated event has the time 1."""

    terms: int
    at: int
    session_key: str
    id: int


class RankedMatches:
    def __init__(self, scope: RecipeScope, text: str) -> None:
        self._scope, self._snapshot, self._limit = scope, scope.snapshot, scope.request.limit
        self._best: list[_Rank] = []
        self._rows = self._undated = 0
        self._incomplete = Counter[int]()
        self._expressions = _expressions(query_terms(text), scope.kinds(_TEXT_KINDS))
        self._read(self._long_texts(), count=True)
        for spans in self._span_groups():
            self._walk(spans)

    @property
    def best(self) -> list[int]:
        return [rank.id for rank in self._best]

    @property
    def counted(self) -> Tally:
        return Tally(self._rows, self._undated, 0, dict(self._incomplete))

    def _long_texts(self) -> Counter[int]:
        matched = Counter[int]()
        pieces = "SELECT DISTINCT event FROM long_text(?) t CROSS JOIN long_pieces l ON l.id = t.rowid"
        for expression in self._expressions:
            matched.update(event for (event,) in self._snapshot.rows(pieces, (expression,)))
        return matched

    def _span_groups(self) -> Iterator[list[_Span]]:
        """Yield the chosen spans, newest first, in groups that cover a bounded range of the text index."""
        scope = self._scope
        irregular = """SELECT (SELECT max(id) FROM spans WHERE id <= b.id) FROM event_counts b
                       WHERE searchable AND (copied OR completeness OR at IS NULL)"""
        rows = self._snapshot.db.execute(f"""
            SELECT p.slot << {SPAN_BITS}, p.id, p.last_id - p.id + 1, p.last_at, {scope.spans},
                   {scope.whole} AND p.id NOT IN ({irregular})
            FROM {SPANS} ORDER BY p.slot DESC""")
        spans, events = [], 0
        for span in map(_Span._make, rows):
            if span.chosen:
                spans.append(span)
            if spans and (events := events + span.events) > _EVENTS_AT_ONCE:
                yield spans
                spans, events = [], 0
        if spans:
            yield spans

    def _walk(self, spans: list[_Span]) -> None:
        matched = Counter[int]()
        for table in TEXT_TABLES:
            for expression in self._expressions:
                rowids = self._snapshot.value(
                    f"SELECT json_group_array(rowid) FROM {table}(?) WHERE rowid BETWEEN ? AND ?",
                    (expression, spans[-1].rowid, spans[0].rowid + spans[0].events - 1),
                )
                matched.update(msgspec.json.decode(rowids))
        rowids = sorted(matched)
        for span in spans:
            hits = rowids[bisect_left(rowids, span.rowid) : bisect_left(rowids, span.rowid + span.events)]
            if span.plain:
                self._rows += len(hits)
                fewest = self._terms_needed(span)
                if fewest > len(self._expressions) or max(map(matched.__getitem__, hits), default=0) < fewest:
                    continue
                hits = [rowid for rowid in hits if matched[rowid] >= fewest]
            self._read({span.id + rowid - span.rowid: matched[rowid] for rowid in hits}, count=not span.plain)

    def _terms_needed(self, span: _Span) -> int:
        """Return how many terms an event of the span must have to reach the page."""
        if len(self._best) < self._limit:
            return 1
        last = self._best[-1]
        return -last.terms + (span.last_at < -last.at)

    def _read(self, matched: dict[int, int], *, count: bool) -> None:
        if not matched:
            return
        rows = self._snapshot.rows(
            f"""SELECT e.id, e.at, e.completeness, s.key FROM json_each(?) hit CROSS JOIN events e ON e.id = hit.value
                CROSS JOIN sessions s ON s.id = e.id >> {POSITION_BITS}
                WHERE {self._scope.sessions} AND NOT e.copied AND {self._scope.during("ifnull(e.at, e.near)")}""",
            (msgspec.json.encode(list(matched)).decode(),),
        )
        if count:
            self._rows += len(rows)
            self._undated += sum(at is None for _, at, _, _ in rows)
            self._incomplete.update(completeness for _, _, completeness, _ in rows if completeness)
        ranks = [_Rank(-matched[id_], 1 if at is None else -at, key, id_) for id_, at, _, key in rows]
        self._best = sorted(self._best + ranks)[: self._limit]


def _expressions(wanted: list[str], kinds: list[int]) -> list[str]:
    """Return an FTS5 expression for each term. A text's place is a term of its own, and tells its event's kind."""
    places = {place_of(kind, role, state) for kind in kinds for role in Role.names for state in State.names}
    if len(places) == len(Place.names):
        return [terms.phrase(term) for term in wanted]
    among = " OR ".join(terms.PLACE_TERMS[place] for place in places)
    return [f"{terms.phrase(term)} AND ({among})" for term in wanted] if places else []
