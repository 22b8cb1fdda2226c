"""`session-timeline@1` lists one session's events in source order, copied history and bookkeeping included."""

from typing import Any

from .....schemas.errors import RequestInvalid, UsageError
from .....schemas.facts import Completeness, Kind
from .....schemas.facts import Scope as Origin
from .....schemas.recipes import RepeatGroup, TimelineEvent
from .....schemas.text import Table
from ....model.filters import listed
from ....store import keys, revisions
from ....store.events import Event
from ....store.metadata import metadata_of
from ....store.snapshot import Snapshot
from .base import Answer, Asked, Recipe, RecipeScope, Turns, events_at, evidence_of, id_beside, timestamp
from .tables import Names, moment, position_of


def _run(scope: RecipeScope) -> Answer:
    snapshot, request = scope.snapshot, scope.request
    if len(request.filters.session_keys) != 1:
        raise RequestInvalid("The recipe session-timeline@1 needs exactly one key in `filters.sessionKeys`.")
    rows = f"{scope.rows('events')} AND +b.kind IN ({listed(scope.kinds())})"
    counted = scope.tally(copies=True)
    ids = [id_ for (id_,) in snapshot.rows(f"SELECT b.id {rows} ORDER BY p.id, b.id LIMIT {request.limit}")]
    turns = Turns(snapshot)
    items = [
        TimelineEvent(
            event_key=event.key,
            revision=event.revision,
            observed_at=timestamp(event.at),
            event_kind=Kind.names[event.kind],
            origin_scope=Origin.names[event.scope],
            completeness=Completeness.names[event.completeness],
            metadata=metadata_of(snapshot, event),
            repeat_group=_repeat_group(snapshot, event),
            sequence_ordinal=ordinal,
            evidence=evidence_of(event),
            **turns.of(event),
        )
        for ordinal, event in enumerate(events_at(snapshot, ids))
    ]
    return Answer(items, counted.rows, counted)


def _repeat_group(snapshot: Snapshot, event: Event) -> RepeatGroup | None:
    group = event.call is not None and snapshot.value(
        f"""SELECT own.chain, (SELECT count(*) FROM uses u WHERE {revisions.chain_uses("own.chain", "u")})
            FROM uses own CROSS JOIN sessions s ON s.id = ?
            WHERE own.id = ? AND own.fingerprint IS NOT NULL AND own.turn IS NOT NULL""",
        (event.session, id_beside(event, event.call)),
    )
    if not group:
        return None
    chain, uses = group
    bucket = "1" if uses == 1 else "2-3" if uses < 4 else "4+"
    return RepeatGroup(keys.row_key("group", event.session_key, chain), bucket)


def _ask(asked: Asked, request: dict[str, Any]) -> None:
    if not asked.session_key:
        raise UsageError("session-timeline needs a session.", "Add --session ID; `backlore list` shows the ids.")
    request["filters"]["sessionKeys"] = [asked.session_key]
    request["filters"]["eventKinds"] = [name for kind, name in Kind.names.items() if kind != Kind.PROVIDER_UNKNOWN]


def _table(names: Names, items: list[TimelineEvent]) -> Table:
    rows = [
        (
            position_of(item.event_key),
            moment(item.observed_at),
            names.happening(item.event_key),
            item.repeat_group.bucket if item.repeat_group and item.repeat_group.bucket != "1" else "",
            names.excerpt(item.event_key) or _summary(item.metadata),
        )
        for item in items
    ]
    note = f"Read it: backlore show {names.session(items[0].event_key)} --around {rows[0][0]}"
    return Table(("#", "when", "event", "repeats", "about"), rows, note)


def _summary(metadata: dict[str, Any]) -> str:
    if "usageScope" in metadata:
        counts = {key.removesuffix("Tokens"): value for key, value in metadata.items() if key.endswith("Tokens")}
        return ", ".join(f"{int(counts[key]):,} {key}" for key in ("input", "output") if key in counts)
    return metadata.get("lifecycleState") or metadata.get("statusKind") or ""


RECIPE = Recipe(
    name="session-timeline@1",
    question="What happened in one session, step by step?",
    item=TimelineEvent,
    run=_run,
    table=_table,
    filters=("sessionKeys", "eventKinds"),
    ask=_ask,
    example="--session 019e8834",
)
