"""The registry says what each field is: its type, what it may be used for, and its SQL."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ...schemas import facts
from ...schemas.errors import RequestInvalid
from ...schemas.facts import Kind, Lifecycle, SourceState, State, Vocabulary
from ...schemas.times import utc_text
from ..store import revisions
from ..store.keys import row_key_sql
from ..store.revisions import BASE
from ..store.rollups import EVENT_NULL_NUMBERS, NULL_NUMBERS, TOKEN_NUMBERS
from ..store.snapshot import TITLE

FieldType = Literal["str", "enum", "key", "time", "num", "bool", "content", "array", "text"]
_SCALAR_OPERATORS = ("eq", "ne", "in", "not-in", "exists")
_ORDERED_OPERATORS = (*_SCALAR_OPERATORS, "lt", "lte", "gt", "gte", "between")
QUIESCENCE_SECONDS = 300
CLOSURES = {0: "hard-sealed", 1: "quiescent", 2: "open"}
OUTCOMES = {Lifecycle.COMPLETED: "provider-completed", Lifecycle.ABORTED: "abandoned", 2: "unknown"}
KIND_ALIASES = {"tool-invocation": "capability-invocation", "tool-result": "capability-result"}
# On `event`, these select other fields: (the key in the record, the field).
SELECT_ALIASES = {
    "payload": [("payload", "providerPayload")],
    "tool": [(name, name) for name in ("tool.canonicalName", "tool.terminalState", "tool.input", "tool.output")],
}
# Not public. Recipes place an undated event at the nearest earlier time.
EFFECTIVE_TIME = "effectiveAt"
_IS_CALL = f"b.kind IN ({Kind.CAPABILITY_INVOCATION}, {Kind.CAPABILITY_RESULT})"


@dataclass(frozen=True, slots=True)
class Field:
    """A field is one value of a resource. `sql` gives it as stored, over the row `b` and its session `s`."""

    name: str
    type: FieldType
    sql: str
    note: str
    nullable: bool = False
    # S selectable, F filterable, G groupable, O sortable.
    uses: str = "SFGO"
    # Set for a derived field: the versioned rule that gives it.
    method: str | None = None
    # Of an enum: the name of each stored code.
    names: Mapping[int, str] | None = None
    # What the resource's rollup knows of it: its value, bounds of it, its sum, whether it is null, or a list of it.
    rolled: Literal["value", "bounds", "sum", "null", "list"] | None = None
    # Of a number that the rollup sums: SQL for the least and the greatest in one of its rows.
    extremes: tuple[str, str] | None = None
    # Of a key that locates its row: its domain, and SQL for the position.
    locates: tuple[str, str] | None = None
    # Of content: which payload of the event at `sql`.
    payload: Literal["content", "provider"] | None = None
    # The field depends on the session alone.
    of_session: bool = False

    @property
    def operators(self) -> tuple[str, ...]:
        if "F" not in self.uses:
            return ()
        if self.type in ("text", "bool"):
            return ("match",) if self.type == "text" else _SCALAR_OPERATORS
        return _ORDERED_OPERATORS if self.type == "num" else (*_ORDERED_OPERATORS, "prefix", "contains")

    def named(self, sql: str) -> str:
        """Return SQL that orders as the public value does."""
        if self.names is None:
            return sql
        cases = " ".join(f"WHEN {code} THEN '{name}'" for code, name in self.names.items())
        return f"CASE {sql} {cases} END"

    def public(self, stored: Any) -> Any:
        if stored is None:
            return None
        if self.names is not None:
            return self.names.get(stored, stored)
        return {"time": utc_text, "num": str, "bool": bool}.get(self.type, lambda value: value)(stored)


@dataclass(frozen=True, slots=True)
class Resource:
    name: str
    note: str
    table: str
    rollup: str | None
    # The fields that make its order total.
    key: tuple[str, ...]
    fields: Mapping[str, Field]
    # Whether an event behind the row is among those in the table `{hits}`.
    matches: str = "b.id IN {hits}"
    # SQL for `missingTokenMetricCount` of one row, in the table and in the rollup.
    null_numbers: tuple[str, str] = ("0", "0")

    def field(self, name: str, use: str) -> Field:
        field = self.fields.get(name)
        if field is None or not field.uses:
            raise RequestInvalid(f"The resource {self.name} has no field {name!r}.")
        if use not in field.uses:
            verb = {"S": "selected", "F": "filtered", "G": "grouped or aggregated", "O": "sorted by"}[use]
            raise RequestInvalid(f"The field {name} cannot be {verb}.")
        return field


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted names into nested objects: `{"event.kind": k}` becomes `{"event": {"kind": k}}`."""
    nested: dict[str, Any] = {}
    for name, value in values.items():
        group, _, member = name.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[member] = value
    return nested


def closure_sql(t: str) -> str:
    """Return SQL for the closure of the turn with the alias `t`. It needs the binding `:clock`."""
    quiet = f"s.source_state != {SourceState.PARTIAL} AND s.modified_at <= :clock - {QUIESCENCE_SECONDS * 1000}"
    return f"CASE WHEN {t}.followed OR {t}.terminal IS NOT NULL THEN 0 WHEN {quiet} THEN 1 ELSE 2 END"


def _enum(name: str, sql: str, names: type[Vocabulary] | dict[int, str], note: str, **more: Any) -> Field:
    return Field(name, "enum", sql, note, names=names if isinstance(names, dict) else names.names, **more)


def _key(name: str, domain: str, position: str, note: str, **more: Any) -> Field:
    return Field(name, "key", row_key_sql(domain, position), note, locates=(domain, position), **more)


def _content(name: str, event: str, note: str) -> Field:
    return Field(name, "content", event, note, nullable=True, uses="S", payload="content")


def _token_number(name: str, column: str, note: str, **more: Any) -> Field:
    extremes = (f"b.low_{column}", f"b.high_{column}")
    return Field(name, "num", f"b.{column}", note, nullable=True, rolled="sum", extremes=extremes, **more)


def _capability_key(kind: str, **more: Any) -> Field:
    sql = f"capability_key(s.provider, {kind}, b.tool)"
    return Field("capability.key", "key", sql, "One for each provider, kind and name.", **more)


_SESSION_FIELDS = [
    replace(field, rolled="value", of_session=True)
    for field in (
        Field("provider", "str", "s.provider", "The agent, such as codex or claude; or inbox."),
        Field("sessionKey", "key", "s.key", "The session."),
        Field("projectKey", "key", "s.project_key", "One for each working directory.", nullable=True),
        Field("project.path", "str", "s.cwd", "The working directory, as recorded.", nullable=True),
        Field("session.id", "str", "s.native_id", "The provider's own id."),
        Field("session.title", "str", TITLE, "A name that was given or generated.", nullable=True),
        Field("session.parentKey", "key", "s.parent_key", "What it was forked from or spawned by.", nullable=True),
        Field("session.startedAt", "time", "s.started_at", "The session's earliest event.", nullable=True),
        Field("session.endedAt", "time", "s.ended_at", "The session's latest event.", nullable=True),
        _enum("sourceState", "s.source_state", SourceState, "The log, as of the last sync."),
        Field("host", "str", "s.host", "The SSH host; null on this machine.", nullable=True),
    )
]
_TEXT = Field("text", "text", "", "Matches if any term occurs in an event behind the row.", uses="F")
_EVENT_KEY = _key("eventKey", "event", "b.id", "The event.")
_TOKEN_NOTES = {
    "token.input": "As the provider states it: some, such as Codex, include cached input.",
    "token.cachedInput": "Input read from a cache.",
    "token.cacheWriteInput": "Input written to a cache.",
    "token.output": "Includes reasoning.",
    "token.reasoning": "The part of the output that was reasoning.",
    "token.total": "As the provider states it.",
}
_TOKENS = list(zip(_TOKEN_NOTES, TOKEN_NUMBERS, _TOKEN_NOTES.values(), strict=False))


def _resource(
    name: str, note: str, table: str, rollup: str | None, key: tuple[str, ...], own: list[Field], **more: Any
) -> Resource:
    shared = [
        Field("observedAt", "time", "b.at", "When it happened.", nullable=True, rolled="bounds"),
        _key("turnKey", "turn", "b.turn", "The turn; null before the first.", nullable=True, rolled="null"),
        _enum("originScope", "b.scope", facts.Scope, "Whether a sub-agent did it.", rolled="value"),
        _enum("completeness", "b.completeness", facts.Completeness, "How much of it is held.", rolled="value"),
        Field("revision", "key", revisions.event_revision_at("b.id"), "Changes when the content does."),
    ]
    fields = {field.name: field for field in (*_SESSION_FIELDS, *shared, _TEXT, *own)}
    usable = {name: field for name, field in fields.items() if field.sql or field is _TEXT}
    return Resource(name, note, table, rollup, key, usable, **more)


_RESOURCES = (
    _resource(
        "session", "One conversation, or one sub-agent's.", "sessions", None, ("sessionKey",),
        [
            Field("observedAt", "time", "s.ended_at", "The same as session.endedAt.", nullable=True),
            Field("turnKey", "key", "", ""),
            _enum("originScope", "s.scope", facts.Scope, "Whether it is a sub-agent's."),
            _enum("completeness", "s.completeness", facts.Completeness, "The worst of its events'."),
            Field("revision", "key", "s.revision", "Changes when the content does."),
        ],
        matches=f"EXISTS (SELECT 1 FROM {{hits}} h WHERE h.id BETWEEN {BASE} AND {BASE} + {facts.POSITION_MASK})",
    ),
    _resource(
        "turn", "A prompt and all that followed until the next.", "turns", None, ("turnKey",),
        [
            _key("turnKey", "turn", "b.id", "The turn."),
            Field("revision", "key", revisions.turn_revision("b"), "Changes when the content does."),
            Field("problem", "str", "(SELECT problem FROM turn_texts WHERE id = b.id)",
                  "The prompt: at most its first 48 and last 16 KiB.", uses="SF"),
            Field("finalAnswer", "str", "(SELECT unpacked(final_answer) FROM turn_texts WHERE id = b.id)",
                  "The last answer: at most its first 6 and last 2 KiB.", nullable=True, uses="SF"),
            _enum("turn.providerTerminal", "b.terminal", {code: Lifecycle.names[code] for code in (0, 1)},
                  "How the provider says that it ended.", nullable=True),
            _enum("turn.visibility", "b.rolled_back", {0: "active", 1: "rolled-back"},
                  "An undone turn still ran and was billed."),
            _enum("turn.closure", closure_sql("b"), CLOSURES, "Whether more may be added.", method="turn-closure@1"),
            _enum("turn.outcome", "ifnull(b.terminal, 2)", OUTCOMES, "Follows the terminal.", method="turn-closure@1"),
            *(
                Field(name, "num", f"(SELECT iif(count({column}) = count(*), sum({column}), NULL) FROM tokens "
                      "WHERE id BETWEEN b.id AND b.last_id AND NOT copied)",
                      "The turn's sum; null unless every token event has it.", nullable=True,
                      method="turn-token-total@1")
                for name, column, _ in _TOKENS
            ),
        ],
        matches="EXISTS (SELECT 1 FROM {hits} h WHERE h.id BETWEEN b.id AND b.last_id)",
    ),
    _resource(
        "event", "Everything that a log records, copies and bookkeeping too.", "events", "event_counts", ("eventKey",),
        [
            _EVENT_KEY,
            Field("revision", "key", revisions.event_revision("b"), "Changes when the content does."),
            Field(EFFECTIVE_TIME, "time", "ifnull(b.at, b.near)", "", nullable=True, uses="", rolled="bounds"),
            _enum("event.kind", "b.kind", Kind, "What it is.", rolled="value"),
            Field("event.copied", "bool", "b.copied", "An earlier session owns it.", rolled="value"),
            _enum("message.role", "b.role", facts.Role, "Who spoke; analysis is thinking.",
                  nullable=True, rolled="value"),
            _content("message.content", f"iif({_IS_CALL}, NULL, b.id)", "A message, thinking or a summary."),
            _content("tool.input", f"iif(b.kind = {Kind.CAPABILITY_INVOCATION}, b.id, NULL)", "An invocation's input."),
            _content("tool.output", f"iif(b.kind = {Kind.CAPABILITY_RESULT}, b.id, NULL)", "A result's output."),
            _content("error.content",
                     f"iif(b.kind = {Kind.CAPABILITY_RESULT} AND b.state = {State.FAILED}, b.id, NULL)",
                     "A failed result's output."),
            Field("providerPayload", "content", "b.id", "The whole record, on its first event.", nullable=True,
                  uses="S", payload="provider"),
            Field("payloadRef", "array", "b.id", "One evidence target for each payload.", uses="S"),
            Field("tool.canonicalName", "str", f"iif({_IS_CALL}, b.tool, NULL)", "On invocation and result.",
                  nullable=True, rolled="value"),
            _enum("tool.terminalState", f"CASE b.kind WHEN {Kind.CAPABILITY_RESULT} THEN b.state "
                  f"WHEN {Kind.CAPABILITY_INVOCATION} THEN (SELECT state FROM uses WHERE id = b.id) END",
                  State, "On invocation and result.", nullable=True),
            _enum("lifecycle.state", f"iif(b.kind IN ({Kind.TURN_LIFECYCLE}, {Kind.SESSION_LIFECYCLE}), b.state, NULL)",
                  Lifecycle, "Of a turn's or a session's lifecycle event.", nullable=True),
        ],
        null_numbers=(EVENT_NULL_NUMBERS, "b.null_numbers"),
    ),
    _resource(
        "capability-use", "One tool call or skill load.", "uses", "use_counts", ("useKey",),
        [
            _key("useKey", "use", "b.id", "The use."),
            _capability_key("b.kind", rolled="value"),
            _enum("capability.kind", "b.kind", facts.CapabilityKind, "What was used.", rolled="value"),
            Field("capability.canonicalName", "str", "b.tool", "An MCP tool is `mcp__server__tool`.", rolled="value"),
            Field("capability.observedName", "str", "ifnull(b.observed_name, b.tool)", "The name as recorded."),
            _enum("capability.terminalState", "b.state", State, "From the result's structure, never from its words.",
                  rolled="value"),
            _enum("capability.strength", "b.strength", facts.Strength, "How sure a skill load is.", rolled="value"),
            Field("capability.inputFingerprint", "key", "nullif(lower(hex(b.fingerprint)), '')",
                  "Equal for equal input; for a shell tool, for the same command and directory.", nullable=True),
            _key("capability.correlationDigest", "correlation", "iif(b.chain IS NULL, NULL, b.id)",
                 "Joins invocation and result.", nullable=True),
            Field("capability.command", "str", "b.command", "A shell tool's command line, up to 16,384 characters.",
                  nullable=True),
            _key("capability.parentUseKey", "use", "b.parent", "The script that made the call.", nullable=True,
                 rolled="null"),
            Field("capability.durationMs", "num", "b.duration_ms", "Only where it is recorded.", nullable=True),
            _key("attempt.chainKey", "chain", "b.chain", "The same call, repeated within the turn.", nullable=True),
            Field("attempt.revision", "key", revisions.chain_revision("b.chain"),
                  "With the chain's key, an evidence target.", nullable=True, uses="SO"),
            _content("tool.input", "b.id", "The invocation's input."),
            _content("tool.output", f"{BASE} + b.result", "The result's output."),
        ],
        matches=f"(b.id IN {{hits}} OR ifnull({BASE} + b.result, -1) IN {{hits}})",
    ),
    _resource(
        "file-activity", "One path in one invocation or result of a file tool.", "files", "file_counts",
        ("eventKey", "activityOrdinal"),
        [
            _EVENT_KEY,
            Field("activityOrdinal", "num", "b.ordinal", "Numbers an event's rows from 0."),
            _enum("file.action", "b.action", facts.FileAction, "Shell commands are not parsed.", rolled="value"),
            _enum("file.phase", "b.phase", facts.FilePhase, "Only confirmed says that it happened.", rolled="value"),
            _enum("file.pathRole", "b.role", facts.PathRole, "A move has both ends."),
            Field("file.rawPath", "str", "ifnull(b.raw_path, b.path)", "As given."),
            Field("file.normalizedPath", "str", "b.path", "Normalised as text, without looking at a disk.",
                  rolled="list"),
            Field("file.relativePath", "str", "b.relative_path", "Null outside the project.", nullable=True),
            Field("file.absolute", "bool", "(b.path GLOB '/*' OR b.path GLOB '?:/*')", "The path is absolute."),
            Field("file.projectRelative", "bool", "(s.cwd IS NOT NULL AND b.relative_path IS NOT NULL)",
                  "It lies in the project."),
        ],
    ),
    _resource(
        "token-usage", "One model response, counted once.", "tokens", "token_counts", ("eventKey",),
        [
            _EVENT_KEY,
            _enum("completeness", "(0 + 0)", facts.Completeness, "Always full.", rolled="value"),
            Field("token.model", "str", "b.model", "The model that answered.", nullable=True, rolled="value"),
            _enum("token.scope", "(0 + 0)", {0: "delta"}, "Never a running total.", rolled="value"),
            *(_token_number(*number) for number in _TOKENS),
            _token_number("token.uncachedInput", "uncached_input",
                          "Input neither read from nor written to a cache; comparable across providers.",
                          method="uncached-input@1"),
        ],
        null_numbers=(f"(b.{' + b.'.join(TOKEN_NUMBERS[:6])} IS NULL)", f"b.n * ({NULL_NUMBERS} > 0)"),
    ),
    _resource(
        "error-occurrence", "One failed result.", "errors", None, ("eventKey",),
        [
            _EVENT_KEY,
            _content("error.content", "b.id", "The exact text, which is what to quote."),
            Field("error.signature", "key", "b.signature", "Equal where only ids, paths and numbers differ.",
                  method="error-signature@1"),
            Field("error.signatureVersion", "str", "'error-signature@1'", "The rule behind the signature."),
            _enum("error.providerState", "(0 + 1)", State, "Always failed.", nullable=True),
            Field("error.exitCode", "num", "b.exit_code", "Only where it is recorded.", nullable=True),
            _capability_key(str(facts.CapabilityKind.TOOL), nullable=True),
            Field("capability.canonicalName", "str", "b.tool", "Null if the call is not in the log.", nullable=True),
            _key("attempt.chainKey", "chain", "b.chain", "The same call, repeated within the turn.", nullable=True,
                 method="attempt-chain@1"),
            _enum("attempt.status", f"(SELECT status FROM chains WHERE id = {BASE} + b.chain)", facts.ChainStatus,
                  "Whether a retry passed.", nullable=True, method="attempt-chain@1"),
        ],
    ),
)  # fmt: skip
RESOURCES = {resource.name: resource for resource in _RESOURCES}
