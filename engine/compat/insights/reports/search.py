"""`insights search` finds turns by their prompt and by the names of the tools and skills that they used."""

from msgspec import UNSET, structs

from .....schemas import turn_reports as wire
from .....schemas.errors import RequestInvalid, TooBroad
from .....schemas.facts import POSITION_BITS, CapabilityKind, State
from .....schemas.report_requests import SearchFilters, SearchOrder, SearchRequest
from .....schemas.times import DAY, utc_text
from ....query.registry import CLOSURES, OUTCOMES, QUIESCENCE_SECONDS
from ....search.matches import require_short
from ....store import keys, revisions
from ....store.snapshot import Snapshot
from .paths import RANKED_TURNS, Match, evidence_paths
from .ranking import Ranking
from .turns import CLOSURE, OUTCOME, SESSION_OF_TURN, TURNS_BY_SPAN, USE_OF_TURN, DedupeGroups, TurnSet, codes_of

_SCORED_TURNS = 300
_MOST_BY_TIME = 10_000
_EXCERPT_BYTES = 512
_TURN_KEY = keys.row_key_sql("turn", "t.id")


def run_search(snapshot: Snapshot, request: SearchRequest) -> wire.SearchResponse:
    order, turns = _checked_order(request), _turn_set(snapshot, request.filters)
    if request.query is UNSET:
        total, matches = _newest(snapshot, turns)
    elif order == "relevance":
        total, matches = _most_relevant(snapshot, turns, Ranking(snapshot, request.query))
    else:
        total, matches = _newest_hits(snapshot, turns, Ranking(snapshot, request.query))
    groups = DedupeGroups(snapshot)
    return wire.SearchResponse(
        format="threadshare-insights-search@v1",
        snapshot=snapshot.identity,
        source_freshness="not-evaluated",
        versions=wire.SearchVersions(projection=2, analyzer=1, ranker=1),
        closure_evaluated_at=utc_text(snapshot.clock),
        quiescence_seconds=QUIESCENCE_SECONDS,
        order_by=order,
        total_match_count=str(total),
        results=[_result(snapshot, match, groups) for match in matches[: request.limit]],
        evidence_paths=evidence_paths(snapshot, matches, groups, request.path_limit),
    )


def _checked_order(request: SearchRequest) -> SearchOrder:
    if request.query is UNSET:
        if request.order_by == "relevance":
            raise RequestInvalid("The order `relevance` needs a `query`.")
        if not any(structs.astuple(request.filters)):
            raise RequestInvalid("A search needs a `query`, or at least one filter.")
        return "observed-desc"
    require_short(request.query)
    if not request.query.strip():
        raise RequestInvalid("`query` is blank.")
    after, before = request.filters.bounds
    if request.order_by == "observed-desc" and (after is None or before is None or before - after > 366 * DAY):
        raise RequestInvalid("A `query` in the order `observed-desc` needs both time bounds, at most 366 days apart.")
    return request.order_by or "relevance"


def _turn_set(snapshot: Snapshot, filters: SearchFilters) -> TurnSet:
    turns = TurnSet(snapshot, filters, *filters.bounds)
    turns.of_session += turns.among("s.key", filters.session_keys)
    turns.of_turn += turns.among(OUTCOME, codes_of(OUTCOMES, filters.result_evidence))
    states = turns.among("+u.state", codes_of(State.names, filters.capability_terminal_states))
    wanted = {CapabilityKind.TOOL: filters.tool_capability_keys, CapabilityKind.SKILL: filters.skill_capability_keys}
    for kind, capability_keys in wanted.items():
        if named := turns.among("capability_key(s.provider, u.kind, u.tool)", capability_keys):
            use = " AND ".join([USE_OF_TURN, f"+u.kind = {kind}", *states, *named])
            turns.of_turn.append(f"EXISTS (SELECT 1 FROM uses u WHERE {use})")
    return turns


def _newest(snapshot: Snapshot, turns: TurnSet) -> tuple[int, list[Match]]:
    source = f"FROM {TURNS_BY_SPAN} WHERE {turns.where}"
    rows = snapshot.rows(
        f"SELECT t.id, {_TURN_KEY}, t.at {source} ORDER BY t.at DESC, 2 LIMIT {RANKED_TURNS}", turns.bindings
    )
    return snapshot.value(f"SELECT count(*) {source}", turns.bindings), [Match(*row) for row in rows]


def _hits(turns: TurnSet, ranking: Ranking) -> str:
    """Return FROM and WHERE for the turns `t` that match and pass the filters, with their rows `h` of the hits."""
    return f"""FROM {ranking.hits} h CROSS JOIN turns t ON t.id = h.id CROSS JOIN {SESSION_OF_TURN}
               WHERE {" AND ".join([*turns.of_session, *turns.of_turn])}"""


def _newest_hits(snapshot: Snapshot, turns: TurnSet, ranking: Ranking) -> tuple[int, list[Match]]:
    sql = f"SELECT t.id, {_TURN_KEY}, t.at {_hits(turns, ranking)} LIMIT {_MOST_BY_TIME + 1}"
    matches = [Match(*row) for row in snapshot.rows(sql, turns.bindings)]
    if len(matches) > _MOST_BY_TIME:
        raise TooBroad(f"The query matches more than {_MOST_BY_TIME:,} turns, too many to order by time.")
    return len(matches), sorted(matches, key=lambda match: (-match.at, match.key))


def _most_relevant(snapshot: Snapshot, turns: TurnSet, ranking: Ranking) -> tuple[int, list[Match]]:
    hits = _hits(turns, ranking)
    best = f"SELECT t.id, {_TURN_KEY}, t.at, h.terms {hits} ORDER BY h.score DESC, s.key, t.id LIMIT {_SCORED_TURNS}"
    matches = []
    for rank, (turn, key, at, terms) in enumerate(snapshot.rows(best, turns.bindings), 1):
        problem = snapshot.value("SELECT problem FROM turn_texts WHERE id = ?", (turn,))
        matches.append(Match(turn, key, at, ranking.relevance_ppm(rank, terms, problem)))
    total = snapshot.value(f"SELECT count(*) {hits}", turns.bindings)
    return total, sorted(matches, key=lambda match: (-match.relevance, -match.at, match.key))


def _result(snapshot: Snapshot, match: Match, groups: DedupeGroups) -> wire.SearchResult:
    *identity, problem, answer, closure, outcome = snapshot.value(
        f"""
        SELECT s.key, {revisions.turn_revision("t")}, s.provider, s.project_key, x.problem,
               ifnull(unpacked(x.final_answer), ''),
               {CLOSURE}, {OUTCOME}
        FROM turns t CROSS JOIN {SESSION_OF_TURN} CROSS JOIN turn_texts x ON x.id = t.id WHERE t.id = :turn
        """,
        {"turn": match.turn, "clock": snapshot.clock},
    )
    session_key, revision, provider, project_key = identity
    dedupe = UNSET
    if member := groups.members.get(match.turn >> POSITION_BITS):
        confidence = "strong" if member.group in groups.strong else "weak"
        dedupe = wire.SessionDedupe(member.group, confidence, member.provisional)
    return wire.SearchResult(
        match.key,
        session_key,
        revision,
        provider,
        project_key,
        utc_text(match.at),
        *_excerpt(problem),
        *_excerpt(answer),
        closure_state=CLOSURES[closure],
        result_evidence=OUTCOMES[outcome],
        score=wire.Score(match.relevance) if match.relevance else None,
        dedupe=dedupe,
    )


def _excerpt(text: str) -> tuple[str, bool]:
    data = text.encode()
    return data[:_EXCERPT_BYTES].decode(errors="ignore"), len(data) > _EXCERPT_BYTES
