"""`failure-chains@1` finds calls that failed or got no result, with their retries in the same turn."""

from collections.abc import Iterator

from .....schemas.evidence import ChainTarget
from .....schemas.facts import POSITION_MASK, CapabilityKind, ChainStatus, Kind
from .....schemas.recipes import Attempt, FailureChain
from .....schemas.text import Table
from ....model.filters import listed
from ....model.sessions import OF_SESSION
from ....store import events, keys, revisions
from ....store.events import TOOL_KINDS
from ....store.metadata import provider_state
from ....store.snapshot import Snapshot
from ..evidence import chain_events, chain_revision
from .base import Answer, Details, Recipe, RecipeScope, call_entry, decimal, derived, id_beside, timestamp
from .tables import Names, moment


def _run(scope: RecipeScope) -> Answer:
    snapshot, of_tool = scope.snapshot, scope.capabilities(str(CapabilityKind.TOOL))
    chosen = f"""FROM sessions s CROSS JOIN chains b ON b.id {OF_SESSION}
                 WHERE {scope.sessions} AND {of_tool} AND {_has_matching_event(scope)}"""
    rows = snapshot.rows(
        f"""SELECT b.id, s.key, b.status, b.tool, b.failed, b.completed {chosen}
            ORDER BY b.failed DESC, s.key, b.id LIMIT {scope.request.limit}"""
    )
    items, details = [], []
    for chain, session_key, status, tool, failed, completed in rows:
        key, revision = keys.row_key("chain", session_key, chain), chain_revision(snapshot, chain)
        ids = chain_events(snapshot, chain)
        first_at, last_at = snapshot.value(f"SELECT min(at), max(at) FROM events WHERE id IN ({listed(ids)})")
        item = FailureChain(
            chain_key=key,
            revision=revision,
            status=ChainStatus.names[status],
            capability_name=tool,
            event_count=str(len(ids)),
            failed_result_count=str(failed),
            completed_result_count=str(completed),
            first_observed_at=timestamp(first_at),
            last_observed_at=timestamp(last_at),
            attempts=[],
            evidence=ChainTarget(key, revision),
        )
        items.append(item)
        details.append(Details(item.attempts, len(ids), _attempts(snapshot, ids)))
    return Answer(items, snapshot.value(f"SELECT count(*) {chosen}"), scope.tally(TOOL_KINDS, of_tool), details)


def _has_matching_event(scope: RecipeScope) -> str:
    """Return the condition for a chain to have an event in scope.

    Every chain has an invocation, so few need a look: mostly those that the window cuts.
    """
    kinds = scope.kinds(TOOL_KINDS)
    if not kinds:
        return "0"
    has_kind = "1" if Kind.CAPABILITY_INVOCATION in kinds else "b.failed + b.completed"
    matching = f"""
        SELECT 1 FROM uses u CROSS JOIN events e ON e.id IN (u.id, {revisions.BASE} + u.result)
        WHERE u.id BETWEEN b.id AND b.last_id AND +u.chain = b.id & {POSITION_MASK}
          AND +e.kind IN ({listed(kinds)}) AND {scope.during("ifnull(e.at, e.near)")}"""
    return f"""b.last_at >= {scope.after} AND b.first_at < {scope.before}
               AND (b.first_at >= {scope.after} AND b.last_at < {scope.before} AND {has_kind} OR EXISTS ({matching}))"""


def _attempts(snapshot: Snapshot, ids: list[int]) -> Iterator[Attempt]:
    for event in events.select_events(snapshot, f"e.id IN ({listed(ids)}) ORDER BY e.id"):
        fingerprint, exit_code = snapshot.value(
            "SELECT fingerprint, exit_code FROM uses WHERE id = ?", (id_beside(event, event.call or 0),)
        )
        yield Attempt(
            capability_key=keys.capability_key(event.provider, CapabilityKind.TOOL, event.tool),
            capability_name=event.tool,
            input_fingerprint=fingerprint and fingerprint.hex(),
            provider_state=None if event.state is None else provider_state(event.state),
            exit_code=None if event.state is None else decimal(exit_code),
            **call_entry(snapshot, event),
        )


def _table(names: Names, items: list[FailureChain]) -> Table:
    rows = [
        (
            item.status,
            int(item.failed_result_count),
            moment(item.last_observed_at),
            names.place(item.chain_key),
            item.capability_name,
            names.excerpt(item.chain_key),
        )
        for item in items
    ]
    note = f"Resolved: the same call passed later in the turn. {names.hint(items[0].chain_key)}"
    return Table(("status", "failures", "when", "where", "tool", "call"), rows, note)


RECIPE = Recipe(
    name="failure-chains@1",
    question="Which calls failed, and did a retry pass?",
    item=FailureChain,
    run=_run,
    table=_table,
    filters=("sessionKeys", "capabilityKeys", "eventKinds"),
    provenance=(derived("status", "attempt-chain@1"),),
)
