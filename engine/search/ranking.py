"""This module ranks the sessions and the events that have a question's words. It reads the index, and no text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import msgspec

from ...schemas.facts import POSITION_BITS, SPAN_BITS, Place, Scope
from ...schemas.times import DAY
from ..model.sessions import OF_SESSION
from ..store.rollups import TEXT_MARKS
from ..store.snapshot import LISTED, TITLE, Snapshot
from ..store.text_writer import TEXT_TABLES
from .lookup import HistoryLookup, Matches, Where, any_of
from .passages import Text
from .words import Word, Words

# What a word counts for in each place, and the size in bytes of a usual text there.
_PLACES = {
    Place.PROMPT: (1.0, 300),
    Place.ANSWER: (0.75, 500),
    Place.SUMMARY: (0.5, 3000),
    Place.ERROR: (0.65, 1500),
    Place.THINKING: (0.5, 600),
    Place.INPUT: (0.5, 600),
    Place.OUTPUT: (0.35, 1500),
    Place.CONTEXT: (0.25, 1500),
}
# How much a longer text counts less, from 0 to 1.
_LENGTH = 0.3
# Factors for an event's score.
_SUBAGENT, _EXACT, _IN_PERIOD, _NEAR_PERIOD = 0.8, 1.15, 1.8, 1.3
# What a session's second-best event, and its talk as a whole, add to its best event.
_SECOND_BEST, _WHOLE_TALK = 0.25, 0.6
# For the talk as a whole, these are BM25's k1 and b.
_SATURATION, _SESSION_LENGTH = 1.2, 0.75
# Of prompts and answers, and of other text: how many documents are compared, and how many of them are scored.
_COMPARED, _SCORED = (4000, 2500), (1200, 500)
_TITLES = 300
_MESSAGE_TERMS = 5
_BY_SCORE = attrgetter("score", "document")
_OFFSET = (1 << SPAN_BITS) - 1


class Candidate(msgspec.Struct, frozen=True, order=True, gc=False):
    """A candidate is an event that has some of the words. Of two equal ones, the newer is greater."""

    score: float
    document: int
    event: int
    # The words that it has.
    bits: int
    # The session in which a person talked: for a sub-agent's event, its parent.
    main: int
    # Only the session's title has the words, and the event is its first prompt.
    is_title: bool = False


class _Span(NamedTuple):
    first_event: int
    main: int
    marks: str
    factor: float


class Ranking:
    """A session scores by its best events, and by the words that its title, prompts and answers have together."""

    def __init__(self, snapshot: Snapshot, lookup: HistoryLookup, words: Words, where: Where, exact: Matches) -> None:
        self._snapshot, self._lookup, self._words, self._where = snapshot, lookup, words, where
        self._weights = {
            mark: _PLACES[place][0] / (1 - _LENGTH + _LENGTH * (size / _PLACES[place][1]) ** 0.5)
            for mark, (place, size) in TEXT_MARKS.items()
            if place in (where.places or _PLACES)
        }
        # The number of texts in each session that has a candidate.
        self._lengths: dict[int, int] = {}
        # When the latest text of each session that has a candidate was written.
        self._times: dict[int, int] = {}
        self._needed = sum(1 << n for n, word in enumerate(words.all) if word.needed)
        self.exact = exact.documents[0] | exact.documents[1]
        prose, other = (
            self._score(self._worthiest(table, exact.documents[table])) for table in range(len(TEXT_TABLES))
        )
        prose += self._titles()
        self._by_session = defaultdict[int, list[Candidate]](list)
        for candidate in sorted(prose + other, key=_BY_SCORE, reverse=True):
            self._by_session[candidate.main].append(candidate)
        # For each session, the words of its title, prompts and answers.
        self.talked: defaultdict[int, int] = defaultdict(int)
        self.scores = self._session_scores(prose)

    def in_order(self, share: int, *, only_exact: bool) -> Iterator[Candidate]:
        """Yield the best few events of each session, the best session first, and then all others."""
        rest = []
        for main in sorted(
            self.scores,
            key=lambda main: (self.scores[main], self._times[main], self._by_session[main][0]),
            reverse=True,
        ):
            own = self._by_session[main]
            own = [candidate for candidate in own if self.is_exact(candidate)] if only_exact else own
            shown = sum(candidate.score >= own[0].score / 2 for candidate in own[:share])
            yield from own[:shown]
            rest += own[shown:]
        yield from sorted(rest, reverse=True)

    def newest(self, candidate: Candidate) -> int:
        """Return a number that settles a tie between sessions in favour of the newer."""
        return self._times[candidate.main]

    def is_exact(self, candidate: Candidate) -> bool:
        """Tell whether the index proposes an event as an exact hit."""
        return candidate.document in self.exact and not candidate.is_title

    def further_exact(self, older: Iterable[list[int]]) -> Iterator[Candidate]:
        """Yield the exact matches that were too many to be ranked with the others, a batch at a time."""
        scored = {candidate.document for own in self._by_session.values() for candidate in own}
        unscored = sorted(self.exact - scored, reverse=True)
        for batches in ((unscored[n : n + 1000] for n in range(0, len(unscored), 1000)), older):
            for batch in batches:
                self.exact.update(batch)
                yield from sorted(self._score({self._needed: set(batch)}), reverse=True)

    def _worthiest(self, table: int, exact: set[int]) -> dict[int, set[int]]:
        """Return a table's documents that are worth scoring, by the words that they have."""
        compared, rare = self._compared(table, exact)
        older = {} if table and self._is_newest_output_enough else self._older_beside(rare, table, len(compared))
        groups = {0: compared - exact} | {self._needed: compared & exact if self._needed else compared}
        for n, word in enumerate(self._words.all):
            having = word.matches.documents[table]
            having = having.union(older[word]) if word in older else having
            for bits, group in list(groups.items()):
                if not bits >> n & 1 and (both := group & having):
                    group -= both
                    groups.setdefault(bits | 1 << n, set()).update(both)
        chosen, room = {}, _SCORED[table]
        for bits in sorted(groups, key=self._words.worth, reverse=True):
            if room > 0:
                chosen[bits] = _newest(groups[bits], room)
                room -= len(chosen[bits])
        return chosen

    @property
    def _is_newest_output_enough(self) -> bool:
        """Tell whether older tool text need not be looked through for the common words.

        It seldom answers a whole question, and adds little once every occurrence of a pasted message is known.
        """
        messages = [run.matches for run in self._words.runs[:1] if len(run.spellings[0].split()) >= _MESSAGE_TERMS]
        return self._words.is_asked or any(found.documents[1] and not found.cut_at[1] for found in messages)

    def _older_beside(self, rare: list[Word], table: int, most: int) -> dict[Word, list[int]]:
        """Return for each common word the documents of the rarest ones that have it, but were too old to be listed."""
        cuts = {word: cut for word in self._words.all if word.needed and (cut := word.matches.cut_at[table])}

        def beside(anchors: list[Word], words: Collection[Word]) -> list[int]:
            if not (anchors and words):
                return []
            expressions = [*(word.expression for word in words), any_of([word.expression for word in anchors])]
            before = max(cuts[word] for word in words)
            return self._lookup.newest(list(TEXT_TABLES)[table], expressions, most, before, are_few=True)

        # A phrase is slow to look up again. One that only adds to the rank, such as a file's name, is asked for once.
        slow = [word for word in rare[:2] if not word.needed and " " in word.spellings[0]]
        with_all, quick = beside(slow, cuts), [word for word in rare[:2] if word not in slow]
        return {word: beside(quick, [word]) + with_all for word in cuts} if rare else {}

    def _compared(self, table: int, exact: set[int]) -> tuple[set[int], list[Word]]:
        """Return all documents of the rarest words with the best of the others, and those words."""
        room = _COMPARED[table]
        compared, rare, common = set(exact), [], list[set[int]]()
        for word in sorted(self._words.all, key=lambda word: word.matches.total):
            documents = word.matches.documents[table]
            if len(documents) + len(compared) <= room and not word.matches.cut_at[table]:
                compared |= documents
                # A run's documents are already known to have its words, and a long phrase is slow to look up again.
                rare += [word] if documents and word not in self._words.runs else []
            elif word.needed and (both := documents & common[-1] if common else documents):
                common.append(both)
        # Of the documents that have only common words, those with the most come first.
        wanted = _SCORED[table]
        for documents in reversed(common):
            if wanted > 0:
                compared |= (more := _newest(documents - compared, wanted))
                wanted -= len(more)
        return compared, rare

    def _score(self, groups: dict[int, set[int]]) -> list[Candidate]:
        spans, weights, exact, scored = self._spans(chain(*groups.values())), self._weights, self.exact, []
        for bits, documents in groups.items():
            worth = self._words.worth(bits)
            for document in documents:
                offset = document & _OFFSET
                if (span := spans.get(document >> SPAN_BITS)) and (weight := weights.get(span.marks[offset])):
                    score = weight * span.factor * worth * (_EXACT if document in exact else 1)
                    scored.append(Candidate(score, document, span.first_event + offset, bits, span.main))
        return scored

    def _spans(self, documents: Iterable[int]) -> dict[int, _Span]:
        """Return by their slots the documents' spans that the filters leave."""
        slots, spans = sorted({document >> SPAN_BITS for document in documents}), {}
        for slot, first, at, marks, length, parent in self._snapshot.rows(
            f"""SELECT p.slot, p.id, p.last_at, t.marks, s.searchable_events, iif(s.scope = {Scope.SUBAGENT},
                    (SELECT id FROM sessions up WHERE up.key = s.parent_key AND up.eligibility = s.eligibility), 0)
                FROM json_each(?) slots CROSS JOIN spans p ON p.slot = slots.value
                CROSS JOIN sessions s ON s.id = p.id >> {POSITION_BITS} CROSS JOIN span_texts t ON t.id = p.id
                WHERE {" AND ".join([LISTED, *self._lookup.of_span])}""",
            (msgspec.json.encode(slots).decode(),),
        ):
            self._lengths[session := first >> POSITION_BITS] = length
            self._times[parent or session] = max(self._times.get(parent or session, 0), at or 0)
            spans[slot] = _Span(first, parent or session, marks, self._timeliness(at) * (_SUBAGENT if parent else 1))
        return spans

    def _timeliness(self, at: int | None) -> float:
        """Favour the period that the question names, and the days around it, since people's dates are rough."""
        if not (period := self._words.period) or at is None:
            return 1
        distance = min(max(start - at, at - end) for start, end in period.ranges)
        return _IN_PERIOD if distance <= 0 else _NEAR_PERIOD if distance < 7 * DAY else 1

    def _titles(self) -> list[Candidate]:
        """Return the first prompt of each session whose own title has a word."""
        words = [word for word in self._words.all if word.needed]
        if not words or self._where != Where() or self._lookup.is_strict:
            return []
        rarest = sorted(words, key=lambda word: -word.weight)[:4]
        starts = {spelling.split()[0][:4] for word in rarest for spelling in word.spellings}
        rows = self._snapshot.rows(
            f"""WITH titled AS MATERIALIZED (
                    SELECT {TITLE} AS named, (SELECT (s.id << {POSITION_BITS}) + prompt FROM turns
                                   WHERE id {OF_SESSION} AND prompt NOT NULL AND NOT copied) AS event
                    FROM sessions s WHERE named NOT NULL AND ({" OR ".join(["named LIKE ?"] * len(starts))})
                    ORDER BY ended_at DESC, key LIMIT {_TITLES})
                SELECT named, event, p.slot, p.id
                FROM titled CROSS JOIN spans p ON p.id = (SELECT max(id) FROM spans WHERE id <= event)""",
            [f"%{start}%" for start in starts],
        )
        documents = {(slot << SPAN_BITS) + event - first: (title, event) for title, event, slot, first in rows}
        spans, found = self._spans(documents), []
        for document, (title, event) in documents.items():
            if (span := spans.get(document >> SPAN_BITS)) and (bits := Text(title).words(self._words)):
                score = span.factor * self._words.worth(bits)
                found.append(Candidate(score, document, event, bits, span.main, is_title=True))
        return found

    def _session_scores(self, prose: list[Candidate]) -> dict[int, float]:
        # How strongly each session's prompts and answers have each set of words.
        strengths = defaultdict[int, defaultdict[int, float]](lambda: defaultdict(float))
        for candidate in prose:
            strengths[candidate.main][candidate.bits] += candidate.score / self._words.worth(candidate.bits)
            self.talked[candidate.main] |= candidate.bits
        usual = sum(self._lengths.values()) / (len(self._lengths) or 1) or 1
        scores, among = {}, self._words.among
        for main, (best, *others) in self._by_session.items():
            of_word = defaultdict(float)
            for bits, strength in strengths.get(main, {}).items():
                for word in among(bits):
                    of_word[word] += strength
            half = _SATURATION * (1 - _SESSION_LENGTH + _SESSION_LENGTH * self._lengths.get(main, usual) / usual)
            talk = sum(word.weight * strength / (strength + half) for word, strength in of_word.items())
            scores[main] = best.score + _SECOND_BEST * (others[0].score if others else 0) + _WHOLE_TALK * talk
        return scores


def _newest(documents: set[int], most: int) -> set[int]:
    return documents if len(documents) <= most else set(sorted(documents)[-most:])
