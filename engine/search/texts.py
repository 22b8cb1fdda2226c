"""This module searches texts that the index does not have, such as the board's, in the same way as the history."""

from collections.abc import Iterable
from contextlib import closing

from ...schemas.facts import Place
from ..store import database, terms
from .lookup import Lookup
from .passages import read_passage
from .question import Question
from .words import Words


def fitting_texts(texts: Iterable[str], asked: str) -> set[int]:
    """Return the numbers, from 0, of the texts that are an exact or a close hit."""
    question = Question(asked)
    with closing(database.scratch()) as db:
        db.execute("CREATE VIRTUAL TABLE prose_text USING fts5(terms, text UNINDEXED, tokenize=ascii)")
        rows = ((number, terms.document(text, text.encode(), Place.PROMPT), text) for number, text in enumerate(texts))
        db.executemany("INSERT INTO prose_text (rowid, terms, text) VALUES (?, ?, ?)", rows)
        words = Words(question, lookup := Lookup(db, question))
        expressions = [part.expression for part in question.wanted if part.expression]
        exact = lookup.find(expressions or [terms.PLACE_TERMS[Place.PROMPT]], 0).documents[0]

        def fits(number: int) -> bool:
            bits = sum(1 << n for n, word in enumerate(words.all) if number in word.matches.documents[0])
            if not (number in exact or words.are_close(bits, 0)):
                return False
            text = db.execute("SELECT text FROM prose_text WHERE rowid = ?", (number,)).get
            passage = read_passage([text], question, words, bits, exact=number in exact)
            return bool(passage and ((number in exact and passage.has_literals) or words.are_close(bits, 0)))

        return set(filter(fits, exact.union(*(word.matches.documents[0] for word in words.all))))
