"""`insights evidence TURN-KEY` gives one active turn and a page of its facts, without their content."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from .....schemas import turn_reports as wire
from .....schemas.errors import BackloreError
from .....schemas.facts import POSITION_MASK, Kind, Lifecycle, Scope, SourceState, State, Strength
from .....schemas.times import utc_text
from ....query.cursors import Cursors
from ....store import keys, revisions
from ....store.events import Event, select_events
from ....store.metadata import metadata_of
from ....store.revisions import BASE
from ....store.snapshot import Snapshot
from .turns import ACTIVE_TURN, REPORTED_SESSION, SESSION_OF_TURN
from .usage import Capability

_PAYLOADS: dict[int, Any] = {
    Kind.VISIBLE_MESSAGE: wire.MessageFact,
    Kind.CAPABILITY_INVOCATION: wire.InvocationFact,
    Kind.CAPABILITY_RESULT: wire.ResultFact,
    Kind.SKILL_CATALOG_ENTRY: wire.CatalogFact,
    Kind.SKILL_LOAD: wire.SkillLoadFact,
    Kind.TURN_LIFECYCLE: wire.LifecycleFact,
    Kind.PROVIDER_STATUS: wire.StatusFact,
}
# A catalog entry or a rollback occurs in no turn, and a rollback is linked only to the turns that it undid.
_IN_TURN = f"""kind IN {tuple(_PAYLOADS)} AND kind != {Kind.SKILL_CATALOG_ENTRY}
               AND detail ->> 'statusKind' IS NOT 'thread-rolled-back'"""
# The catalog entry behind the inferred skill load `u`.
_CATALOG_ENTRY = f"""iif(u.strength = {Strength.INFERRED}, (
    SELECT c.id FROM events c WHERE c.id BETWEEN :base AND u.id AND +c.kind = {Kind.SKILL_CATALOG_ENTRY}
    AND +c.tool = u.tool ORDER BY c.id DESC LIMIT 1), NULL)"""
_EVENTS, _USES = 0, 1
# An entry's place in the order: events before uses, each by id, which is the order of their keys.
Entries = Iterator[tuple[tuple[int, int], wire.EventEntry | wire.UseEntry]]


class _Turn(NamedTuple):
    id: int
    last_id: int
    base: int
    prompt: int
    next_turn: int | None
    previous_turn: int | None
    session_key: str
    provider: str

    def key(self, position: int) -> str:
        return keys.row_key("turn", self.session_key, position)


def run_turn_evidence(
    snapshot: Snapshot, turn_key: str, revision: str, limit: int, cursor: str | None
) -> wire.TurnEvidenceResponse:
    cursors = Cursors(snapshot, "turn-evidence", (turn_key, revision, limit))
    part, after = cursors.resume(cursor) or (_EVENTS, 0)
    turn = _find(snapshot, turn_key)
    facts = _facts(snapshot, turn)
    if facts.revision != revision:
        raise BackloreError(
            "The turn has changed since that revision.",
            "Repeat the search or query that gave the turn, and use its new revision.",
            code="TS_INSIGHTS_TURN_CHANGED",
        )
    entries = _uses(snapshot, turn, after if part == _USES else 0)
    if part == _EVENTS:
        entries = chain(_events(snapshot, turn, after), entries)
    page = list(islice(entries, limit + 1))
    return wire.TurnEvidenceResponse(
        format="threadshare-insights-evidence@v1",
        snapshot=snapshot.identity,
        source_freshness="not-evaluated",
        turn=facts,
        entries=[entry for _, entry in page[:limit]],
        next_cursor=cursors.issue(page[limit - 1][0]) if len(page) > limit else None,
    )


def _find(snapshot: Snapshot, turn_key: str) -> _Turn:
    neighbour = "(SELECT n.id FROM turns n WHERE n.id BETWEEN {} AND n.prompt IS NOT NULL ORDER BY n.id {} LIMIT 1)"
    row = snapshot.value(
        f"""
        SELECT t.id, t.last_id, {BASE}, {BASE} + t.prompt,
               {neighbour.format(f"t.id + 1 AND {BASE} + {POSITION_MASK}", "ASC")},
               {neighbour.format(f"{BASE} AND t.id - 1", "DESC")}, s.key, s.provider
        FROM turns t CROSS JOIN {SESSION_OF_TURN} WHERE t.id = ? AND {ACTIVE_TURN} AND {REPORTED_SESSION}
        """,
        (snapshot.locate("turn", turn_key),),
    )
    if not row:
        raise BackloreError(
            "No active turn has that key: the turn is unknown, hidden or rolled back.",
            "Take the key from `backlore insights search`, or read the turn with `insights evidence --request`.",
        )
    return _Turn(*row)


def _facts(snapshot: Snapshot, turn: _Turn) -> wire.TurnFacts:
    size = f"(SELECT size FROM events WHERE id = {BASE} + t.{{}})"
    revision, problem, answer, at, terminal, source_state, problem_cut, answer_cut = snapshot.value(
        f"""
        SELECT {revisions.turn_revision("t")}, x.problem, unpacked(x.final_answer), t.at, t.terminal, s.source_state,
               {size.format("prompt")} > octet_length(x.problem),
               {size.format("answer")} > octet_length(unpacked(x.final_answer))
        FROM turns t CROSS JOIN {SESSION_OF_TURN} CROSS JOIN turn_texts x ON x.id = t.id WHERE t.id = ?
        """,
        (turn.id,),
    )
    cuts = {"final-answer-excerpt": answer_cut, "problem-text": problem_cut}
    return wire.TurnFacts(
        turn_key=turn.key(turn.id),
        revision=revision,
        problem_text=problem,
        final_answer_excerpt=answer or "",
        observed_timestamp=None if at is None else utc_text(at),
        next_user_boundary=turn.next_turn is not None,
        provider_terminal=Lifecycle.names.get(terminal),
        observed_eof_closed=turn.next_turn is None and answer is not None and source_state != SourceState.PARTIAL,
        fact_truncation=[flag for flag, cut in cuts.items() if cut],
    )


def _events(snapshot: Snapshot, turn: _Turn, after: int) -> Entries:
    """Yield the turn's events, its uses' late results and catalog entries, and the prompt that follows it."""
    wanted = f"""e.id > :after AND e.id IN (
        SELECT id FROM events WHERE id BETWEEN :id AND :last_id AND {_IN_TURN}
        UNION SELECT :base + u.result FROM uses u WHERE u.id BETWEEN :id AND :last_id
        UNION SELECT {_CATALOG_ENTRY} FROM uses u WHERE u.id BETWEEN :id AND :last_id
        UNION SELECT :base + prompt FROM turns WHERE id = :next_turn
    ) ORDER BY e.id"""
    for event in select_events(snapshot, wanted, turn._asdict() | {"after": after}):
        outside = event.turn is None or event.kind in (Kind.TURN_LIFECYCLE, Kind.SKILL_CATALOG_ENTRY)
        fact = wire.EventFact(
            occurred_turn_key=None if outside else turn.key(event.turn or 0),
            linked_turns=_links(turn, event),
            origin_scope=Scope.names[event.scope],
            observed_timestamp=None if event.at is None else utc_text(event.at),
            payload=_payload(snapshot, event),
        )
        yield (_EVENTS, event.id), wire.EventEntry(fact)


def _links(turn: _Turn, event: Event) -> list[wire.LinkedTurn]:
    if event.kind == Kind.TURN_LIFECYCLE:
        return [wire.LinkedTurn(turn.key(turn.id), "lifecycle")]
    if event.id == turn.prompt:
        followed, opened = turn.previous_turn, turn.id
    elif event.kind == Kind.VISIBLE_MESSAGE and event.id > turn.last_id and turn.next_turn:
        followed, opened = turn.id, turn.next_turn
    else:
        return []
    boundary = wire.LinkedTurn(turn.key(opened), "boundary")
    return [boundary] if followed is None else [wire.LinkedTurn(turn.key(followed), "follow-up"), boundary]


def _payload(snapshot: Snapshot, event: Event) -> wire.EventPayload:
    """Return the part of the event's metadata that its kind shows here."""
    shape, metadata = _PAYLOADS[event.kind], metadata_of(snapshot, event)
    return shape(*map(metadata.get, shape.__struct_encode_fields__))


def _uses(snapshot: Snapshot, turn: _Turn, after: int) -> Entries:
    bindings = turn._asdict() | {"after": after}
    earlier = snapshot.value("SELECT count(*) FROM uses WHERE id BETWEEN :id AND :after", bindings)
    rows = snapshot.db.execute(
        f"""
        SELECT u.id, u.kind, u.tool, u.scope, u.state, u.strength, u.result, {_CATALOG_ENTRY}
        FROM uses u WHERE u.id BETWEEN max(:id, :after + 1) AND :last_id ORDER BY u.id
        """,
        bindings,
    )
    for ordinal, (id_, kind, tool, scope, state, strength, result, catalog_entry) in enumerate(rows, earlier):
        evidence = {"corroboration": catalog_entry, "invocation": id_, "result": result}
        fact = wire.UseFact(
            *Capability(turn.provider, kind, tool).described,
            turn_ordinal=str(ordinal),
            origin_scope=Scope.names[scope],
            terminal_state=State.names[state],
            strength=Strength.names[strength],
            evidence_roles=[role for role, event in evidence.items() if event is not None],
        )
        yield (_USES, id_), wire.UseEntry(fact)
