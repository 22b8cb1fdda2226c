"""A search ranks the events that have a question's words, reads the best, and says how each matches."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from typing import Literal, NamedTuple

from ...schemas import times
from ...schemas.errors import UsageError
from ...schemas.facts import Place
from ...schemas.search import MOST_HITS
from ..model.filters import Results, Subset
from ..model.sessions import Session, main_session, session_at
from ..store import events
from ..store.events import Event
from .lookup import HistoryLookup, Where
from .passages import Snippet, lacks_one_of, read_passage
from .question import Part, Question
from .ranking import Candidate, Ranking
from .searched import searched_text
from .words import Words

# The index cannot propose for bare punctuation, so such a search reads the newest texts for this long.
_SECONDS = 10
_EXACT_AT_ONCE, _EVENTS_OF_A_SESSION, _SHORT_TEXT = 3000, 3, 64 << 10
_READ_AT_ONCE = 2000
# Enough documents to tell that a word occurs, although a lookup for a tool lists only a part of those asked for.
_SOME = 50
_EVERY_PLACE = "prompts, answers, thinking, tool input and output"
Match = Literal["exact", "close", "partial"]


class Hit(NamedTuple):
    session: Session
    event: Event
    snippet: Snippet
    # No log has this text any more.
    only_in_archive: bool
    match: Match
    # The question's words that it lacks.
    missing: list[str]
    # For a sub-agent's hit, the session in which a person started it.
    parent: Session | None
    # The words are in the session's title, and the event is its first prompt.
    is_title: bool
    # It has the unfinished word only as the beginning of a longer one, while other texts have the word itself.
    is_completion: bool = False

    @property
    def position(self) -> int:
        return self.event.position

    @property
    def at(self) -> int | None:
        return self.event.at

    @property
    def place(self) -> str:
        return "title" if self.is_title else Place.names[self.event.place]

    @property
    def tool(self) -> str | None:
        return self.event.tool

    @property
    def fit(self) -> str:
        """This says for people how the hit matches. It is empty for an exact one."""
        lacking = f", without {', '.join(self.missing[:4])}" if self.missing else ""
        return "" if self.match == "exact" else self.match + lacking + (" and more" if self.missing[4:] else "")


class Hits(Results[Hit]):
    """These are a search's hits, with how it understood the question."""

    def __init__(self, hits: Iterable[Hit], total: int, words: Words, searched: str) -> None:
        super().__init__(hits, total, searched=searched)
        # For each word that was taken as misspelt, the word that was searched for too.
        self.corrections = {word.typed: word.correction for word in words.all if word.correction}
        self.unknown_words = words.names(word for word in words.all if not word.matches.total)
        # The words that were taken as a hint at the time, such as "last week".
        self.period = words.period.words if words.period else None

    @property
    def is_answered(self) -> bool:
        """Tell whether a hit is exact or close."""
        return any(hit.match != "partial" for hit in self)

    @property
    def remarks(self) -> list[str]:
        """These sentences say what a reader should know before the hits."""
        remarks = [f'Also searched for "{word}" in place of "{typed}".' for typed, word in self.corrections.items()]
        if self.period:
            remarks.append(f'Hits from "{self.period}" count for more.')
        if self and not self.is_answered:
            lacking = f" No text has: {', '.join(self.unknown_words)}." if self.unknown_words else ""
            remarks.append(f"Nothing matches well; these hits have only some of the words.{lacking}")
        return remarks


def search(subset: Subset, text: str, where: Where, limit: int, *, exact: bool = False, as_typed: bool = False) -> Hits:
    """Return the best sessions' best events. Where an exact hit exists, no partial one is returned."""
    question = Question(text, as_typed=as_typed)
    if not question.wanted and not question.unwanted:
        raise UsageError("There is nothing to search for.", "Give one or more words.")
    if not 1 <= limit <= MOST_HITS:
        raise UsageError(f"The limit must be from 1 to {MOST_HITS}.")
    typed, whole = question, Question(text)
    if (last := typed.unfinished) and _occurs_whole(subset, whole, where, last):
        question = whole
    page = _Page(subset, question, where, limit, only_exact=exact)
    places = ", ".join(Place.names[place] for place in where.places) or _EVERY_PLACE
    searched = searched_text(subset, places, tool=where.tool, file=where.file)
    chosen, total = page.fill()
    if question is whole and not page.gave_up:
        completed = partial(_Page, subset, typed, where, limit)
        chosen, total = _with_completions(chosen, total, completed, limit, only_exact=exact)
    if not chosen and not page.words.all and (period := page.words.period):
        since, until = (times.local_text(at)[:10] for at in (period.ranges[0][0], period.ranges[0][1] - 1))
        searched += f" For all that was done then: backlore list --since {since} --until {until}"
    hits = Hits(chosen, total + page.gave_up, page.words, searched)
    if page.gave_up:
        hits.is_incomplete, hits.searched = True, f"{searched} Time ran out before the oldest texts were read."
    return hits


def _occurs_whole(subset: Subset, whole: Question, where: Where, unfinished: Part) -> bool:
    expression = next(part.expression for part in whole.wanted if part.text == unfinished.text)
    return any(HistoryLookup(subset, whole, where).find([expression], _SOME).documents)


def _with_completions(
    hits: list[Hit], total: int, typed: "Callable[..., _Page]", limit: int, *, only_exact: bool
) -> tuple[list[Hit], int]:
    """Add the hits in which the last word goes on. They come last, unless only they have every word."""
    if not any(hit.match == "exact" for hit in hits):
        found, found_total = typed(only_exact=only_exact).fill()
        return (found, found_total) if any(hit.match == "exact" for hit in found) else (hits, total)
    if total > limit:
        return hits, total
    known, (found, found_total) = {hit.event.id for hit in hits}, typed(only_exact=True).fill()
    merged = [*hits, *(hit._replace(is_completion=True) for hit in found if hit.event.id not in known)]
    return merged[:limit], len(merged) + (found_total > len(found))


class _Page:
    """A page reads candidates in their order until it is full."""

    def __init__(self, subset: Subset, question: Question, where: Where, limit: int, *, only_exact: bool) -> None:
        self._snapshot, self._question, self._limit, self._only_exact = subset.snapshot, question, limit, only_exact
        self._lookup = lookup = HistoryLookup(subset, question, where)
        self._expressions = [part.as_it_stands for part in question.wanted if part.expression]
        # A pasted path is seldom known, and ruling it out alone is much cheaper than looking all the words up together.
        paths = [part.expression for part in question.wanted if part.expression and "/" in part.text]
        self._exact = lookup.find(paths[:1] or self._expressions, _EXACT_AT_ONCE)
        if paths and self._exact.total:
            self._exact = lookup.find(self._expressions, _EXACT_AT_ONCE)
        self.words = Words(question, lookup, only_exact=only_exact)
        self._ranking = Ranking(self._snapshot, lookup, self.words, where, self._exact)
        self._share = limit + 1 if subset.filters.session else _EVENTS_OF_A_SESSION
        self._hits: dict[Candidate, Hit | None] = {}
        self._sessions: dict[int, tuple[Session, Session | None]] = {}
        self._deadline, self.gave_up = time.monotonic() + _SECONDS, False

    def fill(self) -> tuple[list[Hit], int]:
        """Return the hits, and a number that is greater than theirs if there are more."""
        ranking, limit = self._ranking, self._limit
        older = self._lookup.older(self._expressions, self._exact, _EXACT_AT_ONCE)
        proposed = chain(ranking.in_order(self._share, only_exact=True), ranking.further_exact(older))
        chosen = exact = self._first(proposed, {"exact"})
        if not (self._only_exact or (self._question.wants_literal_first and len(exact) > limit)):
            others = ranking.in_order(self._share, only_exact=False)
            others = filter(self._may_be_close, others) if exact else others
            ranked = self._first(islice(others, 3 * limit + 20), {"close", "exact" if exact else "partial"})
            # Exact hits all stay on the page if they fit, and else keep half of it.
            chosen = [*exact[: limit if len(exact) <= limit else (limit + 1) // 2], *ranked, *exact]
        distinct: dict[int, Candidate] = {}
        for candidate in chosen:
            distinct.setdefault(candidate.event, candidate)
        return self._in_order(list(distinct.values())[:limit]), len(distinct)

    def _in_order(self, chosen: list[Candidate]) -> list[Hit]:
        """Keep a session's hits together, and put the sessions that have only partial ones last."""
        hits = {candidate: hit for candidate in chosen if (hit := self._hits[candidate])}
        answered = {candidate.main for candidate, hit in hits.items() if hit.match != "partial"}
        is_literal_first = self._question.wants_literal_first

        def rank(one: Candidate) -> tuple[object, ...]:
            of_session = (
                one.main in answered,
                self._ranking.scores.get(one.main, 0),
                self._ranking.newest(one),
                one.main,
            )
            return is_literal_first and hits[one].match == "exact", *of_session, hits[one].match != "partial", one

        return [hits[candidate] for candidate in sorted(hits, key=rank, reverse=True)]

    def _first(self, candidates: Iterable[Candidate], wanted: set[Match]) -> list[Candidate]:
        """Return the first candidates that match in a wanted way, one more than the page holds.

        They are read in batches, each in the archive's order, so that a block is unpacked once for all its texts.
        """
        found, tried, waiting = list[Candidate](), 0, iter(candidates)
        while (lacking := self._limit + 1 - len(found)) > 0 and not self.gave_up:
            # As many as it takes if they fit as seldom as those before.
            likely = lacking * (tried + 1) // (len(found) + 1)
            if not (batch := list(islice(waiting, min(likely, _READ_AT_ONCE)))):
                break
            tried += len(batch)
            kept = self._read_together(batch, lacking, only_exact=wanted == {"exact"})
            fitting = (one for one in batch if one in kept and (hit := self._hit(one)) and hit.match in wanted)
            found += islice(fitting, lacking)
        return found

    def _read_together(self, batch: list[Candidate], most: int, *, only_exact: bool) -> set[Candidate]:
        """Return the candidates that may fit, and make hits of up to so many while their blocks are at hand."""
        kept = {one for one in batch if one in self._hits}
        for one in sorted(set(batch) - kept, key=attrgetter("event")):
            if time.monotonic() > self._deadline:
                self.gave_up = True
                break
            if not (only_exact and self._lacks_a_literal(one)):
                kept.add(one)
                if (most := most - 1) >= 0:
                    self._hit(one)
        return kept

    def _hit(self, candidate: Candidate) -> Hit | None:
        if candidate not in self._hits:
            self._hits[candidate] = self._read(candidate)
        return self._hits[candidate]

    def _lacks_a_literal(self, candidate: Candidate) -> bool:
        """Rule out a short text as an exact hit, at a fraction of the cost of choosing its passage."""
        literals = [part for part in self._question.wanted if part.literal]
        event = events.event_at(self._snapshot, candidate.event) if literals else None
        if not event or (event.size or 0) > _SHORT_TEXT:
            return False
        return lacks_one_of("".join(events.content_of(self._snapshot, event).texts()), literals)

    def _may_be_close(self, one: Candidate) -> bool:
        return self._ranking.is_exact(one) or self.words.are_close(one.bits, self._ranking.talked[one.main])

    def _read(self, candidate: Candidate) -> Hit | None:
        snapshot, may_be_exact = self._snapshot, self._ranking.is_exact(candidate)
        condition = " AND ".join(["e.id = ?", *self._lookup.of_event])
        if not (found := list(events.select_events(snapshot, condition, (candidate.event,)))):
            return None
        [event] = found
        if event.session not in self._sessions:
            main = main_session(snapshot, session := session_at(snapshot, event.session))
            self._sessions[event.session] = session, None if main == session else main
        session, parent = self._sessions[event.session]
        texts = [session.title] if candidate.is_title else events.content_of(snapshot, event).texts()
        if not (passage := read_passage(texts, self._question, self.words, candidate.bits, exact=may_be_exact)):
            return None
        # A message is about one thing, but a tool's text counts only with the words that stand together.
        is_talk = event.place <= Place.ANSWER
        bits, talked = (candidate.bits, self._ranking.talked[candidate.main]) if is_talk else (passage.bits, None)
        unconfirmed = self.words.to_confirm & ~passage.bits
        bits &= ~unconfirmed
        match: Match = "close" if not unconfirmed and self.words.are_close(bits, talked) else "partial"
        if may_be_exact and passage.has_literals:
            match, bits = "exact", -1
        elif not self.words.all:
            return None
        missing = self.words.names(self.words.among(~bits))
        is_lost = snapshot.is_only_in_archive(event.session, event.source)
        return Hit(session, event, passage.snippet, is_lost, match, missing, parent, candidate.is_title)
