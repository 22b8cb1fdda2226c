"""`solution-recall@1`: where a text occurred before, how that turn ended, and whether the same call passed later."""

from typing import Any

from ...schemas.errors import RequestInvalid, UsageError
from ...schemas.facts import Kind, State
from ...schemas.recipe_items import Recollection, SubsequentSuccess
from ..store import events, keys, revisions
from ..store.events import Event
from ..store.snapshot import Snapshot
from .base import Answer, Asked, Recipe, Scope, derived
from .entries import Turns, events_at, evidence_of, id_beside, timestamp
from .ranked_matches import RankedMatches
from .tables import Names, Table, moment


def _run(scope: Scope) -> Answer:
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
            final_answer=_final_answer(snapshot, event),
            subsequent_success=_success_after(snapshot, event),
            evidence=evidence_of(event),
            **turns.of(event),
        )
        for event in events_at(snapshot, matches.best)
    ]
    return Answer(items, matches.counted.rows, matches.counted)


def _final_answer(snapshot: Snapshot, event: Event) -> str | None:
    if event.turn is None:
        return None
    return snapshot.value("SELECT final_answer FROM turn_texts WHERE id = ?", (id_beside(event, event.turn),))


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


def _ask(asked: Asked, request: dict[str, Any]) -> None:
    if not asked.text:
        raise UsageError("solution-recall needs the words to look for.", "Put them after the recipe's name.")
    request["filters"]["text"] = asked.text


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
    ask=_ask,
    example="connection pool timeout",
)
